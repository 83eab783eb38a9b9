"""Numba's disk cache follows a helper's setting. Run it with RATE=2 and then RATE=3."""

import os

import livescope.integrations.numba
import numba

livescope.integrations.numba.install()

RATE = float(os.environ.get("RATE", "2"))


@numba.njit
def scale(x: float) -> float:
    return x * RATE


@numba.njit(cache=True)
def kernel(x: float) -> float:
    return scale(x) + 1


if __name__ == "__main__":
    print(kernel(10.0), "from the cache" if kernel.stats.cache_hits else "compiled")
