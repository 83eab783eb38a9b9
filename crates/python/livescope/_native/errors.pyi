import ast

__all__ = [
    "CompileError",
    "ConversionError",
    "Error",
    "LimitExceeded",
    "OpaqueDependency",
    "SourceChanged",
    "SourceUnavailable",
]

class Error(Exception): ...
class SourceUnavailable(Error, OSError): ...
class SourceChanged(Error, OSError): ...
class LimitExceeded(Error, ValueError): ...
class OpaqueDependency(Error): ...

class CompileError(Error, SyntaxError):
    node: ast.AST | None

class ConversionError(Error): ...
