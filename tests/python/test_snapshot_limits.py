"""Large and unruly input. What could crash or hang runs in a process of its own."""

import gc
import importlib
import os
import subprocess
import sys
import textwrap
import threading
import types
import weakref

import livescope
import pytest


def run(tmp_path, text):
    script = tmp_path / "script.py"
    script.write_text("import gc, os, signal, sys, threading, time, livescope\n" + textwrap.dedent(text))
    done = subprocess.run(
        [sys.executable, "-W", "ignore", script], capture_output=True, text=True, timeout=240, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


ON_A_SMALL_STACK = """
def main():
    snapshot = livescope.snapshot(f)
    print(snapshot.is_current())
    change()
    print(snapshot.is_current(), *[change.name for change in snapshot.changes()])
threading.stack_size(256 * 1024)
thread = threading.Thread(target=main)
thread.start()
thread.join()
"""

LARGE = {
    "chain": "".join(f"def f{n}(): return f{n + 1}()\n" for n in range(10_000))
    + "def f10000(): return LEAF\nf = f0\n",
    "diamonds": "def node(a, b): return lambda: (a, b)\nf = lambda: LEAF\nfor _ in range(200): f = node(node(f, 0), node(f, 1))\n",
    "nested lists": "V = lambda: LEAF\nfor _ in range(100_000): V = [V]\ndef f(): return V\n",
    "shared tuples": "V = (lambda: LEAF,)\nfor _ in range(200): V = V, V\ndef f(): return V\n",
    "ring": "V = W = [lambda: LEAF]\nfor _ in range(20_000): W = [W]\nV.append(W)\ndef f(): return V\n",
    "shared text": "V = ['a' * 10**7] * 10**5\ndef f(): return V, LEAF\n",
}


@pytest.mark.parametrize("shape", LARGE)
def test_a_large_graph(tmp_path, shape):
    text = "LEAF = [1]\nchange = LEAF.clear\n" + LARGE[shape] + ON_A_SMALL_STACK
    assert run(tmp_path, text) == ["True", "False", "LEAF"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
def test_an_array_is_not_copied(tmp_path):
    text = """
        import resource, numpy
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        V = numpy.ones((4096, 4096))
        before = peak()
        for view in V, V.T, V[::2]:
            livescope.snapshot(lambda: view)
        print(peak() - before)
    """
    assert int(run(tmp_path, text)[0]) < 32


def test_endless_reduction_is_refused():
    class Endless:
        def __reduce__(self):
            return int, (Endless(),)

    value = Endless()
    with pytest.raises(livescope.LimitExceeded, match="nested more than"):
        livescope.fingerprint(lambda: value)


class Meddler:
    def __init__(self, action):
        self.action = action

    def __reduce__(self):
        self.action()
        return int, ()


def test_a_container_that_changes_during_the_walk_makes_it_stale():
    items, table, members = [], {}, set()
    meddler = Meddler(lambda: (items.clear(), table.clear(), members.clear(), gc.collect()))
    items += [[n] for n in range(50)] + [table, members, meddler, [0]]
    table.update({n: [n] for n in range(50)})
    members.update((n,) for n in range(50))
    assert not livescope.snapshot(lambda: items).is_current()


def test_a_snapshot_inside_a_snapshot():
    inner = []
    value = Meddler(lambda: inner.append(livescope.cached(livescope.fingerprint)(run)))
    assert not livescope.snapshot(lambda: value).opaque and inner == [livescope.fingerprint(run)]


def test_an_interrupt_in_user_code_is_not_swallowed():
    def interrupt():
        raise KeyboardInterrupt

    value = Meddler(interrupt)
    with pytest.raises(KeyboardInterrupt):
        livescope.snapshot(lambda: value)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX signals and fork")
def test_interrupt_fork_and_exit_while_another_thread_computes(tmp_path):
    text = """
        import numpy
        started = threading.Event()
        @livescope.cached
        def transform(fn):
            if threading.current_thread().daemon:
                started.set()
                time.sleep(1000)
            return "computed"
        def f(): pass
        threading.Thread(target=transform, args=(f,), daemon=True).start()
        started.wait()
        threading.Thread(target=transform, args=(f,), daemon=True).start()

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        huge = numpy.broadcast_to(0, (10**6, 10**6))
        for work in lambda: transform(f), lambda: livescope.fingerprint(lambda: huge):
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            try:
                work()
            except KeyboardInterrupt:
                print("interrupted", flush=True)

        if os.fork() == 0:
            print(transform(f), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(tmp_path, text) == ["interrupted", "interrupted", "computed"]


def test_threads_walk_and_check_what_others_change(tmp_path):
    text = """
        import collections
        class C:
            def method(self): return self.items, self.table, self.members, self.queue, self.ordered, N
        c, N = C(), 0
        c.items, c.table, c.members, c.queue, c.ordered = [], {}, set(), collections.deque(), collections.OrderedDict()
        transform, stop = livescope.cached(lambda fn: 1), time.monotonic() + 1
        def change():
            global N
            while time.monotonic() < stop:
                N += 1
                c.items, C.extra = [[N]], [N]
                c.table[N % 9] = c.ordered[N % 9] = [N]
                c.members.add((N % 9,)), c.queue.append([N])
                if N % 50 == 0:
                    c.table.clear(), c.members.clear(), c.queue.clear(), gc.collect(0)
        def look():
            while time.monotonic() < stop:
                livescope.snapshot(c.method).is_current(), transform(c.method)
        threads = [threading.Thread(target=look if n % 4 else change) for n in range(16)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(livescope.snapshot(c.method).is_current())
    """
    assert run(tmp_path, text) == ["True"]


def test_a_snapshot_in_a_cycle_is_collected():
    def cycle():
        held = []
        fn = lambda x=held: held
        held.append(livescope.snapshot(fn, args={"x": held}, hashers={threading.Thread: fn}))
        held.append(livescope.cached(fn, hashers={threading.Thread: fn}))
        held[1](fn)
        return weakref.ref(fn)

    alive = cycle()
    gc.collect()
    assert alive() is None


def test_nothing_is_left_behind(load):
    module = load("""
        import datetime
        class C:
            def method(self, k: "int" = 1): return self.items, V
        V = [{1}, bytearray(1), datetime.date.min, C]
        def make(n): return lambda: (n, V)
    """)
    transform = livescope.cached(lambda fn, *args, **kwargs: 1, maxsize=None)

    def blocks_after(rounds):
        for n in range(rounds):
            receiver = module.C()
            receiver.items = [n, receiver]
            for target in receiver.method, module.make(n):
                livescope.snapshot(target).changes(), transform(target), transform(target, n, k=n)
        del receiver, target
        gc.collect()
        dead = sum(type(it) is weakref.ref and it() is None for it in gc.get_objects())
        return sys.getallocatedblocks(), (sys.getrefcount(module.V), dead)

    (blocks, references), after = blocks_after(500), blocks_after(500)
    assert after[0] - blocks < 250 and after[1] == references and transform.cache_info().currsize == 0


CALLING_IN_AGAIN = {
    "transform": "again = livescope.cached(lambda _: again(lambda: 1))",
    "hasher": "again = lambda _: livescope.fingerprint(lambda x=1j: 1, hashers={complex: again})",
    "layers": "again = id\nfor _ in range(2_000): again = livescope.cached(again)",
}


@pytest.mark.parametrize("case", CALLING_IN_AGAIN)
def test_recursion_ends_before_the_stack_does(tmp_path, case):
    text = """
        def main():
            try:
                again(lambda: 1)
            except RecursionError:
                print("refused")
        threading.stack_size(256 * 1024)
        threading.Thread(target=main).start()
    """
    assert run(tmp_path, CALLING_IN_AGAIN[case] + textwrap.dedent(text)) == ["refused"]


def test_a_chain_of_results_is_freed_on_a_small_stack(tmp_path):
    text = """
        def main():
            transform, fn = livescope.cached(lambda _: previous, maxsize=None, ignore=["previous"]), None
            for _ in range(20_000):
                previous, fn = fn, lambda: 1
                transform(fn)
            del previous, fn
            gc.collect()
            print(transform.cache_info().currsize)
        threading.stack_size(256 * 1024)
        threading.Thread(target=main).start()
    """
    assert run(tmp_path, text) == ["0"]


@pytest.mark.parametrize("name", ["argparse", "dataclasses", "enum", "json.decoder", "logging", "typing"])
@pytest.mark.filterwarnings("ignore:livescope cannot see")
def test_real_code_gives_one_fingerprint(name):
    module = importlib.import_module(name)
    kinds = type, types.FunctionType
    targets = [it for it in list(vars(module).values()) if isinstance(it, kinds) and it.__module__ == name]
    # Through `sys.modules`, some of them reach this test's own changing state.
    options = {"ignore": ["sys.modules"]}
    snapshots = [livescope.snapshot(target, **options) for target in targets]
    assert sum(len(snapshot.dependencies) for snapshot in snapshots) > 20
    assert any(not snapshot.opaque for snapshot in snapshots)
    for target in targets:
        snapshot = livescope.snapshot(target, **options)
        assert (snapshot.fingerprint == livescope.fingerprint(target, **options)) == (not snapshot.opaque)


# Each takes minutes, or all memory, if the cost is not linear.
LONG_FUNCTIONS = {
    "aliases that double": "MUL, SEED = [[1, 0], [0, 1]], 1\ndef f():\n a0 = SEED\n"
    + "".join(f" a{n + 1} = MUL[a{n}][a{n}]\n" for n in range(60))
    + " return a60\n",
    "chain of aliases": "class SEED: pass\nSEED.next = SEED\ndef f():\n a0 = SEED\n"
    + "".join(f" a{n + 1} = a{n}.next; g(a{n})\n" for n in range(5_000)),
    "stores": "c = type('C', (), {f'm{n}': n for n in range(10_000)})()\ndef f():\n"
    + "".join(f" c.a{n} = 1\n" for n in range(10_000)),
    "imports": "import json\nfor n in range(3_000): setattr(json, f'a{n}', n)\ndef f():\n"
    + "".join(f" from json import a{n} as m\n m.real\n" for n in range(3_000)),
}


@pytest.mark.parametrize("shape", LONG_FUNCTIONS)
def test_a_long_function_has_a_manifest_in_proportion(tmp_path, shape):
    text = LONG_FUNCTIONS[shape]
    (size,) = run(tmp_path, text + "print(len(livescope.snapshot(f).to_json()))")
    assert int(size) < 30 * len(text)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX signals")
@pytest.mark.parametrize("value", ["[0] * 2_000_000", "set(range(500_000))", "[[] for _ in range(200_000)]"])
def test_signals_are_handled_inside_one_container(tmp_path, value):
    text = f"""
        V, handled = {value}, []
        signal.signal(signal.SIGALRM, lambda *_: handled.append(1))
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        livescope.fingerprint(lambda: V)
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(handled))
    """
    assert int(run(tmp_path, text)[0]) > 5
