"""A hit of `Memory` gives what a run would: its files, generators, arguments, helpers and workers."""

import asyncio
import collections
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
import types
import warnings
from pathlib import Path

import joblib
import numpy as np
import pytest
from livescope.integrations.joblib import Memory

FIXTURE = Path(__file__).parent / "fixtures/memory-0.2"


@pytest.fixture
def memory(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("a.txt").write_text("1")
    return Memory("../store", verbose=0)


@pytest.fixture
def runs(capsys):
    """How often a function has printed "ran" since this was last asked."""
    return lambda: capsys.readouterr().out.count("ran\n")


@pytest.fixture
def cached(load, memory):
    """Caches a function with these parameters and this one-line body."""

    def cached(parameters, body, setup="", **options):
        head = "import functools, os, random, subprocess, numpy as np\nfrom pathlib import Path\n"
        module = load(f"{head}{setup}\ndef f({parameters}):\n    print('ran')\n    {body}\n")
        function = memory.cache(module.f, **options)
        function.module = module
        return function

    return cached


READ = "return Path('a.txt').read_text()"


def test_an_edited_file_misses_and_going_back_hits(cached, runs):
    f = cached("", READ)
    assert f.explain() == ["no result is stored for these arguments"]
    reference = f.call_and_shelve()
    assert (f(), runs(), f.explain()) == ("1", 1, [])
    Path("a.txt").write_text("2")
    assert (f.explain(), runs()) == (["a.txt: content changed"], 0)
    assert (f(), runs(), reference.get()) == ("2", 1, "1")
    Path("a.txt").write_text("1")
    assert (f(), runs()) == ("1", 0)


def test_a_coroutine_is_observed_across_awaits(load, memory):
    f = memory.cache(
        load(f"from pathlib import Path\nimport asyncio\nasync def f():\n await asyncio.sleep(0)\n {READ}").f
    )
    assert asyncio.run(f()) == "1" and f.check_call_in_cache()
    Path("a.txt").write_text("2")
    assert asyncio.run(f()) == "2"


def test_a_caller_inherits_from_a_callee_that_hits(cached, memory, runs):
    inner = cached("", "np.random.rand(); " + READ)
    outer = cached("", "return inner() * 2", "inner = None")
    outer.module.inner = inner
    for function in inner, outer, outer:
        np.random.seed(1)
        function()
    assert runs() == 2 and not outer.check_call_in_cache()
    np.random.seed(1)
    Path("a.txt").write_text("2")
    assert outer() == "22"


def test_explain_compares_with_the_same_arguments(cached):
    f = cached("rows", "return len(rows) * RATE", "RATE = 1")
    f([1])
    f.module.RATE = 2
    f([2])
    assert f.explain([1]) == ["RATE: 1 -> 2 (read by f)"]


def test_a_program_is_not_stored_until_it_is_trusted(cached, runs):
    body = "return subprocess.check_output(['cat', 'a.txt'])"
    f = cached("", body)
    with pytest.warns(RuntimeWarning, match=r'starts a program \(at .*:6\).*trust=\["processes"\]') as caught:
        assert (f(), f.call_and_shelve().get(), runs()) == (b"1", b"1", 2)
    assert [warning.filename for warning in caught] == [__file__]
    for options in {"trust": ["processes"]}, {"cache_validation_callback": joblib.expires_after(days=1)}:
        trusting = cached("", body, **options)
        assert trusting() == b"1" and trusting.check_call_in_cache()
    assert not f.check_call_in_cache()


def test_trusted_files_are_not_checked_and_serve_nobody_else(cached):
    f = cached("", READ, trust=["files"])
    f()
    Path("a.txt").write_text("2")
    assert (f(), cached("", READ)()) == ("1", "2")
    with pytest.raises(ValueError, match="'netwrok'"):
        Memory(None, trust=["netwrok"])
    with pytest.raises(TypeError, match="not one string"):
        Memory(None).cache(trust="network")


@pytest.mark.parametrize(
    ("setup", "seed", "draw"),
    [
        ("", "random.seed(SEED)", "random.random()"),
        ("", "np.random.seed(SEED)", "np.random.randn()"),
        ("G = None", "G = np.random.default_rng(SEED)", "G.random()"),
        ("G = None", "G = np.random.RandomState(SEED)", "G.randn()"),
        ("G = None", "G = [random.Random(SEED), random.Random(SEED)]", "G[1].gauss()"),
    ],
)
def test_a_hit_moves_a_seeded_generator_on(cached, runs, setup, seed, draw):
    f = cached("", f"return {draw}", setup)

    def draws(function, number):
        exec(seed.replace("SEED", str(number)), vars(f.module))
        return [function(), function(), eval(draw, vars(f.module))]

    expected = [draws(f.func, number) for number in (1, 2)]
    runs()
    assert [draws(f, number) for number in (1, 2, 1, 2)] == expected * 2 and runs() == 4


@pytest.mark.parametrize("name", ["random", "np.random"])
@pytest.mark.parametrize(("first", "count"), [("0", 1), ("draw()", 2)])
def test_a_run_that_seeds_first_does_not_depend_on_the_state(cached, runs, name, first, count):
    f = cached("", f"return {first}, seed(0), draw()", f"seed, draw = {name}.seed, {name}.random")
    after = []
    for number in 1, 2:
        f.module.seed(number)
        f()
        after.append(f.module.draw())
    assert after[0] == after[1] and runs() == count


def test_any_sample_will_do_until_numpy_is_seeded_or_given_a_state(run, tmp_path):
    done = run("""
        import numpy as np
        from livescope.integrations.joblib import Memory
        f = Memory("store", verbose=0).cache(lambda: np.random.rand(2000).sum())
        f(), np.random.rand(5000)
        print(f.check_call_in_cache())
        np.random.set_state(np.random.RandomState(1).get_state())
        print(f.check_call_in_cache())
    """)
    assert done.stdout.split() == ["True", "False"], done.stderr


class Slotted:
    __slots__ = ("a", "b")


def slotted():
    value = Slotted()
    value.a = [1]
    return value


@pytest.mark.parametrize(
    ("make", "body"),
    [
        (lambda: [[2], [1]], "x.sort(); x[0].append(x[1])"),
        (lambda: {"a": [1], "b": {2}}, "x['b'].add(3); x['c'] = x.pop('a')"),
        (lambda: (bytearray(b"a"), collections.deque([1])), "x[0].append(0); x[1].appendleft(2)"),
        (lambda: collections.OrderedDict(a=1, b=2), "x.move_to_end('a')"),
        (lambda: collections.Counter("aa"), "x.update('ab')"),
        (lambda: types.SimpleNamespace(w=np.zeros(3)), "x.w[1:] += 1; x.fitted = True; return x"),
        (slotted, "x.b = x.a; del x.a"),
        (lambda: [1], "return x"),
    ],
)
def test_a_hit_changes_an_argument_as_the_run_did(cached, runs, make, body):
    f = cached("x", body)

    def outcome(function):
        value = make()
        held = list(value) if isinstance(value, list) else []
        return function(value) is value, pickle.dumps((value, held))

    assert outcome(f.func) == outcome(f) == outcome(f) and runs() == 2


@pytest.mark.parametrize(
    ("make", "body"),
    [(lambda: np.zeros(2), "x.resize(3, refcheck=False)"), (lambda: iter([1, 2]), "next(x)")],
)
def test_a_change_that_a_hit_cannot_make_is_not_stored(cached, make, body):
    f = cached("x", body)
    with pytest.warns(RuntimeWarning, match="a hit could not do the same"):
        f(make())
    assert not f.check_call_in_cache(make())


def test_a_value_that_another_thread_changes_is_not_stored(cached):
    f = cached("turn", "turn.wait(), turn.wait(); return RATE", "RATE = 1", ignore=["turn"])
    turn = threading.Barrier(2)
    thread = threading.Thread(target=lambda: (turn.wait(), setattr(f.module, "RATE", 2), turn.wait()))
    thread.start()
    with pytest.warns(RuntimeWarning, match="RATE changed during the run"):
        f(turn)
    thread.join()
    f.module.RATE = 1
    assert not f.check_call_in_cache(turn)


HELPER = "RATE = 1\nhelper = functools.cache(lambda: RATE * int(Path('a.txt').read_text()))"


@pytest.mark.parametrize("change", [lambda m: setattr(m, "RATE", 2), lambda m: Path("a.txt").write_text("2")])
def test_a_helper_that_remembers_passes_on_what_it_read_until_that_changes(cached, change):
    f = cached("n", "return n * helper()", HELPER)
    assert (f(1), f(2), f.check_call_in_cache(2)) == (1, 2, True)
    change(f.module)
    with pytest.warns(RuntimeWarning, match="remembers results"):
        f(2)
    f.module.helper.cache_clear()
    assert f(2) == 4 and f.check_call_in_cache(2)


def test_a_helpers_result_that_was_changed_in_place(cached, runs):
    setup = "settings = functools.cache(lambda: {'n': 1})"
    f = cached("", "return settings()['n']", setup)
    assert (f(), f(), runs()) == (1, 1, 1)
    f.module.settings()["n"] = 2
    assert (f(), f(), runs()) == (2, 2, 1)
    # As in a new process, where the change comes before the first call.
    assert cached("", "return settings()['n']", f"{setup}\nsettings()['n'] = 3")() == 3


def test_a_helpers_result_that_a_cached_step_changes(load, memory):
    program = """
        import functools
        rows = functools.cache(lambda: [2, 1])
        def least(): found = rows(); found.sort(); return found[0]
        def first(): return rows()[0]
    """
    m = load(program)
    assert (memory.cache(m.least)(), memory.cache(m.first)()) == (1, 1)
    assert memory.cache(load(program).first)() == 2


def test_a_helpers_changed_result_is_keyed_with_its_arguments(cached):
    setup = "options = functools.lru_cache(4)(lambda name: {{'n': 1}})\noptions({!r})['n'] = 5".format
    assert [cached("", "return options('a')['n']", setup(name))() for name in "ab"] == [5, 1]


def test_a_helpers_result_with_a_memo_of_its_own_settles(cached, runs):
    setup = (
        "class Encoder:\n def __init__(self): self.memo = {}\nencoder = functools.cache(lambda: Encoder())"
    )
    f = cached("n", "return encoder().memo.setdefault(n, 2 * n)", setup)
    assert [f(n) for n in (1, 2, 3) * 2] == [2, 4, 6] * 2 and runs()
    assert [f(n) for n in (1, 2, 3)] == [2, 4, 6] and not runs()


def test_a_helper_that_is_first_to_import_its_library(cached, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    f = cached(
        "n",
        "return n * hue()",
        "@functools.cache\ndef hue(): import colorsys; return colorsys.rgb_to_hsv(0, 1, 1)[0]",
    )
    assert (f(2), f(4), f.check_call_in_cache(4)) == (1, 2, True)


def test_the_warning_of_a_blind_call_names_the_callers_file(cached):
    with pytest.warns(RuntimeWarning, match="cannot see") as warned:
        cached("", "return next(G)", "G = (n for n in range(9))")()
    assert [it.filename for it in warned] == [__file__]


def test_a_helper_that_reads_nothing_may_be_filled_beforehand(cached):
    f = cached(
        "",
        "return fib(9)",
        "@functools.cache\ndef fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(5)",
    )
    assert f() == 34 and f.check_call_in_cache()


def test_scalars_that_compare_equal_or_run_together_are_told_apart(cached):
    f = cached("*rest", "return repr(rest)")
    calls = [
        (1,),
        (1.0,),
        (True,),
        (0.0,),
        (-0.0,),
        (None,),
        ("a", "b"),
        ("ab",),
        (b"ab",),
        ((1,),),
        (2**64,),
        ("\udc80",),
    ]
    assert [f(*call) for call in calls] == [repr(call) for call in calls]


def test_a_module_that_is_imported_by_a_computed_name(load, cached):
    plugin = load("RATE = 1")
    f = cached("name", "return importlib.import_module(name).RATE", "import importlib")
    assert f(plugin.__name__) == 1 and f.check_call_in_cache(plugin.__name__)
    plugin.RATE = 2
    assert f(plugin.__name__) == 2


def test_a_generator_that_is_an_argument_moves_on(cached, runs):
    f = cached("options", "return options['rng'].random()")

    def draws(function):
        options = {"rng": np.random.default_rng(1)}
        return function(options), function(options), options["rng"].random()

    assert draws(f.func) == draws(f) == draws(f) and runs() == 4


def test_a_blind_call_runs_and_stores_nothing(cached):
    f = cached("rows", "return sum(rows)")
    with pytest.warns(RuntimeWarning, match="rows") as caught:
        assert [f(n for n in range(count)) for count in (3, 4)] == [3, 6]
    assert len(caught) == 1 and not list(Path("../store").rglob("output.pkl"))


def test_ignore_of_a_memory_keeps_parameters_and_reports_what_it_does_not_find(load, tmp_path):
    m = load("ELSEWHERE = 1\ndef f(level, rows=()): return level, rows")
    f = Memory(tmp_path, verbose=0, ignore=["level", "rows", "ELSEWHERE"]).cache(m.f)
    with pytest.warns(RuntimeWarning, match="matches nothing") as caught:
        assert [f(1), f(2), f(2, [1]), f(2, [2])] == [(1, ()), (2, ()), (2, [1]), (2, [2])]
    assert len(caught) == 2


@pytest.mark.parametrize("setup", ["", "@lambda g: functools.wraps(g)(lambda *args: g(*args))"])
@pytest.mark.parametrize("argument", [0, [0]])
def test_the_default_of_an_ignored_parameter_does_not_count(cached, setup, argument):
    cached("n, jobs=1", "return n", setup, ignore=["jobs"])(argument)
    assert cached("n, jobs=8", "return n", setup, ignore=["jobs"]).check_call_in_cache(argument)


def test_a_large_global_array_is_checked_without_a_warning(cached):
    f = cached("n", "return TABLE[n]", "TABLE = np.zeros(5_000_000)")
    with warnings.catch_warnings(action="error"):
        assert [f(0), f(0), f(0)] == [0] * 3
        f.module.TABLE[0] = 1
        assert f(0) == 1


def test_a_pool_that_is_older_than_the_call_is_untracked(cached):
    f = cached(
        "", "return bool(POOL)", "import concurrent.futures as futures\nPOOL = futures.ProcessPoolExecutor(1)"
    )
    with pytest.warns(RuntimeWarning, match="pool of processes"):
        f()
    f.module.POOL.shutdown()


def test_a_method(load, memory, runs):
    m = load("class Report:\n    def total(self, k):\n        print('ran')\n        return self.n * k")
    m.Report.total = memory.cache(m.Report.total)
    one, other = m.Report(), m.Report()
    one.n, other.n = 1, 2
    assert (one.total(3), other.total(3), m.Report.total(one, 3), one.total.explain(3), runs()) == (
        3,
        6,
        3,
        [],
        2,
    )


def test_equal_classes_of_two_modules_get_their_own_instances(load, cached):
    classes = [load("class Point: pass").Point for _ in range(2)]
    f = cached("cls", "return [cls()]")
    assert [type(f(cls)[0]) for cls in classes * 2] == classes * 2


def test_clear_leaves_a_namesake_of_another_file(cached):
    one, other = cached("", "return 1"), cached("", "return 2")
    one(), other(), one.clear()
    assert (one.check_call_in_cache(), other.check_call_in_cache()) == (False, True)


@pytest.mark.parametrize("file", ["output.pkl", "entry.bin", "changes.pkl"])
@pytest.mark.parametrize("is_removed", [False, True])
def test_one_wrong_byte_or_a_missing_file_is_a_miss(cached, runs, file, is_removed):
    f = cached("rows", "rows.append(1); return 'balance 1000'")
    f([])
    (path,) = Path("../store").rglob(file)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.unlink() if is_removed else path.write_bytes(data)
    assert f.explain([]) == ["the stored entry is damaged"]
    assert (f([]), f([]), runs()) == ("balance 1000", "balance 1000", 2)


def command(*arguments):
    return subprocess.check_output([sys.executable, "-m", "livescope", "cache", *arguments], text=True)


def test_a_store_of_0_2_stays_whole_until_it_is_pruned(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURE, tmp_path / "copy"))
    files = {path: path.read_bytes() for path in Path("store").rglob("*.*") if path.is_file()}
    reference = pickle.loads(Path("reference.pickle").read_bytes())
    exec("def square(n):\n    return {'square': n * n}", module := {"__name__": "shelf"})
    square = Memory("store", verbose=0).cache(module["square"])
    assert not square.check_call_in_cache(12)
    assert square(12) == reference.get() == {"square": 144}
    assert {path: path.read_bytes() for path in files} == files
    assert command("store", "--prune").startswith("removed 1 entry") and square.check_call_in_cache(12)
    with pytest.raises(KeyError):
        reference.get()


def test_the_command_lists_and_prunes_what_was_replaced(cached):
    f, plain = cached("n", READ), joblib.Memory("../store", verbose=0).cache(abs)
    f(1), f(2), plain(1)
    Path("a.txt").write_text("2")
    f(1)
    (listed,) = map(json.loads, command("../store", "--json").splitlines())
    assert (listed["function"], listed["source"]) == ("f", f.module.__file__)
    assert (listed["entries"], listed["obsolete"]) == (3, 1)
    assert command("../store", "--prune").splitlines()[2].split()[:3] == ["f", "2", "0"]
    assert f.check_call_in_cache(1) and plain.check_call_in_cache(1)


WORKERS = """
    import importlib, os, pathlib, warnings, joblib, helpers
    from livescope.integrations.joblib import Memory
    @Memory("store", verbose=0).cache
    def total(n):
        return sum(joblib.Parallel(2)(joblib.delayed(helpers.f)() for _ in range(n)))
    def show(n):
        with warnings.catch_warnings(record=True, action="always") as caught:
            print(total(n), total.check_call_in_cache(n), *{"other code" in str(it.message) for it in caught})
    show(20)
    pathlib.Path("a.txt").write_text("2")
    show(20)
    pathlib.Path("helpers.py").write_text("def f(): return 100")
    importlib.reload(helpers)
    show(20)
"""


def test_workers_report_their_files_and_their_code(run):
    helpers = "import pathlib\ndef f(): return int(pathlib.Path('a.txt').read_text())"
    done = run(WORKERS, {"helpers.py": helpers, "a.txt": "1"})
    lines = [line.split() for line in done.stdout.splitlines()]
    assert [lines[0], lines[1], lines[2][1:]] == [["20", "True"], ["40", "True"], ["False", "True"]], (
        done.stderr
    )


def test_processes_that_share_a_store_and_are_killed_leave_only_whole_entries(tmp_path):
    script = """if True:
        import itertools, sys
        from livescope.integrations.joblib import Memory
        f = Memory(sys.argv[1], verbose=0).cache(lambda n: [n] * 2000)
        if len(sys.argv) > 2:
            sys.exit(any(f(n) != [n] * 2000 for n in range(5)))
        for turn in itertools.count():
            assert (f(turn % 5), f.call(turn % 5)[0]) == ([turn % 5] * 2000,) * 2
            turn == 20 and print(flush=True)
    """
    arguments = [sys.executable, "-c", script, str(tmp_path)]
    writers = [subprocess.Popen(arguments, stdout=subprocess.PIPE) for _ in range(3)]
    for writer in writers:
        assert writer.stdout.readline()
    for writer in writers:
        writer.kill()
        writer.communicate()
    for entry in tmp_path.glob("joblib/*/*/key-*/*"):
        assert entry.suffix == ".partial" or len(os.listdir(entry)) == 4
    assert subprocess.run([*arguments, "check"], check=False).returncode == 0


def test_without_native_hooks_opened_files_and_paths_in_the_key_count(run):
    script = """
        import os, pathlib
        from livescope.integrations.joblib import Memory
        DATA = {"table": "b.txt"}
        @Memory("store", verbose=0).cache
        def f(path): return open("a" + ".txt").read(), len(DATA), os.listdir("in")
        for name in "a.txt", "b.txt", "c.txt", "in/e.txt", "d.txt":
            f("c.txt")
            pathlib.Path(name).write_text("2")
            print(f.check_call_in_cache("c.txt"))
    """
    files = dict.fromkeys(["a.txt", "b.txt", "c.txt", "d.txt", "in/x"], "1")
    done = run(script, files, LIVESCOPE_NO_NATIVE_HOOKS="1")
    assert done.stdout.split() == ["False"] * 4 + ["True"], done.stderr


def test_a_script_that_is_run_and_then_imported_hits(run):
    script = """
        from livescope.integrations.joblib import Memory
        @Memory("store", verbose=0).cache
        def f(): print("ran")
        f()
        import main
    """
    assert run(script).stdout == "ran\n"
