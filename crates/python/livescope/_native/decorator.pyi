import sys
from collections.abc import Callable
from inspect import FullArgSpec
from typing import Any, TypeVar

from livescope.inspect import ArgSpec

__all__ = ["Decorator", "make_decorator", "register", "rewrap", "unwrap"]

_T = TypeVar("_T")

# Before 3.12, a `__dict__` alone does not make a base disjoint.
if sys.version_info >= (3, 12):
    from typing_extensions import disjoint_base as _disjoint_base
else:
    def _disjoint_base(cls: _T) -> _T: ...

@_disjoint_base
class Decorator:
    decorated_target: Any
    def __init__(
        self,
        decorator_name: str,
        target: object,
        decorator_doc: str | None = "",
        decorator_argspec: FullArgSpec | ArgSpec | None = None,
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...
    @property
    def decorator_name(self) -> str: ...
    @property
    def decorator_doc(self) -> str | None: ...
    @property
    def decorator_argspec(self) -> FullArgSpec | ArgSpec | None: ...

def make_decorator(
    target: object,
    decorator_func: _T,
    decorator_name: str | None = None,
    decorator_doc: str | None = "",
    decorator_argspec: FullArgSpec | ArgSpec | None = None,
) -> _T: ...
def unwrap(maybe_tf_decorator: object) -> tuple[list[Decorator], Any]: ...
def rewrap(decorator_func: object, previous_target: object, new_target: object) -> Any: ...
def register(
    cls: type[_T], describe: Callable[[_T], tuple[object, object]], *, follow: bool = False
) -> None: ...
