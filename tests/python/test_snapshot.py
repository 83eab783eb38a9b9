"""The options of a snapshot, what it reports, and its manifest."""

import argparse
import copyreg
import importlib
import json
import mmap
import sys
from pathlib import Path

import livescope
import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:livescope cannot see")

FIXTURES = Path(__file__).parents[2] / "crates/snapshot/tests/fixtures"
MANIFESTS = Path(__file__).parents[2] / "crates/manifest/tests/fixtures"

KERNEL = """
    SHIFT, TOKEN, LOCK = 1, "swordfish", (n for n in ())
    def helper(x, k=2):
        return x * k + SHIFT
    def kernel(x):
        with LOCK:
            return helper(x) + len(TOKEN)
"""


def names(entries):
    return [entry.name for entry in entries]


def reading(value):
    return lambda: value


def test_dependencies_are_listed_nearest_first(load):
    snapshot = livescope.snapshot(load(KERNEL).kernel)
    assert [(d.name, d.owner, d.kind) for d in snapshot.dependencies] == [
        ("LOCK", "kernel", "global"),
        ("helper", "kernel", "global"),
        ("len", "kernel", "builtin"),
        ("TOKEN", "kernel", "global"),
        ("SHIFT", "helper", "global"),
        ("k", "helper", "default"),
    ]
    assert (snapshot.opaque, snapshot.unwatched) == (snapshot.dependencies[:1], [])
    assert snapshot.owners == ["kernel", "helper"]
    assert repr(snapshot.dependencies[4]) == "<Dependency SHIFT = 1 (global, in helper)>"
    assert repr(snapshot).endswith("6 dependencies, 1 opaque, 0 unwatched>")


@pytest.mark.parametrize(
    ("statement", "report"),
    [
        ("SHIFT = -0.0", "SHIFT: 1 -> -0.0 (read by helper)"),
        ("del SHIFT", "SHIFT: 1 -> <absent> (read by helper)"),
        ("helper.__defaults__ = (None,)", "k: 2 -> None (default in helper)"),
        ("helper.__defaults__ = None", "k: 2 -> <absent> (default in helper)"),
        ("helper = lambda x: TOKEN", "helper: <function helper> -> <function <lambda>> (read by kernel)"),
        ("len = abs", "len: <function len> -> <function abs> (read by kernel)"),
    ],
)
def test_only_what_itself_changed_is_reported(load, statement, report):
    module = load(KERNEL)
    snapshot = livescope.snapshot(module.kernel)
    exec(statement, vars(module))
    assert [str(change) for change in snapshot.changes()] == [report]
    assert livescope.diff(snapshot.to_json(), livescope.snapshot(module.kernel)) == snapshot.changes()


def test_an_edit_is_reported_once(load):
    def changed(old, new):
        first, second = load(KERNEL), load(KERNEL.replace(old, new))
        changes = livescope.diff(livescope.snapshot(first.kernel), livescope.snapshot(second.kernel))
        return [(change.name, change.owner) for change in changes]

    assert changed("+ SHIFT", "+ abs(x)") == [("helper", "kernel")]
    assert changed("len(TOKEN)", "SHIFT") == [("kernel", "kernel")]


def test_a_member_is_reported_by_its_class(load):
    module = load("class Op:\n    bias = 1\nOP = Op()\ndef f(): return OP\n")
    snapshot = livescope.snapshot(module.f)
    module.Op.bias = 2
    assert [str(change) for change in snapshot.changes()] == ["Op.bias: 1 -> 2 (member of Op)"]


def test_secrets_appear_only_as_digests(load):
    module = load("TOKEN, KEYS = 'swordfish', {'hunter': b'trustno'}\ndef f(): return TOKEN, KEYS\n")
    snapshot = livescope.snapshot(module.f)
    module.TOKEN, module.KEYS = "marlin", b"trustno"
    shown = snapshot.to_json() + repr(snapshot.changes()) + repr(snapshot.dependencies)
    assert names(snapshot.changes()) == ["TOKEN", "KEYS"]
    assert not any(secret in shown for secret in ["swordfish", "marlin", "hunter", "trustno"])


def test_a_version_1_manifest_still_opens():
    before, after = ((MANIFESTS / name).read_text() for name in ["before.json", "after.json"])
    assert [str(change) for change in livescope.diff(before, after)] == ["SHIFT: 1 -> 5 (read by helper)"]
    assert livescope.diff(before, b"\xef\xbb\xbf" + before.replace("\n", "\r\n").encode()) == []


def test_known_fingerprints_hold(load):
    """A failure here means that stored keys no longer match: restore the encoding, or change the prefix.

    After a change of prefix, copy what it prints on each Python into the file.
    """
    known = json.loads((FIXTURES / "fingerprints.json").read_text())
    module = load((FIXTURES / "known.py").read_bytes())
    found = {name: livescope.fingerprint(getattr(module, name)) for name in module.__all__}
    print(json.dumps(found, indent=2))
    assert found == known["{}.{}".format(*sys.version_info)]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "not valid JSON"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: "[]", "not a livescope manifest"),
        (lambda text: text.replace('"version":1', '"version":3'), "version 3, which is newer"),
        (lambda text: text.replace("ls1-", "ls1-0"), "damaged: fingerprint: not a digest"),
        (lambda text: text.replace('"enters":[1]', '"enters":[9]'), "damaged: `enters`"),
        (lambda text: text.replace("[4,6]", "[4,7]"), "damaged: `reads`"),
    ],
)
def test_a_bad_manifest_is_refused(damage, message):
    text = (MANIFESTS / "before.json").read_text()
    with pytest.raises(ValueError, match=message):
        livescope.diff(text, damage(text))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"args": {"y": 1}}, "'y' is not a parameter"),
        ({"args": [1]}, "args must be a mapping"),
        ({"ignore": "LOG"}, "list of names"),
        ({"follow": [1]}, "names of packages"),
        ({"hashers": {"int": id}}, "classes to functions"),
        ({"hashers": {int: 1}}, "'int' is not callable"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(TypeError, match=message):
        livescope.snapshot(lambda x: x, **options)


def test_arguments_count_whole_and_in_any_order():
    def function(a, b): ...

    table = [1]
    snapshot = livescope.snapshot(function, args={"a": table, "b": 2})
    assert snapshot.fingerprint == livescope.fingerprint(function, args={"b": 2, "a": [1]})
    assert snapshot.fingerprint != livescope.fingerprint(function, args={"a": 2, "b": [1]})
    table.append(2)
    assert not snapshot.is_current() and names(snapshot.changes()) == ["a"]


def test_a_private_parameter_goes_by_either_name():
    class K:
        def m(self, __x): ...  # noqa: PYI063

    written, stored = (livescope.fingerprint(K.m, args={name: 1}) for name in ("__x", "_K__x"))
    assert written == stored != livescope.fingerprint(K.m, args={"__x": 2})


def test_ignored_names_neither_count_nor_are_watched(load):
    module = load("""
        import types
        LOG, T, cfg = [], {"k": 1, "j": 1}, types.SimpleNamespace(debug=False, n=1)
        def f():
            import sys as heavy
            LOG.append(T["k"] + T["j"] + heavy.stdout.closed)
            return cfg.debug, cfg
    """)
    snapshot = livescope.snapshot(module.f, ignore=["LOG", "cfg.debug", 'T["k"]', "heavy"], strict=True)
    module.LOG, module.cfg.debug, module.T["k"] = None, True, 2
    assert snapshot.is_current() and snapshot.changes() == []
    module.cfg.n = module.T["j"] = 2
    assert not snapshot.is_current() and names(snapshot.changes()) == ["T['j']", "cfg"]


@pytest.mark.parametrize("expression", ["eval('1')", "exec('1')", "__import__('os')", "GENERATOR", "HOLDER"])
def test_what_cannot_be_seen_is_listed(load, expression):
    module = load(f"""
        import sys
        GENERATOR, HOLDER = (x for x in ()), [dict(given=sys.__stdin__)]
        def g(): return {expression}
        def f(): return g(), f
    """)
    name = expression.partition("(")[0]
    assert [(d.name, d.owner) for d in livescope.snapshot(module.f).opaque] == [(name, "g")]
    for take in livescope.snapshot, livescope.fingerprint:
        with pytest.raises(livescope.OpaqueDependency, match=name):
            take(module.f, strict=True)


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("import importlib; importlib.import_module(cls)", "importlib.import_module"),
        ("import importlib; importlib.__import__('os')", "importlib.__import__"),
        ("from importlib import import_module; import_module(cls)", "import_module"),
        ("import builtins; builtins.eval('1')", "builtins.eval"),
        ("cls.__subclasses__()", "f"),
        ("return cls(globals)", "globals"),
    ],
)
def test_what_reaches_unnamed_things_is_opaque(load, body, name):
    assert names(livescope.snapshot(load(f"def f(cls): {body}").f).opaque) == [name]


def test_a_failed_import_is_tried_again(load):
    f = load("def f():\n import written_later").f
    snapshot = livescope.snapshot(f)
    assert snapshot.is_current() and not snapshot.unwatched
    load("", name="written_later")
    del sys.modules["written_later"]
    assert not snapshot.is_current() and livescope.fingerprint(f) != snapshot.fingerprint


def test_no_property_or_hook_runs(load):
    module = load("""
        RAN = []
        class C:
            p = property(lambda self: RAN.append("p"))
            def __getattr__(self, name): RAN.append(name)
            def __eq__(self, other): RAN.append("eq")
            def __hash__(self): RAN.append("hash"); return 1
            def __repr__(self): RAN.append("repr")
            def __bool__(self): RAN.append("bool")
        c = C()
        T, S = {c: 1}, {c}
        def f(): return c.p, c.q, T[c], S
    """)
    module.RAN.clear()
    assert livescope.snapshot(module.f).is_current() and module.RAN == []


def test_a_hasher_supplies_the_value_and_says_what_to_watch():
    class Device:
        def __init__(self, jobs):
            self.options, self.jobs = {"fast": True}, jobs

    class Card(Device): ...

    card = Card(job for job in ())
    hashers = {Device: lambda device: device.options["fast"]}
    snapshot = livescope.snapshot(reading([card]), hashers=hashers, strict=True)
    card.jobs = card.options["other"] = None
    assert snapshot.is_current() and snapshot.changes() == []
    card.options["fast"] = False
    assert not snapshot.is_current() and snapshot.changes()


def test_a_hasher_may_give_its_own_class_or_raise():
    def take(value):
        return livescope.fingerprint(reading(value), hashers={float: lambda x: round(x, 1)})

    assert take([1.01]) == take([1.02]) != take([1.2])
    with pytest.raises(ZeroDivisionError):
        livescope.fingerprint(reading(0), hashers={int: lambda x: 1 / x})


def test_copyreg_is_asked(monkeypatch):
    generator = (x for x in ())
    monkeypatch.setitem(copyreg.dispatch_table, type(generator), lambda _: (int, ()))
    snapshot = livescope.snapshot(reading(generator))
    assert not snapshot.opaque and snapshot.is_current()


class Wrapper:
    def __init__(self, function):
        self.__wrapped__, self.options, self.compiled = function, {"fast": True}, {}


def test_a_wrapper_of_the_users_is_keyed_with_its_attributes(load):
    module = load(KERNEL)
    wrapper = Wrapper(module.helper)
    snapshot = livescope.snapshot(wrapper, strict=True)
    wrapper.options["fast"] = False
    assert not snapshot.is_current() and livescope.fingerprint(wrapper) != snapshot.fingerprint
    snapshot = livescope.snapshot(wrapper)
    module.SHIFT = 2
    assert not snapshot.is_current() and names(snapshot.changes()) == ["SHIFT"]


def test_a_librarys_unknown_wrapper_is_opaque(load):
    wrapper = argparse.Namespace(__wrapped__=load(KERNEL).helper)
    assert names(livescope.snapshot(reading(wrapper)).opaque) == ["value"]


def test_a_registered_wrapper_is_its_function_and_settings(load):
    class Jit(Wrapper): ...

    livescope.register(Jit, lambda jit: (jit.__wrapped__, dict(jit.options)))
    kernel = Jit(load(KERNEL).helper)
    snapshot = livescope.snapshot(reading(kernel), strict=True)
    kernel.compiled["cpu"] = sys.__stdout__
    assert snapshot.is_current() and snapshot.changes() == []
    kernel.options["fast"] = False
    assert not snapshot.is_current() and names(snapshot.changes()) == ["value"]


def test_arrays_are_keyed_and_guarded_by_content():
    grid = np.arange(24.0).reshape(2, 3, 4)
    arrays = [
        *(
            grid,
            grid + 1,
            grid.reshape(4, 6),
            grid.view("i8"),
            grid.astype(">f8"),
            grid.T,
            grid[:, ::-1],
            grid[..., ::2],
        ),
        *(
            grid[:0],
            np.array(1.0),
            np.float64(1),
            np.float32(1),
            grid.astype(complex),
            np.dtype("f4"),
            np.dtype("i4"),
        ),
        *(
            np.array([[1], "a"], object),
            np.array([[2], "a"], object),
            np.zeros(1, [("O", "i4")]),
            np.zeros(1, [("P", "i4")]),
        ),
        *(
            np.array([1], "M8[s]"),
            np.array([1], "M8[D]"),
            np.datetime64(1, "s"),
            np.datetime64(1, "D"),
            np.timedelta64(1, "s"),
        ),
        *(
            np.ma.array([1, 2], mask=[0, 1]),
            np.ma.array([1, 2], mask=[1, 0]),
            bytearray(b"a"),
            memoryview(b"a"),
        ),
        *(np.sin, np.cos, np.sum, np.random.rand, np.float32, np.linalg.norm),
    ]
    snapshots = [livescope.snapshot(reading(array)) for array in arrays]
    assert len({snapshot.fingerprint for snapshot in snapshots}) == len(arrays)
    assert not any(snapshot.opaque for snapshot in snapshots)
    for view in grid[:, ::-1], grid[..., ::2], np.broadcast_to(grid[0], grid.shape), arrays[15]:
        assert livescope.fingerprint(reading(view)) == livescope.fingerprint(reading(view.copy()))
    assert snapshots[0].is_current() and not snapshots[0].unwatched
    grid[1, 2, 3] = 0
    assert not snapshots[0].is_current() and names(snapshots[0].changes()) == ["value"]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays out the package `sample_lib` as an installer does, and gives a module that uses it."""
    sites = (tmp_path / f"site_{n}" for n in range(99))

    def forget():
        for name in "sample_lib", "sample_user":
            sys.modules.pop(name, None)

    def install(
        version="1.0",
        step=1,
        url=None,
        user="import sample_lib\ndef f(): return sample_lib.g(), sample_lib.FLAG",
    ):
        site = next(sites)
        record = site / f"other_name-{version}.dist-info"
        record.mkdir(parents=True)
        (site / "sample_lib.py").write_text(f"FLAG, STEP = True, {step}\ndef g(): return STEP\n")
        (site / "sample_user.py").write_text(user)
        (record / "METADATA").write_text(f"Name: Other_Name\nVersion: {version}\n")
        (record / "RECORD").write_text("sample_lib.py,,\n")
        if url:
            (record / "direct_url.json").write_text(json.dumps(url))
        forget()
        monkeypatch.syspath_prepend(site)
        return importlib.import_module("sample_user")

    yield install
    forget()


def test_a_distribution_counts_by_name_and_version(install):
    first = livescope.fingerprint(install().f)
    assert first == livescope.fingerprint(install(step=2).f) != livescope.fingerprint(install("1.1").f)
    user = install()
    snapshot = livescope.snapshot(user.f)
    user.sample_lib.FLAG = False
    assert not snapshot.is_current() and names(snapshot.changes()) == ["sample_lib.FLAG"]
    assert "STEP" in names(livescope.snapshot(user.f, follow=["sample_lib"]).dependencies)
    assert "STEP" in names(livescope.snapshot(user.sample_lib.g).dependencies)


@pytest.mark.parametrize("source", [{"dir_info": {"editable": True}}, {"dir_info": {}}, {"archive_info": {}}])
def test_a_local_install_is_user_code(install, source):
    assert "STEP" in names(
        livescope.snapshot(install(url={"url": "file:///project", **source}).f).dependencies
    )


def test_a_library_that_is_only_called_is_not_imported(install):
    text = "def f():\n import sample_lib\n return sample_lib.g()"
    user = install(user=text)
    first = livescope.fingerprint(user.f)
    assert "sample_lib" not in sys.modules
    user.f()
    assert first == livescope.fingerprint(user.f) != livescope.fingerprint(install("1.1", user=text).f)


def test_an_import_that_changes_what_was_already_seen(load, tmp_path, monkeypatch):
    module = load(
        "PLUGINS = []\ndef g():\n import sample_plugin\ndef f(): return PLUGINS, g()\n", name="sample_host"
    )
    (tmp_path / "sample_plugin.py").write_text("import sample_host\nsample_host.PLUGINS.append(1)\n")
    importlib.invalidate_caches()
    snapshot = livescope.snapshot(module.f)
    assert module.PLUGINS == [1] and snapshot.is_current() and snapshot.changes() == []
    del sys.modules["sample_plugin"]


def test_relative_imports(tmp_path, monkeypatch):
    package = tmp_path / "sample_package"
    package.mkdir()
    (package / "__init__.py").write_text(
        "def f():\n from . import a\n from .b import N\n from .. import c\n return a.N, N, c\n"
    )
    (package / "a.py").write_text("N = 1")
    (package / "b.py").write_text("raise RuntimeError")
    monkeypatch.syspath_prepend(tmp_path)
    manifest = json.loads(livescope.snapshot(importlib.import_module("sample_package").f).to_json())
    values = {row["name"]: row["value"] for row in manifest["dependencies"]}
    assert values == {"a.N": "1", "N": "<failed import>", "c": "<failed import>"}
    del sys.modules["sample_package"], sys.modules["sample_package.a"]


def test_a_librarys_callable_counts_whole_even_if_its_call_reads_nothing(install):
    library = install().sample_lib
    exec("class Kernel:\n def __call__(self): raise RuntimeError('launch it')", vars(library))
    first, second = library.Kernel(), library.Kernel()
    first.function, second.function = reading(1), reading(2)
    assert livescope.fingerprint(first) != livescope.fingerprint(second)


def test_whatever_is_listed_can_be_ignored_by_that_name(load):
    load("GUARD = (n for n in ())\n", name="sample_locks")
    module = load("""
        import sample_locks
        class Pool:
            lock = (n for n in ())
        POOL = Pool()
        def f(mutex=(n for n in ())): return POOL, sample_locks
    """)
    listed = names(livescope.snapshot(module.f).opaque)
    assert listed == ["mutex", "Pool.lock", "GUARD"]
    assert livescope.snapshot(module.f, ignore=listed, strict=True).is_current()


def test_an_alias_goes_by_what_it_stands_for(load):
    module = load("""
        import types
        cfg, other = (types.SimpleNamespace(N=1, M=1, T={"k": 1}) for _ in range(2))
        def f():
            n = cfg.N
            c = cfg
            t = c.T
            def g():
                c = other
                return c.M
            return n, c.M, t["k"], g
    """)
    assert names(livescope.snapshot(module.f).dependencies) == ["cfg.N", "c.M", "t['k']"]
    snapshot = livescope.snapshot(module.f, ignore=["cfg.M", "cfg.T['k']"])
    module.cfg.M = module.cfg.T["k"] = 2
    assert snapshot.is_current() and snapshot.changes() == []
    module.cfg.N = module.other.M = 2
    assert not snapshot.is_current() and names(snapshot.changes()) == ["cfg.N", "c.M"]


@pytest.mark.parametrize(
    "body", ["import sys; sys._getframe().f_globals", "g.__globals__['N']", "g.f_locals"]
)
def test_names_reached_through_frames_are_opaque(load, body):
    assert names(livescope.snapshot(load(f"def f(g): {body}").f).opaque) == ["f"]


@pytest.mark.parametrize("read", ["x.strides", "x.flags.c_contiguous", "x.base is None"])
def test_an_arrays_layout_counts_for_code_that_reads_it(load, read):
    view = np.arange(4)[::2]
    make = load(f"def make(x): return lambda: {read}").make
    assert make(view)() != make(view.copy())()
    assert livescope.fingerprint(make(view)) != livescope.fingerprint(make(view.copy()))


def test_the_cause_of_an_exception_counts_for_code_that_reads_it():
    error = ValueError()
    before = livescope.fingerprint(lambda: error.__cause__)
    error.__cause__ = KeyError()
    assert livescope.fingerprint(lambda: error.__cause__) != before


def test_a_buffer_that_is_not_the_whole_state_is_not_taken_for_it():
    with mmap.mmap(-1, 8) as memory:
        assert names(livescope.snapshot(reading(memory)).opaque) == ["value"]


LAZY_LOADER = """
    import importlib.util, sys
    spec = importlib.util.find_spec("mine")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    mine = sys.modules["mine"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(mine)
"""


@pytest.mark.parametrize("read", ["mine.g()", "getattr(mine, chr(103))()"])
def test_a_module_behind_a_lazy_loader_is_loaded(keyed, read):
    script = f"{LAZY_LOADER}    def f(): return {read}\n"
    first, second = (keyed(script, {"mine.py": f"def g(): return {n}"})["key"] for n in (1, 2))
    eager = keyed(f"import mine\ndef f(): return {read}\n", {"mine.py": "def g(): return 1"})["key"]
    assert eager == first != second


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
@pytest.mark.parametrize("read", ["pkg.sub.g()", "(lambda p: p.sub.g())(pkg)"])
def test_a_lazily_imported_submodule_is_loaded(keyed, read):
    def key(word, n):
        files = {"pkg/__init__.py": "", "pkg/sub.py": f"def g(): return {n}"}
        return keyed(f"{word}import pkg.sub\ndef f(): return {read}\n", files)["key"]

    assert key("", 1) == key("lazy ", 1) != key("lazy ", 2)


def test_a_module_whose_hook_is_a_librarys_is_opaque(load):
    load("import pkgutil\n__getattr__ = pkgutil.resolve_name", name="sample_hooked")
    f = load("import sample_hooked\ndef f(): return sample_hooked.colorsys").f
    assert names(livescope.snapshot(f).opaque) == ["sample_hooked"]


def test_a_private_name_is_ignored_as_it_is_written(load):
    module = load("class K:\n __n = 1\n def m(self, __k=1): return self.__n\nk = K()")
    assert livescope.snapshot(module.k.m, ignore=["self.__n", "__k"]).dependencies == []


def test_a_key_reads_no_source(run):
    script = """
        import sys, livescope, mine
        livescope.snapshot(lambda: 1)
        opened = []
        sys.addaudithook(lambda event, args: event in ("open", "compile") and opened.append(args))
        livescope.snapshot(mine.f).to_json()
        print(opened)
    """
    assert run(script, {"mine.py": "N = 1\ndef g(): return N\ndef f(): return g()"}).stdout == "[]\n"
