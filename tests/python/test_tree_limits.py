"""Deep, huge, malformed and cyclic input to the passes."""

import ast
import subprocess
import sys

import livescope
import pytest
from livescope import activity, live_values, parser, qual_names

PASSES = [
    qual_names.resolve,
    activity.resolve,
    lambda node: live_values.resolve(node, live_values.Context({}), {}),
]


def name(identifier="a"):
    return ast.Name(identifier, ast.Load())


def without(node, field):
    delattr(node, field)
    return node


def cycle():
    node = ast.List([], ast.Load())
    node.elts.append(node)
    return node


def doubling():
    node = name()
    for _ in range(60):
        node = ast.BinOp(node, ast.Add(), node)
    return node


class Unknown(ast.expr):
    pass


@pytest.mark.parametrize("resolve", PASSES)
@pytest.mark.parametrize(
    "build, error, message",
    [
        (lambda: "a + b", TypeError, "not str"),
        (lambda: ast.Expr(Unknown()), TypeError, "Expr.value must be .*Unknown"),
        (lambda: ast.Expr(ast.Pass()), TypeError, "Expr.value must be a known kind of ast.expr"),
        (lambda: ast.Expr(None), TypeError, "Expr.value .* not NoneType"),
        (lambda: without(name(), "id"), TypeError, "Name.id is missing"),
        (lambda: name(1), TypeError, "Name.id must be a str"),
        (lambda: ast.Module(ast.Pass(), []), TypeError, "Module.body must be a list"),
        (lambda: ast.UnaryOp(ast.Not, name()), TypeError, "a class, not an instance"),
        (lambda: ast.arguments([], [], None, [], [], None, [name()]), ValueError, "more defaults"),
        (cycle, livescope.LimitExceeded, "contains itself"),
        (doubling, livescope.LimitExceeded, "again more than"),
    ],
)
def test_a_bad_tree_is_refused(resolve, build, error, message):
    with pytest.raises(error, match=message):
        resolve(build())


@pytest.mark.parametrize("resolve", PASSES)
def test_every_kind_of_node_can_be_the_root(resolve):
    text = "def f(a, *, b=1):\n with c as d: import e\n try: f(k=[g for g in h])\n except i: pass\n match j:\n  case [k]: break"
    for node in ast.walk(ast.parse(text)):
        if node._fields or node._attributes:
            assert resolve(node) is node


@pytest.mark.parametrize("piece", ["a+", "-", "a.", "(", "lambda: "])
def test_absurd_text_is_refused(piece):
    with pytest.raises(livescope.LimitExceeded):
        parser.parse_expression(piece * 10**6 + "a")


DEEP = {
    "sum": "return " + "a + " * 1000 + "a",
    "attributes": "return a" + ".real" * 1000,
    "elif": "if a: pass\n" + "    elif a: pass\n" * 1000,
    "parsed-by-python": "return f'{a}'" + " + a[*a]" * 1000,
}

ON_A_SMALL_STACK = """
import ast, threading
import livescope, deep
from livescope import activity, anno, live_values, parser, qual_names

kept = []  # Some versions of CPython overflow a small stack when they free a deep tree.

def run():
    node, _ = parser.parse_entity(deep.f)
    live_values.resolve(activity.resolve(qual_names.resolve(node)), live_values.Context({"a": 1}), {})
    kept.extend([node, livescope.resolve(deep.f).tree])
    for tree in kept:
        print(qual_names.QN("a") in anno.NodeAnno.BODY_SCOPE.of(tree).read)
    for _ in range(10_000):
        node = ast.If(ast.Constant(1), [node], [])
    kept.append(node)
    try:
        activity.resolve(node)
    except livescope.LimitExceeded:
        print("refused")

threading.stack_size(256 * 1024)
threading.Thread(target=run).start()
"""


@pytest.mark.parametrize("body", DEEP.values(), ids=DEEP)
def test_deep_code_on_a_small_stack(tmp_path, body):
    (tmp_path / "deep.py").write_text(f"def f():\n    {body}\n")
    (tmp_path / "main.py").write_text(ON_A_SMALL_STACK)
    done = subprocess.run([sys.executable, tmp_path / "main.py"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr, done.stdout.split()) == (0, "", ["True", "True", "refused"])
