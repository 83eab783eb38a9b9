"""The example of each integration runs."""

from manual import ROOT, run_page

EXAMPLES = ROOT / "docs/examples"


def example(host):
    return f"import runpy\nrunpy.run_path({str(EXAMPLES / f'cache_with_{host}.py')!r}, run_name='__main__')"


def test_joblib(run):
    assert run(example("joblib")).stdout == "computing\ncomputing\n[12, 18, 12]\n"


def test_numba(run, tmp_path):
    printed = [run(example("numba"), RATE=rate, NUMBA_CACHE_DIR=str(tmp_path)).stdout for rate in "223"]
    assert printed == ["21.0 compiled\n", "21.0 from the cache\n", "31.0 compiled\n"]


def test_triton(run, tmp_path):
    assert run(example("triton"), TRITON_CACHE_DIR=str(tmp_path)).stdout == "2.000000e+00 -> 3.000000e+00\n"


def test_the_page(tmp_path):
    done = run_page((ROOT / "docs/integrations.md").read_text(encoding="utf-8"), tmp_path)
    assert done.returncode == 0, done.stderr
    assert "RATE: 5 -> 7" in done.stdout
