"""Attributes and items under each `evaluate`, held against the real `getattr` and `[]`."""

import collections
import ctypes
import enum
import functools
import sys
import threading
import types
import weakref

import livescope
import pytest

MODES = ["none", "getattr", "all"]
ran = []


def noting(value):
    def run(*_):
        ran.append(value)
        return value

    return run


def hook(*args):
    if args[-1] != "dynamic":
        raise AttributeError(args[-1])
    return noting("from the hook")()


class NonData:
    __get__ = noting("non-data")


class Data(NonData):
    def __set__(self, instance, value): ...


class Meta(type):
    of_meta = "meta"
    outranks = property(noting("meta property"))

    def meta_method(cls): ...


class Base(metaclass=Meta):
    constant = outranks = 1
    prop = property(noting("property"))
    cached, warm = (functools.cached_property(noting("cached")) for _ in range(2))
    non_data, hidden, data = NonData(), NonData(), Data()
    static, of_class = staticmethod(len), classmethod(lambda cls: 0)
    memoised = functools.cache(lambda self: 0)

    def __init__(self):
        vars(self).update(own=2, prop="stored", data="stored", hidden="stored", warm="stored")

    def method(self): ...

    method.tag = "tag"


class Derived(Base):
    constant = prop = 3


class Hooked(Base):
    __getattr__ = hook


class Intercepts:
    own = 1
    __getattribute__ = noting("intercepted")


class Slotted:
    __slots__ = ("empty", "full")

    def __init__(self):
        self.full = 1


class Color(enum.Enum):
    RED = 1


class Renamed(enum.Enum):
    A = 1
    name = 2
    value = enum.property(noting("redefined"))


class Module(types.ModuleType):
    prop = property(noting("property"))
    __getattr__ = hook


class Record(ctypes.Structure):
    _fields_ = [("x", ctypes.c_int)]


def filled(obj, /, **attributes):
    vars(obj).update(attributes)
    return obj


KEPT, HOOKED = Base(), Hooked()

# What to read, and the first mode that may read it.
ATTRIBUTES = [
    (
        Base,
        "none",
        "own constant hidden warm method static of_class memoised __class__ __dict__ nope of_meta",
    ),
    (Base, "all", "prop cached non_data data"),
    (
        lambda: Base,
        "none",
        "constant prop cached method static of_class of_meta meta_method __name__ __doc__ nope",
    ),
    (lambda: Base, "all", "outranks non_data"),
    (Hooked, "none", "own method"),
    (Hooked, "getattr", "dynamic nope"),
    (Hooked, "all", "prop"),
    (Intercepts, "all", "own nope"),
    (Slotted, "none", "full empty nope"),
    (lambda: collections.namedtuple("Pair", "x y")(1, 2), "none", "y _fields count"),
    (lambda: 3j, "none", "imag conjugate __add__ nope"),
    (lambda: dict, "none", "fromkeys get"),
    (lambda: Record(7), "none", "x"),
    (lambda: Color, "none", "RED"),
    (lambda: Renamed, "none", "name"),
    (lambda: Color.RED, "none", "value name"),
    (lambda: Renamed.A, "all", "value"),
    (lambda: KEPT.method, "none", "__self__ __func__ __name__ tag nope"),
    (lambda: filled(types.ModuleType("m"), own=1), "none", "own __name__ nope"),
    (lambda: filled(types.ModuleType("m"), own=1, __getattr__=hook), "none", "own"),
    (lambda: filled(types.ModuleType("m"), __getattr__=hook), "getattr", "dynamic nope"),
    (lambda: Module("m"), "getattr", "dynamic nope"),
    (lambda: Module("m"), "all", "prop"),
    (lambda: type("HookedMeta", (type,), {"__getattr__": hook})("C", (), {}), "getattr", "dynamic nope"),
    (lambda: super(Derived, Derived()), "none", "constant method of_class __class__ __thisclass__ own"),
    (lambda: super(Derived, Derived()), "all", "prop"),
    (lambda: super(Derived, Derived), "none", "prop method of_class"),
    (lambda: super(Derived), "none", "constant __self__"),
    (lambda: weakref.proxy(KEPT), "none", "own method __class__ nope"),
    (lambda: weakref.proxy(KEPT), "all", "prop"),
    (lambda: weakref.proxy(HOOKED), "getattr", "dynamic"),
    (lambda: filled(threading.local(), own=1), "none", "own nope"),
    (lambda: list[int], "getattr", "append nope"),
]
if sys.version_info < (3, 13):
    ATTRIBUTES.append((type("Chained", (), {"x": classmethod(property(noting(1)))}), "all", "x"))
if sys.version_info >= (3, 14):
    ATTRIBUTES.append((lambda: lazily_annotated(), "all", "__annotations__"))


def lazily_annotated():
    def fn(a: noting(int)()): ...

    return fn


@pytest.fixture
def read(load):
    def read(expression, evaluate="none", **values):
        module = filled(load(f"def f(): return {expression}"), **values)
        ran.clear()
        references = livescope.resolve(module.f, evaluate=evaluate).references
        reference = next(r for r in references if str(r.name) == expression)
        return reference.value if reference.resolved else reference.reason

    return read


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("make", "needs", "name"),
    [(make, needs, name) for make, needs, names in ATTRIBUTES for name in names.split()],
)
def test_an_attribute_is_what_getattr_gives_or_is_held_back(read, make, needs, name, mode):
    obj = make()
    answer, ran_for_us = read(f"obj.{name}", mode, obj=obj), list(ran)
    if MODES.index(mode) < MODES.index(needs):
        assert (answer, ran_for_us) == ("runs_code", [])
    else:
        assert answer == getattr(obj, name, "no_attribute")
        ran.clear()
        getattr(make(), name, None)
        assert ran_for_us == ran and (needs != "none" or not ran)


def test_code_that_fails(read):
    class Fails:
        error = property(lambda self: 1 / 0)
        leaves = property(lambda self: sys.exit())

    assert read("obj.error", "all", obj=Fails()) == "raised"
    dead = weakref.proxy(Base())
    assert read("obj.own", obj=dead) == "raised"
    with pytest.raises(SystemExit):
        read("obj.leaves", "all", obj=Fails())


def test_a_lazily_loaded_module_loads_only_if_hooks_may_run(read, tmp_path):
    from importlib import util

    (tmp_path / "slow.py").write_text("SIZE = 4")
    spec = util.spec_from_file_location("slow", tmp_path / "slow.py")
    module = util.module_from_spec(spec)
    util.LazyLoader(spec.loader).exec_module(module)
    assert read("slow.SIZE", slow=module) == "runs_code"
    assert read("slow.SIZE", "getattr", slow=module) == 4


@pytest.mark.skipif(sys.version_info < (3, 15), reason="no lazy imports")
def test_a_lazy_import_is_carried_out_only_if_hooks_may_run(read, load, tmp_path):
    (tmp_path / "not_yet_loaded.py").write_text("pi = 3")
    module = load("lazy from not_yet_loaded import pi")
    assert type(read("module.pi", module=module)) is types.LazyImportType
    assert read("module.pi.real", module=module) == "runs_code"
    assert read("module.pi", "getattr", module=module) == 3


class Nosy:
    """Collides with the string "a" in a dictionary."""

    __eq__ = noting(True)

    def __hash__(self):
        return noting(hash("a"))()


NOSY = Nosy()


@pytest.mark.parametrize(
    ("table", "key", "expected"),
    [
        ((1, 2), -1, 2),
        ([1, 2], True, 2),
        ([1, 2], 2**70, "no_item"),
        ([1, 2], "a", "no_item"),
        ([1, 2], type("Index", (), {"__index__": noting(0)})(), "runs_code"),
        ({"a": 1}, "a", 1),
        ({"a": 1}, "b", "no_item"),
        ({"a": 1}, [], "runs_code"),
        ({1: "one", None: 0}, 1.0, "one"),
        ({(1, ("x", b"y")): 1}, (1.0, ("x", b"y")), 1),
        ({frozenset([1]): 1}, frozenset([1]), 1),
        ({Color.RED: 1, int: 2}, Color.RED, 1),
        ({Color.RED: 1, int: 2}, float, "no_item"),
        ({NOSY: 1}, NOSY, 1),
        ({NOSY: 1}, Nosy(), "runs_code"),
        ({NOSY: 1}, "a", "runs_code"),
        ({(NOSY,): 1}, ("a",), "runs_code"),
        ({NOSY: 1, "b": 2}, "b", 2),
        (collections.defaultdict(noting(1)), "a", "runs_code"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_item_costs_no_user_code(read, table, key, expected):
    assert (read("table[key]", table=table, key=key), ran) == (expected, [])


@pytest.mark.parametrize("size", [3, 100, 1_000, 70_000])
def test_items_of_tables_of_every_width(size):
    class Collides:
        def __hash__(self):
            return 1 << 20

        def __eq__(self, other):
            calls.append(other)
            return False

    calls, table = [], {Collides(): None}
    table.update({n << 20: [n] for n in range(-size, size)}, text=[])
    for n in range(2, size, 2):
        del table[n << 20]
    expected = {key: table[key] for key in [-size << 20, -1 << 20, 0, 1 << 20, "text"]}
    calls.clear()
    for key, value in expected.items():
        assert livescope.resolve(lambda key: table[key], args={"key": key})["table[key]"] is value
    assert not calls
