"""livescope.cache."""

import gc
import threading
import weakref

import pytest
from livescope.cache import CodeObjectCache, UnboundInstanceCache, _TransformedFnCache

both = pytest.mark.parametrize("kind", [CodeObjectCache, UnboundInstanceCache])


class Thing:
    def method(self): ...


def fresh_function():
    space = {}
    exec("def f(): pass", space)
    return space.pop("f")


@both
def test_indexing_makes_a_bucket_and_asking_does_not(kind):
    cache, fn = kind(), fresh_function()
    assert not cache.has(fn, "k") and len(cache) == 0
    assert cache[fn] == {} and cache[fn] is cache[fn] and len(cache) == 1
    cache[fn]["k"] = None
    assert cache.has(fn, "k") and not cache.has(fn, "other")


@both
def test_bound_methods_share_the_entry_of_their_function(kind):
    cache = kind()
    assert cache[Thing().method] is cache[Thing().method] is cache[Thing.method]


def test_only_the_code_cache_joins_closures_of_one_definition():
    first, second = [lambda: None for _ in range(2)]
    by_code, by_function = CodeObjectCache(), UnboundInstanceCache()
    assert by_code[first] is by_code[second] is by_code[first.__code__]
    assert by_function[first] is not by_function[second]


@both
def test_keys_compare_by_identity(kind):
    class AllEqual:
        def __eq__(self, other):
            return True

    cache, one, twin, a, b = kind(), fresh_function(), fresh_function(), AllEqual(), AllEqual()
    assert one.__code__ == twin.__code__
    assert cache[one] is not cache[twin] and cache[a] is not cache[b]


@both
def test_an_entry_goes_with_its_key(kind):
    cache, fn, value = kind(), fresh_function(), Thing()
    cache[fn]["k"] = value
    value = weakref.ref(value)
    del fn
    gc.collect()
    assert len(cache) == 0 and value() is None


@both
def test_a_cache_that_its_own_value_refers_to_is_collected(kind):
    cache, value = kind(), Thing()
    cache[Thing]["k"], value.cache = value, cache
    alive = weakref.ref(value)
    del cache, value
    gc.collect()
    assert alive() is None


@both
def test_a_dying_value_may_use_the_cache(kind):
    class Reenters:
        def __del__(self):
            cache[Thing]["ran"] = True

    cache, fn = kind(), fresh_function()
    cache[fn]["k"] = Reenters()
    del fn
    gc.collect()
    assert cache[Thing] == {"ran": True}


@both
def test_bad_keys_are_type_errors(kind):
    cache = kind()
    with pytest.raises(TypeError, match="weak reference to 'int'"):
        cache.has(1, "k")
    with pytest.raises(TypeError, match="weak reference to 'int'"):
        cache[1]
    with pytest.raises(TypeError, match="not iterable"):
        iter(cache)


def test_a_subclass_chooses_the_key():
    class ByClass(CodeObjectCache):
        def __init__(self, label):
            super().__init__()
            self.label = label

        def _get_key(self, entity):
            return super()._get_key(type(entity))

    cache = ByClass("label")
    cache[Thing()]["k"] = 1
    assert cache.has(Thing(), "k") and cache.label == "label"
    with pytest.raises(NotImplementedError):
        _TransformedFnCache().has(Thing, "k")


def test_threads_that_miss_together_get_one_bucket():
    cache, functions, start = CodeObjectCache(), [fresh_function() for _ in range(300)], threading.Barrier(8)

    def fill(index):
        start.wait()
        for fn in functions:
            cache[fn][index] = True
            cache[fresh_function()][index] = True

    threads = [threading.Thread(target=fill, args=(index,)) for index in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    gc.collect()
    assert {len(cache[fn]) for fn in functions} == {8} and len(cache) == 300
