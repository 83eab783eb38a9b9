"""Two-level caches of what was made from a function: `cache[fn][options] = result`."""

from livescope._native.cache import CodeObjectCache, UnboundInstanceCache
from livescope._native.cache import _TransformedFnCache as _TransformedFnCache

__all__ = ["CodeObjectCache", "UnboundInstanceCache"]
