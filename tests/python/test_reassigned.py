"""Where a store can and cannot reach. `seen(x)` must resolve, and `lost(x)` must be "reassigned"."""

import textwrap

import livescope
import pytest

HEAD = """\
import types
cfg = types.SimpleNamespace(n=1, m=2, sub=types.SimpleNamespace(n=3))
T, L, k, G = {"a": {"x": 1}, "b": {"x": 2}}, [1, 2], "a", 0
def f(p, c):
    global G
"""

CASES = {
    "straight": "seen(p)\np = 1\nlost(p)",
    "right side first": "p = (seen(p))",
    "augmented": "p += 1\nlost(p)",
    "deleted": "del p\nlost(p)",
    "other branch": "if c:\n    p = 1\nelse:\n    seen(p)\nlost(p)",
    "returned": "if c:\n    p = 1\n    return\nseen(p)",
    "raised": "if c:\n    p = 1\n    raise E\nseen(p)",
    "next round": "while c:\n    lost(p)\n    p = 1",
    "left the loop": "while c:\n    seen(p)\n    if c:\n        p = 1\n        break\nelse:\n    seen(p)\nlost(p)",
    "continued": "for _ in c:\n    if c:\n        p = 1\n        continue\n    lost(p)",
    "outer round": "for _ in c:\n    lost(p)\n    for _ in c:\n        p = 1\n        break",
    "iterable runs once": "for p in (seen(p)):\n    pass",
    "handler": "try:\n    p = 1\n    return g()\nexcept E:\n    lost(p)",
    "else is not guarded": "try:\n    g()\nexcept E:\n    seen(p)\nelse:\n    p = 1",
    "other handler": "try:\n    g()\nexcept E:\n    p = 1\nexcept F:\n    seen(p)",
    "next star handler": "try:\n    g()\nexcept* E:\n    p = 1\nexcept* F:\n    lost(p)",
    "caught as": "try:\n    g()\nexcept E as p:\n    pass\nlost(p)",
    "finally": "try:\n    if c:\n        p = 1\n        return\nfinally:\n    lost(p)\nseen(p)",
    "break through finally": "while c:\n    try:\n        break\n    finally:\n        p = 1\nlost(p)",
    "swallowed": "with c:\n    p = 1\n    raise E\nlost(p)",
    "failed guard": "match c:\n    case p if c:\n        return\n    case _:\n        lost(p)",
    "other case": "match c:\n    case 1:\n        p = 1\n    case _:\n        seen(p)",
    "walrus": "x = (p := 1) if c else (\n    seen(p))\nlost(p)",
    "comprehension repeats": "[(lost(p)\n, p := 1) for _ in c]",
    "comprehension has its own": "[0 for p in c]\nseen(p)",
    "generator runs later": "x = (lost(p)\n for _ in c)\np = 1",
    "list runs now": "x = [seen(p)\n for _ in c]\np = 1",
    "nested reads later": "def g():\n    lost(p)\np = 1",
    "nested stores": "seen(p)\ndef g():\n    nonlocal p\n    p = 1\nlost(p)",
    "nested has its own": "def g():\n    p = 1\nseen(p)",
    "class runs now": "class K:\n    seen(p)\np = 1",
    "class reads the global": "T['a'] = 1\nclass K:\n    lost(T['a'])\n    seen(T['b'])\n    T = 0",
    "global": "seen(G)\nG = 1\nlost(G)",
    "attribute": "cfg.n = 1\nlost(cfg.n)\nseen(cfg.m)\nseen(cfg)",
    "prefix": "cfg.sub = 1\nlost(cfg.sub.n)",
    "annotation stores nothing": "cfg.n: int\nseen(cfg.n)",
    "through an alias": "a = cfg\na.n = 1\nlost(cfg.n)",
    "behind an alias": "a = cfg.sub\ncfg.sub.n = 1\nlost(a.n)",
    "alias keeps its object": "a = cfg.sub\ncfg.sub = 1\nseen(a.n)",
    "alias of what was lost": "p = 1\na = p\nlost(a)",
    "through an import": "import os\nos.sep = 1\nfrom os import sep\nlost(sep)",
    "other key": "T['a'] = 1\nseen(T['b'])\nlost(T['a'])\nlost(T[k])",
    "unknown key": "T[k] = 1\nlost(T['b'])",
    "computed key": "T[g()]['x'] = 1\nlost(T['b']['x'])\nseen(T['b'])",
    "same item from the end": "L[1] = 0\nseen(L[0])\nlost(L[-1])",
    "equal key": "L[True] = 0\nlost(L[1])",
    "items move": "del L[0]\nlost(L[1])",
    "slice": "L[:] = c\nlost(L[0])",
    "lost key": "p = 1\nlost(L[p])",
}


@pytest.mark.parametrize("body", CASES.values(), ids=CASES)
def test_reach(load, body):
    text = HEAD + textwrap.indent(body, "    ") + "\n"
    references = livescope.resolve(load(text).f, args={"p": 0}).references
    marks = [r for r in references if str(r.name) in ("seen", "lost")]
    assert len(marks) == body.count("seen(") + body.count("lost(")
    for mark in marks:
        longest = [r for r in references if (r.line, r.column) == (mark.line, mark.column + 5)][-1]
        assert longest.reason == {"seen": None, "lost": "reassigned"}[str(mark.name)], longest


def test_thousands_of_places_are_told_apart(load):
    count = 3000
    stores = "".join(f"    if c: T[{index}] = 0\n" for index in range(0, count, 3))
    module = load(
        f"T = list(range({count}))\ndef f(c):\n{stores}    return {', '.join(f'T[{i}]' for i in range(count))}\n"
    )
    items = [r for r in livescope.resolve(module.f).references if "[" in str(r.name)]
    assert [r.resolved for r in items] == [index % 3 != 0 for index in range(count)]
