"""TensorLy's and pyttb's time to an answer as good as ours."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyttb
import tensorly
from pyttb.gcp import handles, optimizers
from tensorly.decomposition import constrained_parafac, non_negative_parafac_hals, parafac
from timing import Array, Rival, timed

GOOD_ENOUGH = 1.001
SWEEPS = (3, 5, 8, 12, 20, 35, 60, 100, 200, 400, 800, 1600)
RESTARTS = 10

# From a seed and a number of sweeps to weights and factors.
Peer = Callable[[int, int], Any]


def peers(x: Array, rank: int, options: dict[str, Any]) -> Iterator[tuple[str, Peer, int]]:
    """Each peer's name, the peer, and the number of different starts that it can make."""
    data, mask = np.nan_to_num(x), (~np.isnan(x)).astype(x.dtype) if np.isnan(x).any() else None

    def of(method: Any, **settings: Any) -> Peer:
        return lambda seed, sweeps: method(data, rank, sweeps, random_state=seed, **settings)

    if "constraints" in options:
        kind = {"unimodal": {"unimodality": {1: True}}, "smooth": {"smoothness": {1: 0.01}}}
        yield "TensorLy", of(constrained_parafac, tol_outer=0, **kind[options["constraints"][1]]), 1
    elif options.get("nonneg"):
        yield "TensorLy", of(non_negative_parafac_hals, init="svd", tol=0), 1
        yield "TensorLy", of(non_negative_parafac_hals, init="random", tol=0), RESTARTS
    else:
        if mask is None and x.dtype.kind != "c":
            dense = pyttb.tensor(np.asfortranarray(data, float))

            def toolbox(init: str, seed: int, sweeps: int) -> Any:
                np.random.seed(seed)
                model = pyttb.cp_als(dense, rank, 0, sweeps, init=init, printitn=0)[0]
                return model.weights, model.factor_matrices

            if rank < min(x.shape) and max(x.shape) < 2000:
                yield "pyttb", partial(toolbox, "nvecs"), 1
            yield "pyttb", partial(toolbox, "random"), RESTARTS
        yield "TensorLy", of(parafac, mask=mask, init="random", tol=0), RESTARTS
        searching = of(parafac, mask=mask, init="random", tol=1e-30, linesearch=True)
        yield "TensorLy", searching, RESTARTS


def arrival(peer: Peer, starts: int, x: Array, target: float, allowed: float) -> float:
    """Seconds until the peer's residual is `target`, restarting when it is stuck; or infinity."""
    wasted = 0.0
    for seed in range(starts):
        previous = np.inf
        for sweeps in SWEEPS:
            model, spent = timed(partial(peer, seed, sweeps), 0.02)
            error = np.sqrt(np.nansum(np.abs(x - tensorly.cp_to_tensor(model)) ** 2))
            if error <= target:
                return wasted + spent
            if wasted + spent > allowed:
                return np.inf
            if abs(previous - error) < 1e-5 * error:
                break
            previous = error
        wasted += spent
    return np.inf


def fastest(x: Array, rank: int, options: dict[str, Any], error: float, allowed: float) -> Rival:
    """The first peer to come within 0.1% of our relative `error`."""
    x = x if x.dtype.kind in "fc" else x.astype(float)
    target = GOOD_ENOUGH * error * np.sqrt(np.nansum(np.abs(x) ** 2))
    best = Rival("every peer", allowed, arrived=False)
    for name, peer, starts in peers(x, rank, options):
        seconds = arrival(peer, starts, x, target, best.seconds)
        if seconds < (best.seconds if best.arrived else np.inf):
            best = Rival(name, seconds)
    return best


def huber(x: Array, rank: int, scale: float) -> Rival:
    """pyttb's robust fit, told the noise scale. It stops further from the truth than we do."""
    loss = [partial(part, threshold=1.345 * scale) for part in (handles.huber, handles.huber_grad)]
    dense = pyttb.tensor(np.asfortranarray(x))

    def run() -> None:
        np.random.seed(0)
        pyttb.gcp_opt(dense, rank, (*loss, -np.inf), optimizers.LBFGSB(), printitn=0)

    return Rival("Huber fit of pyttb", timed(run)[1])
