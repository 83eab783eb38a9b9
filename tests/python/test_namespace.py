"""livescope.namespace."""

import collections
import copy
import gc
import logging
import math
import os.path
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from livescope.namespace import (
    CellNamespace,
    ClassMemberNamespace,
    ClosureNamespace,
    ModuleNamespace,
    Namespace,
)

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)


def test_the_first_mapping_with_the_name_wins_and_the_view_is_live():
    upper, lower = collections.defaultdict(int, a=None), {"a": 2, "b": 3}
    space = Namespace("n", upper, Namespace("inner", lower))
    assert (space["a"], space["b"], "b" in space, "c" in space) == (None, 3, True, False)
    assert (space.name, repr(space)) == ("n", "Namespace:n") and space.dicts[0] is upper
    with pytest.raises(NameError, match="^c$"):
        space["c"]
    lower["c"] = 4
    assert space["c"] == 4 and list(upper) == ["a"]


def test_a_namespace_inside_itself_is_an_error():
    space = Namespace("n")
    space.dicts = (space,)
    size = threading.stack_size(256 * 1024)
    try:
        with ThreadPoolExecutor(1) as pool, pytest.raises(RecursionError, match="32 deep"):
            pool.submit(space.__getitem__, "a").result()
    finally:
        threading.stack_size(size)


def test_a_subclass_sets_itself_up_through_init():
    class Constants(Namespace):
        def __init__(self, **values):
            super().__init__("constants", values)

    assert copy.deepcopy(Constants(a=1))["a"] == 1


def test_a_module_hides_the_builtins(load):
    module = load("len = 5")
    space = ModuleNamespace(module.__name__)
    module.late = 1
    assert (space["len"], space["abs"], space["late"], space.name) == (5, abs, 1, module.__name__)
    assert CellNamespace("os.path")["join"] is os.path.join
    with pytest.raises(NameError):
        space["nope"]
    with pytest.raises(ModuleNotFoundError):
        CellNamespace("no_such_module")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_module_namespace_pickles_by_name(protocol):
    data = pickle.dumps(CellNamespace("math"), protocol)
    assert pickle.loads(data).dicts[0] is vars(math) and len(data) < 150
    assert CellNamespace("math").__getstate__() == ("math",)


@pytest.mark.parametrize("protocol", [0, 5])
def test_the_pickles_of_the_first_release_open(protocol):
    space = pickle.loads(
        (Path(__file__).parent / f"fixtures/cell_namespace_protocol_{protocol}.pickle").read_bytes()
    )
    assert (type(space), space.name, space["pi"], space["len"]) == (CellNamespace, "math", math.pi, len)


def test_a_closure_is_read_at_each_look_up():
    def inner():
        return late

    space = ClosureNamespace(inner)
    assert repr(space) == f"Namespace:{__name__}..<inner>" and space.dicts == (
        {"late": inner.__closure__[0]},
    )
    assert "late" in space and "other" not in space
    with pytest.raises(UnboundLocalError, match="^late$"):
        space["late"]
    with pytest.raises(KeyError):
        space["other"]
    late = 5
    assert space["late"] == 5
    assert ClosureNamespace(lambda: 0).dicts == ({},)


class Net:
    depth = 2
    self = namespace = "hidden"

    def __init__(self):
        self.reads = 0
        vars(self)["shadowed"] = "stored"

    def __contains__(self, name):
        raise AssertionError("the object was asked")

    @property
    def size(self):
        self.reads += 1
        return 4

    @property
    def unset(self):
        raise ValueError

    @property
    def broken(self):
        raise ZeroDivisionError

    @property
    def shadowed(self):
        raise AttributeError


def test_members():
    net = Net()
    space = ClassMemberNamespace(net)
    assert space.name == f"{__name__}..<Net::{id(net)}>" and space.dicts == (net,)
    assert space.__class_member_namespace__ is True
    assert space["self"] is net and space["namespace"] is space
    assert (space["depth"], space["shadowed"]) == (2, "stored")
    assert "size" in space and space["size"] == 4 and net.reads == 1
    assert all(name in space for name in ("self", "namespace", "depth", "reads", "unset", "shadowed"))
    assert "nope" not in space and 1 not in space


def test_errors_of_members(caplog):
    space = ClassMemberNamespace(Net())
    with pytest.raises(UnboundLocalError, match="^unset$"):
        space["unset"]
    with pytest.raises(ZeroDivisionError):
        space["broken"]
    with caplog.at_level(logging.INFO, "livescope"), pytest.raises(AttributeError, match="^nope$"):
        space["nope"]
    assert caplog.messages == ["'Net' object has no member 'nope'"]


def test_members_from_slots_and_getattr():
    class Lazy:
        __slots__ = ("empty",)

        def __getattr__(self, name):
            if name != "layer":
                raise AttributeError(name)
            return 5

    space = ClassMemberNamespace(Lazy())
    assert ("layer" in space, space["layer"], "empty" in space, "nope" in space) == (True, 5, False, False)


def test_an_object_that_holds_its_own_namespace_is_collected():
    net = Net()
    net.space = ClassMemberNamespace(net)
    alive = weakref.ref(net)
    del net
    gc.collect()
    assert alive() is None
