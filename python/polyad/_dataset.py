"""An array with the names, axes and labels of its modes."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from polyad import _core
from polyad._arrays import Array, numbers

Path = str | os.PathLike[str]


class Dataset:
    """An array, and for each of its modes an axis, labels and a name, or `None`.

    NaN in `values` marks a missing entry. `notes` say what reading and cleaning did.
    `sample_scales` are what normalised samples were divided by, which `fit` undoes in the scores.

    >>> data = Dataset(np.ones((2, 3)), axes=[None, [250, 255, 260]], labels=[["a", "b"], None])
    >>> data.shape
    (2, 3)
    """

    def __init__(
        self,
        values: ArrayLike,
        axes: Sequence[ArrayLike | None] | None = None,
        labels: Sequence[Iterable[object] | None] | None = None,
        names: Sequence[str | None] | None = None,
        notes: Iterable[str] = (),
        sample_scales: ArrayLike | None = None,
    ) -> None:
        self.values: Array = np.asarray(values)
        if isinstance(values, np.ma.MaskedArray) and values.mask.any():
            self.values = np.where(values.mask, np.nan, self.values)
        self.axes: list[Array | None] = [
            None if axis is None else np.array(axis, float) for axis in self._each(axes)
        ]
        self.labels: list[list[str] | None] = [
            None if texts is None else [str(text) for text in texts] for texts in self._each(labels)
        ]
        self.names: list[str | None] = self._each(names)
        self.notes: list[str] = list(notes)
        self.sample_scales: Array | None = (
            None if sample_scales is None else np.array(sample_scales, float)
        )
        self._source: Path | None = None
        self._modes()

    def _each(self, given: Sequence[Any] | None) -> list[Any]:
        return [None] * self.values.ndim if given is None else list(given)

    def _modes(self) -> list[dict[str, Any]]:
        """Each mode as Rust's `Mode`. The lists may have changed since they were last checked."""
        if any(len(part) != self.values.ndim for part in (self.axes, self.labels, self.names)):
            raise ValueError(
                f"axes, labels and names need an entry or None for each of {self.values.ndim} modes"
            )
        modes = []
        for number, size in enumerate(self.shape):
            axis, labels = self.axes[number], self.labels[number]
            if any(part is not None and np.shape(part) != (size,) for part in (axis, labels)):
                raise ValueError(f"the axis and the labels of mode {number} need {size} entries")
            modes.append(
                {
                    "name": self.names[number],
                    "axis": None if axis is None else np.asarray(axis, float).tolist(),
                    "labels": None if labels is None else [str(label) for label in labels],
                }
            )
        return modes

    @classmethod
    def _from_core(cls, data: _core.Data, source: Path | None) -> Dataset:
        values = np.asarray(data)
        if not data.is_mapped():
            values = values.astype(values.dtype.newbyteorder("="))
        modes, notes, scales = data.description()
        axes, labels, names = ([mode[key] for mode in modes] for key in ("axis", "labels", "name"))
        self = cls(values, axes, labels, names, notes, scales)
        self._source = source
        return self

    def _to_core(self) -> _core.Data:
        values = np.ascontiguousarray(numbers(self.values, "the dataset"))
        scales = None if self.sample_scales is None else np.ravel(self.sample_scales).tolist()
        return _core.Data(values, values.reshape(-1).view("u1"), self._modes(), self.notes, scales)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def __repr__(self) -> str:
        lines = [f"Dataset of {' × '.join(map(str, self.shape))} {self.values.dtype} values"]
        for number, mode in enumerate(self._modes()):
            spans = [f"{at[0]} to {at[-1]}" for at in (mode["axis"], mode["labels"]) if at]
            if parts := list(filter(None, [mode["name"], *spans])):
                lines.append(f"  mode {number}: {'; '.join(parts)}")
        return "\n".join(lines + [f"  note: {note}" for note in self.notes])

    def save(self, path: Path) -> None:
        """Write `.npz`, `.mat`, a long table as `.csv`, `.npy` or `.tns`.

        It warns of what the format cannot hold, and never replaces the file that was read.

        >>> Dataset(np.ones((2, 3, 4))).save("data.mat")
        """
        for note in self._to_core().save(path, self._source):
            warnings.warn(note, stacklevel=2)
