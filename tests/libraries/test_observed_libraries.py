"""`Memory` around real readers, models and notebooks, in fresh processes."""

import pytest

HEAD = """
import os, pathlib, warnings
import numpy as np
from livescope.integrations.joblib import Memory
os.chdir(os.environ["FOLDER"])
memory = Memory("store", verbose=0)
warnings.filterwarnings("error", "livescope")
"""

READERS = """
import pandas as pd, polars as pl, pyarrow.dataset, pyarrow.feather, fsspec
readers = [memory.cache(reader) for reader in (
    lambda: pd.read_csv("in/n.csv").n.sum(),
    lambda: pd.read_parquet("in/n.parquet").n.sum(),
    lambda: pl.scan_parquet("in/*.parquet").collect()["n"].sum(),
    lambda: pyarrow.dataset.dataset("in/n.parquet").to_table()["n"][0].as_py(),
    lambda: pyarrow.feather.read_table("in/n.arrow", memory_map=True)["n"][0].as_py(),
    lambda: int(fsspec.filesystem("file").cat("in/n.csv").split()[1]),
)]
os.mkdir("in")
query = memory.cache(lambda text: len(pd.DataFrame({"n": [1, 2]}).query(text)))
for LIMIT in 1, 2:
    assert query("n <= @LIMIT") == LIMIT
for n in 1, 2:
    frame = pd.DataFrame({"n": [n]})
    frame.to_csv("in/n.csv", index=False), frame.to_parquet("in/n.parquet"), frame.to_feather("in/n.arrow")
    assert [reader() for reader in readers] == [n] * len(readers)
    assert [reader.explain() for reader in readers] == [[]] * len(readers)
"""

PIPELINE = """
import pandas as pd, torch
from sklearn import cluster, ensemble, model_selection, pipeline, preprocessing

@memory.cache
def load():
    print("load")
    return pd.read_parquet("rows.parquet")

@memory.cache
def prepare(frame):
    print("prepare")
    frame["group"] = cluster.KMeans(2, random_state=0).fit_predict(frame[["x"]])

@memory.cache
def train(model, frame):
    print("train")
    scores = model_selection.cross_val_score(model, frame[["x", "group"]], frame.y, cv=2, n_jobs=2)
    frame.describe().to_csv("summary.csv")
    return model.fit(frame[["x", "group"]], frame.y), scores

@memory.cache
def step(layer):
    print("step")
    layer(torch.randn(4, 1)).sum().backward()
    torch.optim.SGD(layer.parameters(), lr=0.1).step()

if not os.path.exists("rows.parquet"):
    pd.DataFrame({"x": np.arange(20.0), "y": np.arange(20.0) ** 2}).to_parquet("rows.parquet")
prepare(frame := load())
model = pipeline.make_pipeline(preprocessing.StandardScaler(), ensemble.RandomForestRegressor(3, random_state=0))
fitted, scores = train(model, frame)
torch.manual_seed(0)
step(layer := torch.nn.Linear(1, 1))
print(fitted is model, model.predict(frame[["x", "group"]]).sum(), layer.weight.item(), layer.bias.grad, torch.rand(1))
"""

NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(user_ns={"memory": memory, "pathlib": pathlib})
for cell in (
    "pathlib.Path('a.txt').write_text('1');",
    "@memory.cache\\ndef f():\\n    print('ran')\\n    return int(pathlib.Path('a.txt').read_text())",
    "print(f())",
    "@memory.cache\\ndef f():  # again\\n    print('ran')\\n    return int(pathlib.Path('a.txt').read_text())",
    "print(f())",
    "pathlib.Path('a.txt').write_text('2');",
    "print(f())",
):
    shell.run_cell(cell, store_history=True).raise_error()
"""

CLUSTER = """
import distributed

@memory.cache
def read(name):
    return pathlib.Path(name).read_text()

if __name__ == "__main__":
    with distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        for text in "12":
            pathlib.Path("a.txt").write_text(text)
            assert client.gather(client.map(read, ["a.txt"] * 4, pure=False)) == [text] * 4
            assert read.explain("a.txt") == []
        remote = memory.cache(lambda: distributed.get_client().submit(len, "ab").result())
        with warnings.catch_warnings(record=True, action="always") as caught:
            remote()
        assert "network" in str(caught[0].message)
"""


@pytest.fixture
def printed(run, tmp_path):
    def printed(script):
        done = run(HEAD + script, FOLDER=str(tmp_path), IPYTHONDIR=str(tmp_path / "ipython"))
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines()

    return printed


def test_native_readers_are_seen(printed):
    assert printed(READERS) == []


def test_a_pipeline_hits_in_a_fresh_process_with_the_same_effects(printed):
    first = printed(PIPELINE)
    assert first[:-1] == ["load", "prepare", "train", "step"] and first[-1].startswith("True")
    assert printed(PIPELINE) == first[-1:]


def test_a_notebook(printed):
    assert printed(NOTEBOOK) == ["ran", "1", "1", "ran", "2"]


def test_dask_workers_on_a_shared_folder(printed):
    assert printed(CLUSTER) == []
