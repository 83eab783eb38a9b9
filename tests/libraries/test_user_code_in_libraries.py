"""The user's code and settings, where only a library's own machinery leads to them."""

import pytest
from livescope import fingerprint, snapshot

ACCESSOR = """
    import io, pandas as pd
    @pd.api.extensions.register_dataframe_accessor("mine")
    class Mine:
        def __init__(self, frame): self.frame = frame
        def size(self): return len(self.frame) * 2
    FRAME = pd.DataFrame({"a": [1]})
"""
STEPS = {"steps.py": "def scale(it): return it * 2"}
PROGRAMS = {
    "accessor of a frame": ACCESSOR + "    def f(): return FRAME.mine.size()",
    "accessor of a frame that is read": ACCESSOR
    + "    def f(): return pd.read_csv(io.StringIO('a\\n1')).mine.size()",
    "patched operator": """
        import pandas as pd
        pd.Series.__neg__ = lambda self: len(self) * 2
        def f(): return -pd.Series([1])
    """,
    "polars namespace": """
        import polars as pl
        @pl.api.register_expr_namespace("mine")
        class Mine:
            def __init__(self, it): self.it = it
            def scaled(self): return self.it * 2
        def f(): return pl.select(pl.lit(1).mine.scaled()).item()
    """,
    "function in an expression": """
        import polars as pl, steps
        STEP = pl.lit(1).map_batches(steps.scale, return_dtype=pl.Int32)
        def f(): return pl.select(STEP).item()
    """,
    "function in a plan": """
        import polars as pl, steps
        PLAN = pl.LazyFrame({"a": [1]}).map_batches(steps.scale)
        def f(): return PLAN.collect().item()
    """,
    "name in a query": """
        import pandas as pd
        LEAST = 1 * 2
        def f(): return len(pd.DataFrame({"a": [1, 2, 3]}).query("a > @LEAST"))
    """,
    "bare name in eval": """
        LEAST = 1 * 2
        def f():
            import pandas as pd
            return int(pd.eval("LEAST + 1"))
    """,
    "pattern of regex": """
        import regex
        WORD = regex.compile("a" * 2)
        def f(): return bool(WORD.match("aa"))
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_key_is_steady_and_follows_the_code(keyed, name):
    script = PROGRAMS[name]
    first = keyed(script, STEPS)
    assert first == keyed(script, STEPS) and not first["opaque"]
    edited = keyed(script.replace("* 2", "* 3"), {"steps.py": STEPS["steps.py"].replace("* 2", "* 3")})
    assert edited["result"] != first["result"] and edited["key"] != first["key"]


def test_what_a_lambda_in_an_expression_reaches_counts(load):
    steps = load("N = 2\ndef scale(it): return it * N", name="sample_steps")
    m = load("""
        import polars as pl, sample_steps
        STEP = pl.lit(1).map_elements(lambda it: sample_steps.scale(it), return_dtype=pl.Int64)
        def f(): return pl.select(STEP).item()
    """)
    assert m.f() == 2
    before = snapshot(m.f)
    assert fingerprint(m.f) == before.fingerprint and not before.opaque
    steps.N = 3
    assert m.f() == 3 and fingerprint(m.f) != before.fingerprint and not before.is_current()


def test_the_guard_sees_an_accessor_that_is_added_later(load, monkeypatch):
    import pandas as pd

    f = load("def f(frame): return frame.later()").f
    before = snapshot(f)
    monkeypatch.setattr(pd.DataFrame, "later", lambda self: 1, raising=False)
    assert not before.is_current() and [change.name for change in before.changes()] == ["DataFrame.later"]


SETTINGS = """
    from pydantic import AliasChoices, BaseModel, Field
    from pydantic_settings import BaseSettings
    class Pool(BaseModel):
        size: int = 1
    class Settings(BaseSettings, env_prefix="LS_", env_nested_delimiter="__", {options}):
        top: int = 1
        pool: Pool = Pool()
        token: str = Field("", validation_alias=AliasChoices("one_token", "other_token"))
    def f(): return Settings().model_dump()
    def renamed(): return Settings(_env_prefix="XY_").model_dump()
    def local():
        class Local(BaseSettings):
            xy_top: int = 1
        return Local().xy_top
"""


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("f", "LS_TOP"),
        ("f", "Ls_Top"),
        ("f", "LS_POOL__SIZE"),
        ("f", "OTHER_TOKEN"),
        ("renamed", "XY_TOP"),
        ("local", "XY_TOP"),
    ],
)
def test_the_variables_of_a_settings_class_count(load, monkeypatch, name, variable):
    function = getattr(load(SETTINGS.format(options="")), name)
    result, before = function(), snapshot(function)
    monkeypatch.setenv(variable, "2")
    assert function() != result and not before.is_current()
    assert any(variable.upper() in str(change).upper() for change in before.changes())


def test_other_variables_leave_a_settings_class_alone(load, monkeypatch):
    f = load(SETTINGS.format(options="")).f
    before = fingerprint(f)
    monkeypatch.setenv("TOP", "2")
    monkeypatch.setenv("LS_TOPMOST", "2")
    assert fingerprint(f) == before


def test_the_files_of_a_settings_class_count_or_are_listed(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    f = load(SETTINGS.format(options="env_file='.env'")).f
    before = snapshot(f)
    (tmp_path / ".env").write_text("LS_TOP=2")
    assert f()["top"] == 2 and fingerprint(f) != before.fingerprint
    assert not before.is_current()
    assert "Settings" in [
        it.name for it in snapshot(load(SETTINGS.format(options="secrets_dir='.'")).f).opaque
    ]
