"""Values as targets, hashers and registered wrappers."""

import subprocess
import textwrap
import types

import livescope
import pytest
from livescope import fingerprint, snapshot


def test_any_value_is_a_target():
    def values():
        return [len, abs, 3, 3.0, None, "3", (3,), [3], {"a": [1]}, {"a": [2]}, types.SimpleNamespace(n=1)]

    keys = [fingerprint(value) for value in values()]
    assert keys == [snapshot(value).fingerprint for value in values()]
    assert len(set(keys)) == len(keys)


def test_a_value_is_guarded_with_the_functions_in_it(load):
    m = load("N = 1\ndef f(): return N\ndef g(): return 2\n")
    pair = [m.f, m.g]
    s = snapshot(pair)
    m.N = 2
    assert not s.is_current() and [change.name for change in s.changes()] == ["N"]
    s = snapshot(pair)
    pair.pop()
    assert not s.is_current() and s.changes()


def test_an_opaque_value_is_its_own_dependency():
    assert [dependency.kind for dependency in snapshot(x for x in ()).opaque] == ["target"]
    with pytest.raises(TypeError, match="'x' is not a parameter"):
        fingerprint([], args={"x": 1})


def test_ignore_takes_arguments_and_their_attributes():
    def key(x, verbose, debug):
        args = {"x": types.SimpleNamespace(n=x, debug=debug), "verbose": verbose}
        return fingerprint(lambda x, verbose: 0, args=args, ignore=["verbose", "x.debug"])

    assert key(1, True, True) == key(1, False, False) != key(2, False, False)


CONFIG = """
    class Config:
        def __init__(self): self._n = 1
        @property
        def n(self): return self.stored()
        def stored(self): return self._n
        def span(self): return self.n * 2
    class Special(Config): ...
    cfg = Special()
    def f(): return cfg.span()
"""


def test_a_registered_hasher_replaces_state_and_not_code(load):
    m = load(CONFIG)
    livescope.register_hasher(m.Config, lambda config: config.n)
    s = snapshot(m.f)
    m.cfg.scratch = 1
    assert s.is_current() and fingerprint(m.f) == s.fingerprint
    m.cfg._n = 2
    assert not s.is_current() and fingerprint(m.f) != s.fingerprint
    s = snapshot(m.f)
    m.Config.span = lambda self: 3
    assert not s.is_current() and fingerprint(m.f) != s.fingerprint


def test_the_option_wins_over_a_registered_hasher(load):
    m = load(CONFIG)
    livescope.register_hasher(m.Special, lambda config: config.n)
    before = fingerprint(m.f, hashers={m.Config: lambda config: 0})
    m.cfg._n = 2
    assert fingerprint(m.f, hashers={m.Config: lambda config: 0}) == before
    with pytest.raises(TypeError, match="'Config' is not callable"):
        livescope.register_hasher(m.Config, 1)


KERNELS = """
    N = M = 1
    class Kernel:
        def __init__(self, functions): self.functions, self._warps, self.compiled = functions, 4, {}
        @property
        def warps(self): return self._warps
    def forward(): return N
    def backward(): return M
    none, one, both = Kernel(None), Kernel(forward), Kernel((forward, backward))
"""


@pytest.mark.parametrize(("name", "reads"), [("none", ""), ("one", "N"), ("both", "NM")])
def test_a_wrapper_has_any_number_of_functions(load, name, reads):
    m = load(KERNELS)
    livescope.register(m.Kernel, lambda kernel: (kernel.functions, kernel.warps))
    kernel = getattr(m, name)
    edits = [
        (m, "N", "N" in reads),
        (m, "M", "M" in reads),
        (kernel, "_warps", True),
        (kernel, "compiled", False),
    ]
    for owner, attribute, counts in edits:
        s = snapshot(kernel, strict=True)
        setattr(owner, attribute, 8)
        assert (not s.is_current(), fingerprint(kernel) != s.fingerprint) == (counts, counts)
    if reads:
        assert livescope.resolve(kernel).function is m.forward


def test_a_class_is_a_wrapper_if_its_metaclass_is_registered(load):
    m = load("""
        N = 1
        class Compiled(type): ...
        class Box(metaclass=Compiled):
            method, calls = lambda: N, 0
        def f(): return Box()
    """)
    livescope.register(m.Compiled, lambda cls: (cls.method, None))
    s = snapshot(m.f)
    m.Box.calls += 1
    assert s.is_current() and fingerprint(m.f) == s.fingerprint
    m.N = 2
    assert not s.is_current() and fingerprint(m.f) != s.fingerprint


@pytest.mark.parametrize("follow", [False, True])
def test_follow_enters_a_librarys_function(monkeypatch, follow):
    class Kernel:
        fn = staticmethod(textwrap.wrap)

    livescope.register(Kernel, lambda kernel: (kernel.fn, None), follow=follow)
    kernels = [Kernel()]
    s = snapshot(kernels)
    monkeypatch.setattr(textwrap, "TextWrapper", None)
    assert (not s.is_current(), fingerprint(kernels) != s.fingerprint) == (follow, follow)


def test_a_librarys_hasher_is_watched_as_closely_as_yours():
    done = subprocess.CompletedProcess([], 0)
    s = snapshot([done], hashers={subprocess.CompletedProcess: subprocess.CompletedProcess.check_returncode})
    done.scratch = 1
    assert s.is_current()
    done.returncode = 1
    assert not s.is_current()
