import ast
from collections.abc import Mapping
from typing import TypeVar

from livescope.live_values import Context

__all__ = ["resolve"]

_Node = TypeVar("_Node", bound=ast.AST)

def resolve(node: _Node, context: Context, literals: Mapping[str, object] | None = None) -> _Node: ...
