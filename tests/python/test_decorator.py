"""livescope.decorator."""

import functools
import gc
import inspect
import pickle
import types
import weakref
from unittest import mock

import livescope
import livescope.inspect
import pytest
from livescope.decorator import Decorator, TFDecorator, make_decorator, rewrap, unwrap
from livescope.inspect import ArgSpec, FullArgSpec, bind, getfullargspec


def target(x, y=2):
    """Inner."""
    return x * y


def plus_one(fn):
    def wrapper(*args, **kwargs):
        return wrapper.__wrapped__(*args, **kwargs) + 1

    return make_decorator(fn, wrapper)


def test_a_decorator_looks_and_acts_like_its_target():
    decorator = TFDecorator("name", target)
    assert (decorator.decorator_name, decorator.decorator_doc, decorator.decorator_argspec) == (
        "name",
        "",
        None,
    )
    assert (decorator.__name__, decorator.__qualname__, decorator.__doc__) == ("target", "target", "Inner.")
    assert decorator(3, y=4) == 12 and inspect.signature(decorator) == inspect.signature(target)
    assert Decorator("name", target, "Outer.").__doc__ == "Outer."
    assert Decorator("name", lambda: 0).__doc__ == ""
    assert not hasattr(Decorator("name", functools.partial(target)), "__name__")
    assert Decorator("name", 5).decorated_target == 5
    assert pickle.loads(pickle.dumps(decorator))(3) == 6


def test_a_decorator_binds_as_its_target_does():
    class Holder:
        method = Decorator("outer", Decorator("inner", lambda self, x: (self, x)))

    holder = Holder()
    assert holder.method(1) == Holder.method(holder, 1) == (holder, 1)


def test_a_subclass_may_add_behaviour_and_inspect_itself_early():
    class Twice(Decorator):
        def __init__(self, fn):
            self.early = unwrap(self)
            super().__init__("twice", fn)

        def __call__(self, *args):
            return 2 * super().__call__(*args)

    twice = Twice(target)
    assert twice.early == ([twice], twice)
    assert Decorator("outer", Twice(twice))(1) == 8


def test_make_decorator_dresses_the_wrapper():
    def inner(a, b=1):
        """Inner."""

    def wrapper(*args): ...

    inner.extra, inner.kept, wrapper.kept, inner.__module__ = 1, "inner", "wrapper", "elsewhere"
    assert make_decorator(inner, wrapper) is wrapper
    assert (wrapper.__name__, wrapper.__qualname__) == (inner.__name__, inner.__qualname__)
    assert (wrapper.__doc__, wrapper.__module__, wrapper.extra, wrapper.kept) == (
        "Inner.",
        "elsewhere",
        1,
        "wrapper",
    )
    assert (
        wrapper.__wrapped__ is wrapper.__original_wrapped__ is wrapper._tf_decorator.decorated_target is inner
    )
    assert wrapper._tf_decorator.decorator_name == "test_make_decorator_dresses_the_wrapper"
    assert str(inspect.signature(wrapper)) == "(a, b=1)"


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        (
            FullArgSpec(["a", "b"], "r", "k", (None,), ["c", "d"], {"d": 4}, {}),
            "(a, b=None, *r, c, d=4, **k)",
        ),
        (FullArgSpec(["a"], None, None, None, [], None, {"a": int, "return": str}), "(a: int) -> str"),
        (ArgSpec(["a"], None, "k", (1,)), "(a=1, **k)"),
    ],
)
def test_a_declared_spec_is_the_standard_signature_too(spec, text):
    assert str(inspect.signature(make_decorator(target, lambda: 0, "name", "", spec))) == text


def test_a_spec_of_the_wrong_kind_is_refused():
    with pytest.raises(TypeError, match="must be a FullArgSpec or an ArgSpec, not 'list'"):
        Decorator("name", target, "", ["a"])


def test_unwrap_follows_declarations_only():
    inner = plus_one(target)
    outer = Decorator("outer", inner)
    assert unwrap(outer) == ([outer, inner._tf_decorator], target)
    for undeclared in (target, functools.wraps(target)(lambda: 0), mock.Mock(), None, Decorator):
        assert unwrap(undeclared) == ([], undeclared)


def test_another_librarys_decorator_is_understood():
    def wrapper(): ...

    spec = types.SimpleNamespace(args=["z"], varargs=None, keywords=None, defaults=None)
    wrapper._tf_decorator = types.SimpleNamespace(decorated_target=target, decorator_argspec=spec)
    assert unwrap(wrapper) == ([wrapper._tf_decorator], target)
    assert getfullargspec(wrapper).args == ["z"] and bind(wrapper, 1) == {"z": 1}


def test_rewrap_replaces_the_target_at_any_depth():
    inner = plus_one(target)
    outer = plus_one(inner)
    assert rewrap(outer, target, abs) is outer
    assert outer(-5) == 7 and unwrap(outer)[1] is abs and inner.__original_wrapped__ is target
    assert rewrap(outer, inner, target)(5) == 11
    assert rewrap(Decorator("name", target), target, abs)(-5) == 5
    assert rewrap(target, target, abs) is abs
    with pytest.raises(AssertionError, match="no declared decorator"):
        rewrap(target, len, abs)


def test_rewrap_reaches_through_a_bound_method():
    class Holder:
        method = plus_one(lambda self: 1)

    rewrap(Holder().method, Holder.method.__wrapped__, lambda self: 10)
    assert Holder().method() == 11


@pytest.mark.parametrize(
    "use",
    [unwrap, getfullargspec, bind, livescope.inspect.getargspec, livescope.inspect.isclass, lambda d: d()],
)
def test_a_cycle_is_a_value_error(use):
    inner = Decorator("inner", target)
    inner.decorated_target = Decorator("outer", inner)
    with pytest.raises(ValueError, match="cycle"):
        use(inner)


def test_an_endless_chain_is_past_the_limit():
    class Endless(Decorator):
        decorated_target = property(lambda self: Endless("next", None))

    with pytest.raises(livescope.LimitExceeded, match="10000 layers"):
        unwrap(Endless("first", None))


def test_a_decorator_in_a_reference_cycle_is_collected():
    decorator = Decorator("name", target)
    decorator.decorated_target = decorator
    alive = weakref.ref(decorator)
    del decorator
    gc.collect()
    assert alive() is None


def test_a_registered_class_and_its_subclasses_are_seen_through():
    class Kernel:
        def __init__(self, fn):
            self.fn = fn

    class Tuned(Kernel): ...

    with pytest.raises(TypeError, match="not callable"):
        livescope.resolve(Tuned(target))
    livescope.register(Kernel, lambda kernel: (kernel.fn, None))
    assert livescope.resolve(Tuned(Kernel(plus_one(target)))).function is target
    livescope.register(Kernel, lambda kernel: (kernel, None))
    with pytest.raises(ValueError, match="cycle"):
        livescope.resolve(Kernel(target))
    livescope.register(Kernel, lambda kernel: kernel.fn)
    with pytest.raises(TypeError, match=r"must return \(function, settings\)"):
        livescope.resolve(Kernel(target))


@pytest.mark.parametrize(
    ("cls", "describe", "message"),
    [(object, id, "not a wrapper class"), (Decorator, 5, "must be callable"), (5, id, "type")],
)
def test_a_bad_registration_is_refused(cls, describe, message):
    with pytest.raises(TypeError, match=message):
        livescope.register(cls, describe)


def test_a_cycle_of_undeclared_wrappers_is_a_value_error():
    first, second = lambda: 0, lambda: 1
    first.__wrapped__, second.__wrapped__ = second, first
    with pytest.raises(ValueError, match="cycle"):
        livescope.resolve(first)
