"""Threads, re-entry, collections, forks and exit. Each runs in a process of its own, as it may crash or hang."""

import os
import subprocess
import sys
import sysconfig
import textwrap

import pytest

PRELUDE = """\
import faulthandler, functools, gc, os, sys, threading, types, weakref
import livescope
from livescope import cache, decorator, inspect, namespace, resolve

faulthandler.dump_traceback_later(100, exit=True)


def together(*jobs):
    barrier, errors = threading.Barrier(len(jobs)), []

    def run(job):
        barrier.wait()
        try:
            job()
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=run, args=[job]) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]

"""


@pytest.fixture
def run(tmp_path):
    """Runs a script, which must end quietly, and gives what it printed."""

    def run(script):
        path = tmp_path / "script.py"
        path.write_text(PRELUDE + textwrap.dedent(script) + "print('done')\n")
        command = [sys.executable, "-X", "dev", "-W", "ignore::DeprecationWarning", str(path)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        assert (result.returncode, result.stderr) == (0, "")
        assert "done\n" in result.stdout
        return result.stdout

    return run


def test_threads_resolve_and_bind_while_others_mutate(run):
    run("""
        sys.setswitchinterval(1e-5)

        class Settings:
            level = 0

        cfg, TABLE, ROWS, SCALE = Settings(), {"k": 0, 1: 0}, [0], 0

        def make(offset):
            def kernel(x: Settings, y=0, *, z=0):
                return cfg.level, cfg.own, TABLE["k"], TABLE[1], ROWS[0], SCALE, offset, x.level
            return kernel

        kernel, shared = make(0), cache.CodeObjectCache()
        cell = kernel.__closure__[0]

        def read():
            for _ in range(150):
                found = resolve(kernel)
                for name in ["cfg.level", "TABLE['k']", "SCALE", "offset", "x.level"]:
                    assert type(found[name]) is int, name
                assert {it.reason for it in found.references} <= {None, "argument", "no_attribute", "no_item"}
                assert found.source.startswith("    def kernel(")
            assert found.tree.name == "kernel"

        def bind():
            for _ in range(300):
                bound = inspect.bind(kernel, "x")
                assert [type(bound[name]) for name in "xyz"] == [str, int, int]
                assert inspect.getfullargspec(kernel).args == ["x", "y"]
                assert shared[kernel].setdefault("key", 7) == 7
                assert type(namespace.ClosureNamespace(kernel)["offset"]) is int

        def mutate_values():
            global SCALE
            for n in range(1000, 3000):
                Settings.level = SCALE = cell.cell_contents = TABLE["k"] = cfg.own = n
                TABLE[n], TABLE[1], ROWS[:] = n, n, [n] * (n % 3)
                TABLE.pop(n - 5, None), TABLE.pop(1, None), vars(cfg).pop("own", None)

        def mutate_function():
            for n in range(1000, 1050):
                kernel.__defaults__, kernel.__kwdefaults__ = (n - n,), {"z": n - n}
                kernel.__code__ = kernel.__code__.replace()
                kernel.tag = n
                gc.collect(0)

        together(*[read] * 7, *[bind] * 5, *[mutate_values] * 3, mutate_function)
    """)


def test_threads_analyse_new_files_together(run):
    run("""
        import importlib, pathlib
        for n in range(8):
            pathlib.Path(__file__).with_name(f"made{n}.py").write_text(f"N = {n}\\ndef f():\\n    return N + {n}\\n")
        importlib.invalidate_caches()
        modules = [importlib.import_module(f"made{n}") for n in range(8)]

        def read():
            for n, module in enumerate(modules):
                found = resolve(module.f)
                assert (found["N"], found.source) == (n, f"def f():\\n    return N + {n}\\n")

        together(*[read] * 16)
    """)


def test_user_code_may_resolve_again_and_collect(run):
    run("""
        class Lazy:
            depth = 0

            def __getattr__(self, name):
                Lazy.depth += 1
                gc.collect()
                return resolve(kernel)["lazy.member"] + 1 if Lazy.depth < 5 else 0

        class Endless:
            def __getattr__(self, name):
                return resolve(forever)["endless.member"]

        lazy, endless = Lazy(), Endless()

        def kernel():
            return lazy.member

        def forever():
            return endless.member

        assert resolve(kernel)["lazy.member"] == 4
        sys.setrecursionlimit(200)
        assert resolve(forever).references[1].reason == "raised"
    """)


@pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="there, a low threshold forces no collection"
)
def test_the_collector_may_call_in_at_any_allocation(run):
    run("""
        def kernel(x: int, y=1):
            return os.sep, x.real

        def use():
            assert resolve(functools.partial(kernel, y=2)).tree.name == "kernel"
            assert inspect.getargspec(kernel).args == ["x", "y"] and inspect.isfunction(kernel)
            assert inspect.getfullargspec(kernel).defaults == (1,)

        calls = []

        def on_collection(phase, info):
            # A collection may start inside an import, and then a module is only half there.
            if phase == "stop" and len(calls) < 200 and sys._getframe(1).f_code.co_filename == __file__:
                calls.append(phase)
                use()

        gc.callbacks.append(on_collection)
        gc.set_threshold(1)
        use()
        gc.callbacks.remove(on_collection)
        assert calls
    """)


def test_an_import_hook_may_call_in(run):
    run("""
        import builtins

        def kernel(x):
            return os.sep

        def use():
            assert resolve(functools.partial(kernel, 1)).tree.name == "kernel"
            assert inspect.getargspec(kernel).args == ["x"] and inspect.isfunction(kernel)

        standard, seen = builtins.__import__, set()

        def hook(name, *args, **kwargs):
            module = standard(name, *args, **kwargs)
            if name not in seen and sys._getframe(1).f_code is use.__code__:
                seen.add(name)
                use()
            return module

        builtins.__import__ = hook
        use()
        assert seen
    """)


def test_containers_and_code_change_during_a_look_up(run):
    run("""
        class Vandal:
            def __getattr__(self, name):
                TABLE.clear(), ROWS.clear(), given.clear()
                del globals()["vandal"], Vandal.__getattr__
                kernel.__code__ = (lambda x: 0).__code__
                gc.collect()
                return 0

        vandal, TABLE, ROWS, given = Vandal(), {0: [1], "k": [2]}, [[3]], {"x": [4]}

        def kernel(x):
            return TABLE["k"], TABLE[vandal.key], ROWS[vandal.key], vandal.other, x[0]

        found = resolve(kernel, args=given)
        assert (found["TABLE['k']"], found["x[0]"]) == ([2], 4)
        assert [it.reason for it in found.references if it.reason] == ["no_item", "no_item", "no_attribute"]
    """)


def test_a_finaliser_may_use_the_cache_that_drops_it(run):
    run("""
        shared, finalised = cache.UnboundInstanceCache(), []

        class Result:
            def __del__(self):
                shared[lambda: 0]["other"] = resolve(eval("lambda: os.sep"))
                gc.collect()
                finalised.append(True)

        for _ in range(5):
            shared[lambda: 0]["key"] = Result()
        gc.collect()
        assert (len(finalised), len(shared)) == (5, 0)
    """)


@pytest.mark.parametrize(
    "call",
    [
        "resolve(kernel)['proxy.x']",
        "inspect.getfullargspec(proxy)",
        "inspect.bind(proxy)",
        "cache.CodeObjectCache()[proxy]",
    ],
)
def test_calling_in_without_end_does_not_overflow_the_stack(run, call):
    run(f"""
        depths = []

        class Proxy:
            def __call__(self):
                pass

            def __getattr__(self, name):
                depths.append(name)
                return {call}

        proxy = Proxy()

        def kernel():
            return proxy.x

        def recurse():
            try:
                proxy.x
            except (RecursionError, KeyError):
                depths.append("refused")

        threading.stack_size(256 << 10)
        together(recurse)
        assert len(depths) > 3 and depths[-1] == "refused", depths
    """)


def test_a_long_chain_of_results_is_freed(run):
    run("""
        class Marker:
            pass

        def kernel(previous):
            return previous

        def build_and_drop():
            for wrap in [lambda it: it, lambda it: it.references[0]]:
                last = Marker()
                first = weakref.ref(last)
                for _ in range(20_000):
                    last = wrap(resolve(kernel, args={"previous": last}))
                del last
                gc.collect()
                assert first() is None

        threading.stack_size(256 << 10)
        together(build_and_drop)
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_makes_its_first_calls(run):
    run("""
        # Python itself cannot import, in the child, what another thread was importing at the fork.
        import ast, inspect as _, opcode, re, signal, time, tokenize, warnings

        def kernel(x: int, y=1):
            return os.sep, x.real

        def use():
            assert resolve(functools.partial(kernel, y=2)).source.startswith("def kernel")
            assert inspect.bind(kernel, 0) == {"x": 0, "y": 1}
            assert cache.CodeObjectCache()[kernel] == {}

        worker = threading.Thread(target=use)
        children = []
        sys.setswitchinterval(1e-6)
        worker.start()
        while worker.is_alive() and len(children) < 20:
            if (child := os.fork()) == 0:
                signal.alarm(30)
                use()
                os._exit(0)
            children.append(child)
            time.sleep(0)
        assert not any([os.waitpid(child, 0)[1] for child in children])
    """)


@pytest.mark.parametrize(
    "call",
    [
        "resolve(kernel).tree",
        "decorator.Decorator('wait', kernel)()",
        "namespace.ClassMemberNamespace(slow)['member']",
        "inspect.getcallargs(slow)",
        "livescope.cached(lambda fn: fn())(kernel)",
    ],
)
def test_exit_with_busy_daemon_threads(run, call):
    run(f"""
        import time

        class Slow:
            def __getattr__(self, name):
                started.set()
                while True:
                    time.sleep(0.001)

        class Late:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)

        slow, started, sys.late = Slow(), threading.Event(), Late()

        def kernel():
            return slow.member

        def spin():
            {call}

        threading.stack_size(256 << 10)
        for _ in range(4):
            threading.Thread(target=spin, daemon=True).start()
        started.wait()
    """)


def test_calls_from_exit_handlers_and_late_finalisers(run):
    printed = run("""
        import atexit

        def kernel(x=1):
            return len

        class Late:
            def __del__(self, resolve=resolve, bind=inspect.bind, write=os.write, target=kernel):
                write(1, b"late %d\\n" % bind(target)["x"])
                try:
                    assert resolve(target).has_source
                except ImportError as error:
                    assert "shutting down" in error.msg

        atexit.register(lambda: print("at exit", resolve(kernel)["len"].__name__))
        late = Late()
    """)
    assert sorted(printed.splitlines()) == ["at exit len", "done", "late 1"]
