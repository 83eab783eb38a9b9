"""What each function was compiled with.

Numba *freezes* what a function reads when it compiles it, and links that machine code into later callers:

    helper(1.0)  # compiled with GAIN = 2
    GAIN = 3
    kernel(1.0)  # calls the helper that has 2, though its key says 3

Such a caller must not be stored. Numba also freezes its configuration, and the options that a helper inherits from
its first caller. A later caller's key includes those wherever they differ from its own.
"""

import gc
import weakref
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from livescope._native.snapshot import snapshot_quietly

from ._host import importing
from ._numba_key import Key, extensions, is_built_in

with importing("numba"):
    from numba.core.dispatcher import Dispatcher
    from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

# The fingerprints that each function has been compiled under. None stands for one from before `install`.
_fingerprints: weakref.WeakKeyDictionary[Any, set[str | None]] = weakref.WeakKeyDictionary()
# The settings and inherited options that each function has been compiled with, as pairs of name and value.
_inherited: weakref.WeakKeyDictionary[Any, set[tuple[str, str]]] = weakref.WeakKeyDictionary()
# What helpers would have inherited, had their callers been compiled rather than loaded from the cache.
_would_have_inherited: weakref.WeakKeyDictionary[Any, set[tuple[str, str]]] = weakref.WeakKeyDictionary()


def present_fingerprint(function: Any) -> str:
    # A recursive function with a signature is compiled before its own name is bound.
    name = function.__name__
    return snapshot_quietly(function, ignore=[name] if name.isidentifier() else []).fingerprint


def note_values(function: object, fingerprint: str | None) -> None:
    _fingerprints.setdefault(function, set()).add(fingerprint)


def note_inherited(function: object, options: Mapping[str, str], own: Container[str]) -> None:
    _inherited.setdefault(function, set()).update(item for item in options.items() if item[0] not in own)


def note_loaded_caller(key: Key, passed_on: Mapping[str, str]) -> None:
    for helper in key.dispatchers:
        if helper.py_func not in _inherited:
            options = {item for item in passed_on.items() if item[0] not in helper.targetoptions}
            _would_have_inherited.setdefault(helper.py_func, options)


def note_earlier_compilations() -> None:
    # Numba keeps no list of its dispatchers.
    dispatchers = (it for it in gc.get_objects() if issubclass(type(it), (Dispatcher, UFuncDispatcher)))
    compiled = [dispatcher.py_func for dispatcher in dispatchers if dispatcher.overloads]
    for function in compiled + [extension.implementation for extension in extensions() if extension.has_run]:
        if not is_built_in(function):
            note_values(function, None)


def forget_all() -> None:
    _fingerprints.clear()
    _inherited.clear()
    _would_have_inherited.clear()


def outdated_helpers(caller: object, key: Key) -> list[Any]:
    """The helpers that were compiled with other values than the present ones."""
    return [
        it
        for it in _linked_into(caller, key, _fingerprints)
        if _fingerprints[it] != {present_fingerprint(it)}
    ]


def inherited_differences(
    caller: object, key: Key, passed_on: Mapping[str, str], *, as_if_uncached: bool
) -> list[tuple[str, str, str]]:
    """What compiled helpers inherited, where a compilation for this caller might give them something else."""
    inherited = {**_inherited, **_would_have_inherited} if as_if_uncached else _inherited
    # A function between the caller and the helper passes on its own options instead.
    overridden = {name for dispatcher in key.dispatchers for name in dispatcher.targetoptions}
    return sorted(
        (helper.__qualname__, name, value)
        for helper in _linked_into(caller, key, inherited)
        for name, value in inherited[helper]
        if passed_on and (name in overridden or value != passed_on.get(name))
    )


def _linked_into(caller: object, key: Key, functions: Iterable[Any]) -> Iterator[Any]:
    for function in list(functions):
        if function is not caller and (function.__qualname__ in key.entered or function in key.extensions):
            yield function
