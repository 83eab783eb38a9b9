"""`livescope.flow` as Python sees it. The analyses themselves are tested in crates/flow."""

import ast
import copy
import gc
import sys
import textwrap
import weakref

import livescope
import pytest
from livescope import activity, anno, flow
from livescope.anno import Basic, NodeAnno, Static
from livescope.qual_names import QN

SAMPLE = """
    def f(items, flag):
        import math
        total = 0
        for item in items:
            def g(): return total
            try:
                total += math.sqrt(item)
            except ValueError as error:
                print(error, g)
                continue
            match item:
                case [first, *rest] if flag: return first, rest
            last = item
        return total, last
"""


def analysed(text=SAMPLE, **options):
    return flow.resolve(ast.parse(textwrap.dedent(text).lstrip("\n")).body[0], **options)


def spelled(names):
    assert type(names) is frozenset and all(type(name) is QN for name in names)
    return " ".join(sorted(map(str, names)))


def described(node):
    found = {key: key.of(node) for key in Static if key.exists(node) and "SCOPE" not in key.name}
    if Static.DEFINITIONS in found:
        found[Static.DEFINITIONS] = [ast.dump(each.node, True, True) for each in found[Static.DEFINITIONS]]
    return found | {Static.BLOCK: repr(found.get(Static.BLOCK))}


def test_a_loop():
    loop = analysed().body[2]
    block = flow.block(loop)
    assert (spelled(block.outputs), block.exits) == ("last total", {"return"})
    assert repr(block) == (
        "Block(inputs={flag, items, math, total}, outputs={last, total}, carried={total},"
        " maybe_unbound={last}, mutated={}, exits={return})"
    )
    assert spelled(Static.LIVE_VARS_IN.of(loop)) == "ValueError flag items last math print total"
    assert spelled(Static.LIVE_VARS_OUT.of(loop)) == "last total"
    assert spelled(Static.SURELY_BOUND_OUT.of(loop.body[0])) == "flag g item items math total"
    assert [Static.IS_SURELY_BOUND.of(name) for name in analysed().body[3].value.elts] == [True, False]


def test_a_read_and_its_store_share_a_definition():
    tree = analysed()
    (definition,) = Static.DEFINITIONS.of(tree.body[2].iter)
    assert definition.node is tree.args.args[0] and Static.DEFINITIONS.of(definition.node) == (definition,)
    definition.directives["note"] = 1
    twin = copy.deepcopy(tree)
    assert Static.DEFINITIONS.of(twin.body[2].iter)[0].directives == {"note": 1}
    assert list(map(described, ast.walk(twin))) == list(map(described, ast.walk(tree)))


def test_a_factory_makes_the_definitions():
    class Typed(flow.Definition):
        def __init__(self):
            super().__init__()
            self.types = set()

    (definition,) = Static.DEFINITIONS.of(analysed(definition_factory=Typed).body[2].iter)
    assert (type(definition), definition.node.arg) == (Typed, "items")
    with pytest.raises(ZeroDivisionError):
        analysed(definition_factory=lambda: 1 / 0)


def test_the_tree_of_a_resolution_has_the_same_facts(load):
    result = livescope.resolve(load(SAMPLE).f)
    assert list(map(described, ast.walk(result.tree))) == list(map(described, ast.walk(analysed())))


def test_the_facts_are_those_of_the_tree_as_it_was(load):
    for tree in analysed(), livescope.resolve(load(SAMPLE).f).tree:
        del tree.body[1]
        anno.setanno(tree.body[1], "mine", 1)
        assert spelled(flow.block(tree.body[1]).maybe_unbound) == "last"
        assert Static.DEFINITIONS.of(tree.body[2].value.elts[0])[0].node.lineno == 3
        assert dict(vars(tree.body[1])["___pyct_anno"].items())[Static.LIVE_VARS_OUT] == {
            QN("last"),
            QN("total"),
        }
        assert spelled(flow.block(flow.resolve(tree).body[1]).maybe_unbound) == "last total"


def test_a_dictionary_left_by_pyct_gets_real_values():
    tree = ast.parse("def f(x): return x").body[0]
    setattr(tree.body[0], "___pyct_anno", theirs := {})
    flow.resolve(tree)
    assert theirs[Static.LIVE_VARS_IN] == {QN("x")}


def test_an_extra_loop_test_is_read_in_each_iteration():
    tree = ast.parse("def f(n):\n  done = False\n  for i in n:\n    done = i").body[0]
    Basic.EXTRA_LOOP_TEST.add_to(loop := tree.body[1], test := ast.parse("not done").body[0].value)
    flow.resolve(activity.resolve(tree))
    assert spelled(flow.block(loop).carried) == "done" and QN("done") in NodeAnno.BODY_SCOPE.of(tree).read
    assert [each.node.lineno for each in Static.DEFINITIONS.of(test.operand)] == [2, 4]
    assert ast.unparse(loop) == "for i in n:\n    done = i"


def test_a_lone_statement_is_a_part_of_a_module():
    block = flow.block(analysed("if c:\n  x = x + 1\n  break"))
    assert (spelled(block.inputs), spelled(block.outputs), block.exits) == ("x", "x", {"break"})


def test_private_names_are_spelled_as_they_are_written():
    loop = analysed("class K:\n  def f(self, __n):\n    while __n: _K__n = 0").body[0].body[0]
    assert spelled(flow.block(loop).carried) == "__n"


@pytest.mark.parametrize(
    ("version", "statement", "live"),
    [
        ((3, 11), "def g(a: y): pass", "y" * (sys.version_info >= (3, 14))),
        ((3, 11), "async with x as z, y: await z", ""),
        ((3, 12), "type Alias[T: x] = y", "x y"),
        ((3, 12), "class K[T](x): z = y", ""),
        ((3, 13), "def g[T = y](): pass", "y"),
        ((3, 14), "t'{x:{y}}'", ""),
        ((3, 15), "[*y for _ in x], {**y for _ in x}", ""),
        ((3, 15), "(*y for _ in x)", "y"),
    ],
)
def test_what_newer_syntax_reads_now_and_later(version, statement, live):
    if sys.version_info < version:
        pytest.skip("needs a newer Python")
    (node,) = analysed(f"async def f(x, y):\n  {statement}").body
    assert QN("y") in Static.LIVE_VARS_IN.of(node) and spelled(Static.LIVE_VARS_OUT.of(node)) == live


def test_what_is_not_an_annotated_block_is_refused():
    with pytest.raises(ValueError, match=r"flow\.resolve"):
        flow.block(ast.parse("if a: pass").body[0])
    for other in analysed(), 5:
        with pytest.raises(TypeError, match="a block is an if"):
            flow.block(other)


def test_bad_trees_get_typed_errors(load):
    with pytest.raises(TypeError, match=r"If\.body"):
        flow.resolve(ast.If(ast.Name("a"), [1], []))
    (endless := ast.While(ast.Name("a"), [], [])).body.append(endless)
    with pytest.raises(livescope.LimitExceeded, match="contains itself"):
        flow.resolve(endless)
    text = f"def f(x): return [x{' for x in x' * 101}]"
    with pytest.raises(livescope.LimitExceeded, match="100 loops"):
        analysed(text)


@pytest.mark.parametrize(
    "node",
    [
        ast.With([], [ast.Break()]),
        ast.Try([ast.Return()], [], [ast.Continue()], []),
        ast.Match(ast.BoolOp(ast.Or(), []), [ast.match_case(ast.MatchOr([]), None, [])]),
        ast.While(ast.Compare(ast.ListComp(ast.Name("a"), []), [], []), [], []),
        ast.For(ast.Constant(1), ast.Call(ast.Name("super"), [], []), [], []),
    ],
)
def test_trees_that_would_not_compile_are_still_analysed(node):
    assert not flow.block(flow.resolve(node)).outputs


def test_an_annotated_tree_is_collected(load):
    for make in analysed, lambda: livescope.resolve(load(SAMPLE).f).tree:
        definition = weakref.ref(Static.DEFINITIONS.of(make().body[2].iter)[0])
        gc.collect()
        assert definition() is None


@pytest.mark.parametrize(
    ("use", "outputs"),
    [
        ("max(c, key=lambda v: v * k)", ""),
        ("sum(v * k for v in c), [*(k for _ in c)], ''.join(k for _ in c)", ""),
        ("(lambda: k)()", ""),
        ("def g(): return k\n        def h(): return g() + h()\n        sorted(c, key=h)", ""),
        ("g = lambda: k\n        g()", ""),
        ("c(key=lambda v: v * k)", "k"),
        ("max((k for _ in c), c)", "k"),
        ("list(lambda: k for _ in c)", "k"),
        ("def g(): yield k\n        c(g())", "k"),
        ("def g(): return k\n        def h(): return g()\n        c(h)", "g k"),
        ("def g(): return k\n    g()", "g k"),
        ("sum = c\n        sum(k for _ in c)", "k"),
    ],
)
def test_only_a_closure_that_escapes_keeps_variables_live(use, outputs):
    function = flow.resolve(ast.parse(f"def f(c):\n    if c:\n        k = 1\n        {use}").body[0])
    assert spelled(flow.block(function.body[0]).outputs) == outputs


def test_stores_to_attributes_and_items_are_reported():
    text = "def f(o, i, p):\n    if i:\n        o[i + 1] = p.a\n        del TABLE.rows[i]"
    assert spelled(flow.block(flow.resolve(ast.parse(text).body[0]).body[0]).mutated) == "TABLE o"
