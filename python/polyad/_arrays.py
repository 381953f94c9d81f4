"""Array-likes as the arrays that Rust reads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

_READ_IN_PLACE = frozenset(np.dtype(code) for code in "fdFD?bhilqBHILQ")


def _holds_masks(values: Any) -> bool:
    if isinstance(values, list | tuple):
        # A list that starts with a number holds nothing but numbers.
        return len(values) > 0 and not np.isscalar(values[0]) and any(map(_holds_masks, values))
    return isinstance(values, np.ma.MaskedArray)


def plain(values: Any) -> Any:
    """A `Dataset` as its array, and a list as one array that keeps its items' masks and names."""
    if not isinstance(values, list | tuple):
        return values._view() if hasattr(values, "_view") else values
    if values and all(hasattr(item, "dims") and hasattr(item, "coords") for item in values):
        import xarray

        if all(set(item.dims) == set(values[0].dims) for item in values):
            items = xarray.align(*values, join="outer")
            return np.stack([item.transpose(*values[0].dims) for item in items])
    return np.ma.stack([plain(item) for item in values]) if _holds_masks(values) else values


def numbers(values: ArrayLike, name: str) -> Array:
    """`values` as an aligned array in native byte order. It is copied only if it must be."""
    array = np.asarray(plain(values))
    if array.dtype in _READ_IN_PLACE and array.flags.aligned:
        # A field of a record array can be aligned and still have steps between whole numbers.
        whole_steps = array.flags.forc or not any(step % array.itemsize for step in array.strides)
        return array if whole_steps else array.copy()
    if array.dtype.kind not in "fciuO":
        raise ValueError(f"{name} has type {array.dtype}, but numbers are needed")
    try:
        return array.astype(complex if array.dtype.kind == "c" else float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers alone: {error}") from None


def observed(x: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array | None]:
    """The values and their weights, with weight 0 under a mask."""
    if type(x) is not np.ndarray:
        x = plain(x)
    values = numbers(x, "x")
    if weights is not None:
        weights = plain(weights)
        if isinstance(weights, np.ma.MaskedArray):
            weights = weights.filled(0)
        weights = numbers(weights, "weights")
        if weights.ndim == values.ndim and all(
            ours in (1, theirs) for ours, theirs in zip(weights.shape, values.shape, strict=True)
        ):
            weights = np.broadcast_to(weights, values.shape)
    mask: Any = getattr(x, "_mask", None)
    if mask is not None and mask.any():
        if weights is None:
            return values, ~mask
        if weights.shape == values.shape:
            return values, np.where(mask, 0, weights)
    return values, weights


def with_gaps(values: ArrayLike, name: str) -> Array:
    """`values` as an array that Rust reads, with NaN under any mask."""
    values = plain(values)
    array = numbers(values, name)
    mask = getattr(values, "_mask", None)
    return array if mask is None else np.where(mask, np.nan, array)


def in_one_field(arrays: Iterable[ArrayLike], name: str) -> list[Array]:
    """All the arrays as `float64`, or all as `complex128`."""
    found = [numbers(array, name) for array in arrays]
    field = complex if any(array.dtype.kind == "c" for array in found) else float
    return [array.astype(field, copy=False) for array in found]


def factor_list(model: Any, name: str) -> list[Array]:
    """Factors of one type, weights included, from matrices or a (weights, factors) pair."""
    try:
        parts = list(model)
    except TypeError:
        raise ValueError(f"{name} must be a fit or a list of factor matrices") from None
    weights = None
    if len(parts) == 2 and (parts[0] is None or np.ndim(parts[0]) == 1):
        weights, parts = parts
    factors = in_one_field(parts, name)
    if not factors or any(factor.ndim != 2 for factor in factors):
        raise ValueError(f"{name} must have one matrix for each mode")
    if weights is not None:
        if len(weights) != factors[0].shape[1]:
            raise ValueError(f"{name} must have one weight for each column")
        factors = in_one_field([factors[0] * weights, *factors[1:]], name)
    return factors
