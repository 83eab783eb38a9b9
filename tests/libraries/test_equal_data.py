"""Equal data has one key however it is stored, unless code asks how it is stored."""

import pickle
import tracemalloc

import jax.numpy as jnp
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sympy
import torch
from livescope import diff, fingerprint, snapshot
from scipy import sparse
from sklearn import datasets, ensemble, model_selection, neighbors, svm

GRID = np.arange(6.0).reshape(2, 3)
DAYS = np.arange(6).astype("M8[D]").reshape(2, 3)
COLUMNS = {"n": [1, 2, 3], "m": [4, 5, 6], "text": ["a", None, "bc"], "flag": [True, False, None]}
NESTED = COLUMNS | {"list": [[1], None, []], "record": [{"k": "a"}, {"k": None}, None]}


def column_by_column():
    frame = pd.DataFrame()
    for name, values in COLUMNS.items():
        frame[name] = values
    return frame


def in_use(frame):
    frame.groupby("text").n.sum(), frame.loc[0], frame["n"], "n" in frame
    return frame


def arrow_frames():
    table = pa.table(COLUMNS)
    return [
        it.to_pandas(types_mapper=pd.ArrowDtype)
        for it in (
            table,
            pa.concat_tables([table[:1], table[1:]]),
            pa.concat_tables([table] * 2).combine_chunks()[3:],
        )
    ]


def polars_frames():
    frame = pl.DataFrame(NESTED)
    pieces, longer = pl.concat([frame[:1], frame[1:]], rechunk=False), pl.concat([frame] * 2, rechunk=True)
    return [frame, pieces, longer[3:], frame.sort("n")]


def with_wide_indices(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


EQUAL = {
    "arrays": lambda: [GRID, np.repeat(GRID, 2, 1)[:, ::2], GRID[::-1].copy()[::-1]],
    "dates": lambda: [DAYS, np.repeat(DAYS, 2, 1)[:, ::2]],
    "objects": lambda: [GRID.astype(object), np.repeat(GRID.astype(object), 2, 1)[:, ::2]],
    "blocks": lambda: [
        pd.DataFrame(COLUMNS),
        column_by_column(),
        in_use(pd.DataFrame(COLUMNS)),
        pickle.loads(pickle.dumps(pd.DataFrame(COLUMNS))),
        pd.DataFrame({name: values * 2 for name, values in COLUMNS.items()})[3:].reset_index(drop=True),
    ],
    "frames of arrays": lambda: [pd.DataFrame(it, copy=False) for it in (GRID, np.asfortranarray(GRID))],
    "under a mask": lambda: [
        pd.arrays.IntegerArray(np.array([1, n]), np.array([False, True])) for n in (0, 9)
    ],
    "times": lambda: [
        pd.Series(DAYS[0].astype("M8[s]")),
        pd.DataFrame(DAYS.astype("M8[s]").T)[0].rename(None),
    ],
    "arrow chunks": arrow_frames,
    "polars chunks": polars_frames,
    "sparse": lambda: [
        sparse.csr_array([[1.0, 2.0]]),
        with_wide_indices(sparse.csr_array([[1.0, 2.0]])),
    ],
    "tensors": lambda: [
        torch.tensor(GRID),
        torch.tensor(np.repeat(GRID, 2, 1))[:, ::2],
        torch.tensor(np.r_[GRID, GRID])[2:],
    ],
    "jax": lambda: [jnp.asarray(GRID), jnp.asarray(GRID.T).T],
}


pytestmark = pytest.mark.filterwarnings("ignore:livescope compares")


@pytest.mark.parametrize("name", EQUAL)
def test_equal_data_has_one_key(name):
    values = EQUAL[name]()
    assert len({fingerprint(value) for value in values}) == 1
    assert not snapshot(values[0]).opaque


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("arrays", "x.strides"),
        ("arrays", "x.flags.c_contiguous"),
        ("polars chunks", "x['n'].n_chunks()"),
        ("sparse", "x.indices.dtype"),
        ("tensors", "x.is_contiguous()"),
    ],
)
def test_layout_counts_for_code_that_asks(load, name, read):
    f = load(f"import numpy as np\ndef f(x): return {read}").f
    first, second = EQUAL[name]()[:2]
    assert f(first) != f(second)
    assert fingerprint(f, args={"x": first}) != fingerprint(f, args={"x": second})


@pytest.mark.parametrize("array", [GRID, DAYS, GRID.astype(object)])
def test_fortran_order_is_keyed_and_survives_a_pickle(array):
    columns = np.asfortranarray(array)
    assert fingerprint(array) != fingerprint(columns) == fingerprint(pickle.loads(pickle.dumps(columns)))


@pytest.mark.parametrize(
    "entries",
    [
        [([1.0, 2.0], [1, 1], [0, 2, 2]), ([3.0], [1], [0, 1, 1])],
        [([1.0, 2.0], [0, 1], [0, 2, 2]), ([2.0, 1.0], [1, 0], [0, 2, 2])],
    ],
    ids=["duplicates", "order"],
)
def test_the_stored_entries_of_a_sparse_array_are_keyed(entries):
    one, other = (sparse.csr_array(it, shape=(2, 2)) for it in entries)
    assert fingerprint(one) != fingerprint(other)
    assert (one.toarray() == other.toarray()).all()


@pytest.mark.parametrize(
    "model",
    [
        svm.SVC(random_state=0),
        neighbors.KNeighborsClassifier(),
        ensemble.HistGradientBoostingClassifier(max_iter=2, random_state=0),
        model_selection.GridSearchCV(svm.SVC(random_state=0), {"C": [1, 2]}, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_loaded_model_has_the_key_of_the_fitted_one(tmp_path, model):
    x, y = datasets.load_iris(return_X_y=True)
    joblib.dump(model.fit(x, y), tmp_path / "model")
    assert fingerprint([model, x]) == fingerprint([joblib.load(tmp_path / "model"), x])


def test_equal_expressions_have_one_key_however_they_share_their_parts():
    def curve(forget):
        def root():
            forget()
            return sympy.sqrt(sympy.Symbol("a", positive=True) + sympy.Symbol("b"))

        return sympy.sin(root()) * sympy.exp(root())

    assert fingerprint(curve(lambda: None)) == fingerprint(curve(sympy.core.cache.clear_cache))


def test_tensors_that_share_memory_differ_from_copies():
    whole = torch.zeros(4)
    assert fingerprint([whole, whole[:2]]) != fingerprint([whole, whole[:2].clone()])


def test_keying_a_tensor_leaves_it_resizable():
    tensor = torch.zeros(2)
    fingerprint(tensor)
    assert tensor.resize_(1000).numel() == 1000


@pytest.mark.filterwarnings("ignore:livescope cannot see")
def test_a_tensor_with_a_history_is_opaque():
    assert snapshot(torch.ones(1, requires_grad=True) * 2).opaque


@pytest.mark.parametrize(
    "make",
    [
        np.asfortranarray,
        lambda data: data.view("M8[ns]"),
        lambda data: pd.DataFrame(data, copy=False),
        lambda data: sparse.csr_array(data),
    ],
)
def test_large_data_is_not_copied(make):
    value = make(np.ones((1 << 18, 8)))
    tracemalloc.start()
    try:
        fingerprint(value)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_row_that_does_not_fit_takes_the_general_route(monkeypatch):
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays")
    keys = [fingerprint(pd.DataFrame({"n": [n]})) for n in (1, 1, 2)]
    assert keys[0] == keys[1] != keys[2]


def test_an_attribute_that_no_row_names_counts():
    frames = [pd.DataFrame({"n": [1]}) for _ in range(2)]
    frames[1].unit = "kg"
    assert fingerprint(frames[0]) != fingerprint(frames[1])


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ("pd.DataFrame({'n': [1, 2]})", "V.loc[0, 'n'] = 5"),
        ("pd.DataFrame({'n': ['a', 'b']})", "V.loc[0, 'n'] = 'c'"),
        ("pd.DataFrame({'n': [1, 2]})", "V.attrs['unit'] = 'kg'"),
        ("pd.Series([1, None], dtype='Int64')", "V[1] = 2"),
        ("pl.DataFrame({'n': [1, 2]})", "V[0, 'n'] = 5"),
        ("torch.ones(2)", "V.data[0] = 5"),
        ("torch.ones(2)", "V.numpy()[0] = 5"),
        ("torch.nn.Linear(1, 1)", "V.bias.data += 1"),
        ("sparse.csr_array([[1.0]])", "V.data[0] = 5"),
    ],
)
def test_the_guard_sees_a_change_in_place(load, value, change):
    imports = "import pandas as pd, polars as pl, torch\nfrom scipy import sparse"
    m = load(f"{imports}\nV = {value}\ndef f(): return V")
    before = snapshot(m.f, strict=True)
    assert all(before.is_current() for _ in range(3))
    exec(change, vars(m))
    assert not before.is_current() and fingerprint(m.f) != before.fingerprint


def test_a_change_names_the_column(load):
    m = load("import pandas\nDF = pandas.DataFrame({'n': [1], 'price': [2]})\ndef f(): return DF.sum()")
    before = snapshot(m.f)
    m.DF.loc[0, "price"] = 3
    (change,) = before.changes()
    assert str(change).startswith("DF['price']: ") and "'n'" not in str(change)


def test_a_change_names_the_field(load):
    text = "import pydantic\nclass Options(pydantic.BaseModel):\n    top: int = {}\ndef f(): return Options()"
    changes = diff(*(snapshot(load(text.format(top)).f) for top in (5, 6)))
    assert [str(change) for change in changes] == ["Options.top.default: 5 -> 6 (member of Options)"]


def test_the_guard_follows_a_model(load):
    m = load(
        "import pydantic\nclass Options(pydantic.BaseModel):\n    top: int = 5\ndef f(): return Options()"
    )
    before = snapshot(m.f, strict=True)
    m.f().top = 7
    assert before.is_current()
    m.Options.model_fields["top"].default = 6
    assert not before.is_current()


def test_a_subclass_may_have_its_own_use_for_a_scratch_name(load):
    m = load("""
        import numpy as np
        class Scaled(np.vectorize):
            def factor(self): return self._doc
        IT = Scaled(abs)
        def f(): return IT.factor()
    """)
    before = fingerprint(m.f)
    m.IT._doc = 2
    assert fingerprint(m.f) != before


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("import attrs\n@attrs.define\nclass Box:\n    n: int = {}", "n"),
        (
            "import pydantic\nclass Box(pydantic.BaseModel):\n    @pydantic.computed_field\n    def n(self) -> int: return {}",
            "Box.n",
        ),
    ],
)
def test_a_change_leaves_out_what_the_library_generated(load, text, name):
    changes = diff(*(snapshot(load(text.format(n)).Box) for n in (5, 6)))
    assert [change.name for change in changes] == [name]
