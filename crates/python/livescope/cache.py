"""Two-level caches of what was made from a function: `cache[fn][options] = result`."""

from livescope._native.cache import CodeObjectCache, UnboundInstanceCache, _TransformedFnCache

__all__ = ["CodeObjectCache", "UnboundInstanceCache", "_TransformedFnCache"]
