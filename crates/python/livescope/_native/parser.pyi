import ast
from collections.abc import Callable, Iterable

__all__ = ["parse_entity", "parse_expression"]

def parse_expression(src: str) -> ast.expr: ...
def parse_entity(
    entity: Callable[..., object], future_features: Iterable[str] | None = None
) -> tuple[ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef, str]: ...
