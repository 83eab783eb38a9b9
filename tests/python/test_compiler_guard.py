"""`cached` and `Dispatcher` guard the compiler's settings, and not its scratch."""

import gc
import threading
import weakref

import livescope
import pytest

SOURCE = """
    import livescope, random, types, weakref
    LEVEL, LAZY, GAIN, count = 1, None, 1, 0
    MEMO, NAMED, STACK, WEAK = {{}}, {{"level": 1}}, [], weakref.WeakKeyDictionary()
    STATE, RANDOM = types.SimpleNamespace(level=1, count=0), random.Random(0)
    def lower(fn):
        global LAZY, count
        {}
        return LEVEL
    def make_compiler():
        def compile(fn, specs=None):
            level = lower(fn)
            return lambda: level
        return compile
    def f(): return GAIN
    def g(): pass
    def h(): pass
"""


class Kernels:
    """Three kernels, behind one cache, or behind a dispatcher and a compiler each."""

    def __init__(self, module, kind):
        functions = module.f, module.g, module.h
        if kind == "cached":
            self.caches = [transform := livescope.cached(module.make_compiler())]
            self.calls = [lambda fn=fn: transform(fn)() for fn in functions]
        else:
            shared = module.make_compiler()
            compilers = [shared if kind == "one compiler" else module.make_compiler() for _ in functions]
            self.caches = self.calls = list(map(livescope.Dispatcher, functions, compilers))

    def run(self):
        """What they give, and how many compilations that took."""
        before = self.misses()
        return {call() for _ in range(4) for call in self.calls}, self.misses() - before

    def misses(self):
        return sum(cache.cache_info().misses for cache in self.caches)


@pytest.fixture(params=["cached", "one compiler", "three compilers"])
def make(load, request):
    def make(statement):
        module = load(SOURCE.format(statement))
        return module, Kernels(module, request.param)

    return make


@pytest.mark.parametrize(
    "scratch",
    [
        "pass",
        "count += 1; name = f'kernel{count}'",
        "STATE.count += 1; STATE.last = fn; str(STATE)",
        "MEMO.setdefault(fn, len(MEMO))",
        "NAMED[fn.__name__] = len(NAMED)",
        "WEAK[fn] = len(WEAK)",
        "STACK.append(len(STACK))",
        "RANDOM.random()",
        "fn.__name__ == 'h' and STACK.append(len(STACK))",
        "count += fn.__name__ == 'h'; str(count)",
        "eval('1')",
    ],
)
def test_settings_count_and_scratch_does_not(make, scratch):
    module, kernels = make(scratch)
    assert kernels.run() == ({1}, 3)
    module.LEVEL = 2
    assert kernels.run() == ({2}, 3)


@pytest.mark.parametrize(
    "statement, change",
    [
        ("STATE.count += 1; return str(STATE) and STATE.level", "STATE.level = 2"),
        ("NAMED[fn] = len(NAMED); return NAMED['level']", "NAMED['level'] = 2"),
        ("LAZY = LAZY or 1; return LAZY", "LAZY = 2"),
    ],
)
def test_a_setting_beside_scratch_or_filled_in_by_a_run_still_counts(make, statement, change):
    module, kernels = make(statement)
    assert kernels.run() == ({1}, 3)
    exec(change, vars(module))
    assert kernels.run() == ({2}, 3)


def test_what_a_memo_holds_is_not_guarded(make):
    module, kernels = make("MEMO.setdefault(fn, len(MEMO))")
    assert kernels.run() == ({1}, 3)
    module.GAIN = 2
    assert kernels.run() == ({1}, 1)
    module.MEMO.clear()
    assert kernels.run() == ({1}, 0)


def test_a_failed_run_leaves_scratch_too(make):
    module, kernels = make("count += 1; 1 / (count - 2)")
    kernels.calls[0]()
    with pytest.raises(ZeroDivisionError):
        kernels.calls[1]()
    assert kernels.run() == ({1}, 2) and module.count == 4


def test_a_recursive_transform_may_keep_a_stack(load):
    module = load("""
        import livescope
        OPTIONS, depth = [1], 0
        @livescope.cached
        def lower(fn):
            global depth
            OPTIONS.append(OPTIONS[-1])
            depth += 1
            try:
                return lower(leaf) if fn is top and depth else OPTIONS[-1]
            finally:
                OPTIONS.pop()
                depth -= 1
        def leaf(): pass
        def top(): pass
    """)
    assert [module.lower(fn) for fn in (module.top, module.leaf) * 3] == [1] * 6
    assert module.lower.cache_info().misses == 2
    module.OPTIONS[0] = 2
    assert module.lower(module.top) == 2


def test_another_threads_run_in_progress_costs_no_hit(make):
    module, kernels = make("STACK.append(len(STACK))")
    inside, done = threading.Event(), threading.Event()
    kernels.calls[0]()
    compile = module.make_compiler()
    slow = livescope.cached(lambda fn: (compile(fn), inside.set(), done.wait(60)))
    thread = threading.Thread(target=slow, args=[module.g])
    thread.start()
    try:
        assert inside.wait(60) and kernels.calls[0]() == 1 and kernels.misses() == 1
    finally:
        done.set()
        thread.join()
    assert kernels.calls[0]() == 1 and kernels.misses() == 1


def test_a_dispatcher_says_that_the_compiler_changed(load):
    module = load(SOURCE.format("pass"))
    compile = module.make_compiler()
    watching = livescope.Dispatcher(module.g, compile)
    ignoring = livescope.Dispatcher(module.g, compile, ignore=["LEVEL"])
    assert watching() == ignoring() == 1
    module.LEVEL = 2
    assert (watching(), ignoring()) == (2, 1)
    assert watching.last_miss.startswith("the compiler changed: LEVEL: 1 -> 2")


def test_a_transform_that_refers_to_its_cache_is_collected():
    def make():
        transform = livescope.cached(lambda fn: transform and 1)
        assert transform(lambda: 0) == 1
        return weakref.ref(transform)

    alive = make()
    gc.collect()
    assert alive() is None
