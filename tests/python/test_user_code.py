"""What user code may run, and which of its errors become an answer."""

import gc
import io
import sys
import types

import livescope
import pytest

ran = []


def note(self):
    ran.append(type(self))
    return "computed"


class Raw(io.RawIOBase):
    name = mode = closed = property(lambda self: note(self) and "")

    def writable(self):
        return True


class Documented:
    __doc__ = property(note)

    def __call__(self): ...


def read(base, name, evaluate):
    namespace = {"base": base}
    exec(f"def f(): return base.{name}", namespace)
    return livescope.resolve(namespace["f"], evaluate=evaluate).references[-1]


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: io.TextIOWrapper(io.BufferedWriter(Raw())), "name"),
        (lambda: io.TextIOWrapper(io.BufferedWriter(Raw())), "closed"),
        (lambda: io.BufferedWriter(Raw()), "mode"),
        (lambda: types.MethodType(Documented(), 1), "__doc__"),
    ],
)
def test_a_c_getter_cannot_forward_to_user_code(make, name):
    base = make()
    gc.collect()  # the finalizer of an earlier stream reads `closed`
    ran.clear()
    assert read(base, name, "none").reason == "runs_code"
    assert not ran
    assert read(base, name, "getattr").value == getattr(base, name)


def test_a_c_getter_that_forwards_to_c_resolves(tmp_path):
    with open(tmp_path / "out", "w") as file:
        assert read(file, "name", "none").value == file.name


def test_an_array_runs_no_hook_of_its_subclass():
    np = pytest.importorskip("numpy")
    array = np.zeros((2, 3)).view(
        type("Sub", (np.ndarray,), {"__array_finalize__": lambda self, _: note(0) and None})
    )
    ran.clear()
    assert read(array, "shape", "none").value == (2, 3)
    assert read(array, "T", "none").reason == "runs_code"
    assert not ran


def test_refusing_a_call_leaves_the_recursion_limit_as_it_was():
    def depth():
        try:
            return depth() + 1
        except RecursionError:
            return 0

    before = depth()
    assert read(io.BufferedWriter(Raw()), "name", "none").reason == "runs_code"
    assert depth() == before


def test_an_audit_hook_does_not_hide_a_functions_code(run):
    process = run("""
        import sys, livescope
        def g(): pass
        def f(): return g.__code__, g.__name__
        before = livescope.fingerprint(f)
        sys.addaudithook(lambda *_: None)
        assert livescope.resolve(f, evaluate="none")["g.__code__"] is g.__code__
        assert livescope.fingerprint(f) == before
    """)
    assert process.returncode == 0, process.stderr


def test_a_class_called_lazy_import_is_an_ordinary_class():
    value = type("lazy_import", (), {"resolve": lambda self: 0, "size": 3})()
    assert livescope.resolve(lambda: value.size)["value.size"] == 3
    assert read(value, "size", "getattr").value == 3


class Failing:
    def __init__(self, error):
        self.error = error

    def __getattr__(self, name):
        raise self.error


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt, SystemExit])
def test_an_error_of_the_moment_reaches_the_caller(error):
    with pytest.raises(error):
        read(Failing(error), "size", "getattr")


def test_a_recursion_error_is_an_answer_only_if_the_caller_left_room():
    def from_depth(depth):
        return from_depth(depth - 1) if depth else read(Failing(RecursionError), "size", "getattr")

    assert from_depth(0).reason == "raised"
    with pytest.raises(RecursionError):
        from_depth(sys.getrecursionlimit() - 300)


class Private:
    def method(self, __x, __a__x=0, __dunder__=0):  # noqa: PYI063
        return __x


@pytest.mark.parametrize("name", ["__x", "_Private__x"])
def test_a_private_parameter_has_the_same_names_everywhere(name):
    assert livescope.resolve(Private.method, args={name: 1})["__x"] == 1
    keys = {livescope.fingerprint(Private.method, args={name: value}) for value in (1, 2)}
    assert len(keys) == 2
    assert livescope.fingerprint(Private.method, args={"__x": 1}) in keys


@pytest.mark.parametrize("call", [livescope.resolve, livescope.fingerprint])
def test_the_end_of_a_name_is_not_a_private_name(call):
    with pytest.raises(TypeError, match="not a parameter"):
        call(lambda _a__b__: 0, args={"__b__": 1})
