"""The pass that finds which variables are live and bound, and what each `if` or loop takes and yields."""

import ast
import functools
from typing import Any, Self

from livescope._native.flow import Block, block, resolve

__all__ = ["Block", "Definition", "block", "resolve"]


class Definition:
    """A place where a variable is bound. A deep copy of a tree shares it."""

    node: ast.AST
    """The `Name`, `arg`, `def`, `class`, `alias`, handler, pattern, `global` or `nonlocal`."""

    @functools.cached_property
    def directives(self) -> dict[Any, Any]:
        """Notes of your own passes."""
        return {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
