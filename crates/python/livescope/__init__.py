"""What every name in a live function refers to, and whether a cached result still holds."""

from livescope._native.decorator import register
from livescope._native.errors import Error, LimitExceeded, OpaqueDependency, SourceChanged, SourceUnavailable

__all__ = [
    "Error",
    "LimitExceeded",
    "OpaqueDependency",
    "SourceChanged",
    "SourceUnavailable",
    "register",
]
