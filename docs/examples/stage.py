"""Turns `if` and `for` into calls of functions, so that a tracer such as JAX can see both branches and the loop.

    jax.jit(stage(fn, branch=lax.cond, loop=lax.fori_loop))

`flow.block` says which variables each statement takes and yields, and `rebuild` makes a function of the result.
"""

import ast

import livescope
from livescope import anno, flow
from livescope.anno import Static

# These could see or change a variable while its block has a copy of its own.
REFUSED = (
    ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp, ast.NamedExpr,
    ast.Global, ast.Nonlocal, ast.Delete, ast.Try, ast.TryStar, ast.With,
)  # fmt: skip


class Unsupported(Exception):
    """The function uses something that cannot be staged."""


def python_branch(test, then, orelse):
    return then() if test else orelse()


def python_loop(start, stop, body, state):
    for index in range(start, stop):
        state = body(index, state)
    return state


def stage(fn, branch=python_branch, loop=python_loop):
    """`fn`, with a call of `branch` for each `if` and of `loop` for each `for`."""
    resolution = livescope.resolve(fn, unwrap=False)
    tree = Stager(resolution).generic_visit(resolution.tree)
    return livescope.rebuild(fn, tree, names={"_branch": branch, "_loop": loop})


class Stager(ast.NodeTransformer):
    def __init__(self, resolution):
        self.resolution = resolution

    def visit(self, node):
        self.require(not isinstance(node, REFUSED), node, "this cannot be staged")
        return super().visit(node)

    def visit_If(self, node):
        block = self.block(node)
        self.require_bound(block.outputs - Static.SURELY_BOUND_OUT.of(node), node, "after")
        # A branch gets its own copy of each variable, as a default argument.
        copied = (block.inputs | block.outputs) - block.maybe_unbound
        copies, outputs = "".join(f"{name}={name}, " for name in sorted(copied)), listed(block.outputs)
        then, orelse, call = template(
            node,
            f"def _then({copies}): return {outputs}",
            f"def _orelse({copies}): return {outputs}",
            f"{outputs} = _branch(_then, _orelse)",
        )
        then.body[:0], orelse.body[:0] = node.body, node.orelse
        call.value.args[:0] = [node.test]
        return [then, orelse, call]

    def visit_For(self, node):
        match node:
            case ast.For(ast.Name(index), ast.Call(callee, [_] | [_, _] as bounds, []), orelse=[]) if (
                anno.getanno(callee, "live_val", None) is range
            ):
                block = self.block(node)
            case _:
                self.require(False, node, "only `for name in range([start,] stop)` can be staged")
        self.require_bound(block.maybe_unbound, node, "before")
        state = listed(block.outputs | block.carried)
        body, call = template(
            node,
            f"def _body(_index, _state): {state} = _state; {index} = _index; return {state}",
            f"{state} = _loop(_body, {state})",
        )
        body.body[2:2] = node.body
        call.value.args[:0] = [ast.Constant(0), *bounds][-2:]
        return [body, call]

    def block(self, node):
        """The statement's variables. The statements inside it are staged on the way."""
        block = flow.block(node)
        self.require(not block.exits, node, f"`{min(block.exits, default='')}` cannot leave a staged block")
        self.require_bound(block.inputs - Static.SURELY_BOUND_IN.of(node), node, "before")
        self.generic_visit(node)
        return block

    def require_bound(self, doubtful, node, when):
        self.require(
            not doubtful, node, f"{', '.join(sorted(map(str, doubtful)))} may be unbound {when} this"
        )

    def require(self, holds, node, why):
        if not holds:
            raise Unsupported("\n" + self.resolution.annotate({node: why}))


def listed(names):
    return "(" + "".join(f"{name}, " for name in sorted(names)) + ")"


def template(origin, *lines):
    """New statements, which tracebacks show at `origin`."""
    module = ast.parse("\n".join(lines))
    for node in ast.walk(module):
        ast.copy_location(node, origin)
    return module.body


if __name__ == "__main__":

    @stage
    def collatz_peak(n, steps):
        peak = n
        for _ in range(steps):
            if n % 2 == 0:
                n = n // 2
            else:
                n = 3 * n + 1
                peak = max(peak, n)
        return peak

    print("peak:", collatz_peak(27, 111))
