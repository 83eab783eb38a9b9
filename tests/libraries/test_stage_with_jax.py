"""The staging example, under `jax.jit`."""

import pathlib

import jax
import pytest
from jax import lax

PROGRAM = """
    def newton(x, steps):
        guess = 1.0
        for _ in range(steps):
            error = guess * guess - x
            if abs(error) > 1e-3:
                guess = guess - error / (2 * guess)
        return guess
    def collatz(n, steps):
        peak, rises = n, 0
        for _ in range(steps):
            if n == 1:
                pass
            elif n % 2 == 0:
                n = n // 2
            else:
                n = 3 * n + 1
                for _ in range(1, 3):
                    rises += 1
            if n > peak:
                peak = n
        return peak + rises
"""


@pytest.mark.parametrize(("name", "arguments"), [("newton", (10.0, 6)), ("collatz", (27, 120))])
def test_a_staged_function_can_be_traced(load, monkeypatch, name, arguments):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[2] / "docs/examples")
    from stage import stage

    fn = getattr(load(PROGRAM), name)
    with pytest.raises(jax.errors.TracerIntegerConversionError):
        jax.jit(fn)(*arguments)
    staged = stage(fn, branch=lax.cond, loop=lax.fori_loop)
    assert float(jax.jit(staged)(*arguments)) == pytest.approx(fn(*arguments), rel=1e-5)
    assert "cond[" in str(jax.make_jaxpr(staged)(*arguments))
