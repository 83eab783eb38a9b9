"""On plain values, converted code is the code that the user wrote."""

import asyncio
import functools
import gc
import inspect
import textwrap
import traceback
import weakref

import livescope
import pytest
from control_flow import Masked

HELPERS = """
import contextlib, functools, sys, warnings
log = []
class Loud:
    def __init__(self, name, truth): self.name, self.truth = name, truth
    def __repr__(self): return self.name
    def __bool__(self):
        log.append(f"bool {self}")
        return self.truth
    def __lt__(self, other):
        log.append(f"{self} < {other}")
        return self
    __gt__ = __lt__
def see(value):
    log.append(f"see {value}")
    return value
yes, no = Loud("yes", True), Loud("no", False)
class Mortal:
    def __del__(self): log.append("gone")
class Base:
    def name(self): return "base"
"""

BODIES = {
    "truth once in a test": "if see(no) and see(yes) or not see(yes): return 1",
    "operand as the value": "return see(yes) and see(no) and see(1), see(no) or see(yes) or see(1)",
    "chain": "return see(yes) < see(yes) < see(no) < see(1) < see(2), 1 in [1] not in [] is not None",
    "chain in a test": "while see(no) < see(1) < see(2): pass",
    "conditional": "return see(1) if see(no) else see(2) if see(yes) else see(3)",
    "elif": "if no: see(1)\nelif log is None: see(2)\nelif yes: see(3)\nelse: see(4)",
    "min and max": "return max(yes, no, yes), min([no, yes], key=see), max([], default=3), min(2, 1, key=None)",
    "max of nothing": "return max(x for x in ())",
    "max with a wrong keyword": "return max(1, 2, default=3)",
    "range": "return range(1, 9, 2), list(reversed(range(2))), range(1, 2, 0)",
    "store order": "see({})[see(1)], see([0])[see(0)] = see('ab')\nsee([1])[see(0)] += see(2)",
    "no value is kept": "if Mortal(): see(1)\nx = Mortal() and 2\nsee(x)\nfor _ in [Mortal(), 1][::-1]: break\nsee(3)",
    "locals": "b = a = 1\nif a: c = 2\nreturn list(locals().items()), sorted(vars()), dir()",
    "eval and exec": "a = 2\nif a: return eval('a + 1'), exec('log.append(a)')",
    "unbound": "if no: x = 1\nreturn x",
    "del": "x = 1\nif x: del x\ndel x",
    "handler variable": "try: 1 / 0\nexcept Exception as e:\n    if e: see(repr(e))\nreturn e",
    "finally overrides": "for i in 1, 2:\n    try:\n        if i: return i\n    finally:\n        if i < 2: continue",
    "try else": "for i in 0, 1:\n    try:\n        if i: break\n    except OSError: pass\n    else: see(i)",
    "exception group": "try: raise ExceptionGroup('', [OSError()])\nexcept* OSError:\n    if yes: see(1)",
    "with": "with contextlib.suppress(OSError):\n    if yes: raise OSError\n    return 1\nreturn 2",
    "match": "match see([1, 2]):\n    case [x, y] if no: return 0\n    case [x, *r] if x and r: return r",
    "walrus": "rows = [y for x in (1, 0, 2) if x and (y := x * 2)]\nreturn rows, y",
    "lambda in an iterable": "return [x for x in (lambda v: v and [v] or [])(3)]",
    "late binding": "return [g() for g in [lambda: i if i else -1 for i in range(2)]]",
    "generator": "def g():\n    while (yield 1) or (yield 2):\n        if yes: return 5\nit = g()\nreturn next(it), next(it), it.send(1)",
    "class": "class C(Base):\n    __x = 1 if yes else 2\n    def name(self):\n        if self.__x: return super().name(), __class__.__qualname__\nreturn C().name(), sorted(vars(C))",
    "constructor": "class C:\n    def __init__(self, x): return see(x)\nC(None)\nC(x=1)",
    "wrong call": "see(1, 2)",
    "callables": "return functools.partial(see, 1)(), Base().name(), repr(Loud('a', True))",
    "names like ours": "ls__, frame__, item__ = 1, 2, 3\nif ls__: return locals()",
    "frames": "if yes: return (lambda: sys._getframe(1).f_code.co_name)()",
    "warning": "with warnings.catch_warnings(record=True, action='always') as caught:\n    if yes: warnings.warn('x')\nreturn caught[0].lineno",
    "line of a method": "return ('a'\n    .upper()\n    .index('b'))",
    "line of a test": "if (yes and\n    1 / 0): pass",
    "not iterable": "for x in 3:\n    if x: break",
    "assert": "assert yes and no, see('why')",
    "global": "global total\ntotal = 0\nfor total in range(3):\n    if total: break\nreturn globals()['total']",
    "annotations": "def g(x: see(1) if no else 2 = yes and 3) -> int: 'doc'\nreturn g.__annotations__, g.__defaults__, g.__doc__",
    "f-string": "return f'{1 if no else 2!r:>{yes and 3}}'",
}


def outcome(module, function):
    module.log.clear()
    try:
        result = repr(function())
    except Exception as error:
        result = (
            repr(error),
            [(frame.name, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)],
        )
    return result, list(module.log)


@pytest.mark.parametrize("name", BODIES)
def test_results_effects_and_tracebacks_are_the_same(load, name):
    m = load(f"{HELPERS}def f():\n{textwrap.indent(BODIES[name], '    ')}\n")
    assert outcome(m, livescope.convert(m.f, Masked())) == outcome(m, m.f)


def test_coroutines(load):
    m = load("""
        async def numbers(n):
            for i in range(n):
                if i > 2:
                    return
                yield i
        async def f(n):
            async for i in numbers(n):
                if i == 1:
                    continue
                n += i
            else:
                return n and [i async for i in numbers(n) if i]
    """)
    assert asyncio.run(livescope.convert(m.f, Masked())(5)) == asyncio.run(m.f(5)) == [1, 2]


def test_it_looks_like_the_original(load):
    m = load("def f(x: int, y=[], *, z=2) -> int:\n    'Text.'\n    if x: yield y\nf.tag = 1")
    converted = livescope.convert(m.f, Masked())
    assert inspect.signature(converted) == inspect.signature(m.f) and inspect.isgeneratorfunction(converted)
    assert (converted.__qualname__, converted.__doc__, converted.tag) == ("f", "Text.", 1)
    assert next(converted(1)) is m.f.__defaults__[0]


def test_a_code_object_is_converted_once_and_not_kept(load):
    m = load("def make(k):\n    return lambda x: x and k")
    first, second = livescope.convert(m.make(1), Masked()), livescope.convert(m.make(2), Masked())
    assert first.__code__ is second.__code__ is livescope.convert(first, Masked()).__code__
    assert (first(5), second(5)) == (1, 2)
    code = weakref.ref(first.__code__)
    del first, second, m.make
    gc.collect()
    gc.collect()  # Without the GIL, only the collector frees code, and the original has to go first.
    assert code() is None


def test_a_suspended_generator_in_a_cycle_is_collected(load):
    m = load("class C:\n    def g(self):\n        for x in [self]:\n            if x: yield x; break")
    instance = m.C()
    instance.generator = livescope.convert(instance.g, Masked())()
    alive = weakref.ref(next(instance.generator))
    del instance
    gc.collect()
    assert alive() is None


def test_long_and_deep_functions(load):
    chain = "".join(f"    {'el' * bool(n)}if x == {n}: return {n}\n" for n in range(400))
    guards = "".join(f"    if x == {n}: return {n}\n" for n in range(400, 2000))
    loops = "".join(f"{'    ' * n}for _ in (1,):\n" for n in range(1, 20)) + "    " * 20 + "return -1\n"
    converted = livescope.convert(load(f"def f(x):\n{chain}{guards}{loops}").f, Masked())
    assert [converted(x) for x in (399, 1999, 5000)] == [399, 1999, -1]


def test_endless_recursion_is_a_recursion_error(load):
    m = load("class C:\n    def __init__(self): max([1], key=lambda _: C())\ndef f(): C()")
    with pytest.raises(RecursionError):
        livescope.convert(m.f, Masked())()


def test_what_cannot_be_converted():
    with pytest.raises(livescope.SourceUnavailable):
        livescope.convert(eval("lambda: 1"), Masked())
    with pytest.raises(TypeError, match="not callable"):
        livescope.convert(3, Masked())
    with pytest.raises(TypeError, match="Backend"):
        livescope.convert(outcome, Masked)
    assert livescope.convert(functools.partial(abs, -1), Masked())() == 1


def test_a_converted_function_has_a_key_that_follows_its_globals(load):
    m = load("N = 1\ndef f(x):\n    if x: return N")
    taken = livescope.snapshot(livescope.convert(m.f, livescope.Backend()))
    assert not taken.opaque and taken.is_current()
    m.N = 2
    assert not taken.is_current()
