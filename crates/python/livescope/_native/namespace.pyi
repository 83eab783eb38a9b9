import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

__all__ = ["CellNamespace", "ClassMemberNamespace", "ClosureNamespace", "Namespace"]

_T = TypeVar("_T")

# Before 3.12, a `__dict__` alone does not make a base disjoint.
if sys.version_info >= (3, 12):
    from typing_extensions import disjoint_base as _disjoint_base
else:
    def _disjoint_base(cls: _T) -> _T: ...

@_disjoint_base
class Namespace:
    name: str
    dicts: tuple[Any, ...]
    def __init__(self, name: str, *dicts: Mapping[str, Any] | Namespace) -> None: ...
    def __contains__(self, name: object, /) -> bool: ...
    def __getitem__(self, name: str, /) -> Any: ...

class CellNamespace(Namespace):
    def __init__(self, name: str) -> None: ...
    def __getstate__(self) -> tuple[str]: ...
    def __setstate__(self, state: tuple[str]) -> None: ...

class ClosureNamespace(Namespace):
    def __init__(self, fn: Callable[..., object]) -> None: ...

class ClassMemberNamespace(Namespace):
    __class_member_namespace__: bool
    def __init__(self, obj: object) -> None: ...
