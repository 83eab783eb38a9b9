"""Labels under the user's text."""

import ast
import os

import pytest
from livescope import resolve


def test_a_reference_and_a_node(load):
    m = load("class K:\n\tdef f(x):\n\t\treturn '日本' + missing.a + N\n")
    r = resolve(m.K.f)
    short, long, _ = r.references
    assert (long.file, long.line, long.column, long.end_line, long.end_column) == (m.__file__, 3, 20, 3, 29)
    labels = {long: "no\nattribute", short: "undefined", r.tree.body[0].value.right: "late"}
    assert r.annotate(labels).splitlines() == [
        f"{m.__file__}:3",
        "2 │ def f(x):",
        "3 │     return '日本' + missing.a + N",
        "  │                     ┬──────     ┬",
        "  │                     undefined   late",
        "  │                     ┬────────",
        "  │                     no\\nattribute",
    ]


def test_only_the_lines_near_a_label_are_shown(load):
    r = resolve(load("def f():\n" + "".join(f"    a = {n}\n" for n in range(2, 30))).f)
    margins = [row.split()[0] for row in r.annotate({r.tree.body[8]: "here"}).splitlines()[1:]]
    assert margins == ["1", "┆", "7", "8", "9", "10", "│", "│", "11", "12", "13", "┆"]
    assert len(r.annotate({}).splitlines()) == 30


def test_nodes_with_no_position(load):
    m = load("up = 1, lambda a, b: a\n")
    r = resolve(m.up[1])
    tree = r.tree
    assert r.annotate({tree.args: "two"}).splitlines()[1:3] == ["1 │ lambda a, b: a", "  │        ┬───"]
    assert r.annotate({ast.UnaryOp(ast.USub(), tree.body): "new"}) == r.annotate({tree.body: "new"})
    assert r.annotate({ast.Pass(): "nowhere"}).endswith("  │ nowhere")
    assert r.annotate({ast.Pass(lineno=1, col_offset=99): "past"}).endswith(" past")
    assert r.annotate({ast.Pass(lineno=9): "outside"}) == f"{m.__file__}:9: outside"


def test_without_source():
    r = resolve(eval("lambda: (\n  missing)"))
    assert r.annotate({r.references[0]: "undefined"}) == "<string>:2: undefined"


def test_a_frozen_module_has_its_real_file():
    assert resolve(os.makedirs).references[0].file == os.__file__


def test_what_cannot_be_labelled(load):
    r, other = (resolve(load("def f(): return N\n").f) for _ in range(2))
    for labels in [{"N": "text"}, {r.references[0]: 1}]:
        with pytest.raises(TypeError):
            r.annotate(labels)
    with pytest.raises(ValueError, match="another file"):
        r.annotate({other.references[0]: "text"})
