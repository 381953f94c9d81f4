"""`polyad.fit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from polyad import _core
from polyad._dask import source
from polyad._modes import labelled, listing
from polyad._result import Fit
from polyad._settings import for_rust
from polyad._tables import untabled
from polyad.noise import Law


def fit(
    x: ArrayLike,
    rank: int,
    *,
    loss: str | Law = "auto",
    scale: float | None = None,
    solver: str = "auto",
    weights: ArrayLike | None = None,
    nonneg: bool = False,
    constraints: Any = None,
    init: Any = None,
    starts: int | None = None,
    seed: int = 0,
    max_iter: int | None = None,
    tol: float | None = None,
    change_tol: float | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    progress: Callable[[_core.Progress], object] | bool | None = None,
) -> Fit:
    """Fit a PARAFAC model of `rank` components to `x`.

    Args:
        x: Real, integer or complex data of two or more modes. NaN or a mask means missing.
            It may be a `Dataset`, a pandas table, an xarray, a memory map or a Dask array; or a
            `Sparse` tensor, a sparse array of SciPy, pydata or pyttb, or a table of events.
        rank: The number of components.
        loss: `auto` finds the noise itself. Or `l2`, `l1`, `huber`, `cauchy`, `student`, `poisson`,
            or a symmetric `polyad.noise` law. For sparse counts, `auto` is `poisson`.
        scale: The noise scale for `huber`, `cauchy` and `student`; estimated by default.
        solver: `auto`, `als`, `gauss-newton`, `atld`, `alternating-lp` or `weighted-median`.
        weights: The inverse of each entry's relative noise variance; 0 means missing.
        nonneg: Make every factor nonnegative.
        constraints: For each mode, or tuple of modes, a constraint or a list of them: `nonneg`,
            `unimodal`, `smooth`, `{"smooth": spacing}`, `orthogonal`, `vandermonde`,
            `{"fixed": columns}`, `{"ridge": strength}`, `{"sparse": strength}`; or for a tuple,
            `symmetric` or `hermitian`.
        init: `algebraic`, `svd` or `random`; or the one start, as factor matrices, a fit or a
            TensorLy `CPTensor`. By default the fit searches until its starts agree.
        starts: The exact number of starts; those after the first are random.
        seed: Fixes every random choice.
        max_iter: The most iterations of one start.
        tol: Stop when the cost can fall by less than this share. By default the fit stops when
            its step is about 3% of the statistical error.
        change_tol: Stop when the squared distance between successive tensors is below this.
        time_limit: Seconds after which to return the best model so far.
        threads: The most threads. The result does not depend on it.
        progress: `True` draws a bar. A function gets a `Progress` after each step, and may raise
            `StopIteration` to end the fit with its best model.

    Raises:
        ValueError: The data or an option is not valid.
        KeyboardInterrupt: On Ctrl-C. Its attribute `fit` is the best model so far.

    >>> import numpy as np, polyad
    >>> weights, factors = polyad.fit(np.ones((4, 9, 16)), 1)
    >>> weights.round(6), factors[0].round(6).ravel()
    (array([24.]), array([0.5, 0.5, 0.5, 0.5]))
    """
    settings = {
        "rank": rank,
        "loss": loss,
        "scale": scale,
        "solver": solver,
        "nonneg": nonneg,
        "constraints": constraints,
        "init": init,
        "starts": starts,
        "seed": seed,
        "max_iter": max_iter,
        "tol": tol,
        "change_tol": change_tol,
        "time_limit": time_limit,
        "threads": threads,
    }
    x = untabled(x)
    if entries := listing(x, weights):
        fitted, raised = _core.fit_sparse(entries, for_rust(settings), progress)
    else:
        fitted, raised = _core.fit(source(x, weights), for_rust(settings), progress)
    return Fit(labelled(fitted, x))._unless(raised)
