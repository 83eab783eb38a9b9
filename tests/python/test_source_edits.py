"""Text is believed only if the code was compiled from it."""

import ast
import importlib
import importlib.machinery
import importlib.util
import linecache
import os
import pathlib
import py_compile
import subprocess
import sys
import textwrap
import time
import types

import livescope
import pytest
from livescope import SourceChanged, SourceUnavailable
from livescope.inspect import getsource

ORIGINAL = "def f(a, b=1):\n    return [N + 5.0 for _ in a]\n"
EDITS = [
    ORIGINAL.replace("+", "-"),
    ORIGINAL.replace("5.0", "6.0"),
    ORIGINAL.replace("N", "M"),
    ORIGINAL.replace("b=1", "b=2"),
    ORIGINAL.replace("b=1", "c=1"),
    ORIGINAL.replace("def f", "def g"),
    ORIGINAL.replace("]", ""),
    "\n" + ORIGINAL,
    "",
]
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs the interpreter's start time")


def edit(module, text):
    pathlib.Path(module.__file__).write_text(text)


@pytest.mark.parametrize("edited", EDITS)
def test_an_edit_before_the_first_read(load, edited):
    module = load(ORIGINAL)
    edit(module, edited)
    for subject in (module.f, module):
        with pytest.raises(SourceChanged, match=module.__name__):
            getsource(subject)


@pytest.mark.parametrize("edited", [*EDITS, ORIGINAL + "    # a comment\n"])
def test_an_edit_after_a_read_gives_the_original(load, edited):
    module = load(ORIGINAL)
    assert getsource(module.f) == ORIGINAL
    edit(module, edited)
    assert getsource(module.f) == getsource(module) == ORIGINAL


def test_a_deleted_file(load):
    read, unread = load(ORIGINAL), load(ORIGINAL)
    getsource(read.f)
    os.remove(read.__file__)
    os.remove(unread.__file__)
    assert getsource(read.f) == ORIGINAL
    with pytest.raises(SourceUnavailable):
        getsource(unread.f)


def test_a_file_that_no_longer_decodes(load):
    module = load(ORIGINAL)
    pathlib.Path(module.__file__).write_bytes(ORIGINAL.encode("utf-16"))
    with pytest.raises(SourceChanged, match="cannot decode"):
        getsource(module.f)


def test_linecache_may_still_have_the_original(load):
    module = load(ORIGINAL)
    linecache.getlines(module.__file__)
    edit(module, EDITS[0])
    assert getsource(module.f) == ORIGINAL


def test_an_edit_elsewhere_in_the_file(load):
    module = load(ORIGINAL + "def g(): return 1\n")
    edit(module, ORIGINAL + "def g(): return 2\n")
    assert getsource(module.f) == ORIGINAL


def test_each_reload_gives_its_own_text(load):
    module = load(ORIGINAL)
    first = module.f
    assert getsource(first) == ORIGINAL
    for text in [*EDITS[:5], EDITS[4] + "    # only a comment\n"]:
        edit(module, text)
        assert getsource(importlib.reload(module).f) == text
    assert getsource(first) == ORIGINAL


@pytest.mark.parametrize(
    ("old", "new"),
    [("n = 1", "n = 2"), ("return 1", "return 2"), ("return 1\n", "return 1\n    def g(self): pass\n")],
)
def test_an_edited_class(load, old, new):
    text = "class K:\n    n = 1\n    def f(self): return 1\n"
    module = load(text)
    edit(module, text.replace(old, new))
    with pytest.raises(SourceChanged):
        getsource(module.K)


def test_changes_to_code_that_leave_its_text_true(load):
    module = load("def f():\n    yield 1e999 - 1e999, 1 in {1, 2}\n")
    module.f.__code__ = module.f.__code__.replace(co_name="renamed")
    assert getsource(types.coroutine(module.f)).startswith("def f():")


class Rewriting(importlib.machinery.SourceFileLoader):
    def source_to_code(self, data, path, *args, **options):
        return compile(data.replace(b"N + 5.0", b"(N + 5.0) * 2"), path, "exec")


class Instrumenting(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        tree = ast.parse(self.get_data(self.path))
        call = ast.Expr(ast.Call(ast.Name("trace", ast.Load()), [], []))
        tree.body[0].body.insert(0, call)
        exec(compile(ast.fix_missing_locations(tree), self.path, "exec"), vars(module))


class Running(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        exec(compile(self.get_data(self.path), self.path, "exec"), vars(module))


def hooked(loader, path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location("hooked", path, loader=loader("hooked", str(path)))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize("loader", [Rewriting, Running])
@pytest.mark.parametrize("edited", EDITS)
def test_import_hooks_that_can_be_repeated(tmp_path, loader, edited):
    assert getsource(hooked(loader, tmp_path / "kept.py", ORIGINAL).f) == ORIGINAL
    module = hooked(loader, tmp_path / "edited.py", ORIGINAL)
    edit(module, edited)
    with pytest.raises(SourceChanged):
        getsource(module.f)


def test_an_import_hook_that_cannot_be_repeated_is_named(tmp_path):
    module = hooked(Instrumenting, tmp_path / "hooked.py", ORIGINAL + "def untouched(): pass\n")
    assert getsource(module.untouched) == "def untouched(): pass\n"
    with pytest.raises(SourceChanged, match="the import hook Instrumenting rewrote it"):
        getsource(module.f)


def test_an_edit_to_a_module_that_pytest_rewrote(load):
    text = "def f(a):\n    assert a == 1\n"
    kept, edited = load(text, "test_kept_sample"), load(text, "test_edited_sample")
    assert "@pytest_ar" in kept.f.__code__.co_names
    edit(edited, text.replace("==", "!="))
    assert getsource(kept.f) == text
    with pytest.raises(SourceChanged):
        getsource(edited.f)


PRELUDE = """
import os, sys, types
from livescope.inspect import getsource
import old
compiled = []
sys.addaudithook(lambda event, args: event == "compile" and "<livescope" in str(args[1]) and compiled.append(1))
def outcome(subject):
    try:
        return getsource(subject).split()[-1]
    except OSError as error:
        return type(error).__name__
"""


OLD = "def f(x):\n    return x.a, N+5\ndef g():\n    return 'g'\n"
TIMESTAMP, CHECKED_HASH, UNCHECKED_HASH = py_compile.PycInvalidationMode


@pytest.fixture
def later(tmp_path):
    """Runs a script in a process that is younger than the module `old`, and gives the words it prints."""

    def later(script, text=OLD, pyc=None, meanwhile=lambda path: None):
        (source := tmp_path / "old.py").write_text(text)
        time.sleep(0.03)
        if pyc:
            py_compile.compile(source, doraise=True, invalidation_mode=pyc)
        meanwhile(source)
        time.sleep(0.1)
        command = [sys.executable, "-B", "-c", PRELUDE + textwrap.dedent(script)]
        path = os.pathsep.join([str(tmp_path), *sys.path])
        return subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path}, text=True).split()

    return later


@only_linux
@pytest.mark.parametrize(("pyc", "compilations"), [(None, "1"), (TIMESTAMP, "0"), (CHECKED_HASH, "0")])
def test_a_file_is_compiled_once_unless_its_pyc_will_do(later, pyc, compilations):
    script = "print(outcome(old.f), outcome(old.g), outcome(old.f), len(compiled))"
    assert later(script, pyc=pyc) == ["N+5", "'g'", "N+5", compilations]


@only_linux
@pytest.mark.parametrize("pyc", [TIMESTAMP, UNCHECKED_HASH])
def test_a_stale_pyc_that_python_accepts(later, pyc):
    def edit_unseen(path):
        before = path.stat()
        path.write_text(OLD.replace("+", "-"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    script = "old.N = 0; print(old.f(types.SimpleNamespace(a=0))[1], outcome(old.f), outcome(old.g))"
    assert later(script, pyc=pyc, meanwhile=edit_unseen) == ["5", "SourceUnavailable", "'g'"]


@pytest.mark.parametrize("length", [0, 10, 16, 100])
def test_a_pyc_that_is_damaged_after_the_import(later, length):
    script = f"os.truncate(old.__spec__.cached, {length}); print(outcome(old.f), len(compiled))"
    assert later(script, pyc=TIMESTAMP) == ["N+5", "1"]


CONSTANTS = [
    ("2.0", "2"),
    ("0.0", "-0.0"),
    ("True", "1"),
    ("2j", "3j"),
    ("b'a'", "b'b'"),
    ("'\\ud800'", "'\\ud801'"),
    (f"{7**99}", f"{7**99 + 2**150}"),
    (f"{-(7**99)}", f"{7**99}"),
    ("(1, (2, None, ...))", "(1, (3, None, ...))"),
    ("x in {1, 'a', (2, 3.0)}", "x in {1, 'a', (2, 3)}"),
    ("x[1:2]", "x[1:3]"),
    ("g(key=1)", "g(kex=1)"),
    ("fast_sin(x)", "sin(x)"),
    ("x is g", "x in g"),
    ("x - g", "g - x"),
    ("lambda: lambda: 1.5", "lambda: lambda: 2.5"),
]


@only_linux
@pytest.mark.parametrize("pyc", [None, TIMESTAMP])
def test_a_rewritten_tree_under_the_files_own_name(later, pyc):
    text = "".join(f"def f{n}(x):\n    return {old}\n" for n, (old, _) in enumerate(CONSTANTS))
    script = f"""
        import ast
        tree, made = ast.parse(open(old.__file__).read()), {{}}
        for definition, (_, new) in zip(tree.body, {CONSTANTS}):
            before, after = definition.body[0].value, ast.parse(new).body[0].value
            for node in ast.walk(after):
                ast.copy_location(node, before)
            for pair in zip(ast.walk(after), ast.walk(before)):
                ast.copy_location(*pair)
            definition.body[0].value = after
        exec(compile(tree, old.__file__, "exec"), vars(old), made)
        print(*{{outcome(vars(old)[name]).startswith("Source") for name in made}}, len(compiled))
        print(*{{outcome(function) for function in made.values()}})
    """
    assert later(script, text, pyc) == ["False", "0" if pyc else "1", "SourceUnavailable"]


@only_linux
def test_an_edit_that_restores_the_modification_time(later):
    assert later("""
        before = os.stat(old.__file__)
        text = open(old.__file__).read()
        open(old.__file__, "w").write(text.replace("+", "-"))
        os.utime(old.__file__, ns=(before.st_atime_ns, before.st_mtime_ns))
        print(outcome(old.f))
    """) == ["SourceChanged"]


@only_linux
def test_an_edit_before_a_fork(later):
    assert later("""
        text = open(old.__file__).read()
        open(old.__file__, "w").write(text.replace("+", "-"))
        import time; time.sleep(0.1)
        os.wait() if os.fork() else print(outcome(old.f))
    """) == ["SourceChanged"]


@only_linux
def test_code_that_only_claims_to_come_from_an_old_file(later):
    script = """
        f, g = old.f.__code__, old.g.__code__
        exec(compile("def f(x):\\n    return x.b, N+5", old.__file__, "exec"), space := {})
        for code in (
            space["f"].__code__,
            f.replace(co_names=("a", "M")),
            g.replace(co_consts=tuple("h" if c == "g" else c for c in g.co_consts)),
            g.replace(co_firstlineno=1),
        ):
            print(outcome(types.FunctionType(code, vars(old))))
    """
    assert later(script) == ["SourceUnavailable"] * 4


def test_the_table_of_texts_is_bounded(load, tmp_path):
    module = load(ORIGINAL)
    getsource(module.f)
    edit(module, "")
    for number in range(600):
        path = tmp_path / f"other{number}.py"
        path.write_text("lambda: 1")
        getsource(eval(compile("lambda: 1", str(path), "eval")))
    with pytest.raises(SourceChanged):
        getsource(module.f)


@pytest.mark.parametrize(("old", "new"), [("None", "8"), ("8", "None"), ("None", "False")])
@pytest.mark.parametrize("text", ["def f(x={}):\n    return x\n", "def f(*, x={}):\n    return x\n"])
def test_a_default_edited_to_or_from_none(load, text, old, new):
    assert livescope.resolve(load(text.format(old)).f).has_source
    module = load(text.format(old))
    pathlib.Path(module.__file__).write_text(text.format(new))
    assert not livescope.resolve(module.f).has_source


def test_running_out_of_stack_is_not_taken_for_an_edit(load):
    function = load("def f(x=1):\n    return x\n").f

    def at_the_limit():
        try:
            return at_the_limit()
        except (RecursionError, livescope.LimitExceeded):
            return livescope.resolve(function)

    assert at_the_limit().has_source
