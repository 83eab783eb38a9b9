"""The guard sees every way of changing what it watches, once it relies on versions and watchers too."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import livescope
import pytest

# There are enough functions for them to be watched rather than compared.
PROGRAM = f"""
import abc, collections, functools, math, types
N = 1
DICT, EMPTY, PART = {{n: n for n in range(50)}} | {{"k": [0]}}, {{}}, {{"k": 1, 2: 2, b"b": 3}}
LIST, SET, DEQUE = list(range(50)), set(range(50)), collections.deque("abc")
ORDERED, DEFAULT = collections.OrderedDict(a=1, b=2), collections.defaultdict(int)
class Root: limit = 1
class Base(Root): pass
class Other: limit = 2
class Reordering(type):
    def mro(cls): return super().mro()
class Odd(Base, metaclass=Reordering): pass
class Meta(type): pass
class Plain(Base, metaclass=Meta): pass
class Thing(Base):
    def __init__(self): self.a, self.b = 1, 2
class Whole:
    def method(self): return 1
class Slotted:
    __slots__ = ("a",)
class Abstract(abc.ABC): pass
whole, part, slotted, space, replaced = Thing(), Thing(), Slotted(), types.SimpleNamespace(a=1), Thing()
slotted.a, replaced.__dict__ = 1, {{"a": 1}}
def helper(x: int = 1, *, y=2): return x
def other(x: int = 1, *, y=2): return -x
def make(cell): return lambda: cell
closure = make(1)
MANY = ({"lambda: 0, " * 20})
def f():
    print(N, DICT, EMPTY, PART["k"], PART[2], PART[b"b"], LIST, SET, DEQUE, ORDERED, DEFAULT, math.pi, MANY)
    print(whole, part.a, part.limit, slotted, space.a, replaced.a, Odd.limit, Plain.limit, Whole, Abstract, helper, closure)
"""

CHANGES = """
N = 2
del N
print = None
globals().update(N=2)
(lambda: exec('global N; N = 2', globals()))()
math = types
DICT[5] = 0
DICT[True] = 0
DICT[99] = 0
del DICT[5]
DICT.pop(5)
DICT.popitem()
DICT.setdefault(99)
DICT.clear()
DICT.update({5: 0})
DICT.update([(5, 0)])
DICT.__init__(z=0)
DICT |= {5: 0}
DICT[0] = DICT.pop(0)
DICT['k'].append(1)
EMPTY[1] = 1
EMPTY.setdefault(1)
EMPTY.update({1: 1})
PART['k'] = 0
PART[2.0] = 0
PART[b"b"] = 0
PART[type('Text', (str,), {})('k')] = 0
PART.clear()
LIST[49] = 0
LIST.append(0)
LIST.reverse()
LIST.clear()
SET.add(99)
SET.discard(5)
SET ^= {5, 99}
DEQUE.rotate()
ORDERED.move_to_end('a')
ORDERED['a'] = 0
ORDERED.popitem(last=False)
DEFAULT['made']
DEFAULT.default_factory = list
Root.limit = 0
del Root.limit
Base.limit = 0
Base.__bases__ = (Other,)
Odd.__bases__ = (Other,)
Meta.mro = lambda cls: type.mro(cls); Plain.__bases__ = (Other,)
Thing.a = property()
Thing.__getattribute__ = None
Whole.method = None
Whole.extra = 0
Whole.__name__ = 'Renamed'
Whole.method.__code__ = (lambda self: 2).__code__
Abstract.register(int)
whole.b = 0
whole.c = 0
del whole.b
whole.__dict__ = {}
whole.__class__ = Other
vars(whole)['b'] = 0
part.a = 0
part.limit = 0
part.__dict__ = {'a': 0}
vars(part).clear()
slotted.a = 0
space.a = 0
replaced.a = 0
helper.__code__ = other.__code__
helper.__defaults__ = (0,)
helper.__defaults__ = None
helper.__kwdefaults__ = {'y': 0}
helper.__kwdefaults__['y'] = 0
helper.__annotations__ = {'x': float}
helper.__annotations__['x'] = float
del helper.__annotations__
helper.__name__ = 'renamed'
helper.attribute = 0
helper.__dict__ = {'attribute': 0}
functools.update_wrapper(helper, closure)
closure.__closure__[0].cell_contents = 0
""".strip().splitlines()
if sys.version_info >= (3, 14):
    CHANGES.append("helper.__annotate__ = lambda format: {'x': float}")

HARMLESS = (
    "i = 0; PART['other'] = PART[9] = part.b = space.b = replaced.b = Other.limit = len(LIST); LIST[0] = 0"
)


def settled(check):
    """A guard first compares, then starts watching, and then relies on that."""
    return all(check() for _ in range(4))


@pytest.fixture
def program(load):
    return vars(load(PROGRAM))


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(program, change):
    snapshot, runs = livescope.snapshot(program["f"]), []
    # A bound method gets a weak guard.
    method = type("Caller", (), {"run": lambda self: self.f, "f": staticmethod(program["f"])})().run
    transform = livescope.cached(runs.append)
    for _ in range(2):
        assert settled(lambda: snapshot.is_current() and not transform(method)) and len(runs) == 1
        exec(HARMLESS, program)
    assert settled(lambda: snapshot.is_current() and not transform(method))
    exec(change, program)
    assert not snapshot.is_current() and not snapshot.is_current()
    assert transform(method) is None and len(runs) == 2


@pytest.mark.parametrize(
    "place",
    ["N", "DICT[5]", "PART['k']", "LIST[5]", "whole.b", "part.a", "replaced.a", "space.a", "Root.limit"],
)
def test_a_store_that_the_interpreter_has_specialised_is_seen(program, place):
    """It also changes a class more often than CPython gives it versions."""
    exec(f"def store(value):\n    global N\n    {place} = value", program)
    program["store"](0)
    snapshot = livescope.snapshot(program["f"])
    for _ in range(5000):
        assert snapshot.is_current()
        program["store"](1)
        assert not snapshot.is_current()
        program["store"](0)


def test_a_change_is_seen_after_any_number_of_other_stores(program):
    snapshots = [livescope.snapshot(program["f"]) for _ in range(3)]
    for count in 1, 4095, 4096, 4097, 10_000:
        assert all(settled(snapshot.is_current) for snapshot in snapshots)
        exec(f"for i in range({count}): pass\nN = 2", program)
        assert not any(snapshot.is_current() for snapshot in snapshots)
        program["N"] = 1
        snapshots[0] = livescope.snapshot(program["f"])


def test_an_interrupt_in_a_keys_hash_is_not_lost(run):
    script = """
        import collections, livescope, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        is_armed = False
        class Key:
            def __hash__(self):
                if is_armed: signal.raise_signal(signal.SIGINT)
                return 0
        TABLE = collections.OrderedDict({Key(): 1, Key(): 2})
        snapshot = livescope.snapshot(lambda: TABLE, ignore=["is_armed"])
        try:
            is_armed = True
            snapshot.is_current()
            time.sleep(0.01)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run(textwrap.dedent(script)).stdout.split() == ["interrupted"]


def test_globals_that_are_an_instances_attributes():
    space = type("Space", (), {})()
    space.N = 1
    exec("def f(): return N", vars(space))
    snapshot = livescope.snapshot(space.f)
    assert settled(snapshot.is_current)
    space.N = 2
    assert not snapshot.is_current()


def test_functions_are_set_as_before_once_they_are_watched(program):
    assert settled(livescope.snapshot(program["f"]).is_current)
    for name in "__name__", "__annotations__", "__dict__":
        with pytest.raises(TypeError, match=name):
            setattr(program["helper"], name, 0)
    program["helper"].__name__ = "renamed"
    assert program["helper"].__name__ == "renamed"


def test_each_thread_sees_its_own_store_while_others_check(load):
    lines = [f"N{n} = 0\ndef f{n}(): return N{n}, TABLE[{n}]\n" for n in range(4)]
    names = vars(load("TABLE = dict.fromkeys(range(4), 0)\n" + "".join(lines)))
    snapshots, start = [livescope.snapshot(names[f"f{n}"]) for n in range(4)], threading.Barrier(4)

    def work(n):
        start.wait()
        for holder, key in [(names, f"N{n}"), (names["TABLE"], n)] * 1500:
            holder[key] = 1
            assert not snapshots[n].is_current()
            holder[key] = 0
            assert snapshots[n].is_current()
            snapshots[n - 1].is_current()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


TAKE_WATCHER_SLOTS = """
    import ctypes, sys

    def take_all(kind):
        'How many slots were free. The callback is a C function that gives 0 whatever it is passed.'
        for count in range(9):
            try:
                getattr(ctypes.pythonapi, f"Py{kind}_AddWatcher")(ctypes.pythonapi.Py_IsNone)
            except RuntimeError:
                return count

    def take_slots(): return [take_all(kind) for kind in ("Dict", "Type", "Function")]
"""
needs_watchers = pytest.mark.skipif(sys.version_info < (3, 12), reason="there are no watchers")


@needs_watchers
def test_guards_take_one_slot_of_each_kind_and_only_when_asked_again(run):
    def free_slots(checks):
        script = textwrap.dedent(TAKE_WATCHER_SLOTS) + f"import livescope\nexec({PROGRAM!r})\n"
        script += f"for s in map(livescope.snapshot, [f] * 3): [s.is_current() for _ in range({checks})]\n"
        return eval(run(script + "print(take_slots())").stdout)

    taken = [before - after for before, after in zip(free_slots(1), free_slots(3), strict=True)]
    assert taken == ([1, 0, 0] if "free-threading" in sys.version else [1, 1, 1])


@needs_watchers
def test_everything_holds_with_no_slot_free():
    files = [__file__, os.path.join(os.path.dirname(__file__), "test_snapshot_mutations.py")]
    script = textwrap.dedent(TAKE_WATCHER_SLOTS) + "assert all(take_slots())\nimport pytest\n"
    options = ["-qx", "-p", "no:cacheprovider", "-k", "not _slot and not hash_seeds"]
    command = [sys.executable, "-c", script + "sys.exit(pytest.main(sys.argv[1:]))", *options, *files]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
