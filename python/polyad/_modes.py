"""The names, axes and labels that come with data."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from polyad import _core
from polyad._arrays import observed, plain
from polyad._dataset import Dataset
from polyad._events import Partitions
from polyad._sparse import Sparse
from polyad._tables import untabled


def _of_coordinate(name: object, coordinate: Any) -> dict[str, Any]:
    values = None if coordinate is None else np.asarray(coordinate)
    if values is not None and values.dtype.kind in "fiu" and np.isfinite(values).all():
        return {"name": str(name), "axis": values.astype(float).tolist(), "labels": None}
    labels = None if values is None else [str(value) for value in values]
    return {"name": str(name), "axis": None, "labels": labels}


def context_of(x: Any) -> dict[str, Any]:
    """The modes of a `Dataset` or an xarray, and the scales of normalised samples."""
    modes, scales = [], None
    if isinstance(x, Dataset):
        modes, scales = x._modes(), x.sample_scales
    elif hasattr(x, "dims") and hasattr(x, "coords"):
        modes = [_of_coordinate(dim, x.coords[dim] if dim in x.coords else None) for dim in x.dims]
    return {
        "modes": modes,
        "sample_scales": None if scales is None else np.ravel(scales).tolist(),
        "preprocessing": x._preprocessing if isinstance(x, Dataset) else None,
    }


def mode_number(names: list[str | None], mode: int | str) -> int:
    """The number of the mode that has this name or number."""
    if mode in names:
        return names.index(str(mode))
    if isinstance(mode, str) or mode not in range(len(names)):
        known = ", ".join(name or str(number) for number, name in enumerate(names))
        raise ValueError(f"mode is {mode!r}, but the model has the modes {known}")
    return int(mode)


def _arranged(values: Any, found: dict[str, Any]) -> Any:
    """An array of NumPy or Dask with the slabs and the order of modes of an arrangement."""
    for mode, slabs in enumerate(found["slabs"]):
        if slabs is not None:
            values = values[(slice(None),) * mode + (slabs,)]
    return values.transpose(np.argsort(found["places"]).tolist())


def weights_for(x: Any, weights: Any) -> Any:
    """Weights in the order of `x`. Where both name their modes and slabs, the names decide."""
    weights = untabled(weights)
    given = [] if weights is None else context_of(weights)["modes"]
    wanted = context_of(x)["modes"] if given else []
    if not wanted:
        return weights
    found = _core.arrangement(given, wanted, None)
    values = _arranged(weights.data if hasattr(weights, "dims") else plain(weights), found)
    modes = range(max(len(wanted), len(given)))
    return values[tuple(slice(None) if mode in found["places"] else None for mode in modes)]


def listing(x: Any, weights: Any = None) -> _core.List | Partitions | None:
    """The entries of sparse data. Weights need its full array."""
    entries = x._listed() if isinstance(x, Dataset) else x
    if weights is not None or not isinstance(entries, Sparse | Partitions):
        return None
    return entries._list if isinstance(entries, Sparse) else entries


def listed_like(x: Any, fitted: _core.Fitted, free: int | None = None) -> _core.List | None:
    """Sparse data on a model's labels."""
    entries = x._to_list() if isinstance(x, Dataset) else x._list if isinstance(x, Sparse) else None
    if entries is None:
        return None
    arranged = entries.arranged_like(fitted, free)
    for note in arranged.description()[1][len(entries.description()[1]) :]:
        warnings.warn(note, stacklevel=3)
    return arranged


def evidence_for(x: Any, fitted: _core.Fitted) -> tuple[Any, dict[str, Any]]:
    """As `in_order`, for a check of the fit. That of a large sparse tensor knows all it needs."""
    x = untabled(x)
    if (entries := listed_like(x, fitted)) is None:
        return in_order(x, None, fitted)
    (shape, *_, is_compact), expected = entries.form(), fitted.shape()
    if shape != expected:
        raise ValueError(f"the data has shape {shape}, but the model has {expected}")
    is_needed = is_compact or not fitted.is_sparse()
    return in_order(entries.to_dense() if is_needed else None, None, fitted)


def in_order(
    x: Any, weights: Any, fitted: _core.Fitted, free: int | None = None
) -> tuple[Any, dict[str, Any]]:
    """The values and weights of `x` in the order of a model's modes, and its context."""
    x, modes = untabled(x), fitted.modes()
    if fitted.is_preprocessed() and isinstance(x, Dataset):
        x = x._restored()
    context = context_of(x)
    data = None if x is None else observed(x, weights_for(x, weights))
    if data is None or not context["modes"]:
        return data, context
    found = _core.arrangement(context["modes"], modes, free)
    if context["sample_scales"] is not None and found["slabs"][0] is not None:
        context["sample_scales"] = np.take(context["sample_scales"], found["slabs"][0]).tolist()
    # Weights of another shape are left for Rust to refuse.
    moved = [
        part if part is None or part.shape != data[0].shape else _arranged(part, found)
        for part in data
    ]
    return tuple(moved), {**context, "modes": []}


def labelled(fitted: _core.Fitted, x: Any) -> _core.Fitted:
    """A fit of `x`, with all that came with `x`."""
    return fitted if type(x) in (np.ndarray, Sparse) else fitted.in_context(context_of(x))
