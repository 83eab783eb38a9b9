import argparse
import ast
import asyncio.base_events
import dataclasses
import functools
import inspect
import sys
import warnings

import livescope
import pytest
from livescope import parser


def dump(node):
    return ast.dump(node, include_attributes=True)


def assert_parsed_as_python_does(entity):
    node, source = parser.parse_entity(entity)
    assert dump(node) == dump(ast.parse(source).body[0])
    return source


def test_expressions():
    assert dump(parser.parse_expression("  a.b[1] + f'{c}'\n")) == dump(
        ast.parse("a.b[1] + f'{c}'").body[0].value
    )
    assert isinstance(parser.parse_expression("yield"), ast.Yield)


@pytest.mark.parametrize("text, found", [("a = 1", "Assign"), ("a; b", "several"), ("# no", "nothing")])
def test_text_that_is_not_one_expression(text, found):
    with pytest.raises(ValueError, match=found):
        parser.parse_expression(text)


@pytest.mark.parametrize("text", ["a +", "f(a for a in b, c)", "(1 := 2)"])
def test_text_that_is_not_python(text):
    with pytest.raises(SyntaxError):
        parser.parse_expression(text)


def test_parsing_neither_warns_nor_changes_the_filters():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        before = list(warnings.filters)
        assert parser.parse_expression(r"'\d'").value == r"\d"
        assert warnings.filters == before


def test_entities(load):
    module = load(
        b'class K:\n\tclass L:\n\t\tdef f(self):\n# old\n\t\t\treturn """a\n\t\tb"""\ng = [lambda: (1,\n 2)]\n'
    )
    assert assert_parsed_as_python_does(module.K.L().f) == 'def f(self):\n# old\n\treturn """a\n\t\tb"""\n'
    assert assert_parsed_as_python_does(module.K.L).startswith("class L:\n\tdef f")
    assert assert_parsed_as_python_does(module.K).startswith("class K:")
    node, source = parser.parse_entity(module.g[0])
    assert (source, dump(node)) == ("lambda: (1,\n 2)", dump(ast.parse(source).body[0].value))


def test_future_features_come_first():
    node, source = parser.parse_entity(dump, ("annotations", "division"))
    assert source.startswith("from __future__ import annotations\nfrom __future__ import division\ndef dump")
    assert dump(node) == dump(ast.parse(source).body[2])


def test_a_wrapper_is_parsed_and_not_what_it_wraps():
    @functools.wraps(dump)
    def wrapper(): ...

    assert parser.parse_entity(wrapper)[0].name == "wrapper"


def test_entities_with_no_text():
    with pytest.raises(TypeError, match="builtin"):
        parser.parse_entity(len)
    with pytest.raises(livescope.SourceUnavailable):
        parser.parse_entity(eval("lambda: 1"))


AWKWARD = {
    11: [
        r"'\ud800', U'a', u'b' 'c', b'\777', 1e999, 0x_f",
        "\u00b5.\ufb01(\u00aa=1)",
        "a[*b], a[b,], a[(b):(c)]",
        "(x): int = 1",
        "a(x for x in (b)), (x := (b))",
        "with (a, b): pass;",
        "match a,:\n        case (1 | 2), [b, *_], {2: _, **a}: pass",
        r"f'{a:\n>{b}}', f'{a=}{b!r:>{a}}' 'c', f'', f'{a, b}'",
        """(u'a' f'{a:>{b}}'\n f'{b}' 'c'), U'a' f'{a}'""",
        "f'''\n    {a +\n b}'''",
    ],
    12: ['f"{ {"k": a}["k"] }"', "type X[T: int, *U, **V] = T"],
    13: ["def g[T: int = bool, *U = a, **V = b](): pass"],
    14: ['t"{a!r:{b}} c"', "try: pass\n    except a, b: pass"],
    15: ["[*x for x in a], {**x for x in a}"],
}


@pytest.mark.filterwarnings("ignore:.*invalid octal")
@pytest.mark.parametrize(
    "body", [body for minor in AWKWARD if sys.version_info >= (3, minor) for body in AWKWARD[minor]]
)
def test_awkward_syntax(load, body):
    assert_parsed_as_python_does(load(f"def f(a, b):\n    {body}\n".encode()).f)


@pytest.mark.parametrize("module", [argparse, asyncio.base_events, dataclasses, inspect])
def test_real_code(module):
    kinds = (type, type(dump))
    entities = [
        value
        for value in vars(module).values()
        if isinstance(value, kinds) and value.__module__ == module.__name__
    ]
    written = {node.name for node in ast.parse(inspect.getsource(module)).body if hasattr(node, "name")}
    assert [assert_parsed_as_python_does(entity) for entity in entities if entity.__qualname__ in written]


@pytest.mark.parametrize(
    "spec",
    ["{b}{{c}}}", "{b}{{c}.pop()}}", "{b}x{{c} if a else b}}", "{b}{{}", '{b}{{"}', "{{c}}}", "{b}}}}"],
)
def test_doubled_braces_in_a_format_spec(load, spec):
    text = f"def f(a, b, c):\n    return f'{{a:{spec}'\n"
    try:
        expected = ast.parse(text).body[0]
    except SyntaxError:
        pytest.skip("not valid in this Python")
    r = livescope.resolve(load(text + "after = (1,\n  2)\n").f)
    assert (r.source, dump(r.tree)) == (text, dump(expected))


@pytest.mark.parametrize(
    "definition",
    [
        "    \\\ndef f(): return G\n",
        "\\\n    def f(): return G\n",
        "\\\n    \\\n  \\\n          def f():\n     return G\n",
        "    \\\n@same\n    \\\n  def f():\n      \\\nreturn G\n",
        "    def f():\n        if G:\n            pass\n\\\n            return G\n",
    ],
)
def test_indentation_on_a_continued_line(load, definition):
    text = f"G, same = 1, lambda f: f\nif G:\n{definition}    after = 1\n"
    function, expected = load(text.encode()).f, ast.parse(text).body[1].body[0]
    r = livescope.resolve(function)
    assert (r.source, dump(r.tree)) == (definition, dump(expected))
    assert_parsed_as_python_does(function)
    assert ast.dump(parser.parse_entity(function)[0]) == ast.dump(expected)
