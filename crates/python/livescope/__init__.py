"""What every name in a live function refers to, and whether a cached result still holds."""

from livescope._native.decorator import register
from livescope._native.errors import Error, LimitExceeded, OpaqueDependency, SourceChanged, SourceUnavailable
from livescope._native.resolution import Reference, Resolution, resolve

__all__ = [
    "Error",
    "LimitExceeded",
    "OpaqueDependency",
    "Reference",
    "Resolution",
    "SourceChanged",
    "SourceUnavailable",
    "register",
    "resolve",
]
