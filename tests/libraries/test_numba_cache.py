"""Numba's disk cache with livescope's key. Each case runs in fresh processes that share one cache."""

import json
import textwrap

import pytest

HELPERS = """
    import operator, os, numba, numpy as np
    from llvmlite import ir
    from numba import types
    from numba.experimental import jitclass
    from numba.extending import *
    RATE = float(os.environ["RATE"])

    @numba.njit
    def helper(x): return x * RATE

    def make(rate):
        return numba.njit(lambda x: x * rate)
    closure = make(RATE)
    make(100.0)(1.0)

    TABLE = np.array([RATE])
    @numba.njit
    def array(x): return x * TABLE[0]

    def overloaded(x): pass
    @overload(overloaded)
    def choose(x):
        rate = RATE
        return lambda x: x * rate

    def second_hand(x): pass
    @overload(second_hand)
    def choose_overloaded(x): return lambda x: overloaded(x)

    @register_jitable
    def jitable(x): return x * RATE

    @jitclass([("value", numba.float64)])
    class Box:
        def __init__(self, x): self.value = x
        @property
        def scaled(self): return self.value * RATE
    @numba.njit
    def boxed(x): return Box(x).scaled

    @numba.vectorize
    def vectorized(x): return x * RATE

    @intrinsic
    def lowered(context, x):
        def build(context, builder, signature, args): return builder.fmul(args[0], ir.Constant(ir.DoubleType(), RATE))
        return types.float64(types.float64), build

    @numba.njit("f8(f8)")
    def recursive(x): return RATE if x <= 1 else recursive(x - 1)
"""
METHOD = """
    import os
    from numba import types
    from numba.extending import overload_method
    RATE = float(os.environ["RATE"])
    @overload_method(types.Float, "scaled")
    def scaled(x): return lambda x: x * RATE
"""
KINDS = [
    "helper",
    "closure",
    "array",
    "overloaded",
    "second_hand",
    "jitable",
    "boxed",
    "vectorized",
    "lowered",
    "recursive",
]
KERNELS = "import numba, helpers\n" + "".join(
    f"@numba.njit(cache=True)\ndef {kind}(x): return helpers.{kind}(x)\n" for kind in KINDS
)
START = """
import json, warnings
from livescope.integrations.numba import install, uninstall
def report(*kernels):
    print(json.dumps({k.__name__: [k(1.0), bool(k.stats.cache_hits)] for k in kernels}))
"""


@pytest.fixture
def project(run, tmp_path):
    """Writes the modules once, since Numba drops its cache for a file that is edited or moved."""

    def project(**modules):
        for name, text in modules.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text), encoding="utf-8")

        def process(script, rate):
            variables = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
            done = run(START + textwrap.dedent(script), RATE=str(rate), NUMBA_OPT="0", **variables)
            assert done.returncode == 0, done.stderr
            return json.loads(done.stdout), done.stderr

        return process

    return project


def test_each_kind_of_helper_is_followed(project):
    process = project(helpers=HELPERS, kernels=KERNELS)
    script = f"install(), install()\nimport kernels\nreport(*(getattr(kernels, kind) for kind in {KINDS}))"
    for rate, is_hit in (2, False), (2, True), (3, False), (2, True):
        assert process(script, rate) == ({key: [rate, is_hit] for key in KINDS}, "")


def test_a_method_that_no_code_names_is_followed(project):
    kernels = "import numba, method\n@numba.njit(cache=True)\ndef kernel(x): return x.scaled()\n"
    process = project(method=METHOD, kernels=kernels)
    for rate, is_hit in (2, False), (2, True), (3, False):
        assert process("install()\nimport kernels\nreport(kernels.kernel)", rate) == (
            {"kernel": [rate, is_hit]},
            "",
        )


def test_options_count_and_an_unrelated_overload_does_not(project):
    kernels = """
        import os, numba
        @numba.njit(cache=True, locals={"y": numba.int64 if os.environ["RATE"] == "2" else numba.float64})
        def kernel(x):
            y = x / 2
            return y
    """
    process, script = (
        project(helpers=HELPERS, kernels=kernels),
        "install()\nimport kernels\nreport(kernels.kernel)",
    )
    assert process(script, 2)[0] == {"kernel": [0, False]}
    assert process(script, 3)[0] == {"kernel": [0.5, False]}
    assert process(script.replace("import kernels", "import helpers, kernels"), 3)[0] == {
        "kernel": [0.5, True]
    }


@pytest.mark.parametrize("is_installed_first", [True, False])
def test_a_caller_of_what_was_frozen_with_other_values_is_not_stored(project, is_installed_first):
    process = project(helpers=HELPERS, kernels=KERNELS)
    kinds = ["helper", "overloaded", "boxed", "vectorized", "array"]
    report = f"report(*(getattr(kernels, kind) for kind in {kinds}))"
    freeze = f"""
        {"install()" * is_installed_first}
        import helpers, kernels, numba
        for kind in {kinds}:
            call = getattr(helpers, kind)
            numba.njit(lambda x: call(x))(1.0)
        helpers.RATE = helpers.TABLE[0] = 3.0
        install()
        {report}
    """
    results, warned = process(freeze, 2)
    assert results["helper"] == [2, False], "Numba no longer freezes"
    assert "helper is not cached on disk" in warned
    assert process(f"install()\nimport kernels\n{report}", 3) == ({key: [3, False] for key in kinds}, "")


def test_a_helper_that_came_from_the_disk_is_frozen_too(project):
    helpers = "import os, numba\nRATE = float(os.environ['RATE'])\n@numba.njit(cache=True)\ndef helper(x): return x * RATE"
    process = project(helpers=helpers, kernels=KERNELS)
    start = "install()\nimport helpers, kernels\n"
    process(start + "report(helpers.helper)", 2)
    assert (
        "not cached"
        in process(start + "helpers.helper(1.0)\nhelpers.RATE = 3.0\nreport(kernels.helper)", 2)[1]
    )
    assert process(start + "report(kernels.helper)", 3)[0] == {"helper": [3, False]}


def test_cached_ufuncs_and_callbacks(project):
    kernels = """
        import numba, helpers
        @numba.vectorize(["f8(f8)"], cache=True)
        def each(x): return helpers.helper(x)
        @numba.guvectorize(["(f8, f8[:])"], "()->()", cache=True)
        def general(x, out): out[0] = helpers.helper(x)
        @numba.cfunc("f8(f8)", cache=True)
        def callback(x): return helpers.helper(x)
    """
    process = project(helpers=HELPERS, kernels=kernels)
    script = "install()\nfrom kernels import *\nprint(json.dumps([each(1.0), general(1.0), callback.ctypes(1.0), callback.cache_hits]))"
    assert [process(script, rate) for rate in (2, 2, 3)] == [
        ([2, 2, 2, 0], ""),
        ([2, 2, 2, 1], ""),
        ([3, 3, 3, 0], ""),
    ]


def test_something_opaque_is_not_cached_and_is_named(project):
    kernels = """
        import threading, numba
        LOCAL = threading.local()
        def stub(x): pass
        @numba.extending.overload(stub)
        def choose(x): return (lambda x: x) if LOCAL else None
        @numba.njit(cache=True)
        def kernel(x): return stub(x)
    """
    process = project(kernels=kernels)
    for _ in range(2):
        results, warned = process("install()\nimport kernels\nreport(kernels.kernel)", 2)
        assert results == {"kernel": [1, False]} and "LOCAL" in warned


def test_uninstalling_brings_back_numbas_stale_cache(project):
    process = project(helpers=HELPERS, kernels=KERNELS)
    script = "install(), uninstall(), uninstall()\nimport kernels\nreport(kernels.helper)"
    assert [process(script, rate)[0] for rate in (2, 3)] == [{"helper": [2, False]}, {"helper": [2, True]}]


def test_other_hook_points_are_refused_by_version(run):
    done = run(START + "import numba.core.caching as c\nc.Cache._index_key = lambda self, sig: 0\ninstall()")
    assert "does not support numba 0." in done.stderr and "Cache._index_key" in done.stderr
