"""joblib's `Memory`, with a key that covers a function, all that it reaches, and its arguments."""

import contextlib
import inspect
import os
import urllib.parse
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

import livescope
import livescope.inspect
from livescope._native.snapshot import fingerprint_unless_opaque
from livescope.qual_names import QN

from ._host import expect, importing, warn_of_unseen

with importing("joblib"):
    import joblib.memory

__all__ = ["Memory"]

expect("joblib", joblib.memory.MemorizedFunc, "_cached_call", takes="self args kwargs shelving")
expect("joblib", joblib.memory.MemorizedFunc, "_cached_call", uses="_get_args_id _load_item _call")
expect("joblib", joblib.memory.MemorizedFunc, "_is_in_cache_and_valid", uses="_check_previous_func_code")
expect("joblib", joblib.memory.MemorizedFunc, "_before_call", takes="self args kwargs")

_MOST_CHANGES_SHOWN = 10
_STARRED = {"*": inspect.Parameter.VAR_POSITIONAL, "**": inspect.Parameter.VAR_KEYWORD}


class Memory(joblib.memory.Memory):  # type: ignore[misc]
    """Takes joblib's arguments, and the options of `livescope.snapshot` for every function that it caches.

    With `strict`, a call that has something opaque raises `OpaqueDependency` where it would warn.
    """

    def __init__(
        self,
        *args: Any,
        ignore: Iterable[str | QN] = (),
        follow: Iterable[str | ModuleType] = (),
        hashers: Mapping[type[Any], Callable[[Any], object]] | None = None,
        strict: bool = False,
        **kwargs: Any,
    ) -> None:
        # A string is passed on as it is, for `fingerprint` to refuse.
        self._key_options: dict[str, Any] = {
            "ignore": ignore if isinstance(ignore, str) else list(ignore),
            "follow": follow if isinstance(follow, str) else [getattr(it, "__name__", it) for it in follow],
            "hashers": dict(hashers or {}),
        }
        livescope.fingerprint(None, **self._key_options)  # a wrong option fails here, not at the first call
        self._is_strict = strict
        super().__init__(*args, **kwargs)

    def cache(self, func: Callable[..., Any] | None = None, *args: Any, **kwargs: Any) -> Any:
        cached = super().cache(func, *args, **kwargs)
        if isinstance(cached, joblib.memory.MemorizedFunc):
            is_async = isinstance(cached, joblib.memory.AsyncMemorizedFunc)
            cached.__class__ = _AsyncCachedFunction if is_async else _CachedFunction
            cached._key_options, cached._is_strict = self._key_options, self._is_strict
            if cached.func_id.startswith(("__main__", "__mp_main__")):
                # joblib's folder has the script's path or the cell's hash in it, which the key leaves out.
                name = getattr(cached.func, "__qualname__", type(cached.func).__qualname__)
                cached.func_id = os.path.join("__main__", urllib.parse.quote(name))
        return cached


class _CachedFunction(joblib.memory.MemorizedFunc):  # type: ignore[misc]
    def _cached_call(self, args: tuple[object, ...], kwargs: dict[str, object], shelving: bool) -> Any:
        if shelving or self._verbose > 1 or self.cache_validation_callback:
            return super()._cached_call(args, kwargs, shelving)
        # joblib would also read the entry's metadata and prepare its messages, which this call has no use for.
        call_id = self.func_id, self._get_args_id(*args, **kwargs)
        try:
            return self._load_item(call_id), {}
        except Exception:  # noqa: BLE001 - unpickling may raise anything
            is_damaged = self.store_backend.contains_item(call_id)
        if is_damaged:  # joblib warns, and computes it again
            return super()._cached_call(args, kwargs, shelving)
        return self._call(call_id, args, kwargs, shelving)

    def _get_args_id(self, /, *args: object, **kwargs: object) -> str:
        target, bound = self._call_to_key(args, kwargs)
        key = fingerprint_unless_opaque(target, args=bound, **self._key_options)
        if key is None:
            snapshot = self._snapshot(args, kwargs)
            self._report_opaque(snapshot.opaque)
            key = snapshot.fingerprint
        return key.partition("-")[2]  # joblib evicts only folders with a hexadecimal name

    def _report_opaque(self, opaque: list[livescope.Dependency]) -> None:
        name = str(getattr(self.func, "__qualname__", self.func_id))
        if self._is_strict and opaque:
            names = ", ".join(dependency.name for dependency in opaque)
            raise livescope.OpaqueDependency(f"the key of {name} cannot see into: {names}")
        warn_of_unseen(name, opaque, "a cached result may be stale")

    def _check_previous_func_code(self, stacklevel: int = 2) -> bool:
        return True  # the code is in the key, so the results of earlier code can stay

    def _is_in_cache_and_valid(self, call_id: object) -> bool:
        # A writer that was killed may have left a result without the metadata that the callback needs.
        lacks_metadata = self.cache_validation_callback and not self.store_backend.get_metadata(call_id)
        return not lacks_metadata and bool(super()._is_in_cache_and_valid(call_id))

    def _before_call(self, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        super()._before_call(args, kwargs)
        snapshot = self._snapshot(args, kwargs)
        if self._verbose > 0:
            with contextlib.suppress(KeyError, TypeError, ValueError):  # no manifest, or a damaged one
                _explain(
                    livescope.diff(self.store_backend.get_metadata([self.func_id])["manifest"], snapshot)
                )
        self.store_backend.store_metadata([self.func_id], {"manifest": snapshot.to_json()})

    def _snapshot(self, args: tuple[object, ...], kwargs: dict[str, object]) -> livescope.Snapshot:
        target, bound = self._call_to_key(args, kwargs)
        return livescope.snapshot(target, args=bound, **self._key_options)

    def _call_to_key(
        self, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[object, dict[str, object]]:
        """The call, as a snapshot's target and `args`."""
        function = getattr(self.func, "__func__", self.func)  # a method's receiver is an argument
        if not inspect.isfunction(function):
            return (self.func, args, kwargs), {}
        if not hasattr(function, "__wrapped__"):
            return function, self._not_ignored(function, livescope.inspect.bind(self.func, *args, **kwargs))
        # As in joblib, a decorated function has the parameters of the function inside.
        receiver = (self.func.__self__,) if inspect.ismethod(self.func) else ()
        call = inspect.signature(function).bind(*receiver, *args, **kwargs)
        call.apply_defaults()
        return (function, self._not_ignored(function, call.arguments)), {}

    def _not_ignored(self, function: Any, bound: dict[str, object]) -> dict[str, object]:
        if isinstance(self.ignore, str):
            raise ValueError(f"ignore must be a list of parameters, not {self.ignore!r}")  # noqa: TRY004
        for name in self.ignore:
            parameter = name
            if name in _STARRED:
                parameters = inspect.signature(function).parameters.values()
                parameter = next((it.name for it in parameters if it.kind == _STARRED[name]), name)
            if parameter not in bound:
                raise ValueError(f"Ignore list: argument '{name}' is not defined for {function.__qualname__}")
            del bound[parameter]
        return bound


class _AsyncCachedFunction(_CachedFunction, joblib.memory.AsyncMemorizedFunc):  # type: ignore[misc]
    pass


def _explain(changes: list[livescope.Change]) -> None:
    if changes:
        print("[Memory] Since it was last computed:", *changes[:_MOST_CHANGES_SHOWN], sep="\n  ")
    if len(changes) > _MOST_CHANGES_SHOWN:
        print(f"  and {len(changes) - _MOST_CHANGES_SHOWN} more")


# Where results are kept, and since when, is no part of what a caller computes.
livescope.register(Memory, lambda memory: (None, ()))
livescope.register(_CachedFunction, lambda cached: (cached.func, cached.ignore))
