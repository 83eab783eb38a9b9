import functools
import gc
import math
import os
import sys
import types
import weakref

import livescope
import pytest
from livescope.qual_names import from_str


def last(result, name):
    return [r for r in result.references if str(r.name) == name][-1]


def reasons(result, *names):
    return [last(result, name).reason for name in names]


def test_references_come_in_source_order_with_their_prefixes(load):
    m = load("""
        import os as system
        TABLE, KEY = {"k": (1, 2)}, "k"
        @(lambda f: f)
        def f(p: int = len):
            "é"; x: float = system.path.sep
            p += TABLE[KEY][-1]
    """)
    r = livescope.resolve(m.f)
    assert [(str(x.name), x.line, x.column, x.kind) for x in r.references] == [
        ("float", 5, 13, "builtin"),
        ("system", 5, 21, "global"),
        ("system.path", 5, 21, "global"),
        ("system.path.sep", 5, 21, "global"),
        ("p", 6, 4, "parameter"),
        ("TABLE", 6, 9, "global"),
        ("TABLE[KEY]", 6, 9, "global"),
        ("TABLE[KEY][-1]", 6, 9, "global"),
        ("KEY", 6, 15, "global"),
    ]
    assert last(r, "system.path.sep").fqn == ("os", "path", "sep")
    assert last(r, "TABLE[KEY][-1]").fqn == ("TABLE", "[KEY]", "[-1]")
    assert (last(r, "p").reason, last(r, "p").fqn, r.function) == ("argument", None, m.f)


def test_looking_up_by_name(load):
    r = livescope.resolve(load("T = {'k': 1}\ndef f(x): return T['k'], x\n").f)
    assert r['T["k"]'] == r["T['k']"] == r[from_str("T['k']")] == 1
    assert not any(name in r for name in ["x", "nope", "1 +", "", 5, None])
    with pytest.raises(KeyError, match="x"):
        r["x"]
    with pytest.raises(LookupError, match="x has no value: argument"):
        _ = last(r, "x").value
    assert repr(r) == "<Resolution of f: 2 of 3 references resolved>"
    assert repr(r.references[1]) == "<Reference T['k'] at 2:17, global, of type int>"


def test_values_are_read_afresh_and_then_kept(load):
    m = load("def f(): return len\n")
    before = livescope.resolve(m.f)
    m.len = 5
    assert (before["len"], livescope.resolve(m.f)["len"]) == (len, 5)
    m.f.__code__ = load("def g(): return abs\n").g.__code__
    assert livescope.resolve(m.f)["abs"] is abs


def test_cells(load):
    m = load("""
        full = empty = hidden = "global"
        def build():
            full = hidden = "cell"
            def f():
                def g():
                    global hidden
                    return hidden
                return full, empty.real, hidden
            return f
            empty = 1
    """)
    r = livescope.resolve(m.build())
    assert [x.value for x in r.references if x.resolved] == ["global", "cell", "cell"]
    assert reasons(r, "empty", "empty.real") == ["unbound", "unbound"]


def test_a_class_body_reads_the_global_until_it_binds_the_name(load):
    m = load("""
        size = __class__ = "global"
        def f(size):
            class K:
                size = size
                again = size, __qualname__, __class__
                def method(self):
                    return __class__
    """)
    r = livescope.resolve(m.f, args={"size": 1})
    assert [(x.kind, x.resolved) for x in r.references] == [
        ("global", True),
        ("local", False),
        ("local", False),
        ("global", True),
        ("local", False),
    ]
    assert r["size"] == "global"


def test_private_names(load):
    m = load("""
        _K__g, _Inner__g = 1, 2
        class K:
            def __init__(self): self.__secret = 7
            def f(self, __p):
                class Inner:
                    x = __g
                return __g, self.__secret, __p, __class__
            def declare(self):
                global bare
                def bare(): return __g
    """)
    r = livescope.resolve(m.K().f, args={"__p": 3})
    assert [x.value for x in r.references if str(x.name) != "self"] == [2, 1, 7, 3, m.K]
    assert last(r, "self.__secret").fqn == ("K", "__secret")
    m.K().declare()
    assert livescope.resolve(m.bare)["__g"] == 1


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs type parameters")
def test_type_parameters(load):
    m = load("""
        T = U = "global"
        def f[T]():
            def g[U](x: U): return T, U
    """)
    r = livescope.resolve(m.f)
    assert r["T"] is m.f.__type_params__[0] and "U" not in r


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_lazy_global_is_loaded_unless_nothing_may_run(load, tmp_path):
    (tmp_path / "loaded_late.py").write_text("N = 3")
    f = load("lazy import loaded_late\ndef f(): return loaded_late.N\n").f
    assert reasons(livescope.resolve(f, evaluate="none"), "loaded_late.N") == ["runs_code"]
    assert "loaded_late" not in sys.modules and livescope.resolve(f)["loaded_late.N"] == 3


@pytest.mark.parametrize("statement", ["def g(x: G): pass", "def g() -> G: pass", "class K: x: G"])
def test_a_nested_annotation_is_read_when_this_python_reads_it(load, statement):
    m = load(f"G = 1\ndef f():\n    global G\n    {statement}\n    G = 2\n")
    assert reasons(livescope.resolve(m.f), "G") == ["reassigned" if sys.version_info >= (3, 14) else None]


def test_imports_are_followed_and_carried_out_only_on_request(load, tmp_path):
    (tmp_path / "pack_for_imports").mkdir()
    (tmp_path / "pack_for_imports/leaf.py").write_text("N = 4\n")
    (tmp_path / "pack_for_imports/__init__.py").write_text(
        "def f():\n"
        "    import os.path, math as m, no_such_module\n"
        "    import os.path as p\n"
        "    from math import pi, nope\n"
        "    from . import leaf\n"
        "    from .leaf import N\n"
        "    return os, m, p, pi, nope, leaf.N, N, no_such_module\n"
    )
    f = load("from pack_for_imports import f\n").f
    r = livescope.resolve(f)
    assert (r["os"], r["m"], r["p"], r["pi"]) == (os, math, os.path, math.pi)
    assert reasons(r, "nope", "leaf.N", "N", "no_such_module") == ["no_attribute", *["runs_code"] * 3]
    r = livescope.resolve(f, evaluate="all")
    assert (r["leaf.N"], r["N"], last(r, "no_such_module").reason) == (4, 4, "raised")
    assert livescope.resolve(f, evaluate="none")["leaf.N"] == 4


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
def test_a_known_class_gives_its_attributes(load, future):
    m = load(f"""
        {future}
        import collections
        class Model:
            options = collections.OrderedDict
            def run(self): ...
            @property
            def size(self): ...
        def f(plain: Model, quoted: "Model", dotted: collections.Counter, told, lost: Model, *rest: Model):
            made, lost = 1, 2
            built = Model()
            same = plain
            kind = type(plain)
            return (plain.run, quoted.run, told.run, built.run, same.run, dotted.most_common,
                plain.options.keys, plain.nope, built.nope, plain.size.fget, lost.run, rest.run, kind.mro)
    """)
    r = livescope.resolve(m.f, arg_types={"told": m.Model})
    for root in ["plain", "quoted", "told", "built", "same"]:
        reference = last(r, f"{root}.run")
        assert (reference.value, reference.via_type, reference.fqn) == (m.Model.run, True, ("Model", "run"))
    assert "dotted.most_common" in r and last(r, "plain.options.keys").via_type
    assert reasons(r, "plain.nope", "built.nope", "plain.size.fget") == ["argument", "local", "argument"]
    assert reasons(r, "lost.run", "rest.run", "kind.mro") == ["reassigned", "argument", "local"]


def test_a_wrapper_keeps_its_own_annotations(load):
    m = load("""
        import functools
        def inner(x: list, y: list): ...
        @functools.wraps(inner)
        def wrapper(x, y: dict): return x.copy, y.copy
    """)
    r = livescope.resolve(m.wrapper, unwrap=False)
    assert "x.copy" not in r and r["y.copy"] is dict.copy


def test_bound_arguments_and_literals(load):
    m = load("""
        class Scale:
            factor = 2
            def __call__(self, x, y=5): return self.factor, x, y, MODE.upper, len
    """)
    r = livescope.resolve(functools.partial(m.Scale(), 3), literals={"MODE": "x", "len": 0, "y": 9})
    assert (r["self.factor"], r["x"], r["MODE.upper"](), r["len"]) == (2, 3, "X", 0)
    assert (last(r, "MODE.upper").kind, last(r, "y").reason, last(r, "x").fqn) == (
        "literal",
        "argument",
        ("int",),
    )
    assert livescope.resolve(functools.partial(m.Scale(), 3), args={"x": 4})["x"] == 4


def test_user_code_runs_once_and_only_when_allowed(load):
    m = load("""
        ran = []
        class Box:
            @property
            def size(self): return ran.append("size")
            @property
            def broken(self): raise ValueError
            @property
            def interrupted(self): raise KeyboardInterrupt
            def refuse(self, *other): raise SystemExit
            __repr__ = __eq__ = __hash__ = __bool__ = refuse
        box = Box()
        def f(): return box.size, box.size, box.broken.x
        def g(): return box.interrupted
    """)
    assert reasons(livescope.resolve(m.f), "box.size", "box.broken.x") == ["runs_code"] * 2 and not m.ran
    r = livescope.resolve(m.f, evaluate="all")
    assert reasons(r, "box.size", "box.broken.x") == [None, "raised"] and m.ran == ["size"]
    assert last(r, "box").fqn == ("box",) and "of type Box" in repr(last(r, "box"))
    with pytest.raises(KeyboardInterrupt):
        livescope.resolve(m.g, evaluate="all")


def test_globals_and_builtins_are_the_functions_own(load):
    class Defaulting(dict):
        def __missing__(self, name):
            return name

    code = load("def f(): return len, N\n").f.__code__
    r = livescope.resolve(types.FunctionType(code, {"__builtins__": {"N": 1}}))
    assert (last(r, "len").kind, last(r, "len").reason, last(r, "N").kind) == (
        "global",
        "undefined",
        "builtin",
    )
    hooked = types.FunctionType(code, Defaulting(N=2))
    assert reasons(livescope.resolve(hooked), "len", "N") == ["runs_code", None]
    assert livescope.resolve(hooked, evaluate="all")["len"] == hooked()[0] == "len"


def sample(a):
    return a


@pytest.mark.parametrize(
    ("target", "options", "error", "message"),
    [
        (len, {}, TypeError, "builtin"),
        (dict, {}, TypeError, "class"),
        (5, {}, TypeError, "not callable"),
        (sample, {"args": {"nope": 1}}, TypeError, r"nope.*sample\(a\)"),
        (sample, {"arg_types": {"nope": int}}, TypeError, "nope"),
        (sample, {"arg_types": {"a": 1}}, TypeError, "must be a class"),
        (sample, {"literals": {1: 1}}, TypeError, "must be str"),
        (sample, {"args": [1]}, TypeError, "Mapping"),
        (sample, {"evaluate": "some"}, ValueError, "some"),
    ],
)
def test_bad_calls(target, options, error, message):
    with pytest.raises(error, match=message):
        livescope.resolve(target, **options)


def test_a_cycle_through_a_resolution_is_collected():
    holder = type("Holder", (), {})()
    holder.references = livescope.resolve(sample, args={"a": holder}).references
    holder.resolution = livescope.resolve(sample, args={"a": holder})
    assert holder.resolution.references[0].value is holder
    alive = weakref.ref(holder)
    del holder
    gc.collect()
    assert alive() is None


def test_a_quoted_annotation_does_not_skip_the_scopes_around_it(load):
    module = load("""
        class Config:
            size = "global"

        class Model:
            class Config:
                size = "member"

            def run(self, c: "Config"):
                return c.size

        class Plain:
            def Config(self, c: "Config"):
                return c.size

        def shadowing():
            class Config:
                size = "local"

            def middle():
                def run(c: "Config"):
                    return c.size
                return run
            return middle()

        def factory():
            def run(c: "Config"):
                return c.size
            return run
    """)
    assert livescope.resolve(module.Model.run)["c.size"] == "member"
    # From 3.14 on, an annotation sees the finished class, where the name is the method's.
    assert ("c.size" in livescope.resolve(module.Plain.Config)) == (sys.version_info < (3, 14))
    assert livescope.resolve(module.factory())["c.size"] == "global"
    assert "c.size" not in livescope.resolve(module.shadowing())
