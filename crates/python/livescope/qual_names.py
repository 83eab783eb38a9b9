"""Qualified names such as `a.b[0]`, and the pass that puts one on each node that has one."""

from typing import Any, NamedTuple

from livescope._native.qual_names import QN, from_str, resolve

__all__ = ["QN", "CallerMustSetThis", "Literal", "Symbol", "from_str", "resolve"]


class CallerMustSetThis:
    """The `ctx` of the nodes that `QN.ast()` makes when it is given none."""


class Symbol(NamedTuple):
    """An identifier."""

    name: str


class Literal(NamedTuple):
    """A literal key: the `0` of `a[0]`."""

    value: Any

    def __repr__(self) -> str:
        return repr(self.value)
