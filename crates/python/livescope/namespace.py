"""Live views of the names in mappings, modules, closures and objects."""

from livescope._native.namespace import CellNamespace, ClassMemberNamespace, ClosureNamespace, Namespace

ModuleNamespace = CellNamespace

__all__ = ["CellNamespace", "ClassMemberNamespace", "ClosureNamespace", "ModuleNamespace", "Namespace"]
