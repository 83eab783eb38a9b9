"""Triton with livescope's key. Kernels are compiled for real, and launched through a stand-in: no GPU runs them."""

import os
import re
import sqlite3

import livescope
import numpy as np
import pytest
import triton
import triton.language as tl
from livescope.integrations.triton import install, uninstall
from stand_in_driver import DRIVER
from triton.runtime.jit import JITCallable, MockTensor

HEADER = """
    import types, triton, triton.language as tl
    from triton.language.core import _aggregate
    RATE, UNUSED, settings = tl.constexpr(2.0), 0, types.SimpleNamespace(rate=2.0)
    @triton.jit
    def helper(): return RATE
    @triton.constexpr_function
    def rate(): return settings.rate
"""
POINTER = MockTensor(tl.float32)


@pytest.fixture(autouse=True)
def installed(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    triton.runtime.driver.set_active(DRIVER)
    install()
    yield
    uninstall()


def constant(compiled):
    """The number that a compiled kernel stores."""
    return float(re.search(r"arith.constant (\S+) : f32", compiled.asm["ttir"])[1])


def change_rate(m):
    m.RATE, m.settings.rate = tl.constexpr(3.0), 3.0


KERNELS = {
    "global": "@triton.jit\n    def kernel(p): tl.store(p, RATE)",
    "helper": "@triton.jit\n    def kernel(p): tl.store(p, helper() + tl.sum(tl.zeros([2], tl.int32)) * 0)",
    "constexpr function": "@triton.jit\n    def kernel(p): tl.store(p, rate())",
    "aggregate": """@_aggregate
    class Box:
        def __init__(self): pass
        @triton.jit
        def get(self): return RATE
    @triton.jit
    def kernel(p): tl.store(p, Box().get())""",
    "global that it also assigns": """@triton.jit
    def kernel(p):
        tl.store(p, RATE)
        RATE = 1""",
    "global that an untaken branch assigns": """@triton.jit
    def kernel(p, NEVER: tl.constexpr = False):
        if NEVER:
            RATE: tl.constexpr = 1.0
        tl.store(p, RATE)""",
    "local with the name of a global": """@triton.jit
    def kernel(p):
        UNUSED = RATE
        tl.store(p, UNUSED)""",
    "autotune": """@triton.autotune([triton.Config({"B": 1}), triton.Config({"B": 2})], key=[])
    @triton.heuristics({"H": lambda args: 1})
    @triton.jit
    def kernel(p, B: tl.constexpr, H: tl.constexpr): tl.store(p, helper())""",
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", KERNELS)
def test_a_kernel_is_compiled_again_when_what_it_uses_changes_and_only_then(load, kind):
    m = load(f"{HEADER}    {KERNELS[kind]}\n")
    key = livescope.fingerprint(m.kernel)
    first = m.kernel[(1,)](POINTER)
    m.UNUSED, m.settings.other = 1, 1
    m.RATE = tl.constexpr(2.0)
    assert m.kernel[(1,)](POINTER) is first and constant(first) == 2
    assert livescope.fingerprint(m.kernel) == key
    change_rate(m)
    assert constant(m.kernel[(1,)](POINTER)) == 3


@pytest.mark.parametrize("wrap", [lambda kernel: kernel, tl.constexpr], ids=["plain", "constexpr"])
@pytest.mark.parametrize("parameter", ["f", "f: tl.constexpr"])
def test_a_kernel_that_is_an_argument(load, parameter, wrap):
    m = load(f"{HEADER}    @triton.jit\n    def kernel(p, {parameter}): tl.store(p, f())\n")
    first = m.kernel[(1,)](POINTER, wrap(m.helper))
    assert m.kernel[(1,)](POINTER, wrap(m.helper)) is first
    change_rate(m)
    assert (constant(first), constant(m.kernel[(1,)](POINTER, wrap(m.helper)))) == (2, 3)


ARGUMENTS = """
    import dataclasses
    @_aggregate
    class Box:
        def __init__(self): pass
        @triton.jit
        def get(self): return RATE
    @dataclasses.dataclass(frozen=True)
    class Plan:
        step: object
    @triton.jit
    def of_tuple(p, F: tl.constexpr): tl.store(p, F[0]())
    @triton.jit
    def of_aggregate(p, F: tl.constexpr): tl.store(p, F().get())
    @triton.jit
    def of_object(p, F: tl.constexpr): tl.store(p, F.step())
"""


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("kernel", "argument"),
    [("of_tuple", "(helper,)"), ("of_aggregate", "Box"), ("of_object", "Plan(helper)")],
)
def test_code_inside_an_argument(load, kernel, argument):
    m = load(HEADER + ARGUMENTS)

    def launch():
        return getattr(m, kernel)[(1,)](POINTER, eval(argument, vars(m)))

    first = launch()
    assert launch() is first
    change_rate(m)
    assert (constant(first), constant(launch())) == (2, 3)


def test_two_aggregates_of_one_name_differ(load):
    one, other = load(HEADER + ARGUMENTS), load(HEADER + ARGUMENTS)
    change_rate(other)
    other.Box.__module__ = one.Box.__module__
    assert [constant(one.of_aggregate[(1,)](POINTER, m.Box)) for m in (one, other)] == [2, 3]


def test_an_assert_counts_when_python_drops_it(run):
    script = f"""{HEADER}
    import livescope.integrations.triton
    livescope.integrations.triton.install()
    @triton.jit(debug=True)
    def kernel(p):
        assert tl.load(p) < RATE
    before = kernel.cache_key
    RATE = tl.constexpr(3.0)
    print(__debug__, before == kernel.cache_key)
    """
    done = run(script, PYTHONOPTIMIZE="1")
    assert done.stdout == "False False\n", done.stderr


def test_a_kernels_hash_never_changes(load):
    uninstall()
    m = load(f"{HEADER}    {KERNELS['global']}\n")
    table = {m.helper: "before install"}
    install()
    table[m.kernel] = "after install"
    for change in change_rate, lambda m: m.kernel[(1,)](POINTER), lambda m: uninstall():
        change(m)
        assert [table[m.helper], table[m.kernel]] == ["before install", "after install"]


def test_a_changed_kernel_is_tuned_again(load):
    m = load(f"{HEADER}    {KERNELS['autotune']}\n")
    m.kernel[(1,)](POINTER)
    timings = m.kernel.configs_timings
    m.kernel[(1,)](POINTER)
    assert m.kernel.configs_timings is timings
    change_rate(m)
    m.kernel[(1,)](POINTER)
    assert m.kernel.configs_timings is not timings


def test_replaced_source_and_what_only_it_reads(load):
    m = load(
        f"{HEADER}    OTHER = tl.constexpr(5.0)\n    @triton.jit\n    def kernel(p): tl.store(p, helper())\n"
    )
    assert constant(m.kernel[(1,)](POINTER)) == 2
    m.helper._unsafe_update_src(m.helper.src.replace("RATE", "OTHER"))
    assert constant(m.kernel[(1,)](POINTER)) == 5
    m.OTHER = tl.constexpr(6.0)
    assert constant(m.kernel[(1,)](POINTER)) == 6


def test_positions_count_and_comments_do_not(load):
    text = f"{HEADER}    @triton.jit\n    def kernel(p): tl.store(p, helper())\n"
    moved = text.replace("    @triton.jit\n    def kernel", "\n    @triton.jit\n    def kernel")
    plain, commented, lower = (load(it).kernel.cache_key for it in (text, text[:-1] + "  # note\n", moved))
    assert plain == commented != lower


def test_installing_can_be_repeated_and_undone(load):
    m = load(f"{HEADER}    {KERNELS['global']}\n")
    uninstall()
    stock = vars(JITCallable)["cache_key"]
    m.kernel[(1,)](POINTER)
    install(), install()
    change_rate(m)
    assert constant(m.kernel[(1,)](POINTER)) == 3
    uninstall()
    assert vars(JITCallable)["cache_key"] is stock and constant(m.kernel[(1,)](POINTER)) == 3
    m.RATE = tl.constexpr(4.0)
    with pytest.raises(RuntimeError, match="RATE has changed"):
        m.kernel[(1,)](POINTER)


def test_an_array_is_watched_by_content(load):
    m = load(
        f"{HEADER}    {KERNELS['constexpr function']}\n".replace("settings.rate", "float(settings.rate[0])")
    )
    m.settings.rate = np.full(1, 2.0)
    assert constant(m.kernel[(1,)](POINTER)) == 2
    m.settings.rate[0] = 3
    assert constant(m.kernel[(1,)](POINTER)) == 3


BLIND = """
    @triton.constexpr_function
    def query(database): return database.execute("select rate from rates").fetchone()[0]
    @triton.constexpr_function
    def stored_rate(): return query(DATABASE)
    @triton.jit
    def in_global(p, B: tl.constexpr): tl.store(p, stored_rate())
    @triton.jit
    def in_argument(p, B: tl.constexpr): tl.store(p, query(B))
    tuned = triton.autotune([triton.Config({"B": 1}), triton.Config({"B": 2})], [], cache_results=True)(in_global)
"""


@pytest.mark.parametrize("kind", ["in_global", "in_argument", "tuned"])
def test_a_blind_kernel_is_compiled_for_each_launch_and_nothing_is_kept(load, tmp_path, monkeypatch, kind):
    m, compiled = load(HEADER + BLIND), []
    m.DATABASE = sqlite3.connect(":memory:")
    m.DATABASE.execute("create table rates as select 2.0 as rate")
    monkeypatch.setattr(triton.knobs.compilation, "listener", lambda **event: compiled.append(event))
    arguments = {"in_global": [1], "in_argument": [m.DATABASE], "tuned": []}[kind]
    with pytest.warns(RuntimeWarning):
        assert constant(getattr(m, kind)[(1,)](POINTER, *arguments)) == 2
    m.DATABASE.execute("update rates set rate = 3.0")
    assert constant(getattr(m, kind)[(1,)](POINTER, *arguments)) == 3
    m.DATABASE.close()
    assert len(compiled) == (4 if kind == "tuned" else 2)
    assert not list(tmp_path.rglob("*.json")) and not m.in_argument.device_caches


def test_other_hook_points_are_refused_by_version(monkeypatch):
    uninstall()
    monkeypatch.setattr(triton.JITFunction, "run", lambda self: None)
    with pytest.raises(livescope.Error, match=f"triton {triton.__version__}.*JITFunction.run"):
        install()


IN_A_PACKAGE = {
    "site/shipped/__init__.py": HEADER + ARGUMENTS,
    "site/shipped-1.0.dist-info/METADATA": "Name: shipped\nVersion: 1.0\n",
    "site/shipped-1.0.dist-info/RECORD": "shipped/__init__.py,,\n",
}


@pytest.mark.parametrize("call", ["helper()", "Box().get()"])
def test_a_helper_in_an_installed_package_has_one_key_in_every_process(run, call):
    script = f"""
        import triton, triton.language as tl, shipped, livescope.integrations.triton
        livescope.integrations.triton.install()
        @triton.jit
        def kernel(p): tl.store(p, shipped.{call})
        print(kernel.cache_key)
        shipped.RATE = tl.constexpr(3.0)
        print(kernel.cache_key)
    """
    path = os.pathsep.join(["site", os.environ.get("PYTHONPATH", "")])
    first, second = (run(script, IN_A_PACKAGE, PYTHONPATH=path) for _ in range(2))
    assert len(set(first.stdout.split())) == 2 and first.stdout == second.stdout, first.stderr


def test_interpreter_mode(run):
    script = f"""{HEADER}
    import numpy, livescope.integrations.triton
    livescope.integrations.triton.install()
    @triton.autotune([triton.Config({{}})], key=[])
    @triton.jit
    def kernel(p): tl.store(p, helper() * rate())
    class Tensor:
        dtype, memory = tl.float32, numpy.zeros(1, "f4")
        def data_ptr(self): return self.memory.ctypes.data
        def __getattr__(self, name): return lambda *args, **kwargs: self
    before = livescope.snapshot(kernel)
    kernel[(1,)](Tensor())
    print(Tensor.memory[0], before.opaque, livescope.fingerprint(kernel) == before.fingerprint)
    settings.rate = 3.0
    kernel[(1,)](Tensor())
    print(Tensor.memory[0], before.is_current())
    """
    done = run(script, TRITON_INTERPRET="1")
    assert done.stdout == "4.0 [] True\n6.0 False\n", done.stderr
