"""The standard `inspect`, able to see through declared decorators."""

from inspect import FullArgSpec, currentframe, getdoc, getframeinfo, getmembers, getmodule, getmro, stack
from typing import Any, NamedTuple

from livescope._native.inspect import (
    bind,
    getargspec,
    getcallargs,
    getfullargspec,
    isbuiltin,
    isclass,
    isframe,
    isfunction,
    isgenerator,
    isgeneratorfunction,
    ismethod,
    ismodule,
    isroutine,
)
from livescope._native.source import getfile, getsource, getsourcefile, getsourcelines


class ArgSpec(NamedTuple):
    """The positional parameters of a callable, and the defaults of the last ones."""

    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


__all__ = [
    "ArgSpec",
    "FullArgSpec",
    "bind",
    "currentframe",
    "getargspec",
    "getcallargs",
    "getdoc",
    "getfile",
    "getframeinfo",
    "getfullargspec",
    "getmembers",
    "getmodule",
    "getmro",
    "getsource",
    "getsourcefile",
    "getsourcelines",
    "isbuiltin",
    "isclass",
    "isframe",
    "isfunction",
    "isgenerator",
    "isgeneratorfunction",
    "ismethod",
    "ismodule",
    "isroutine",
    "stack",
]
