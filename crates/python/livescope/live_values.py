"""The pass that puts live objects on the names of an `ast` tree."""

from collections.abc import Mapping
from typing import Any

from livescope._native.live_values import resolve
from livescope.namespace import Namespace

__all__ = ["Context", "resolve"]


class Context:
    """What `resolve` knows: the names from outside, and the values or classes of parameters."""

    def __init__(
        self,
        namespace: Mapping[str, Any] | Namespace,
        arg_values: Mapping[str, Any] | None = None,
        arg_types: Mapping[str, type] | None = None,
    ) -> None:
        self.namespace = namespace
        self.arg_values = {} if arg_values is None else arg_values
        self.arg_types = {} if arg_types is None else arg_types
