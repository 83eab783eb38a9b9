"""From a tree back to a live function."""

import argparse
import ast
import asyncio
import asyncio.base_events
import dataclasses
import gc
import inspect
import linecache
import os
import sys
import textwrap
import threading
import traceback
import types
import warnings
import weakref

import livescope
import pytest
from livescope import CompileError, LimitExceeded, SourceUnavailable, parser, rebuild, resolve
from livescope.inspect import getsource


class Subtract(ast.NodeTransformer):
    def visit_BinOp(self, node):
        node.op = ast.Sub()
        return self.generic_visit(node)


def subtracting(fn, **options):
    return rebuild(fn, Subtract().visit(resolve(fn).tree), **options)


def call(name, *arguments):
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def failing_line(fn, *arguments):
    with pytest.raises(ZeroDivisionError) as caught:
        fn(*arguments)
    frame = traceback.extract_tb(caught.tb)[-1]
    return frame.filename, frame.lineno


def test_a_method_keeps_its_surroundings(load):
    m = load("""
        from __future__ import annotations
        ran = []
        class Base:
            def m(self, x): return x
        def make(n):
            class C(Base):
                __secret = 5
                @(lambda f: ran.append("decorator") or f)
                def m(self, x=ran.append("default") or 1, *, __k: Missing = 2):
                    "Adds."
                    nonlocal n
                    def inner(a: Missing): pass
                    n += 1
                    return super().m(x) + self.__secret + n + __k
            return C
    """)
    instance = m.make(10)()
    old = type(instance).m
    new = subtracting(instance.m)
    assert (new(instance), old(instance)) == (1 - 5 - 11 - 2, 1 + 5 + 12 + 2)
    assert m.ran == ["default", "decorator"] and new.__globals__ is vars(m)
    assert all(a is b for a, b in zip(new.__closure__, old.__closure__, strict=True))
    for name in ["name", "qualname", "module", "doc", "defaults", "kwdefaults", "annotations"]:
        assert getattr(new, f"__{name}__") == getattr(old, f"__{name}__")


def test_every_kind_of_function(load):
    m = load("""
        import types
        small = lambda a, b=2: a + b
        def generator(a): yield a + 1
        async def coroutine(a): return a + 1
        async def stream(a): yield a + 1
        @types.coroutine
        def awaitable(a): return a + 1; yield
        def recursive(n): return n + recursive(0) if n else 100
        def makes_class():
            class K:
                def m(self): return 1 + 1
            return K
    """)

    async def drive():
        awaited = [await subtracting(fn)(5) for fn in (m.coroutine, m.awaitable)]
        return awaited + [value async for value in subtracting(m.stream)(5)]

    assert asyncio.run(drive()) == [4, 4, 4]
    assert (subtracting(m.small)(5), list(subtracting(m.generator)(5))) == (3, [4])
    assert subtracting(m.recursive)(5) == -95
    made = subtracting(m.makes_class)()
    assert (made().m(), made.m.__qualname__) == (0, "makes_class.<locals>.K.m")
    assert made.__qualname__ == "makes_class.<locals>.K"


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs type parameters")
def test_a_generic_function(load):
    f = load("def f[T, U](x: U) -> U:\n    return T\n").f
    tree = resolve(f).tree
    assert rebuild(f, tree)(0) is f.__type_params__[0]
    tree.body[0].value.id = "U"
    new = rebuild(f, tree)
    assert new(0) is f.__type_params__[1] is new.__annotations__["x"]
    assert new.__type_params__ == f.__type_params__
    tree.type_params[0].name = "V"
    with pytest.raises(CompileError, match="no type parameter 'V'"):
        rebuild(f, tree)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs lazy annotations")
def test_annotations_stay_unevaluated(load):
    m = load("def f(x: Later): return x + 1\n")
    new = subtracting(m.f)
    m.Later = int
    assert new.__annotations__ == {"x": int}


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def test_real_functions_come_back_as_they_were():
    def facts(fn):
        fields = ["name", "qualname", "filename", "firstlineno", "flags", "names", "varnames", "freevars"]
        return [
            ([getattr(code, f"co_{field}") for field in fields], {line for *_, line in code.co_lines()})
            for code in code_objects(fn.__code__)
        ], (fn.__defaults__, fn.__kwdefaults__, fn.__doc__)

    modules = [argparse, asyncio.base_events, dataclasses]
    members = [value for module in modules for value in vars(module).values()]
    members += [value for cls in members if isinstance(cls, type) for value in vars(cls).values()]
    found = [resolve(fn, unwrap=False) for fn in members if isinstance(fn, types.FunctionType)]
    found = [r for r in found if r.has_source]
    assert len(found) > 250
    for r in found:
        assert facts(rebuild(r.function, r.tree)) == facts(r.function)


@pytest.mark.parametrize("top_level", ["", "_super = super"])
def test_super_compiles_as_it_did(load, top_level):
    """CPython has a special instruction for `super().x`, unless the module's top level mentions `super`."""
    method = load(f"{top_level}\nclass C:\n    def m(self): return super().__repr__()").C.m
    assert rebuild(method, resolve(method).tree).__code__.co_code == method.__code__.co_code


def test_names(load):
    m = load("""
        def make(n):
            class K:
                def f(self): return n, f, __extra
            return K.f
    """)
    old = m.make(1)
    new = rebuild(old, resolve(old).tree, names={"f": 2, "__extra": 3, "unused": 4})
    assert new(None) == (1, 2, 3) and not hasattr(m, "f") and resolve(new)["f"] == 2
    again = rebuild(new, resolve(new).tree, names={"n": 5, "__extra": 6})
    assert (again(None), new(None)) == ((5, 2, 6), (1, 2, 3))
    with pytest.raises(TypeError, match="must be str"):
        rebuild(old, resolve(old).tree, names={1: 2})


def test_a_decorated_function_is_the_one_that_the_tree_is_of(load):
    m = load("""
        import functools
        def doubled(fn, by=2):
            @functools.wraps(fn)
            def wrapper(x): return fn(x) + by
            return wrapper
        @doubled
        def f(x=7): return x + 1
    """)
    assert subtracting(m.f)() == 6
    outer = rebuild(m.f, Subtract().visit(resolve(m.f, unwrap=False).tree))
    assert outer(5) == 4 and resolve(outer).function is outer


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ("a, b, c, *, k", "(a, b=[1], c=2, *, k=3)"),
        ("extra, a, c, b, *, k", "(extra, a, c=2, b=[1], *, k=3)"),
        ("x, y, z, *, j", "(x, y=[1], z=2, *, j=3)"),
        ("a, b", "(a, b=[1])"),
        ("a, b=never(), c=0, k=0, new=(-1, None), *, last", "(a, b=[1], c=2, k=3, new=(-1, None), *, last)"),
        ("a, b, c, new", "follows one that has"),
        ("a, b, c, new=never()", "must be a literal"),
    ],
)
def test_defaults_follow_their_parameters(load, parameters, expected):
    f = load("def f(a, b=[1], c=2, *, k=3): pass\n").f
    tree = ast.parse(f"def f({parameters}): pass")
    if expected.startswith("("):
        assert str(inspect.signature(rebuild(f, tree))) == expected
    else:
        with pytest.raises(CompileError, match=expected) as caught:
            rebuild(f, tree)
        assert caught.value.node.arg == "new"


DIVIDES = """
    # Not on the first line.
    def same(f): return f
    class K:
        @same
        def f(x):
            y = (x
                + 0)
            return 1 / y
"""


@pytest.mark.parametrize(
    "origin",
    [
        lambda f: resolve(f).tree,
        lambda f: parser.parse_entity(f)[0],
        lambda f: ast.parse(textwrap.dedent(inspect.getsource(f))),
    ],
)
def test_a_tree_of_any_origin_has_the_users_lines(load, origin):
    m = load(DIVIDES)
    new = rebuild(m.K.f, origin(m.K.f))
    assert failing_line(new, 0) == (m.__file__, 8)
    assert list(new.__code__.co_positions()) == list(m.K.f.__code__.co_positions())


@pytest.mark.parametrize(
    "node",
    [
        ast.BinOp(ast.Constant(1), ast.Div(), ast.Constant(0)),
        ast.parse("1 / 0", mode="eval").body,
        ast.BinOp(ast.Constant(1), ast.Div(), ast.Constant(0), lineno=6, end_lineno=2),
    ],
)
def test_a_new_node_is_on_its_parents_line(load, node):
    m = load(DIVIDES)
    tree = resolve(m.K.f).tree
    tree.body[0].value = node
    before = ast.dump(tree, include_attributes=True)
    assert failing_line(rebuild(m.K.f, tree), 1) == (m.__file__, 6)
    assert ast.dump(tree, include_attributes=True) == before


def test_a_function_without_source_and_a_tree_built_by_hand():
    old = eval("lambda x: x")
    tree = ast.Lambda(
        ast.parse("lambda x: 0").body[0].value.args, call("pair", ast.Constant((1, frozenset([2]))))
    )
    new = rebuild(old, tree, names={"pair": list})
    assert new(0) == [1, frozenset([2])]
    assert ast.dump(resolve(new).tree) == ast.dump(tree)


def test_the_result_is_resolved_keyed_and_rebuilt_again(load):
    m = load("N = 1\ndef f(x):\n    return x + N\ndef g(x):\n    return x - N\n")
    new = subtracting(m.f)
    r = resolve(new)
    assert r.source == getsource(new) == getsource(new.__code__) == "def f(x):\n    return x - N\n"
    assert (r["N"], r.references[1].line) == (1, 3) and "x + N" in r.annotate({r.references[1]: "here"})
    assert livescope.fingerprint(subtracting(m.f)) == livescope.fingerprint(new) != livescope.fingerprint(m.f)
    tree = r.tree
    tree.body[0].value = call("abs", tree.body[0].value)
    assert rebuild(new, tree)(-4) == 5 and resolve(m.f).source == "def f(x):\n    return x + N\n"


def test_functions_inside_the_result_have_their_own_trees(load):
    m = load("def f(n):\n    def g(): return n + 1\n    return g, lambda: n + 2, lambda: n + 3\n")
    g, first, _ = subtracting(m.f)(5)
    assert (resolve(g).source, resolve(g)["n"]) == ("def g():\n    return n - 1\n", 5)
    with pytest.raises(SourceUnavailable, match="inside a rebuilt function"):
        getsource(first)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (ast.Break(), "outside loop"),
        (ast.Nonlocal(["missing"]), "no binding"),
        (ast.If(ast.Constant(1), [], []), "empty body"),
        (ast.Assign([ast.Name("a", ast.Load())], ast.Constant(1)), "Store context"),
        (ast.Expr(ast.Constant([1])), "invalid type"),
    ],
)
def test_a_tree_that_does_not_compile(load, statement, message):
    m = load("def f(x):\n    x = 1\n    if 'é':\n        pass\n")
    tree = resolve(m.f).tree
    tree.body[1].body += [ast.Pass(), statement]
    with pytest.raises(CompileError, match=message) as caught:
        rebuild(m.f, tree)
    error = caught.value
    assert isinstance(error, SyntaxError) and error.node is statement
    assert (error.filename, error.lineno, error.offset, error.text) == (m.__file__, 3, 5, "    if 'é':")


def test_what_is_no_definition(load):
    f = load("def f(): pass\n").f
    broken = resolve(f).tree
    broken.body = [None]
    for tree in ["def f(): pass", ast.parse("class K: pass"), ast.parse("def f(): pass\nf()"), broken]:
        with pytest.raises(TypeError):
            rebuild(f, tree)
    with pytest.raises(TypeError):
        rebuild(len, resolve(f).tree)


def test_deep_trees_on_a_small_stack(load):
    f, outcomes = load("def f(x):\n    return x\n").f, []

    def nested(depth):
        tree = resolve(f).tree
        for _ in range(depth):
            tree.body[0].value = ast.UnaryOp(ast.USub(), tree.body[0].value)
        return tree

    def attempt():
        for tree in trees:
            try:
                outcomes.append(rebuild(f, tree)(1))
            except LimitExceeded:
                outcomes.append("refused")

    trees = [nested(201), nested(2400), nested(3000), nested(1)]
    trees[3].body[0].value.operand = trees[3].body[0].value
    usual = threading.stack_size(256 * 1024)
    thread = threading.Thread(target=attempt)
    thread.start()
    threading.stack_size(usual)
    thread.join()
    assert outcomes in ([-1, 1, "refused", "refused"], [-1, "refused", "refused", "refused"])


def test_nothing_is_left_behind(load, tmp_path):
    class Helper: ...

    with pytest.warns(SyntaxWarning):
        f = load("def f(x):\n    return helper, x is 1, lambda: x\n").f
    tree, helper = resolve(f).tree, Helper()
    before = os.listdir(tmp_path), set(linecache.cache)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        new = rebuild(f, tree, names={"helper": helper})
    assert resolve(new).tree.name == "f"
    watched = [weakref.ref(it) for it in (new, helper, tree, *code_objects(new.__code__))]
    del new, helper, tree
    gc.collect()
    assert [ref() for ref in watched] == [None] * 5
    assert (os.listdir(tmp_path), set(linecache.cache)) == before
