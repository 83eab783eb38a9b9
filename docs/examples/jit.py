"""A small JIT: numeric Python to C, compiled again whenever something that the function uses has changed.

    @jit(static=["step"])
    def fn(x, step=0.1): ...

    fn(1.0, step=0.5)                  # compiled once for each `step`
    compile_function(other)(1.0, 2.0)  # or ask for the native function itself

Every value is a C double, so a domain error gives NaN or infinity where Python would raise. The function may
use arithmetic, comparisons, `if`, `while`, the `math` module, and any number or helper that livescope can
resolve: globals, closure variables, attributes, items, members of `self` and static arguments.
"""

import ast
import ctypes
import inspect
import math
import subprocess
import tempfile

import livescope
from livescope import anno

ARITHMETIC = {
    ast.Add: "({} + {})",
    ast.Sub: "({} - {})",
    ast.Mult: "({} * {})",
    ast.Div: "({} / {})",
    ast.Pow: "pow({}, {})",
}
COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
INTRINSICS = {abs: "fabs"} | {
    getattr(math, name): name for name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "hypot")
}


class Unsupported(Exception):
    """The function uses something that this compiler cannot lower."""


class Program:
    """One C file: a function and the helpers that it calls."""

    def __init__(self):
        self.functions = {}
        self.definitions = []

    def add(self, fn, constants=()):
        """`constants` are the names and values of the parameters that are compiled in."""
        key = fn, constants
        if key not in self.functions:
            # Entered before its body is lowered, so that it may call itself.
            function = self.functions[key] = Function(self, fn, f"f{len(self.functions)}", dict(constants))
            self.definitions.append(function.definition())
        return self.functions[key]

    def text(self):
        prototypes = [f"{function.prototype};" for function in self.functions.values()]
        return "\n".join(["#include <math.h>", *prototypes, *self.definitions])


class Function:
    """Lowers one Python function. Its variables get the prefix `v_`, to stay clear of C's keywords."""

    def __init__(self, program, fn, name, constants):
        self.program, self.name = program, name
        self.resolution = livescope.resolve(fn, args=constants, unwrap=False)
        self.tree = self.resolution.tree
        signature = inspect.signature(fn, follow_wrapped=False)
        self.parameters = [name for name in signature.parameters if name not in constants]
        self.prototype = f"double {name}({', '.join(f'double v_{p}' for p in self.parameters) or 'void'})"
        scope = anno.getanno(self.tree, anno.NodeAnno.BODY_SCOPE)
        self.locals = {str(name) for name in scope.bound - scope.globals - scope.nonlocals} - {*constants}

    def definition(self):
        body = [ast.Return(self.tree.body)] if isinstance(self.tree, ast.Lambda) else self.tree.body
        code = self.block(body)
        declarations = "".join(
            f"double v_{name} = NAN; " for name in sorted(self.locals - {*self.parameters})
        )
        return f"{self.prototype} {{ {declarations}{code} return NAN; }}"

    def block(self, statements):
        return "{ " + " ".join(map(self.statement, statements)) + " }"

    def statement(self, node):
        match node:
            case ast.Return(value) if value:
                return f"return {self.expression(value)};"
            case ast.Assign([ast.Name(name)], value) if name in self.locals:
                return f"v_{name} = {self.expression(value)};"
            case ast.AugAssign(ast.Name(name) as target, op, value) if name in self.locals:
                return f"v_{name} = {self.expression(ast.copy_location(ast.BinOp(target, op, value), node))};"
            case ast.If(test, body, orelse):
                return f"if ({self.expression(test)}) {self.block(body)} else {self.block(orelse)}"
            case ast.While(test, body, []):
                return f"while ({self.expression(test)}) {self.block(body)}"
            case ast.Pass() | ast.Expr(ast.Constant()):
                return ""
        raise self.unsupported(node, "this statement is not supported")

    def expression(self, node):
        match node:
            case ast.Constant(value):
                return self.number(node, value)
            case ast.Name(name) if name in self.locals or name in self.parameters:
                return f"v_{name}"
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self.number(node, self.live_value(node))
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                return ARITHMETIC[type(op)].format(self.expression(left), self.expression(right))
            case ast.UnaryOp(ast.USub(), operand):
                return f"(-{self.expression(operand)})"
            case ast.Compare(left, [op], [right]) if type(op) in COMPARISONS:
                return f"(double)({self.expression(left)} {COMPARISONS[type(op)]} {self.expression(right)})"
            case ast.IfExp(test, body, orelse):
                return f"({self.expression(test)} ? {self.expression(body)} : {self.expression(orelse)})"
            case ast.Call(callee, arguments, []):
                return f"{self.callee(callee, len(arguments))}({', '.join(map(self.expression, arguments))})"
        raise self.unsupported(node, "this expression is not supported")

    def callee(self, node, argument_count):
        value = self.live_value(node)
        if value in INTRINSICS:
            return INTRINSICS[value]
        if isinstance(value, livescope.Dispatcher):
            value = value.__wrapped__
        if not (inspect.isfunction(value) or inspect.ismethod(value)):
            raise self.unsupported(node, "only plain functions and methods can be called")
        helper = self.program.add(value)
        if argument_count != len(helper.parameters):
            raise self.unsupported(node, "every argument must be passed, by position")
        return helper.name

    def live_value(self, node):
        reference = anno.getanno(node, "reference", default=None)
        if reference is None or not reference.resolved:
            raise self.unsupported(
                node, f"its value is not known ({reference.reason if reference else 'computed'})"
            )
        return reference.value

    def number(self, node, value):
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise self.unsupported(node, f"this {type(value).__name__} is not a finite number")
        return f"({float(value).hex()})"

    def unsupported(self, node, why):
        return Unsupported(self.resolution.annotate({node: why}))


def build(fn, constants=()):
    program = Program()
    entry = program.add(fn, constants)
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        command = ["cc", "-O2", "-shared", "-fPIC", "-x", "c", "-", "-o", library.name, "-lm"]
        subprocess.run(command, input=program.text().encode(), check=True)
        signature = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_double] * len(entry.parameters))
        return signature((entry.name, ctypes.CDLL(library.name)))


@livescope.cached
def compile_function(fn):
    """A native version of `fn`. Ask for it at each call: a hit only checks that what `fn` uses is unchanged."""
    return build(fn)


def jit(static=()):
    """A decorator. The function takes keywords and defaults as before, and is compiled when it has to be."""

    def compile(fn, specs):
        return build(fn, tuple((name, specs[name]) for name in static))

    return lambda fn: livescope.Dispatcher(fn, compile, static=static)


if __name__ == "__main__":
    DRAG = 0.25

    def acceleration(speed):
        return 9.81 - DRAG * speed**2

    @jit(static=["step"])
    def speed_after(seconds, step=1e-3):
        speed = 0.0
        elapsed = 0.0
        while elapsed < seconds:
            speed += acceleration(speed) * step
            elapsed += step
        return speed

    for DRAG in 0.25, 0.25, 1.0:
        speed = speed_after(10.0)
        print(f"last miss: {speed_after.last_miss}")
        print(f"drag {DRAG}: {speed:.3f} m/s, compiled {speed_after.cache_info().misses} time(s)")
