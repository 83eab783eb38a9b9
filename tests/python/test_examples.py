"""The programs in docs/examples work."""

import dis
import math
import pathlib
import re
import subprocess
import sys
import traceback

import pytest

EXAMPLES = pathlib.Path(__file__).parents[2] / "docs/examples"
PROGRAM = """
    import math
    import types
    SHIFT, UNUSED = 1.5, 0
    TABLE = {"k": 3}
    settings = types.SimpleNamespace(gain=2.0)
    def helper(x):
        return math.sqrt(abs(x)) + SHIFT
    def kernel(x, y):
        "A docstring."
        total = 0
        while total < x:
            total += helper(y) * settings.gain
        if y > 0:
            return total / TABLE["k"]
        return -total if x != 2 else total ** 2
    def factorial(n):
        return 1 if n <= 1 else n * factorial(n - 1)
    def scaler(factor):
        return lambda x: factor * x
    class Spring:
        def __init__(self, stiffness):
            self.stiffness = stiffness
        def force(self, x):
            return -self.stiffness * x
        def energy(self, x):
            return -self.force(x) * x / 2
    def loops(x):
        for _ in range(3): pass
    def typo(x):
        return SHFIT
    def stores(x):
        global SHIFT
        SHIFT = x
"""


@pytest.fixture
def jit(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    import jit

    jit.compile_function.cache_clear()
    return jit


@pytest.mark.parametrize(
    ("script", "last_words"),
    [
        ("orbit.py", "km from the start"),
        ("stage.py", "peak: 9232"),
        ("jit.py", "3.132 m/s, compiled 2 time(s)"),
    ],
)
def test_it_runs_as_a_script(script, last_words):
    assert (
        subprocess.check_output([sys.executable, EXAMPLES / script], text=True).strip().endswith(last_words)
    )


def test_compiled_code_agrees_with_python(jit, load):
    m = load(PROGRAM)
    for x, y in (10, 4), (2, -9), (7.5, -0.25):
        assert jit.compile_function(m.kernel)(x, y) == pytest.approx(m.kernel(x, y))
    assert jit.compile_function(m.factorial)(10) == math.factorial(10)
    assert [jit.compile_function(m.scaler(factor))(2) for factor in (3, -4)] == [6, -8]
    assert [jit.compile_function(m.Spring(stiffness).energy)(3) for stiffness in (2, 4)] == [9, 18]


def test_it_compiles_again_only_when_something_used_changes(jit, load):
    m = load(PROGRAM)
    first = jit.compile_function(m.kernel)
    m.UNUSED = m.TABLE["other"] = 1
    assert jit.compile_function(m.kernel) is first
    m.SHIFT = 100
    assert jit.compile_function(m.kernel)(10, 4) == m.kernel(10, 4) != first(10, 4)

    spring = m.Spring(2)
    assert jit.compile_function(spring.energy)(3) == 9
    spring.stiffness = 6
    assert jit.compile_function(spring.energy)(3) == 27


def test_the_decorator_compiles_static_numbers_and_functions_in(jit, load):
    m = load(PROGRAM + "    def apply(x, scale=2, *, f=helper): return scale * f(x)\n")
    apply = jit.jit(static=["scale", "f"])(m.apply)
    assert [apply(4), apply(x=9.0), apply(4, 3), apply(4, f=jit.jit()(m.factorial))] == [7, 9, 10.5, 48]
    m.SHIFT = 2
    assert apply(4) == 8 and apply.last_miss.startswith("SHIFT: 1.5 -> 2")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("loops", r"(?s)\.py.{1,8}28.*for _ in .* not supported"),
        ("typo", r"(?s)\.py.{1,8}30.*SHFIT.*\(undefined\)"),
        ("stores", "(?s)global SHIFT.*this statement is not supported"),
    ],
)
def test_what_it_cannot_lower_is_refused_at_its_line(jit, load, name, message):
    with pytest.raises(jit.Unsupported, match=message):
        jit.compile_function(getattr(load(PROGRAM), name))


STAGED = """
    def clipped_sum(x, n):
        total = 0
        for i in range(1, n):
            term = x * i
            if term > 10:
                term, sign = 10, -1
            elif term > 5:
                term = term - 1
                sign = 0
            else:
                sign = 1
            total += sign * term
        return total
    def triangle(x, n):
        i, scale = -1, 2
        for i in range(n):
            for j in range(i):
                x = x + scale * j
            scale = 1
        return x, i
    def fails(x, n):
        if n:
            x = x / 0
        return x
    def leaves(n):
        for i in range(n):
            if i: break
    def one_branch(c):
        if c:
            y = 1
        return y
    def no_first_value(n):
        for i in range(n):
            last = i
        return last
    def other_iterable(items):
        for x in items: pass
    def closure(x):
        return lambda: x
"""


@pytest.fixture
def stage(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    import stage

    return stage


@pytest.mark.parametrize("name", ["clipped_sum", "triangle"])
def test_staged_code_agrees_with_python(stage, load, name):
    fn, loops = getattr(load(STAGED), name), []
    staged = stage.stage(fn, loop=lambda *parts: loops.append(parts) or stage.python_loop(*parts))
    assert all(staged(x, n) == fn(x, n) for x in (0, 2, 7) for n in (0, 1, 8))
    assert loops and "FOR_ITER" not in {instruction.opname for instruction in dis.get_instructions(staged)}


def test_a_traceback_of_staged_code_shows_the_users_lines(stage, load):
    with pytest.raises(ZeroDivisionError) as failure:
        stage.stage(load(STAGED).fails)(1, 1)
    assert [frame.line for frame in traceback.extract_tb(failure.tb)][1::2] == ["if n:", "x = x / 0"]


@pytest.mark.parametrize(
    ("name", "line", "label"),
    [
        ("leaves", "if i: break", "`break` cannot leave"),
        ("one_branch", "if c:", "y may be unbound after"),
        ("no_first_value", "for i in range(n):", "last may be unbound before"),
        ("other_iterable", "for x in items: pass", "only `for name in range"),
        ("closure", "return lambda: x", "this cannot be staged"),
    ],
)
def test_what_cannot_be_staged_is_labelled(stage, load, name, line, label):
    with pytest.raises(stage.Unsupported, match=rf"{re.escape(line)}\n.*┬.*\n.*{label}"):
        stage.stage(getattr(load(STAGED), name))
