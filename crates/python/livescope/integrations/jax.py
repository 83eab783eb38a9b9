"""`jax.jit` for functions that use Python's control flow. It traces again when anything that they use changes."""

import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import livescope
from livescope._native.snapshot import Shortcut
from livescope.integrations._host import importing

with importing("jax"):
    import jax
    from jax.core import Tracer

    from livescope.integrations._jax_backend import JaxBackend

    # JAX keeps the traces of inner functions by their identity. With a new value here, it makes them again.
    _generation = jax.make_user_context(0)

__all__ = ["convert", "jit"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

_BACKEND = JaxBackend()
_GENERATIONS = itertools.count(1)
# JAX keys on its own configuration. A tracer never changes, and the guard keeps it alive.
_GUARD_OPTIONS: dict[str, Any] = {"ignore": ["jax.config"], "hashers": {Tracer: id}}
_PLAIN_NODES = (tuple, list, dict, type(None))


def convert(fn: _Function) -> _Function:
    """Returns `fn` with its control flow converted, for `jax.grad`, `jax.vmap` and the like."""
    return livescope.convert(fn, _BACKEND)


def jit(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`jax.jit(convert(fn), **options)`, traced again whenever something that `fn` uses has changed."""
    if fn is None:
        return functools.partial(jit, **options)
    jax.jit(fn, **options)  # Reports a wrong option now.
    cache = _Cache(fn, options)
    jitted = functools.update_wrapper(cache.shortcut, fn, updated=())
    for name in "eval_shape", "lower", "trace":
        vars(jitted)[name] = functools.partial(cache.forward, name)
    vars(jitted)["clear_cache"] = cache.clear
    return jitted


class _Cache:
    """The results of `jax.jit` for one function, each kept while all that it used is unchanged."""

    def __init__(self, fn: Callable[..., Any], options: dict[str, Any]) -> None:
        self.fn, self.options = fn, options
        self.positions, self.names = _static_parameters(fn, options)
        # An entry is a list that holds the jitted function. It is empty at first, and after a change.
        self.entry_for = livescope.cached(_new_entry, maxsize=2048, **_GUARD_OPTIONS)
        # The classes and static fields of pytree arguments bring code that `fn` does not name.
        self.node_snapshots: dict[Any, livescope.Snapshot] = {}
        # It skips `call` for as long as the entry depends on nothing but `fn`.
        self.shortcut = Shortcut(self.call, self.entry_for, fn)
        if self.positions or self.names:
            self.shortcut._disable()

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.current(args, kwargs)(*args, **kwargs)

    def current(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not all(snapshot.is_current() for snapshot in list(self.node_snapshots.values())):
            self.clear()
        static = [args[at] for at in self.positions if -len(args) <= at < len(args)]
        entry = self.entry_for(self.fn, *static, *[kwargs[name] for name in self.names if name in kwargs])
        return entry[0] if entry else self.fill(entry)

    def fill(self, entry: list[Any]) -> Any:
        generation = next(_GENERATIONS)

        @functools.wraps(self.fn, updated=())
        def traced(*args: Any, **kwargs: Any) -> Any:
            structure = jax.tree.structure((args, kwargs))
            if nodes := list(_custom_nodes(structure)):
                self.node_snapshots[structure] = livescope.snapshot(nodes, **_GUARD_OPTIONS)
                self.shortcut._disable()
            with _generation(generation):
                result = convert(_call)(self.fn, args, kwargs)
            # The guard must see what tracing left in an `lru_cache` before other code can change it.
            self.entry_for(self.fn)
            return result

        entry.append(jax.jit(traced, **self.options))
        return entry[0]

    def forward(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.current(args, kwargs), method)(*args, **kwargs)

    def clear(self) -> None:
        self.entry_for.cache_clear()
        self.node_snapshots.clear()


# To a function that calls a jitted one, filling its cache is not a change.
livescope.register_hasher(_Cache, operator.attrgetter("fn", "options"))


def _new_entry(fn: Callable[..., Any], *static: Any) -> list[Any]:
    return []


def _call(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Converted, this treats `fn` as any callee: it may be a library's, or have no source."""
    return fn(*args, **kwargs)


def _custom_nodes(structure: Any) -> Iterator[Any]:
    node = structure.node_data()
    if node and node[0] not in _PLAIN_NODES:
        yield node
    for child in structure.children():
        yield from _custom_nodes(child)


def _static_parameters(fn: Callable[..., Any], options: dict[str, Any]) -> tuple[list[int], list[str]]:
    """As in `jax.jit`, a parameter that is named in only one of the two options is static both ways."""
    numbers, keywords = options.get("static_argnums"), options.get("static_argnames")
    positions = [numbers] if isinstance(numbers, int) else list(numbers or ())
    names = [keywords] if isinstance(keywords, str) else list(keywords or ())
    if (numbers is None) != (keywords is None):
        for at, parameter in enumerate(inspect.signature(fn).parameters.values()):
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                positions += [at] if keywords is not None and parameter.name in names else []
                names += [parameter.name] if numbers is not None and at in positions else []
    return positions, names
