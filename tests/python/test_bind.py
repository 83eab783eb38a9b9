"""`livescope.inspect.bind`, held against real calls."""

import functools
import random
from collections.abc import Sized

import pytest
from livescope.decorator import Decorator, make_decorator
from livescope.inspect import FullArgSpec, bind

NAMES = ["a", "b", "c", "fn", "rest", "kw", "größe"]


def random_function(rng):
    names = rng.sample(NAMES, len(NAMES))
    count = rng.randrange(4)
    required = rng.randint(0, count)
    parts = [names.pop() + ("" if i < required else f"={i + 100}") for i in range(count)]
    if count and rng.random() < 0.4:
        parts.insert(rng.randint(1, count), "/")
    keyword_only = [names.pop() + rng.choice(["", "=None"]) for _ in range(rng.randrange(3))]
    if rng.random() < 0.4:
        parts.append("*" + names.pop())
    elif keyword_only:
        parts.append("*")
    parts += keyword_only + ["**" + names.pop()] * (rng.random() < 0.4)
    return eval(f"lambda {', '.join(parts)}: dict(locals())")


def random_arguments(rng, most):
    args = [rng.randrange(50) for _ in range(rng.randint(0, most))]
    if len(args) > 1 and rng.random() < 0.5:
        args[0] = getattr(functools, "Placeholder", 0)
    # Joining makes strings that are equal to the parameters' names but are other objects.
    return args, {"".join(name): rng.randrange(50) for name in rng.sample(NAMES, rng.randrange(most))}


def random_layer(rng, fn):
    args, kwargs = random_arguments(rng, 2)

    def holder(member):
        return type("Holder", (), {"member": member, "__call__": member})()

    def passing_on(*args, **kwargs):
        return fn(*args, **kwargs)

    layers = [
        lambda: functools.partial(fn, *args, **kwargs),
        lambda: holder(classmethod(fn)).member,
        lambda: holder(staticmethod(fn)),
        lambda: holder(make_decorator(fn, passing_on)).member,
        lambda: holder(make_decorator(fn, passing_on)),
        lambda: make_decorator(fn, passing_on),
        lambda: Decorator("layer", fn),
        lambda: staticmethod(fn),
    ]
    return rng.choice(
        layers[0 if not isinstance(fn, (Decorator, staticmethod, functools.partial)) else 2 :]
    )()


def outcome(call, /, *args, **kwargs):
    try:
        return call(*args, **kwargs)
    except TypeError as error:
        return str(error).split(". Did you mean")[0]


@pytest.mark.parametrize("depth", range(4))
def test_values_and_messages_agree_with_real_calls(depth):
    rng, accepted = random.Random(depth), 0
    for _ in range(500):
        fn = random_function(rng)
        for _ in range(depth):
            fn = random_layer(rng, fn)
        for _ in range(12):
            args, kwargs = random_arguments(rng, 4)
            expected = outcome(fn, *args, **kwargs)
            assert outcome(bind, fn, *args, **kwargs) == expected
            accepted += isinstance(expected, dict)
    assert 300 < accepted < 5700


def test_defaults_are_read_afresh():
    def fn(a, b=1, *, c=2):
        return locals()

    fn.__defaults__, fn.__kwdefaults__ = (7, 8, 9), {"c": 3}
    assert bind(fn) == fn() == {"a": 8, "b": 9, "c": 3}


def test_a_declared_spec_is_enforced():
    spec = FullArgSpec(["self", "z"], None, None, (9,), ["k"], {"k": 1}, {})

    class Holder:
        method = make_decorator(len, lambda *args: 0, decorator_argspec=spec)

    holder = Holder()
    assert bind(holder.method, k=2) == {"self": holder, "z": 9, "k": 2}
    with pytest.raises(TypeError, match="unexpected keyword argument 'q'"):
        bind(holder.method, q=2)


def test_an_undeclared_wrapper_binds_its_own_parameters():
    def inner(injected, x): ...

    wrapper = functools.wraps(inner)(lambda *args: inner(0, *args))
    assert bind(wrapper, 1) == {"args": (1,)}
    assert bind(functools.cache(inner), 0, 1) == {"injected": 0, "x": 1}


def test_classes():
    class Bare: ...

    class Both:
        def __new__(cls, a, b=2): ...
        def __init__(self, a, *rest, c=3): ...

    class OnlyNew(int):
        def __new__(cls, a): ...

    class Starred:
        def __init__(*args): ...

    class Meta(type):
        def __call__(cls, z): ...

    made = Meta("Made", (), {})
    assert bind(Bare) == {} and bind(Starred, 1) == {"args": (1,)}
    assert bind(Both, 1) == {"a": 1, "rest": (), "c": 3}
    assert bind(OnlyNew, 1) == {"cls": OnlyNew, "a": 1} and bind(made, 1) == {"cls": made, "z": 1}
    for cls, args, kwargs in [
        (Bare, [1], {}),
        (Both, [1], {"c": 1}),
        (Both, [], {}),
        (made, [], {}),
        (Sized, [], {}),
    ]:
        assert outcome(bind, cls, *args, **kwargs) == outcome(cls, *args, **kwargs)


def test_builtins_and_what_is_not_callable():
    assert bind(sorted, [1]) == {"iterable": [1], "key": None, "reverse": False}
    with pytest.raises(TypeError):
        bind(len)
    with pytest.raises(ValueError, match="no signature"):
        bind(max, 1, 2)
    for value in (5, classmethod(len)):
        assert outcome(bind, value) == outcome(value)
    with pytest.raises(TypeError, match="'fn'"):
        bind()
