"""The flow of generated functions, against what they do when they run.

A function is analysed as it is written. A copy with probes then runs many times, and any call in it may raise
or run one of its closures.
"""

import ast
import contextlib
import copy
import random
import sys
import warnings

import pytest
from flow_programs import VARIABLES, Program
from livescope import flow
from livescope.anno import Static
from livescope.qual_names import QN

PROGRAMS, RUNS = 25, 8
NAMES = {name: QN(name) for name in VARIABLES}


class Stop(Exception):
    pass


class Value:
    def __init__(self, run, line, is_own=True):
        self.run, self.line, self.is_own, self.blocks = run, line, is_own, dict(run.blocks)

    def __bool__(self):
        return self.run.random.random() < 0.7

    def __iadd__(self, other):
        return other


def own(names):
    return {name for name in VARIABLES if name in names or NAMES[name] in names}


def call(name, *arguments):
    arguments = [part if isinstance(part, ast.AST) else ast.Constant(part) for part in arguments]
    return ast.Call(ast.Name(name, ast.Load()), arguments, [])


class Probes(ast.NodeTransformer):
    """Reports each read and each statement. With `overwrites`, it also spoils every variable that is not live."""

    def __init__(self, overwrites):
        self.overwrites, self.nodes, self.depth = overwrites, [], 0

    def number(self, node):
        self.nodes.append((node, self.depth))
        return len(self.nodes) - 1

    def spoil(self, live):
        dead = sorted(set(VARIABLES) - own(live)) if self.overwrites else []
        return [ast.Assign([ast.Name(name, ast.Store())], ast.Constant("spoilt")) for name in dead]

    def visit_Name(self, node):
        if node.id in VARIABLES and isinstance(node.ctx, ast.Load):
            return call("has_read", call("will_read", self.number(node)), node)
        return node

    def visit(self, node):
        is_probed = isinstance(node, ast.stmt) and self.depth == 1
        is_frame = isinstance(node, ast.FunctionDef | ast.Lambda | ast.GeneratorExp | ast.ClassDef)
        number = self.number(node) if is_probed else None
        self.depth += is_frame
        changed = super().visit(node)
        self.depth -= is_frame
        if not is_probed:
            return changed
        if isinstance(node, ast.For):
            node.iter = call("each", number, node.iter)
        elif isinstance(node, ast.While):
            node.test = ast.BoolOp(ast.And(), [call("iterate", number), node.test])
        if Static.BLOCK.exists(node):
            changed = ast.With([ast.withitem(call("inside", number))], [node])
        before, after = (ast.Expr(call(probe, number, call("locals"))) for probe in ("before", "after"))
        live_in, live_out = Static.LIVE_VARS_IN.of(node), Static.LIVE_VARS_OUT.of(node)
        return [before, *self.spoil(live_in), changed, after, *self.spoil(live_out)]


class Run:
    """One call of a function with probes. Its public methods are the function's globals."""

    def __init__(self, code, probes, lines, seed):
        self.nodes, self.overwrites, self.lines = probes.nodes, probes.overwrites, lines
        self.random, self.coins, self.closures = random.Random(seed), 60, []
        # For each block that is running: (its number, a token for this run of it) -> the iteration.
        self.blocks, self.log, self.faults, self.reading = {}, [], [], None
        names = {name: getattr(self, name) for name in vars(Run) if not name.startswith("_")}
        exec(code, names := {"Stop": Stop, **names})
        try:
            names["f"](Value(self, 1), Value(self, 1))
        except Exception as error:
            self.log.append(type(error))
        self._run_closure()
        self._check_failed_read()

    def _expect(self, holds, node, what):
        if not holds:
            self.faults.append(f"line {node.lineno}: {what}")

    def _run_closure(self):
        if self.closures:
            with contextlib.suppress(Exception):
                self.closures.pop(self.random.randrange(len(self.closures)))()

    def _anything(self):
        if self.random.random() < 0.2:
            self._run_closure()
        if self.random.random() < 0.04:
            raise self.random.choice([Stop, ValueError])

    def _check_failed_read(self):
        if node := self.reading:
            self._expect(not Static.IS_SURELY_BOUND.of(node), node, f"{node.id} was unbound")
            self.log.append(("unbound", node.lineno))

    def coin(self, *_):
        self._anything()
        self.coins -= 1
        return self.coins > 0 and self.random.random() < 0.6

    def new(self, line, is_own=True):
        self._anything()
        return Value(self, line, is_own)

    def items(self, line, is_own=True):
        return [Value(self, line, is_own) for _ in range(2) if self.coin()]

    def mark(self, line):
        vars(sys.exception()).update(vars(Value(self, line)))

    def later(self, closure):
        self.closures += [closure] * 2

    @contextlib.contextmanager
    def swallow(self, line):
        value = self.new(line)
        with contextlib.suppress(*[Exception] * self.coin()):
            yield value
        self._anything()

    @contextlib.contextmanager
    def inside(self, number):
        self.blocks[key := (number, object())] = 0
        try:
            yield
        finally:
            del self.blocks[key]

    def iterate(self, number):
        self.blocks[next(key for key in self.blocks if key[0] == number)] += 1
        return True

    def each(self, number, values):
        for value in values:
            self.iterate(number)
            yield Value(self, value.line)

    def after(self, number, variables):
        node, bound = self.nodes[number][0], own(variables)
        self._expect(own(Static.SURELY_BOUND_OUT.of(node)) <= bound, node, f"only {bound} stayed bound")

    def before(self, number, variables):
        node, bound = self.nodes[number][0], own(variables)
        self.log.append(node.lineno)
        if not self.overwrites:
            self._expect(own(Static.SURELY_BOUND_IN.of(node)) <= bound, node, f"only {bound} were bound")
            self._expect(bound <= own(Static.DEFINED_VARS_IN.of(node)), node, f"{bound} were bound")

    def will_read(self, number):
        self._check_failed_read()
        self.reading = self.nodes[number][0]
        return number

    def has_read(self, number, value):
        (node, depth), self.reading = self.nodes[number], None
        self.log.append((node.lineno, getattr(value, "line", value)))
        if isinstance(value, str):
            return value
        lines = {self.lines.get(found.node, found.node.lineno) for found in Static.DEFINITIONS.of(node)}
        self._expect(value.line in lines, node, f"{node.id} came from line {value.line}")
        for key in {*self.blocks, *value.blocks} if value.is_own else ():
            statement = self.nodes[key[0]][0]
            block = flow.block(statement)
            if key not in value.blocks:
                self._expect(
                    depth > 1 or NAMES[node.id] in block.inputs, statement, f"{node.id} was an input"
                )
            elif key not in self.blocks:
                self._expect(NAMES[node.id] in block.outputs, statement, f"{node.id} was an output")
            elif 0 < value.blocks[key] < self.blocks[key]:
                self._expect(NAMES[node.id] in block.carried, statement, f"{node.id} was carried")
        return value


def with_probes(tree, overwrites):
    probes = Probes(overwrites)
    module = ast.fix_missing_locations(ast.Module([probes.visit(copy.deepcopy(tree))], []))
    with warnings.catch_warnings(action="ignore"):  # of `return` in `finally`
        return compile(module, "<generated>", "exec"), probes


def faults_of(tree):
    # A captured value was made on the line of the subject.
    matches = [node for node in ast.walk(tree) if isinstance(node, ast.Match)]
    lines = {
        part: match.lineno for match in matches for case in match.cases for part in ast.walk(case.pattern)
    }
    plain, spoilt = with_probes(tree, False), with_probes(tree, True)
    for seed in range(RUNS):
        run = Run(*plain, lines, seed)
        yield from run.faults
        if Run(*spoilt, lines, seed).log != run.log:
            yield "a variable that is not live was read"


def generated(seed):
    text = Program(random.Random(seed)).text()
    with warnings.catch_warnings(action="ignore"):
        return text, flow.resolve(ast.parse(text).body[0])


@pytest.mark.parametrize("batch", range(4))
def test_the_analyses_hold_in_every_run(batch):
    for seed in range(batch * PROGRAMS, (batch + 1) * PROGRAMS):
        text, tree = generated(seed)
        assert not set(faults_of(tree)), f"seed {seed}\n{text}"


@pytest.mark.parametrize(
    ("key", "wrong", "message"),
    [
        (Static.DEFINITIONS, lambda found: found[:1], "came from"),
        (Static.LIVE_VARS_IN, lambda found: sorted(found)[1:], "not live"),
        (Static.LIVE_VARS_OUT, lambda found: sorted(found)[1:], "not live"),
        (Static.SURELY_BOUND_IN, lambda found: {*found, "d"}, "only"),
        (Static.SURELY_BOUND_OUT, lambda found: {*found, "d"}, "stayed"),
        (Static.DEFINED_VARS_IN, lambda found: sorted(found)[1:], "were bound"),
        (Static.IS_SURELY_BOUND, lambda found: True, "unbound"),
        (
            Static.BLOCK,
            lambda found: type("Block", (), {"inputs": (), "outputs": (), "carried": ()}),
            "carried",
        ),
    ],
)
def test_a_wrong_analysis_is_noticed(key, wrong, message):
    def faults(seed):
        _, tree = generated(seed)
        for node in filter(key.exists, ast.walk(tree)):
            key.add_to(node, wrong(key.of(node)))
        return faults_of(tree)

    assert any(message in fault for seed in range(PROGRAMS) for fault in faults(seed))
