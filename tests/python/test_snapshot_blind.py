"""What cannot be seen is never kept, and ordinary code is not blind."""

import warnings

import livescope
import pytest
from livescope import fingerprint, snapshot

BLIND = "ROWS = (n for n in range(9))\ndef helper():\n    return next(ROWS)\ndef f(): return helper()"


def test_a_blind_key_equals_no_other_and_warns_once(load):
    m = load(BLIND)
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        taken = snapshot(m.f)
        assert len({taken.fingerprint, fingerprint(m.f), fingerprint(m.f), snapshot(m.f).fingerprint}) == 4
    (warning,) = given
    assert warning.category is RuntimeWarning
    assert f"ROWS (in helper, at {m.__file__}:3): an object of type generator" in str(warning.message)
    assert 'ignore=["ROWS"]' in str(warning.message) and "hashers=" in str(warning.message)
    assert not taken.is_current()
    assert [str(it) for it in taken.changes()] == [
        "ROWS: cannot see into an object of type generator (read by helper)"
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("remedy", [{"ignore": ["ROWS"]}, {"hashers": {type(n for n in ()): lambda it: 0}}])
def test_the_remedies_settle_it(load, remedy):
    f = load(BLIND).f
    taken = snapshot(f, **remedy)
    assert taken.is_current() and taken.fingerprint == fingerprint(f, **remedy)


@pytest.mark.filterwarnings("error")
def test_a_warning_that_is_an_error_is_raised_each_time(load):
    f = load(BLIND).f
    for _ in range(2):
        with pytest.raises(RuntimeWarning):
            fingerprint(f)


@pytest.mark.filterwarnings("error")
def test_what_is_opaque_in_a_compiler_does_not_blind_its_callers(load):
    m = load("""
        import livescope
        def compile(fn, specs): return eval("fn")
        kernel = livescope.Dispatcher(lambda: 1, compile)
        def f(): return kernel()
        def g(): return kernel(), compile
    """)
    assert fingerprint(m.f) == fingerprint(m.f)
    with pytest.raises(livescope.OpaqueDependency, match="cannot see into eval"):
        snapshot(m.g, strict=True)


# name: (set-up, the body of `f`). Running `f` is no change.
HARMLESS = {
    "executor": ("import concurrent.futures as c\nP = c.ThreadPoolExecutor(1)", "list(P.map(abs, [1]))"),
    "pool": ("import multiprocessing.pool as p\nP = p.ThreadPool(1)", "P.map(abs, [1])"),
    "parallel": ("import joblib\nP = joblib.Parallel(1)", "P([joblib.delayed(abs)(1)])"),
    "event loop": (
        "import asyncio\nLOOP = asyncio.new_event_loop()",
        "LOOP.run_until_complete(asyncio.sleep(0))",
    ),
    "log file": ("LOG = open(__file__ + '.log', 'a')", "print(1, file=LOG)"),
    "binary output": ("LOG = open(__file__ + '.log', 'wb')", "LOG.write(b'1')"),
    "literal import": ("import importlib", "importlib.import_module('json').dumps(1)"),
    "thread-local": ("import threading\nLOCAL = threading.local()", "getattr(LOCAL, 'n', 0)"),
    "struct": ("import struct\nS = struct.Struct('i')", "S.pack(1)"),
    "list": ("CALLS = []", "CALLS.append(1); CALLS.extend([2])"),
    "set": ("SEEN = set()", "SEEN.add(object())"),
    "deque": ("import collections\nLAST = collections.deque(maxlen=2)", "LAST.append(1)"),
    "counter": ("count = 0", "global count; count += 1"),
    "counter in a dict": ("STATS = {'n': 0.0}", "STATS['n'] += 1"),
    "counter in an object": ("import types\nstats = types.SimpleNamespace(n=0)", "stats.n += 1"),
    "tally": ("import collections\nN = collections.Counter()", "for k in 'ab': N[k] += 1"),
    "closure": ("def make(n=0):\n def g():\n  nonlocal n\n  n += 1\n return g\ng = make()", "g()"),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_cannot_affect_a_result_keeps_the_key(load, name):
    setup, body = HARMLESS[name]
    m = load(f"{setup}\ndef f():\n    {body}\n")
    taken = snapshot(m.f, strict=True)
    for _ in range(4):
        m.f()
        assert taken.is_current() and fingerprint(m.f) == taken.fingerprint


@pytest.mark.parametrize(
    "program",
    [
        "L = [0]\ndef f(): L.append(1); return len(L)",
        "L = [0]\ndef g(): return L[-2]\ndef f(): L.append(1); return g()",
        "L = [0]; BOX = {'l': L}\ndef f(): L.append(1); return str(BOX)",
        "n = 0\ndef g(): return n\ndef f():\n global n\n n += 1\n return g()",
        "n = 1\nOUT = []\ndef g(x): OUT[:] = [x]; return 1\ndef f():\n global n\n n += g(n)\n return OUT[0]",
        "S = {'n': 0}\ndef f(): S['n'] += 1; return S['n']",
        "import collections\nN = collections.Counter()\ndef f(k='a'): N[k] += 1; return N[k]",
    ],
)
def test_a_log_or_counter_that_is_read_is_keyed(load, program):
    m = load(program)
    taken, first = snapshot(m.f), m.f()
    assert not taken.is_current() and fingerprint(m.f) != taken.fingerprint and m.f() != first


def test_a_counter_that_stops_being_a_number_is_a_change(load):
    m = load("n = 0\ndef f():\n global n\n n += 1")
    taken = snapshot(m.f)
    m.n = None
    assert not taken.is_current() and fingerprint(m.f) != taken.fingerprint


def test_a_file_that_can_be_read_is_blind(load):
    m = load("FILE = open(__file__, 'a+')\ndef f(): return FILE.read()")
    with m.FILE, pytest.raises(livescope.OpaqueDependency, match="FILE"):
        snapshot(m.f, strict=True)
