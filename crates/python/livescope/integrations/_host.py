"""What the integrations share: finding a host and hooking into it."""

import contextlib
import importlib.metadata
import inspect
import warnings
from collections.abc import Iterator

import livescope

_ABSENT = object()


def _mismatch(host: str, problem: object) -> str:
    return f"livescope does not support {host} {importlib.metadata.version(host)}: {problem}"


@contextlib.contextmanager
def importing(host: str) -> Iterator[None]:
    """Turns a failed import from the host into an error that names it."""
    try:
        yield
    except ImportError as error:
        if error.name == host and isinstance(error, ModuleNotFoundError):
            message = f"livescope.integrations.{host} needs {host}: pip install 'livescope[{host}]'"
            raise ModuleNotFoundError(message, name=host) from error
        raise ImportError(_mismatch(host, error), name=error.name) from error


def expect(host: str, owner: object, name: str, *, takes: str = "", uses: str = "") -> None:
    """Raises unless the host's function starts with the parameters `takes` and mentions the names `uses`."""
    member = inspect.getattr_static(owner, name, None)
    function = member.fget if isinstance(member, property) else member
    code = getattr(function and inspect.unwrap(function), "__code__", None)
    parameters = tuple(takes.split())
    if not code or code.co_varnames[: len(parameters)] != parameters or set(uses.split()) - {*code.co_names}:
        problem = f"{getattr(owner, '__name__', owner)}.{name} is missing or works differently"
        raise livescope.Error(_mismatch(host, problem))


class Hooks:
    """Attributes of a host that have been replaced, and can be put back."""

    def __init__(self) -> None:
        self._originals: list[tuple[object, str, object]] = []

    def __bool__(self) -> bool:
        return bool(self._originals)

    def replace(self, owner: object, name: str, replacement: object) -> None:
        self._originals.append((owner, name, vars(owner).get(name, _ABSENT)))
        setattr(owner, name, replacement)

    def undo(self) -> None:
        while self._originals:
            owner, name, original = self._originals.pop()
            if original is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, original)


_warned: set[str] = set()


def warn_once(message: str) -> None:
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, RuntimeWarning, stacklevel=3)
