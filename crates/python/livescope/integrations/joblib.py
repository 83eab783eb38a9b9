"""joblib's `Memory`, with a hit that checks the function, all that it reaches, and all that its run read."""

import contextlib
import functools
import json
import logging
import os
import time
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import livescope
from livescope._native.memory import Call, Function, check_trust, open_function, remove_leftovers
from livescope.qual_names import QN

from ._host import expect, importing

with importing("joblib"):
    import joblib.memory
    from joblib._store_backends import FileSystemStoreBackend
    from joblib.func_inspect import filter_args, format_call, format_signature

__all__ = ["Memory"]

expect("joblib", joblib.memory.MemorizedFunc, "_cached_call", takes="self args kwargs shelving")
expect("joblib", joblib.memory.MemorizedFunc, "_load_item", takes="self call_id")
expect("joblib", joblib.memory.MemorizedFunc, "_get_memorized_result", takes="self call_id")
expect("joblib", joblib.memory.MemorizedFunc, "_print_duration", takes="self duration")

_MAX_REASONS_SHOWN = 10

_Args = tuple[object, ...]
_Kwargs = dict[str, object]
# A result, or a reference to it, and the metadata of the run if there was one.
_Outcome = tuple[Any, dict[str, object]]


class Memory(joblib.memory.Memory):  # type: ignore[misc]
    """Takes joblib's arguments, `trust`, and the options of `livescope.snapshot` for all its functions."""

    def __init__(
        self,
        *args: Any,
        trust: Iterable[str] = (),
        ignore: Iterable[str | QN] = (),
        follow: Iterable[str | types.ModuleType] = (),
        hashers: Mapping[type[Any], Callable[[Any], object]] | None = None,
        strict: bool = False,
        **kwargs: Any,
    ) -> None:
        # A string is passed on as it is, for `fingerprint` to refuse.
        self._key_options: dict[str, Any] = {
            "ignore": ignore if isinstance(ignore, str) else list(ignore),
            "follow": follow if isinstance(follow, str) else [getattr(it, "__name__", it) for it in follow],
            "hashers": dict(hashers or {}),
            "strict": strict,
        }
        livescope.fingerprint(None, **self._key_options)  # a wrong option fails here, not at the first call
        self._trust = check_trust(trust)
        super().__init__(*args, **kwargs)
        if not isinstance(self.store_backend, FileSystemStoreBackend | None):
            raise TypeError(f"livescope's Memory needs a folder, not a {type(self.store_backend).__name__}")

    def cache(
        self, func: Callable[..., Any] | None = None, *args: Any, trust: Iterable[str] = (), **kwargs: Any
    ) -> Any:
        """As in joblib. `trust` lists outside inputs that need not be checked, beside those of the `Memory`."""
        trust = check_trust(trust)
        cached = super().cache(func, *args, **kwargs)
        if func is None:
            return functools.partial(cached, trust=trust)
        if not isinstance(cached, joblib.memory.MemorizedFunc):
            is_async = isinstance(cached, joblib.memory.AsyncNotMemorizedFunc)
            return (AsyncNotMemorizedFunc if is_async else NotMemorizedFunc)(func)
        is_async = isinstance(cached, joblib.memory.AsyncMemorizedFunc)
        cached.__class__ = AsyncMemorizedFunc if is_async else MemorizedFunc
        vouched = ["network", "processes"] if cached.cache_validation_callback else []
        cached._options = {"trust": [*self._trust, *trust, *vouched], **self._key_options}
        cached._opened = []
        return cached

    def reduce_size(self, *args: Any, **kwargs: Any) -> None:
        super().reduce_size(*args, **kwargs)
        if self.store_backend is not None:
            remove_leftovers(self.store_backend.location)


class _Method:
    """Makes a cached function bind to an instance, as the function itself would."""

    func: Any

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not isinstance(self.func, types.FunctionType):
            return self
        bound = object.__new__(type(self))
        method = types.MethodType(self.func, instance)
        vars(bound).update(vars(self), func=method, __wrapped__=method)
        return bound


class NotMemorizedFunc(_Method, joblib.memory.NotMemorizedFunc):  # type: ignore[misc]
    def explain(self, /, *args: object, **kwargs: object) -> list[str]:
        return ["the Memory has no location"]


class AsyncNotMemorizedFunc(NotMemorizedFunc, joblib.memory.AsyncNotMemorizedFunc):  # type: ignore[misc]
    pass


class MemorizedFunc(_Method, joblib.memory.MemorizedFunc):  # type: ignore[misc]
    # Empty until the first call. Bound copies of a method share the list.
    _opened: list[Function]

    def explain(self, /, *args: object, **kwargs: object) -> list[str]:
        """Why this call would run. It is empty for a hit, and runs nothing."""
        return self._prepare(args, kwargs).explain(self._validator())

    def check_call_in_cache(self, /, *args: object, **kwargs: object) -> bool:
        """Whether this call would be a hit."""
        return self._prepare(args, kwargs).find(self._validator()) is not None

    def call(self, /, *args: object, **kwargs: object) -> Any:
        """Runs the function even if its result is stored, and gives the result and its metadata."""
        return self._run(self._prepare(args, kwargs), args, kwargs, shelving=False)

    def clear(self, warn: bool = True) -> None:
        """Removes this function's results."""
        if self._verbose > 0 and warn:
            self.warn(f"Clearing function cache identified by {self.func_id}")
        self._function().clear(self.func)
        if not self.func_id.startswith(("__main__", "__mp_main__")):
            self.store_backend.clear_path([self.func_id])  # where 0.2 kept them

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "timestamp": None, "_opened": []}

    def _function(self) -> Function:
        if not self._opened:
            location, maps_memory = self.store_backend.location, self.mmap_mode is not None
            self._opened.append(
                open_function(
                    self.func, location, parameters=self.ignore, maps_memory=maps_memory, **self._options
                )
            )
        return self._opened[0]

    def _prepare(self, args: _Args, kwargs: _Kwargs) -> Call:
        try:
            return self._function().call(self.func, args, kwargs)
        except TypeError:
            filter_args(self.func, self.ignore, args, kwargs)  # raises joblib's own error for a wrong call
            raise

    def _call_id(self, entry: str) -> tuple[str, str]:
        return self._function().id, entry

    def _validator(self) -> Callable[[str], bool] | None:
        def is_valid(entry: str) -> bool:
            metadata = self.store_backend.get_metadata(self._call_id(entry))
            return bool(metadata and self.cache_validation_callback(metadata))

        return is_valid if self.cache_validation_callback else None

    def _signature(self, args: _Args, kwargs: _Kwargs) -> str:
        return str(format_signature(self.func, *args, **kwargs)[1])

    def _load(self, entry: str) -> Any:
        return self._load_item(self._call_id(entry))

    def _cached_call(self, args: _Args, kwargs: _Kwargs, shelving: bool) -> Any:
        call = self._prepare(args, kwargs)
        if self._verbose >= 20:
            logging.basicConfig(level=logging.INFO)
            self.info(f"Querying {self._signature(args, kwargs)} in {self.store_backend.location}")
        hit = call.hit(self._validator(), str if shelving else self._load)
        if hit is None:
            if call.damage:
                self.warn(
                    f"Exception while loading results for {self._signature(args, kwargs)}: {call.damage}"
                )
            return self._run(call, args, kwargs, shelving)
        entry, result = hit
        return self._get_memorized_result(self._call_id(entry)) if shelving else result, {}

    def _run(self, call: Call, args: _Args, kwargs: _Kwargs, shelving: bool) -> Any:
        start = self._announce(call, args, kwargs)
        with call:
            result = self.func(*args, **kwargs)
        return self._store(call, args, kwargs, shelving, result, start)

    def _announce(self, call: Call, args: _Args, kwargs: _Kwargs) -> float:
        if self._verbose > 0:
            print(format_call(self.func, args, kwargs))
            reasons = call.explain(None) or ["the stored result has expired or is being replaced"]
            print("[Memory] It runs because:", *reasons[:_MAX_REASONS_SHOWN], sep="\n  ")
            if len(reasons) > _MAX_REASONS_SHOWN:
                print(f"  and {len(reasons) - _MAX_REASONS_SHOWN} more")
        return time.perf_counter()

    def _store(
        self, call: Call, args: _Args, kwargs: _Kwargs, shelving: bool, result: object, start: float
    ) -> _Outcome:
        metadata: dict[str, object] = {"duration": time.perf_counter() - start, "time": time.time()}

        def write(folder: str, duration: float) -> None:
            joblib.dump(result, os.path.join(folder, "output.pkl"), compress=self.store_backend.compress)
            arguments = filter_args(self.func, self.ignore, args, kwargs)
            metadata.update(duration=duration, input_args={name: repr(it) for name, it in arguments.items()})
            with open(os.path.join(folder, "metadata.json"), "w", encoding="utf-8") as file:
                json.dump(metadata, file)

        stored = call.store(result, write)
        if self._verbose > 0:
            self._print_duration(time.perf_counter() - start)
        if stored is None:
            return joblib.memory.NotMemorizedResult(result) if shelving else result, metadata
        entry, holds_arguments = stored
        if shelving:
            return self._get_memorized_result(self._call_id(entry), metadata), metadata
        if self.mmap_mode is not None and not holds_arguments:
            # As in joblib, the first call gives a memory map too, unless the entry is already evicted.
            with contextlib.suppress(KeyError, OSError):
                result = self._load(entry)
        return result, metadata


class AsyncMemorizedFunc(MemorizedFunc, joblib.memory.AsyncMemorizedFunc):  # type: ignore[misc]
    async def call(self, /, *args: object, **kwargs: object) -> Any:
        return await super().call(*args, **kwargs)

    async def _run(self, call: Call, args: _Args, kwargs: _Kwargs, shelving: bool) -> _Outcome:
        start = self._announce(call, args, kwargs)
        with call:
            result = await self.func(*args, **kwargs)
        return self._store(call, args, kwargs, shelving, result, start)


# Where results are kept, and since when, is no part of what a caller computes.
livescope.register(Memory, lambda memory: (None, ()))
livescope.register(MemorizedFunc, lambda cached: (cached.func, cached.ignore))
