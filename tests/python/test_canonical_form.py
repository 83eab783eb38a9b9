"""Code that does the same has one key however it is laid out, and other code never has that key."""

import argparse
import ast
import asyncio.streams
import contextlib
import difflib
import dis
import functools
import inspect
import itertools
import opcode
import types

import livescope
import pytest


def function(code):
    return types.FunctionType(code, {}, "f", closure=tuple(types.CellType() for _ in code.co_freevars))


def functions_in(code):
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from [constant] if constant.co_flags & inspect.CO_OPTIMIZED else functions_in(constant)


def compiled(text):
    return next(functions_in(compile(text, "<text>", "exec")))


def key(code):
    taken = livescope.snapshot(function(compiled(code) if isinstance(code, str) else code))
    assert not taken.opaque
    return taken.fingerprint


def one_node_a_line(tree):
    lines = itertools.count(1)

    def place(node):
        node.lineno, node.col_offset, node.end_col_offset = next(lines), 0, 1
        for child in ast.iter_child_nodes(node):
            place(child)
        node.end_lineno = next(lines)

    place(tree)
    return tree


def without_imports(tree):
    tree.body = [node for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom)]
    return tree


def with_other_docstrings(tree):
    """Those of nested definitions stay, since they are keyed."""
    members = [member for node in tree.body if isinstance(node, ast.ClassDef) for member in node.body]
    for node in tree.body + members:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            node.body[: ast.get_docstring(node) is not None] = [ast.Expr(ast.Constant("Other words."))]
    return ast.unparse(tree)


@pytest.mark.parametrize(
    "module", [argparse, asyncio.streams, contextlib, difflib], ids=lambda it: it.__name__
)
def test_real_code_keeps_its_keys(module):
    def keys(source):
        codes = functions_in(compile(source, "<module>", "exec"))
        return [(code.co_qualname, key(code)) for code in codes if "IMPORT_NAME" not in opnames(code)]

    text = inspect.getsource(module)
    expected = keys(text)
    assert len(expected) > 30
    for edit in [ast.unparse, one_node_a_line, without_imports, with_other_docstrings]:
        assert keys(edit(ast.parse(text))) == expected, edit


def opnames(code):
    return {instruction.opname for instruction in dis.get_instructions(code)}


SAME = {
    "a chain of tests": ("def f(a, b, c): return a and b or c", "def f(a, b, c): return (a and\n b\n or c)"),
    "a shared ending": (
        "def f(a, b):\n if a: b = 1\n else: a = 2\n return a, b",
        "def f(a, b):\n if a: b = 1\n else: a = 2\n return (\n a,\n b)",
    ),
    "an exchange": ("def f(a, b):\n a, b = b, a\n g(a)", "def f(a, b):\n (a,\n b) = b, a\n g(a)"),
    "an inverted test": ("def f(a):\n if a: g()\n else: h()", "def f(a):\n if not a: h()\n else: g()"),
    "a call of an imported module's": ("def f(): m.g(1)(2)", "import m\ndef f(): m.g(1)(2)"),
    "the same in a class body": (
        "def f(m):\n class K: a = m.g()",
        "import m\ndef f(m):\n class K: a = m.g()",
    ),
    "where a class is": (
        "def f():\n class K: 'Words.'",
        "\n\nclass Outer:\n def f():\n  class K: 'Words.'",
    ),
    "the order of a set": ("def f(a): return a in {1, 9, 'b'}", "def f(a): return a in {'b', 9, 1}"),
}


@pytest.mark.parametrize("case", SAME)
def test_one_key(case):
    assert len({key(text) for text in SAME[case]}) == 1


CONSTANTS = (
    "1 1.0 True 1j 0.0 -0.0 -1 255 256 2**64 '1' b'1' '\\ud800' '\\ud801' (1,) (1.0,) ((1,),) None ... ()"
)
DIFFERENT = [
    *(f"def f(): return {constant}" for constant in CONSTANTS.split()),
    *(f"def f(): return '{'a' * 100}{end}'" for end in "bc"),
    *(
        f"def f(a, b): return a {operator} b"
        for operator in ["+", "-", "<", "<=", "is", "is not", "in", "and", "or"]
    ),
    *(f"def f({parameters}): pass" for parameters in ["a", "b", "a, /", "*, a", "*a", "**a"]),
    *(
        f"def f(): g({arguments})"
        for arguments in ["a", "*a", "**a", "a=a", "b=a", "a, a", "a()", "a.b", "a.b()"]
    ),
    *(f"def f():\n {line}" for line in ["yield", "del a.b", "a.b", "a.b = None", "global a; a = 1", "a = 1"]),
    *(f"def f(a):\n if a{test}: g()" for test in ["", " is None", " is not None"]),
    "def f(a):\n if not a: g()",
    "async def f(): pass",
    "def f():\n try: g(); h()\n except E: pass",
    "def f():\n g()\n try: h()\n except E: pass",
    *(f"def f():\n try:\n  while True: pass\n except KeyboardInterrupt: {then}" for then in ["g()", "h()"]),
    *(f"def f():\n def {name}(): return {value}" for name, value in ["g1", "g2"]),
    *(f"def f():\n class K:\n  '{words}'\n  a = __doc__" for words in "ab"),
    *(f"def f():\n class K:\n  a = 1\n  __qualname__ = '{name}'" for name in "ab"),
]


def test_other_code_has_another_key():
    texts = {}
    for text in DIFFERENT:
        assert texts.setdefault(key(text), text) == text


def test_constants_that_share_their_parts_cost_little():
    def doubled(leaf):
        code = compiled("def f(): return 'x'")
        constant = functools.reduce(lambda inner, _: (inner, inner), range(18), leaf)
        return code.replace(co_consts=tuple(constant if it == "x" else it for it in code.co_consts))

    assert key(doubled(1.5)) == key(doubled(1.5)) != key(doubled(2.5))


def test_an_object_that_a_tool_put_among_the_constants_counts():
    code, table = compiled("def f(): return 'x'"), {"a": 1}
    code = code.replace(co_consts=tuple(table if it == "x" else it for it in code.co_consts))
    before = key(code)
    table["a"] = 2
    assert key(code) != before


def with_first_load_as(code, name, argument):
    units = bytearray(code.co_code)
    at = next(it.offset for it in dis.get_instructions(code) if it.opname == "LOAD_CONST")
    units[at : at + 2] = opcode.opmap[name], argument
    return code.replace(co_code=bytes(units))


@pytest.mark.parametrize(
    ("name", "argument"),
    [("CACHE", 0), ("LOAD_CONST", 200), ("POP_TOP", 0), ("JUMP_FORWARD", 200), ("COPY", 9)],
)
def test_malformed_code_counts_every_name_whole(name, argument):
    code = with_first_load_as(compiled("def f(): return g('x', cfg.n)"), name, argument)
    made = types.FunctionType(code, {"cfg": types.SimpleNamespace(n=1, other=1)})
    assert not any(reference.resolved for reference in livescope.resolve(made).references)
    before = livescope.snapshot(made)
    made.__globals__["cfg"].other = 2
    assert before.opaque and livescope.fingerprint(made) != before.fingerprint
