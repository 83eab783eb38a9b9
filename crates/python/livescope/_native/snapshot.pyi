from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar, final, overload, type_check_only

from livescope._native.qual_names import QN

__all__ = [
    "Cached",
    "Change",
    "Dependency",
    "Dispatcher",
    "Shortcut",
    "Snapshot",
    "cached",
    "diff",
    "fingerprint",
    "register_hasher",
    "snapshot",
    "snapshot_quietly",
]

_Result = TypeVar("_Result")
_T = TypeVar("_T")
_Hashers: TypeAlias = Mapping[type[Any], Callable[[Any], object]]

@final
class Dependency:
    @property
    def name(self) -> str: ...
    @property
    def owner(self) -> str: ...
    @property
    def kind(
        self,
    ) -> Literal[
        "global", "builtin", "closure", "parameter", "import", "default", "annotation", "member", "target"
    ]: ...
    @property
    def value(self) -> Any: ...
    @property
    def file(self) -> str | None: ...
    @property
    def line(self) -> int | None: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Change:
    @property
    def name(self) -> str: ...
    @property
    def owner(self) -> str: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Snapshot:
    @property
    def fingerprint(self) -> str: ...
    @property
    def dependencies(self) -> list[Dependency]: ...
    @property
    def owners(self) -> list[str]: ...
    @property
    def opaque(self) -> list[Dependency]: ...
    @property
    def unwatched(self) -> list[Dependency]: ...
    def is_current(self) -> bool: ...
    def changes(self) -> list[Change]: ...
    def to_json(self) -> str: ...

@type_check_only
class _CacheInfo(NamedTuple):
    hits: int
    misses: int
    maxsize: int | None
    currsize: int

@final
class Cached(Generic[_Result]):
    __wrapped__: Callable[..., _Result]
    def __call__(self, *args: Any, **kwargs: Any) -> _Result: ...
    def __class_getitem__(cls, key: Any) -> Any: ...
    def cache_info(self) -> _CacheInfo: ...
    def cache_clear(self) -> None: ...
    def _key_parts(self) -> tuple[object, object, object]: ...

@final
class Shortcut:
    def __new__(cls, wrapper: Callable[..., Any], cached: Cached[list[Any]], target: object) -> Shortcut: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...
    @property
    def _wrapper(self) -> Callable[..., Any]: ...
    def _disable(self) -> None: ...

@final
class Dispatcher(Generic[_Result]):
    __wrapped__: Callable[..., object]
    def __new__(
        cls,
        fn: Callable[..., object],
        compile: Callable[[Any, dict[str, Any]], Callable[..., _Result]],
        *,
        static: Iterable[str] = (),
        describe: Mapping[type[Any], Iterable[str] | Callable[[Any], object]] | None = None,
        maxsize: int | None = 128,
        ignore: Iterable[str | QN] = (),
        follow: Iterable[str | ModuleType] = (),
        hashers: _Hashers | None = None,
        strict: bool = False,
    ) -> Dispatcher[_Result]: ...
    def __call__(self, *args: Any, **kwargs: Any) -> _Result: ...
    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None, /) -> Dispatcher[_Result]: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None, /) -> Callable[..., _Result]: ...
    def __class_getitem__(cls, key: Any) -> Any: ...
    @property
    def last_miss(self) -> str | None: ...
    def cache_info(self) -> _CacheInfo: ...
    def cache_clear(self) -> None: ...
    def _key_parts(self) -> tuple[object, object, object]: ...

def snapshot(
    fn: object,
    *,
    args: Mapping[str, object] | None = None,
    ignore: Iterable[str | QN] = (),
    follow: Iterable[str | ModuleType] = (),
    hashers: _Hashers | None = None,
    strict: bool = False,
) -> Snapshot: ...
def fingerprint(
    fn: object,
    *,
    args: Mapping[str, object] | None = None,
    ignore: Iterable[str | QN] = (),
    follow: Iterable[str | ModuleType] = (),
    hashers: _Hashers | None = None,
    strict: bool = False,
) -> str: ...
def register_hasher(cls: type[_T], fn: Callable[[_T], object]) -> None: ...
def snapshot_quietly(fn: object, *, ignore: Iterable[str | QN] = ()) -> Snapshot: ...
def diff(old: Snapshot | str | bytes, new: Snapshot | str | bytes) -> list[Change]: ...
@overload
def cached(
    transform: Callable[..., _Result],
    /,
    *,
    maxsize: int | None = 128,
    ignore: Iterable[str | QN] = (),
    follow: Iterable[str | ModuleType] = (),
    hashers: _Hashers | None = None,
    strict: bool = False,
) -> Cached[_Result]: ...
@overload
def cached(
    transform: None = None,
    /,
    *,
    maxsize: int | None = 128,
    ignore: Iterable[str | QN] = (),
    follow: Iterable[str | ModuleType] = (),
    hashers: _Hashers | None = None,
    strict: bool = False,
) -> Callable[[Callable[..., _Result]], Cached[_Result]]: ...
