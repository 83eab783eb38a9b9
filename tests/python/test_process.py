"""The interpreter survives its own exit, subinterpreters and odd C types."""

import shutil
import subprocess
import sys

import pytest

C_HELPERS = """
#include <pthread.h>
#include <setjmp.h>

void jump(void) { jmp_buf place; if (!setjmp(place)) longjmp(place, 1); }

static int cleaned;
static void clean(int *unused) { cleaned = 1; }
static void *work(void *callback) {
    int marker __attribute__((cleanup(clean)));
    ((void (*)(void))callback)();
    pthread_exit((void *)40);
}
long exit_after(void *callback) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, 0, work, callback);
    pthread_join(thread, &result);
    return (long)result + cleaned;
}
"""


@pytest.fixture(scope="module")
def helpers(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    path = tmp_path_factory.mktemp("c") / "helpers.so"
    command = ["cc", "-shared", "-fPIC", "-fexceptions", "-pthread", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=C_HELPERS, text=True, check=True)
    return str(path)


def quietly(process):
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout.splitlines()


@pytest.mark.parametrize(
    "holder", ["held = Late()", "sys.held = Late()", "held = contextvars.ContextVar('v'); held.set(Late())"]
)
def test_a_finaliser_at_exit_gets_a_result_or_an_ordinary_error(run, holder):
    process = run(f"""
        import contextvars, enum, functools, os, sys, warnings
        import livescope
        from livescope import inspect

        warnings.filterwarnings("ignore", "livescope cannot see")

        class Colour(enum.Enum):
            RED = 1

        class Odd:
            def __getattr__(self, name): raise KeyError(name)
            def __reduce_ex__(self, protocol): return 1

        odd = Odd()

        def f(x=1):
            import json
            return os.sep, Colour.RED.value, odd.missing, odd, json.dumps

        exec("def no_source(): return len")
        taken, cached = livescope.snapshot(f), livescope.cached(lambda fn: 1)
        P = functools.partial
        calls = [P(call, target) for target in (f, no_source, P(f), len, 1)
                 for call in (livescope.fingerprint, livescope.snapshot, livescope.resolve, cached, inspect.bind,
                              inspect.getargspec, inspect.getsource, lambda fn, r=livescope.resolve: r(fn).tree)]
        calls += [taken.is_current, taken.changes, taken.to_json]

        class Late:
            def __del__(self, calls=calls, write=os.write, Exception=Exception):
                for call in calls:
                    try: call()
                    except Exception: pass
                write(1, b"survived")

        {holder}
        del Late, calls
    """)
    assert quietly(process) == ["survived"]


@pytest.mark.parametrize(("before", "inside"), [("jump()", "pass"), ("pass", "jump()")])
def test_exit_with_a_daemon_thread_that_has_used_longjmp(run, helpers, before, inside):
    process = run(f"""
        import ctypes, sys, threading, time
        import livescope

        jump, is_inside = ctypes.CDLL({helpers!r}).jump, threading.Event()

        @livescope.cached
        def wait(fn):
            {inside}
            is_inside.set()
            while True:
                time.sleep(0.001)

        def work():
            livescope.fingerprint(lambda: 0)
            {before}
            wait(lambda: 0)

        class Slow:
            def __del__(self, sleep=time.sleep): sleep(0.1)

        sys.slow = Slow()
        threading.Thread(target=work, daemon=True).start()
        is_inside.wait()
    """)
    assert quietly(process) == []


@pytest.mark.parametrize(("then", "results"), [("None", ["41"]), ("library.jump()", ["40", "41"])])
def test_a_native_thread_can_still_exit_after_calling_in(run, helpers, then, results):
    process = run(f"""
        import ctypes
        import livescope

        library = ctypes.CDLL({helpers!r})
        print(library.exit_after(ctypes.CFUNCTYPE(None)(lambda: (livescope.fingerprint(lambda: 0), {then})[0] and None)))
    """)
    assert quietly(process)[0] in results


@pytest.mark.parametrize(
    "call",
    [
        "livescope.fingerprint(lambda g: g(V))",
        "livescope.fingerprint(lambda g, cls=type(V): g(cls))",
        "livescope.snapshot(lambda: V.ndim)",
        "assert livescope.resolve(lambda: V.ndim, evaluate='none')['V.ndim'] == 1",
        "livescope.fingerprint(functools.partial(lambda v: v, V))",
    ],
)
def test_a_c_type_that_was_never_made_ready(run, call):
    pytest.importorskip("_testbuffer")
    script = f"""
        import _testbuffer, functools, livescope, warnings
        warnings.filterwarnings("ignore", "livescope cannot see")
        V = _testbuffer.ndarray([1], shape=[1])
        {call}
    """
    assert quietly(run(script)) == []


@pytest.mark.parametrize("first", ["pass", "import livescope"])
def test_a_subinterpreter_is_refused_and_spoils_nothing(run, first):
    pytest.importorskip("_testcapi")
    process = run(f"""
        import _testcapi, ast
        {first}
        _testcapi.run_in_subinterp("try: import livescope\\nexcept ImportError as e: print(e, flush=True)")
        import livescope

        def f(): return len

        print(type(livescope.resolve(f).tree) is ast.FunctionDef)
    """)
    refusal, is_ours = quietly(process)
    assert "subinterpreter" in refusal
    assert is_ours == "True"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_importing_leaves_huge_pages_on_for_the_rest_of_the_process(run):
    done = run("""
        import ctypes, pathlib
        PR_SET_THP_DISABLE = 41
        ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0)
        def setting(): return [it for it in pathlib.Path("/proc/self/status").read_text().splitlines() if "THP" in it]
        before = setting()
        import livescope
        livescope.resolve(setting)
        assert setting() == before
    """)
    assert done.returncode == 0, done.stderr
