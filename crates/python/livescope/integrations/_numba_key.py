"""What Numba compiles into a function: all that the function reaches, and the extensions that apply to it."""

import contextlib
import functools
import json
import re
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import livescope

from ._host import importing

with importing("numba"):
    from numba.core import datamodel, imputils, pythonapi
    from numba.core.ccallback import CFunc
    from numba.core.compiler import CompileResult
    from numba.core.dispatcher import Dispatcher
    from numba.core.extending import _Intrinsic
    from numba.core.types import Type
    from numba.core.typing import templates
    from numba.experimental.jitclass.base import JitClassType
    from numba.np.ufunc.dufunc import DUFunc
    from numba.np.ufunc.gufunc import GUFunc


class Key(NamedTuple):
    fingerprint: str
    opaque: list[livescope.Dependency]
    entered: set[str]  # the qualified names of the functions that it covers
    extensions: list[object]  # the functions and classes of those that apply


class Extension(NamedTuple):
    """Something that Numba was taught, as by `@overload`. No code names it: Numba picks it by type."""

    target: object  # the function that it implements, or a type or an operator
    implementation: object
    options: object = None
    has_run: bool = False


def register_wrappers() -> None:
    def register(cls: type, describe: Any) -> None:
        livescope.register(cls, describe, follow=True)

    register(Dispatcher, _describe_dispatcher)
    register(
        DUFunc,
        lambda u: (
            u._dispatcher.py_func,
            (u.targetoptions, u.identity, u._frozen and tuple(u._dispatcher.overloads)),
        ),
    )
    register(GUFunc, lambda u: (u.gufunc_builder.py_func, (u.gufunc_builder.targetoptions, u.signature)))
    register(CFunc, lambda c: (c._pyfunc, (str(c._sig), c._compiler.targetoptions)))
    register(_Intrinsic, lambda i: (i._defn, i._prefer_literal))
    register(JitClassType, lambda cls: (None, cls.class_type))
    livescope.register_hasher(Type, _describe_type)
    # The describers read only this of a result, and the rest leads to Numba's whole compiler.
    livescope.register_hasher(CompileResult, lambda result: result.signature)


def _describe_dispatcher(dispatcher: Any) -> tuple[object, object]:
    # Signatures that were given to the decorator decide how a caller converts its arguments.
    fixed = () if dispatcher._can_compile else dispatcher.nopython_signatures
    signatures = [(signature.return_type, signature.args) for signature in fixed]
    return dispatcher.py_func, (dispatcher.targetoptions, dispatcher.locals, signatures)


def _describe_type(numba_type: Any) -> object:
    """A type's name says all about it but a jitclass's code. Its other attributes are per process."""
    jitclass = getattr(numba_type, "class_type", numba_type)
    members = [getattr(jitclass, name, None) for name in ("jit_methods", "jit_props", "jit_static_methods")]
    return re.sub("(#|0x)[0-9a-f]+", "", numba_type.name), members


def key_of(function: object, options: object = None) -> Key:
    waiting, applied = list(extensions()), list[object]()
    snapshots, entered, read = [livescope.snapshot(function)], set[str](), set[int]()

    def applies(target: object) -> bool:
        # Whether a method, an operator or a builtin is used depends on types, which are not known yet.
        return (
            not isinstance(target, types.FunctionType) or id(target) in read or target.__qualname__ in entered
        )

    for snapshot in snapshots:  # it grows, since an extension may call what another implements
        entered.update(owner["name"] for owner in json.loads(snapshot.to_json())["owners"])
        for dependency in snapshot.dependencies:
            with contextlib.suppress(LookupError):
                read.add(id(dependency.value))
        due = [(it.implementation, it.options) for it in waiting if applies(it.target)]
        waiting = [it for it in waiting if not applies(it.target)]
        if due:
            applied += (implementation for implementation, _ in due)
            snapshots.append(livescope.snapshot(due))
    whole = livescope.snapshot(([snapshot.fingerprint for snapshot in snapshots], options))
    opaque = [dependency for snapshot in (*snapshots, whole) for dependency in snapshot.opaque]
    return Key(whole.fingerprint, opaque, entered, applied)


def extensions() -> Iterator[Extension]:
    """Those that do not come with Numba."""
    typing, lowering = templates.builtin_registry, imputils.builtin_registry
    for template in typing.functions + typing.attributes:
        if written := _written_in_template(template):
            target = getattr(template, "_definition_func", None) or getattr(template, "key", None)
            has_run = bool(getattr(template, "_impl_cache", None))
            yield Extension(target, written, getattr(template, "_jit_options", None), has_run)
    found = [(target, implementation) for implementation, target, _ in lowering.functions]
    for entries in lowering.getattrs, lowering.setattrs, lowering.casts, lowering.constants:
        found += [(None, entry[0]) for entry in entries]
    for table in (
        pythonapi._boxers.functions,
        pythonapi._unboxers.functions,
        datamodel.default_manager._handlers,
    ):
        found += [(None, implementation) for implementation in table.values()]
    for target, implementation in found:
        if written := _written_in(implementation):
            yield Extension(target, written)


@functools.cache
def _written_in_template(template: type) -> object:
    members = (getattr(template, name, None) for name in ("_overload_func", "_definition_func", "generic"))
    return _written_in(template) or _written_in(next(filter(None, members), None))


@functools.cache
def _written_in(implementation: object) -> object:
    """Someone else's code, which Numba's decorators may have put in a closure. `None` if there is none."""
    if isinstance(implementation, (types.FunctionType, type)) and not is_built_in(implementation):
        return implementation
    for cell in getattr(implementation, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # an empty cell
            if isinstance(cell.cell_contents, types.FunctionType) and not is_built_in(cell.cell_contents):
                return cell.cell_contents
    return None


def is_built_in(code: object) -> bool:
    """Whether a function or class comes with Numba or NumPy. Numba's generated classes say `abc`."""
    return (getattr(code, "__module__", None) or "").partition(".")[0] in ("numba", "numpy", "abc")
