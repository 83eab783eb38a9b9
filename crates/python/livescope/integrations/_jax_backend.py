"""The back end that stages control flow as `lax.cond`, `lax.while_loop` and `lax.scan`.

JAX wants both branches, or a loop's input and output, to have exactly the same types. So each piece of code is
traced to a jaxpr first. The types are then joined, and JAX gets a function that runs the jaxpr and casts its results.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import Tracer
from jax.extend.core import jaxpr_as_fun

from livescope import UNSET, Backend, Site

State = tuple[Any, ...]
Test = Callable[[State], Any]
Turn = Callable[[Any, State], State]

# A scan takes all its turns even after a `break`, and a gradient stores each. Longer loops become `while_loop`s.
MAX_SCAN_LENGTH = 1_000_000


@dataclass(frozen=True)
class Type:
    """Stands for a leaf that JAX carries. Any other leaf is a constant."""

    shape: tuple[int, ...]
    dtype: Any
    is_weak: bool

    @staticmethod
    def of(value: Any) -> "Type":
        if isinstance(value, Type):
            return value
        aval = value if isinstance(value, jax.ShapeDtypeStruct) else jax.typeof(value)
        return Type(aval.shape, aval.dtype, aval.weak_type)

    def zeros(self) -> Any:
        return (
            jnp.full(self.shape, np.zeros((), self.dtype).item())
            if self.is_weak
            else jnp.zeros(self.shape, self.dtype)
        )

    def cast(self, value: Any) -> Any:
        return value if Type.of(value) == self else jnp.where(True, value, self.zeros())

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass
class Slot:
    """One value of the state, as a flattened pytree."""

    leaves: list[Any]
    structure: Any

    @staticmethod
    def of(value: Any) -> "Slot | None":
        return None if value is UNSET else Slot(*jax.tree.flatten(value))

    def with_types(self, is_carried: Callable[[Any], bool]) -> "Slot":
        return Slot([Type.of(leaf) if is_carried(leaf) else leaf for leaf in self.leaves], self.structure)

    def __str__(self) -> str:
        leaves = [str(Type.of(leaf)) if is_numeric(leaf) else repr(leaf) for leaf in self.leaves]
        parts = str(self.structure).removeprefix("PyTreeDef(").removesuffix(")").split("*")
        return "".join(part + leaf for part, leaf in zip(parts, [*leaves, ""], strict=False))


Layout = list[Slot | None]


def is_numeric(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind not in "OSUMm"
    return isinstance(leaf, Type | jax.Array | Tracer) or type(leaf) in (bool, int, float, complex)


def join_leaves(one: Any, other: Any) -> Any:
    """A constant or a `Type` that covers both, or `UNSET` if there is none."""
    is_same_literal = type(one) is type(other) and type(one) in (bool, int, str, bytes) and one == other
    if one is other or is_same_literal:
        return one
    if not (is_numeric(one) and is_numeric(other)):
        return UNSET
    one, other = Type.of(one), Type.of(other)
    if one == other:
        return one
    # A Python number stands for an array of any shape, as in `total = 0` before `total += row`.
    if one.shape != other.shape and not any(it.is_weak and it.shape == () for it in (one, other)):
        return UNSET
    try:
        return Type.of(jax.eval_shape(lambda: jnp.where(True, one.zeros(), other.zeros())))
    except (TypeError, ValueError):
        return UNSET


def join_slots(one: Slot | None, other: Slot | None) -> Slot | None:
    """Raises `ValueError` if they cannot be joined."""
    if one is None or other is None:
        return one or other
    if one.structure == other.structure:
        leaves = list(map(join_leaves, one.leaves, other.leaves))
        if not any(leaf is UNSET for leaf in leaves):
            return Slot(leaves, one.structure)
    raise ValueError


def join(ones: Layout, others: Layout, site: Site, complaint: str) -> Layout:
    joined = []
    for index, (one, other) in enumerate(zip(ones, others, strict=True)):
        try:
            joined.append(join_slots(one, other))
        except ValueError:
            raise site.error(complaint.format(one, other) + ", and JAX needs one type", index) from None
    return joined


def types_in(layout: Layout) -> list[Type]:
    return [leaf for slot in layout if slot for leaf in slot.leaves if isinstance(leaf, Type)]


def pack(layout: Layout, slots: Layout) -> list[Any]:
    """The arrays that JAX carries for `slots`, with the types of `layout`."""
    arrays = []
    for wanted, given in zip(layout, slots, strict=True):
        for index, leaf in enumerate(wanted.leaves if wanted else []):
            if isinstance(leaf, Type):
                arrays.append(leaf.cast(given.leaves[index]) if given else leaf.zeros())
    return arrays


def unpack(layout: Layout, arrays: Sequence[Any]) -> Layout:
    carried = iter(arrays)
    return [
        slot
        and Slot([next(carried) if isinstance(leaf, Type) else leaf for leaf in slot.leaves], slot.structure)
        for slot in layout
    ]


def to_state(slots: Layout) -> State:
    return tuple(slot.structure.unflatten(slot.leaves) if slot else UNSET for slot in slots)


class Trace:
    """A function that gives a state, traced once."""

    def __init__(self, function: Callable[..., State], *examples: Any) -> None:
        def tracers_of(*args: Any) -> list[Any]:
            slots = [Slot.of(value) for value in function(*args)]
            self.layout = [slot and slot.with_types(lambda leaf: isinstance(leaf, Tracer)) for slot in slots]
            return [leaf for slot in slots if slot for leaf in slot.leaves if isinstance(leaf, Tracer)]

        self.jaxpr = jax.make_jaxpr(tracers_of)(*examples)

    def run(self, *args: Any) -> Layout:
        return unpack(self.layout, jaxpr_as_fun(self.jaxpr)(*args))


@dataclass
class LoopHistory:
    """The types that a loop ended with, and the same for the loops in it.

    A loop is traced again if its types widen. Its inner loops then start from their last types; otherwise the work
    would double with each level of nesting.
    """

    layout: Layout | None = None
    inner: dict[Any, "LoopHistory"] = field(default_factory=dict)
    inner_count: int = 0


ENCLOSING_LOOP: ContextVar[LoopHistory | None] = ContextVar("livescope's enclosing loop", default=None)


class Loop:
    """A loop's body, traced with types that do not change from turn to turn."""

    def __init__(self, body: Turn, item: Any, state: State, site: Site) -> None:
        history, initial = self.history_of(site), [Slot.of(value) for value in state]
        self.inputs = [slot and slot.with_types(is_numeric) for slot in initial]
        for index, earlier in enumerate(history.layout or []):
            with suppress(ValueError):
                self.inputs[index] = self.inputs[index] and join_slots(self.inputs[index], earlier)
        token = ENCLOSING_LOOP.set(history)
        try:
            while True:
                history.inner_count = 0
                examples = item, *pack(self.inputs, initial)
                self.trace = Trace(
                    lambda item, *arrays: body(item, to_state(unpack(self.inputs, arrays))), *examples
                )
                self.layout = join(
                    self.inputs, self.trace.layout, site, "is {} before a turn and {} after it"
                )
                widened = [old and new for old, new in zip(self.inputs, self.layout, strict=True)]
                if types_in(widened) == types_in(self.inputs):
                    break
                self.inputs = widened
        finally:
            ENCLOSING_LOOP.reset(token)
        history.layout, self.initial = self.inputs, pack(self.layout, initial)

    @staticmethod
    def history_of(site: Site) -> LoopHistory:
        outer = ENCLOSING_LOOP.get() or LoopHistory()
        outer.inner_count += 1
        return outer.inner.setdefault((outer.inner_count, site.file, site.line, site.names), LoopHistory())

    def turn(self, item: Any, arrays: list[Any]) -> list[Any]:
        old = unpack(self.layout, arrays)
        new = self.trace.run(item, *pack(self.inputs, old))
        return pack(self.layout, [after or before for before, after in zip(old, new, strict=True)])

    def state(self, arrays: list[Any]) -> State:
        return to_state(unpack(self.layout, arrays))


class JaxBackend(Backend):
    """Stages what depends on a tracer."""

    traced_types = (Tracer, jax.Array)

    def is_traced(self, value: Any) -> bool:
        return issubclass(type(value), Tracer)

    def truth(self, value: Any, site: Site) -> Any:
        if value.size != 1:
            raise site.error(f"the truth of {Type.of(value)} is ambiguous. Use .any() or .all()")
        return value.reshape(()).astype(bool)

    def logical_not(self, value: Any, site: Site) -> Any:
        return ~self.truth(value, site)

    def set_item(self, array: Any, index: Any, value: Any, site: Site) -> Any:
        return array.at[index].set(value)

    def cond(self, test: Any, then: Callable[[], State], orelse: Callable[[], State], site: Site) -> State:
        test, yes, no = self.truth(test, site), Trace(then), Trace(orelse)
        layout = join(yes.layout, no.layout, site, "is {} on one path and {} on the other")
        if yes.jaxpr.eqns or no.jaxpr.eqns:
            arrays = lax.cond(test, lambda: pack(layout, yes.run()), lambda: pack(layout, no.run()))
        else:
            arrays = [
                jnp.where(test, a, b)
                for a, b in zip(pack(layout, yes.run()), pack(layout, no.run()), strict=True)
            ]
        return to_state(unpack(layout, arrays))

    def while_loop(self, test: Test, body: Callable[[State], State], state: State, site: Site) -> State:
        loop = Loop(lambda _, state: body(state), 0, state, site)
        arrays = lax.while_loop(
            lambda arrays: test(loop.state(arrays)), lambda arrays: loop.turn(0, arrays), loop.initial
        )
        return loop.state(arrays)

    def for_range(
        self, start: Any, stop: Any, step: Any, test: Test | None, body: Turn, state: State, site: Site
    ) -> State:
        if any(map(self.is_traced, (start, stop, step))):
            for bound in filter(self.is_traced, (start, stop, step)):
                if bound.shape != () or not (jnp.issubdtype(bound.dtype, jnp.integer) or bound.dtype == bool):
                    raise site.error(f"a bound of range must be an integer, not {Type.of(bound)}")
        elif not (turns := range(start, stop, step))[MAX_SCAN_LENGTH:]:
            return self.scan(lambda count, _: start + count * step, None, len(turns), test, body, state, site)
        return super().for_range(start, stop, step, test, body, state, site)

    def for_each(self, array: Any, test: Test | None, body: Turn, state: State, site: Site) -> State:
        return self.scan(lambda _, item: item, array, len(array), test, body, state, site)

    def scan(
        self,
        item_at: Callable[[Any, Any], Any],
        array: Any,
        length: int,
        test: Test | None,
        body: Turn,
        state: State,
        site: Site,
    ) -> State:
        """Unlike a `while_loop`, this can be differentiated in reverse."""
        loop = Loop(body, item_at(0, None if array is None else array[0]), state, site)

        def turn(carry: tuple[Any, list[Any]], row: Any) -> tuple[tuple[Any, list[Any]], None]:
            count, arrays = carry
            run = partial(loop.turn, item_at(count, row), arrays)
            return (
                count + 1,
                run() if test is None else lax.cond(test(loop.state(arrays)), run, lambda: arrays),
            ), None

        return loop.state(lax.scan(turn, (0, loop.initial), array, length)[0][1])
