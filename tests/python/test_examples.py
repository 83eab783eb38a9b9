"""The programs in docs/examples work."""

import math
import pathlib
import subprocess
import sys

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
        ("ir.py", "yield %4"),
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


def test_the_ir_has_a_region_for_each_branch_and_loop(monkeypatch, load):
    monkeypatch.syspath_prepend(EXAMPLES)
    import ir

    m = load("def f(n):\n    for i in range(n):\n        if i * i > n:\n            return i\n    return 0")
    lines = [line.strip() for line in ir.trace(m.f).splitlines()]
    assert lines[0] == "f(%0):" and lines.count("do:") == 1 and sum(" = mul " in line for line in lines) == 1
