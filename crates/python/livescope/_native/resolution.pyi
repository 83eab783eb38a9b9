import ast
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, Literal, Self, TypeVar, final

from livescope._native.qual_names import QN

__all__ = ["Reference", "Resolution", "rebuild", "resolve"]

_Labelled = TypeVar("_Labelled", bound=ast.AST | Reference)

def rebuild(
    fn: Callable[..., object] | classmethod[Any, ..., object],
    tree: ast.AST,
    *,
    names: Mapping[str, object] | None = None,
) -> FunctionType: ...
def resolve(
    fn: Callable[..., object] | classmethod[Any, ..., object],
    *,
    args: Mapping[str, object] | None = None,
    arg_types: Mapping[str, type] | None = None,
    literals: Mapping[str, object] | None = None,
    evaluate: Literal["none", "getattr", "all"] = "getattr",
    unwrap: bool = True,
) -> Resolution: ...

@final
class Resolution:
    @property
    def references(self) -> list[Reference]: ...
    @property
    def function(self) -> FunctionType: ...
    @property
    def has_source(self) -> bool: ...
    @property
    def source(self) -> str: ...
    @property
    def tree(self) -> ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda: ...
    def annotate(self, labels: Mapping[_Labelled, str]) -> str: ...
    def __getitem__(self, name: str | QN, /) -> Any: ...
    def __contains__(self, name: object, /) -> bool: ...

@final
class Reference:
    @property
    def name(self) -> QN: ...
    @property
    def file(self) -> str: ...
    @property
    def line(self) -> int: ...
    @property
    def column(self) -> int: ...
    @property
    def end_line(self) -> int: ...
    @property
    def end_column(self) -> int: ...
    @property
    def kind(self) -> Literal["global", "builtin", "closure", "literal", "parameter", "local"]: ...
    @property
    def resolved(self) -> bool: ...
    @property
    def value(self) -> Any: ...
    @property
    def via_type(self) -> bool: ...
    @property
    def fqn(self) -> tuple[str, ...] | None: ...
    @property
    def reason(
        self,
    ) -> (
        Literal[
            "undefined",
            "unbound",
            "argument",
            "local",
            "reassigned",
            "no_attribute",
            "no_item",
            "runs_code",
            "raised",
        ]
        | None
    ): ...
    def __deepcopy__(self, memo: object, /) -> Self: ...
