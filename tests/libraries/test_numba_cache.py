"""Numba's disk cache with livescope's key. Each case runs in fresh processes that share one cache."""

import json
import os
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

        def process(script, rate, **settings):
            path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
            variables = {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_OPT": "0"}
            done = run(START + textwrap.dedent(script), RATE=str(rate), **variables | settings)
            assert done.returncode == 0, done.stderr
            return json.loads(done.stdout), done.stderr

        return process

    return project


def test_each_kind_of_helper_is_followed(project):
    process = project(helpers=HELPERS, kernels=KERNELS)
    script = f"install(), install()\nimport kernels\nreport(*(getattr(kernels, kind) for kind in {KINDS}))"
    for rate, is_hit in (2, False), (2, True), (3, False), (2, True):
        assert process(script, rate) == ({key: [rate, is_hit] for key in KINDS}, "")


@pytest.mark.newest_host_only
def test_a_method_that_no_code_names_is_followed(project):
    kernels = "import numba, method\n@numba.njit(cache=True)\ndef kernel(x): return x.scaled()\n"
    process = project(method=METHOD, kernels=kernels)
    for rate, is_hit in (2, False), (2, True), (3, False):
        assert process("install()\nimport kernels\nreport(kernels.kernel)", rate) == (
            {"kernel": [rate, is_hit]},
            "",
        )


@pytest.mark.newest_host_only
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


@pytest.mark.newest_host_only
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


@pytest.mark.newest_host_only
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


@pytest.mark.newest_host_only
def test_something_opaque_is_not_cached_and_is_named(project, tmp_path):
    kernels = """
        import sqlite3, numba
        DATABASE = sqlite3.connect(':memory:')
        def stub(x): pass
        @numba.extending.overload(stub)
        def choose(x): return (lambda x: x) if DATABASE else None
        @numba.njit(cache=True)
        def kernel(x): return stub(x)
    """
    process = project(kernels=kernels)
    for _ in range(2):
        results, warned = process("install()\nimport kernels\nreport(kernels.kernel)", 2)
        assert (
            results == {"kernel": [1, False]} and warned.count("RuntimeWarning") == 1 and "DATABASE" in warned
        )
    assert not list(tmp_path.rglob("*.nbc"))


OPTIONS = """
    import enum, os, numba, numpy as np
    from numba import njit, types
    from numba.core.compiler import Compiler
    FIRST = os.environ["RATE"] == "2"

    @njit(cache=True)
    def inverse(x): return 1 / x
    @njit(cache=True, error_model="numpy" if FIRST else "python")
    def inherited(x): return inverse(x - 1)

    @numba.cfunc("f8(f8)", cache=True, locals={"y": types.int64 if FIRST else types.float64})
    def callback(x):
        y = x / 2
        return y

    @numba.guvectorize(["(f8[:], f8[:], f8[:])"], "(a),(b)->(a)" if FIRST else "(a),(b)->(b)", cache=True)
    def layout(a, b, out): out[:] = len(out)

    class Retyping(Compiler):
        def define_pipelines(self):
            self.state.locals = {"y": types.int64 if FIRST else types.float64}
            return super().define_pipelines()
    @njit(cache=True, pipeline_class=Retyping)
    def pipeline(x):
        y = x / 2
        return y

    absolute = types.ExternalFunction("labs", (types.int8 if FIRST else types.int64)(types.int64))
    @njit(cache=True)
    def external(): return absolute(258)

    class Level(enum.IntEnum):
        LOW, HIGH = 1, 2 if FIRST else 3
    @njit(cache=True, fastmath={"nnan", "ninf", "nsz", "arcp", "afn"})  # a set has no fixed order
    def enumerated(): return Level.HIGH.value
"""


def test_every_option_that_reaches_the_machine_code_counts(project):
    script = """
        install()
        from options import *
        try: first = str(inherited(1.0))
        except ZeroDivisionError: first = "raised"
        results = [first, callback.ctypes(1.0), list(layout([0.0], [0.0, 0.0])), pipeline(1.0), external(), enumerated()]
        hits = [bool(it.stats.cache_hits) for it in (inherited, pipeline, external, enumerated)] + [bool(callback.cache_hits)]
        print(json.dumps([results, hits]))
    """
    process, first, second = (
        project(options=OPTIONS),
        ["inf", 0, [1], 0, 2, 2],
        ["raised", 0.5, [2, 2], 0.5, 258, 3],
    )
    for rate, results, is_hit in (2, first, False), (3, second, False), (2, first, True):
        assert process(script, rate, NUMBA_OPT="1") == ([results, [is_hit] * 5], "")


@pytest.mark.newest_host_only
def test_a_helper_keeps_the_options_of_its_first_caller(project):
    kernels = """
        from numba import njit
        @njit
        def inverse(x): return 1 / x
        @njit(cache=True, error_model="numpy")
        def lenient(x): return inverse(x)
        @njit(cache=True)
        def strict(x):
            try: return inverse(x - 1) > 0
            except Exception: return False
    """
    process, start = project(kernels=kernels), "install()\nfrom kernels import *\n"
    after_lenient, alone = start + "lenient(1.0)\nreport(strict)", start + "report(strict)"
    found = [
        process(script, 2, NUMBA_OPT="1")[0]["strict"] for script in (after_lenient, alone, after_lenient)
    ]
    assert found == [[True, False], [False, False], [True, True]]


def test_numbas_configuration_counts_where_it_reaches_the_code(project):
    kernels = """
        import numba, numpy as np
        PAIR = np.ones(2)
        @numba.njit(cache=True)
        def is_checked(x):
            try: return PAIR[:1][int(x)] < 0
            except Exception: return True
    """
    process, script = project(kernels=kernels), "install()\nimport kernels\nreport(kernels.is_checked)"
    settings = {}, {"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_OPT": "1"}, {"NUMBA_NUM_THREADS": "7"}
    found = [process(script, 2, **it)[0]["is_checked"] for it in settings]
    assert found == [[False, False], [True, False], [False, False], [False, True]]


def test_jitted_functions_as_arguments_hit_and_are_followed(project):
    kernels = """
        import numba
        @numba.njit(cache=True)
        def both(f, g, x): return f(x) + g(x), g
    """
    script = """
        install()
        from kernels import both
        from helpers import helper, closure
        calls = [(helper, helper), (helper, closure)] * 2
        results = [both(f, g, 1.0) for f, g in calls]
        assert all(result[1] is g for result, (_, g) in zip(results, calls)) and len(both.overloads) == 2
        print(json.dumps([results[1][0], sum(both.stats.cache_hits.values())]))
    """
    process = project(helpers=HELPERS, kernels=kernels)
    assert [process(script, rate) for rate in (2, 2, 3)] == [([4, 0], ""), ([4, 2], ""), ([6, 0], "")]


def test_a_damaged_or_misplaced_file_is_a_miss(project, tmp_path):
    kernels = "import os, numba\nRATE = float(os.environ['RATE'])\n@numba.njit(cache=True)\ndef kernel(x): return x * RATE"
    process, script = project(kernels=kernels), "install()\nimport kernels\nreport(kernels.kernel)"
    process(script, 2), process(script, 3)
    (index,), (first, second) = tmp_path.rglob("*.nbi"), sorted(tmp_path.rglob("*.nbc"))
    for path, content in (first, second.read_bytes()), (first, first.read_bytes()[:99]), (index, b""):
        path.write_bytes(content)
        assert process(script, 2) == ({"kernel": [2, False]}, "")
    assert process(script, 2) == ({"kernel": [2, True]}, "")


def test_numba_still_says_what_it_cannot_cache_and_an_uncached_function_is_quiet(project):
    kernels = """
        import ctypes, numba
        ABSOLUTE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs)
        @numba.njit
        def uncached(x): return ABSOLUTE(x)
        @numba.njit(cache=True)
        def cached(x): return ABSOLUTE(x)
    """
    process, start = project(kernels=kernels), "install()\nfrom kernels import *\n"
    assert process(start + "report(uncached)", 2) == ({"uncached": [1, False]}, "")
    assert 'Cannot cache compiled function "cached"' in process(start + "report(cached)", 2)[1]


@pytest.mark.newest_host_only
def test_uninstalling_brings_back_numbas_stale_cache(project):
    process = project(helpers=HELPERS, kernels=KERNELS)
    script = "install(), uninstall(), uninstall()\nimport kernels\nreport(kernels.helper)"
    assert [process(script, rate)[0] for rate in (2, 3)] == [{"helper": [2, False]}, {"helper": [2, True]}]


def test_other_hook_points_are_refused_by_version(run):
    done = run(START + "import numba.core.caching as c\nc.Cache._index_key = lambda self, sig: 0\ninstall()")
    assert "does not support numba 0." in done.stderr and "Cache._index_key" in done.stderr
