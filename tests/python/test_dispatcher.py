"""`livescope.Dispatcher`: binding, specs, guards, lifetimes and threads."""

import collections
import dataclasses
import decimal
import functools
import gc
import inspect
import itertools
import numbers
import pickle
import sys
import threading
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import livescope
import livescope.inspect
import numpy as np
import pytest
from livescope import Dispatcher

KERNEL = """
    GAIN = BIAS = UNUSED = 1
    def act(x): return x + BIAS
    def kernel(x, n=2, *, BLOCK=8, f=None): return x * GAIN
"""


def echoing(fn, **options):
    """A dispatcher whose compiled code gives back its specs and its arguments."""
    return Dispatcher(fn, lambda fn, specs: lambda *args, **kwargs: (specs, args, kwargs), **options)


@functools.partial(Dispatcher, compile=lambda fn, specs: fn)
def double(x):
    """Doubles."""
    return 2 * x


def test_it_stands_for_the_function():
    assert (double(2), double.__name__, double.__doc__) == (4, "double", "Doubles.")
    assert str(inspect.signature(double)) == "(x)"
    assert pickle.loads(pickle.dumps(double)) is double
    assert not livescope.snapshot(lambda: double).opaque


def test_static_arguments_are_compiled_in_and_the_rest_are_passed(load):
    kernel = echoing(load(KERNEL).kernel, static=["n", "f"])
    assert kernel.last_miss is None
    assert kernel(1.0) == ({"x": float, "n": 2, "BLOCK": int, "f": None}, (1.0, 8), {})
    assert kernel.last_miss == "new specialisation: x: float, n: 2, BLOCK: int, f: None"
    assert kernel(BLOCK=4, x=3.0, n=2)[1] == (3.0, 4)
    assert kernel.cache_info() == (1, 1, 128, 1)
    values = [1, 1.0, True, 0.0, -0.0, (1,), (True,)]
    for _ in range(2):
        assert [repr(kernel(1, value)[0]["n"]) for value in values] == list(map(repr, values))
    assert kernel.cache_info().misses == 1 + len(values)


def test_every_call_binds_or_fails_as_the_function_does():
    def plain(a, b): ...
    def mixed(a, /, b=1, *, c, d=2): ...
    def starred(a, b=1, *rest, c=2, **more): ...

    for fn in plain, mixed, starred:
        kernel = echoing(fn, static=inspect.signature(fn).parameters)
        for count, size in itertools.product(range(4), range(3)):
            for names in itertools.permutations("abcdz", size):
                args, kwargs = range(10, 10 + count), {name: name for name in names}
                try:
                    fn(*args, **kwargs)
                except TypeError as expected:
                    with pytest.raises(TypeError) as raised:
                        kernel(*args, **kwargs)
                    assert str(expected).startswith(str(raised.value))
                else:
                    assert kernel(*args, **kwargs) == (livescope.inspect.bind(fn, *args, **kwargs), (), {})


def test_starred_arguments_are_described_and_passed_one_by_one():
    kernel = echoing(lambda a, *rest, c=2, **more: 0)
    specs = {"a": int, "rest": (float, str), "c": int, "more": {"y": int, "z": bool}}
    assert kernel(1, 2.0, "", z=True, y=3) == (specs, (1, 2.0, "", 2), {"y": 3, "z": True})
    assert kernel(1, 2.0, "", y=4, z=False)[0] == specs and kernel.cache_info().misses == 1
    assert kernel(1, 2.0)[0]["rest"] == (float,)


def test_it_takes_methods_partials_and_decorated_functions():
    class Owner:
        def method(self, x, y=1): ...

    wrapper = functools.wraps(Owner.method)(lambda *args, **kwargs: 0)
    assert echoing(Owner().method)(0)[1] == (0, 1)
    assert echoing(functools.partial(Owner.method, None, y=5))(0)[1] == (0, 5)
    assert echoing(wrapper, static=["y"])(None, 0)[1] == (None, 0)
    assert echoing(functools.wraps(Owner.method)(lambda own=3: 0))()[1] == (3,)


def test_describe_reads_attributes_or_calls_a_function():
    class Special(np.ndarray): ...

    describe = {np.ndarray: ("dtype.kind", "ndim"), Special: len, numbers.Integral: lambda n: n % 16 == 0}
    kernel = echoing(lambda x: 0, describe=describe)
    cases = [
        (np.ones(3), (np.ndarray, "f", 1)),
        (np.ones((2, 2), int), (np.ndarray, "i", 2)),
        (np.ma.ones(3), (np.ma.MaskedArray, "f", 1)),
        (np.ones(3).view(type("Deeper", (Special,), {})), (3,)),
        (32, (int, True)),
        (np.int8(3), (np.int8, False)),
    ]
    for argument, spec in cases * 2:
        assert kernel(argument)[0]["x"][-len(spec) :] == spec
    assert kernel(np.zeros(9, "f4"))[0]["x"] == cases[0][1] and kernel.cache_info().misses == len(cases)
    assert kernel(1.5)[0]["x"] is float


def test_bad_use_is_refused_by_name():
    def fn(x): ...

    for options, message in [
        ({"static": ["y"]}, r"static names 'y', which is not a parameter of .*fn\(x\)"),
        ({"static": "x"}, "static takes a list of names"),
        ({"describe": {list: "shape"}}, r"describe\[list\] takes a list of names"),
        ({"describe": {"list": len}}, "describe must be a mapping from classes"),
        ({"statics": ["x"]}, "unexpected keyword argument 'statics'"),
    ]:
        with pytest.raises(TypeError, match=message):
            echoing(fn, **options)
    with pytest.raises(TypeError, match="the static argument 'x' must be hashable: unhashable type: 'list'"):
        echoing(fn, static=["x"])([])
    with pytest.raises(TypeError, match="what describe gives for 'x' must be hashable"):
        echoing(fn, describe={str: list})("")
    with pytest.raises(TypeError, match="compile must be callable"):
        Dispatcher(fn, 3)
    with pytest.raises(TypeError, match="must return a callable, not 'NoneType'"):
        Dispatcher(fn, lambda fn, specs: None)(1)
    with pytest.raises(ValueError, match="negative"):
        echoing(fn, maxsize=-1)
    rows = (n for n in ())
    with pytest.raises(livescope.OpaqueDependency):
        echoing(lambda: rows, strict=True)()


def test_it_compiles_again_when_stale_and_says_why(load):
    module = load(KERNEL)
    kernel = echoing(module.kernel, static=["f"], ignore=["UNUSED"])

    def launch():
        for _ in range(3):
            kernel(1, f=(module.act, np.mean, abs)), kernel(1.0)
        return kernel.cache_info().misses

    assert launch() == 2
    module.UNUSED = 2
    assert launch() == 2
    module.BIAS = 2
    assert launch() == 3 and kernel.last_miss.startswith("BIAS: 1 -> 2 (read by act")
    module.GAIN = 9000
    kernel(1)
    assert kernel.last_miss.startswith("GAIN: 1 -> 9000") and kernel.cache_info().currsize == 1
    module.GAIN = int("9000")
    kernel(1)
    assert "equal value" in kernel.last_miss
    kernel.cache_clear()
    assert (kernel.cache_info(), kernel.last_miss) == ((0, 0, 128, 0), None)


def test_new_defaults_and_code_bind_anew():
    def fn(x=1, *, y=2): ...

    kernel = echoing(fn)
    assert kernel()[1] == kernel()[1] == kernel()[1] == (1, 2)
    fn.__defaults__, fn.__kwdefaults__["y"] = (3,), 4
    assert kernel()[1] == (3, 4)
    fn.__code__ = (lambda a, b: 0).__code__
    assert kernel(5) == ({"a": int, "b": int}, (5, 3), {})


def test_specialisations_share_one_guard(load):
    module = load("ITEM = object()\nTABLE = [ITEM]\ndef f(n): return TABLE[n]\n")
    kernel = echoing(module.f, static=["n"])
    kernel(0)
    item = module.ITEM
    references = sys.getrefcount(item)
    for n in range(64):
        kernel(n)
    assert sys.getrefcount(item) == references


def test_a_kernel_follows_the_kernels_that_it_calls(load):
    module = load("""
        import livescope
        N, compiled = 1, []
        def compile(fn, specs):
            compiled.append(fn.__name__)
            return fn
        def jit(fn): return livescope.Dispatcher(fn, compile)
        @jit
        def inner(): return N
        @jit
        def outer(depth): return outer(depth - 1) if depth else inner()
    """)
    key = livescope.fingerprint(module.outer)
    assert module.outer(3) == module.outer(3) == 1 and module.compiled == ["outer", "inner"]
    module.compiled.clear()
    assert livescope.fingerprint(module.outer) == key
    module.N = 2
    assert module.outer(3) == 2 and module.compiled == ["outer", "inner"]


def test_the_least_recently_used_goes():
    kernel = echoing(lambda n: 0, static=["n"], maxsize=2)
    for n in "abacab":
        kernel(n)
    assert kernel.cache_info() == (2, 4, 2, 2)


def test_an_exception_is_not_kept():
    results = iter([0, 1])
    kernel = Dispatcher(lambda: 0, lambda fn, specs: 1 / next(results) and (lambda: {}["key"]))
    with pytest.raises(ZeroDivisionError):
        kernel()
    for _ in range(2):
        with pytest.raises(KeyError):
            kernel()
    assert kernel.cache_info()[:2] == (1, 2)


def test_a_method_keeps_neither_its_instance_nor_its_class():
    class Layer:
        @echoing
        def forward(self, x):
            return __class__

    layer = Layer()
    bound = layer.forward
    assert isinstance(bound, types.MethodType) and isinstance(Layer.forward, Dispatcher)
    assert (
        layer.forward(1)
        == bound(x=1)
        == Layer.forward(layer, 1)
        == ({"self": Layer, "x": int}, (layer, 1), {})
    )
    instance, cls = weakref.ref(layer), weakref.ref(Layer)
    del layer, bound
    assert instance() is None
    del Layer
    gc.collect()
    assert cls() is None


def test_compiled_code_dies_with_the_dispatcher():
    kernel = Dispatcher(lambda: 0, lambda fn, specs: functools.partial(next, itertools.repeat(set())))
    code = weakref.ref(kernel())
    del kernel
    assert code() is None

    def make():
        kernel = Dispatcher(lambda: kernel, lambda fn, specs: lambda: kernel)
        return weakref.ref(kernel() and kernel())

    alive = make()
    gc.collect()
    assert alive() is None


def test_code_that_is_the_dispatcher_itself_is_a_recursion_error():
    kernel = Dispatcher(lambda: 0, lambda fn, specs: kernel)
    with pytest.raises(RecursionError):
        kernel()


def test_threads_that_miss_together_compile_once(load):
    module, runs, start = load(KERNEL), [], threading.Barrier(8)

    def compile(fn, specs):
        runs.append(module.GAIN)
        time.sleep(0.05)
        return lambda *args: runs[-1]

    kernel = Dispatcher(module.kernel, compile)
    for module.GAIN in 1, 2:
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(lambda n: (start.wait(), kernel(n))[1], range(8))) == {module.GAIN}
    assert runs == [1, 2]


def test_no_thread_gets_code_from_before_its_own_change():
    counts = dict.fromkeys(range(8), 0)
    kernel = Dispatcher(lambda index: counts[index], lambda fn, specs: counts.copy().__getitem__)

    def work(index):
        for count in range(100):
            counts[index] = count
            assert [kernel(index) for _ in range(4)] == [count] * 4
            if count % 40 == index:
                kernel.cache_clear()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@dataclasses.dataclass(frozen=True)
class Scale:
    by: object


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    by: object


@pytest.mark.parametrize(
    "make", [Scale, Slotted, lambda by: (Scale(by),), lambda by: frozenset([Scale(Slotted(by))])]
)
def test_equal_static_values_share_code_only_if_they_are_the_same(make):
    kernel = echoing(lambda s: 0, static=["s"])
    for by in [1, 1.0, True, decimal.Decimal(1), decimal.Decimal("1.0")] * 2:
        fresh = make(pickle.loads(pickle.dumps(by)))
        assert repr(kernel(fresh)[0]["s"]) == repr(fresh)
    assert kernel.cache_info()[:2] == (5, 5)


@pytest.mark.parametrize("decorate", [lambda cls: cls, dataclasses.dataclass(unsafe_hash=True)])
def test_a_static_argument_that_changes_in_place_compiles_again(decorate):
    @decorate
    class Config:
        n: int = 1

    kernel = Dispatcher(lambda cfg: 0, lambda fn, specs: lambda n=specs["cfg"].n: n, static=["cfg"])
    config = Config()
    for config.n in 1, 2, 3:
        assert [kernel(config) for _ in range(4)] == [config.n] * 4
    assert kernel.cache_info() == (9, 3, 128, 1) and "2 -> 3" in kernel.last_miss


def test_code_that_holds_a_changed_argument_is_not_given_to_an_equal_one():
    @dataclasses.dataclass(unsafe_hash=True)
    class Config:
        name: str
        n: int = dataclasses.field(compare=False)

    kernel = Dispatcher(lambda cfg: 0, lambda fn, specs: lambda: specs["cfg"].n, static=["cfg"])
    first = Config("a", 1)
    assert kernel(first) == 1 and kernel(Config("a", 2)) == 2
    first.n = 3
    assert kernel(Config("a", 1)) == 1 and kernel(first) == 3


def test_describe_takes_whatever_isinstance_does():
    class ByFlag(type):
        def __instancecheck__(cls, instance):
            return getattr(instance, "is_array", False)

    class Array(metaclass=ByFlag): ...

    class Proxy:
        __class__, ndim = np.ndarray, 7

    kernel = echoing(lambda x: 0, describe={Array: ["dtype"], np.ndarray: ["ndim"]})
    for dtype in "aba":
        tracer = types.SimpleNamespace(is_array=True, dtype=dtype)
        assert kernel(tracer)[0]["x"] == (types.SimpleNamespace, dtype)
    assert kernel(types.SimpleNamespace())[0]["x"] is types.SimpleNamespace
    assert kernel(Proxy())[0]["x"] == (Proxy, 7) and kernel.cache_info().misses == 4


def test_describe_reaches_into_containers():
    kernel = echoing(lambda x: 0, describe={np.ndarray: ["ndim"]})
    vector, matrix, pair = np.ones(2), np.ones((2, 2)), collections.namedtuple("Pair", "a b")
    one, two = (np.ndarray, 1), (np.ndarray, 2)
    ordered = collections.OrderedDict(a=vector, b=1)
    ordered.move_to_end("a")
    cases = [
        ([vector, 1], (list, (one, int))),
        ([vector, 1.0], (list, (one, float))),
        ([matrix, 1], (list, (two, int))),
        (pair(vector, [1, (2,)]), (pair, (one, list))),
        ({"w": (vector,)}, (dict, (("w", (tuple, (one,))),))),
        ({"v": (vector,)}, (dict, (("v", (tuple, (one,))),))),
        (ordered, (collections.OrderedDict, (("b", int), ("a", one)))),
        ([[vector], vector], (list, ((list, (one,)), one))),
        ([[vector, vector]], (list, ((list, (one, one)),))),
        ([1, [2.0]], list),
    ]
    for argument, spec in cases * 2:
        assert kernel(argument)[0]["x"] == spec
    assert kernel(list(range(99)))[0]["x"] is list and kernel.cache_info().misses == len(cases)


def test_describe_survives_any_shape_of_containers():
    kernel = echoing(lambda x: 0, describe={complex: []})
    loop, shared, deep = [1j], [object()], []
    loop.append(loop)
    for _ in range(60):
        shared = [shared, shared]
    for _ in range(100_000):
        deep = [deep]
    assert kernel(loop)[0]["x"] == (list, ((complex,), list)) and kernel(shared)[0]["x"] is list
    with pytest.raises(RecursionError):
        kernel(deep)


def test_a_blind_call_compiles_and_keeps_nothing(load):
    module = load("ROWS = (n for n in range(9))\ndef f(): return next(ROWS)")
    kernel = Dispatcher(module.f, lambda fn, specs: functools.partial(int, fn()))
    with pytest.warns(RuntimeWarning, match="ROWS"):
        assert [kernel() for _ in range(3)] == [0, 1, 2]
    assert kernel.cache_info() == (0, 3, 128, 0) and "ROWS" in kernel.last_miss
