"""Measurements of the integrations. "peer" is the host as it comes."""

import contextlib
import pathlib
import sys
import time
import timeit
from importlib import import_module

import workloads


def memory_of(side):
    return import_module("livescope.integrations.joblib" if side == "ours" else "joblib").Memory(
        "store", verbose=0
    )


def joblib_hit(side):
    cached = memory_of(side).cache(workloads.graph_of(4))
    cached(2.0)
    return min(timeit.repeat(lambda: cached(2.0), number=200)) / 200


def hit_time(side, text):
    cached = memory_of(side).cache(workloads.module_from(text).f)
    cached(1)
    return min(timeit.repeat(lambda: cached(1), number=200)) / 200


def memory_file(side):
    pathlib.Path("data.bin").write_bytes(bytes(50_000_000))
    return hit_time(
        side, "def f(k):\n    with open('data.bin', 'rb') as file:\n        return len(file.read())\n"
    )


def memory_table(side):
    return hit_time(side, "TABLE = dict.fromkeys(range(200_000), 1)\ndef f(k):\n    return TABLE[k]\n")


def observed_reads(side):
    """The time includes installing the hooks, and hashing the files at the end."""
    numpy, livescope = import_module("numpy"), import_module("livescope")
    names = [f"{number}.npy" for number in range(2000)]
    for name in names:
        numpy.save(name, numpy.ones(1000))
    start = time.perf_counter()
    with livescope.observe() if side == "ours" else contextlib.nullcontext():
        for name in names:
            numpy.load(name)
    return (time.perf_counter() - start) / len(names)


def joblib_frame(side):
    numpy, pandas = import_module("numpy"), import_module("pandas")
    random = numpy.random.default_rng(0).random
    frame = pandas.DataFrame({f"column {number}": random(5_000_000) for number in range(10)})  # 400 MB
    cached = memory_of(side).cache(workloads.graph_of(1))
    start = time.perf_counter()
    cached.check_call_in_cache(frame)
    return time.perf_counter() - start


def triton_launch(side):
    """All of Triton's own work in a launch. The driver is a stand-in that does none."""
    sys.path.append(str(pathlib.Path(__file__).parents[2] / "tests/libraries"))
    triton = import_module("triton")
    triton.knobs.cache.dir, triton.knobs.language.default_fp_fusion = "cache", True
    triton.runtime.driver.set_active(import_module("stand_in_driver").DRIVER)
    if side == "ours":
        import_module("livescope.integrations.triton").install()
    launch = workloads.module_from(workloads.TRITON_KERNEL).kernel[(1,)]
    tensor = triton.MockTensor(triton.language.float32)
    launch(tensor, tensor, 64, BLOCK=64)
    return min(timeit.repeat(lambda: launch(tensor, tensor, 64, BLOCK=64), number=2000, repeat=50)) / 2000
