"""One `Memory` on a shared folder, under a real `distributed` cluster on loopback."""

SCRIPT = """
    import os, distributed
    from livescope.integrations.joblib import Memory
    from tasks import imported, memory, scale

    @memory.cache
    def in_main(x):
        return scale(x), os.getpid()

    if __name__ == "__main__":
        with distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
            first, second = client.nthreads()
            for work in in_main, imported:
                on = lambda worker: client.gather(client.map(work, range(3), workers=[worker], pure=False))
                computed = on(first)
                assert [value for value, _ in computed] == [0, 2, 4] and computed[0][1] != os.getpid()
                assert on(second) == computed == [work(x) for x in range(3)]
        print("shared")
"""
TASKS = """
    import os
    from livescope.integrations.joblib import Memory
    # A worker's own threads draw from `random`, now and then during a call.
    memory, RATE = Memory(os.environ["STORE"], verbose=0, strict=True, trust=["random"]), 2
    def scale(x): return x * RATE
    @memory.cache
    def imported(x): return scale(x), os.getpid()
"""


def test_what_a_worker_computed_is_a_hit_everywhere(run, tmp_path):
    done = run(SCRIPT, {"tasks.py": TASKS}, STORE=str(tmp_path / "store"))
    assert done.stdout == "shared\n", done.stderr
