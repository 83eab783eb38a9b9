"""Generated programs, mutated at random: a new result always means a new fingerprint and a stale guard."""

import ast
import os
import random
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import livescope
import pytest

COUNT = 3

PRELUDE = """
import functools, types
G0, G1, G2 = 1, 2, 3
L, D, S = [1, 2, [3]], {"a": 1, "b": {"c": 2}}, {"p", "q", ("r",)}
L.append(L)
NS = types.SimpleNamespace(x=1, y=types.SimpleNamespace(z=2))
# With this many functions, a guard watches them rather than compare them.
MANY = [lambda: 0 for _ in range(20)]
"""


def expression(rng, in_method=False):
    def n():
        return rng.randrange(COUNT)

    terms = [
        *(
            f"G{n()}",
            "L[0]",
            "L[2][-1]",
            "len(L)",
            "sum(L[:2])",
            "D['a']",
            "D['b']['c']",
            "D.get('n', 0)",
            "len(S)",
            "len(MANY)",
        ),
        *("NS.x", "NS.y.z", "getattr(NS, 'x')", "abs(-d)", f"L[G{n()} % 2]", f"[G{n()} for _ in 'a'][0]"),
        *(f"h{n()}(d - 1)", f"c{n()}(d - 1)", f"TABLE[{n()}](d - 1)", f"TABLE[d % {COUNT}](d - 1)"),
        *(f"o{n()}.v", f"o{n()}.k", f"o{n()}.p", f"o{n()}.m(d - 1)", f"K{n()}.k", f"K{n()}().m(d - 1)"),
        *(["self.v", "self.k", "self.p", "self.m(d - 1)", "self.peer.v"] * 3 if in_method else []),
    ]
    return " + ".join(f"{rng.randint(1, 9)} * {term}" for term in rng.sample(terms, rng.randint(1, 2)))


def program(rng):
    lines = [PRELUDE]
    for n in range(COUNT):
        base = f"K{rng.randrange(n)}" if n and rng.random() < 0.7 else ""
        inherited = " + super().m(d - 1)" if base and rng.random() < 0.5 else ""
        lines += [
            rng.choice(["", "@functools.lru_cache(0)", "@(lambda g: functools.wraps(g)(lambda d: g(d)))"]),
            f"def h{n}(d, k={n}):\n    'Doc.'\n    t = NS\n    return d > 0 and k + t.x * {n % 2} + {expression(rng)}",
            f"def make{n}(cell):\n    return lambda d: d > 0 and cell + {expression(rng)}\nc{n} = make{n}({n})",
            f"class K{n}({base}):\n    'Doc.'\n    {'pass' if base and rng.random() < 0.5 else f'k = {n}'}",
            f"    def __init__(self):\n        self.v, self.peer = G{n}, self",
            f"    @property\n    def p(self):\n        return self.v + G{rng.randrange(COUNT)}",
            f"    def m(self, d):\n        return d > 0 and {expression(rng, True)}{inherited}\no{n} = K{n}()",
        ]
    lines += [
        "o0.peer, o1.peer = o1, o0",
        "TABLE = [h0, c1, o2.m]",
        f"f = {rng.choice(['h0', 'c0', 'o1.m', 'o2.m'])}",
    ]
    return "\n".join(lines) + "\n"


def mutation(rng):
    n, m, value = rng.randrange(COUNT), rng.randrange(COUNT), rng.randint(10, 99)
    places = [
        *(f"G{n}", "L[0]", "L[1]", "L[2][0]", "D['a']", "D['n']", "D['b']['c']", "NS.x", "NS.y.z"),
        *(f"o{n}.v", f"o{n}.k", f"K{n}.k", f"K{n}.p", f"c{n}.__closure__[0].cell_contents"),
    ]
    others = [
        *(f"L.append({value})", f"L[2].append({value})", f"S.add({value})", "abs = int", "TABLE.reverse()"),
        *(f"h{n} = h{m}", f"c{n} = c{m}", f"o{n} = o{m}", f"o{n}.peer = o{m}", f"o{n}.__class__ = K{m}"),
        *(
            f"K{n}.m = lambda self, d: {value}",
            f"o{n}.m = lambda d: {value}",
            f"c{n}.__code__ = c{m}.__code__",
        ),
        *(f"c{n}.__name__ = 'n{value}'", f"c{n}.__annotations__ = {{'d': {value}}}", f"c{n}.tag = {value}"),
        *(f"o{n}.__dict__ = dict(vars(o{m}))", f"D.update(n={value})", "D.pop('n', 0)", f"UNREAD = {value}"),
        f"getattr(h{n}, '__wrapped__', h{n}).__defaults__ = ({value},)",
    ]
    return rng.choice([f"{place} = {value}" for place in places] + others)


def outcome(function):
    try:
        return function(3)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("first_seed", range(0, 120, 20))
def test_a_new_result_is_always_noticed(load, first_seed):
    changed = unchanged = 0
    for seed in range(first_seed, first_seed + 20):
        rng = random.Random(seed)
        module = load(program(rng))
        transform = livescope.cached(outcome)
        for _ in range(12):
            before, snapshot, statement = transform(module.f), livescope.snapshot(module.f), mutation(rng)
            # A guard first compares, then starts watching, and then relies on that.
            for _ in range(rng.choice([1, 3, 3])):
                assert snapshot.is_current() and not snapshot.opaque and transform(module.f) == before
            exec(statement, vars(module))
            is_same = livescope.fingerprint(module.f) == snapshot.fingerprint
            assert transform(module.f) == outcome(module.f), (seed, statement)
            assert is_same or not snapshot.is_current(), (seed, statement)
            assert not is_same or outcome(module.f) == before, (seed, statement)
            changed += outcome(module.f) != before
            unchanged += is_same
    assert changed > 10 and unchanged > 10


@pytest.mark.parametrize("seed", range(6))
def test_a_change_is_noticed_while_other_threads_check(load, seed):
    rng, is_done = random.Random(seed), threading.Event()
    module = load(program(rng))
    snapshot = livescope.snapshot(module.f)

    def check():
        while not is_done.wait(1e-5):
            snapshot.is_current()

    with ThreadPoolExecutor(2) as pool:
        checkers = [pool.submit(check) for _ in range(2)]
        try:
            for _ in range(40):
                snapshot, statement = livescope.snapshot(module.f), mutation(rng)
                assert snapshot.is_current()
                exec(statement, vars(module))
                is_same = livescope.fingerprint(module.f) == snapshot.fingerprint
                assert is_same or not snapshot.is_current(), statement
        finally:
            is_done.set()
    assert not any(checker.exception() for checker in checkers)


def harmlessly_edited(text):
    text = text.replace(" + ", "  +  ").replace("\nclass", "\n\n# Note.\nclass")
    return "UNUSED = [object() for _ in range(99)]\n" + text.replace("'a'", '"a"')


def test_harmless_edits_and_other_hash_seeds_change_nothing(tmp_path):
    def fingerprints(hash_seed, edit):
        folder = tmp_path / hash_seed
        folder.mkdir()
        for seed in range(40):
            (folder / f"program_{seed}.py").write_text(edit(program(random.Random(seed))))
        script = (
            "import livescope\nfor n in range(40): print(livescope.fingerprint(__import__(f'program_{n}').f))"
        )
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=environment).split()

    first = fingerprints("1", str)
    assert len(set(first)) == 40 and first == fingerprints("2", harmlessly_edited)


def executed(tree, file="<string>"):
    module = types.ModuleType("executed")
    exec(compile(tree, file, "exec"), vars(module))
    return module


def rewritten(rng, text):
    """The tree with one change that keeps every position, as a rewriting decorator makes it."""
    tree = ast.parse(text)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    inside = [node for function in functions for node in ast.walk(function)]
    sums = [node for node in inside if isinstance(node, ast.BinOp)]
    node = rng.choice(sums + [node for node in inside if isinstance(node, ast.Name) and node.id[0] == "G"])
    if isinstance(node, ast.Name):
        node.id = f"G{rng.randrange(COUNT)}"
    elif isinstance(node.left, ast.Constant):
        node.left.value += 1
    elif isinstance(node.op, ast.Add):
        node.op = ast.Sub()
    else:
        node.op = ast.Mult()
    return tree


def test_the_key_follows_the_code_and_not_the_source(load):
    changed = 0
    for seed in range(40):
        rng = random.Random(seed)
        text = program(rng)
        module = load(text)
        key, result = livescope.fingerprint(module.f), outcome(module.f)
        assert livescope.fingerprint(executed(text).f) == key, seed
        for _ in range(5):
            f = executed(rewritten(rng, text), module.__file__).f
            is_same = livescope.fingerprint(f) == key
            assert not is_same or outcome(f) == result, seed
            changed += outcome(f) != result
    assert changed > 20


SHARED_PRELUDE = """
class Box:
    def __init__(self): self.n = 1
    def bump(self): self.n += 1
def pair():
    n = 1
    def put(value):
        nonlocal n
        n = value
    return put, lambda: n
def poke(box): box.n = 7
boxes, rows, tables, pairs = ([make() for _ in range(3)] for make in (Box, lambda: [1], lambda: {"k": 1}, pair))
"""

# A name, the objects that it may be bound to, and what code writes and reads through it.
ROLES = [
    (["a", "b", "NS.c"], "boxes[{}]", ["{}.n += 1", "{}.n = 5", "{}.bump()", "poke({})"], ["{}.n"]),
    (
        ["r", "s", "NS.t"],
        "rows[{}]",
        ["{}[0] = 3", "{}.append(4)", "x = {}; x += [6]"],
        ["{}[-1]", "len({})"],
    ),
    (["d", "e"], "tables[{}]", ["{}['k'] = 2", "{}.update(k=8)"], ["{}['k']", "{}.get('k')"]),
    (["p", "q"], "pairs[{}]", ["{}[0](9)"], ["{}[1]()"]),
]


def test_objects_shared_in_other_ways_give_other_keys_or_equal_results():
    differing = 0
    for seed in range(60):
        rng = random.Random(seed)
        roles = rng.sample(ROLES, 2)
        writes = [rng.choice(writes).format(rng.choice(names)) for names, _, writes, _ in roles]
        reads = [rng.choice(reads).format(rng.choice(names)) for names, _, _, reads in roles * 2]
        code = f"def g(): {writes[0]}\ndef f():\n    g(); {writes[1]}\n    return {', '.join(reads)}\n"
        results = {}
        for _ in range(8):
            bindings = [
                f"{name} = {pool.format(rng.randrange(3))}" for names, pool, *_ in roles for name in names
            ]
            f = executed("\n".join([SHARED_PRELUDE, "NS = Box()", *bindings, code])).f
            key = livescope.fingerprint(f)
            result = f()
            assert results.setdefault(key, result) == result, (code, bindings)
        differing += len(set(results.values())) > 1
    assert differing > 20
