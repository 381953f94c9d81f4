"""Sweeps and memory on skewed sparse tensors, beside GenTen and pyttb if they are installed.

Run `python benches/events.py [sweeps] [scaling] [memory]`. docs/sparse.md gives the method.
"""

from __future__ import annotations

import contextlib
import itertools
import resource
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np
import polyad

RANK = 16
SHAPES = [(50_000, 20_000, 300), (200, 24, 1000, 2000), (6000, 24, 80, 400, 32)]
LARGE = (10**6, 10**6, 10**3)


def skewed(shape: Sequence[int], count: int) -> np.ndarray:
    """Events of `RANK` components, each with its own order of popularity in every mode."""
    rng, coords = np.random.default_rng(0), np.empty((count, len(shape)), int)
    for part in np.array_split(coords, RANK):
        for mode, size in enumerate(shape):
            part[:, mode] = rng.permutation(size)[(size * rng.random(len(part)) ** 4).astype(int)]
    return coords


def sweep(x: polyad.Sparse, loss: str) -> float:
    """The median processor time of a sweep on one thread."""
    times: list[float] = []

    def note(progress: polyad.Progress) -> None:
        if progress.stage == "fitting":
            times.append(time.process_time())

    polyad.fit(x, RANK, loss=loss, starts=1, max_iter=8, tol=0, threads=1, progress=note)
    return float(np.median(np.diff(times)))


def extra(work: Callable[[int], object], few: int, many: int) -> float:
    """The processor time of one more iteration."""
    times = [time.process_time()]
    for iterations in (few, many):
        work(iterations)
        times.append(time.process_time())
    first, second = (b - a for a, b in itertools.pairwise(times))
    return (second - first) / (many - few)


def peers(x: polyad.Sparse) -> list[float]:
    """A least-squares sweep of GenTen, and a Poisson sweep of pyttb."""
    found = [np.nan, np.nan]
    with contextlib.suppress(ImportError):
        import pyttb

        peer = pyttb.sptensor(x.coords, x.values[:, None], x.shape)
        once = {"maxinneriters": 1, "printitn": 0}
        found[1] = extra(lambda n: pyttb.cp_apr(peer, RANK, "mu", maxiters=n, **once), 1, 3)
        import pygenten

        peer.subs = x.coords
        quiet = {"rank": RANK, "tol": 0, "printitn": 0}
        found[0] = extra(lambda n: pygenten.cp_als(peer, maxiters=n, **quiet), 2, 12)
    return found


def sweeps() -> None:
    print("| shape | entries | l2 | GenTen | poisson | pyttb |")
    for shape in SHAPES:
        x = polyad.Sparse(skewed(shape, 10**6), None, shape)
        genten, pyttb = peers(x)
        times = (sweep(x, "l2"), genten, sweep(x, "poisson"), pyttb)
        print("|", shape, "|", x.nnz, "|", " | ".join(f"{1e3 * own:.0f}" for own in times), "|")


def scaling() -> None:
    for shape, count in itertools.product([SHAPES[0], LARGE], [10**6, 10**7]):
        x = polyad.Sparse(skewed(shape, count), None, shape)
        print(
            shape, x.nnz, *(f"{loss} {1e3 * sweep(x, loss):.0f} ms" for loss in ("l2", "poisson"))
        )


def memory() -> None:
    coords, values = skewed(LARGE, 10**7), np.ones(10**7)
    began = time.process_time()
    fit = polyad.fit(polyad.Sparse(coords, values, LARGE), RANK, threads=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    seconds = time.process_time() - began
    print(f"{fit.stop_reason} after {fit.iterations} sweeps, {seconds:.0f} s, peak {peak:.2f} GB")


if __name__ == "__main__":
    for job in (memory, sweeps, scaling):
        if job.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            job()
