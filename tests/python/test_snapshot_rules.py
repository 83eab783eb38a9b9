"""What is left out of a key because it cannot change a result, and what is put in because it can."""

import contextlib
import io
import os
import sys

import numpy as np
import pytest
from livescope import cached, fingerprint, snapshot


def verdicts(target, edit):
    """Whether the guard and the key notice the edit."""
    before = snapshot(target)
    assert before.fingerprint == fingerprint(target)
    edit()
    return not before.is_current(), fingerprint(target) != before.fingerprint


NOTICED, UNNOTICED = (True, True), (False, False)

OUTPUTS = [
    ("threading.Lock()", "X.acquire()"),
    ("threading.RLock()", "X.acquire()"),
    ("threading.Condition()", "X.acquire()"),
    ("threading.BoundedSemaphore(2)", "X.acquire()"),
    ("asyncio.Lock()", "asyncio.run(X.acquire())"),
    ("multiprocessing.Lock()", "X.acquire()"),
    ("logging.Logger('a')", "X.addHandler(logging.NullHandler()); X.setLevel(1); X.info('x')"),
    ("logging.LoggerAdapter(logging.Logger('a'))", "X.info('x')"),
    ("logging.StreamHandler(io.StringIO())", "X.stream.write('x')"),
    ("logging.Logger('a').info", "X('x')"),
    ("sys.__stderr__", "X.flush()"),
    ("sys.__stdout__.buffer.write", "X(b'')"),
]


@pytest.mark.parametrize(("made", "use"), OUTPUTS)
def test_an_output_or_lock_counts_by_its_class(load, made, use):
    text = (
        f"import asyncio, io, logging, multiprocessing, sys, threading\nX = {made}\ndef f(g): return g(X)\n"
    )
    m = load(text)
    assert snapshot(m.f, strict=True).fingerprint == fingerprint(load(text).f)
    assert verdicts(m.f, lambda: exec(use, vars(m))) == UNNOTICED
    assert verdicts(m.f, lambda: setattr(m, "X", None)) == NOTICED


def test_redirecting_output_is_no_change(load):
    m = load("import sys\ndef f(): print(file=sys.stderr); sys.stdout.write('x')\n")
    s = snapshot(m.f, strict=True)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert s.is_current() and fingerprint(m.f) == s.fingerprint


def test_what_also_gives_input_is_no_output(load):
    m = load("import io, threading\nTEXT, DONE = io.StringIO(), threading.Event()\ndef f(g): g(TEXT, DONE)\n")
    assert not snapshot(m.f).opaque and verdicts(m.f, m.DONE.set) == NOTICED
    with contextlib.redirect_stdout(m.TEXT):
        assert verdicts(m.f, lambda: print("x"))[1]
    with open(__file__) as file:
        assert snapshot([file]).opaque and snapshot([sys.__stdin__]).opaque


def test_the_data_of_your_own_handler_counts(load):
    m = load("""
        import logging
        class Tally(logging.Handler):
            seen = 0
            def total(self): return self.seen
        TALLY = Tally()
        def f(): return TALLY.total()
    """)
    assert verdicts(m.f, lambda: m.TALLY.setLevel(5)) == UNNOTICED
    assert verdicts(m.f, lambda: setattr(m.TALLY, "seen", 1)) == NOTICED


ORDERED = """
    import types
    class Plain: ...
    class Reduced:
        def __reduce_ex__(self, protocol): return object.__reduce_ex__(self, protocol)
    X = {made}
    for name in {order!r}: setattr(X, name, name)
    def f(g): return g(X)
"""


@pytest.mark.parametrize("made", ["Plain()", "Reduced()", "types.SimpleNamespace()", "lambda: 0"])
def test_the_order_of_attributes_is_keyed(load, made):
    first, second = (load(ORDERED.format(made=made, order=order)) for order in ("xy", "yx"))
    assert fingerprint(first.f) != fingerprint(second.f)


def test_the_order_of_a_mapping_that_is_the_state_counts():
    class Table:
        def __init__(self, keys):
            self.rows = dict.fromkeys(keys)

        def __getstate__(self):
            return self.rows

    assert fingerprint(Table("ab")) == fingerprint(Table("ab")) != fingerprint(Table("ba"))


PAIR = np.dtype([("cut", "f8"), ("left", "u1")], align=True)
PADDED = [
    PAIR,
    np.dtype([("flag", "u1"), ("pairs", PAIR, (2,))], align=True),
    np.dtype([("flag", "u1"), ("day", "M8[D]")], align=True),
    np.dtype({"names": ["a"], "formats": ["V3"], "offsets": [2], "itemsize": 7}),
    np.dtype("g"),
    np.dtype("G"),
]


@pytest.mark.parametrize("dtype", PADDED, ids=str)
@pytest.mark.parametrize("part", [..., slice(None, None, -2), 1], ids=["array", "strided", "item"])
def test_exactly_the_bytes_that_hold_data_count(dtype, part):
    def leaves(item):
        if item.dtype.names:
            return [leaves(item[name]) for name in item.dtype.names]
        return [repr(value) for value in item.ravel()]

    def with_bit_flipped(place):
        raw = np.full((4, dtype.itemsize), 0x3F, "u1")
        if dtype.kind in "fc":
            raw.view(dtype)[...] = 1.5 + (1.5j if dtype.kind == "c" else 0)
        raw[1, place] ^= 1
        return raw.view(dtype).ravel()

    original = with_bit_flipped([])
    for place in range(dtype.itemsize):
        other = with_bit_flipped(place)
        assert (fingerprint(other[part]) == fingerprint(original[part])) == (
            leaves(other) == leaves(original)
        )


def test_padding_is_found_throughout_a_large_array():
    clean, dirty = (np.full(30_000 * 7, byte, "u1").view(PADDED[3]) for byte in (0, 0xA5))
    dirty["a"] = clean["a"]
    assert fingerprint(clean) == fingerprint(dirty)
    before = snapshot(dirty)
    dirty["a"][-1] = b"abc"
    assert not before.is_current()
    assert fingerprint(clean) != fingerprint(dirty)


@pytest.mark.parametrize("size", [None, 4])
@pytest.mark.parametrize(
    ("result", "change"),
    [
        ("[]", "it.append(1)"),
        ("{}", "it[1] = 1"),
        ("(1, types.SimpleNamespace())", "it[1].n = 1"),
        ("Point([])", "it.x.append(1)"),
        ("Point(1), frozenset('a'), re.compile('a'), re.I, len, None", None),
    ],
)
def test_a_result_in_a_cache_is_keyed_once_it_has_changed(load, size, result, change):
    m = load(f"""
        import dataclasses, functools, re, types
        Point = dataclasses.make_dataclass("Point", ["x"], frozen=True)
        @functools.lru_cache({size})
        def made(key, extra=0): return {result}
        def f(): return made(1)
    """)
    before = snapshot(m.f)
    it = m.made(int, extra=Exception())
    assert before.is_current() and snapshot(m.f, strict=True).fingerprint == before.fingerprint
    if change:
        exec(change, {"it": it})
        assert not before.is_current() and fingerprint(m.f) != before.fingerprint
        m.made.cache_clear()
        assert fingerprint(m.f) == before.fingerprint


def test_a_result_that_a_transform_left_in_a_cache_is_guarded(load):
    m = load(
        "import functools\nsettings = functools.cache(lambda: {'n': 1})\ndef f(): return settings()['n']"
    )
    folded = cached(lambda fn: fn())
    assert folded(m.f) == 1
    m.settings()["n"] = 2
    assert (folded(m.f), folded(m.f), folded.cache_info().misses) == (2, 2, 2)


@pytest.mark.parametrize("size", [None, 2])
def test_evicting_and_clearing_are_no_change_in_place(load, size):
    m = load(
        f"import functools\ntable = functools.lru_cache({size})(lambda n: [n])\ndef f(): return table(1)"
    )
    before = snapshot(m.f)
    for n in range(30):
        if n % 5 == 0:
            m.table.cache_clear()
        m.table(n)
        assert before.is_current() and fingerprint(m.f) == before.fingerprint


def test_clearing_a_cache_that_was_filled_under_other_values_is_a_change(load):
    m = load("import functools\nN = 1\nrate = functools.cache(lambda: N)\ndef f(): return rate()")
    folded = cached(lambda fn: fn())
    folded(m.f)
    m.N = 2
    assert folded(m.f) == m.f() == 1
    m.rate.cache_clear()
    assert folded(m.f) == 2


@pytest.mark.parametrize(("result", "count"), [("(n for n in ())", 1), ("[]", 257)])
def test_results_that_cannot_be_compared_are_unwatched(load, result, count):
    m = load(f"import functools\nmade = functools.cache(lambda key: {result})\ndef f(): return made(0)")
    before = fingerprint(m.f)
    for key in range(count):
        m.made(key)
    taken = snapshot(m.f)
    assert [it.name for it in taken.unwatched] == ["made"] and taken.fingerprint == before


@pytest.mark.parametrize(
    "read", ["os.getenv(name)", "os.environ.get(name)", "dict(os.environ)", "os.path.expandvars(name)"]
)
def test_the_whole_environment_leaves_out_what_the_shell_sets(load, monkeypatch, read):
    m = load(f"import os\ndef f(name): return {read}\n")
    before = snapshot(m.f, strict=True)
    for name in "_", "PWD", "OLDPWD", "SHLVL", "JPY_PARENT_PID":
        monkeypatch.setenv(name, "changed")
    first = next(name for name in os.environ if name.isalpha())
    os.environ[first] = os.environ.pop(first)
    assert fingerprint(m.f) == before.fingerprint
    assert verdicts(m.f, lambda: monkeypatch.setenv("LS_NEW", "1")) == NOTICED
    assert "['LS_NEW']" in str(before.changes()[0])


PATCHES = [
    "mine",
    "property(mine)",
    "classmethod(mine)",
    "functools.cached_property(mine)",
    "functools.partialmethod(mine)",
    "functools.lru_cache(mine)",
    "contextlib.contextmanager(mine)",
    "unittest.mock.Mock(side_effect=mine)",
]
USES = ["WRAPPER.fill('a')", "textwrap.TextWrapper().fill('a')", "textwrap.dedent(given).fill('a')"]


@pytest.mark.parametrize("patch", PATCHES)
@pytest.mark.parametrize("use", USES)
def test_a_patched_method_of_a_library_class_counts(load, monkeypatch, patch, use):
    m = load(f"""
        import contextlib, functools, textwrap, unittest.mock
        N, WRAPPER = 1, textwrap.TextWrapper()
        def mine(*args): return N
        def f(given): return {use}
        patch = {patch}
    """)
    assert verdicts(m.f, lambda: monkeypatch.setattr(m.textwrap.TextWrapper, "fill", m.patch)) == NOTICED
    assert verdicts(m.f, lambda: setattr(m, "N", 2)) == NOTICED


@pytest.mark.parametrize("name", ["_split", "__len__"])
def test_a_patch_counts_although_no_code_names_it(load, monkeypatch, name):
    m = load("import textwrap\nclass Mine(textwrap.TextWrapper): ...\ndef f(): return Mine().fill('a')\n")
    patched = m.textwrap.TextWrapper
    assert verdicts(m.f, lambda: monkeypatch.setattr(patched, name, lambda *_: 0, raising=False)) == NOTICED
    assert f"TextWrapper.{name}" in [it.name for it in snapshot(m.f).dependencies]
    ignoring = fingerprint(m.f, ignore=[f"TextWrapper.{name}"])
    monkeypatch.undo()
    assert ignoring == fingerprint(m.f)


@pytest.mark.parametrize("use", USES)
def test_a_change_names_the_patch(load, monkeypatch, use):
    m = load(f"import textwrap\nWRAPPER = textwrap.TextWrapper()\ndef f(given): return {use}")
    before = snapshot(m.f)
    monkeypatch.setattr(m.textwrap.TextWrapper, "fill", lambda *_: len)
    assert [change.name for change in before.changes()] == ["TextWrapper.fill"]
    patched = snapshot(m.f)
    monkeypatch.undo()
    assert [change.name for change in patched.changes()] == ["TextWrapper.fill"]


def test_generated_methods_are_no_patches(load):
    m = load(
        "import inspect, pstats, urllib.parse\ndef f(): return inspect.ArgInfo, pstats.FunctionProfile, urllib.parse.SplitResult"
    )
    assert {it.owner for it in snapshot(m.f).dependencies} == {"f"}


def test_your_function_on_a_librarys_object_counts(load):
    m = load(
        "import random\nN, DICE = 1, random.Random(0)\nDICE.roll = lambda: N\ndef f(g): return g(DICE)\n"
    )
    assert verdicts(m.f, lambda: setattr(m, "N", 2))[1]


@pytest.mark.parametrize("wrap", ["b'header' + pickled", "[escaped]"])
def test_your_function_inside_pickled_bytes_counts(load, wrap):
    m = load(f"""
        import pickle
        N = 1
        def scale(): return N
        class Expression:
            def __reduce__(self): return Expression, (), self.state
        pickled = pickle.dumps((len, scale), 5)
        escaped = b"".join(bytes([0xCC, byte] if byte > 127 else [byte]) for byte in pickled)
        STEP = Expression()
        STEP.state = {wrap}
    """)
    assert verdicts(m.STEP, lambda: setattr(m, "N", 2)) == NOTICED
    del m.scale
    assert snapshot(m.STEP).opaque
    m.STEP.state = m.pickled[:20]
    assert not snapshot(m.STEP).opaque
