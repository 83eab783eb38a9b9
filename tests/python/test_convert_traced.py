"""On traced values, converted code gives Python's answer or an error that explains itself."""

import textwrap

import livescope
import pytest
from control_flow import ARGUMENTS, Lane, Masked, program, untraced

HELPERS = """
import collections, contextlib, functools, itertools, types
total = 0
class Box:
    shared = 0
    def __init__(self, n=0): self.__n = 1 if n else 2
    def __call__(self, c): return 3 if c else 4
    def get(self): return self.__n
class Sub(Box):
    def get(self, c):
        self.__own = 0
        if c:
            self.__own = 5
            return super().get() + self.__own
        self.__own = 6
        return self.__own
def sign(c):
    if c: return 1
    return -1
def count():
    global total
    total += 1
def rows(): yield from (1, 2, 3)
exec("def hidden(c): return 1 if c else 2")
"""


@pytest.fixture
def define(load):
    return lambda body: load(f"{HELPERS}def f(c):\n{textwrap.indent(body, '    ')}\n").f


@pytest.mark.parametrize("seed", range(20))
def test_seeded_programs(load, seed):
    f = load(program(seed)).f
    converted = livescope.convert(f, Masked())
    assert [converted(*arguments) for arguments in ARGUMENTS] == [f(*arguments) for arguments in ARGUMENTS]
    a, b, c = ARGUMENTS[seed % len(ARGUMENTS)]
    assert untraced(converted(Lane(a), Lane(b), Lane(c))) == f(a, b, c)
    assert untraced(converted(c, Lane(a), b)) == f(c, a, b)


RIGHT = {
    "global": "global total\ntotal = 1\nif c: total += 1\nreturn total",
    "nonlocal in a helper": "n = 0\ndef bump():\n    nonlocal n\n    n += 1\nfor _ in range(c): bump()\nreturn n",
    "new attribute on both paths": "b = Box()\nif c: b.x = 1\nelse: b.x = 2\nreturn b.x",
    "attribute from the class": "b = Box()\nif c: b.shared += 1\nreturn b.shared, Box.shared",
    "aliased items": "a = b = [0, 0]\nk = 1\nif c:\n    a[-1] = 2\n    b[k] += 1\nreturn a[1]",
    "default dict": "d = collections.defaultdict(int, k=1)\nif c: d['k'] += 1\nreturn d['k'], len(d)",
    "own objects": "n = 0\nif c:\n    b = Box()\n    b.x = [*rows()]\n    b.x.append(1)\n    n = len(b.x)\nreturn n",
    "callees": "return Box(c).get(), Box()(c), functools.partial(sign, c)(), Sub().get(c)",
    "key of max": "return max(1, 2, key=lambda v: v * sign(c)), min(x * sign(c) for x in (1, 2))",
    "nested function in a library": "return tuple(map(lambda v: v if c else 0, (1, 2)))",
    "eval in a branch": "x = 7\nif c: x = eval('x + 1') + len(locals())\nreturn x",
    "caught inside": "if c:\n    try: raise KeyError\n    except KeyError: return 1\nreturn 2",
    "read by a handler": "x = 0\ntry:\n    if c: x = 1\n    raise KeyError\nexcept KeyError: return x",
    "walrus in a test": "if c and (y := c + 1) > 2: return y\nreturn 0",
    "bound after a return in a with": "with contextlib.nullcontext():\n    if c: return 0\n    y = 1\n    if c > 5: return 1\nreturn y",
    "temporary under a plain flag": "n = 0\nfor i in range(c):\n    if not total: t = i\n    if not total: n += t\nreturn n",
    "plain after an early return": "if c > 1: return 0\nsize = 2\nif c: return 1\nreturn len('a' * size)",
    "own list after an early return": "if c > 1: return 0\nout = []\nif total: return 1\nout.append(c)\nreturn len(out)",
    "many early returns": "n = 0\n" + "n += 1\nif n * c > 40: return n\n" * 60 + "return -1",
    "return from an endless loop": "while True:\n    if c > 3: return c\n    c += 2",
    "falls off the end": "if c: return 1",
    "loop under a condition": "n = 0\nif c > 1:\n    k = c\n    while k != 2:\n        k -= 1\n        n += 1\nreturn n",
    "callee's loop under a condition": "def down(k):\n    while k != 2: k -= 1\n    return k\nreturn down(c) if c > 1 else 0",
    "traced step": "n = 0\nfor i in range(5, 1, c * 2 - 5): n += i\nreturn n",
    "generator after a staged if": "def g():\n    x = 1 if c else 2\n    yield x\nreturn tuple(g())",
    "annotated": "x: int\nif c: x: int = 1\nelse: import math as x; x = 2\nreturn x",
    "del": "x = 1\nif c:\n    del x\n    x = 2\nreturn x",
    "exit cancels a return": "class Exit(contextlib.nullcontext):\n    def __exit__(self, *_): raise KeyError\ntry:\n    with Exit():\n        if c: return 1\nexcept KeyError: pass\nreturn 2",
}


@pytest.mark.parametrize("name", RIGHT)
def test_it_agrees_with_python(define, name):
    f = define(RIGHT[name])
    converted = livescope.convert(f, Masked())
    assert [untraced(converted(Lane(c))) for c in range(4)] == [f(c) for c in range(4)]


# The body, and what the error must say. It must also show the condition.
REFUSED = {
    "raise": ("if c > 0: raise KeyError('k')", "KeyError: 'k'.*raised here"),
    "raise after a return": ("if c > 0: return 1\nraise KeyError", "KeyError"),
    "swallowed by except": ("try:\n    if c > 0: 1 / 0\nexcept Exception: return 1", "ZeroDivisionError"),
    "swallowed by a caller": (
        "def g():\n    if c > 0: 1 / 0\nwith contextlib.suppress(Exception): g()",
        "ZeroDivisionError",
    ),
    "swallowed by finally": (
        "for _ in 'a':\n    try:\n        if c > 0: 1 / 0\n    finally: break",
        "ZeroDivisionError",
    ),
    "jump in finally": ("for _ in 'a':\n    try: pass\n    finally:\n        if c > 0: break", "`finally`"),
    "yield": ("def g():\n    if c > 0: yield 1\nlist(g())", "`yield`.*suspends here"),
    "assert": ("assert c > 0", "`assert`"),
    "filter": ("[1 for _ in 'a' if c > 0]", "filter"),
    "match": ("match c > 0:\n    case True: pass", "`match`"),
    "unbound": ("if c > 0: y = 1\nreturn y", "'y' is unbound on one path.*stored here.*read here"),
    "unbound after a loop": (
        "while c > 0:\n    c = y = c - 1\nreturn y",
        "'y' is unbound if a staged loop takes no turn",
    ),
    "new key": ("d = {}\nif c > 0: d['k'] = 1", r"d\['k'\]' is unbound"),
    "append": ("out = []\nif c > 0: out.append(1)", "outlives.*out"),
    "in-place operator": ("out = []\nif c > 0: out += [1]", "outlives.*out"),
    "computed item": ("out, i = [0, 0], 0\nif c > 0: out[i + 1] = 1", "outlives.*out"),
    "alias made inside": ("b = Box()\nif c > 0:\n    o = b\n    o.shared = 1", "outlives.*b"),
    "global in a callee": ("if c > 0: count()", "outlives.*total"),
    "undone in the other branch": ("out = [1]\nif c > 0: out.append(1)\nelse: out.pop()", "outlives.*out"),
    "in a loop": ("out = []\nwhile c > 0:\n    c -= 1\n    out.append(1)", "outlives.*out"),
    "in an operand": ("out = []\nc > 0 and out.append(1)", "outlives.*out"),
    "generator": ("it = rows()\nif c > 0: next(it)", "outlives.*it"),
    "shared iterator": ("it = iter([1, 2])\nfor _ in enumerate(it):\n    if c > 0: break", "outlives.*it"),
    "endless iterator": ("for _ in itertools.repeat(1):\n    if c > 0: break", "1000 items"),
    "recursion": ("if c > 0: return f(c - 1)", "recursion needs a plain condition"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_staged_is_explained(define, name):
    body, explanation = REFUSED[name]
    with pytest.raises(livescope.ConversionError, match=f"(?s){explanation}") as caught:
        livescope.convert(define(body), Masked())(Lane(0))
    assert "c > 0" in str(caught.value)


def test_a_callee_without_source(define):
    converted = livescope.convert(define("return hidden(c)"), Masked())
    assert converted(0) == 2
    with pytest.raises(
        livescope.ConversionError, match="'hidden' tests a traced value, but it has no source"
    ):
        converted(Lane(0))


def test_a_librarys_function_is_left_alone(define):
    with pytest.raises(TypeError, match="truth of a traced value"):
        livescope.convert(define("import calendar\nreturn calendar.isleap(c)"), Masked())(Lane(4))


def test_a_traced_range_is_only_for_a_statement(define):
    with pytest.raises(livescope.ConversionError, match="only a `for` statement"):
        livescope.convert(define("return list(range(c))"), Masked())(Lane(4))


def test_the_state_is_what_is_stored_and_read_later(define):
    backend = Masked()
    f = define("b, s = Box(), 0\nif c:\n    t = 2\n    s += sum(t for _ in 'ab')\n    b.shared = t\nreturn s")
    livescope.convert(f, backend)(Lane(1))
    assert [(site.names, site.line) for site in backend.sites] == [
        (("s", "b.shared"), f.__code__.co_firstlineno + 2)
    ]


def test_a_loop_runs_in_python_until_its_exit_is_traced(define):
    backend, f = Masked(), define("for i in range(10**9):\n    if i > 2 and c < i: break\nreturn i")
    assert untraced(livescope.convert(f, backend)(Lane(5))) == 6
    assert sum("<counter>" in site.names for site in backend.sites) == 1


def test_a_traced_array_is_looped_over_and_stored_to(define):
    f = define(
        "n = 0\nfor x in c:\n    if x > 1: c[0] += x\n    if x == 3: break\n    last = n = n + 1\nreturn c, n"
    )
    assert untraced(livescope.convert(f, Masked())(Lane([1, 2, 0, 3, 4]))) == f([1, 2, 0, 3, 4])


def test_a_back_end_that_takes_one_branch(load):
    class Eager(Masked):
        def cond(self, test, then, orelse, site):
            return then() if test.value else orelse()

    for seed in range(5):
        f = load(program(seed)).f
        assert untraced(livescope.convert(f, Eager())(Lane(2), Lane(1), Lane(4))) == f(2, 1, 4)


def test_faults_of_a_back_end(define):
    class Incomplete(livescope.Backend):
        def is_traced(self, value):
            return isinstance(value, Lane)

    class Careless(Incomplete):
        def cond(self, test, then, orelse, site):
            self.kept = then
            return ()

    f, careless = define("return 1 if c else 2"), Careless()
    with pytest.raises(NotImplementedError, match="Incomplete has no cond"):
        livescope.convert(f, Incomplete())(Lane(1))
    with pytest.raises(TypeError, match="1 values, not 0"):
        livescope.convert(f, careless)(Lane(1))
    with pytest.raises(RuntimeError, match="only be called during"):
        careless.kept()
