"""What every name in a live function refers to, and whether a cached result still holds."""

from livescope._native.decorator import register
from livescope._native.errors import (
    CompileError,
    Error,
    LimitExceeded,
    OpaqueDependency,
    SourceChanged,
    SourceUnavailable,
)
from livescope._native.resolution import Reference, Resolution, rebuild, resolve
from livescope._native.snapshot import (
    Cached,
    Change,
    Dependency,
    Dispatcher,
    Snapshot,
    cached,
    diff,
    fingerprint,
    register_hasher,
    snapshot,
)

__all__ = [
    "Cached",
    "Change",
    "CompileError",
    "Dependency",
    "Dispatcher",
    "Error",
    "LimitExceeded",
    "OpaqueDependency",
    "Reference",
    "Resolution",
    "Snapshot",
    "SourceChanged",
    "SourceUnavailable",
    "cached",
    "diff",
    "fingerprint",
    "rebuild",
    "register",
    "register_hasher",
    "resolve",
    "snapshot",
]
