"""The promise itself, on seeded programs: a current guard means an equal key, and that means an equal result."""

import decimal
import random
import types

import livescope
import numpy as np
import pytest

PRELUDE = """
import abc, collections, contextvars, decimal, inspect, io, random, threading, types, numpy as np
W = np.arange(6.0).reshape(2, 3)
VIEW, FROZEN = W[0], np.arange(3.0)
VIEW.flags.writeable = FROZEN.flags.writeable = False
BOXED, RAW, TEXT = np.array([[1], "a"], object), bytearray(b"ab"), io.StringIO("a")
ERROR, RNG, LOCAL = ValueError([1], W), random.Random(0), threading.local()
VARIABLE, LOG, TALLY, count = contextvars.ContextVar("v", default=0), [0], collections.Counter(), 0
NS = types.SimpleNamespace(a=1, b=2, log=LOG)
class Base(abc.ABC): "Base."
class Sub(Base): pass
class Box:
    "Box."
    def __init__(self): self.n, self.cache = 1, 0
    def __getstate__(self): return {"n": self.n}
    def get(self): "Get."; return self.n
BOX = Box()
def tool(): "Tool."; return 1
def note(key):
    global count
    count += 1
    TALLY[key] += 1
    LOG.append(key)
"""

TERMS = [
    *("W.sum()", "W.ravel('K').tolist()", "VIEW[1]", "FROZEN[0]", "str(W / 7)", "str(BOXED)", "bytes(RAW)"),
    *("TEXT.getvalue()", "str(ERROR)", "RNG.getstate()[1][-1]", "getattr(LOCAL, 'n', 0)", "VARIABLE.get()"),
    *(
        "note('k')",
        "note('k')",
        "len(LOG)",
        "LOG[0]",
        "count",
        "TALLY['k']",
        "repr(NS)",
        "NS.a",
        "NS.log[-1]",
    ),
    *("isinstance(BOX, Base)", "BOX.get()", "(lambda it: it.cache)(BOX)", "tool()", "inspect.getdoc(tool)"),
    *("inspect.getdoc(BOX)", "inspect.getdoc(BOX.get)", "repr(Box)", "decimal.Decimal(1) / 3"),
]

CHANGES = [
    *("W[0, 1] = {n}", "W[1, 2] = {n}", "W = np.asfortranarray(W)", "W = W.copy()", "BOXED[0].append({n})"),
    *("FROZEN.flags.writeable = True; FROZEN[0] = {n}", "RAW[0] = {n}", "TEXT.write('{n}')", "RNG.random()"),
    *(
        "ERROR.args[0].append({n})",
        "ERROR.args = ([{n}], W)",
        "LOCAL.n = {n}",
        "VARIABLE.set({n})",
        "note('k')",
    ),
    *(
        "LOG[0] = {n}",
        "LOG = list(LOG)",
        "count = {n}",
        "NS.a = vars(NS).pop('a')",
        "NS.b = {n}",
        "BOX.n = {n}",
    ),
    *("BOX.cache = {n}", "Sub.register(Box)", "tool.__doc__ = '{n}'", "Box.__doc__ = '{n}'"),
    *("Box.get.__doc__ = '{n}'", "Box.__qualname__ = 'B{n}'", "np.set_printoptions(precision={n} % 7)"),
    *("decimal.getcontext().prec = {n}", "UNREAD = {n}"),
]


def made(terms, changes):
    """The program after these changes. It is made anew for each result, since a run changes its logs."""
    module = types.ModuleType("program")
    exec(f"{PRELUDE}\ndef f(): return {', '.join(terms)}\n" + "\n".join(changes), vars(module))
    return module


@pytest.fixture(autouse=True)
def settings_restored():
    with decimal.localcontext(), np.printoptions():
        yield


@pytest.mark.parametrize("first_seed", range(0, 150, 50))
def test_a_current_guard_means_an_equal_key_and_that_an_equal_result(first_seed):
    current = changed = 0
    for seed in range(first_seed, first_seed + 50):
        rng = random.Random(seed)
        terms, changes = rng.sample(TERMS, rng.randint(1, 4)), []
        module = made(terms, changes)
        for _ in range(8):
            before, taken = repr(made(terms, changes).f()), livescope.snapshot(module.f, strict=True)
            assert all(taken.is_current() for _ in range(rng.choice([1, 3]))), (terms, changes)
            changes.append(rng.choice(CHANGES).format(n=rng.randint(10, 99)))
            exec(changes[-1], vars(module))
            is_current, is_same = taken.is_current(), livescope.fingerprint(module.f) == taken.fingerprint
            is_equal = repr(made(terms, changes).f()) == before
            assert is_same or not is_current, (terms, changes)
            assert is_equal or not is_same, (terms, changes)
            current, changed = current + is_current, changed + (not is_equal)
    assert current > 150 and changed > 20
