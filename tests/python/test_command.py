"""The command, run as users run it."""

import contextlib
import inspect
import json
import os
import pathlib
import re
import shlex
import subprocess
import sys
import textwrap
from importlib.metadata import EntryPoint

import pytest

ROOT = pathlib.Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "livescope"]
MODEL = """
    import functools, math
    from textwrap import dedent
    print("loading")
    N = 1
    def helper(x): return x * N
    def good(x, k=2): return math.sqrt(x.real) + helper(k)
    def bad(): return math.sqr.real + helpr
    class Net:
        def __init__(self, width=3): self.width = width
        @property
        def area(self): return self.width ** 2
        @area.setter
        def area(self, value): self.width = math.sqrt(value)
        @functools.cached_property
        def lazy(self): return N
        @staticmethod
        def plain(): return N
        @classmethod
        def make(cls): return cls.plain()
        def forward(self, x): return x * self.width + self.area
        class Inner:
            def deep(self): return N
"""


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    write("model.py", MODEL)
    return write


@pytest.fixture
def run(tmp_path, write):
    def run(*args, status=0):
        result = subprocess.run(
            [*COMMAND, *args], cwd=tmp_path, capture_output=True, encoding="utf-8", check=False
        )
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


def reports(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def references(result):
    (report,) = reports(result)
    return {reference["name"]: reference for reference in report["references"]}


def test_the_console_script_is_the_same_function():
    import tomllib

    from livescope.__main__ import main

    script = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["livescope"]
    assert EntryPoint("livescope", script, "console_scripts").load() is main


def test_help_warns_that_the_target_runs(run):
    for command in [], ["resolve"], ["signature"], ["deps"], ["fingerprint"], ["convert"]:
        text = " ".join(run(*command, "--help").stdout.split())
        assert "top level runs" in text and "Examples:" in text


def test_json_has_every_reference(run, tmp_path):
    result = run("resolve", "model.py:good", "--arg", "x=N + 3", "--json")
    (report,) = reports(result)
    assert (report["function"], report["file"], report["line"]) == ("good", str(tmp_path / "model.py"), 6)
    assert list(references(result)) == ["math", "math.sqrt", "x", "x.real", "helper", "k"]
    assert references(result)["x.real"] == {
        "name": "x.real", "line": 6, "column": 35, "kind": "parameter",
        "resolved": True, "fqn": ["int", "real"], "reason": None, "type": "int",
    }  # fmt: skip
    assert references(result)["k"]["reason"] == "argument"


def test_a_module_or_class_means_the_functions_written_in_it(run):
    methods = ["__init__", "area", "area", "lazy", "plain", "make", "forward", "Inner.deep"]
    methods = [f"Net.{name}" for name in methods]
    assert [report["function"] for report in reports(run("resolve", "model:Net", "--json"))] == methods
    functions = [report["function"] for report in reports(run("resolve", "model.py", "--json"))]
    assert functions == ["helper", "good", "bad", *methods]


def test_decorated_functions_count_and_generated_ones_do_not(run, write):
    write("tools.py", "def bare(fn):\n    return lambda *args: fn(*args)\n")
    write(
        "mixed.py",
        """
        import dataclasses, enum, functools, typing
        from tools import bare
        @bare
        def hidden(): return missing
        @functools.cache
        def remembered(): pass
        alias = remembered
        @dataclasses.dataclass
        class Point:
            x: int
        class Pair(typing.NamedTuple):
            x: int
        class Colour(enum.Enum):
            RED = 1
            def mix(self): pass
        """,
    )
    result = run("resolve", "mixed.py", "--json", "--check", status=1)
    assert [report["function"] for report in reports(result)] == ["hidden", "remembered", "Colour.mix"]


def test_overloads_that_share_a_name_are_all_checked(run, write):
    write(
        "kinds.py",
        """
        import functools
        @functools.singledispatch
        def size(x): pass
        @size.register
        def _(x: int): return first
        @size.register
        def _(x: str): return second
        class Shape:
            @functools.singledispatchmethod
            def grow(self, x): pass
            @grow.register
            def _(self, x: int): return third
            def _(self): pass
        """,
    )
    result = run("resolve", "kinds.py", "--check", status=1)
    assert re.findall(r"'(\w+)' is not defined", result.stderr) == ["first", "second", "third"]
    assert "Shape.grow[int]" in result.stdout


def test_a_private_parameter_is_given_as_written(run, write):
    write("private.py", "class C:\n    def f(self, __p): return __p")
    assert references(run("resolve", "private.py:C", "--arg", "__p=1", "--json"))["__p"]["type"] == "int"


def test_an_argument_goes_to_the_functions_that_take_it(run):
    result = run("resolve", "model.py:Net", "--arg", "self=Net(7)")
    assert re.search(r"self\.width +parameter +7\n", result.stdout)
    assert re.search(r"self\.area +parameter +\? reading it would run code", result.stdout)
    result = run("resolve", "model.py:Net.forward", "--arg", "self=Net(7)", "--evaluate", "all")
    assert re.search(r"self\.area +parameter +49\n", result.stdout)


def test_check_names_each_fault_once(run):
    run("resolve", "model.py:good", "--check")
    run("resolve", "model.py:bad")
    assert run("resolve", "model.py", "--check", status=1).stderr.splitlines() == [
        "loading",
        "error: model.py:7:19: math has no attribute 'sqr'; did you mean 'sqrt'?",
        "error: model.py:7:35: 'helpr' is not defined; did you mean 'helper'?",
    ]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("modle.py", "there is no file modle.py; did you mean 'model.py'?"),
        ("modle:good", "there is no module modle; did you mean 'model'?"),
        ("json.decodr", "there is no module json.decodr; did you mean 'decoder'?"),
        ("model.good", "did you mean 'model:good'?"),
        ("model.py:goood", "model.py has no 'goood'; did you mean 'good'?"),
        ("model.py:Net.foward", "model.py:Net has no 'foward'; did you mean 'forward'?"),
        ("model.py:", "'model.py:' is not a target"),
        ("model.py:N", "'int' is not callable"),
        ("math:sqrt", "is a builtin"),
        ("math", "math defines no function"),
        ("model.py:Net --arg widht=1", "has no parameter 'widht'; did you mean 'width'?"),
        ("model.py:good --arg x=1/0", "--arg x=1/0: ZeroDivisionError"),
        ("model.py:good --arg x=(", "SyntaxError"),
    ],
)
def test_a_bad_target_gets_one_line(run, args, message):
    result = run("resolve", *args.split(), status=2)
    (line,) = result.stderr.removeprefix("loading\n").splitlines()
    assert message in line and result.stdout == ""


@pytest.mark.parametrize(
    "args", ["", "resolve", "resolve m --arg x", "resolve m --evaluate some", "resolve m --json --annotate"]
)
def test_bad_usage(run, args):
    assert "--help" in run(*args.split(), status=2).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import sys\nsys.exit(0)", "broken.py called sys.exit(0) at broken.py:2 while it was imported"),
        ("x = 1\nx / 0", "importing broken.py failed at broken.py:2: ZeroDivisionError"),
        ("import absent_one", "at broken.py:1: ModuleNotFoundError: No module named 'absent_one'"),
        ("def f(:", "SyntaxError: invalid syntax (broken.py, line 1)"),
        ("raise BaseException('a\\nb\\x1b[2J')", "BaseException: a b\\x1b[2J"),
    ],
)
def test_a_target_that_does_not_import(run, write, text, message):
    write("broken.py", text)
    (line,) = run("resolve", "broken.py", status=2).stderr.splitlines()
    assert message in line


def test_an_interrupt_is_quiet(run, write):
    write("slow.py", "raise KeyboardInterrupt")
    assert run("resolve", "slow.py", status=130).stderr == ""


@pytest.mark.parametrize(
    ("path", "first_line"),
    [
        ("my folder/my script.py", "from neighbour import VALUE"),
        ("pkg/sub/mod.py", "from ..neighbour import VALUE"),
        ("pkg/sub/__init__.py", "from pkg.neighbour import VALUE"),
        ("pkg/script.py", "from neighbour import VALUE"),
        ("a:b/v1.2.py", "from neighbour import VALUE"),
        ("tools/time.py", "from neighbour import VALUE"),
        ("tools/os.py", "from neighbour import VALUE"),
        ("tools/__main__.py", "from neighbour import VALUE"),
        ("tools/no-extension", "from neighbour import VALUE"),
        ("time/mod.py", "from .neighbour import VALUE"),
    ],
)
def test_files_load_wherever_they_are(run, write, tmp_path, path, first_line):
    for package in "pkg", "pkg/sub", "time":
        write(f"{package}/__init__.py", "")
    write(f"{path.partition('/')[0]}/neighbour.py", "VALUE = 41")
    write(path, f"{first_line}\nassert __name__ != '__main__'\ndef f(): return VALUE")
    assert re.search(r"VALUE +global +41", run("resolve", f"{path}:f").stdout)
    assert not list(tmp_path.rglob("__pycache__"))


def test_all_that_the_target_prints_goes_to_standard_error(run, write):
    write(
        "noisy.py",
        """
        import argparse, atexit, os, sys
        argparse.ArgumentParser().parse_args()
        print("one")
        os.write(1, b"two\\n")
        os.system("echo three")
        atexit.register(print, "four", file=sys.__stdout__)
        def f(): return os
        """,
    )
    result = run("resolve", "noisy.py:f", "--json")
    assert list(references(result)) == ["os"]
    assert result.stderr.split() == ["one", "two", "three", "four"]


@pytest.mark.parametrize("mode", [[], ["--annotate"]])
def test_awkward_values_stay_on_their_line(run, write, mode):
    write(
        "odd.py",
        """
        class Loud:
            def __repr__(self): return "a\\nb\\x1b[2J\\x9b\\ud800"
        class Broken:
            def __repr__(self): raise ValueError("no")
        LOUD, BROKEN, LONG, NESTED = Loud(), Broken(), "x" * 10_000, []
        for _ in range(100): NESTED = [NESTED, NESTED]
        def f():
            return LOUD, BROKEN, LONG, NESTED  # \x1b[2J \x9b \u202e
        """,
    )
    text = run("resolve", "odd.py:f", *mode).stdout
    assert "a\\nb\\x1b[2J\\x9b" in text and "<its repr raised ValueError: no>" in text and "xxx…" in text
    assert all(line.isprintable() and len(line) < 120 for line in text.split("\n"))


def test_labels_sit_under_their_names(run, write):
    write("wide.py", "N = 7\nclass C:\n    é, f = 'é', lambda: ('é' * N)\n")
    lines = run("resolve", "wide.py:C.f", "--annotate").stdout.splitlines()
    assert lines[1:] == ["3 │ lambda: ('é' * N)", "  │                ┬", "  │                7"]


def test_labels_keep_clear_of_each_other(run, write):
    write("near.py", "A, B, T = 123456789, 'k', {'k': 2}\ndef f():\n\treturn A + T[B] + (A\n  .real)\n")
    assert run("resolve", "near.py:f", "--annotate").stdout.splitlines()[2:] == [
        "3 │     return A + T[B] + (A",
        "  │            ┬   ┬─┬     ┬",
        "  │            │   │ 'k'   123456789",
        "  │            │   2",
        "  │            123456789",
        "4 │   .real)",
    ]


def test_flow_labels_each_block(run, write):
    write(
        "loop.py",
        "def f(n):\n    s = 0\n    for i in n:\n        s += i\n        if s: return\n    return s, i\n",
    )
    assert run("resolve", "loop.py:f", "--annotate", "--flow").stdout.splitlines()[3:10] == [
        "3 │     for i in n:",
        "  │     ┬",
        "  │     inputs: n, s; outputs: i, s; carried: s; maybe unbound: i; exits: return",
        "4 │         s += i",
        "5 │         if s: return",
        "  │         ┬",
        "  │         inputs: s; exits: return",
    ]
    assert "--annotate" in run("resolve", "loop.py:f", "--flow", status=2).stderr


def test_without_source_the_bytecode_is_read(run, write):
    write("made.py", "N = 7\nexec('def f(): return N')")
    text = run("resolve", "made.py:f", "--annotate").stdout
    assert "from the bytecode" in text and re.search(r"N +global +7", text)


def on_terminal(folder, columns, *args, **variables):
    termios = pytest.importorskip("termios")
    reader, writer = os.openpty()
    termios.tcsetwinsize(writer, (24, columns))
    environment = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    environment |= {"TERM": "xterm", **variables}
    with subprocess.Popen([*COMMAND, *args], cwd=folder, stdout=writer, env=environment):
        os.close(writer)
        text = b""
        with contextlib.suppress(OSError):  # how Linux reports the end
            while chunk := os.read(reader, 4096):
                text += chunk
    os.close(reader)
    return text.decode()


def test_colour_is_for_terminals(run, tmp_path):
    assert "\x1b[" in on_terminal(tmp_path, 80, "resolve", "model.py")
    plain = on_terminal(tmp_path, 200, "resolve", "model.py", NO_COLOR="1")
    assert "\x1b" not in plain and plain.splitlines() == run("resolve", "model.py").stdout.splitlines()


@pytest.mark.parametrize("mode", ["--check", "--annotate"])
@pytest.mark.parametrize("columns", [36, 50, 64, 80])
def test_the_output_fits_the_terminal(write, tmp_path, columns, mode):
    text = on_terminal(tmp_path, columns, "resolve", "model.py", mode, "--arg", "x='long' * 50", NO_COLOR="1")
    assert "math.sqrt" in text and max(map(len, text.splitlines())) <= columns


def test_a_closed_pipe_is_quiet_and_keeps_the_status(write, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    for target, status, errors in ("model.py:good", 0, 0), ("model.py:bad", 1, 2):
        command = [*COMMAND, "resolve", target, "--check"]
        result = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, check=False)
        assert (result.returncode, len(result.stderr.splitlines())) == (status, 1 + errors)
    os.close(writer)


def test_signature_prints_as_inspect_does(run, write, load):
    text = """
        import functools
        def f(a, b: int = 1, /, c="x", *rest: str, d, e: list[int] = None, **more) -> "Result": pass
        @functools.wraps(f)
        def wrapped(*args): pass
        part = functools.partial(f, 0, e=[1])
        class C:
            def method(self, x=1): pass
        bound = C().method
    """
    module = load(text, name="shapes")
    for name in "f", "wrapped", "part", "bound":
        assert run("signature", f"shapes.py:{name}").stdout == f"{inspect.signature(getattr(module, name))}\n"
    assert run("signature", "shapes.py:C").stdout == "C.method(self, x=1)\n"
    assert reports(run("signature", "shapes.py:bound", "--json")) == [
        {
            "function": "bound",
            "signature": "(x=1)",
            "parameters": [
                {"name": "x", "kind": "POSITIONAL_OR_KEYWORD", "default": "1", "annotation": None}
            ],
            "returns": None,
        }
    ]


def test_the_manual_shows_what_the_command_prints():
    page = (ROOT / "docs/command.md").read_text(encoding="utf-8")
    sessions = re.findall(r"^```console\n\$ livescope (.*?)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert sessions
    for args, shown in sessions:
        command = [*COMMAND, *shlex.split(args)]
        assert subprocess.check_output(command, cwd=ROOT / "docs/examples", encoding="utf-8") == shown


def test_fingerprint_is_the_library_s(run, load):
    import livescope

    module = load(MODEL, name="model")
    for name in "good", "Net":
        assert (
            run("fingerprint", f"model.py:{name}").stdout
            == livescope.fingerprint(getattr(module, name)) + "\n"
        )


@pytest.mark.parametrize("target", ["model.py:good", "model.py:Net", "model.py:Net.lazy", "model"])
def test_against_a_manifest(run, write, target):
    first = run("fingerprint", target, "--manifest", "saved.json").stdout
    write("model.py", f"\n    # a comment\n    UNUSED = 1{MODEL}")
    assert run("fingerprint", target, "--against", "saved.json").stdout == first
    write("model.py", f"\n    # a comment\n    UNUSED = 1{MODEL}".replace("N = 1", "N = 2"))
    changed = run("fingerprint", target, "--against", "saved.json", "--manifest", "saved.json", status=1)
    fingerprint, *changes = changed.stdout.splitlines()
    assert fingerprint.startswith("ls3-") and fingerprint != first.strip()
    assert changes and all(change.startswith("N: 1 -> 2 (read by ") for change in changes)
    run("fingerprint", target, "--against", "saved.json")


def test_a_manifest_that_cannot_be_used(run):
    assert (
        "cannot read absent.json" in run("fingerprint", "model", "--against", "absent.json", status=2).stderr
    )
    assert "not valid JSON" in run("fingerprint", "model", "--against", "model.py", status=2).stderr
    assert "cannot write" in run("fingerprint", "model", "--manifest", "absent/saved.json", status=2).stderr


def test_deps_in_each_format(run, write):
    write(
        "graph.py",
        r"""
        ROWS, TABLE = (n for n in ()), {'"\\N&': 1}
        def ping(): return pong() + TABLE['"\\N&']
        def pong(): return ping(), ROWS
        """,
    )
    tree = run("deps", "graph.py:ping").stdout
    assert re.search(r"^├─ pong .*\n│  ├─ ping .*shown elsewhere.*\n│  └─ ROWS .*opaque", tree, re.MULTILINE)
    manifest = json.loads(run("deps", "graph.py:ping", "--format", "json").stdout)
    assert ("ROWS", "pong") in [(entry["name"], entry["owner"]) for entry in manifest["dependencies"]]
    dot = run("deps", "graph.py:ping", "--format", "dot").stdout
    assert 'owner1 -> owner0 [label="ping"];' in dot and r"""[label="TABLE['\"\\\\N&amp;']"];""" in dot
    assert "because it cannot see all of ROWS" in run("fingerprint", "graph.py:ping").stderr


def test_a_long_chain_of_helpers_stays_narrow(run, write):
    write("chain.py", "".join(f"def f{n}(): return f{n + 1}()\n" for n in range(300)))
    lines = run("deps", "chain.py:f0").stdout.splitlines()
    assert sum(" = " in line for line in lines) == 300 and max(map(len, lines)) < 80


def test_the_deps_of_a_library_module_are_those_of_its_functions(run):
    assert "TextWrapper.wrap" in run("deps", "textwrap").stdout
    assert "_whitespace" in run("deps", "textwrap", "--format", "dot").stdout


CLASSES = """
    import dataclasses, enum
    class Base: pass
    @dataclasses.dataclass
    class Options:
        top: int = 5
        def __len__(self): return self.top
    class Mode(enum.Enum):
        FAST = 1
    class Table(dict):
        __tablename__ = None
        scale = 2
"""


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("scale = 2", "scale = 3", "Table.scale: 2 -> 3 (member of Table)"),
        ("int = 5", "int = 6", "Options.top: 5 -> 6 (member of Options)"),
        ("(dict)", "(Base)", "Table.__bases__[0]: <class dict> -> <class Base> (member of shapes)"),
        ("self.top", "-self.top", "Options.__len__: code changed at shapes.py:6 (member of Options)"),
    ],
)
def test_a_modules_key_covers_its_classes(run, write, old, new, report):
    write("shapes.py", CLASSES)
    run("fingerprint", "shapes.py", "--manifest", "saved.json")
    write("shapes.py", CLASSES.replace(old, new))
    assert report in run("fingerprint", "shapes.py", "--against", "saved.json", status=1).stdout.splitlines()


def test_deps_leaves_out_generated_members(run, write):
    write("shapes.py", CLASSES)
    plain, full = (run("deps", "shapes.py", *options).stdout for options in ([], ["--generated"]))
    assert all(
        name in plain for name in ["Options.top", "Options.__len__", "Mode.FAST", "Table.__tablename__"]
    )
    for name in "Options.__init__", "Options.__dataclass_fields__", "Mode._member_names_":
        assert name in full and name not in plain
    assert plain.startswith("shapes\n") and "not shown: " in plain and "not shown: " not in full


BRANCHES = """
    ROWS, N = (n for n in [1]), 1
    def leaf(): return next(ROWS), N
    def middle(): return leaf()
    def sound(): return N
    def top(): return middle(), leaf(), sound()
"""


def test_deps_to_a_depth(run, write):
    write("branches.py", BRANCHES)

    def names(depth):
        return re.findall(
            r"^(.*)─ (\w+) = ", run("deps", "branches.py:top", "--depth", depth).stdout, re.MULTILINE
        )

    assert names("1") == [("├", "middle"), ("├", "leaf"), ("└", "sound")]
    assert [name for _, name in names("2")] == ["middle", "leaf", "leaf", "next", "ROWS", "N", "sound", "N"]
    assert "ROWS" not in run("deps", "branches.py:top", "--depth", "1", "--format", "dot").stdout
    assert "whole manifest" in run("deps", "branches.py:top", "--depth=1", "--format=json", status=2).stderr


def test_deps_with_only_the_problems(run, write):
    write("branches.py", BRANCHES)
    tree = run("deps", "branches.py:top", "--problems").stdout
    assert re.findall(r"(\w+) = ", tree) == ["middle", "leaf", "ROWS", "leaf"]
    assert run("deps", "branches.py:sound", "--problems").stdout == "sound\nnothing is opaque or unwatched\n"


def test_whether_a_key_survives_a_restart(run, write):
    write(
        "runs.py",
        """
        import uuid
        print("loaded")
        WORDS, RUN = {"a", "b", "c"}, {"id": uuid.uuid4().hex, "n": 1}
        def steady(): return WORDS
        def unsteady(): return WORDS, RUN
        """,
    )
    steady = run("fingerprint", "runs.py:steady", "--check-stable")
    assert (steady.stdout, steady.stderr) == (run("fingerprint", "runs.py:steady").stdout, "loaded\n")
    _, change = run("fingerprint", "runs.py:unsteady", "--check-stable", status=1).stdout.splitlines()
    assert change.startswith("RUN['id']: <str ")
    assert "has no 'absent'" in run("fingerprint", "runs.py:absent", "--check-stable", status=2).stderr
