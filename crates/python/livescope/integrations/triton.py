"""Triton recompiles a kernel when anything that it uses changes, in memory and on disk."""

import contextlib
import contextvars
import hashlib
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import livescope

from ._host import Hooks, expect, importing
from ._triton_text import describe_kernel

with importing("triton"):
    import triton.compiler.compiler as compiler_module
    from triton import knobs, language
    from triton.compiler import ASTSource
    from triton.runtime.autotuner import Autotuner, Heuristics
    from triton.runtime.cache import FileCacheManager
    from triton.runtime.jit import BoundConstexprFunction, ConstexprFunction, JITCallable, JITFunction

__all__ = ["install", "uninstall"]

_hooks = Hooks()
_keyed_kernels: weakref.WeakSet[Any] = weakref.WeakSet()
_tritons_hash = JITCallable.__hash__
# A token for the autotuned launch in progress. Tuning runs a kernel hundreds of times within one launch.
_tuned_launch = contextvars.ContextVar[object]("tuned_launch", default=None)
# Whether the source that was hashed last is blind. Triton asks for its cache folder next.
_is_source_blind = contextvars.ContextVar("is_source_blind", default=False)


def install() -> None:
    """Gives every kernel, old and new, livescope's key. A second call does nothing."""
    if _hooks:
        return
    jit_module = sys.modules[JITFunction.__module__]
    expect("triton", JITCallable, "__init__", uses="fn _src starting_line_number used_global_vals hash")
    expect("triton", JITCallable, "cache_key")
    expect("triton", JITFunction, "__init__", uses="do_not_specialize_on_alignment debug noinline _repr")
    expect("triton", JITFunction, "run", uses="device_caches compute_cache_key")
    expect("triton", jit_module, "compute_cache_key", takes="kernel_key_cache specialization options")
    expect("triton", ASTSource, "hash", uses="cache_key constants signature")
    expect("triton", compiler_module, "compile", uses="get_cache_key get_cache_manager")
    expect("triton", Autotuner, "run", uses="cache cache_results fn")
    _register_wrappers()
    JITCallable.__hash__ = _stable_hash  # `uninstall` leaves this, or dicts would lose their kernels
    _hooks.replace(JITCallable, "_livescope", None)
    _hooks.replace(JITCallable, "cache_key", property(_cache_key))
    _hooks.replace(JITFunction, "device_caches", property(_device_caches, _set_device_caches))
    _hooks.replace(jit_module, "compute_cache_key", _keying_arguments(jit_module.compute_cache_key))
    _hooks.replace(ASTSource, "hash", _keying_constants(ASTSource.hash))
    _hooks.replace(compiler_module, "get_cache_manager", _discarding_blind(compiler_module.get_cache_manager))
    _hooks.replace(Autotuner, "run", _tuning_again(Autotuner.run))


def uninstall() -> None:
    """Gives kernels back to Triton's own key. They are compiled or loaded again at their next launch."""
    _hooks.undo()
    for kernel in list(_keyed_kernels):
        del kernel._livescope
        _forget_compiled(kernel)
    _keyed_kernels.clear()


def _register_wrappers() -> None:
    livescope.register(JITFunction, describe_kernel, follow=True)
    livescope.register(ConstexprFunction, lambda wrapper: (wrapper.fn, ()), follow=True)
    livescope.register(BoundConstexprFunction, lambda bound: (bound.__func__, bound.__self__))
    livescope.register(Autotuner, lambda tuner: (tuner.fn, (tuner.configs, tuner.keys)), follow=True)
    livescope.register(Heuristics, lambda wrapper: (wrapper.fn, wrapper.values), follow=True)
    if knobs.runtime.interpret:  # its module needs NumPy, which Triton otherwise does not
        from triton.runtime.interpreter import InterpretedFunction

        livescope.register(InterpretedFunction, lambda kernel: (kernel.fn, kernel.kwargs), follow=True)


def _stable_hash(kernel: Any) -> int:
    """Triton hashes a kernel by its key, which may now change. So the first hash is kept."""
    attributes = vars(kernel)
    if "_livescope_hash" not in attributes:
        if not _hooks:
            return int(_tritons_hash(kernel))
        tritons_key = attributes.get("hash")  # set if the kernel was hashed before `install`
        attributes["_livescope_hash"] = hash(tritons_key) if tritons_key else object.__hash__(kernel)
    return int(attributes["_livescope_hash"])


class _Keyed:
    """The key of some values, and the check that it still holds."""

    __slots__ = ("is_blind", "is_current", "key")

    def __init__(self, values: list[object], prefix: str = "") -> None:
        snapshot = _snapshot_with_aggregates(values)
        self.key, self.is_blind = prefix + snapshot.fingerprint, bool(snapshot.opaque)
        self.is_current: Callable[[], bool] = snapshot.is_current
        if self.is_blind:
            launch = _tuned_launch.get()
            self.is_current = lambda: launch is not None and _tuned_launch.get() is launch

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()  # a copy of the kernel works out its own


def _snapshot_with_aggregates(values: list[object]) -> livescope.Snapshot:
    """A library's class counts by its version alone, but Triton's key covers an aggregate's methods."""
    methods: dict[type, object] = {}
    while True:
        snapshot = livescope.snapshot((*values, *methods.values()))
        found = list(values)
        for dependency in snapshot.dependencies:
            with contextlib.suppress(LookupError):
                found.append(dependency.value)
        classes = [it if isinstance(it, type) else type(it) for it in _code_in(found)]
        new = {
            cls: vars(cls)["hash_attrs"]
            for cls in classes
            if "hash_attrs" in vars(cls) and cls not in methods
        }
        if not new:
            return snapshot
        methods |= new


def _code_in(values: Iterable[object]) -> Iterator[object]:
    """The values whose text may not tell all about them, such as kernels and classes, out of any tuples."""
    for value in values:
        if type(value) in (tuple, list):
            yield from _code_in(cast("Iterable[object]", value))
        elif isinstance(value, language.constexpr):
            yield from _code_in([value.value])
        elif type(value) not in (bool, int, float, str, bytes, type(None), language.dtype):
            yield value


def _cache_key(kernel: Any) -> str:
    known: _Keyed | None = kernel._livescope
    return (known if known is not None and known.is_current() else _key_again(kernel)).key


def _key_again(kernel: Any) -> _Keyed:
    _keyed_kernels.add(kernel)
    known, kernel._livescope = kernel._livescope, (fresh := _Keyed([kernel]))
    if known is None or known.key != fresh.key:
        _forget_compiled(kernel)
    return fresh


def _forget_compiled(kernel: Any) -> None:
    kernel.hash, kernel.used_global_vals = None, {}
    vars(kernel).get("device_caches", {}).clear()


def _device_caches(kernel: Any) -> Any:
    # Every launch reads this, and a property costs less than wrapping `run`.
    known = kernel._livescope
    if known is None or not known.is_current():
        _key_again(kernel)
    return kernel.__dict__["device_caches"]


def _set_device_caches(kernel: Any, caches: object) -> None:
    kernel.__dict__["device_caches"] = caches


def _keying_arguments(compute: Callable[..., str]) -> Callable[..., str]:
    """Adds the code in a launch's constant arguments to the key in memory. Triton's has only their text."""

    def compute_cache_key(
        known: dict[object, str | _Keyed], specialization: list[object], options: object
    ) -> str:
        arguments = tuple(specialization), str(options)
        found = known.get(arguments)
        if isinstance(found, str):
            return found
        if found is None or not found.is_current():
            text, code = compute({}, specialization, options), list(_code_in(specialization))
            found = known[arguments] = _Keyed(code, prefix=text) if code else text
        return found if isinstance(found, str) else found.key

    return compute_cache_key


def _keying_constants(tritons_key: Callable[[Any], str]) -> Callable[[Any], str]:
    """The same for the key on disk."""

    def hash_source(source: Any) -> str:
        parts = []
        if isinstance(kernel := source.fn, JITCallable):
            # The guard does not watch a global that `describe_kernel` found unusable, so look again.
            known = kernel._livescope
            parts.append(known if known and known.is_blind else _key_again(kernel))
        constants = [source.constants[path] for path in sorted(source.constants)]
        if code := list(_code_in([constants, list(source.signature.values())])):
            parts.append(_Keyed(code))
        text = "".join([tritons_key(source), *(part.key for part in parts)])
        _is_source_blind.set(any(part.is_blind for part in parts))
        if len(parts) == 2 and parts[1].is_blind:
            kernel._livescope = parts[1]  # so that the next launch drops what this one compiles
        return hashlib.sha256(text.encode()).hexdigest()

    return hash_source


def _discarding_blind(get_manager: Callable[[str], object]) -> Callable[[str], object]:
    """No later run can have a blind key, so what is compiled under it goes to a temporary folder."""

    def get_cache_manager(key: str) -> object:
        if not _is_source_blind.get():
            return get_manager(key)
        _is_source_blind.set(False)
        manager = FileCacheManager.__new__(FileCacheManager)
        manager.key, manager.cache_dir = key, tempfile.mkdtemp()
        manager.lock_path = os.path.join(manager.cache_dir, "lock")
        weakref.finalize(manager, shutil.rmtree, manager.cache_dir, ignore_errors=True)
        return manager

    return get_cache_manager


def _tuning_again(run: Callable[..., object]) -> Callable[..., object]:
    """Drops a tuner's best configurations when its kernel changes."""

    def run_tuned(tuner: Any, /, *args: object, **kwargs: object) -> object:
        kernel = tuner.fn
        while isinstance(kernel, (Autotuner, Heuristics)):
            kernel = kernel.fn
        if not isinstance(kernel, JITCallable):  # the interpreter's kernels have no key
            return run(tuner, *args, **kwargs)
        launch, stores_results = _tuned_launch.set(_tuned_launch.get() or object()), tuner.cache_results
        try:
            key = kernel.cache_key
            if vars(tuner).setdefault("_livescope_key", key) != key:
                tuner.cache.clear()
                tuner._livescope_key = key
            if kernel._livescope.is_blind:
                tuner.cache_results = False
            return run(tuner, *args, **kwargs)
        finally:
            tuner.cache_results = stores_results
            _tuned_launch.reset(launch)

    return run_tuned
