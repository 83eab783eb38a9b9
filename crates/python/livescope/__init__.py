"""What every name in a live function refers to, and whether a cached result still holds."""

from livescope._native.convert import UNSET, Backend, Site, convert
from livescope._native.decorator import register
from livescope._native.errors import (
    CompileError,
    ConversionError,
    Error,
    LimitExceeded,
    OpaqueDependency,
    SourceChanged,
    SourceUnavailable,
)
from livescope._native.observe import Trace, Untracked, observe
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
    "UNSET",
    "Backend",
    "Cached",
    "Change",
    "CompileError",
    "ConversionError",
    "Dependency",
    "Dispatcher",
    "Error",
    "LimitExceeded",
    "OpaqueDependency",
    "Reference",
    "Resolution",
    "Site",
    "Snapshot",
    "SourceChanged",
    "SourceUnavailable",
    "Trace",
    "Untracked",
    "cached",
    "convert",
    "diff",
    "fingerprint",
    "observe",
    "rebuild",
    "register",
    "register_hasher",
    "resolve",
    "snapshot",
]
