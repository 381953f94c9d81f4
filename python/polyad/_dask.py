"""A Dask array as the source of a fit. Each pass is one graph, which Dask runs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._arrays import Array, numbers, observed
from polyad._graph import Asked
from polyad._modes import weights_for


def _answer(
    request: bytes, values: Any, weights: Any, origin: list[int], whole: list[int]
) -> bytes:
    return _core.answer(request, observed(values, weights), origin, whole)


def _combine(request: bytes, answers: list[bytes], is_complex: bool, modes: int) -> bytes:
    return _core.combine(request, answers, is_complex, modes)


def _lazy(x: Any) -> Any:
    """The Dask array that `x` is or wraps, if any."""
    if getattr(x, "__dask_graph__", lambda: None)() is None:
        return None
    return x if hasattr(x, "numblocks") else getattr(x, "data", None)


class Chunks(Asked):
    """Sends a request to every chunk, and returns the sum of their answers."""

    def __init__(self, x: Any, weights: Any) -> None:
        import dask.array

        if any(math.isnan(size) for size in x.shape):
            raise ValueError(
                "the array's chunk sizes are unknown; call compute_chunk_sizes() first"
            )
        self.shape = list(x.shape)
        self.example = numbers(np.empty(0, x.dtype), "x")
        self.weighted = weights is not None
        self._collections = [x]
        if weights is not None:
            weights = dask.array.asarray(weights)
            suits = weights.ndim == x.ndim and all(
                ours in (1, theirs) for ours, theirs in zip(weights.shape, x.shape, strict=True)
            )
            if not suits:
                raise ValueError(
                    f"the weights have shape {weights.shape}, but the data has {x.shape}"
                )
            self._collections.append(dask.array.broadcast_to(weights, x.shape).rechunk(x.chunks))
        starts = [np.cumsum((0, *sizes)).tolist() for sizes in x.chunks]
        self._origins = {
            block: [starts[mode][at] for mode, at in enumerate(block)]
            for block in np.ndindex(*x.numblocks)
            if all(x.chunks[mode][at] for mode, at in enumerate(block))
        }

    def _graph(self, request: bytes) -> Any:
        from dask.task_spec import TaskRef

        def piece(block: tuple[int, ...]) -> list[Any]:
            values, weights, *_ = [
                *(TaskRef((own.name, *block)) for own in self._collections),
                None,
            ]
            return [values, weights, self._origins[block], self.shape]

        kind = (self.example.dtype.kind == "c", len(self.shape))
        return self._summed(request, _answer, list(map(piece, self._origins)), _combine, *kind)


def source(x: ArrayLike, weights: ArrayLike | None) -> Chunks | tuple[Array, Array | None]:
    """The data of a fit, left where it is."""
    weights = weights_for(x, weights)
    lazy = None if type(x) is np.ndarray else _lazy(x)
    return observed(x, weights) if lazy is None else Chunks(lazy, weights)
