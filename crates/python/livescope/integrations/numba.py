"""Numba's `cache=True` follows all that a function uses, in any file."""

import contextlib
import dataclasses
import secrets
import types
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import livescope
from livescope._native.snapshot import snapshot_quietly

from . import _numba_frozen as frozen
from ._host import Hooks, expect, importing, warn_once
from ._numba_key import Key, is_built_in, key_of, register_wrappers, settings

with importing("numba"):
    from numba.core import compiler
    from numba.core import types as numba_types
    from numba.core.caching import Cache, IndexDataCacheFile
    from numba.core.ccallback import CFunc
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.cpu_options import FastMathOptions
    from numba.core.dispatcher import Dispatcher, _MemoMixin
    from numba.core.typing import Signature
    from numba.np.ufunc.ufuncbuilder import UFuncDispatcher
    from numba.np.ufunc.wrappers import _GufuncWrapper

__all__ = ["install", "uninstall"]

# Each option that a function takes from its caller unless it has its own, with the name of Numba's flag for it.
_INHERITED_FLAGS = {
    "_nrt": "nrt",
    "error_model": "error_model",
    "fastmath": "fastmath",
    "forceinline": "forceinline",
}


@dataclasses.dataclass
class _Request:
    """One compilation, from the look-up in the cache to the store. Numba tells its cache only the signature."""

    options: object = None
    passed_on: Mapping[str, str] = dataclasses.field(default_factory=dict)  # what its helpers inherit
    inputs: object = None  # all that counts besides the function
    key: Key | None = None
    fingerprint: str = ""  # of the key, and of what compiled helpers inherited


_hooks = Hooks()
_requests: weakref.WeakKeyDictionary[Any, _Request] = weakref.WeakKeyDictionary()  # by cache
_library_fingerprints: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


def install() -> None:
    """Gives every function with `cache=True`, old and new, livescope's key. A second call does nothing."""
    if _hooks:
        return
    expect("numba", Cache, "_index_key", takes="self sig codegen", uses="_py_func magic_tuple __closure__")
    expect("numba", Cache, "_load_overload", takes="self sig target_context", uses="_index_key _enabled")
    expect("numba", Cache, "_save_overload", takes="self sig data", uses="_index_key _impl check_cachable")
    expect("numba", IndexDataCacheFile, "load", takes="self key", uses="_load_index")
    expect("numba", IndexDataCacheFile, "save", takes="self key data", uses="_load_index")
    expect("numba", compiler, "compile_extra", takes="typingctx targetctx func")
    expect("numba", Dispatcher, "compile", uses="_cache _compiler load_overload save_overload")
    expect("numba", CFunc, "compile", uses="_cache load_overload save_overload")
    expect(
        "numba", UFuncDispatcher, "_compile_core", takes="self sig flags locals", uses="cache compile_extra"
    )
    expect("numba", _GufuncWrapper, "_compile_wrapper", takes="self wrapper_name", uses="cache cres")
    expect("numba", _MemoMixin, "_set_uuid", uses="_MemoMixin__uuid _memo")
    register_wrappers()
    frozen.note_earlier_compilations()
    hooks: list[tuple[object, str, Callable[[Any], object]]] = [
        (Cache, "_index_key", _adding_fingerprint),
        (Cache, "_load_overload", _loading),
        (Cache, "_save_overload", _saving),
        (IndexDataCacheFile, "_load_index", _reading_damaged_index_as_empty),
        (IndexDataCacheFile, "load", _checking_entry),
        (IndexDataCacheFile, "save", _labelling_entry),
        (compiler, "compile_extra", _noting_frozen_values),
        (Dispatcher, "compile", _requesting_function),
        (CFunc, "compile", _requesting_function),
        (UFuncDispatcher, "_compile_core", _requesting_ufunc_kernel),
        (_GufuncWrapper, "_compile_wrapper", _requesting_gufunc_loop),
    ]
    for owner, name, wrap in hooks:
        _hooks.replace(owner, name, wrap(getattr(owner, name)))


def uninstall() -> None:
    """Gives the disk cache back to Numba's own key."""
    _hooks.undo()
    frozen.forget_all()


# What is being compiled


@contextlib.contextmanager
def _request(cache: Any, options: object, flags: Any) -> Iterator[Mapping[str, str]]:
    """Tells the cache about the compilation that runs inside. Yields what that passes on to its helpers."""
    passed_on = settings()
    for option, flag in _INHERITED_FLAGS.items():
        value = getattr(flags, flag)
        passed_on[option] = str(sorted(value.flags) if isinstance(value, FastMathOptions) else value)
    outer = _requests.get(cache)  # a function may call itself with other types
    _requests[cache] = _Request(options, passed_on)
    try:
        yield passed_on
    finally:
        _requests[cache] = outer or _Request()


def _requesting_function(compile: Callable[..., object]) -> Callable[..., object]:
    def compile_function(owner: Any, /, *args: object, **kwargs: object) -> object:
        its_compiler = owner._compiler
        function, own_options = its_compiler.py_func, its_compiler.targetoptions
        if is_built_in(function) and not isinstance(owner._cache, Cache):
            return compile(owner, *args, **kwargs)
        with global_compiler_lock:
            overloads = getattr(owner, "overloads", ())  # a `cfunc` has none, and is never linked in
            count = len(overloads)
            flags = its_compiler.targetdescr.options.parse_as_flags(compiler.Flags(), own_options)
            options = type(owner), own_options, its_compiler.locals, its_compiler.pipeline_class
            with _request(owner._cache, options, flags) as passed_on:
                result = compile(owner, *args, **kwargs)
            if len(overloads) > count:
                frozen.note_inherited(function, passed_on, own_options)
            return result

    return compile_function


def _requesting_ufunc_kernel(compile: Callable[..., object]) -> Callable[..., object]:
    def compile_kernel(dispatcher: Any, sig: object, flags: Any, locals: object) -> object:
        with global_compiler_lock, _request(dispatcher.cache, (flags.values(), locals), flags) as passed_on:
            frozen.note_inherited(dispatcher.py_func, passed_on, ["error_model", *dispatcher.targetoptions])
            return compile(dispatcher, sig, flags, locals)

    return compile_kernel


def _requesting_gufunc_loop(compile: Callable[..., object]) -> Callable[..., object]:
    """The loop around a `guvectorize` kernel is cached by itself, with a copy of the kernel linked in."""

    def compile_loop(loop: Any, wrapper_name: str) -> object:
        if isinstance(loop.cache, Cache):
            kernel = _library_fingerprints.get(loop.cres.library) or secrets.token_hex()
            _requests[loop.cache] = _Request((kernel, wrapper_name, loop.sin, loop.sout))
        return compile(loop, wrapper_name)

    return compile_loop


def _noting_frozen_values(compile: Callable[..., object]) -> Callable[..., object]:
    def compile_extra(typingctx: object, targetctx: object, func: Any, *args: Any, **kwargs: Any) -> object:
        if is_built_in(func):
            return compile(typingctx, targetctx, func, *args, **kwargs)
        # Numba remembers what an extension answered even if this compilation fails.
        for extension in key_of(func, None, snapshot_quietly).extensions:
            frozen.note_values(extension, frozen.present_fingerprint(extension))
        fingerprint = frozen.present_fingerprint(func)
        result = compile(typingctx, targetctx, func, *args, **kwargs)
        frozen.note_values(func, fingerprint)
        return result

    return compile_extra


# The cache


def _adding_fingerprint(numbas_key: Callable[..., object]) -> Callable[..., object]:
    """Two parts of Numba's key may differ in each process, and the fingerprint covers them instead.

    One is the pickled closure, and the other is a signature that holds jitted functions.
    """

    def _index_key(cache: Any, sig: object, codegen: object) -> object:
        no_closure = types.SimpleNamespace(__code__=cache._py_func.__code__, __closure__=None)
        stand_in = types.SimpleNamespace(**vars(cache) | {"_py_func": no_closure})
        return numbas_key(stand_in, None if _dispatchers_in(sig) else sig, codegen), _requests[
            cache
        ].fingerprint

    return _index_key


def _loading(load: Callable[..., Any]) -> Callable[..., object]:
    def _load_overload(cache: Any, sig: object, target_context: object) -> object:
        if not cache._enabled:
            return None
        function, request = cache._py_func, _requests.setdefault(cache, _Request())
        arguments = _dispatchers_in(sig)
        inputs = (
            sig,
            [arguments.index(it) for it in arguments],
            request.options,
            request.passed_on or settings(),
        )
        key = request.key = key_of(function, inputs, livescope.snapshot)
        if key.is_blind:
            return None
        request.inputs = inputs
        # First look for what a run with an empty cache would make here. Then for what a compilation now would.
        for as_if_uncached in True, False:
            odd = frozen.inherited_differences(
                function, key, request.passed_on, as_if_uncached=as_if_uncached
            )
            request.fingerprint = livescope.fingerprint((key.fingerprint, repr(odd)))
            with _pickled_by_position(arguments):
                loaded = load(cache, sig, target_context)
            if loaded is not None:
                break
        if isinstance(loaded, compiler.CompileResult):
            frozen.note_values(function, frozen.present_fingerprint(function))
            frozen.note_loaded_caller(key, request.passed_on)
            _library_fingerprints[loaded.library] = request.fingerprint
        return loaded

    return _load_overload


def _saving(save: Callable[..., None]) -> Callable[..., None]:
    def _save_overload(cache: Any, sig: object, data: object) -> None:
        # `check_cachable` gives Numba's own warning.
        if not cache._enabled or not cache._impl.check_cachable(data):
            return
        function, request = cache._py_func, _requests.get(cache, _Request())
        if request.key is None or request.key.is_blind:
            return
        key = key_of(function, request.inputs, livescope.snapshot)
        outdated = frozen.outdated_helpers(function, key)
        if key.fingerprint != request.key.fingerprint:
            outdated.append(function)
        if outdated:
            names = ", ".join(sorted({part.__qualname__ for part in outdated}))
            warn_once(
                f"{function.__qualname__} is not cached on disk, because Numba compiled {names} before "
                "install() or with other values than the present ones"
            )
            return
        if isinstance(data, compiler.CompileResult):
            _library_fingerprints[data.library] = request.fingerprint
        with _pickled_by_position(_dispatchers_in(sig)):
            save(cache, sig, data)

    return _save_overload


def _dispatchers_in(sig: Any) -> list[Any]:
    """The jitted functions among a signature's arguments."""
    if isinstance(sig, Signature):
        return _dispatchers_in(sig.args)
    if isinstance(sig, (tuple, numba_types.BaseTuple)):
        return [dispatcher for part in sig for dispatcher in _dispatchers_in(part)]
    if isinstance(sig, numba_types.Omitted) and isinstance(sig.value, Dispatcher):
        return [sig.value]
    return [sig.dispatcher] if isinstance(sig, numba_types.Dispatcher) else []


@contextlib.contextmanager
def _pickled_by_position(dispatchers: list[Any]) -> Iterator[None]:
    """Makes a stored result refer to the arguments of the call that loads it.

    A pickled dispatcher loads as the live one with the same id, and ids are otherwise random.
    """
    with contextlib.ExitStack() as restore:
        for position, dispatcher in enumerate(dict.fromkeys(dispatchers)):
            name = f"livescope argument {position}"
            restore.callback(setattr, dispatcher, "_MemoMixin__uuid", dispatcher._MemoMixin__uuid)
            restore.callback(Dispatcher._memo.pop, name, None)
            dispatcher._MemoMixin__uuid, Dispatcher._memo[name] = name, dispatcher
        yield


# The cache's files


def _reading_damaged_index_as_empty(load_index: Callable[[Any], object]) -> Callable[[Any], object]:
    def _load_index(file: Any) -> object:
        try:
            return load_index(file)
        except OSError:
            raise
        except Exception:  # noqa: BLE001  # a damaged pickle can raise anything
            return {}

    return _load_index


def _labelling_entry(save: Callable[..., None]) -> Callable[..., None]:
    """Numba numbers its data files, so two processes that store at once can give one file to two keys."""
    return lambda file, key, data: save(file, key, (key[-1], data))


def _checking_entry(load: Callable[..., Any]) -> Callable[..., object]:
    def load_entry(file: Any, key: tuple[object, ...]) -> object:
        try:
            fingerprint, data = load(file, key) or (None, None)
        except OSError:
            raise
        except Exception:  # noqa: BLE001  # as above
            return None
        return data if fingerprint == key[-1] else None

    return load_entry
