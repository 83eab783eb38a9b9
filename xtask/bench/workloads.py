"""What the benchmark runs on: the standard library's functions, and generated modules of any size."""

import gc
import importlib
import inspect
import itertools
import math
import os
import pathlib
import sys
import warnings

MODULES = (
    "argparse", "ast", "asyncio.base_events", "calendar", "contextlib", "configparser", "csv", "dataclasses",
    "difflib", "doctest", "email.message", "enum", "fractions", "gzip", "http.client", "http.server",
    "ipaddress", "json.encoder", "logging", "mailbox", "pathlib", "pdb", "pickle", "pprint", "pydoc",
    "random", "shutil", "statistics", "subprocess", "tarfile", "tempfile", "threading", "tokenize",
    "traceback", "typing", "unittest.mock", "urllib.request", "xml.dom.minidom", "zipfile",
)  # fmt: skip

C0, C1, C2, C3, C4, C5, C6, C7 = range(8)


def kernel(x, y, scale=1, *, bias=2):
    """Reads ten bindings: `math`, `math.sqrt` and eight constants."""
    return math.sqrt(C0 * x + C1 * y + C2 + C3) * scale + bias * (C4 + C5 - C6 * C7)


def launch(x, y, n):
    """Reads the same ten bindings."""
    return math.sqrt(C0 + C1 + C2 + C3 + C4 + C5 + C6 + C7)


class Tensor:
    """What Triton's binder asks of a tensor, but for its `dtype`."""

    def data_ptr(self):
        return 256


def library_functions():
    """Every other undecorated `def` of the modules above, in a fixed order."""
    with warnings.catch_warnings(action="ignore"):
        modules = {id(vars(importlib.import_module(name))) for name in MODULES}
    functions = {
        (function.__code__.co_filename, function.__code__.co_firstlineno): function
        for function in gc.get_objects()
        if type(function) is type(kernel)
        and id(function.__globals__) in modules
        and function.__code__.co_filename.endswith(".py")
        and "<" not in function.__code__.co_qualname
        and not function.__name__.startswith("__annotate")
        and inspect.unwrap(function) is function
    }
    return [functions[place] for place in sorted(functions)[::2]]


_serials = itertools.count()


def module_from(text):
    """Imports the text from a new file in the current folder, which is as old as real files are."""
    path = pathlib.Path(f"generated_{next(_serials)}.py").absolute()
    path.write_text(text)
    os.utime(path, (1e9, 1e9))
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    return importlib.import_module(path.stem)


def function_text(name, statements=10, calls=()):
    lines = [f"def {name}(x):"]
    lines += [f"    x = math.sqrt(x * SCALE) + TABLE['k'] if x > {n} else x" for n in range(statements)]
    return "\n".join([*lines, "    return " + " + ".join(["x", *(f"{call}(x)" for call in calls)]), ""])


def branching_function(pieces):
    """One loop around `pieces` groups of ten statements, each with variables of its own."""
    piece = """
        a{n} = a{m} + step
        for i{n} in range(a{n}):
            if i{n} and total:
                b{n} = i{n}
                continue
            try:
                total += g(b{n})
            finally:
                a{n} -= 1
        if total > a{n}: return a{n}"""
    return "def f(a0, step, total):\n    while step:" + "".join(
        piece.format(n=n + 1, m=n) for n in range(pieces)
    )


PRELUDE = "import math\nSCALE = 2.0\nTABLE = {'k': 1}\n"


def file_of(functions, statements=10):
    """The functions of one new file."""
    names = [f"f{n}" for n in range(functions)]
    module = module_from(PRELUDE + "".join(function_text(name, statements) for name in names))
    return [getattr(module, name) for name in names]


def graph_of(size):
    """The top of a new graph of functions, in which each calls the next two."""
    callees = [[f"f{m}" for m in (n + 1, n + 2) if m < size] for n in range(size)]
    return module_from(PRELUDE + "".join(function_text(f"f{n}", 5, callees[n]) for n in range(size))).f0


def reader_of(what, size):
    """A function that reads all of one container."""
    container = {
        "table": f"dict.fromkeys(range({size}), 1)",
        "list": f"list(range({size}))",
        "set": f"set(range({size}))",
        "instances": f"[Point(n) for n in range({size})]",
    }[what]
    point = "class Point:\n    def __init__(self, n): self.x, self.y, self.z = n, n, n\n"
    return module_from(f"{point}T = {container}\ndef f(): return len(T)\n").f


STORES = """
import types
READ, space, table = 1, types.SimpleNamespace(read=1), {"read": 1}
HELPERS = [lambda: 0 for _ in range(20)]
def f(): return READ, space.read, table["read"], HELPERS

def store_global(count):
    global other
    for other in range(count): pass
def store_attribute(count):
    for space.other in range(count): pass
def store_item(count):
    for table["other"] in range(count): pass
def store_closure(count):
    for _ in range(count): lambda: 0
"""

MODEL = """
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x):
        q, k, v = self.qkv(self.norms[0](x)).chunk(3, dim=-1)
        x = x + self.out(torch.softmax(q @ k.transpose(-1, -2), dim=-1) @ v)
        return x + self.mlp(self.norms[1](x))

class Model(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.blocks = nn.ModuleList(Block(16) for _ in range(layers))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x
"""

TRITON_KERNEL = """
import triton
import triton.language as tl

SCALE = tl.constexpr(2.0)

@triton.jit
def scaled(x):
    return x * SCALE

@triton.jit
def gated(x):
    return scaled(x) / (1 + tl.exp(-x))

@triton.jit
def kernel(source, target, size, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < size
    x = tl.load(source + offsets, mask=inside)
    tl.store(target + offsets, gated(x) + scaled(x), mask=inside)
"""
