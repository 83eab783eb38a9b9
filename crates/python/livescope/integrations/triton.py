"""Triton recompiles a kernel when anything that it uses changes, in memory and on disk."""

import ast
import contextlib
import textwrap
import weakref
from collections.abc import Callable
from typing import Any

import livescope
import livescope.inspect

from ._host import Hooks, expect, importing, warn_of_unseen

with importing("triton"):
    from triton import knobs
    from triton.compiler import ASTSource
    from triton.language import constexpr
    from triton.runtime.autotuner import Autotuner, Heuristics
    from triton.runtime.jit import BoundConstexprFunction, ConstexprFunction, JITCallable, JITFunction

__all__ = ["install", "uninstall"]

_hooks = Hooks()
# By id, because a kernel's hash is that of its key.
_keyed_kernels: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def install() -> None:
    """Gives every kernel, old and new, livescope's key. A second call does nothing."""
    if _hooks:
        return
    expect("triton", JITCallable, "__init__", uses="fn _src starting_line_number used_global_vals hash")
    expect("triton", JITCallable, "cache_key")
    expect("triton", JITCallable, "__hash__", uses="cache_key")
    expect("triton", JITFunction, "__init__", uses="do_not_specialize_on_alignment debug noinline _repr")
    expect("triton", JITFunction, "run", uses="device_caches")
    expect("triton", ASTSource, "hash", uses="cache_key")
    expect("triton", constexpr, "__repr__", uses="value")
    expect("triton", Autotuner, "run", uses="cache fn")
    _register_wrappers()
    _hooks.replace(JITCallable, "_livescope", None)
    _hooks.replace(JITCallable, "cache_key", property(_cache_key))
    _hooks.replace(JITFunction, "device_caches", property(_device_caches, _set_device_caches))
    _hooks.replace(constexpr, "__repr__", _naming_kernels_by_key(constexpr.__repr__))
    _hooks.replace(Autotuner, "run", _tuning_again(Autotuner.run))


def uninstall() -> None:
    """Gives kernels back to Triton's own key. They are compiled or loaded again at their next launch."""
    _hooks.undo()
    for kernel in list(_keyed_kernels.values()):
        del kernel._livescope
        _forget_compiled(kernel)
    _keyed_kernels.clear()


def _register_wrappers() -> None:
    livescope.register(JITFunction, _describe_kernel, follow=True)
    livescope.register(ConstexprFunction, lambda wrapper: (wrapper.fn, ()), follow=True)
    livescope.register(BoundConstexprFunction, lambda bound: (bound.__func__, bound.__self__))
    livescope.register(Autotuner, lambda tuner: (tuner.fn, (tuner.configs, tuner.keys)), follow=True)
    livescope.register(Heuristics, lambda wrapper: (wrapper.fn, wrapper.values), follow=True)
    if knobs.runtime.interpret:  # its module needs NumPy, which Triton otherwise does not
        from triton.runtime.interpreter import InterpretedFunction

        livescope.register(InterpretedFunction, lambda kernel: (kernel.fn, kernel.kwargs), follow=True)


def _describe_kernel(kernel: Any) -> tuple[object, object]:
    # Triton compiles the text, and its output carries the text's positions.
    syntax = ast.dump(ast.parse(kernel._src), include_attributes=True), kernel.starting_line_number
    options = kernel.do_not_specialize, kernel.do_not_specialize_on_alignment, kernel.debug, kernel.noinline
    return _function_for(kernel.fn, kernel._src), (syntax, options, kernel._repr)


def _function_for(fn: Any, text: str) -> object:
    """The function that reads what `text` reads. After `_unsafe_update_src` that is no longer `fn`."""
    with contextlib.suppress(OSError):
        if textwrap.dedent(livescope.inspect.getsource(fn)).endswith(text):
            return fn
    return livescope.rebuild(fn, ast.parse(text).body[0])


class _Keyed:
    """A kernel's key, and the check that it still holds."""

    __slots__ = ("is_current", "key")

    def __init__(self, snapshot: livescope.Snapshot) -> None:
        self.is_current, self.key = snapshot.is_current, snapshot.fingerprint

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()  # a copy of the kernel works out its own


def _cache_key(kernel: Any) -> str:
    known: _Keyed | None = kernel._livescope
    if known is not None and known.is_current():
        return known.key
    snapshot = livescope.snapshot(kernel)
    warn_of_unseen(kernel.__qualname__, snapshot.opaque + snapshot.unwatched, "it may go stale")
    if known is None or known.key != snapshot.fingerprint:
        _forget_compiled(kernel)
    kernel._livescope, _keyed_kernels[id(kernel)] = _Keyed(snapshot), kernel
    return snapshot.fingerprint


def _forget_compiled(kernel: Any) -> None:
    kernel.hash, kernel.used_global_vals = None, {}
    vars(kernel).get("device_caches", {}).clear()


def _device_caches(kernel: Any) -> Any:
    # Every launch reads this, and a property costs less than wrapping `run`.
    known = kernel._livescope
    if known is None or not known.is_current():
        _cache_key(kernel)
    return kernel.__dict__["device_caches"]


def _set_device_caches(kernel: Any, caches: object) -> None:
    kernel.__dict__["device_caches"] = caches


def _naming_kernels_by_key(show: Callable[[Any], str]) -> Callable[[Any], str]:
    """Triton keys an argument `tl.constexpr(kernel)` by its text, which has only the kernel's name."""

    def __repr__(constant: Any) -> str:
        is_kernel = isinstance(constant.value, JITCallable)
        return f"{show(constant)}@{constant.value.cache_key}" if is_kernel else show(constant)

    return __repr__


def _tuning_again(run: Callable[..., object]) -> Callable[..., object]:
    """The best configuration of a kernel says nothing about the kernel that it has become."""

    def run_tuned(tuner: Any, /, *args: object, **kwargs: object) -> object:
        kernel = tuner.fn
        while isinstance(kernel, (Autotuner, Heuristics)):
            kernel = kernel.fn
        key = getattr(kernel, "cache_key", None)  # the interpreter's kernels have none
        if vars(tuner).setdefault("_livescope_key", key) != key:
            tuner.cache.clear()
            tuner._livescope_key = key
        return run(tuner, *args, **kwargs)

    return run_tuned
