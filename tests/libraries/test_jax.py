"""`livescope.integrations.jax`"""

import gc
import inspect
import pickle
import textwrap
import warnings
import weakref

import jax
import jax.numpy as jnp
import livescope
import numpy as np
import pytest
from control_flow import ARGUMENTS, program
from livescope.integrations.jax import convert, jit
from manual import ROOT, run_page


@pytest.fixture
def define(load):
    prelude = "import dataclasses, functools, jax, jax.numpy as jnp\nfrom livescope.integrations.jax import convert, jit\n"
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        # A debug build on a busy machine can be that slow.
        warnings.filterwarnings("ignore", "livescope compares the contents")
        yield lambda text: load(prelude + textwrap.dedent(text))


@pytest.mark.parametrize("seed", range(100, 106))
def test_seeded_programs_in_a_batch(load, seed):
    f = load(program(seed)).f
    assert jax.vmap(jit(f))(*jnp.array(ARGUMENTS).T).tolist() == [f(*arguments) for arguments in ARGUMENTS]


@pytest.mark.parametrize(
    "page",
    [
        path
        for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        if "integrations.jax import" in path.read_text("utf-8")
    ],
    ids=lambda path: path.name,
)
def test_the_manual(page, tmp_path):
    result = run_page(page.read_text("utf-8"), tmp_path)
    assert result.returncode == 0, result.stderr


def test_pytrees_keys_and_constants_are_state(define):
    f = define("""
        def f(key, n):
            state = {"total": 0, "parts": (jnp.ones(2), None), "name": "walk"}
            for _ in range(n):
                key, sub = jax.random.split(key)
                step = jax.random.normal(sub, (2,))
                if step[0] > 0:
                    state = {**state, "total": state["total"] + step, "parts": (step, None)}
                    if step[1] > 1:
                        return key, state["total"]
            return key, state["total"] * len(state["name"])
    """).f
    for seed in range(3):
        found, wanted = jit(f)(jax.random.key(seed), 6), f(jax.random.key(seed), 6)
        assert found[0] == wanted[0]
        np.testing.assert_allclose(found[1], wanted[1], rtol=1e-5)


@pytest.mark.parametrize(
    ("one", "other", "dtype", "is_weak"),
    [
        ("1", "2.5", "float32", True),
        ("True", "2", "int32", True),
        ("1.5", "jnp.float16(1)", "float16", False),
    ],
)
def test_types_are_promoted(define, one, other, dtype, is_weak):
    m = define(
        f"def f(c): return {one} if c else {other}\ndef g(n):\n    x = {one}\n    for _ in range(n): x = {other}\n    return x"
    )
    for result in jit(m.f)(True), jit(m.g)(0):
        assert (result.dtype, result.weak_type, result.item()) == (dtype, is_weak, eval(one))


def test_types_that_do_not_join_show_both_stores(define):
    m = define("""
        def f(c):
            rows = jnp.ones(2)
            while c:
                rows = jnp.ones(3)
            return rows
        def g(c):
            if c:
                return 1, 2
            return 3
    """)
    pattern = r"(?s)'rows' is float32\[2\] before a turn and float32\[3\] after.*ones\(2\).*stored here.*while c.*ones\(3\).*stored here"
    with pytest.raises(livescope.ConversionError, match=pattern):
        jit(m.f)(True)
    with pytest.raises(
        livescope.ConversionError, match=r"(?s)return value is .*if c.*returned here.*returned here"
    ):
        jit(m.g)(True)
    with pytest.raises(livescope.ConversionError, match=r"truth of float32\[2\] is ambiguous"):
        jit(m.g)(jnp.ones(2))


def test_items_are_stored(define):
    m = define("""
        def sort(xs):
            for i in range(len(xs) * (xs[0] == xs[0])):
                for j in range(i):
                    if xs[j] > xs[i]:
                        xs[i], xs[j] = xs[j], xs[i]
            grid = jnp.zeros((2, 2))
            grid[1][0] += xs[0]
            return xs, grid
        def lost(xs):
            xs[0] = 1
    """)
    xs, grid = jit(m.sort)(jnp.array([3.0, 1, 4, 2]))
    assert (xs.tolist(), grid.tolist()) == ([1, 2, 3, 4], [[0, 0], [1, 0]])
    with pytest.raises(livescope.ConversionError, match="Return 'xs'"):
        jit(m.lost)(xs)


def test_gradients_through_loops_that_end_early(define):
    f = define("""
        def f(x):
            for _ in range(50):
                if x > 10:
                    return x
                x = x * x if x > 2 else x * 2
            return -x
    """).f
    xs = jnp.array([0.4, 3.0, 11.0])
    wanted = [jax.grad(f)(x) for x in xs]
    np.testing.assert_allclose(jax.vmap(jax.grad(convert(f)))(xs), wanted, rtol=1e-5)
    np.testing.assert_allclose(jit(jax.grad(convert(f)))(xs[0]), wanted[0], rtol=1e-5)


def test_nested_loops_are_not_traced_exponentially_often(define, capsys):
    depth, lines = 8, ["def f(n):"]
    for level in range(depth):
        lines += [f"{'    ' * (level + 1)}{line}" for line in (f"t{level} = 0", "for _ in range(n):")]
    lines.append("    " * (depth + 1) + f"print('traced'); t{depth} = 0.5")
    lines += [f"{'    ' * (level + 2)}t{level} += t{level + 1}" for level in reversed(range(depth))]
    m = define("\n".join([*lines, "    return t0"]))
    assert jit(m.f)(2) == 128 and capsys.readouterr().out.count("traced") == depth + 1


def test_options_and_methods(define):
    m = define("""
        class Clip:
            def __init__(self): self.limit = 2
            @jit(static_argnums=0)
            def apply(self, x): return x if x < self.limit else self.limit
        @functools.partial(jit, static_argnames="size", keep_unused=True)
        def pad(x, size=1): return jnp.zeros(size) + x
    """)
    clip = m.Clip()
    assert clip.apply(5) == 2
    clip.limit = 3
    assert clip.apply(5) == 3
    assert (m.pad(1.0).shape, m.pad(1.0, 2).shape, m.pad.eval_shape(1.0, size=3).shape) == ((1,), (2,), (3,))
    assert "jit_pad" in m.pad.lower(1.0).as_text() and jit(jnp.abs)(-1) == 1
    with pytest.raises(TypeError, match="statik"):
        jit(abs, statik=1)


def test_it_traces_once_until_something_changes(define, capsys):
    m = define("""
        A, B, C, D, TABLE = 1, 1, 1, 1, jnp.ones(2)
        @jax.jit
        def theirs(x): return x + A
        @jit
        def ours(x): return x + B if x else x
        def step(carry, _): return carry + C, None
        @jax.tree_util.register_dataclass
        @dataclasses.dataclass
        class Model:
            w: float
            def apply(self, x): return x + self.w * D
        @jit
        def f(model, x):
            print("traced")
            return model.apply(jax.lax.scan(step, ours(theirs(x)), length=1)[0]) + TABLE[0]
    """)
    m.theirs(1)
    m.A = 2
    results = [m.f(m.Model(1), 1)]
    for name in "A", "B", "C", "D", "TABLE":
        m.f(m.Model(1), 1)
        setattr(m, name, getattr(m, name) + 1)
        results.append(m.f(m.Model(1), 1))
    assert results == [7, 8, 9, 10, 11, 12] and capsys.readouterr().out.count("traced") == 6


def test_a_closure_over_a_tracer(define):
    m = define("def f(w): return jit(lambda x: w * x if x > 0 else w)(3.0)")
    with jax.checking_leaks():
        assert jax.grad(m.f)(2.0) == 3


def test_a_jitted_helper_with_a_pytree_argument_in_a_branch(define, capsys):
    m = define("""
        GAIN = 2
        @jax.tree_util.register_dataclass
        @dataclasses.dataclass
        class Model:
            w: float
        @jit
        def helper(model): return model.w * GAIN
        @jit
        def f(x):
            print("traced")
            return helper(Model(x)) if x > 0 else x
    """)
    assert [m.f(1), m.f(2), m.f(-1)] == [2, 4, -1] and capsys.readouterr().out.count("traced") == 1
    m.GAIN = 3
    assert m.f(1) == 3


def test_a_result_that_tracing_left_in_a_cache_is_guarded(load):
    m = load(
        "import functools\nsettings = functools.cache(lambda: {'n': 1})\ndef f(x): return x * settings()['n']"
    )
    f = jit(m.f)
    assert f(3) == 3
    m.settings()["n"] = 2
    assert f(3) == 6


def test_a_jitted_function_passes_for_the_function(define):
    m = define("""
        N = 2
        @jit
        def scale(x, by=1):
            "Words."
            return x * by * N
        def outer(x): return scale(x)
    """)
    before = livescope.snapshot(m.outer, strict=True)
    assert [m.scale(3), m.scale(3), m.scale(3, by=2), jax.grad(m.scale)(1.0)] == [6, 6, 12, 2]
    assert (m.scale.__doc__, str(inspect.signature(m.scale))) == ("Words.", "(x, by=1)")
    assert pickle.loads(pickle.dumps(m.scale)) is m.scale
    assert before.is_current() and livescope.fingerprint(m.outer) == before.fingerprint
    m.N = 3
    assert m.scale(3) == 9 and livescope.fingerprint(m.outer) != before.fingerprint
    gone = weakref.ref(jit(m.outer))
    gc.collect()
    assert gone() is None
