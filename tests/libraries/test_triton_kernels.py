"""Triton with livescope's key. Kernels are compiled for real, and launched through a stand-in: no GPU runs them."""

import re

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
        n: tl.constexpr
        @triton.jit
        def get(self): return RATE
    @triton.jit
    def kernel(p): tl.store(p, Box(1).get())""",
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


def test_what_cannot_be_watched_is_named(load):
    m = load(f"{HEADER}    {KERNELS['constexpr function']}\n")
    m.settings.rate = np.ones(1)
    with pytest.warns(RuntimeWarning, match=r"kernel depends on.*settings\.rate"):
        assert m.kernel.cache_key


def test_other_hook_points_are_refused_by_version(monkeypatch):
    uninstall()
    monkeypatch.setattr(triton.JITFunction, "run", lambda self: None)
    with pytest.raises(livescope.Error, match=f"triton {triton.__version__}.*JITFunction.run"):
        install()


IN_A_PACKAGE = {
    "site/shipped/__init__.py": HEADER,
    "site/shipped-1.0.dist-info/METADATA": "Name: shipped\nVersion: 1.0\n",
    "site/shipped-1.0.dist-info/RECORD": "shipped/__init__.py,,\n",
}


def test_a_helper_in_an_installed_package_has_one_key_in_every_process(run):
    script = """
        import triton, triton.language as tl, shipped, livescope.integrations.triton
        livescope.integrations.triton.install()
        @triton.jit
        def kernel(p): tl.store(p, shipped.helper())
        print(kernel.cache_key)
        shipped.RATE = tl.constexpr(3.0)
        print(kernel.cache_key)
    """
    first, second = (run(script, IN_A_PACKAGE, PYTHONPATH="site") for _ in range(2))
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
