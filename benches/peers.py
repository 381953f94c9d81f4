"""Times each feature through Python and the command line, beside a peer or a stated baseline.

Run `scripts/bench`, or `python benches/peers.py [WORD ...]` for the cases whose name has a word.
A least-squares peer is timed to the first sweep count that comes within 0.1% of polyad's residual,
with the best of its settings; polyad runs on its defaults. `>` marks a peer that never got there.
"""

from __future__ import annotations

import json
import logging
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polyad
import pyttb
import scipy.io
import scipy.stats
import tensorly
from numpy.typing import NDArray
from polyad.noise import Cauchy, Gaussian, Stable
from tensorly.decomposition import constrained_parafac, non_negative_parafac_hals, parafac

Array = NDArray[Any]
Work = Callable[[], Any]
# Our seconds, the peer's name, its seconds, and whether it reached the answer.
Result = tuple[float, str, float, bool]
Cases = Iterator[tuple[str, Callable[[], Result]]]

GOOD_ENOUGH = 1.001
SWEEPS = (3, 5, 8, 12, 20, 35, 60, 100, 200, 400, 800, 1600)
PEER_SECONDS = (1.0, 4.0)  # a peer gets 12 times our time, within these limits


def timed(work: Work, budget: float = 0.2) -> tuple[Any, float]:
    """The result, and the least time of the runs that fit the budget."""
    began, best = time.perf_counter(), np.inf
    while best == np.inf or time.perf_counter() - began < budget:
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return result, best


def ours(work: Work) -> tuple[Any, float]:
    time.sleep(0.2)  # NumPy's BLAS threads spin for a while after their last job
    return timed(work)


def problem(shape: tuple[int, ...], rank: int, **options: Any) -> Array:
    return polyad.simulate(shape, rank, Gaussian(0.25), seed=11, **options).data


def spectra(shape: tuple[int, ...], rank: int) -> Array:
    rng = np.random.default_rng(12)
    distances = [np.linspace(0, 1, n)[:, None] - rng.random(rank) for n in shape[1:]]
    bumps = [np.exp(-((distance / 0.15) ** 2)) for distance in distances]
    clean = tensorly.cp_to_tensor((None, [rng.random((shape[0], rank)), *bumps]))
    return clean + 0.05 * clean.std() * rng.normal(size=shape)


def peers(x: Array, rank: int, options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each peer, as a function from a number of sweeps to weights and factors."""
    data, mask = np.nan_to_num(x), (~np.isnan(x)).astype(x.dtype) if np.isnan(x).any() else None
    if "constraints" in options:
        kind = {"unimodal": {"unimodality": {1: True}}, "smooth": {"smoothness": {1: 0.01}}}
        settings = kind[options["constraints"][1]]
        yield "TensorLy", partial(constrained_parafac, data, rank, tol_outer=0, **settings)
    elif options.get("nonneg"):
        for init in ("svd", "random"):
            hals = partial(non_negative_parafac_hals, data, rank, init=init, tol=0, random_state=0)
            yield "TensorLy HALS", hals
    else:
        if mask is None and x.dtype.kind != "c":
            dense = pyttb.tensor(np.asfortranarray(data, float))

            def toolbox(init: str, sweeps: int) -> Any:
                np.random.seed(0)
                model = pyttb.cp_als(dense, rank, 0, sweeps, init=init, printitn=0)[0]
                return model.weights, model.factor_matrices

            if rank < min(x.shape) and max(x.shape) < 2000:
                yield "pyttb", partial(toolbox, "nvecs")
            yield "pyttb", partial(toolbox, "random")
        common = {"mask": mask, "random_state": 0, "init": "random"}
        yield "TensorLy", partial(parafac, data, rank, tol=1e-30, linesearch=True, **common)
        yield "TensorLy", partial(parafac, data, rank, tol=0, **common)


def race(x: Array, rank: int, **options: Any) -> Result:
    fit, seconds = ours(lambda: polyad.fit(x, rank, loss="l2", **options))
    x = x if x.dtype.kind in "fc" else x.astype(float)
    target = GOOD_ENOUGH * fit.relative_error * np.sqrt(np.nansum(np.abs(x) ** 2))
    best = ("every peer", float(np.clip(12 * seconds, *PEER_SECONDS)), False)
    for name, peer in peers(x, rank, options):
        for sweeps in SWEEPS:
            model, spent = timed(partial(peer, sweeps), 0.02)
            if np.sqrt(np.nansum(np.abs(x - tensorly.cp_to_tensor(model)) ** 2)) <= target:
                best = (name, spent, True) if spent < best[1] or not best[2] else best
                break
            if spent > best[1]:
                break
    return seconds, *best


def beside(work: Work, name: str, baseline: Work) -> Result:
    return ours(work)[1], name, timed(baseline)[1], True


def beside_l2(x: Array, rank: int, **options: Any) -> Result:
    plain = partial(polyad.fit, problem(x.shape, rank), rank, loss="l2")
    return beside(partial(polyad.fit, x, rank, **options), "our plain l2", plain)


def command(*words: object) -> Work:
    line = [Path(__file__).parent.parent / "target/release/polyad", *map(str, words)]
    return lambda: subprocess.run(line, check=True, capture_output=True).stdout


def label(shape: tuple[int, ...], rank: int) -> str:
    return f"{'×'.join(map(str, shape))} rank {rank}"


def fits() -> Cases:
    for shape, rank in [((6, 7, 15), 2), ((140, 120, 90), 7)]:
        x, name = problem(shape, rank), label(shape, rank)
        yield f"f64 {name}", partial(race, x, rank)
        yield f"f32 {name}", partial(race, x.astype("f4"), rank)
        yield f"c64 {name}", partial(race, problem(shape, rank, complex=True), rank)
        gaps = np.random.default_rng(0).random(shape)
        yield f"5% missing {name}", partial(race, np.where(gaps < 0.05, np.nan, x), rank)
        yield f"80% missing {name}", partial(race, np.where(gaps < 0.8, np.nan, x), rank)
        yield f"nonneg {name}", partial(race, spectra(shape, rank), rank, nonneg=True)
        yield f"auto, Gaussian {name}", partial(beside_l2, x, rank)
        yield f"weights {name}", partial(beside_l2, x, rank, loss="l2", weights=0.2 + gaps)
        spiky = polyad.simulate(shape, rank, Cauchy(0.25), seed=11).data
        for loss in ("auto", "l1", "huber", "cauchy", "student"):
            yield f"{loss}, Cauchy {name}", partial(beside_l2, spiky, rank, loss=loss)
    for shape, rank in [
        ((150, 160, 170), 1),
        ((150, 160, 170), 30),
        ((150, 160, 170), 100),
        ((35, 30, 25, 40), 8),
        ((14, 16, 15, 13, 17), 5),
        ((9, 10, 11, 8, 10, 9), 4),
        ((400, 3, 4, 450), 5),
        ((12, 50, 6000), 6),
    ]:
        yield label(shape, rank), lambda s=shape, r=rank: race(problem(s, r), r)
    yield "collinear 50×55×60 rank 4", partial(race, problem((50, 55, 60), 4, congruence=0.9), 4)
    pines = Path(tensorly.__file__).parent / "datasets/data/Indian_pines_corrected.npy"
    yield "Indian Pines rank 10", lambda: race(np.load(pines), 10)
    eem, x = spectra((60, 120, 50), 4), problem((90, 90, 90), 5)
    for kind in ("unimodal", "smooth"):
        yield f"{kind} 60×120×50 rank 4", partial(race, eem, 4, constraints={1: kind})
    known = {"fixed": polyad.fit(x, 5).factors[2][:, :2]}
    for kind, rule in [("orthogonal", "orthogonal"), ("fixed", known)]:
        yield f"{kind} 90×90×90 rank 5", partial(beside_l2, x, 5, loss="l2", constraints={2: rule})


def tools(folder: Path) -> Cases:
    x, stack = problem((40, 100, 50), 3), np.stack([problem((6, 7, 15), 2)] * 2000)
    fit, points = polyad.fit(x, 3), np.linspace(-20, 20, 10_000)
    npy, mat, csv, page = (folder / f"x.{ending}" for ending in ("npy", "mat", "csv", "html"))
    np.save(npy, x)
    scipy.io.savemat(mat, {"x": x}, do_compression=True)
    polyad.Dataset(x).save(csv)
    one_fit = ("Python's fit", partial(polyad.fit, x, 3))
    for name, work, baseline in [
        (
            "stable density, 10,000 points",
            partial(Stable(1.4, 0.3).pdf, points),
            ("SciPy", partial(scipy.stats.levy_stable.pdf, points, 1.4, 0.3)),
        ),
        (
            "fit_many, 2000 of 6×7×15",
            partial(polyad.fit_many, stack, 2),
            ("a loop of fit", lambda: [polyad.fit(item, 2) for item in stack]),
        ),
        ("select_rank to 6, 40×100×50", partial(polyad.select_rank, x, 6), one_fit),
        ("bound, 40×100×50", partial(polyad.crb, fit, Cauchy()), one_fit),
        ("report, 40×100×50", partial(fit.report, page, x), one_fit),
        ("read .mat", partial(polyad.read, mat), ("SciPy", partial(scipy.io.loadmat, mat))),
        (
            "read long .csv",
            partial(polyad.read, csv),
            ("NumPy", partial(np.loadtxt, csv, delimiter=",", skiprows=1)),
        ),
        (
            "command: start-up",
            command("--version"),
            ("python -c pass", partial(subprocess.run, [sys.executable, "-c", "pass"])),
        ),
        ("command: fit 40×100×50", command("fit", npy, "-r", 3), one_fit),
        ("command: fit and report", command("fit", npy, "-r", 3, "--report", page), one_fit),
    ]:
        yield name, partial(beside, work, *baseline)

    def in_rust() -> Result:
        runs = [json.loads(command("fit", npy, "-r", 3, "--json")()) for _ in range(9)]
        return min(run["seconds"] for run in runs), one_fit[0], timed(one_fit[1])[1], True

    yield "Rust: fit 40×100×50, cold", in_rust


def short(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:.0f}"


def main() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    print("| case | polyad, ms | beside | its ms | ratio |\n| --- | --: | --- | --: | --: |")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for name, run in (*fits(), *tools(Path(folder))):
            if len(sys.argv) == 1 or any(word in name for word in sys.argv[1:]):
                seconds, peer, theirs, arrived = run()
                cells = [
                    ("" if arrived else "> ") + short(v) for v in (1e3 * theirs, theirs / seconds)
                ]
                print("|", " | ".join([name, short(1e3 * seconds), peer, *cells]), "|", flush=True)
                if arrived and peer.startswith(("TensorLy", "pyttb")):
                    ratios.append(theirs / seconds)
    if ratios:
        mean = scipy.stats.gmean(ratios)
        print(f"\nGeometric mean of the {len(ratios)} races that a peer finished: {mean:.1f}")


if __name__ == "__main__":
    main()
