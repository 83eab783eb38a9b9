"""Annotations on `ast` nodes. They leave `_fields` and `ast.dump` unchanged."""

import enum
from typing import Any

from livescope._native.anno import Annotations, copyanno, delanno, dup, getanno, hasanno, keys, setanno

__all__ = [
    "Annotations",
    "Basic",
    "NodeAnno",
    "Static",
    "copyanno",
    "delanno",
    "dup",
    "getanno",
    "hasanno",
    "keys",
    "setanno",
]


class _Key(enum.Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python, and would run on every look-up.

    def of(self, node: object, default: Any = None) -> Any:
        """Returns the node's annotation under this key, or `default`."""
        return getanno(node, self, default)

    def add_to(self, node: object, value: object) -> None:
        """Stores `value` on the node under this key."""
        setanno(node, self, value)

    def exists(self, node: object) -> bool:
        """Returns whether the node has an annotation under this key."""
        return hasanno(node, self)

    def __repr__(self) -> str:
        return self.name


class Basic(_Key):
    """General keys. livescope sets `QN` and reads `EXTRA_LOOP_TEST`; the others are for your own passes."""

    QN = "QN"
    SKIP_PROCESSING = "SKIP_PROCESSING"
    INDENT_BLOCK_REMAINDER = "INDENT_BLOCK_REMAINDER"
    ORIGIN = "ORIGIN"
    DIRECTIVES = "DIRECTIVES"
    EXTRA_LOOP_TEST = "EXTRA_LOOP_TEST"


class Static(_Key):
    """Keys for static analyses. The `activity` pass sets `SCOPE`, and `flow` those on variables and blocks."""

    IS_PARAM = "IS_PARAM"
    SCOPE = "SCOPE"
    ARGS_SCOPE = "ARGS_SCOPE"
    COND_SCOPE = "COND_SCOPE"
    BODY_SCOPE = "BODY_SCOPE"
    ORELSE_SCOPE = "ORELSE_SCOPE"
    DEFINITIONS = "DEFINITIONS"
    ORIG_DEFINITIONS = "ORIG_DEFINITIONS"
    DEFINED_FNS_IN = "DEFINED_FNS_IN"
    DEFINED_VARS_IN = "DEFINED_VARS_IN"
    SURELY_BOUND_IN = "SURELY_BOUND_IN"
    SURELY_BOUND_OUT = "SURELY_BOUND_OUT"
    IS_SURELY_BOUND = "IS_SURELY_BOUND"
    BLOCK = "BLOCK"
    LIVE_VARS_OUT = "LIVE_VARS_OUT"
    LIVE_VARS_IN = "LIVE_VARS_IN"
    TYPES = "TYPES"
    CLOSURE_TYPES = "CLOSURE_TYPES"
    VALUE = "VALUE"


class NodeAnno(_Key):
    """The keys that `activity.resolve` sets, besides `Static.SCOPE`."""

    IS_LOCAL = "IS_LOCAL"
    IS_PARAM = "IS_PARAM"
    IS_MODIFIED_SINCE_ENTRY = "IS_MODIFIED_SINCE_ENTRY"
    ARGS_SCOPE = "ARGS_SCOPE"
    COND_SCOPE = "COND_SCOPE"
    ITERATE_SCOPE = "ITERATE_SCOPE"
    ARGS_AND_BODY_SCOPE = "ARGS_AND_BODY_SCOPE"
    BODY_SCOPE = "BODY_SCOPE"
    ORELSE_SCOPE = "ORELSE_SCOPE"
