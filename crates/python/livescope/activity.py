"""The pass that finds which names each statement, block and function reads and writes."""

from livescope._native.activity import Scope, resolve

__all__ = ["Scope", "resolve"]
