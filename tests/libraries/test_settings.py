"""A library's settings are keyed and guarded once the library is reached, and only if they differ from the defaults."""

import decimal
import os

import jax
import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import torch
import xarray as xr
from livescope import fingerprint, snapshot

# name: (a function that reaches the library, a context that changes a setting)
SETTINGS = {
    "numpy.options": (lambda: np.ones(1), lambda: np.printoptions(precision=2)),
    "numpy.options, errors": (lambda: pd.Series([1]), lambda: np.errstate(divide="raise")),
    "pandas.options": (lambda: pd.Series([1]), lambda: pd.option_context("display.precision", 2)),
    "sklearn.config": (lambda: sklearn.clone, lambda: sklearn.config_context(transform_output="pandas")),
    "jax.config": (lambda: jax.numpy.ones(1), lambda: jax.default_matmul_precision("highest")),
    "polars.Config": (lambda: pl.Series([1]), lambda: pl.Config(float_precision=2)),
    "torch.defaults": (lambda: torch.ones(1), lambda: torch.device("meta")),
    "torch.defaults, grad": (lambda: torch.ones(1), torch.no_grad),
    "matplotlib.rcParams": (lambda: matplotlib.use, lambda: matplotlib.rc_context({"lines.linewidth": 9})),
    "matplotlib.rcParams, pandas": (
        lambda: pd.Series([1]).plot(),
        lambda: matplotlib.rc_context({"figure.dpi": 9}),
    ),
    "xarray.options": (lambda: xr.DataArray([1]), lambda: xr.set_options(keep_attrs=False)),
    "decimal.context": (lambda: decimal.Decimal(1), lambda: decimal.localcontext(prec=3)),
}


@pytest.mark.parametrize("case", SETTINGS)
def test_a_setting_is_keyed_and_guarded(case):
    (f, changed), name = SETTINGS[case], case.partition(",")[0]
    before, unrelated = snapshot(f, strict=True), snapshot(lambda: len(os.sep))
    ignoring = fingerprint(f, ignore=[name])
    assert all(before.is_current() for _ in range(3))
    with changed():
        assert not before.is_current() and [it.name for it in before.changes()] == [name]
        assert fingerprint(f, ignore=[name]) == ignoring and unrelated.is_current()
    assert fingerprint(f) == before.fingerprint


def test_loading_a_library_is_no_change(run):
    process = run("""
        import livescope
        def f():
            import decimal, jax, matplotlib, numpy, pandas, polars, sklearn, torch
        before = livescope.snapshot(f)
        f()
        print([str(it) for it in before.changes()])
    """)
    assert process.stdout == "[]\n", process.stdout + process.stderr


def test_tables_in_duckdbs_shared_connection_are_opaque(run):
    process = run("""
        import duckdb, livescope
        def f(): return duckdb.sql("select * from kept").fetchall()
        before = livescope.snapshot(f, strict=True)
        duckdb.sql("create table kept as select 1")
        print(before.is_current(), [it.name for it in livescope.snapshot(f).opaque])
    """)
    assert process.stdout == "False ['duckdb.tables']\n", process.stdout + process.stderr


@pytest.mark.parametrize(
    "body",
    [
        "return frame.query(f'a > @{name}')",
        "q = frame.query; return q('a > @LEAST')",
        "q = frame.copy().query; return q('a > @LEAST')",
        "return [frame.query(it) for it in QUERIES]",
        "return duckdb.sql(f'select * from SALES_{year}')",
        "return duckdb.connect().query('select * from SALES_2020')",
    ],
)
def test_a_global_is_found_in_text_that_is_put_together(run, body):
    process = run(f"""
        import duckdb, livescope, pandas
        LEAST, SALES_2020, QUERIES = 1, pandas.DataFrame(dict(a=[1])), {{"a > @LEAST"}}
        def f(frame, name="LEAST", year=2020): {body}
        before = livescope.snapshot(f, strict=True)
        LEAST, SALES_2020 = 2, SALES_2020 + 1
        print(len(before.changes()))
    """)
    assert process.stdout == "1\n", process.stdout + process.stderr


def test_typeguard_does_not_key_the_whole_module(keyed):
    script = """
        import os, typeguard
        UNRELATED = os.getpid(), (n for n in ())
        @typeguard.typechecked
        def f(n: "Size" = 1) -> int: return n
        Size = %s
    """
    first = keyed(script % "int")
    assert first == keyed(script % "int") != keyed(script % "float") and not first["opaque"]
