"""joblib's Memory with livescope's key."""

import asyncio
import functools
import pickle
import warnings

import joblib
import livescope
import numpy as np
import pytest
from livescope.integrations.joblib import Memory

PROGRAM = """
    import functools
    RATE, UNUSED, ROWS = 2, 0, (n for n in ())
    def scale(x): return x * RATE
    def work(x, shift=0, *rest, verbose=False, **more):
        print("computed")
        return scale(x) + shift
    async def wait(x): return work(x)
    def passing_on(fn):
        @functools.wraps(fn)
        def wrapper(*args, **kwargs): return fn(*args, **kwargs)
        return wrapper
    class Model:
        def __init__(self, gain): self.gain = gain
        def apply(self, x): return work(x) * self.gain
    def blind(): return bool(ROWS)
"""


@pytest.fixture
def m(load):
    return load(PROGRAM)


@pytest.fixture
def memory(tmp_path):
    return Memory(str(tmp_path / "store"), verbose=0)


@pytest.fixture
def computed(capsys):
    """How often `work` has run since this was last asked."""
    return lambda: capsys.readouterr().out.count("computed\n")


def test_it_hits_until_something_reached_changes_and_again_after_going_back(m, memory, computed):
    work = memory.cache(m.work)
    assert (work(1), work(x=1, shift=0), work(2), computed()) == (2, 2, 4, 2)
    m.UNUSED = 1
    assert (work(1), computed()) == (2, 0)
    m.RATE = 3
    assert (work(1), computed()) == (3, 1)
    m.RATE = 2
    assert (work(1), computed()) == (2, 0)


@pytest.mark.parametrize("is_decorated", [False, True])
def test_ignore_names_parameters_as_in_joblib(m, memory, computed, is_decorated):
    function = m.passing_on(m.work) if is_decorated else m.work
    work = memory.cache(ignore=["verbose", "*", "**"])(function)
    assert (work(1), work(1, 0, 5, verbose=True, other=1), work(1, 1), computed()) == (2, 2, 3, 2)
    with pytest.raises(ValueError, match="'typo' is not defined"):
        memory.cache(function, ignore=["typo"])(1)


def test_an_ignored_parameter_does_not_hide_a_global_of_its_name(load, memory):
    m = load("n = 1\ndef helper(): return n\ndef f(n): return helper()\n")
    f = memory.cache(m.f, ignore=["n"])
    assert f(0) == 1
    m.n = 2
    assert f(0) == 2


def test_shelving_checking_and_clearing(m, memory):
    work = memory.cache(m.work)
    assert not work.check_call_in_cache(1)
    assert pickle.loads(pickle.dumps(work.call_and_shelve(1))).get() == 2
    assert work.check_call_in_cache(1)
    for clear in work.clear, memory.clear, lambda warn: memory.reduce_size(items_limit=0):
        work(1)
        clear(warn=False)
        assert not work.check_call_in_cache(1)


def test_coroutines_methods_and_partials(m, memory, computed):
    wait = memory.cache(m.wait)
    assert (asyncio.run(wait(1)), asyncio.run(wait(1)), computed()) == (2, 2, 1)
    assert [memory.cache(m.Model(gain).apply)(1) for gain in (1, 5, 1)] == [2, 10, 2]
    assert computed() == 2
    assert [memory.cache(m.Model(gain).apply, ignore=["self"])(2) for gain in (1, 5)] == [4, 4]
    assert [memory.cache(functools.partial(m.work, shift=shift))(1) for shift in (1, 2, 1)] == [3, 4, 3]
    assert computed() == 3


def test_without_a_location_nothing_is_cached(m, computed):
    work = Memory(None).cache(m.work)
    assert (work(1), work(1), computed()) == (2, 2, 2)


def test_a_memory_map_is_keyed_by_its_contents(tmp_path, load):
    m = load("import numpy\ndef make(n, copy): return numpy.ones(n)\ndef total(a): return a.sum()\n")
    memory = Memory(str(tmp_path / "store"), mmap_mode="r", verbose=0, strict=True)
    make, total = memory.cache(m.make), memory.cache(m.total)
    assert isinstance(make(4, "first"), np.memmap) and total(make(4, "first")) == 4
    assert total.check_call_in_cache(make(4, "second")) and not total.check_call_in_cache(make(5, "first"))


NESTED = """
    import os
    from livescope.integrations.joblib import Memory
    memory, RATE = Memory(os.environ["STORE"], verbose=0), int(os.environ["RATE"])
    @memory.cache
    def inner(x): return x * RATE
    @memory.cache
    def outer(x):
        print("computed")
        return inner(x) + 1
    print(outer(1), outer(1))
"""


def test_a_cached_function_that_calls_another_has_one_key_in_every_process_and_folder(run, tmp_path):
    for rate, printed in ("2", "computed\n3 3\n"), ("2", "3 3\n"), ("3", "computed\n4 4\n"):
        done = run(NESTED, STORE=str(tmp_path / "store"), RATE=rate, PYTHONWARNINGS="error")
        assert done.stdout == printed, done.stderr


def test_a_miss_says_what_changed(m, tmp_path, capsys):
    work = Memory(str(tmp_path / "store")).cache(m.work)
    work(1)
    assert "Since" not in capsys.readouterr().out
    m.RATE = 3
    work(1)
    assert "RATE: 2 -> 3 (read by scale" in capsys.readouterr().out


def test_something_opaque_warns_once_by_name_unless_the_options_deal_with_it(m, memory, tmp_path):
    blind = memory.cache(m.blind)
    with pytest.warns(RuntimeWarning, match="ROWS") as caught:
        blind(), blind()
    assert len(caught) == 1
    folder = str(tmp_path / "other")
    with pytest.raises(livescope.OpaqueDependency, match="ROWS"):
        Memory(folder, verbose=0, strict=True).cache(m.blind)()
    for options in {"ignore": ["ROWS"]}, {"hashers": {type(m.ROWS): lambda _: 0}}:
        assert Memory(folder, verbose=0, strict=True, **options).cache(m.blind)()


@pytest.mark.parametrize("file", ["output.pkl", "metadata.json"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[: len(data) // 2], None])
def test_a_damaged_entry_is_computed_again(m, tmp_path, computed, file, damage):
    memory = Memory(str(tmp_path / "store"))
    work = memory.cache(m.work, cache_validation_callback=joblib.expires_after(days=1))
    work(1)
    for path in (tmp_path / "store").rglob(file):
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert (work(1), work(1), computed()) == (2, 2, 2)


WRITER = """
    import os
    from livescope.integrations.joblib import Memory
    class Fatal:
        def __reduce__(self):
            if os.path.exists(os.environ["STORE"] + ".die"): os._exit(9)
            return int, (7,)
    @Memory(os.environ["STORE"], verbose=0).cache
    def work(x): return [bytes(100_000), Fatal()] if x else 0
    work(0), work(1)
    print(work.check_call_in_cache(0), work(1)[1])
"""


def test_a_writer_that_is_killed_loses_nothing(run, tmp_path):
    store, switch = str(tmp_path / "store"), tmp_path / "store.die"
    switch.touch()
    assert run("import writer", {"writer.py": WRITER}, STORE=store).returncode == 9
    switch.unlink()
    assert run("import writer", {"writer.py": WRITER}, STORE=store).stdout == "True 7\n"


def test_writers_with_different_code_share_a_folder(load, tmp_path):
    modules = [load(PROGRAM.replace("x * RATE", f"x * {rate}")) for rate in (2, 3, 2, 3)]
    for module in modules:
        module.work.__module__ = "one_folder"
    functions = [Memory(str(tmp_path / "store"), verbose=0).cache(module.work) for module in modules]
    with warnings.catch_warnings(action="error"):
        calls = (joblib.delayed(work)(x) for x in range(20) for work in functions)
        results = joblib.Parallel(4, backend="threading")(calls)
    assert results == [x * rate for x in range(20) for rate in (2, 3, 2, 3)]
    assert all(work.check_call_in_cache(x) for x in range(20) for work in functions)


@pytest.mark.parametrize("host", ["joblib", "numba", "triton"])
def test_a_host_is_imported_only_by_its_integration_and_named_if_missing(run, host):
    done = run(f"""
        import sys, livescope, livescope.integrations
        assert "{host}" not in sys.modules
        class Absent:
            def find_spec(self, name, path, target=None):
                if name == "{host}": raise ModuleNotFoundError(name=name)
        sys.meta_path.insert(0, Absent())
        import livescope.integrations.{host}
    """)
    assert f"needs {host}: pip install 'livescope[{host}]'" in done.stderr


def test_a_joblib_with_other_hook_points_is_refused_by_version(run):
    done = run(
        "import joblib.memory as m\ndel m.MemorizedFunc._load_item\nimport livescope.integrations.joblib"
    )
    assert f"does not support joblib {joblib.__version__}: MemorizedFunc._load_item" in done.stderr
