"""Prints livescope's figures beside its peers' and their goals: `report.py [ROW...]`.

Each time is the best of three fresh processes. The two sides of a row take turns, so that a change in the
machine's load falls on both.
"""

import importlib.util
import json
import os
import pathlib
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import version

MEASURE = pathlib.Path(__file__).absolute().with_name("measure.py")
ROUNDS = 3
STORE_CONDITIONS = "alone", "in use", "idle"


def sides(name, *arguments):
    return [name, "ours", *arguments], [name, "peer", *arguments]


# row: the peer, our measurement and its own, then the least and the hoped-for ratio of their times
RACES = {
    "resolve": ("AutoGraph", (["resolve", "references"], ["autograph"]), 20, 50),
    "resolve-again": ("AutoGraph", (["resolve", "references", 2], ["autograph"]), 100, 500),
    "tree": ("AutoGraph", (["resolve", "tree"], ["autograph"]), 8, 30),
    "tree-touched": ("AutoGraph", (["annotated_tree", "one"], ["autograph"]), None, None),
    "tree-annotated": ("AutoGraph", (["annotated_tree", "without flow"], ["autograph"]), None, None),
    "tree-with-flow": ("AutoGraph, no flow", (["annotated_tree", "all"], ["autograph"]), None, None),
    "conversion": ("AutoGraph's own passes", sides("conversion"), 1.5, 2),
    "convert": ("AutoGraph", sides("converting.first_conversion"), 20, 50),
    "convert-floor": (
        "CPython's compile",
        (["converting.first_conversion", "ours"], ["converting.compile_alone"]),
        None,
        None,
    ),
    "converted-call": ("AutoGraph's code", sides("converting.plain_call"), 2, None),
    "converted-cost": (
        "the original",
        (["converting.plain_call", "ours"], ["converting.plain_call", "python"]),
        None,
        None,
    ),
    "jax-call": ("jax.jit, unguarded", sides("converting.jitted_call"), 0.9, None),
    "hasanno-miss": ("AutoGraph", sides("small_pass", "anno.hasanno(bare, key)"), 1, 2),
    "copyanno-miss": ("AutoGraph", sides("small_pass", "anno.copyanno(bare, small, key)"), 1, 2),
    "qual-names": ("AutoGraph", sides("small_pass", "qual_names.resolve(small)"), 2, 5),
    "getsource": ("inspect", sides("inspection", "getsource"), 10, 50),
    "getfullargspec": ("inspect", sides("inspection", "getfullargspec"), 10, 20),
    "bind": ("Signature.bind", sides("bind"), 8, 20),
    "code-cache": ("AutoGraph", sides("code_cache"), 4, 15),
    "guarded-hit": ("lru_cache, unguarded", sides("hit"), 0.8, 1.5),
    "dispatch": ("Numba, unguarded", sides("launch"), 1.3, 2),
    "triton-binder": ("Triton's binder and key", sides("triton_binder"), None, None),
    "guard-table": ("ours with 10 entries", (["guard", "table", 100_000], ["guard", "table", 10]), 0.5, 1),
    # Before 3.12 there are no watchers, so this one has no aim there.
    "guard-graph": (
        "ours with 4 functions",
        (["guard", "graph", 1000], ["guard", "graph", 4]),
        0.33 if sys.version_info >= (3, 12) else None,
        1,
    ),
    "guard-1kb": ("memcmp", sides("array_guard", 1000), None, None),
    "guard-100mb": ("memcmp", sides("array_guard", 100_000_000), 0.5, 1),
    "guard-model": ("Dynamo's guards", sides("model_guard"), None, None),
    "first-key": ("SHA-256 of cloudpickle", sides("key_of_graph"), 0.8, 1),
    "triton-key": ("Triton's cache_key", sides("key_of_triton_kernel"), 1, None),
    "joblib-hit": ("joblib's Memory", sides("hosts.joblib_hit"), 1, None),
    "joblib-frame": ("joblib's Memory", sides("hosts.joblib_frame"), 3, None),
    "memory-file": ("joblib's Memory", sides("hosts.memory_file"), 0.8, None),
    "memory-table": ("joblib's Memory", sides("hosts.memory_table"), 0.8, None),
    "observe": ("the same reads, unobserved", sides("hosts.observed_reads"), 0.6, None),
    "triton-launch": ("Triton alone", sides("hosts.triton_launch"), None, None),
}


def python(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        return json.loads(subprocess.check_output([sys.executable, "-B", *arguments], cwd=folder))


def measure(measurement):
    name, *arguments = measurement
    return python(MEASURE, name, *map(json.dumps, arguments))


def best(measurements, take=measure):
    rounds = [[take(measurement) for measurement in measurements] for _ in range(ROUNDS)]
    return [min(results) for results in zip(*rounds, strict=True)]


def show(row, text, aim=None, is_met=True):
    """Prints a row, and returns whether it met its aim."""
    verdict = f"  ({aim}: {'met' if is_met else 'MISSED'})" if aim else ""
    print(f"{row:15}{text}{verdict}", flush=True)
    return is_met


def compare(row, peer, times, least, goal=None):
    ours, theirs = times
    text = f"{ours * 1e6:9.2f} µs  {peer:22}{theirs * 1e6:10.2f} µs {theirs / ours:8.2f}x"
    if least is None:
        return show(row, text)
    return show(row, text, (f"goal {goal}x, " if goal else "") + f"at least {least}x", theirs / ours >= least)


def race(row):
    peer, measurements, least, goal = RACES[row]
    return compare(row, peer, best(measurements), least, goal)


def race_with_torch(row):
    return (
        race(row) if importlib.util.find_spec("torch") else show(row, "skipped: this Python has no PyTorch")
    )


def polled_items(row):
    for what in "list", "set", "instances":
        [seconds] = best([["guard", what, 100_000]])
        show(row, f"{seconds / 100_000 * 1e9:9.2f} ns for each of 100,000 items: {what}")
    return True


def watching(row):
    for what in "global", "attribute", "item", "closure":
        plain, watched, idle = (
            time * 1e9 for time in best([["store", what, how] for how in STORE_CONDITIONS])
        )
        show(
            row,
            f"{what:10}{plain:5.1f} ns alone, {watched:5.1f} under a guard in use, {idle:5.1f} under an idle one",
        )
    return True


def import_time(row):
    program = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"
    times = best(["livescope", "malt"], take=lambda module: python("-c", program.format(module)))
    return compare(row, "import malt", times, 4)


def growth(row):
    verdicts = []
    for what in "function", "file", "graph", "flow":
        measurement = ["flow_growth"] if what == "flow" else ["growth", what]
        usual, *larger = best([[*measurement, scale] for scale in (1, 10, 100)])
        times, sizes = ([costs[index] / usual[index] for costs in larger] for index in (0, 1))
        text = "{:8} 10x, 100x as large; per unit: time {:.2f}x, {:.2f}x; memory {:.2f}x, {:.2f}x"
        verdicts.append(
            show(row, text.format(what, *times, *sizes), "at most 1.5x", max(times + sizes) <= 1.5)
        )
    return all(verdicts)


def conversion_growth(row):
    verdicts = []
    for shape in "depth", "length":
        usual, large = best([["converting.growth", shape, scale] for scale in (1, 10)])
        time, size = (large[index] / usual[index] for index in (0, 1))
        text = f"{shape:8} 10x as large; per unit: tracing time {time:.2f}x, converted size {size:.2f}x"
        verdicts.append(show(row, text, "at most 1.5x", max(time, size) <= 1.5))
    return all(verdicts)


def memory(row):
    kept = measure(["kept_per_function"])
    return show(row, f"{kept / 1e3:.1f} KB kept for each function analysed", "under 10 KB", kept < 10e3)


def key_memory(row):
    peer, key, snapshot = (
        measure(["peak_for_records", work]) / 2**20 for work in ("joblib", "fingerprint", "snapshot")
    )
    text = f"peak with 500,000 small dicts: fingerprint {key:.0f} MB, snapshot {snapshot:.0f} MB, joblib.hash {peer:.0f} MB"
    return show(row, text, "under 195 and 377 MB", key < 195 and snapshot < 377)


def interrupt(row):
    waits = {work: measure(["longest_deafness", work]) for work in ("fingerprint", "snapshot")}
    text = "longest wait for a signal handler: " + ", ".join(
        f"{work} {wait:.3f} s" for work, wait in waits.items()
    )
    return show(row, text, "under 0.2 s", max(waits.values()) < 0.2)


def leak(row):
    count = 100_000
    kept = measure(["kept_after_dropping", count])
    text = f"{kept / count:.1f} bytes a function after {count:,} are made, resolved, cached and dropped"
    # Resident memory moves by whole pages; any real leak is at least a pointer for each function.
    return show(row, text, "under 8 bytes", kept / count < 8)


ROWS = dict.fromkeys(RACES, race) | {
    "guard-model": race_with_torch,
    "guard-items": polled_items,
    "watching": watching,
    "import": import_time,
    "growth": growth,
    "convert-growth": conversion_growth,
    "memory": memory,
    "key-memory": key_memory,
    "interrupt": interrupt,
    "leak": leak,
}


def main(rows):
    if unknown := [row for row in rows if row not in ROWS]:
        sys.exit(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")
    cpu = (
        pathlib.Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
    )
    print(f"Python {platform.python_version()}, {cpu or platform.machine()}, {os.cpu_count()} cores")
    print(
        ", ".join(
            f"{name} {version(name)}" for name in ("livescope", "diastatic-malt", "cloudpickle", "triton")
        )
    )
    missed = [row for row in rows or ROWS if not ROWS[row](row)]
    print(f"missed: {', '.join(missed)}" if missed else "every aim is met")


if __name__ == "__main__":
    main(sys.argv[1:])
