"""The guard sees changes inside arrays and buffers."""

import array
import mmap
import warnings

import livescope
import numpy as np
import pytest


def watching(value):
    snapshot = livescope.snapshot(lambda: value)
    assert all(snapshot.is_current() for _ in range(4))
    return snapshot


VIEWS = {
    "whole": lambda base: base,
    "transposed": lambda base: base.T,
    "reversed": lambda base: base[::-1, ::-1],
    "columns": lambda base: base[:, 1::2],
    "broadcast": lambda base: np.broadcast_to(base[-1], (3, 4)),
    "scalar": lambda base: base[-1, -1, ...],
    "dates": lambda base: base.view("datetime64[s]"),
    "records": lambda base: base.view([("a", "i4"), ("b", "i4")]),
    "memoryview": lambda base: memoryview(base).toreadonly(),
}


@pytest.mark.filterwarnings("ignore:livescope compares")
@pytest.mark.parametrize("rows", [3, 5000])
@pytest.mark.parametrize("view", VIEWS)
def test_a_store_is_seen_through_any_view(view, rows):
    base = np.zeros((rows, 4), "i8")
    snapshot = watching(VIEWS[view](base))
    base[-1, -1] = 1
    assert not snapshot.is_current()
    base[-1, -1] = 0
    assert snapshot.is_current()


def test_a_store_between_the_items_of_a_view_is_not_a_change():
    base = np.zeros((3, 4))
    snapshot = watching(base[:, 1:3])
    base[:, 0] = base[:, 3] = 1
    assert snapshot.is_current()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("is_writable", [True, False])
@pytest.mark.parametrize(
    "change",
    ["a.shape = (3, 2)", "a.dtype = 'f8'", "a.dtype.names = 'y', 'x'", "a.flags.writeable = True; a[0] = 1"],
)
def test_a_change_of_layout_is_seen(change, is_writable):
    a = np.zeros((2, 3), [("x", "i4"), ("y", "i4")])
    a.flags.writeable = is_writable
    snapshot = watching(a)
    exec(change)
    assert not snapshot.is_current()


def test_an_object_that_takes_anothers_address_is_seen():
    items = np.array([float("1.5")], object)
    snapshot = watching(items)
    items[0] = None
    items[0] = float("2.5")
    assert not snapshot.is_current()


@pytest.mark.parametrize("buffer", [bytearray(b"ab"), array.array("i", [1, 2])])
def test_a_watched_buffer_can_still_be_resized(buffer):
    snapshot = watching(buffer)
    buffer.append(0)
    assert not snapshot.is_current()


def test_a_read_only_map_of_a_file_is_still_compared(tmp_path):
    with open(tmp_path / "data", "w+b", buffering=0) as file:
        file.write(b"ab")
        snapshot = watching(np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), "u1"))
        file.seek(0)
        file.write(b"x")
    assert not snapshot.is_current()


def test_a_slow_comparison_warns_once_and_a_read_only_array_is_not_compared(load):
    module = load("import numpy\nWEIGHTS = numpy.ones(8_000_000)\ndef f(): return WEIGHTS")
    snapshot = livescope.snapshot(module.f)
    with pytest.warns(RuntimeWarning, match="WEIGHTS.*read-only.*ignore=.*hashers=") as caught:
        assert snapshot.is_current() and snapshot.is_current()
    assert len(caught) == 1
    module.WEIGHTS.flags.writeable = False
    with warnings.catch_warnings(action="error"):
        assert livescope.snapshot(module.f).is_current()


def test_an_interrupt_in_a_hasher_is_raised_and_any_other_error_means_stale():
    class Handle: ...

    def hasher(_):
        if errors:
            raise errors.pop()

    errors, handle = [], Handle()
    snapshot = livescope.snapshot(lambda: handle, hashers={Handle: hasher})
    errors += [KeyboardInterrupt(), ValueError()]
    assert not snapshot.is_current()
    with pytest.raises(KeyboardInterrupt):
        snapshot.is_current()
