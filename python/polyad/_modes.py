"""The names, axes and labels that come with data."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyad import _core
from polyad._dataset import Dataset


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
    return {"modes": modes, "sample_scales": None if scales is None else np.ravel(scales).tolist()}


def labelled(fitted: _core.Fitted, x: Any) -> _core.Fitted:
    """A fit of `x`, with all that came with `x`."""
    return fitted if type(x) is np.ndarray else fitted.in_context(context_of(x))
