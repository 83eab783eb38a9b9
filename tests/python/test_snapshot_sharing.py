"""One object under two names differs from two equal objects, wherever code can tell."""

import livescope
import pytest

BOX = "class Box:\n    def __init__(self, n): self.n = n\n    def bump(self): self.n += 1\n"
CELLS = """
def make():
    n = 1
    def put():
        nonlocal n
        n = 2
    return put, lambda: n
"""

# The program, and the two ways in which its names are bound.
PAIRS = {
    "stored and read": ("def f():\n a.n += 1\n return b.n", "a = b = Box(1)", "a, b = Box(1), Box(1)"),
    "a cell": (
        CELLS + "def f(): return put(), get()",
        "put, get = make()",
        "put, get = make()[0], make()[1]",
    ),
    "a global": (
        "import types\nN = 1\ndef put():\n global N\n N = 2\ndef f(): return put(), N",
        "",
        "put = types.FunctionType(put.__code__, dict(globals()))",
    ),
    "only stored into": ("def f():\n a.n = 2\n return b.n", "a = b = Box(1)", "a, b = Box(1), Box(1)"),
    "stored by a helper": (
        "def g(): a['k'] = 2\ndef f(): return g(), b['k']",
        "a = b = {'k': 1}",
        "a, b = {'k': 1}, {'k': 1}",
    ),
    "changed by a method": ("def f(): return a.bump(), b.n", "a = b = Box(1)", "a, b = Box(1), Box(1)"),
    "appended to": ("def f(): return a.append(2), b[-1]", "a = b = [1]", "a, b = [1], [1]"),
    "further along": (
        "def f():\n a.n.n = 2\n return b.n",
        "b = Box(1); a = Box(b)",
        "b = Box(1); a = Box(Box(1))",
    ),
    "inside a whole": (
        "def f(i=0): return a[i].bump(), b.n",
        "b = Box(1); a = [b]",
        "b = Box(1); a = [Box(1)]",
    ),
    "which of two": (
        "def f():\n a.n = 2\n return b.n, c.n",
        "a = b = Box(1); c = Box(1)",
        "a = c = Box(1); b = Box(1)",
    ),
    "rows": ("def f(i=0):\n a[i][i] = 2\n return a", "a = [[1]] * 2", "a = [[1], [1]]"),
    "hashable instances": (
        "Box.__eq__, Box.__hash__ = lambda *_: True, lambda _: 0\ndef f(i=0): return a[i].bump(), a[i + 1].n",
        "a = [Box(1)] * 2",
        "a = [Box(1), Box(1)]",
    ),
    "an instance and its vars": (
        "def f():\n b['n'] = 2\n return a.n",
        "a = Box(1); b = vars(a)",
        "a = Box(1); b = dict(vars(a))",
    ),
    "both of them whole": (
        "def f(): return a.bump(), list(b.values())",
        "a = Box(1); b = vars(a)",
        "a = Box(1); b = dict(vars(a))",
    ),
    "a class and its instance": (
        "class A: n = 1\nclass B: n = 1\ndef f():\n A.n = 2\n return b.n",
        "b = A()",
        "b = B()",
    ),
    "views of one array": (
        "import numpy\ndef f():\n a[1] = 2\n return b.sum()",
        "a = numpy.ones(3); b = a[1:]",
        "a = numpy.ones(3); b = a[1:].copy()",
    ),
    "where a view lies": (
        "import numpy\na = numpy.ones(3)\ndef f():\n a[0] = 2\n return b.tolist()",
        "b = a[:2]",
        "b = a[1::-1]",
    ),
    "receiver": (
        "def m(self):\n self.n = 2\n return b.n\nBox.m = m",
        "b = Box(1); f = b.m",
        "b = Box(1); f = Box(1).m",
    ),
    "a module and its globals": (
        "import sys, types\nN = 1\ndef f():\n a.N = 2\n return N",
        "a = sys.modules[__name__]",
        "a = types.ModuleType('a')",
    ),
}


@pytest.mark.parametrize("case", PAIRS)
def test_sharing_that_changes_the_result_changes_the_key(load, case):
    text, *bindings = PAIRS[case]
    one, two, one_again = (load(f"{BOX}{text}\n{binding}\n").f for binding in [*bindings, bindings[0]])
    keys = [livescope.snapshot(f).fingerprint for f in (one, two, one_again)]
    assert keys == [livescope.fingerprint(f) for f in (one, two, one_again)]
    assert keys[0] == keys[2] != keys[1]
    assert one() != two()


def test_sharing_does_not_count_where_nothing_is_written(load):
    one, two = (
        load(f"{BOX}{binding}\ndef f(): return a.n + b.n\n").f
        for binding in ("a = b = Box(1)", "a, b = Box(1), Box(1)")
    )
    assert livescope.fingerprint(one) == livescope.fingerprint(two)


def test_equal_numbers_count_alike_whatever_their_addresses(load):
    text = """
def f():
    def g():
        c = a
        return c.n
    def h():
        c = b
        return c.n
    return g(), h()
"""
    one, two = (
        load(f"{BOX}{binding}{text}").f
        for binding in ("a = Box(1.5); b = Box(a.n)", "a = Box(1.5); b = Box(float('1.5'))")
    )
    assert livescope.fingerprint(one) == livescope.fingerprint(two)


REBOUND_KEYS = {
    "attribute": "c = Box(0)\ndef g(): c.n = 1\ndef f(): return g(), T[c.n]",
    "global": "K = 0\ndef g():\n global K\n K = 1\ndef f(): return g(), T[K]",
    "cell": CELLS.replace("lambda: n", "lambda: (put(), T[n - 1])") + "f = make()[1]",
    "by a method": "c = Box(0)\ndef f(): return c.bump(), T[c.n]",
    "through an alias": "c = [Box(0)]\ndef g(): c[0] = Box(1)\ndef f():\n g()\n k = c[0].n\n return T[k]",
}


@pytest.mark.parametrize("case", REBOUND_KEYS)
def test_a_key_that_other_code_rebinds_makes_the_table_count_whole(load, case):
    module = load(f"{BOX}T = [1, 2]\n{REBOUND_KEYS[case]}\n")
    runs = []
    snapshot, transform = livescope.snapshot(module.f), livescope.cached(runs.append)
    transform(module.f)
    module.T[1] = 3
    transform(module.f)
    assert not snapshot.is_current() and len(runs) == 2
    assert [change.name for change in snapshot.changes()] == ["T"]
    assert "3" in repr(module.f())
