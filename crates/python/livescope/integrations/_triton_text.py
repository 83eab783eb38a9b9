"""Triton compiles a kernel's text, not its bytecode. This finds a function that reads what the text reads."""

import ast
import contextlib
import textwrap
import types
from typing import Any

import livescope
import livescope.inspect

from ._host import importing

with importing("triton"):
    from triton import knobs
    from triton.runtime.jit import JITCallable

_LANGUAGES = "triton.language", "triton.experimental.gluon.language"


def describe_kernel(kernel: Any) -> tuple[object, object]:
    definition = ast.parse(kernel._src).body[0]
    assert isinstance(definition, ast.FunctionDef)
    # Positions count, because Triton's output carries them.
    syntax = ast.dump(definition, include_attributes=True), kernel.starting_line_number
    options = kernel.do_not_specialize, kernel.do_not_specialize_on_alignment, kernel.debug, kernel.noinline
    return _function_for(kernel.fn, kernel._src, definition), (syntax, options, kernel._repr)


def _function_for(fn: Any, text: str, definition: ast.FunctionDef) -> object:
    nodes = list(ast.walk(definition))
    shadowed = _shadowed_globals(fn, nodes)
    if not shadowed and not any(map(_is_skipped_by_python, nodes)) and _has_text(fn, text):
        return fn
    _EvaluateEverything().visit(definition)
    if shadowed:
        on_entry = _passing_on([ast.Name(name, ast.Load()) for name in shadowed], definition)
        definition.body[:0] = [ast.Global(shadowed), on_entry]
    return livescope.rebuild(fn, definition)


def _has_text(fn: Any, text: str) -> bool:
    """False after `_unsafe_update_src`."""
    with contextlib.suppress(OSError):
        return textwrap.dedent(livescope.inspect.getsource(fn)).endswith(text)
    return False


def _shadowed_globals(fn: Any, nodes: list[ast.AST]) -> list[str]:
    """Python takes an assigned name for a local throughout. Triton reads the global until the assignment."""
    assigned = {it.id for it in nodes if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Store)}
    assigned -= {it.arg for it in nodes if isinstance(it, ast.arg)}
    return sorted(name for name in assigned & fn.__globals__.keys() if _is_usable(fn.__globals__[name]))


def _is_usable(value: object) -> bool:
    """Whether Triton lets a kernel read this global. A script's tensor `x` is not the kernel's `x`."""
    return bool(
        knobs.compilation.allow_non_constexpr_globals
        or isinstance(value, (JITCallable, type, types.ModuleType))
        or (isinstance(value, types.FunctionType) and _is_part_of_language(value))
        or any(cls.__module__.startswith(_LANGUAGES) for cls in type(value).__mro__)
    )


def _is_part_of_language(function: types.FunctionType) -> bool:
    return hasattr(function, "__triton_builtin__") or str(function.__module__).startswith(_LANGUAGES)


def _is_skipped_by_python(node: ast.AST) -> bool:
    if isinstance(node, ast.AnnAssign):
        # The usual annotation is part of Triton, and is not worth a rebuild.
        return getattr(node.annotation, "attr", None) != "constexpr"
    return isinstance(node, ast.Assert) and not __debug__


class _EvaluateEverything(ast.NodeTransformer):
    """Triton evaluates the annotations of locals, and `assert` under `python -O`."""

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return _passing_on([node.test, node.msg or ast.Constant(None)], node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        store = [ast.copy_location(ast.Assign([node.target], node.value), node)] if node.value else []
        return [_passing_on([node.annotation], node), *store]


def _passing_on(values: list[ast.expr], position: ast.AST) -> ast.stmt:
    """A statement that hands the values to unknown code, so that each counts whole."""
    return ast.copy_location(ast.Expr(ast.Call(ast.Name("print", ast.Load()), values, [])), position)
