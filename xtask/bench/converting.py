"""Measurements of `livescope.convert`, beside AutoGraph and JAX."""

import contextlib
import functools
import runpy
import subprocess
import sys
import time
import timeit
from importlib import import_module

import workloads

GAIN = 2


def converter(side):
    if side == "peer":
        return functools.partial(
            import_module("malt").to_graph, recursive=False, experimental_optional_features=None
        )
    livescope = import_module("livescope")

    class Plain(livescope.Backend):
        def is_traced(self, value):
            return False

    return functools.partial(livescope.convert, backend=Plain())


def first_conversion(side):
    """The mean over the functions that the side accepts."""
    convert, times = converter(side), []
    convert(digit_sum)
    for function in workloads.library_functions()[::10]:
        with contextlib.suppress(*([Exception] if side == "peer" else [])):
            start = time.perf_counter()
            convert(function)
            times.append(time.perf_counter() - start)
    return sum(times) / len(times)


def compile_alone():
    """CPython's `compile` of the same functions' unchanged trees, which no converter can avoid."""
    ast, livescope = import_module("ast"), import_module("livescope")
    resolved = [livescope.resolve(function, unwrap=False) for function in workloads.library_functions()[::10]]
    modules = [
        ast.Module([it.tree], [])
        for it in resolved
        if isinstance(it.tree, ast.stmt) and not it.function.__closure__
    ]
    start = time.perf_counter()
    for module in modules:
        compile(module, "", "exec")
    return (time.perf_counter() - start) / len(modules)


def digit_sum(n):
    total = 0
    while n > 0 and total < 1000:
        if n % 10 > 4:
            total += 2
        else:
            total += 1
        n //= 10
    return total


def plain_call(side):
    convert = (lambda function: function) if side == "python" else converter(side)
    return min(timeit.repeat(functools.partial(convert(digit_sum), 7**100), number=500)) / 500


def jitted_call(side):
    jit = import_module("livescope.integrations.jax" if side == "ours" else "jax").jit
    x = import_module("jax.numpy").ones(8)
    call = functools.partial(jit(lambda x, y: x * GAIN + y), x, x)
    call()
    return min(timeit.repeat(call, number=10_000)) / 10_000


def growth(shape, scale):
    """For each unit of a function `scale` times the usual size: the time to trace it, and the length of its converted text."""
    jax = import_module("jax")
    convert = import_module("livescope.integrations.jax").convert
    units = (3 if shape == "depth" else 10) * scale
    if shape == "depth":
        lines = [
            f"{' ' * n}{line}" for n in range(1, units + 1) for line in (f"y = abs(y) + {n}", f"if x > {n}:")
        ]
        lines.append(" " * (units + 1) + "return y")
    else:
        lines = [f" {line}" for n in range(units) for line in (f"y = abs(y) + {n}", f"if x > {n}: return y")]
    text = "\n".join(["def f(x, y):", *lines, " return -y", ""])
    functions = []
    for name in "warm", "timed":
        with open(f"{name}.py", "w") as file:
            file.write(text)
        functions.append(runpy.run_path(f"{name}.py")["f"])
    jax.make_jaxpr(convert(functions[0]))(1, 1)
    start = time.perf_counter()
    jax.make_jaxpr(convert(functions[1]))(1, 1)
    seconds = time.perf_counter() - start
    printed = subprocess.check_output([sys.executable, "-m", "livescope", "convert", "--pieces", "timed.py"])
    return seconds / units, len(b"".join(printed.split())) / units
