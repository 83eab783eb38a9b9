"""joblib computes again when a helper's setting changes, and hits when it changes back."""

import tempfile

from livescope.integrations.joblib import Memory

RATE = 2


def scale(x: int) -> int:
    return x * RATE


def total(n: int) -> int:
    print("computing")
    return sum(scale(x) for x in range(n))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cached_total = Memory(folder, verbose=0).cache(total)
        results = []
        for RATE in 2, 3, 2:
            results.append(cached_total(4))
        print(results)
