"""Each row of the table of libraries, in both directions, against the real package.

A program defines `f`. Its key must be the same in another process and after `f` has run, and must change with
each edit, all of which change the result.
"""

import json
import textwrap

import livescope
import pytest

PYDANTIC = """
    import datetime, decimal, enum, pathlib, re, uuid
    from typing import Annotated, Generic, Literal, TypeVar
    import pydantic
    from pydantic import BaseModel, Field
    def attempt(make, *args, **kwargs):
        try: return make(*args, **kwargs)
        except pydantic.ValidationError: return "refused"
"""

# name: (the lines that import, the program, pairs of a text in it and its replacement)
PROGRAMS = {
    "pydantic fields": (PYDANTIC, """
        class Inner(BaseModel):
            size: int = Field(1, le=8)
        class Options(BaseModel, str_strip_whitespace=True):
            "Options of a run."
            top: int = 5
            name: str = Field(" a ", alias="title", validate_default=True)
            inner: Inner = Inner()
            tags: list[str] = Field(default_factory=lambda: ["x"])
            _hidden: int = 3
            def doubled(self): return self.top * 2
        def f():
            it = Options()
            it.top += 1
            return it.model_dump(by_alias=True), it.doubled(), it._hidden, attempt(Inner, size=8), it.model_json_schema()
    """, ["= 5", "= 6", "le=8", "le=7", "space=True", "space=False", "title", "label", '"x"', '"y"', "* 2", "* 3",
          "= 3", "= 4", "a run", "one run"]),
    "pydantic validators": (PYDANTIC, """
        STEP = 1
        def halved(n): return n // 2
        class Row(BaseModel):
            n: int
            m: Annotated[int, pydantic.AfterValidator(halved)] = 0
            @pydantic.field_validator("n")
            @classmethod
            def shifted(cls, n): return n + STEP
            @pydantic.model_validator(mode="after")
            def whole(self): self.m += 10; return self
            @pydantic.field_serializer("n")
            def shown(self, n): return f"<{n}>"
            @pydantic.computed_field
            def total(self) -> int: return self.n + self.m
        def f(): return Row(n=1, m=8).model_dump()
    """, ["STEP = 1", "STEP = 2", "// 2", "// 4", 'validator("n")', 'validator("m")', "+= 10", "+= 20", "<{n}>", "({n})",
          "n + self.m", "n - self.m"]),
    "pydantic generics and late builds": (PYDANTIC, """
        T = TypeVar("T")
        class Page(BaseModel, Generic[T]):
            items: list[T]
            next: "Page[T] | None" = None
        class Early(BaseModel):
            late: "Late"
        class Late(BaseModel, defer_build=True):
            n: int = 1
        PAGE = Page[int]
        def f(): return PAGE(items=["1"]).items, Early(late={}), Late()
    """, ["Page[int]", "Page[float]", "= 1", "= 2"]),
    "pydantic types": (PYDANTIC, """
        class Mode(enum.Enum):
            FAST = 1
        class Cat(BaseModel):
            kind: Literal["cat"]
        class Dog(BaseModel):
            kind: Literal["dog", "hound"]
        class All(BaseModel, extra="allow"):
            mode: Mode = Mode.FAST
            pet: Cat | Dog = Field(discriminator="kind")
            url: pydantic.HttpUrl = pydantic.HttpUrl("http://a.example")
            secret: pydantic.SecretStr = pydantic.SecretStr("one")
            others: tuple[pathlib.Path, uuid.UUID, decimal.Decimal, datetime.date, re.Pattern, set[int]] | None = None
            word: Annotated[str, pydantic.StringConstraints(pattern="a+"), pydantic.BeforeValidator(str)] = "a"
        IT = All(pet={"kind": "dog"}, spare=7)
        def f(): return IT.model_dump(mode="json"), IT.secret.get_secret_value(), IT.model_json_schema()
    """, ["FAST = 1", "FAST = 2", "hound", "pup", "a.example", "b.example", "one", "two", "=7", "=8", "a+", "b+"]),
    "pydantic without a model": (PYDANTIC, """
        @pydantic.dataclasses.dataclass
        class Point:
            "A place."
            x: int = 1
        POINTS = pydantic.TypeAdapter(list[Point], config={"strict": False})
        @pydantic.validate_call
        def scaled(p: Point, by: int = 2): return p.x * by
        def f(): return attempt(POINTS.validate_python, ({},)), scaled({}), POINTS.json_schema()
    """, ["= 1", "= 3", "False", "True", "= 2", "= 4", "place", "spot"]),
    "pydantic rebuilt": (PYDANTIC, """
        class Options(BaseModel):
            top: int = 5
        Options.model_fields["top"].default = 6
        Options.model_rebuild(force=True)
        def f(): return Options().top
    """, ["force=True", "force=False"]),
    "attrs": ("import attrs", """
        def small(self, attribute, n):
            if n > 5: raise ValueError
        @attrs.frozen(cache_hash=True)
        class Box:
            n: int = attrs.field(default=1, converter=lambda n: n + 1, validator=small)
            tags: tuple = attrs.field(factory=tuple, repr=True)
        BOX = Box(3)
        def f():
            try: return len({BOX}), BOX.n, repr(Box()), Box(4).n
            except ValueError: return None
    """, ["=1", "=2", "+ 1", "- 1", "> 5", "> 4", "repr=True", "repr=False", "Box(3)", "Box(2)"]),
    "beartype": ("from beartype import BeartypeConf, beartype, roar", """
        @beartype(conf=BeartypeConf(is_pep484_tower=True))
        def total(xs: list[float]) -> float: return sum(xs) * 2
        @beartype
        class Node:
            def same(self, other: "Node") -> int: return 5
        def f():
            try: return total([1]), Node().same(Node())
            except roar.BeartypeException: return None
    """, ["* 2", "* 3", "True", "False", "list[float]", "list[str]", "return 5", "return 6"]),
    "jax.jit": ("import functools, jax, jax.numpy as jnp", """
        @jax.custom_jvp
        def soft(x): return x * 2
        soft.defjvps(lambda t, out, x: t * 5)
        @functools.partial(jax.jit, static_argnums=1)
        def step(x, n): return jax.grad(soft)(x) + soft(x) + isinstance(n, int)
        def f(): return float(step(1.0, 3))
    """, ["* 2", "* 3", "* 5", "* 6", "static_argnums=1", "static_argnums=()"]),
    "jax arrays": ("import jax, jax.numpy as jnp", """
        W, HALF, WEAK, KEY = jnp.arange(3), jnp.ones(2, jnp.bfloat16), jnp.asarray(1.0), jax.random.key(0)
        def f(): return W + 0, HALF + 0, (WEAK * HALF).dtype, jax.random.normal(KEY)
    """, ["(3)", "(4)", "bfloat16", "float16", "1.0)", "1.0, float)", "key(0)", "key(1)"]),
    "memoizers and retries": ("import cachetools.func, joblib, numpy as np, tenacity", """
        @joblib.Memory("store", verbose=0).cache
        def stored(x): return x * 2
        @cachetools.func.lru_cache
        def kept(x): return x * 3
        @tenacity.retry(stop=tenacity.stop_after_attempt(2), retry_error_callback=lambda it: it.attempt_number)
        def failing(): raise ValueError
        EACH = np.vectorize(lambda x: x * 5, otypes=[int])
        def f(): return stored(1), kept(1), kept(1), failing(), EACH([1])
    """, ["* 2", "* 7", "* 3", "* 7", "attempt(2)", "attempt(3)", "* 5", "* 7", "[int]", "[float]"]),
    "outputs": ("import filelock, io, logging, loguru, multiprocess, rich.console, rich.progress, structlog, tqdm", """
        LOGS = logging.getLogger("a"), loguru.logger, structlog.get_logger(), structlog.get_logger().bind(a=1)
        BAR = tqdm.tqdm(file=io.StringIO())
        LOCKS = filelock.FileLock("lock"), multiprocess.Lock(), multiprocess.Condition()
        CONSOLE, PROGRESS, STEPS = rich.console.Console(), rich.progress.Progress(), tqdm.tqdm([3, 4], disable=True)
        def f():
            for log in LOGS: log.warning("x")
            for lock in LOCKS:
                with lock: BAR.update()
            CONSOLE.print("x"), PROGRESS.add_task("x")
            return 1, sum(STEPS)
    """, ["return 1", "return 2", "[3, 4]", "[3, 5]"]),
    "pools": ("import joblib, multiprocess.pool", """
        PARALLEL, POOL = joblib.Parallel(1, return_as="list"), multiprocess.pool.ThreadPool(1)
        def f():
            results = PARALLEL([joblib.delayed(abs)(-1)])
            return type(results), list(results), POOL.map(abs, [-2])
    """, ['"list"', '"generator"']),
    "twisted": ("from twisted.internet import reactor\nfrom twisted.web.http import datetimeToString, parse_qs", """
        def f():
            reactor.callLater(9, print).cancel()
            return datetimeToString(0), parse_qs(b"a=1")
    """, ["(0)", "(1)"]),
    "variables": ("import decouple, dynaconf, environ, environs, os", """
        os.environ.update(ONE="1", DYNACONF_TWO="2", THREE="3", FOUR="4", PYTHONHASHSEED="")
        def f():
            found = decouple.AutoConfig(".")("ONE"), dynaconf.Dynaconf().TWO
            return found, environs.Env()("THREE"), environ.Env()("FOUR")
    """, ['"1"', '"5"', '"2"', '"5"', '"3"', '"5"', '"4"', '"5"']),
    "accessors of xarray": ("import warnings, xarray\nwarnings.simplefilter('ignore')", """
        @xarray.register_dataarray_accessor("mine")
        class Mine:
            def __init__(self, array): self.array = array
            def size(self): return self.array.size * 2
        def f(): return xarray.concat([xarray.DataArray(1)], "x").mine.size()
    """, ["* 2", "* 3"]),
    "names in text": ("import duckdb, numexpr, pandas as pd, polars as pl", """
        LEAST, STEP, SALES, COSTS, TEXT = 1, 2, pd.DataFrame({"a": [3]}), pl.DataFrame({"a": [4]}), ["a > @LEAST"]
        def select(text): return len(pd.DataFrame({"a": range(9)}).query(text))
        def f():
            tables = duckdb.sql("select a from SALES").fetchall(), duckdb.sql("select a from COSTS").fetchall()
            return select(*TEXT), numexpr.evaluate("STEP + 1"), tables
    """, ["= 1,", "= 5,", " 2,", " 5,", "[3]", "[5]", "[4]", "[5]"]),
    "lazy frames": ("import dask.dataframe as dd", """
        with open("rows.csv", "w") as file: file.write("a\\n1\\n2\\n")
        LEAST = 0
        def f():
            frame = dd.read_csv("rows.csv")
            return len(frame[frame.a > LEAST])
    """, ["= 0", "= 1"]),
    "numpy": ("import numpy as np", """
        np.arange(4).tofile("data")
        MAPPED, DAYS, MIXED = np.memmap("data", int), np.array(["2020-01-01"], "M8[D]"), np.array([1, "a"], object)
        GRID = np.arange(4).reshape(2, 2).copy("C")
        def f(): return MAPPED.sum(), DAYS[0], MIXED[1], GRID.ravel("K")
    """, ["(4).to", "(5).to", "2020", "2021", "[D]", "[s]", '"a"', '"b"', '"C"', '"F"']),
    "pandas": ("import numpy as np, pandas as pd", """
        FRAME = pd.DataFrame({
            "n": [1, 2], "text": ["a", None], "kind": pd.Categorical(["x", "y"], ordered=False),
            "day": pd.date_range("2020", periods=2, tz="UTC"), "gap": pd.array([7, None]), "list": [[8], [9]],
            "month": pd.period_range("1999", periods=2, freq="M"), "span": pd.interval_range(10, 12),
            "thin": pd.arrays.SparseArray([0, 13]),
        }, index=pd.MultiIndex.from_tuples([("p", 0), ("q", 0)], names=["row", "sub"]))
        FRAME.attrs["unit"] = "kg"
        GROUPS = FRAME[["n"]].groupby("n")
        COLUMN = pd.Series([1.5], name="price", index=["k"])
        def f():
            used = FRAME.loc["p" if "p" in FRAME.index else "q"], GROUPS.size(), FRAME.day.dt.year
            return FRAME.to_dict("tight"), FRAME.attrs, FRAME.kind.cat.ordered, COLUMN.to_frame(), COLUMN["k"]
    """, ["[1, 2]", "[1, 3]", '"a", None', 'None, "a"', '"y"]', '"z"]', "=False", "=True", "UTC", "CET", "[7,", "[6,",
          "[9]", "[5]", '"M"', '"D"', "10, 12", "11, 13", "13]", "14]", '("p", 0)', '("r", 0)', '"sub"', '"part"', "kg", "lb",
          "price", "cost", '"text":', '"words":']),
    "polars": ("import datetime, decimal, polars as pl", """
        FRAME = pl.DataFrame({
            "n": [1, None], "text": ["ab", "c"], "kind": pl.Series(["x", "y"], dtype=pl.Categorical),
            "level": pl.Series(["lo", "lo"], dtype=pl.Enum(["lo", "hi"])), "day": [datetime.date(2020, 1, 1)] * 2,
            "list": [[8], [9, None]], "pair": pl.Series([[3, 4]] * 2, dtype=pl.Array(pl.Int8, 2)),
            "record": [{"k": 5}, None], "money": [decimal.Decimal("12345678901234567890.1")] * 2, "raw": [b"q", b""],
        })
        def f(): return FRAME.rows(), FRAME.schema, FRAME.sort("text").height
    """, ["[1, None]", "[None, 1]", '"ab", "c"', '"a", "bc"', '"y"', '"z"', '"hi"', '"top"', "2020", "2021",
          "[8], [9, None]", "[8, 9], [None]", "[3, 4]", "[4, 3]", ": 5", ": 6", "0.1", "0.2", 'b"q"', 'b"r"', '"n"', '"m"']),
    "sparse arrays": ("from scipy import sparse", """
        ROWS = sparse.csr_array(([1.0, 2.0], [1, 0], [0, 2]), shape=(1, 2))
        POINTS, KEYS = sparse.coo_matrix(([3, 4], ([0, 0], [1, 1]))), sparse.dok_array([[5, 0]])
        def f(): return ROWS.toarray(), POINTS.toarray(), KEYS.toarray()
    """, ["2.0", "2.5", "[1, 0]", "[0, 1]", "(1, 2)", "(1, 3)", "[3,", "[6,", "[1, 1]", "[2, 2]", "[5,", "[7,"]),
    "ufuncs": ("from scipy import special", """
        CURVE = special.erf
        def f(): return CURVE(0.5)
    """, ["erf", "erfc"]),
    "weak containers": ("import weakref", """
        class Node:
            def __init__(self, n): self.n = n
        NODES = [Node(1), Node(2), Node(3)]
        KEYS, VALUES = weakref.WeakKeyDictionary({NODES[0]: 4}), weakref.WeakValueDictionary(a=NODES[1])
        MEMBERS = weakref.WeakSet(NODES[2:])
        def f(): return [(it.n, n) for it, n in KEYS.items()], VALUES["a"].n, [it.n for it in MEMBERS]
    """, ["(1)", "(5)", "(2)", "(5)", "(3)", "(5)", ": 4", ": 5"]),
    "distributions": ("from scipy import stats", """
        ONE, MANY, NEW = stats.gamma(2, scale=3), stats.multivariate_normal([0, 4]), stats.Normal(mu=5, sigma=1)
        def f():
            ONE.rvs()
            return ONE.mean(), ONE.ppf(0.5), MANY.pdf([0, 0]), NEW.mean(), NEW.support()
    """, ["(2,", "(6,", "=3", "=7", "gamma", "chi2", "4]", "1]", "=5", "=8"]),
    "torch": ("import torch", """
        torch.manual_seed(0)
        MODEL, HALF = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU()), torch.ones(2, dtype=torch.bfloat16)
        THIN, WAVE, LEAF = torch.eye(2).to_sparse(), torch.tensor([1j]).conj(), torch.zeros(1, requires_grad=True)
        LEAF.grad = torch.full((1,), 4.0)
        def grad_of(it): return it.grad
        def f(): return MODEL(torch.ones(2)), MODEL.training, HALF, THIN.to_dense(), WAVE, LEAF, grad_of(LEAF)
    """, ["seed(0)", "seed(1)", "ReLU", "Tanh", "bfloat16", "float16", "eye(2)", "eye(3)", ".conj()", "", "=True", "=False",
          "4.0", "5.0", "ReLU())", "ReLU()).eval()"]),
    "estimators": ("""
        from sklearn import ensemble, feature_extraction, linear_model, model_selection, neighbors, pipeline
    """, """
        X, Y = [[n] for n in range(12)], [n % 5 for n in range(12)]
        WORDS = feature_extraction.text.TfidfVectorizer(stop_words=["the"]).fit(["the red fox"])
        FOREST = pipeline.make_pipeline(ensemble.RandomForestRegressor(3, random_state=0)).fit(X, Y)
        NEAR = neighbors.KNeighborsRegressor(2, algorithm="kd_tree").fit(X, Y)
        SEARCH = model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": [1]}, cv=2).fit(X, Y)
        def f(): return WORDS.transform(["red"]).shape, FOREST.predict(X), NEAR.predict(X), SEARCH.predict(X)
    """, ["red fox", "red grey fox", "state=0", "state=1", "Regressor(2", "Regressor(4", "[1]", "[9]", "% 5", "% 4"]),
    "tokenizers": ("from tokenizers import Tokenizer, models\nfrom transformers import PreTrainedTokenizerFast", """
        BARE = Tokenizer(models.WordLevel({"_": 0, "b": 2}, "_"))
        BARE.enable_padding(length=4)
        TOKENIZER = PreTrainedTokenizerFast(
            tokenizer_object=Tokenizer(models.WordLevel({"_": 0, "a": 1}, "_")), pad_token="_", padding_side="left"
        )
        def f(): return TOKENIZER("a", padding="max_length", truncation=True, max_length=3), BARE.encode("b").ids
    """, ['"a": 1', '"a": 5', "left", "right", "=4", "=6", '"b": 2', '"b": 3']),
    "file systems": ("import fsspec\nfrom fsspec.implementations.dirfs import DirFileSystem", """
        MEMORY = fsspec.filesystem("memory")
        MEMORY.pipe({"/one/a": b"", "/two/b": b""})
        class Folder(DirFileSystem): pass
        FOLDER, DISK = Folder("/one", MEMORY), fsspec.filesystem("file", auto_mkdir=False)
        def option(it): return it.auto_mkdir
        def f(): return FOLDER.ls("", detail=False), DISK.exists("."), option(DISK), option(LATE)
        LATE = fsspec.filesystem("file", skip_instance_cache=True)
        LATE.auto_mkdir = 0
    """, ['("/one",', '("/two",', "mkdir=False", "mkdir=True", "mkdir = 0", "mkdir = 1"]),
}  # fmt: skip

# Importing takes longer than all the rest, so one process runs several versions of a program.
DRIVER = """
import json, os, sys, types, livescope
found = []
for index, text in enumerate(json.load(open("versions.json"))):
    os.mkdir(str(index)), os.chdir(str(index))
    module = sys.modules["program"] = types.ModuleType("program")
    with open("program.py", "w") as file: file.write(text)
    exec(compile(text, os.path.abspath("program.py"), "exec"), vars(module))
    taken = livescope.snapshot(module.f)
    assert livescope.fingerprint(module.f) == taken.fingerprint
    result = repr(module.f())
    opaque, by_use = [it.name for it in taken.opaque], [str(it) for it in taken.changes()]
    found.append(dict(key=taken.fingerprint, opaque=opaque, by_use=by_use, result=result, manifest=taken.to_json()))
    os.chdir("..")
print(json.dumps(found))
"""


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_keeps_its_key_until_it_is_edited(run, name):
    def keyed(versions, seed):
        process = run(DRIVER, {"versions.json": json.dumps(versions)}, PYTHONHASHSEED=seed)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout.splitlines()[-1])

    imports, program, edits = PROGRAMS[name]
    imports, program = textwrap.dedent(imports) + "\n", textwrap.dedent(program)
    edits = list(zip(edits[::2], edits[1::2]))
    first, *edited = keyed([imports + program.replace(*edit, 1) for edit in [("", ""), *edits]], "1")
    (second,) = keyed([imports + program], "2")
    assert [str(it) for it in livescope.diff(first["manifest"], second["manifest"])] == []
    assert (first["opaque"], first["by_use"]) == ([], [])
    assert [edit for edit, it in zip(edits, edited) if it["result"] == first["result"]] == []
    assert [edit for edit, it in zip(edits, edited) if it["key"] == first["key"]] == []
