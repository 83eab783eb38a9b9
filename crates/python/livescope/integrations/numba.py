"""Numba's `cache=True` follows all that a function uses, in any file.

Numba *freezes* what a function reads when it compiles it, and links that machine code into later callers:

    helper(1.0)  # compiled with GAIN = 2
    GAIN = 3
    kernel(1.0)  # calls the helper that has 2, though its key says 3

So the values that each function was frozen with are noted, and such a caller is not stored.
"""

import gc
import weakref
from collections.abc import Callable
from typing import Any

import livescope

from ._host import Hooks, expect, importing, warn_of_unseen, warn_once
from ._numba_key import Key, extensions, is_built_in, key_of, register_wrappers

with importing("numba"):
    from numba.core import compiler
    from numba.core.caching import Cache
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.dispatcher import Dispatcher
    from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

__all__ = ["install", "uninstall"]

_hooks = Hooks()
# The fingerprints that each function has been compiled under. None stands for one from before `install`.
_frozen: weakref.WeakKeyDictionary[Any, set[str | None]] = weakref.WeakKeyDictionary()
# The options of each function's latest compilation, which Numba does not tell its cache.
_options: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()
# The key that each cache last looked for. Numba compiles between that and saving.
_looked_for: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


def install() -> None:
    """Gives every function with `cache=True`, old and new, livescope's key. A second call does nothing."""
    if _hooks:
        return
    expect("numba", Cache, "_index_key", takes="self sig codegen", uses="_py_func magic_tuple")
    expect("numba", Cache, "_load_overload", takes="self sig target_context", uses="_index_key _enabled")
    expect("numba", Cache, "_save_overload", takes="self sig data", uses="_index_key _enabled")
    expect("numba", compiler, "compile_extra", takes="typingctx targetctx func")
    expect("numba", Dispatcher, "compile", uses="load_overload save_overload")
    expect("numba", UFuncDispatcher, "_compile_core", takes="self sig flags", uses="compiler compile_extra")
    register_wrappers()
    _note_earlier_compilations()
    _hooks.replace(Cache, "_index_key", _index_key)
    _hooks.replace(Cache, "_load_overload", _loading(Cache._load_overload))
    _hooks.replace(Cache, "_save_overload", _saving(Cache._save_overload))
    _hooks.replace(compiler, "compile_extra", _noting_frozen_values(compiler.compile_extra))
    for cls in Dispatcher, UFuncDispatcher:
        _hooks.replace(cls, "compile", global_compiler_lock(_noting_options(cls.compile)))


def uninstall() -> None:
    """Gives the disk cache back to Numba's own key."""
    _hooks.undo()
    _frozen.clear()


def _index_key(cache: Any, sig: object, codegen: Any) -> object:
    return sig, codegen.magic_tuple(), _looked_for[cache]


def _key_now(cache: Any) -> Key:
    return key_of(cache._py_func, _options.get(cache._py_func))


def _loading(load: Callable[..., object]) -> Callable[..., object]:
    def _load_overload(cache: Any, sig: object, target_context: object) -> object:
        if not cache._enabled:
            return None
        key = _key_now(cache)
        _looked_for[cache] = key.fingerprint
        warn_of_unseen(cache._py_func.__qualname__, key.opaque, "it is not cached on disk")
        loaded = None if key.opaque else load(cache, sig, target_context)
        if loaded is not None:
            _freeze(cache._py_func, _reads_now(cache._py_func))
        return loaded

    return _load_overload


def _saving(save: Callable[..., None]) -> Callable[..., None]:
    def _save_overload(cache: Any, sig: object, data: object) -> None:
        if not cache._enabled or (key := _key_now(cache)).opaque:
            return
        function = cache._py_func
        outdated = [function] if key.fingerprint != _looked_for.get(cache) else []
        for part, fingerprints in list(_frozen.items()):
            is_linked = part is not function and (part.__qualname__ in key.entered or part in key.extensions)
            if is_linked and fingerprints != {_reads_now(part)}:
                outdated.append(part)
        if outdated:
            names = ", ".join(sorted({part.__qualname__ for part in outdated}))
            warn_once(
                f"{function.__qualname__} is not cached on disk, because Numba compiled {names} before "
                "install() or with other values than the present ones"
            )
        else:
            save(cache, sig, data)

    return _save_overload


def _noting_options(compile: Callable[..., object]) -> Callable[..., object]:
    def compile_with_options(dispatcher: Any, /, *args: object, **kwargs: object) -> object:
        _options[dispatcher.py_func] = dispatcher.targetoptions, dispatcher.locals, kwargs
        return compile(dispatcher, *args, **kwargs)

    return compile_with_options


def _noting_frozen_values(compile: Callable[..., object]) -> Callable[..., object]:
    def compile_extra(typingctx: object, targetctx: object, func: Any, *args: Any, **kwargs: Any) -> object:
        if is_built_in(func):
            return compile(typingctx, targetctx, func, *args, **kwargs)
        # Numba remembers what an extension answered even if this compilation fails.
        for extension in key_of(func).extensions:
            _freeze(extension, _reads_now(extension))
        fingerprint = _reads_now(func)
        result = compile(typingctx, targetctx, func, *args, **kwargs)
        _freeze(func, fingerprint)
        return result

    return compile_extra


def _reads_now(function: Any) -> str:
    # A recursive function with a signature is compiled before its own name is bound.
    name = function.__name__
    return livescope.fingerprint(function, ignore=[name] if name.isidentifier() else [])


def _freeze(function: object, fingerprint: str | None) -> None:
    _frozen.setdefault(function, set()).add(fingerprint)


def _note_earlier_compilations() -> None:
    # Numba keeps no list of its dispatchers.
    dispatchers = (it for it in gc.get_objects() if issubclass(type(it), (Dispatcher, UFuncDispatcher)))
    compiled = [dispatcher.py_func for dispatcher in dispatchers if dispatcher.overloads]
    for function in compiled + [extension.implementation for extension in extensions() if extension.has_run]:
        if not is_built_in(function):
            _freeze(function, None)
