"""livescope.inspect, but for source and `bind`."""

import argparse
import dataclasses
import functools
import inspect as standard
import logging
import sys
import tarfile
import types

import pytest
from livescope import inspect
from livescope.decorator import Decorator, make_decorator
from livescope.inspect import ArgSpec, FullArgSpec

DECLARED = FullArgSpec(["z"], None, None, (9,), ["k"], {"k": 1}, {})


def target(a, b=2, c="x"):
    """Inner."""


def everything(a: int, /, b=1, *rest: str, c, d: float = 4, **more: bytes) -> None:
    local = lambda: (a, c, local)


def wrapped(fn, spec=None):
    return make_decorator(fn, lambda *args, **kwargs: fn(*args, **kwargs), decorator_argspec=spec)


class Empty:
    def __init__(self, size=0): ...
    def __len__(self):
        return 0

    def __call__(self, x): ...
    def get(self, key, default=None): ...

    @classmethod
    def make(cls, size): ...

    @wrapped
    def decorated(self, key): ...

    preset = functools.partialmethod(get, "key")


@dataclasses.dataclass
class Point:
    x: int
    y: int = 0


def test_full_specs_are_those_of_the_standard_library():
    def advertised(): ...

    advertised.__signature__ = standard.signature(target)
    samples = [
        everything,
        advertised,
        Empty,
        Empty(),
        Empty().get,
        Empty.make,
        Empty.preset,
        Point,
        len,
        str.split,
    ]
    samples += [functools.partial(target, 1, c=3), functools.wraps(target)(lambda *args: 0)]
    for module in (argparse, logging, tarfile):
        for _, cls in standard.getmembers(module, standard.isclass):
            samples += [fn for _, fn in standard.getmembers(cls, standard.isfunction)]
    assert len(samples) > 500
    for sample in samples:
        assert repr(inspect.getfullargspec(sample)) == repr(standard.getfullargspec(sample))
    assert type(inspect.getfullargspec(target)) is standard.FullArgSpec


def test_a_spec_is_fresh_and_follows_the_function():
    def fn(a: int, *, k=1): ...

    spec = inspect.getfullargspec(fn)
    for field in (spec.args, spec.kwonlydefaults, spec.annotations):
        field.clear()
    fn.__defaults__ = ("surplus", 5)
    assert inspect.getfullargspec(fn) == (["a"], None, None, (5,), ["k"], {"k": 1}, {"a": int})


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_an_annotation_that_cannot_be_evaluated_is_a_forward_reference():
    def fn(a: Missing, b: int): ...  # noqa: F821

    annotations = inspect.getfullargspec(wrapped(fn)).annotations
    assert (annotations["a"].__forward_arg__, annotations["b"]) == ("Missing", int)
    assert inspect.getargspec(fn).args == ["a", "b"]


def test_the_outermost_declared_spec_wins():
    inner = wrapped(target, ArgSpec(["q"], None, "kw", None))
    assert inspect.getfullargspec(wrapped(inner)) == FullArgSpec(["q"], None, "kw", None, [], None, {})
    outer = wrapped(Decorator("outer", inner, "", DECLARED))
    assert inspect.getfullargspec(outer) is DECLARED
    assert inspect.getargspec(outer) == ArgSpec(["z"], None, None, (9,))
    assert inspect.getcallargs(outer) == {"z": 9, "k": 1}


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (everything, (["a", "b"], "rest", "more", (1,))),
        (Empty, (["self", "size"], None, None, (0,))),
        (Empty(), (["self", "x"], None, None, None)),
        (dict, (["self"], "args", "kwargs", None)),
        (functools.partial(target, 1, c=5), (["b", "c"], None, None, (2, 5))),
        (functools.partial(target, 1, 2), (["c"], None, None, ("x",))),
        (functools.partial(target, 1, 2, 3), ([], None, None, None)),
        (functools.partial(lambda m, n: 0, n=None), (["m", "n"], None, None, (None,))),
        (functools.partial(lambda *a, **k: 0, 1, z=1), ([], "a", "k", None)),
        (functools.partial(wrapped(target, DECLARED), z=1), (["z"], None, None, (1,))),
    ],
)
def test_argspecs(obj, expected):
    spec = inspect.getargspec(obj)
    assert type(spec) is ArgSpec and spec == expected


def test_nested_partials_apply_from_the_inside():
    class Kept(functools.partial):
        def __call__(self): ...

    assert inspect.getargspec(functools.partial(Kept(target, 1, c=5), c=6)) == (
        ["b", "c"],
        None,
        None,
        (2, 6),
    )


def test_what_an_argspec_cannot_describe():
    with pytest.raises(ValueError, match="'n' has no default"):
        inspect.getargspec(functools.partial(lambda m, n: 0, m=1))
    with pytest.raises(ValueError, match="keyword 'unknown'"):
        inspect.getargspec(functools.partial(target, unknown=1))
    with pytest.raises(TypeError, match="'int' is not callable"):
        inspect.getargspec(5)
    with pytest.raises(TypeError):
        inspect.getfullargspec(5)
    loop = functools.partial(target)
    loop.__setstate__((loop, (), {}, None))
    with pytest.raises(ValueError, match="cycle"):
        inspect.getargspec(loop)


def test_getcallargs_refuses_nothing():
    assert inspect.getcallargs(target) == {"b": 2, "c": "x"}
    assert inspect.getcallargs(target, 1, 2, 3, 4, func=5) == {"a": 1, "b": 2, "c": 3, "func": 5}
    assert inspect.getcallargs(target, 1, a=0) == {"a": 0, "b": 1, "c": "x"}
    assert inspect.getcallargs(everything, 0, 1, 2) == {"a": 0, "b": 1, "d": 4}


def test_getcallargs_keeps_the_receiver():
    empty = Empty()
    for method in (empty.get, wrapped(empty.get), wrapped(wrapped(empty.get))):
        assert inspect.getcallargs(method, 1) == {"self": empty, "key": 1, "default": None}
    assert inspect.getcallargs(empty.decorated, 1) == {"self": empty, "key": 1}
    assert inspect.getcallargs(Empty.make, 1) == {"cls": Empty, "size": 1}
    assert inspect.getcallargs(wrapped(empty.get, DECLARED), 1) == {"z": 1, "k": 1}


def generate():
    yield


@pytest.mark.parametrize(
    "name",
    [
        "isbuiltin",
        "isclass",
        "isframe",
        "isfunction",
        "isgenerator",
        "isgeneratorfunction",
        "ismethod",
        "ismodule",
        "isroutine",
    ],
)
def test_predicates_see_through_declared_decorators(name):
    samples = [len, Empty, sys._getframe(), target, generate(), generate, Empty().get, types, 5]
    expected = [getattr(standard, name)(sample) for sample in samples]
    assert [getattr(inspect, name)(Decorator("name", sample)) for sample in samples] == expected
    assert [getattr(inspect, name)(sample) for sample in samples] == expected


def test_the_functions_that_do_not_unwrap():
    outer = Decorator("outer", target, "Outer.")
    assert inspect.getdoc(outer) == "Outer." and ("decorator_name", "outer") in inspect.getmembers(outer)
    assert inspect.getmodule(wrapped(target)) is sys.modules[__name__]
    assert inspect.getmro(Empty) == (Empty, object)
    frame = inspect.currentframe()
    assert frame is sys._getframe() is inspect.stack(0)[0].frame
    assert inspect.getframeinfo(frame).function == "test_the_functions_that_do_not_unwrap"
