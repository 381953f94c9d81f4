"""`polyad.Tracker`."""

from __future__ import annotations

import os

from numpy.typing import ArrayLike

from polyad import _core
from polyad._arrays import Array, numbers, with_gaps


class Tracker:
    """Follows a PARAFAC model one slice at a time, at constant cost and memory.

    Args:
        x: The first slices, real or complex, with time as the last mode.
        rank: The number of components.
        forget: Each slice multiplies the weight of the past by this; it remembers about
            `1 / (1 - forget)` slices.
        time_limit: Seconds after which to give up with a `TimeoutError`.

    >>> import numpy as np, polyad
    >>> pattern = np.outer([3, 4], [1, 0, 0])
    >>> tracker = polyad.Tracker(pattern[..., None] * np.arange(10), 1)
    >>> tracker.update(2 * pattern).round(6)
    array([10.])
    """

    def __init__(
        self,
        x: ArrayLike,
        rank: int,
        forget: float = _core.FORGET,
        *,
        time_limit: float | None = None,
    ) -> None:
        self._state = _core.Tracking(with_gaps(x, "x"), rank, forget, time_limit)

    def update(self, slice: ArrayLike, *, time_limit: float | None = None) -> Array:
        """Take in one slice, and return its time row. NaN or a mask means missing.

        After any exception, that of Ctrl-C included, the tracker is as it was.

        Raises:
            ValueError: The slice is not valid.
            TimeoutError: The fresh fit after an abrupt change took over `time_limit` seconds.
        """
        return self._state.update(with_gaps(slice, "the slice"), time_limit)

    @property
    def factors(self) -> list[Array]:
        """A copy of the factors of every mode but time. Their columns have unit norm."""
        return self._state.factors()

    def slice(self, row: ArrayLike) -> Array:
        """The slice that the factors make of a time row: after `update`, the cleaned slice."""
        return self._state.slice(numbers(row, "row").astype(complex).ravel())

    @property
    def updates(self) -> int:
        """The number of slices taken in since the start."""
        return self._state.counts()[0]

    @property
    def restarts(self) -> int:
        """How often a fresh fit has replaced the model after an abrupt change."""
        return self._state.counts()[1]

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the state to an `.npz` file. Without `overwrite` it replaces only a tracker."""
        self._state.save(path, overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Tracker:
        """A tracker that goes on exactly as the saved one would."""
        tracker = cls.__new__(cls)
        tracker._state = _core.Tracking.load(path)
        return tracker

    def __getstate__(self) -> bytes:
        return self._state.to_bytes()

    def __setstate__(self, content: bytes) -> None:
        self._state = _core.Tracking.from_bytes(content)

    def __repr__(self) -> str:
        return str(self._state)
