"""Resolving functions that have no source."""

import argparse
import asyncio.streams
import dataclasses
import importlib
import json.decoder
import os
import py_compile
import sys
import textwrap
import types

import livescope
import pytest


def without_source(function):
    code = function.__code__.replace(co_filename="<gone>")
    copy = types.FunctionType(code, function.__globals__, closure=function.__closure__)
    assert not livescope.resolve(copy).has_source
    return copy


def reads(text, **space):
    """The longest chains that `f` reads, each with its value or the reason that it has none."""
    exec(textwrap.dedent(text), space)
    result = livescope.resolve(space["f"])
    assert not result.has_source
    found = {str(r.name): r.value if r.resolved else r.reason for r in result.references}
    return {name: it for name, it in found.items() if not any(n.startswith(name + ".") for n in found)}


def config():
    return types.SimpleNamespace(n=1, inner=types.SimpleNamespace(m=2))


def test_chains_in_nested_code():
    text = """
        def outer(cell):
            def f():
                class K:
                    a = cell.n
                    b: int = G.n
                return [lambda: (G.inner.m, len, missing) for _ in cell.inner.m]
            return f
        f = outer(G)
    """
    expected = {"cell.n": 1, "G.n": 1, "G.inner.m": 2, "cell.inner.m": 2}
    assert reads(text, G=config()) == {**expected, "int": int, "len": len, "missing": "undefined"}


def test_a_chain_does_not_cross_a_branch():
    assert reads("def f(): return (A if C else B).n + A + B + C + A", A=1, B=2, C=3) == {
        "A": 1,
        "B": 2,
        "C": 3,
    }


@pytest.mark.parametrize(
    "store",
    [
        "G.inner.m = 3",
        "G.inner.m += 3",
        "G.inner = 3",
        "del G.inner",
        "global G; G = 3",
        "a = G; b = a.inner; b.m = 3",
        "def g(): G.inner.m = 3",
        "a = b = G; a.inner.m = 3",
        "a = b = G; b.inner.m = 3",
        "a, b = G, 1; a.inner.m = 3",
        "import G as m; m.inner.m = 3",
        "from G import inner; inner.m = 3",
        "import G.inner as m; m.m = 3",
        "try: g()\n    finally: a = G\n    a.inner.m = 3",
        "a0 = G; " + "".join(f"a{n + 1} = a{n}; " for n in range(50)) + "a50.inner.m = 3",
        "[0 for G.inner.m in 'a']",
        "a = G; [a for a in 'a']; a.inner.m = 3",
        "a = G\n    class K: a.inner.m = 3",
    ],
)
def test_a_stored_name_has_no_value(store):
    assert reads(f"def f():\n    {store}\n    return G.inner.m", G=config())["G.inner.m"] == "reassigned"


def test_a_store_leaves_its_siblings_alone():
    assert reads("def f():\n    G.inner.m = 3\n    return G.n", G=config())["G.n"] == 1


def test_a_class_body_may_hide_a_global():
    assert reads("def f():\n    class K:\n        N = 2\n        m = N", N=1) == {"N": "reassigned"}


def test_more_names_than_fit_in_one_byte():
    values = {f"g{number}": number for number in range(600)}
    assert reads(f"def f(): return [{', '.join(values)}]", **values) == values


def test_a_module_that_is_only_a_pyc(tmp_path, monkeypatch):
    (tmp_path / "only_compiled.py").write_text("import math\ndef f(): return math.pi\n")
    py_compile.compile(tmp_path / "only_compiled.py", tmp_path / "only_compiled.pyc")
    os.remove(tmp_path / "only_compiled.py")
    monkeypatch.syspath_prepend(tmp_path)
    result = livescope.resolve(importlib.import_module("only_compiled").f)
    del sys.modules["only_compiled"]
    assert not result.has_source and 3.14 < result["math.pi"] < 3.15


def test_a_generated_dataclass_method():
    cls = dataclasses.make_dataclass("K", [("items", list, dataclasses.field(default_factory=list))])
    result = livescope.resolve(cls.__init__)
    assert not result.has_source and any(r.resolved and r.value is list for r in result.references)


def outside_reads(function):
    references = livescope.resolve(function, evaluate="none", unwrap=False).references
    return {
        (r.line, r.column, str(r.name)): r
        for r in references
        if r.kind in ("global", "builtin", "closure") and "__" not in str(r.name)
    }


@pytest.mark.parametrize(
    "module",
    [argparse, asyncio.streams, dataclasses, json.decoder, textwrap],
    ids=lambda module: module.__name__,
)
def test_bytecode_and_source_agree(module):
    owners = [module, *(it for it in vars(module).values() if isinstance(it, type))]
    members = [it for owner in owners for it in vars(owner).values() if isinstance(it, types.FunctionType)]
    functions = [it for it in members if it.__code__.co_filename == module.__file__]
    assert len(functions) > 5
    for function in functions:
        written, compiled = outside_reads(function), outside_reads(without_source(function))
        assert written.keys() == compiled.keys(), function
        for place, found in compiled.items():
            expected = written[place]
            assert found.kind == expected.kind, place
            assert found.reason == expected.reason, place
            assert not found.resolved or found.value is expected.value or found.value == expected.value


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("use(G.n); G.n = 2", 1),
        ("G.n += 1", 1),
        ("if use: G.n = 2\n else: use(G.n)", 1),
        ("[use(G.n) for _ in use]; G.n = 2", 1),
        ("class K: use(G.n)\n G.n = 2", 1),
        ("g = (G.n for _ in use); G.n = 2", "reassigned"),
        ("for _ in use: use(G.n); G.n = 2", "reassigned"),
        ("while G.n: G.n = 0", "reassigned"),
        ("g = lambda: G.n; G.n = 2", "reassigned"),
        ("try: use()\n except OSError: G.n = 2\n use(); use(); use(G.n)", "reassigned"),
        ("try: G.n = 2; use()\n except OSError: use(G.n)", "reassigned"),
    ],
)
def test_a_store_counts_for_the_reads_that_may_follow_it(body, expected):
    assert reads(f"def f(use):\n {body}", G=config())["G.n"] == expected


def test_nested_functions_do_not_share_their_locals():
    text = """
        def f():
            def change():
                alias = G
                alias.n = 2
            def other():
                alias = H
            return G.n
    """
    assert reads(text, G=config(), H=0)["G.n"] == "reassigned"


def test_items_with_literal_and_resolved_keys():
    found = reads(
        "def f():\n T['b'] = 0\n return T['a'], T['b'], L[-1], L[K]", T={"a": 1, "b": 2}, L=[3, 4], K=0
    )
    assert [found[name] for name in ["T['a']", "T['b']", "L[-1]", "L[K]"]] == [1, "reassigned", 4, 3]


def test_repeated_code_is_listed_once():
    space = {"G": config()}
    exec("def f(g):\n try: g()\n finally:\n  while G.n: g()", space)
    assert [str(reference.name) for reference in livescope.resolve(space["f"]).references] == ["G", "G.n"]


@pytest.mark.parametrize(
    ("body", "counted"),
    [
        ("return G.n", False),
        ("a = G; return a.n", False),
        ("a = b = G; return a.n + b.n", False),
        ("a = G; return lambda: a.n", False),
        ("return use(G.n, [x for x in use], await use)", False),
        ("try: use()\n finally: a = G\n return a.n", False),
        ("a = G; [a for a in use]; return a.n", False),
        ("return G", True),
        ("return (G or use).n", True),
        ("a = G\n if use: a = use\n return a.n", True),
        ("a = G; a = [a for a in a.n]; return a.n", True),
        ("class K: a = G", True),
        ("global H; H = G", True),
        ("use(a := G); return a.n", True),
        ("match G:\n  case object(n=1): pass", True),
    ],
)
def test_an_object_counts_whole_only_where_it_is_lost_from_sight(body, counted):
    space = {"G": config()}
    exec(f"async def f(use):\n {body}", space)
    before = livescope.fingerprint(space["f"])
    space["G"].inner.m = 3
    unread_changed = livescope.fingerprint(space["f"])
    space["G"].n = 3
    assert (unread_changed != before) == counted and livescope.fingerprint(space["f"]) != unread_changed


LARGE = {
    "a chain of aliases": "a0 = G\n "
    + "".join(f"a{n + 1} = a{n}\n " for n in range(5000))
    + "return a5000.n",
    "many imports into one variable": "import math as m\n " * 5000 + "return m.pi, G.n",
    "many lambdas on a line": "return " + "lambda: G.n, " * 5000,
    "many branches": "".join(f"if G.n: a{n} = G.n\n " for n in range(3000)),
    "deeply nested code": "return " + "lambda: " * 80 + "G.n",
}


@pytest.mark.parametrize("case", LARGE)
def test_large_code_is_still_read_exactly(case):
    space = {"G": config()}
    exec(f"def f():\n {LARGE[case]}", space)
    taken = livescope.snapshot(space["f"])
    space["G"].inner.m = 3
    assert not taken.opaque and taken.is_current()
    space["G"].n = 3
    assert not taken.is_current()
