"""What Numba compiles into a function: all that the function reaches, and the extensions that apply to it."""

import contextlib
import functools
import re
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import livescope

from ._host import importing

with importing("numba"):
    from numba.core import config, datamodel, imputils, pythonapi
    from numba.core import types as numba_types
    from numba.core.ccallback import CFunc
    from numba.core.compiler import CompileResult
    from numba.core.dispatcher import Dispatcher
    from numba.core.extending import _Intrinsic
    from numba.core.rewrites import rewrite_registry
    from numba.core.typing import templates
    from numba.core.typing.typeof import typeof_impl
    from numba.experimental.jitclass.base import JitClassType
    from numba.np.ufunc.dufunc import DUFunc
    from numba.np.ufunc.gufunc import GUFunc

# The settings that do not reach the CPU's machine code. All others count, including any that Numba adds later.
_IRRELEVANT_SETTINGS = re.compile(
    ".*CUDA.*|CACHE_.*|DEBUG_CACHE|FUNCTION_CACHE_SIZE|.*NUM_THREADS|THREADING_LAYER.*|COLOR_SCHEME|SHOW_HELP"
    "|FULL_TRACEBACKS|DISABLE_PERFORMANCE_WARNINGS|CHROME_TRACE|GDB_BINARY"
)


class Key(NamedTuple):
    fingerprint: str
    is_blind: bool
    entered: set[str]  # the qualified names of the functions that it covers
    extensions: list[object]  # the functions and classes of the extensions that apply
    dispatchers: list[Any]  # the jitted functions that the code reads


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
    register(GUFunc, _describe_gufunc)
    register(CFunc, _describe_cfunc)
    register(_Intrinsic, lambda i: (i._defn, i._prefer_literal))
    register(JitClassType, lambda cls: (None, cls.class_type))
    livescope.register_hasher(numba_types.Type, _describe_type)
    # The describers read only this of a result, and the rest leads to Numba's whole compiler.
    livescope.register_hasher(CompileResult, lambda result: result.signature)


def _describe_dispatcher(dispatcher: Any) -> tuple[object, object]:
    # Signatures that were given to the decorator decide how a caller converts its arguments.
    fixed = () if dispatcher._can_compile else dispatcher.nopython_signatures
    signatures = [(signature.return_type, signature.args) for signature in fixed]
    # The guard watches all of what a describer passes on, so this reads only attributes of the compiler.
    compiler = dispatcher._compiler
    return dispatcher.py_func, (compiler.targetoptions, compiler.locals, compiler.pipeline_class, signatures)


def _describe_cfunc(callback: Any) -> tuple[object, object]:
    compiler = callback._compiler
    return callback._pyfunc, (compiler.targetoptions, compiler.locals, compiler.pipeline_class, callback._sig)


def _describe_gufunc(gufunc: Any) -> tuple[object, object]:
    builder = gufunc.gufunc_builder
    fixed = gufunc._frozen and tuple(builder._sigs)
    return builder.py_func, (builder.targetoptions, builder.signature, builder.writable_args, fixed)


def settings() -> dict[str, str]:
    """Numba's configuration, as the next compilation will see it."""
    config.reload_config()
    names = (name for name in vars(config) if name.isupper() and not _IRRELEVANT_SETTINGS.fullmatch(name))
    return {name: repr(getattr(config, name)) for name in sorted(names)}


def _describe_type(numba_type: Any) -> object:
    """Numba takes two types for equal if their class and `key` are. Keys that hold an address need a stand-in."""
    if isinstance(numba_type, numba_types.ClassInstanceType):
        key: object = numba_type.class_type
    elif isinstance(numba_type, numba_types.ClassType):
        members = numba_type.jit_methods, numba_type.jit_props, numba_type.jit_static_methods
        key = numba_type.class_name, numba_type.struct, members
    elif isinstance(numba_type, numba_types.DeferredType):
        key = numba_type._define
    elif isinstance(numba_type, numba_types.Dispatcher):
        key = numba_type.dispatcher
    elif isinstance(numba_type, numba_types.Omitted):
        key = numba_type.value
    else:
        key = numba_type.key
    return type(numba_type), key


def key_of(function: object, inputs: object, take: Callable[[object], livescope.Snapshot]) -> Key:
    """`inputs` are the signature and options of the compilation. `take` takes the snapshots."""
    waiting, applied = list(extensions()), list[object]()
    snapshots, entered, read = [take(function), take(inputs)], set[str](), dict[int, object]()

    def applies(target: object) -> bool:
        # Whether a method, an operator or a builtin is used depends on types, which are not known yet.
        return (
            not isinstance(target, types.FunctionType) or id(target) in read or target.__qualname__ in entered
        )

    for snapshot in snapshots:  # it grows, since an extension may call what another implements
        entered.update(snapshot.owners)
        for dependency in snapshot.dependencies:
            with contextlib.suppress(LookupError):
                read[id(dependency.value)] = dependency.value
        due = [(it.implementation, it.options) for it in waiting if applies(it.target)]
        waiting = [it for it in waiting if not applies(it.target)]
        if due:
            applied += (implementation for implementation, _ in due)
            snapshots.append(take(due))
    fingerprint = livescope.fingerprint([snapshot.fingerprint for snapshot in snapshots])
    dispatchers = [value for value in read.values() if isinstance(value, Dispatcher)]
    return Key(fingerprint, any(snapshot.opaque for snapshot in snapshots), entered, applied, dispatchers)


def extensions() -> Iterator[Extension]:
    """The registered extensions that do not come with Numba."""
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
        pythonapi._reflectors.functions,
        datamodel.default_manager._handlers,
        typeof_impl.registry,
    ):
        found += [(None, implementation) for implementation in table.values()]
    found += [(None, rewrite) for rewrites in rewrite_registry.rewrites.values() for rewrite in rewrites]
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
    # `functools.wraps` gives a function another's `__module__`, so its globals are asked first.
    module = getattr(code, "__globals__", {}).get("__name__") or getattr(code, "__module__", None) or ""
    return module.partition(".")[0] in ("numba", "numpy", "abc")
