"""`livescope.cached`: what it runs, what it keeps, and threads."""

import abc
import collections
import dataclasses
import enum
import functools
import gc
import inspect
import pickle
import sys
import threading
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import livescope
import pytest


def make(n=1):
    return lambda: n


def counting(**options):
    runs = []

    @livescope.cached(**options)
    def transform(fn, *args, **kwargs):
        runs.append(args)
        return len(runs)

    return transform, runs


@livescope.cached
def describe(fn, level=0):
    """Gives the name."""
    return fn.__name__


def test_it_stands_for_the_transform():
    assert (describe.__name__, describe.__doc__) == ("describe", "Gives the name.")
    assert str(inspect.signature(describe)) == "(fn, level=0)"
    assert pickle.loads(pickle.dumps(describe)) is describe
    assert not livescope.snapshot(lambda: describe).opaque


def test_bad_use_is_refused():
    with pytest.raises(TypeError, match="first positional"):
        describe(fn=make())
    with pytest.raises(TypeError):
        describe(3)
    with pytest.raises(TypeError, match="unhashable"):
        describe(make(), [])
    with pytest.raises(TypeError, match="options go by keyword"):
        livescope.cached(64)
    with pytest.raises(ValueError, match="negative"):
        livescope.cached(maxsize=-1)
    with pytest.raises(livescope.OpaqueDependency):
        livescope.cached(id, strict=True)(make(n for n in ()))


def test_options_count_with_their_types():
    (transform, _), fn = counting(), make()
    options = [
        1,
        1.0,
        True,
        0.0,
        -0.0,
        -1,
        -2,
        0j,
        -0j,
        (1,),
        (1.0,),
        ((1,),),
        frozenset([1]),
        frozenset([True]),
    ]
    for _ in range(2):
        assert [transform(fn, option) for option in options] == list(range(1, len(options) + 1))
    assert transform(fn, tuple(map(float, [1]))) == transform(fn, (1.0,))
    assert (
        transform(fn, a=1, b=2)
        == transform(fn, b=2, a=1)
        != transform(fn, a=2, b=1)
        != transform(fn, a=2.0, b=1)
    )


def test_a_stale_result_is_replaced(load):
    module = load("N = LOG = 1\ndef f(): return N, LOG\n")
    transform, _ = counting(ignore=iter(["LOG"]))
    assert transform(module.f) == 1
    module.LOG = 2
    assert transform(module.f) == 1
    module.N = 2
    assert transform(module.f) == transform(module.f) == 2
    assert transform.cache_info() == (2, 2, 128, 1) and transform.cache_info().currsize == 1
    transform.cache_clear()
    assert transform.cache_info() == (0, 0, 128, 0) and transform(module.f) == 3


def test_a_change_during_the_transform_is_not_missed(load):
    module = load("N = 1\ndef f(): return N\n")

    @livescope.cached
    def transform(fn):
        result, module.N = fn(), 2
        return result

    assert [transform(module.f) for _ in range(3)] == [1, 2, 2]


def test_the_least_recently_used_goes():
    (transform, runs), fn = counting(maxsize=2), make()
    for option in "abacab":
        transform(fn, option)
    assert runs == [("a",), ("b",), ("c",), ("b",)] and transform.cache_info().currsize == 2
    never, _ = counting(maxsize=0)
    assert [never(fn), never(fn)] == [1, 2]


def test_an_exception_is_not_kept():
    results, fn = iter([0, 1]), make()
    transform = livescope.cached(lambda fn: 1 / next(results))
    with pytest.raises(ZeroDivisionError):
        transform(fn)
    assert transform(fn) == transform(fn) == 1


def test_an_entry_dies_with_its_function_or_its_cache():
    transform, fn = livescope.cached(lambda fn: set()), make()
    result = weakref.ref(transform(fn))
    del fn
    assert result() is None and transform.cache_info().currsize == 0
    fn = make()
    result = weakref.ref(transform(fn))
    del transform
    assert result() is None


def test_a_result_may_refer_to_its_function():
    transform, fn = livescope.cached(lambda fn, option: [fn]), make()
    transform(fn, (fn,))
    alive = weakref.ref(fn)
    del fn
    gc.collect()
    assert alive() is None and transform.cache_info().currsize == 0


def test_wraps_and_cloudpickle_are_unaffected():
    (transform, _), fn = counting(), make(7)
    transform(fn)
    wrapper = functools.wraps(fn)(lambda: 0)
    assert [transform(wrapper), transform(fn), transform(wrapper)] == [2, 1, 2]
    copy = cloudpickle.loads(cloudpickle.dumps(fn))
    assert (copy(), transform(copy), transform(copy)) == (7, 3, 3)


class Node:
    def __init__(self, parent=None):
        self.parent, self.children, self.table = parent, [], {"self": (self,)}
        self.callback = lambda default=self, *, keyword=types.SimpleNamespace(node=self): self  # noqa: B008

    def __call__(self):
        return self.children[0].parent, self.table, self.callback()


@pytest.mark.parametrize("target", [lambda node: node.__call__, lambda node: node])
def test_a_receiver_is_held_weakly_whatever_leads_back_to_it(target):
    (transform, _), node = counting(), Node()
    node.children.append(Node(node))
    members = list(vars(node))
    assert transform(target(node)) == transform(target(node)) == 1 and list(vars(node)) == members
    for step in range(2, 50):
        # The new containers tend to get the addresses of the old.
        node.table = None
        node.table = {"self": (node, [step])}
        assert transform(target(node)) == transform(target(node)) == step
    alive = weakref.ref(node)
    del node
    gc.collect()
    assert alive() is None and transform.cache_info().currsize == 0


@pytest.mark.parametrize(
    "holding",
    [
        lambda node: collections.defaultdict(list, a=[node]),
        lambda node: collections.defaultdict(lambda: node),
        lambda node: collections.deque([node, (node,)]),
        lambda node: collections.OrderedDict(a=[node], b=node),
        lambda node: collections.namedtuple("Pair", "a b")(node, [node]),
        lambda node: {node, frozenset([node])},
        lambda node: functools.partial(id, node),
    ],
)
def test_a_receiver_is_held_weakly_through_any_container(holding):
    (transform, _), node = counting(), Node()
    node.table = holding(node)
    assert [transform(node.__call__) for _ in range(4)] == [1] * 4
    alive = weakref.ref(node)
    del node
    gc.collect()
    assert alive() is None and transform.cache_info().currsize == 0


def ordinary_class():
    class Base(abc.ABC):
        @abc.abstractmethod
        def method(self): ...

    @dataclasses.dataclass
    class Model(Base):
        size: int = 1

        def method(self, default=(Base,)) -> "Model":
            return super().method(), Model

        value = property(lambda self: Model)
        helper = staticmethod(lambda: Model)
        build = classmethod(lambda cls: cls())

    Model.instances = [Model()]
    return Model


def slotted_class():
    class Point:
        __slots__ = ("__weakref__", "x")
        build = classmethod(lambda cls: cls.origin.x)

    Point.origin = Point()
    Point.origin.x = [Point]
    return Point


def enum_class():
    class Colour(enum.Enum):
        RED = 1
        build = classmethod(lambda cls: cls(1))

    return Colour


@pytest.mark.parametrize("make_class", [ordinary_class, slotted_class, enum_class])
@pytest.mark.parametrize("target", [lambda cls: cls, lambda cls: cls.build])
def test_a_class_is_held_weakly_and_still_watched(make_class, target):
    (transform, _), cls = counting(), make_class()
    members = list(vars(cls))
    assert [transform(target(cls)) for _ in range(4)] == [1] * 4
    assert not [name for name in vars(cls) if name not in members and "livescope" in name]
    for step in range(2, 30):
        # The new objects tend to get the addresses of the old.
        type.__setattr__(cls, "extra", None)
        type.__setattr__(cls, "extra", staticmethod((cls, step)))
        assert transform(cls) == transform(cls) == transform(cls)
    assert transform.cache_info().misses == 29
    transform(target(cls))
    alive = weakref.ref(cls)
    del cls
    gc.collect()
    assert alive() is None and transform.cache_info().currsize == 0


def test_every_function_among_the_arguments_is_guarded(load):
    module = load("""
        A = B = C = 1
        def a(): return A
        def b(): return B
        class K:
            def c(self): return C
    """)
    (transform, _), fn, receiver = counting(), make(), module.K()
    for step, name in enumerate("ABC", 1):
        for _ in range(3):
            assert transform(fn, module.a, (1, (module.b, len, float)), method=receiver.c) == step
        setattr(module, name, 2)
    assert transform(fn, module.a, (1, (module.b, len, float)), method=receiver.c) == 4


def test_entries_share_a_guard_and_go_with_it():
    item = object()
    alone = sys.getrefcount(item)
    (transform, _), table = counting(), [item]
    fn = make(table)
    transform(fn, 0)
    references = sys.getrefcount(item)
    for option in range(64):
        transform(fn, option)
    assert sys.getrefcount(item) == references
    table.clear()
    transform(fn, 0)
    assert sys.getrefcount(item) == alone and transform.cache_info().currsize == 1


def test_receivers_are_told_apart_by_identity():
    class Point(tuple):
        __slots__ = ()

        def method(self): ...

    transform, _ = counting()
    first, second = Point(), Point()
    assert [transform(point.method) for point in (first, second, first)] == [1, 2, 1]


def in_threads(work, count=16):
    with ThreadPoolExecutor(count) as pool:
        return [future.result(60) for future in [pool.submit(work, index) for index in range(count)]]


def test_threads_that_miss_together_run_it_once():
    fn, runs, start = make(), [], threading.Barrier(16)

    @livescope.cached
    def transform(fn):
        runs.append(1)
        time.sleep(0.1)
        return object()

    assert len(set(in_threads(lambda _: (start.wait(), transform(fn))[1]))) == len(runs) == 1


def test_a_waiting_thread_takes_over_after_a_failure():
    fn, failures = make(), [ValueError()]

    @livescope.cached
    def transform(fn):
        time.sleep(0.05)
        if failures:
            raise failures.pop()
        return "done"

    def work(_):
        try:
            return transform(fn)
        except ValueError:
            return "failed"

    assert sorted(in_threads(work)) == ["done"] * 15 + ["failed"]


def test_recursion_does_not_deadlock():
    depths = iter([2, 1, 0])
    transform = livescope.cached(lambda fn: next(depths) and transform(fn) + 1)
    fn = make()
    assert transform(fn) == 2
    assert transform(fn) == 2 and transform.cache_info().currsize == 1


def test_transforms_that_call_each_other_do_not_deadlock():
    fn, both, local = make(), threading.Barrier(2), threading.local()

    def calling(other):
        def transform(fn):
            if not vars(local):
                local.is_inside = True
                both.wait()
                transforms[other](fn)
            return "done"

        return livescope.cached(transform)

    transforms = calling(1), calling(0)
    assert in_threads(lambda index: transforms[index](fn), 2) == ["done", "done"]


def test_no_thread_gets_a_result_from_before_its_own_change():
    transform = livescope.cached(lambda fn: list(fn()), maxsize=4)
    counts = [0] * 16
    fn = make(counts)

    def work(index):
        for count in range(100):
            counts[index] = count
            assert transform(fn)[index] == count
            transform(make([index]))
            if count % 40 == index:
                transform.cache_clear()
                gc.collect(0)

    in_threads(work)


def test_an_option_that_changes_in_place_is_seen():
    class Options:
        def __init__(self):
            self.passes = ["fold"]

    transform, fn, options = livescope.cached(lambda fn, given: len(given[0].passes)), make(), Options()
    for count in 1, 2, 3:
        assert [transform(fn, given=(options,)) for _ in range(4)] == [count] * 4
        options.passes.append("inline")
    assert transform.cache_info() == (9, 3, 128, 1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_blind_call_runs_and_keeps_nothing():
    (transform, _), rows = counting(), (n for n in range(9))
    assert [transform(make(rows)), transform(make, rows), transform(make, rows)] == [1, 2, 3]
    assert transform.cache_info() == (0, 3, 128, 0)
