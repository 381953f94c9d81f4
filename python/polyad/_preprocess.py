"""`polyad.preprocess`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from polyad._arrays import observed
from polyad._dataset import Dataset
from polyad._modes import context_of, weights_for
from polyad._tables import untabled

Modes = int | str | Iterable[int | str] | None


def _names(modes: Modes) -> list[str]:
    if isinstance(modes, bool):
        raise ValueError("center and scale take modes by number or name, not True or False")
    listed = modes if isinstance(modes, Iterable) and not isinstance(modes, str) else [modes]
    return [str(mode) for mode in listed if mode is not None]


def preprocess(
    x: ArrayLike, center: Modes = None, scale: Modes = None, *, weights: ArrayLike | None = None
) -> Dataset:
    """`x` centred across the modes `center`, and scaled within the modes `scale`.

    Each fibre along a mode of `center` gets the mean 0, and each slab of a mode of `scale` the root
    mean square 1. Missing entries do not count, and those whose `weights` are 0 become missing. A
    fit of the result remembers both steps, so its `project`, `residuals` and `to_tensor` work in
    the units of `x`.

    >>> preprocess([[1, 10], [3, 30]], center=0, scale=1).values.tolist()
    [[-1.0, -1.0], [1.0, 1.0]]
    """
    data: Any = untabled(x)
    if not isinstance(data, Dataset):
        modes = context_of(data)["modes"]
        axes, labels, names = (
            [m[key] for m in modes] or None for key in ("axis", "labels", "name")
        )
        data = Dataset(data, axes, labels, names)
    if data._preprocessing is not None:
        raise ValueError("the data is preprocessed already; give center and scale in one call")
    weights = observed(data, weights_for(data, weights))[1]
    parts, done = data._to_core().preprocessed(_names(center), _names(scale), weights)
    result = Dataset._from_core(parts, data._source)
    result._preprocessing = done
    return result
