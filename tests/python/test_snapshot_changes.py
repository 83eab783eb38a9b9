"""What a snapshot must notice, and what it must not. Each case is a module with an `f`, and a statement."""

import sys
import textwrap

import livescope
import pytest

BOX = "class Box:\n    def __init__(self, **fields): vars(self).update(fields)\n"

# The statement changes what f() gives.
NOTICED = {
    "global": ("N = 1\ndef f(): return N", "N = 2"),
    "int to float": ("N = 1\ndef f(): return N", "N = 1.0"),
    "int to bool": ("N = 1\ndef f(): return N", "N = True"),
    "sign of zero": ("N = 0.0\ndef f(): return N", "N = -0.0"),
    "huge int": ("N = 2**200\ndef f(): return N", "N += 2**100"),
    "lone surrogate": ("S = '\\ud800'\ndef f(): return S", "S = '\\ud801'"),
    "text to bytes": ("S = 'a'\ndef f(): return S", "S = b'a'"),
    "end of a long text": ("S = 'a' * 999\ndef f(): return S", "S = S[1:] + 'b'"),
    "boundary between items": ("T = ('ab', 'c')\ndef f(): return T", "T = ('a', 'bc')"),
    "tuple to list": ("T = (1,)\ndef f(): return T", "T = [1]"),
    "deleted": ("N = 1\ndef f(): return N", "del N"),
    "defined": ("def f(): return N", "N = None"),
    "builtin shadowed": ("def f(): return abs(-1)", "abs = str"),
    "attribute": (BOX + "c = Box(n=1)\ndef f(): return c.n", "c.n = 2"),
    "attribute appears": (BOX + "c = Box()\ndef f(): return c.n", "c.n = 2"),
    "attribute appears on the class": (BOX + "c = Box()\ndef f(): return c.n", "Box.n = 2"),
    "hook appears": (BOX + "c = Box()\ndef f(): return c.n", "Box.__getattr__ = lambda self, name: 2"),
    "property takes over": (BOX + "c = Box(n=1)\ndef f(): return c.n", "Box.n = property(lambda self: 2)"),
    "getattribute takes over": (
        BOX + "c = Box(n=1)\ndef f(): return c.n",
        "Box.__getattribute__ = lambda *_: 2",
    ),
    "dictionary replaced": (BOX + "c = Box(n=1)\ndef f(): return c.n", "c.__dict__ = {'n': 2}"),
    "class replaced": ("class A: n = 1\nclass B: n = 2\nc = A()\ndef f(): return c.n", "c.__class__ = B"),
    "bases replaced": (
        "class A: n = 1\nclass B: n = 2\nclass C(A): pass\ndef f(): return getattr(C, 'n')",
        "C.__bases__ = (B,)",
    ),
    "metaclass": ("class M(type): n = 1\nclass C(metaclass=M): pass\ndef f(): return C.n", "M.n = 2"),
    "class name": ("class C: pass\ndef f(): return C.__name__", "C.__name__ = 'D'"),
    "docstring that is read": ("def g(): 'a'\ndef f(): return g.__doc__", "g.__doc__ = 'b'"),
    "class docstring that is read": ("class C: 'a'\ndef f(): return C.__doc__", "C.__doc__ = 'b'"),
    "slot": ("class C: __slots__ = 'n'\nc = C(); c.n = 1\ndef f(): return c.n", "c.n = 2"),
    "slot of a whole": (
        "class C: __slots__ = 'n'\nc = C(); c.n = 1\ndef f(): return getattr(c, 'n')",
        "c.n = 2",
    ),
    "slot behind a property": (
        "class C: __slots__ = 'n'\nslot = C.n\nC.n = property(slot.__get__, slot.__set__)\nc = C(); c.n = 1\ndef f(): return c.n",
        "c.n = 2",
    ),
    "empty slot": ("class C: __slots__ = 'n'\nc = C()\ndef f(): return c.n", "c.n = 2"),
    "private name": ("class C:\n __n = 1\n def m(self): return self.__n\nf = C().m", "C._C__n = 2"),
    "item": ("T = {'k': 1}\ndef f(): return T['k']", "T['k'] = 2"),
    "item appears": ("T = {}\ndef f(): return T['k']", "T['k'] = 2"),
    "last item": ("T = [1]\ndef f(): return T[-1]", "T.append(2)"),
    "key": ("T, K = [1, 2], 0\ndef f(): return T[K]", "K = 1"),
    "computed key": ("T = [1, 2]\ndef f(i=1): return T[i]", "T[1] = 3"),
    "key that is stored to": (
        "T, K = [1, 2], 0\ndef f():\n global K\n K = 1\n x = T[K]\n K = 0\n return x",
        "T[1] = 3",
    ),
    "slice": ("T = [1, 2]\ndef f(): return T[1:]", "T[1] = 3"),
    "nested": ("T = {'a': [({1},)]}\ndef f(): return repr(T)", "T['a'][0][0].add(2)"),
    "order of a dict": ("T = {1: 1, 2: 2}\ndef f(): return list(T)", "T[1] = T.pop(1)"),
    "ordered dict": (
        "import collections\nT = collections.OrderedDict(a=1, b=2)\ndef f(): return list(T)",
        "T.move_to_end('a')",
    ),
    "default factory": (
        "import collections\nT = collections.defaultdict(int)\ndef f(): return T.copy()[0]",
        "T.default_factory = str",
    ),
    "deque": ("import collections\nT = collections.deque([1, 2])\ndef f(): return T[0]", "T.rotate()"),
    "counter": ("import collections\nT = collections.Counter('a')\ndef f(): return T['a']", "T['a'] += 1"),
    "chain map": (
        "import collections\nD = {1: 1}\nT = collections.ChainMap(D)\ndef f(): return T[1]",
        "D[1] = 2",
    ),
    "mapping proxy": (
        "import types\nD = {1: 1}\nT = types.MappingProxyType(D)\ndef f(): return T[1]",
        "D[1] = 2",
    ),
    "dict view": ("D = {1: 1}\nT = D.values()\ndef f(): return list(T)", "D[1] = 2"),
    "stored builtin method": ("D = {1: 1}\nget = D.get\ndef f(): return get(1)", "D[1] = 2"),
    "list subclass": (
        "class L(list):\n def __iter__(self): return iter([])\nT = L([1])\ndef f(): return T[0]",
        "T[0] = 2",
    ),
    "namespace": ("import types\nc = types.SimpleNamespace(n=1)\ndef f(): return repr(c)", "c.n = 2"),
    "named tuple": (
        "import collections\nP = collections.namedtuple('P', 'x')\np = P([1])\ndef f(): return p.x[0]",
        "p.x[0] = 2",
    ),
    "same object": ("A = B = []\ndef f(): return A is B", "B = []"),
    "same sentinel": ("A = object(); T = [A]\ndef f(): return T.count(A)", "T[0] = object()"),
    "alias": (BOX + "c = Box(n=1)\ndef f():\n d = c\n return d.n", "c.n = 2"),
    "alias that escapes": (BOX + "c = Box(n=1)\ndef f():\n d = c\n return vars(d).copy()", "c.n = 2"),
    "alias in an expression": (BOX + "c = Box(n=1)\ndef f(): return getattr(d := c, 'n')", "c.n = 2"),
    "alias among several targets": (
        BOX + "c = Box(n=1)\ndef f():\n t = [0]\n d = t[0] = c\n return t[0].n",
        "c.n = 2",
    ),
    "alias in a class body": (BOX + "c = Box(n=1)\ndef f():\n class K: d = c\n return K.d.n", "c.n = 2"),
    "alias through locals": (BOX + "c = Box(n=1)\ndef f():\n d = c\n return locals()['d'].n", "c.n = 2"),
    "class body falls back": ("N = 1\ndef f(x=0):\n class K:\n  if x: N = 0\n  m = N\n return K.m", "N = 2"),
    "augmented": ("N = [1]\ndef f():\n t = N\n t = t + [0]\n return t", "N[0] = 2"),
    "setter": (
        BOX
        + "Box.p = property(None, lambda self, out: out.append(self.n))\nc = Box(n=1)\ndef f():\n c.p = out = []\n return out",
        "c.n = 2",
    ),
    "cell": ("def make(n): return lambda: n\nf = make(1)", "f.__closure__[0].cell_contents = 2"),
    "cell emptied": ("def make(n): return lambda: n\nf = make(1)", "del f.__closure__[0].cell_contents"),
    "default": ("def f(a=1): return a", "f.__defaults__ = (2,)"),
    "mutable default": ("def f(a=[]): return len(a)", "f.__defaults__[0].append(1)"),
    "keyword default": ("def f(*, a=1): return a", "f.__kwdefaults__['a'] = 2"),
    "code": ("def f(): return 1\ndef g(): return 2", "f.__code__ = g.__code__"),
    "constant patched in": (
        "def f(): return 'a'",
        "f.__code__ = f.__code__.replace(co_consts=tuple('b' if c == 'a' else c for c in f.__code__.co_consts))",
    ),
    "object patched in": (
        "T = [1]\ndef f(): return str('a')\nf.__code__ = f.__code__.replace(co_consts=tuple(T if c == 'a' else c for c in f.__code__.co_consts))",
        "T[0] = 2",
    ),
    "name that is only deleted": ("def f():\n global N\n del N", "N = 1"),
    "item that is only deleted": ("T = {}\ndef f(): del T['k']", "T['k'] = 1"),
    "attribute of a library module that is returned": (
        "import string\ndef g(): return string\ndef f(): return g().digits",
        "patch.setattr('string.digits', '1')",
    ),
    "no source": ("N = 1\nexec('def f(): return N')", "N = 2"),
    "no source, other code": ("exec('def g(): return 1')\ndef f(): return g()", "exec('def g(): return 2')"),
    "no source, docstring used": (
        'exec(\'def g(): "a"; return "a"\')\ndef f(): return g()',
        'exec(\'def g(): "b"; return "b"\')',
    ),
    "no source, receiver": (
        "class C: exec('def m(self): return self.n')\nc = C(); c.n = 1; f = c.m",
        "c.n = 2",
    ),
    "function attribute": ("def g(): pass\ng.n = 1\ndef f(): return getattr(g, 'n')", "g.n = 2"),
    "function in a table": (
        "N = 1\nT = {'k': lambda: N}\ndef f(): return [g() for g in T.values()]",
        "N = 2",
    ),
    "function in a set": ("N = 1\nT = {lambda: N, lambda: 0}\ndef f(): return sum(g() for g in T)", "N = 2"),
    "mutual recursion": ("N = 1\ndef g(i): return f(i - 1) if i else N\ndef f(i=2): return g(i)", "N = 2"),
    "property": ("N = 1\nclass C:\n p = property(lambda self: N)\nc = C()\ndef f(): return c.p", "N = 2"),
    "getattr hook": (
        "N = 1\nclass C:\n def __getattr__(self, name): return N\nc = C()\ndef f(): return c.p",
        "N = 2",
    ),
    "operator": ("N = 1\nclass C:\n def __neg__(self): return N\nc = C()\ndef f(): return -c", "N = 2"),
    "constructor": ("N = 1\nclass C:\n def __init__(self): self.n = N\ndef f(): return C().n", "N = 2"),
    "static method": ("N = 1\nclass C:\n s = staticmethod(lambda: N)\ndef f(): return C.s()", "N = 2"),
    "class method": (
        "class C:\n n = 1\n m = classmethod(lambda cls: cls.n)\ndef f(): return C.m()",
        "C.n = 2",
    ),
    "super": (
        "class A:\n def m(self): return self.n\nclass B(A):\n def m(self): return super().m()\nb = B(); b.n = 1; f = b.m",
        "b.n = 2",
    ),
    "receiver": (BOX + "Box.m = lambda self: self.n\nc = Box(n=1); f = c.m", "c.n = 2"),
    "starred receiver": (BOX + "Box.m = lambda *args: args[0].n\nc = Box(n=1); f = c.m", "c.n = 2"),
    "callable instance": (BOX + "Box.__call__ = lambda self: self.n\nf = Box(n=1)", "f.n = 2"),
    "its call replaced": (BOX + "Box.__call__ = lambda self: 1\nf = Box()", "Box.__call__ = lambda self: 2"),
    "class as target": ("N = 1\nclass f:\n def __repr__(self): return str(N)", "N = 2"),
    "partial": ("import functools\nf = functools.partial(lambda a: a, a=1)", "f.keywords['a'] = 2"),
    "decorator's setting": (
        "import functools\ndef times(k):\n return lambda g: functools.wraps(g)(lambda: k * g())\n@times(1)\ndef f(): return 1",
        "f.__closure__[1].cell_contents = 2",
    ),
    "under lru_cache": (
        "import functools\nN = 1\ng = functools.lru_cache(0)(lambda: N)\ndef f(): return g()",
        "N = 2",
    ),
    "under contextmanager": (
        "import contextlib\nN = 1\n@contextlib.contextmanager\ndef g(): yield N\ndef f():\n with g() as n: return n",
        "N = 2",
    ),
    "singledispatch": (
        "import functools\ng = functools.singledispatch(lambda x: 1)\ndef f(): return g(0)",
        "g.register(int, lambda x: 2)",
    ),
    "decorator object": (
        "from livescope.decorator import Decorator\nh = lambda: 1\ng = Decorator('d', h)\ndef f(): return g()",
        "g.decorated_target = lambda: 2",
    ),
    "singledispatchmethod": (
        "import functools\nN = 1\nclass C:\n m = functools.singledispatchmethod(lambda self, x: N)\ndef f(): return C().m(0)",
        "N = 2",
    ),
    "partialmethod": (
        "import functools\nN = 1\nclass C:\n m = functools.partialmethod(lambda self: N)\ndef f(): return C().m()",
        "N = 2",
    ),
    "cached_property": (
        "import functools\nN = 1\nclass C:\n p = functools.cached_property(lambda self: N)\ndef f(): return C().p",
        "N = 2",
    ),
    "declared decorator": (
        "from livescope.decorator import make_decorator\nN = 1\ndef g(): return N\nf = make_decorator(g, lambda: g())",
        "N = 2",
    ),
    "dataclass": (
        "import dataclasses\n@dataclasses.dataclass\nclass C: n: int = 1\nc = C()\ndef f(): return repr(c)",
        "c.n = 2",
    ),
    "default factory of a field": (
        "import dataclasses as d\nN = 1\n@d.dataclass(slots=True)\nclass C: n: int = d.field(default_factory=lambda: N)\ndef f(): return C().n",
        "N = 2",
    ),
    "made by a library": (
        "import dataclasses\nC = dataclasses.make_dataclass('C', [])\nC.n = 1\ndef f(): return C().n",
        "C.n = 2",
    ),
    "enum": ("import enum\nE = enum.Enum('E', 'A B')\nM = E.A\ndef f(): return M.value", "M = E.B"),
    "enum redefined": (
        "import enum\nE = enum.Enum('E', 'A B')\ndef f(): return E.A.value",
        "E = enum.Enum('E', 'B A')",
    ),
    "state": (
        "class C:\n def __getstate__(self): return tuple(self.t)\nc = C(); c.t = [1]\ndef f(): return list(getattr(c, 't'))",
        "c.t[0] = 2",
    ),
    "attribute that the state drops": (
        "class C:\n def __getstate__(self): return {}\n def m(self): return self.n\nc = C(); c.n = 1\ndef f(): return c.m()",
        "c.n = 2",
    ),
    "slot that the reduction drops": (
        "class C:\n __slots__ = 'n'\n def __reduce__(self): return C, ()\nc = C(); c.n = 1\ndef f(c=c): return c.n",
        "c.n = 2",
    ),
    "exception": ("E = ValueError(1)\ndef f(): return E.args", "E = ValueError(2)"),
    "pattern": (
        "import re\nP = re.compile('a')\ndef f(): return bool(P.match('A'))",
        "P = re.compile('a', re.I)",
    ),
    "decimal": ("from decimal import Decimal\nD = Decimal('1.0')\ndef f(): return D", "D = Decimal('1.00')"),
    "library function": ("from math import sin as g, cos\ndef f(): return g(0)", "g = cos"),
    "library data": (
        "import ftplib\ndef f(): return ftplib.FTP.port",
        "patch.setattr(ftplib.FTP, 'port', 2)",
    ),
    "library patched": (
        "import colorsys\ndef f(): return colorsys.rgb_to_yiq(0, 0, 0)",
        "patch.setattr(colorsys, 'rgb_to_yiq', lambda *_: 2)",
    ),
    "library patched under its name": (
        "import colorsys as c, functools as t\ndef f(): return c.rgb_to_yiq(0, 0, 0)",
        "patch.setattr(c, 'rgb_to_yiq', t.cache(t.wraps(c.rgb_to_yiq)(lambda *_: 2)))",
    ),
    "environment": ("import os\ndef f(): return os.environ['SAMPLE']", "patch.setenv('SAMPLE', 'b')"),
    "environment, by method": (
        "import os\ndef f(): return os.environ.get('SAMPLE')",
        "patch.setenv('SAMPLE', 'b')",
    ),
    "inner import of a library's data": (
        "def f():\n import os\n return os.environ['SAMPLE']",
        "patch.setenv('SAMPLE', 'b')",
    ),
    "inner import of a patched library": (
        "import colorsys as c\ndef f():\n from colorsys import rgb_to_yiq\n return rgb_to_yiq(0, 0, 0)",
        "patch.setattr(c, 'rgb_to_yiq', lambda *_: 2)",
    ),
    "inner import": ("def f():\n import other\n return other.N", "import other; other.N = 2"),
    "inner import of a member": (
        "def f():\n from other import get\n return get()",
        "import other; other.N = 2",
    ),
    "inner import with a fallback": (
        "def f():\n try: from other import N\n except ImportError: N = 0\n return N",
        "import other; other.N = 2",
    ),
    "inner import without source": (
        "exec('def f():\\n import other\\n return other.N')",
        "import other; other.N = 2",
    ),
    "failed import": (
        "def f():\n import nowhere\n return nowhere.N",
        "import sys, other; patch.setitem(sys.modules, 'nowhere', other)",
    ),
    "library imported twice": (
        "def f():\n import os\n import os.path\n return os.environ['SAMPLE']",
        "patch.setenv('SAMPLE', 'b')",
    ),
    "optional library": (
        "def f():\n try: import os\n except ImportError: os = None\n return os.environ['SAMPLE']",
        "patch.setenv('SAMPLE', 'b')",
    ),
    "one of two libraries": (
        "def f(x=0):\n if x: import json as m\n else: import string as m\n return m.digits",
        "patch.setattr('string.digits', '1')",
    ),
    "library imported into a global": (
        "def f():\n global m\n import string as m\n x = m.digits\n del m\n return x",
        "patch.setattr('string.digits', '1')",
    ),
    "one of two submodules": (
        "def f():\n try: from json import decoder\n except ImportError: decoder = 0\n return decoder.NaN",
        "patch.setattr('json.decoder.NaN', 1)",
    ),
    "mock in an inner import": (
        "from unittest import mock\ndef f():\n import colorsys\n return colorsys.rgb_to_yiq(0, 0, 0)",
        "patch.setattr('colorsys.rgb_to_yiq', mock.Mock(return_value=1))",
    ),
    "relative import without a package": (
        "__name__, __package__, __spec__ = 'other.inner', None, None\ndef f():\n from . import N\n return N",
        "import other; other.N = 2",
    ),
    **{
        f"attribute of a {wrapper}": (
            (
                f"from contextlib import *\nfrom functools import *\ng = {wrapper}(lambda: 1)\ng.n = 1\n"
                "def f(): return getattr(g, 'n')"
            ),
            "g.n = 2",
        )
        for wrapper in ["partial", "lru_cache", "contextmanager", "singledispatch", "staticmethod"]
    },
    "variance": (
        "import typing\nT = typing.TypeVar('T')\ndef f(): return T",
        "T = typing.TypeVar('T', covariant=True)",
    ),
    "class of a private name": (
        (
            "class A:\n def m(x): return x.__n\nclass B:\n def m(x): return x.__n\n"
            "class T: _A__n, _B__n = 1, 2\ng = A.m\ndef f(): return g(T)"
        ),
        "g = B.m",
    ),
    "library module as an argument": (
        "import string\ndef g(m): return m.digits\ndef f(): return g(string)",
        "patch.setattr('string.digits', '1')",
    ),
    "library module as a default": (
        "import json\ndef f(json=json): return json.decoder.NaN",
        "patch.setattr('json.decoder.NaN', 1)",
    ),
    "patch to a library module that is an argument": (
        "import colorsys\ndef g(m): return m.rgb_to_yiq(0, 0, 0)\ndef f(): return g(colorsys)",
        "patch.setattr('colorsys.rgb_to_yiq', lambda *_: 2)",
    ),
    "library module inside a module that escapes": (
        "import other, string\nother.string = string\ndef f(m=other): return m.string.digits",
        "patch.setattr('string.digits', '1')",
    ),
    "library base class": (
        "import ftplib\nclass C(ftplib.FTP):\n def m(self): return self.port\ndef f(): return C().m()",
        "patch.setattr('ftplib.FTP.port', 2)",
    ),
    "one of many libraries": (
        "def f():\n"
        + "".join(f" import {name} as m\n" for name in ["abc", "ast", "io", "os", "re", "string"])
        + " return m.digits",
        "patch.setattr('string.digits', '1')",
    ),
    "library function replaced by another": (
        "import math\ndef f():\n import math\n return math.sin(0)",
        "patch.setattr(math, 'sin', math.cos)",
    ),
    "qualified name of a whole class": (
        "class C: pass\ndef f(c=C): return c.__qualname__",
        "C.__qualname__ = 'D.C'",
    ),
    "docstring of a whole function": ("def g(): 'a'\ndef f(h=g): return h.__doc__", "g.__doc__ = 'b'"),
    "docstring of a whole module": ("import other\ndef f(m=other): return m.__doc__", "other.__doc__ = 'b'"),
    "member that gains __get__": (
        "class D:\n def __repr__(self): return 'd'\nclass C: n = D()\nc = C()\ndef f(): return c.n.k\nD.k = 1",
        "D.__get__ = lambda *_: None",
    ),
    "class's member that gains __get__": (
        "class D: k = 1\nclass C: n = D()\ndef f(): return C.n.k",
        "D.__get__ = lambda *_: None",
    ),
    "hidden member that gains __set__": (
        "class D:\n def __get__(*_): return 2\nclass C: n = D()\nc = C(); c.n = 1\ndef f(): return c.n",
        "D.__set__ = lambda *_: None",
    ),
    "stored member that gains __set__": (
        "class D: pass\nclass C: n = D()\nc = C()\ndef f(): c.n = 1",
        "D.__set__ = lambda *_: 1 / 0",
    ),
    "value alias of an enum": (
        "import enum\nE = enum.Enum('E', 'A B')\ndef f(): return E(9)",
        "E._value2member_map_[9] = E.A",
    ),
    "module that escapes": ("import other\ndef f(): return getattr(other, 'N')", "other.N = 2"),
    "module's hook": (
        "import other\nother.__getattr__ = lambda name: other.N\ndef f(): return other.M",
        "other.N = 2",
    ),
}

# These change what a compiler may see, though not what f() gives.
DECLARED = {
    "annotation": ("def f(a: int): pass", "f.__annotations__['a'] = float"),
    "class in an annotation": ("class C: n = 1\ndef f(a: list[C]): pass", "C.n = 2"),
    "name in a string": (BOX + "c = Box(T=int)\ndef f(a: 'list[c.T]'): pass", "c.T = float"),
    "name in an inner string": ("import typing\nT = int\ndef f(a: typing.Optional['T']): pass", "T = float"),
    "postponed": ("from __future__ import annotations\ndef f(a: T): pass", "T = float"),
    "field": ("T = int\nclass C: n: 'T'\ndef f(): return C", "T = float"),
    "bound": (
        "import typing\nclass C: n = 1\nT = typing.TypeVar('T', bound=C)\ndef f(a: T): pass",
        "C.n = 2",
    ),
    "lru_cache's setting": (
        "import functools as t\nh = lambda: 1\ng = t.lru_cache(1)(h)\ndef f(): g()",
        "g = t.lru_cache(2)(h)",
    ),
    "stored to first": ("N = 1\ndef f():\n global N\n N = 0\n return N", "N = 2"),
}
if sys.version_info >= (3, 12):
    DECLARED["alias statement"] = ("class C: n = 1\ntype A = list[C]\ndef f[T](a: A, b: T): pass", "C.n = 2")
if sys.version_info >= (3, 14):
    DECLARED["forward reference"] = ("def f(a: T): pass", "T = float")
    DECLARED["forward reference in a class"] = ("class C: n: T\ndef f(): return C", "T = float")
if sys.version_info >= (3, 15):
    NOTICED["lazy import"] = (
        "lazy import other\ndef f(): return other.N",
        "import sys; sys.modules['other'].N = 2",
    )
    NOTICED["frozendict"] = ("T = frozendict(a=[1])\ndef f(): return T['a'][0]", "T['a'][0] = 2")

# The statement leaves the snapshot current.
UNREAD = {
    "global": ("N = M = 1\ndef f(): return N", "M = 2"),
    "attribute": (BOX + "c = Box(n=1)\ndef f(): return c.n", "c.m = Box.k = 2"),
    "attribute through an alias": (BOX + "c = Box(n=1)\ndef f():\n d = c\n return d.n", "c.m = 2"),
    "item": ("T = {'k': 1}\ndef f(): return T['k']", "T['m'] = 2"),
    "item by a global key": ("T, K = [1, 2], 0\ndef f(): return T[K]", "T[1] = 3"),
    "member of the receiver": (BOX + "Box.m = lambda self: self.n\nc = Box(n=1); f = c.m", "c.k = 2"),
    "member that is only stored": ("class C:\n def m(self): self.last = 1\nc = C(); f = c.m", "f()"),
    "member of a module": ("import other\ndef f(): return other.get()", "other.M = 2"),
    "sibling of a static method": (
        "class C:\n s = staticmethod(lambda: 1)\ndef f(): return C.s()",
        "C.n = 2",
    ),
    "environment": ("import os\ndef f(): return os.environ['SAMPLE']", "patch.setenv('SAMPLE_TWO', 'b')"),
    "docstrings": (
        "class C: 'a'; n = 1\ndef g(): 'a'\ndef f(): return g(), C().n",
        "g.__doc__ = C.__doc__ = 'b'",
    ),
    "a library's hidden state": (
        "import random\nfrom random import random as r\ndef f(): return random.randint(0, 9), r()",
        "f()",
    ),
    "a method that a library exports": ("import secrets\ndef f(): return secrets.choice('ab')", "f()"),
    "lru_cache's results": (
        "import functools\ng = functools.cache(lambda x: x)\ndef f(): return g(1)",
        "f()",
    ),
    "the dispatch cache": (
        "import functools\ng = functools.singledispatch(lambda x: 1)\ndef f(): return g(0)",
        "f()",
    ),
    "the dispatch cache of a method": (
        "import functools\nclass C:\n m = functools.singledispatchmethod(lambda self, x: 1)\nc = C()\ndef f(): return c.m(0)",
        "f()",
    ),
    "the dispatch cache of the target": (
        "import functools\nf = functools.singledispatch(lambda x: 1)",
        "f(0)",
    ),
    "slot names": ("import copy\nclass C: pass\nc = C()\ndef f(): return copy.copy(c)", "f()"),
    "the caches of an ABC": (
        "import abc\nclass A(abc.ABC):\n @abc.abstractmethod\n def m(self): ...\ndef f(): return isinstance(1, A)",
        "f()",
    ),
    "the caches of a protocol": (
        "import typing as t\n@t.runtime_checkable\nclass A(t.Protocol):\n def m(self): ...\ndef f(): return isinstance(1, A)",
        "f()",
    ),
    "the caches of a flag": (
        "import enum\nclass E(enum.Flag): A = 1; B = 2; C = 4\ndef f(): return ~E.A, E.A | E.B, E(5)",
        "f()",
    ),
    "the caches of a path": (
        "import pathlib\nP = pathlib.Path('a/b')\ndef f(): return str(P), hash(P), P.parts",
        "f()",
    ),
    "the caches of a generic": (
        "import typing as t\nT = t.TypeVar('T')\nclass G(t.Generic[T]): pass\ndef f(a: t.List['int'] = None): return G[int]()",
        "f(); t.get_type_hints(f)",
    ),
    "a dataclass's repr": (
        "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass C: n: int = 1\ndef f(): return repr(C())",
        "f()",
    ),
    "a named tuple": (
        "import typing\nclass P(typing.NamedTuple): x: int\ndef f(): return P(1)._replace(x=2)",
        "f()",
    ),
    "a signature": ("import inspect\ndef f(): pass", "inspect.signature(f)"),
    "cached results": (
        "import livescope\ndef g(): pass\ndef f(): return g",
        "c = livescope.cached(id); c(f); c(g)",
    ),
}


@pytest.fixture
def program(load, monkeypatch):
    monkeypatch.setenv("SAMPLE", "a")
    load("N = 1\ndef get(): return N", name="other")

    def program(text):
        module = load(text + "\n")
        module.patch = monkeypatch
        return module

    return program


def outcome(function):
    try:
        return repr(function())
    except Exception as error:
        return type(error)


def assert_noticed(module, statement):
    runs = []
    transform = livescope.cached(runs.append)
    snapshot = livescope.snapshot(module.f)
    transform(module.f), transform(module.f)
    assert snapshot.is_current() and not snapshot.opaque and len(runs) == 1
    assert livescope.fingerprint(module.f) == snapshot.fingerprint
    exec(statement, vars(module))
    assert livescope.fingerprint(module.f) != snapshot.fingerprint
    assert not snapshot.is_current() and snapshot.changes()
    transform(module.f)
    assert len(runs) == 2


@pytest.mark.parametrize("case", NOTICED)
def test_a_change_of_result_is_noticed(program, case):
    text, statement = NOTICED[case]
    module = program(text)
    before = outcome(module.f)
    assert_noticed(module, statement)
    assert outcome(module.f) != before


@pytest.mark.parametrize("case", DECLARED)
def test_a_change_of_declaration_is_noticed(program, case):
    text, statement = DECLARED[case]
    assert_noticed(program(text), statement)


@pytest.mark.parametrize("case", UNREAD)
def test_what_is_not_read_does_not_count(program, case):
    text, statement = UNREAD[case]
    module = program(text)
    snapshot = livescope.snapshot(module.f, strict=True)
    exec(statement, vars(module))
    assert snapshot.changes() == [] and snapshot.is_current()


@pytest.mark.parametrize("case", [*NOTICED, *DECLARED])
def test_module_names_positions_and_addresses_do_not_count(program, case):
    text, _ = NOTICED.get(case) or DECLARED[case]
    first, second = program(text), program("# A comment.\n\n" + text)
    assert livescope.diff(livescope.snapshot(first.f), livescope.snapshot(second.f)) == []


def test_postponed_annotations_count(load):
    text = "def f():\n def g(x: int): pass\n return g.__annotations__\n"
    plain, postponed = load(text).f, load("from __future__ import annotations\n" + text).f
    assert plain() != postponed()
    assert livescope.fingerprint(plain) != livescope.fingerprint(postponed)


def test_a_function_without_source_ignores_its_docstring_and_lines(load):
    def fingerprint(text):
        namespace = {}
        exec(textwrap.dedent(text), namespace)
        return livescope.fingerprint(namespace["f"])

    text = "def f(x):\n    'One.'\n    return x in {'a', 'b', 'c'}\n"
    assert fingerprint(text) == fingerprint("\n\n" + text.replace("One", "Two"))
    assert fingerprint(text) != fingerprint(text.replace("'c'", "'d'"))
    assert fingerprint(text) == livescope.fingerprint(load(text).f)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("t = (1, 'a' * 300); V = [t, t]", "V = [(1, 'a' * 300), tuple([1, 'a' * 299 + chr(97)])]"),
        ("V = {0, 8, (1,), (2,)}", "V = {(2,), (1,), 8, 0}"),
        ("V = float('nan')", "V = float('nan')"),
        ("class V:\n a = 1\n b = 2", "class V:\n b = 2\n a = 1"),
    ],
)
def test_equal_values_agree(load, first, second):
    first, second = (load(f"{text}\ndef f(): return V\n").f for text in (first, second))
    assert livescope.fingerprint(first) == livescope.fingerprint(second)
