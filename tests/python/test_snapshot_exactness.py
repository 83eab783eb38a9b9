"""Changes that no dict or list shows, and facts that only a library's code reads."""

import random
import signal
import sys
import time

import livescope
import numpy as np
import pytest
from livescope import fingerprint, snapshot

# name: (a program with `f`, a statement that changes its result)
CHANGES = {
    "array": ("import numpy\nW = numpy.ones(3)\ndef f(): return W.sum()", "W[1] = 2"),
    "array of objects": (
        "import numpy\nW = numpy.array([[1], 2], object)\ndef f(): return str(W)",
        "W[0][0] = 2",
    ),
    "fill value": (
        "import numpy\nM = numpy.ma.array([1], mask=True)\ndef f(): return repr(M)",
        "M.fill_value = 2",
    ),
    "masked array": (
        "import numpy\nM = numpy.ma.array([1], mask=False)\ndef f(): return repr(M)",
        "M[0] = 2",
    ),
    "bytearray": ("B = bytearray(2)\ndef f(): return bytes(B)", "B.append(1)"),
    "exception": ("E = ValueError([1])\ndef f(): return str(E)", "E.args[0].append(2)"),
    "exception's cause": (
        "E = ValueError()\ndef f(e=E): return repr(e.__cause__)",
        "E.__cause__ = KeyError()",
    ),
    "generator of numbers": (
        "import random\nR = random.Random(1)\ndef f(): return R.getstate()",
        "R.random()",
    ),
    "text buffer": ("import io\nS = io.StringIO()\ndef f(): return S.getvalue()", "S.write('a')"),
    "itertools.count": ("import itertools\nC = itertools.count()\ndef f(): return repr(C)", "next(C)"),
    "thread-local": ("import threading\nL = threading.local()\nL.n = 1\ndef f(): return L.n", "L.n = 2"),
    "context variable": (
        "import contextvars\nV = contextvars.ContextVar('v')\ndef f(): return V.get(0)",
        "V.set(1)",
    ),
    "weak reference": ("import weakref\nS = {1}\nR = weakref.ref(S)\ndef f(): return len(R())", "S.add(2)"),
    "function inside native state": (
        "N = 1\nE = ValueError(lambda: N)\ndef f(): return E.args[0]()",
        "N = 2",
    ),
    "globals()": ("N = 1\ndef f(name='N'): return globals()[name]", "N = 2"),
    "registered with a subclass": (
        "import abc\nclass A(abc.ABC): pass\nclass B(A): pass\ndef f(): return isinstance(1, A)",
        "B.register(int)",
    ),
    "registered with a standard class": (
        "from collections import abc\nclass K: pass\ndef f(): return isinstance(K(), abc.Sequence)",
        "abc.MutableSequence.register(K)",
    ),
    "getdoc": ("import inspect\ndef g(): 'a'\ndef f(): return inspect.getdoc(g)", "g.__doc__ = 'b'"),
    "getdoc of an instance": (
        "import inspect\nclass K: 'a'\ndef f(): return inspect.getdoc(K())",
        "K.__doc__ = 'b'",
    ),
    "getdoc through a variable": (
        "import inspect\nclass K: 'a'\ndef f():\n k = K()\n return inspect.getdoc(k)",
        "K.__doc__ = 'b'",
    ),
    "getdoc of self": (
        "import inspect\nclass K:\n 'a'\n def m(self): return inspect.getdoc(self)\ndef f(): return K().m()",
        "K.__doc__ = 'b'",
    ),
    "getdoc of a method": (
        "import inspect\nclass K:\n def m(self): 'a'\ndef f(): return inspect.getdoc(K().m)",
        "K.m.__doc__ = 'b'",
    ),
    "getdoc of a table's values": (
        "import inspect\ndef g(): 'a'\nT = {1: g}\ndef f(): return list(map(inspect.getdoc, T.values()))",
        "g.__doc__ = 'b'",
    ),
    "a library's base class": (
        (
            "import cmd, io\nclass K(cmd.Cmd):\n def do_x(self): 'a'\n"
            "def f():\n k = K(stdout=io.StringIO())\n k.do_help('x')\n return k.stdout.getvalue()"
        ),
        "K.do_x.__doc__ = 'b'",
    ),
    "getdoc in a class method": (
        "import inspect\nclass K:\n 'a'\n @classmethod\n def m(cls): return inspect.getdoc(cls)\ndef f(): return K().m()",
        "K.__doc__ = 'b'",
    ),
    "getdoc in a property": (
        "import inspect\nclass K:\n 'a'\n @property\n def p(s): return inspect.getdoc(s.__class__)\ndef f(): return K().p",
        "K.__doc__ = 'b'",
    ),
    "getdoc of a class's tools": (
        "import inspect\ndef g(): 'a'\nclass K:\n T = [g]\n def m(s): return inspect.getdoc(s.T[0])\ndef f(): return K().m()",
        "g.__doc__ = 'b'",
    ),
    "getdoc through partial": (
        "import functools, inspect\ndef g(): 'a'\np = functools.partial(inspect.getdoc, g)\ndef f(): return p()",
        "g.__doc__ = 'b'",
    ),
    "getdoc of an annotation": (
        "import inspect\nclass K: 'a'\ndef g(x: K): ...\ndef f(): return inspect.getdoc(inspect.get_annotations(g)['x'])",
        "K.__doc__ = 'b'",
    ),
    "getdoc of a module": (
        "import inspect, types\nM = types.ModuleType('m', 'a')\ndef f(): return inspect.getdoc(M)",
        "M.__doc__ = 'b'",
    ),
    "getdoc of an override": (
        (
            "import inspect\nclass B:\n def m(self): 'a'\nclass K(B):\n def m(self): pass\n"
            "def f(): return inspect.getdoc(K.m)"
        ),
        "B.m.__doc__ = 'b'",
    ),
    "getdoc of a property": (
        "import inspect\nP = property(len, doc='a')\ndef f(): return inspect.getdoc(P)",
        "P.__doc__ = 'b'",
    ),
    "getdoc of a wrapper": (
        "import functools, inspect\ng = functools.cache(lambda: 1)\ndef f(): return inspect.getdoc(g)",
        "g.__doc__ = 'b'",
    ),
    "a result in a cache": (
        "import functools\ng = functools.cache(lambda: {'n': 1})\ndef f(): return g()['n']",
        "g()['n'] = 2",
    ),
    "a part of a result in a bounded cache": (
        "import functools\ng = functools.lru_cache(2)(lambda k: (k, [g]))\ndef f(): return len(g(1)[1])",
        "g(1)[1].append(2)",
    ),
    "a logger's level": (
        "import logging\nL = logging.Logger('a', 20)\ndef f(): return L.getEffectiveLevel()",
        "L.setLevel(10)",
    ),
    "what a logger lets through": (
        "import logging\nL = logging.Logger('a', 20)\ndef f(): L._cache.clear(); return L.isEnabledFor(10)",
        "L.setLevel(10)",
    ),
    "a library's data through globals()": (
        "import string\nstring.sample = 1\ndef f(name='string'): return globals()[name].sample",
        "string.sample = 2",
    ),
    "order of globals": ("a = b = 1\ndef f(): return list(globals())", "del a; a = 1"),
    "order of members": ("class K:\n a = b = 1\ndef f(): return list(vars(K))", "del K.a; K.a = 1"),
    "qualified name": ("class K: pass\ndef f(): return f'{K}'", "K.__qualname__ = 'Z'"),
    "closure": (
        "def make(c): return lambda: c[0]\ng = make([1, 2])\ndef f(): return g.__closure__[0].cell_contents[1]",
        "g.__closure__[0].cell_contents[1] = 3",
    ),
    "alias on a library's class": (
        (
            "import string\nclass K(string.Formatter): pass\nstring.Formatter.sample = string.Formatter.format\n"
            "def f(): return string.Formatter().sample.__name__"
        ),
        "string.Formatter.sample = string.Formatter.parse",
    ),
    "patch under many wrappers": (
        (
            "import functools, string\nN = 1\ng = lambda *_: N\n"
            "for _ in range(9): g = functools.partial(functools.lru_cache(0)(g))\n"
            "string.Formatter.sample = functools.partialmethod(lambda self, h: h(), g)\n"
            "def f(): return string.Formatter().sample()"
        ),
        "N = 2",
    ),
}


@pytest.fixture(autouse=True)
def unpatched(monkeypatch):
    monkeypatch.setattr("string.Formatter.sample", None, raising=False)
    monkeypatch.setattr("string.sample", None, raising=False)


@pytest.mark.parametrize("name", CHANGES)
def test_key_and_guard_both_notice(load, name):
    program, change = CHANGES[name]
    m = load(program)
    before, taken = m.f(), snapshot(m.f, strict=True)
    assert all(taken.is_current() for _ in range(3)) and fingerprint(m.f) == taken.fingerprint
    exec(change, vars(m))
    assert not taken.is_current() and fingerprint(m.f) != taken.fingerprint
    assert m.f() != before


@pytest.mark.parametrize(
    "body", ["g()", "wrapped()", "T[1]()", "T[i]()", "K().m()", "k.m()", "isinstance(i, K)", "j = K(); j.m()"]
)
def test_the_docstring_of_what_is_only_called_is_left_out(load, body):
    program = f"""
        import functools, json
        def g(): "Words."
        class K:
            "Words."
            def m(self): "Words."; return json.dumps(self.n)
        wrapped, T, k = functools.cache(g), {{1: g}}, K()
        def f(i): {body}
    """
    assert fingerprint(load(program).f) == fingerprint(load(program.replace("Words", "Others")).f)


@pytest.mark.parametrize(
    ("body", "is_keyed"),
    [
        ("def g(): 'Words.'\n return g()", False),
        ("def g(): 'Words.'\n return g.__doc__", True),
        ("def g(): 'Words.'\n return tool(g)", True),
        ("@tool\n def g(): 'Words.'\n return g()", True),
        ("class K(tool): 'Words.'\n return K.schema()", True),
        ("class K(tool):\n  def m(self): 'Words.'\n return K()", True),
    ],
)
def test_a_nested_docstring_is_keyed_unless_its_function_is_only_called(load, body, is_keyed):
    program = f"def f(tool):\n {body}"
    first, second = (fingerprint(load(it).f) for it in (program, program.replace("Words", "Others")))
    assert (first != second) == is_keyed


@pytest.mark.parametrize(
    ("body", "is_keyed"),
    [
        ("f.calls += 1", False),
        ("g()", False),
        ("TABLE[0]()", False),
        ("g(); return g.calls", True),
        ("return [it.calls for it in TABLE]", True),
        ("return [vars(it) for it in TABLE]", True),
        ("return '{0.calls}'.format(g)", True),
    ],
)
def test_a_counter_on_a_function_is_keyed_only_if_it_is_read(load, body, is_keyed):
    m = load(f"""
        def counted(fn):
            def wrapper():
                wrapper.calls += 1
                return fn()
            wrapper.calls = 0
            return wrapper
        g = counted(int)
        TABLE = [g]
        def f(): {body}
        f.calls = 0
    """)
    before = snapshot(m.f)
    m.f(), m.g()
    assert (fingerprint(m.f) == before.fingerprint) == before.is_current() == (not is_keyed)


def test_a_counter_is_keyed_if_locals_can_read_it(load):
    program = "def make(n):\n def f():\n  nonlocal n\n  n += 1\n  return locals()['n']\n return f"
    make = load(program).make
    assert fingerprint(make(1)) != fingerprint(make(2))


def test_a_hasher_is_asked_again(tmp_path):
    (file := tmp_path / "data").write_text("a")
    taken = snapshot(lambda: file, hashers={type(file): lambda path: path.read_text()})
    assert taken.is_current()
    file.write_text("b")
    assert not taken.is_current()


def test_a_hasher_spares_the_guard_the_contents():
    weights = np.ones(4)
    taken = snapshot(lambda: weights, hashers={np.ndarray: lambda it: (it.shape, it.dtype)})
    weights[0] = 2
    assert taken.is_current()
    weights.resize(5, refcheck=False)
    assert not taken.is_current()


def test_an_array_that_is_shared_with_native_state_is_guarded_on_its_own(load):
    m = load("import numpy\nW = numpy.ones(2)\nA = ValueError(W)\ndef f(): return A, [[W]]")
    taken = snapshot(m.f)
    m.A.args = (m.W.copy(),)
    m.W[0] = 2
    assert not taken.is_current()


def test_columns_of_one_table_share_no_memory():
    table = np.arange(12.0).reshape(3, 4)
    for first, second, is_shared in [(np.s_[:, :-1], np.s_[:, -1], False), (np.s_[:, :2], np.s_[:, 1], True)]:
        views = [table[first], table[second]]
        assert (fingerprint(views) != fingerprint([it.copy() for it in views])) == is_shared


@pytest.mark.parametrize(
    ("body", "is_read"),
    [
        ("kw['a'], kw.get('b'), 'c' in kw", False),
        ("list(kw)", True),
        ("dict(**kw)", True),
        ("kw.popitem()", True),
        ("locals()", True),
    ],
)
def test_keyword_order_is_keyed_only_if_it_can_be_seen(load, body, is_read):
    f = load(f"def f(**kw): return {body}").f
    first, second = (fingerprint(f, args={"kw": it}) for it in ({"a": 1, "b": 2}, {"b": 2, "a": 1}))
    assert (first != second) == is_read


def test_import_as_takes_the_packages_attribute(load, tmp_path):
    (tmp_path / "sample_package").mkdir()
    (tmp_path / "sample_package/sub.py").write_text("N = 1")
    f = load("def f():\n import sample_package.sub as s\n return s.N").f
    taken = snapshot(f)
    sys.modules["sample_package"].sub = type("Other", (), {"N": 2})
    assert f() == 2 and not taken.is_current() and fingerprint(f) != taken.fingerprint


def test_a_module_that_is_imported_by_a_literal_is_entered(load):
    plugin = load("N = 1", name="sample_plugin")
    f = load("import importlib\ndef f(): return importlib.import_module('sample_plugin').N").f
    taken = snapshot(f, strict=True)
    plugin.N = 2
    assert not taken.is_current() and [it.name for it in taken.changes()] == ["N"]


def test_an_annotation_whose_variable_is_gone_is_opaque(load):
    m = load("def make(size):\n def kernel(x: 'tuple[size]', y: 'Unknown'): pass\n return kernel")
    with pytest.raises(livescope.OpaqueDependency, match="size, a variable of the enclosing function"):
        snapshot(m.make(1), strict=True)
    assert not snapshot(m.make(1), ignore=["size"]).opaque


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs type parameters")
def test_type_parameters_are_keyed_if_they_are_read(load):
    program = "def g[T: {}](): pass\ndef f(): return g.__type_params__[0].__bound__"
    assert fingerprint(load(program.format("int")).f) != fingerprint(load(program.format("str")).f)


def test_the_time_zone_is_keyed(load, monkeypatch):
    m = load("import time\ndef f(): return time.localtime(0)\ndef g(): return time.time()")
    local, timer = snapshot(m.f), snapshot(m.g)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XYZ-7")
        time.tzset()
        seen = local.is_current(), timer.is_current(), [it.name for it in local.changes()]
    time.tzset()
    assert seen == (False, True, ["time.zone"])


def test_the_locale_is_keyed(keyed):
    script = (
        "import locale\nlocale.setlocale(locale.LC_COLLATE, %r)\ndef f(): return locale.strcoll('a', 'B')"
    )
    assert keyed(script % "C")["key"] != keyed(script % "C.UTF-8")["key"]


def test_an_interrupt_is_never_swallowed(load, monkeypatch):
    names = [f"n{index}" for index in range(200)]
    f = load(f"{' = '.join(names)} = 1.5\ndef f(): return {', '.join(names)}").f
    swallowed, rng, caught = [], random.Random(0), 0
    monkeypatch.setattr(sys, "unraisablehook", swallowed.append)
    start = time.perf_counter()
    snapshot(f)
    duration, handler = time.perf_counter() - start, signal.signal(signal.SIGALRM, signal.default_int_handler)

    # On 3.13, an interrupt at the jump that ends a loop can escape a `try` in the same function.
    def take_until_interrupted():
        signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, duration))
        while not swallowed:
            snapshot(f)

    try:
        for _ in range(300):
            try:
                take_until_interrupted()
            except KeyboardInterrupt:
                caught += 1
    finally:
        signal.signal(signal.SIGALRM, handler)
    assert (caught, swallowed) == (300, [])
