"""Finding the text of functions, classes and modules."""

import ast
import doctest
import functools
import linecache
import os
import subprocess
import sys
import threading
import types
import warnings
import zipfile

import pytest
from livescope import SourceUnavailable
from livescope.inspect import getfile, getsource, getsourcefile, getsourcelines

METHOD = "    def größe(self):\n        return 'é'\n"
CLASS = "class K:\n" + METHOD


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (CLASS.encode("utf-8-sig"), METHOD),
        (CLASS.replace("\n", "\r\n").encode(), METHOD),
        (CLASS.replace("\n", "\r").encode(), METHOD),
        (("# coding: cp1252\n" + CLASS).encode("cp1252"), METHOD),
        (("\f\n# \u2028\n" + CLASS).encode(), METHOD),
        (CLASS.rstrip().encode(), METHOD.rstrip()),
        (CLASS.replace("    ", "\t").encode(), METHOD.replace("    ", "\t")),
    ],
    ids=["bom", "crlf", "cr", "coding", "odd-breaks", "no-final-newline", "tabs"],
)
def test_files_as_people_save_them(load, data, expected):
    assert getsource(load(data).K.größe) == expected


def test_a_name_that_the_compiler_normalises(load):
    module = load("def \u00b5(): pass\nclass \u00b5K: pass\n")
    assert getsource(vars(module)["\u03bc"]) == "def \u00b5(): pass\n"
    assert getsource(vars(module)["\u03bcK"]) == "class \u00b5K: pass\n"


LAMBDAS = [
    "lambda: 1",
    "lambda: 1 ",
    "lambda: None",
    "lambda x: x + A",
    "lambda x=lambda: 2: x",
    "lambda: lambda: A",
    "lambda: (yield)",
    "lambda x: [A for _ in x]",
    "lambda x: 'é' if x else (x, A)",
    "lambda *x, **k: f'{x!r:>{A}}'",
    "lambda: (A\n  + 1)",
]


def test_lambdas_on_one_line(load):
    found = load(f"found = [{', '.join(LAMBDAS)}]".encode()).found
    assert [getsource(f) for f in found] == [text.strip() for text in LAMBDAS]
    assert getsource(found[4]()) == "lambda: 2"
    assert getsource(found[5]()) == "lambda: A"


def test_very_many_lambdas_on_one_line(load):
    texts = [f"lambda x: x + {n}" for n in range(20_000)]
    assert [getsource(f) for f in load(f"found = [{', '.join(texts)}]").found] == texts


def test_lambdas_in_decorators_defaults_and_closures(load):
    module = load("""
        kept = []
        def keep(*checks):
            kept.extend(checks)
            return lambda f: f
        @keep(lambda a: a, lambda b: -b)
        def f(key=lambda c: c): return (lambda: key), (lambda: lambda: key)
    """)
    found = [*module.kept, *module.f.__defaults__, *module.f(), module.f()[1]()]
    expected = ["a: a", "b: -b", "c: c"]
    assert [getsource(f) for f in found[:3]] == [f"lambda {text}" for text in expected]
    assert [getsource(f) for f in found[3:]] == ["lambda: key", "lambda: lambda: key", "lambda: key"]
    assert getsource(module.f).startswith("@keep(")


def test_redefined_and_nested_classes(load):
    module = load("""
        class K:
            def f(self): return 1
        First = K
        class K:
            @property
            def f(self): return 2
            class K: pass
        def make():
            class K: pass
            return K
        class Plain: n = 1
        Early = Plain
        class Plain: n = 2
    """)
    classes = [module.First, module.K, module.K.K, module.make(), module.Early, module.Plain]
    assert [getsourcelines(cls)[1] for cls in classes] == [1, 4, 7, 9, 11, 13]


def test_classes_that_nothing_tells_apart_are_not_guessed(load):
    module = load("class K(int): pass\nFirst = K\nclass K(str): pass\n")
    if sys.version_info >= (3, 13):
        assert getsource(module.First) == "class K(int): pass\n"
    else:
        with pytest.raises(SourceUnavailable, match="lines 1 and 3"):
            getsource(module.First)


def test_classes_that_tools_build(load):
    module = load("""
        import collections, dataclasses, enum, typing
        @dataclasses.dataclass(slots=True)
        class Point:
            x: int = 1
            def norm(self): return self.x
        class Colour(enum.Enum):
            RED = 1
            def _generate_next_value_(*args): return 0
        class Pair(typing.NamedTuple):
            a: int = 1
        Made = collections.namedtuple("Made", "a")
    """)
    assert [getsourcelines(cls)[1] for cls in (module.Point, module.Colour, module.Pair)] == [2, 6, 9]
    for generated in (module.Made, module.Point.__init__, module.Point.__eq__):
        with pytest.raises(SourceUnavailable):
            getsource(generated)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs lazy annotations")
def test_functions_that_the_compiler_makes_have_no_source(load):
    module = load("def f[T: int](x: T): pass\nclass K:\n    x: int\n")
    assert getsource(module.f) == "def f[T: int](x: T): pass\n"
    for made in (module.f.__annotate__, module.K.__annotate__, module.f.__type_params__[0].evaluate_bound):
        with pytest.raises(SourceUnavailable):
            getsource(made)


def test_every_kind_of_object(load):
    text = "import sys\ntop = sys._getframe()\ndef f():\n    return sys._getframe()\n"
    module = load(text)
    traceback = types.TracebackType(None, module.f(), 0, 4)
    wrapper = functools.wraps(module.f)(lambda: None)
    for inside in (module.f, module.f.__code__, module.f(), traceback, wrapper, types.MethodType(wrapper, 1)):
        assert getsourcelines(inside) == (["def f():\n", "    return sys._getframe()\n"], 3)
    assert getsourcelines(module) == getsourcelines(module.top) == (text.splitlines(True), 0)
    assert getfile(module.f) == getsourcefile(module.f) == getfile(module.f()) == module.__file__
    for other in (len, int, 3, functools.partial(module.f)):
        with pytest.raises(TypeError):
            getsource(other)
    wrapper.__wrapped__ = wrapper
    with pytest.raises(ValueError, match="cycle|loop"):
        getsource(wrapper)


def test_a_frozen_module():
    assert getsource(os.makedirs).startswith("def makedirs(")
    assert getsource(os.makedirs.__code__) == getsource(os.makedirs)


def test_a_zip_archive(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as archive:
        archive.writestr("zipped_sample.py", ("# coding: latin-1\n" + CLASS).encode("latin-1"))
    monkeypatch.syspath_prepend(tmp_path / "bundle.zip")
    cls = __import__("zipped_sample").K
    assert getsource(cls.größe.__code__) == METHOD
    del sys.modules["zipped_sample"]
    assert (getsource(cls), getsource(cls.größe)) == (CLASS, METHOD)


def test_a_cell_that_is_run_one_statement_at_a_time(monkeypatch):
    function = "def f():\n    return math.sqrt(2)\n"
    text, name, space = f"import math\n{function}await f()\n", "/no/such/cell.py", {}
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    exec(compile(ast.Module(ast.parse(text).body[1:2], []), name, "exec"), space)
    assert getsource(space["f"]) == function


def test_a_cell_name_that_is_used_again(monkeypatch):
    for text in ("def f(): return 1\n", "def f(): return 2\n"):
        monkeypatch.setitem(linecache.cache, "<cell>", (len(text), None, [text], "<cell>"))
        exec(compile(text, "<cell>", "exec"), space := {})
        assert getsource(space["f"]) == text


def test_doctest():
    text = ">>> def f():\n...     return 1\n>>> getsource(f)\n'def f():\\n    return 1\\n'\n"
    test = doctest.DocTestParser().get_doctest(text, {"getsource": getsource}, "sample", None, 0)
    assert tuple(doctest.DocTestRunner(verbose=False).run(test)) == (0, 2)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="older prompts keep no text")
def test_the_interactive_prompt():
    typed = "from livescope.inspect import getsource\ndef f():\n  return 1\n\ngetsource(f)\n"
    done = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(r"'def f():\n  return 1"), done.stderr


def test_a_test_that_pytest_rewrote():
    assert getsource(test_a_test_that_pytest_rewrote).endswith(" in [-1, 2]\n") and -1 in [-1, 2]


def test_text_that_was_never_saved():
    exec("def f(): pass", space := {})
    with pytest.raises(SourceUnavailable, match="'f'.*<string>"):
        getsource(space["f"])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(SourceUnavailable):
        getsource(eval(compile("lambda: 1", str(tmp_path / "pipe"), "eval")))


def test_checking_a_file_does_not_repeat_its_warnings(load):
    with pytest.warns((SyntaxWarning, DeprecationWarning)):
        module = load(b"def f(x): return x is 1, '\\d'\n")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        before = list(warnings.filters)
        assert "x is 1" in getsource(module.f)
        assert warnings.filters == before


def test_deep_code_on_a_small_stack(load):
    text = "def f(a):\n    return " + " + ".join(["a"] * 1000) + "\n"
    module, found = load(text), []
    usual = threading.stack_size(256 * 1024)
    thread = threading.Thread(target=lambda: found.append(getsource(module.f)))
    thread.start()
    threading.stack_size(usual)
    thread.join()
    assert found == [text]
