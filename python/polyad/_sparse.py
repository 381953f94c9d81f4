"""Tensors that are given as a list of entries."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from polyad import _core
from polyad._arrays import Array, numbers

Unlisted = Literal["zero", "missing"]


def coordinates(coords: ArrayLike, modes: int | None) -> Array:
    """Whole numbers, with a row for each entry."""
    try:
        array = numbers(coords, "coords")
    except ValueError:
        rows: Any = coords
        if not isinstance(rows, list | tuple):
            raise
        odd = (at for at, row in enumerate(rows) if np.size(row) != (modes or np.size(rows[0])))
        if (row := next(odd, None)) is None:
            raise
        raise ValueError(f"row {row} (from 0) of coords has another length: {rows[row]}") from None
    if array.size == 0 and modes:
        array = array.reshape(0, modes)
    if array.ndim != 2 or array.dtype.kind == "c":
        raise ValueError(f"coords must be entries × modes of whole numbers, not {array.shape}")
    if array.dtype.kind == "f":
        is_whole = (array == np.floor(array)) & (abs(array) < 2.0**62)
        if not is_whole.all():
            row = int(np.argmin(is_whole.all(axis=1)))
            raise ValueError(f"row {row} (from 0) has the coordinates {array[row]}, not whole ones")
    return array.astype(np.int64, copy=False)


class Sparse:
    """A real tensor of which only some entries are listed. It holds a sorted copy of them.

    Args:
        coords: Entries × modes, counted from 0. Repeated coordinates add up.
        values: One for each row of `coords`. By default each row counts 1.
        shape: The length of each mode. By default each ends at its highest coordinate.
        unlisted: What the other cells are: `zero`, as among counts, or `missing`, as among ratings.

    >>> Sparse([[0, 7, 2], [5, 1, 2], [0, 7, 2]], [1, 3, 2], (10**6, 10**6, 10)).values.tolist()
    [3.0, 3.0]
    """

    def __init__(
        self,
        coords: ArrayLike,
        values: ArrayLike | None = None,
        shape: Sequence[int] | None = None,
        unlisted: Unlisted = "zero",
        *,
        _place: Callable[[int], str] | None = None,
    ) -> None:
        shape = None if shape is None else list(shape)
        coords = coordinates(coords, len(shape) if shape else None)
        if isinstance(values, np.ma.MaskedArray):
            values = np.where(values.mask, np.nan, values)
        values = np.ones(len(coords)) if values is None else numbers(values, "values")
        if values.dtype.kind == "c" or values.shape[1:] not in ((), (1,)):
            raise ValueError("values must be real, with one number for each row of coords")
        values = np.ascontiguousarray(values, float).ravel()
        self._list = _core.List(coords, values, shape, str(unlisted), _place)

    @classmethod
    def _of(cls, entries: _core.List) -> Sparse:
        self = cls.__new__(cls)
        self._list = entries
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Sparse, (self.coords, self.values, self.shape, self.unlisted)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._list.form()[0])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nnz(self) -> int:
        """The number of entries, without repeats and without zeros that need no listing."""
        return self._list.form()[1]

    @property
    def unlisted(self) -> Unlisted:
        return self._list.form()[2]

    @property
    def coords(self) -> Array:
        """A copy of the coordinates, in ascending order."""
        return self._list.coords()

    @property
    def values(self) -> Array:
        """A copy of the values, in the order of `coords`."""
        return self._list.values()

    def to_dense(self) -> Array:
        """The full array, with NaN in missing cells, unless it is too large."""
        return self._list.to_dense()

    _view = to_dense

    def _local(self) -> Sparse:
        return self

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.to_dense(), dtype)

    def __repr__(self) -> str:
        shape = " × ".join(map(str, self.shape))
        return f"Sparse tensor of {shape} cells: {self.nnz} listed, the others {self.unlisted}"


def _is(x: Any, module: str, name: str) -> bool:
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def adopted(x: Any) -> Any:
    """A sparse array of SciPy, pydata or pyttb as a `Sparse`, and anything else as it is."""
    if _is(x, "scipy.sparse", "sparray") or _is(x, "scipy.sparse", "spmatrix"):
        x = x.tocoo()
        return Sparse(np.transpose(x.coords), x.data, x.shape)
    if _is(x, "sparse", "SparseArray"):
        x = x.asformat("coo")
        if x.fill_value != 0 and not np.isnan(x.fill_value):
            raise ValueError(f"the fill value is {x.fill_value}; it must be 0, or NaN for missing")
        return Sparse(x.coords.T, x.data, x.shape, "zero" if x.fill_value == 0 else "missing")
    if _is(x, "pyttb", "sptensor"):
        return Sparse(x.subs, np.ravel(x.vals), x.shape)
    return x
