import ast
import copy
import gc
import symtable
import sys
import textwrap
import weakref

import pytest
from livescope import activity, anno
from livescope.anno import NodeAnno, Static
from livescope.qual_names import QN

SETS = ("read", "modified", "bound", "deleted", "globals", "nonlocals")


def analysed(text):
    return activity.resolve(ast.parse(textwrap.dedent(text)).body[0])


def spelled(names):
    return " ".join(sorted(map(str, names)))


def summary(node, key=Static.SCOPE):
    """The sets that are not empty."""
    scope = anno.getanno(node, key)
    return {field: spelled(getattr(scope, field)) for field in SETS if getattr(scope, field)}


def writes(names, **others):
    return {"modified": names, "bound": names, **others}


@pytest.mark.parametrize(
    "statement, expected",
    [
        ("pass", {}),
        ("a.b[i] = c", writes("a.b[i]", read="a a.b c i")),
        ("a[i] += 1", writes("a[i]", read="a a[i] i")),
        ("a, *b = f().c", writes("a b", read="f")),
        ("a: T", writes("a", read="T")),
        ("del a, b.c", {"read": "a b b.c", "bound": "a b.c", "deleted": "a b.c"}),
        ("global a", {"read": "a", "globals": "a"}),
        ("nonlocal a", {"read": "a", "bound": "a", "nonlocals": "a"}),
        ("import a.b, c.d as e", writes("a e")),
        ("[x.y for x in a if x > b]", {"read": "a b"}),
        ("[x for x in x]", {"read": "x"}),
        ("[(y := x) for x in a]", writes("y", read="a")),
        ("f(lambda x=d: x.y + z)", {"read": "d f z"}),
        ("@d\ndef g(x: T = v) -> R: return hidden", writes("g", read="R T d v")),
        ("class C(B, k=v): member = hidden", writes("C", read="B v")),
        ("try: a\nexcept E as e: b = e", writes("b e", read="E a e")),
        ("match a:\n case P(x, k=[*r]) if g: pass\n case {1: _, **m}: pass", writes("m r x", read="P a g")),
    ],
)
def test_the_scope_of_a_statement(statement, expected):
    assert summary(analysed("def f():\n" + textwrap.indent(statement, " ")).body[0]) == expected


def test_the_scopes_of_blocks():
    function = analysed("""
        async def f(p):
            if a: b = 1
            else: c = 1
            while d: del e
            async for g in h: i
            else: j
            with k as m: n(o, key=q)
    """)
    choice, repeat, each, guard = function.body
    assert summary(choice, NodeAnno.COND_SCOPE) == summary(choice.test) == {"read": "a"}
    assert (summary(choice, NodeAnno.BODY_SCOPE), summary(choice, NodeAnno.ORELSE_SCOPE)) == (
        writes("b"),
        writes("c"),
    )
    assert (
        summary(repeat, NodeAnno.BODY_SCOPE)["deleted"] == "e"
        and summary(repeat, NodeAnno.ORELSE_SCOPE) == {}
    )
    assert (summary(each, NodeAnno.ITERATE_SCOPE), summary(each.iter)) == (writes("g"), writes("g", read="h"))
    assert (summary(each, NodeAnno.BODY_SCOPE), summary(each, NodeAnno.ORELSE_SCOPE)) == (
        {"read": "i"},
        {"read": "j"},
    )
    assert summary(guard.items[0]) == writes("m", read="k")
    assert summary(guard, NodeAnno.BODY_SCOPE) == writes("m", read="k n o q")
    assert summary(guard.body[0].value, NodeAnno.ARGS_SCOPE) == {"read": "o q"}
    assert summary(function, NodeAnno.BODY_SCOPE)["bound"] == "b c e g m"
    assert summary(function, NodeAnno.ARGS_AND_BODY_SCOPE)["bound"] == "b c e g m p"


def test_how_scopes_hang_together():
    outer = Static.SCOPE.of(analysed("seen"))
    function = activity.resolve(ast.parse("def f(a, *b: T, c=d):\n  if a: return a + z").body[0], None, outer)
    keys = (NodeAnno.ARGS_AND_BODY_SCOPE, NodeAnno.BODY_SCOPE)
    whole, body = (key.of(function) for key in keys)
    branch, statement = NodeAnno.BODY_SCOPE.of(function.body[0]), Static.SCOPE.of(function.body[0].body[0])
    assert statement.parent is branch and branch.parent is body and body.parent is whole
    assert whole.parent.parent is outer and outer.parent.parent is None
    assert statement.enclosing_scope is whole and (whole.isolated, body.isolated) == (True, False)
    assert whole.params == Static.SCOPE.of(function.args).params == {QN(name): function for name in "abc"}
    assert (body.params, spelled(statement.free_vars), statement.function_name) == ({}, "z", "f")
    assert (spelled(statement.referenced), spelled(Static.SCOPE.of(function).annotations)) == (
        "T a d seen z",
        "T",
    )
    assert repr(statement) == "Scope(read={a, z}, modified={})"


def test_nested_definitions_pass_on_only_what_they_read_from_outside():
    function = analysed("""
        def f():
            def g(p):
                nonlocal n
                n = own = p.x + free
            class C:
                shadow = 1
                def m(self): return shadow
            n = 0
    """)
    assert summary(function, NodeAnno.BODY_SCOPE) == writes("C g n", read="free n shadow")


def test_a_constructor_modifies_its_object():
    constructor, other = analysed("class C:\n def __init__(self): self.a = 1\n def m(self): self.a = 1").body
    assert [summary(method.body[0])["modified"] for method in (constructor, other)] == [
        "self self.a",
        "self.a",
    ]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs type parameters")
def test_type_parameters_belong_to_their_definition():
    function = analysed("def f():\n def g[T: B](x: T): return T\n type A[U] = U | V")
    assert summary(function, NodeAnno.BODY_SCOPE) == writes("A g", read="B V")


def test_facts_follow_control_flow():
    function = analysed("""
        def f(p, q):
            p, q, late, g
            while g:
                p
                p = late = 1
            if g:
                q = 1
                return
            q
    """)
    keys = (NodeAnno.IS_LOCAL, NodeAnno.IS_PARAM, NodeAnno.IS_MODIFIED_SINCE_ENTRY)
    names = [*function.body[0].value.elts, function.body[1].body[0].value, function.body[3].value]
    facts = ["".join(letter for letter, key in zip("LPM", keys) if anno.getanno(name, key)) for name in names]
    assert facts == ["LP", "LP", "L", "", "LPM", "LP"]


def test_bound_symbols_are_cpythons_locals():
    with open(textwrap.__file__, encoding="utf-8") as file:
        text = file.read()
    tables = {table.get_name(): table for table in symtable.symtable(text, "textwrap", "exec").get_children()}
    tree = activity.resolve(ast.parse(text))
    simple = [node for node in tree.body if getattr(node, "name", "") in ("wrap", "fill", "shorten")]
    assert len(simple) == 3
    for function in simple:
        bound = NodeAnno.ARGS_AND_BODY_SCOPE.of(function).bound
        assert spelled(name for name in bound if name.is_symbol()) == spelled(
            tables[function.name].get_locals()
        )


def test_a_hand_built_tree_with_no_positions():
    node = ast.Assign([ast.Name("a", ast.Store())], ast.Name("b", ast.Load()))
    assert activity.resolve(node) is node and summary(node) == writes("a", read="b")
    assert summary(copy.deepcopy(node)) == summary(node)


def test_a_scope_does_not_keep_its_tree_and_is_collected():
    function = analysed("def f(a): pass")
    scope = Static.SCOPE.of(function.args)
    del function
    assert scope.params == {} and spelled(scope.bound) == "a"
    scope = weakref.ref(scope)
    gc.collect()
    assert scope() is None
