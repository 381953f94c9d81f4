"""An array with the names, axes and labels of its modes."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from polyad import _core
from polyad._arrays import Array, numbers, plain
from polyad._events import Partitions
from polyad._sparse import Sparse, adopted

Path = str | os.PathLike[str]


def _copy(values: Array) -> Array:
    return values.astype(values.dtype.newbyteorder("="))


def _slab_names(slabs: Any) -> list[str]:
    """Labels, positions and ranges as Rust takes them."""
    if isinstance(slabs, slice):
        if slabs.step is not None:
            raise ValueError("a range of an axis has no step; index the dataset to thin it out")
        return [":".join("" if end is None else str(end) for end in (slabs.start, slabs.stop))]
    if isinstance(slabs, str) or not isinstance(slabs, Iterable):
        return [str(slabs)]
    return [name for slab in slabs for name in _slab_names(slab)]


def _part_of(preprocessing: dict[str, Any], slabs: list[Array]) -> dict[str, Any]:
    """The offsets and scales of some slabs of each mode."""

    def kept(term: dict[str, Any], modes: list[int]) -> dict[str, Any]:
        values = np.reshape(term["values"], [preprocessing["shape"][mode] for mode in modes])
        return {**term, "values": values[np.ix_(*(slabs[n] for n in modes))].ravel().tolist()}

    return {
        "shape": [len(own) for own in slabs],
        "offsets": [
            kept(term, [mode for mode in range(len(slabs)) if mode != term["mode"]])
            for term in preprocessing["offsets"]
        ],
        "scales": [kept(term, [term["mode"]]) for term in preprocessing["scales"]],
    }


class Dataset:
    """An array, and for each of its modes an axis, labels and a name, or `None`.

    NaN in `values` marks a missing entry. `notes` say what reading and cleaning did.
    The values may be a `Sparse` tensor, which stays one: only `values` makes it dense.
    `sample_scales` are what normalised samples were divided by, which `fit` undoes in the scores.

    >>> data = Dataset(np.ones((2, 3)), axes=[None, [250, 255, 260]], labels=[["a", "b"], None])
    >>> data.shape
    (2, 3)
    """

    # What `polyad.preprocess` did, as Rust describes it.
    _preprocessing: dict[str, Any] | None = None
    # The entries of sparse data. `_array` is empty until `values` are asked for.
    _entries: Sparse | Partitions | None = None
    _array: Array

    def __init__(
        self,
        values: ArrayLike | Partitions,
        axes: Sequence[ArrayLike | None] | None = None,
        labels: Sequence[Iterable[object] | None] | None = None,
        names: Sequence[str | None] | None = None,
        notes: Iterable[str] = (),
        sample_scales: ArrayLike | None = None,
    ) -> None:
        self.values = values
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

    @property
    def values(self) -> Array:
        """The array. It is in memory, and does not depend on any file."""
        if self._entries is not None and not self._array.size:
            self._array = self._view()
        if self._mapped is not None:
            self._mapped.check(copy=True)
            self.values = _copy(self._array)
        return self._array

    @values.setter
    def values(self, values: ArrayLike | Partitions) -> None:
        if isinstance(values, Dataset):
            values = values._listed() or values.values
        given = adopted(values)
        self._entries = given if isinstance(given, Sparse | Partitions) else None
        values = plain(given) if self._entries is None else np.empty([0] * len(given.shape))
        self._array = np.asarray(values)
        if isinstance(values, np.ma.MaskedArray) and values.mask.any():
            self._array = np.where(values.mask, np.nan, self._array)
        self._mapped: _core.Data | None = None

    @property
    def sparse(self) -> Sparse | None:
        """The listed entries, if the data is sparse and its `values` have not been changed."""
        entries = self._listed()
        return None if entries is None else entries._local()

    def _listed(self) -> Sparse | Partitions | None:
        if self._entries is not None and self._array.size:
            if not np.array_equal(self._array, self._entries._local(), equal_nan=True):
                self._entries = None
        return self._entries

    def _to_list(self) -> _core.List | None:
        entries = self.sparse if self.sample_scales is None else None
        return None if entries is None else entries._list.described(self._modes(), self.notes)

    def _view(self) -> Array:
        """The array where it is, for use at once: a large one may still be in its file."""
        if self._entries is not None and not self._array.size:
            return self._entries._local().to_dense()
        if self._mapped is not None:
            self._mapped.check(copy=False)
        return self._array

    def __getstate__(self) -> dict[str, Any]:
        return {
            **vars(self),
            "_array": self.sparse or self.values,
            "_entries": None,
            "_mapped": None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Pickles of version 0.1 hold `values`.
        self.values = vars(self).pop("values", state.get("_array"))

    def _each(self, given: Sequence[Any] | None) -> list[Any]:
        return [None] * self._array.ndim if given is None else list(given)

    def _modes(self) -> list[dict[str, Any]]:
        """Each mode as Rust's `Mode`. The lists may have changed since they were last checked."""
        if any(len(part) != self._array.ndim for part in (self.axes, self.labels, self.names)):
            raise ValueError(
                f"axes, labels and names need an entry or None for each of {self._array.ndim} modes"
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
    def _from_core(cls, parts: _core._Parts, source: Path | None) -> Dataset:
        values, (modes, notes, scales) = parts
        axes, labels, names = ([mode[key] for mode in modes] for key in ("axis", "labels", "name"))
        given = Sparse._of(values) if isinstance(values, _core.List) else np.asarray(values)
        self = cls(given, axes, labels, names, notes, scales)
        if isinstance(values, _core.Data):
            if values.stays_mapped():
                self._mapped = values
            else:
                self.values = _copy(self._array)
        self._source = source
        return self

    def _to_core(self) -> _core.Data:
        scales = None if self.sample_scales is None else np.ravel(self.sample_scales).tolist()
        if self._mapped is not None:
            self._mapped.check(copy=False)
            return self._mapped.described(self._modes(), self.notes, scales)
        values = np.ascontiguousarray(numbers(self._view(), "the dataset"))
        return _core.Data(values, values.reshape(-1).view("u1"), self._modes(), self.notes, scales)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._entries or self._array).shape

    def __getitem__(self, key: Any) -> Dataset:
        """A copy of some slabs, by their places from 0, with their axes and labels.

        Each mode takes a number, which removes it, a slice, a list or a mask. Lists in several
        modes select all their combinations.

        >>> Dataset(np.ones((2, 3)), axes=[None, [250, 255, 260]])[:, [0, 2]].axes[1].tolist()
        [250.0, 260.0]
        """
        keys, modes = list(key) if isinstance(key, tuple) else [key], len(self.shape)
        at = next((at for at, own in enumerate(keys) if own is Ellipsis), len(keys))
        keys[at : at + 1] = [slice(None)] * (modes - len(keys) + (at < len(keys)))
        slabs = [np.arange(size)[own] for size, own in zip(self.shape, keys, strict=False)]
        if len(keys) != modes or any(own.ndim > 1 for own in slabs):
            raise IndexError(f"give at most a number, a slice, a list or a mask for {modes} modes")
        are_parts = (own.ndim and 0 < len(np.unique(own)) == len(own) for own in slabs)
        if (entries := self._to_list()) and all(are_parts):
            moved = (
                not np.array_equal(own, np.arange(n))
                for own, n in zip(slabs, self.shape, strict=True)
            )
            entries = entries.take([(n, slabs[n].tolist()) for n, own in enumerate(moved) if own])
            return Dataset._from_core((entries, entries.description()), self._source)
        if self._preprocessing and not all(own.ndim for own in slabs):
            # Without all its modes a part cannot carry the preprocessing, and gets its units back.
            whole = self[tuple(map(np.atleast_1d, slabs))]._restored()
            return whole[tuple(slice(None) if own.ndim else 0 for own in slabs)]
        left = [mode for mode in range(modes) if slabs[mode].ndim]
        values = self._view()[np.ix_(*map(np.atleast_1d, slabs))]
        values = _copy(values).reshape([len(slabs[mode]) for mode in left])
        scales = None if self.sample_scales is None else self.sample_scales[slabs[0]]
        if scales is not None and 0 not in left:
            # One sample alone has no mode for its scale, and gets its true size back.
            values, scales = values * scales, None

        def kept(parts: Sequence[Any]) -> list[Any]:
            return [None if parts[n] is None else np.asarray(parts[n])[slabs[n]] for n in left]

        names = [self.names[mode] for mode in left]
        part = Dataset(values, kept(self.axes), kept(self.labels), names, self.notes, scales)
        part._source = self._source
        part._preprocessing = self._preprocessing and _part_of(self._preprocessing, slabs)
        return part

    def select(self, modes: Mapping[str | int, Any] | None = None, /, **named: Any) -> Dataset:
        """A copy with only these slabs of each mode, in this order.

        A mode goes by its name, or in `modes` by its number too. Its slabs are labels, positions
        on its axis, or ranges `slice(low, high)` of positions, which include both ends.

        >>> data = Dataset(np.ones((2, 3)), [None, [250, 255, 260]], [["a", "b"], None], "st")
        >>> data.select(s="b", t=slice(255, None)).shape
        (1, 2)
        """
        return self._narrowed([*(modes or {}).items(), *named.items()], keep=True)

    def drop(self, modes: Mapping[str | int, Any] | None = None, /, **named: Any) -> Dataset:
        """A copy without the slabs that `select` would keep.

        >>> Dataset(np.ones((2, 3)), labels=[["a", "b"], None]).drop({0: "a"}).labels[0]
        ['b']
        """
        return self._narrowed([*(modes or {}).items(), *named.items()], keep=False)

    def _narrowed(self, choices: list[tuple[str | int, Any]], keep: bool) -> Dataset:
        for number, own in enumerate(self._modes()):
            # Rust would count such slabs from 1, as reports do, and Python's users count from 0.
            is_bare = own["axis"] is None and own["labels"] is None
            names = {str(number), str(own["name"]).lower()}
            if is_bare and any(str(mode).lower() in names for mode, _ in choices):
                raise ValueError(f"mode {number} has no labels or axis; index the dataset instead")
        named = [(str(mode), _slab_names(slabs)) for mode, slabs in choices]
        if entries := self._to_list():
            entries = entries.narrow(named, keep)
            return Dataset._from_core((entries, entries.description()), self._source)
        if self._preprocessing is None:
            return Dataset._from_core(self._to_core().narrow(named, keep), self._source)
        places = np.arange(self._array.size).reshape(self.shape)
        kept = Dataset(places, self.axes, self.labels, self.names)._narrowed(choices, keep).values
        edges = (
            np.moveaxis(kept, n, 0).reshape(size, -1)[:, 0] for n, size in enumerate(kept.shape)
        )
        slabs = (np.unravel_index(edge.astype(int), self.shape)[n] for n, edge in enumerate(edges))
        return self[tuple(slabs)]

    def _restored(self) -> Dataset:
        """The data in its units before `polyad.preprocess`."""
        if self._preprocessing is None:
            return self
        values = self._to_core().restored(self._preprocessing)
        return Dataset(values, self.axes, self.labels, self.names, (), self.sample_scales)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def __repr__(self) -> str:
        lines = [f"Dataset of {' × '.join(map(str, self.shape))} {self._array.dtype} values"]
        if entries := self._listed():
            count = (
                f"{entries.nnz} listed" if isinstance(entries, Sparse) else "listed in partitions"
            )
            lines[0] += f": {count}, the others {entries.unlisted}"
        for number, mode in enumerate(self._modes()):
            spans = [f"{at[0]} to {at[-1]}" for at in (mode["axis"], mode["labels"]) if at]
            if parts := list(filter(None, [mode["name"], *spans])):
                lines.append(f"  mode {number}: {'; '.join(parts)}")
        return "\n".join(lines + [f"  note: {note}" for note in self.notes])

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Write `.npz`, `.mat`, a long table as `.csv`, `.npy`, `.tns` or `.tns.gz`.

        It warns of what the format cannot hold. Without `overwrite` it replaces only data, and
        never the file that was read.

        >>> Dataset(np.ones((2, 3, 4))).save("data.mat")
        """
        for note in (self._to_list() or self._to_core()).save(path, self._source, overwrite):
            warnings.warn(note, stacklevel=2)
        if self._preprocessing is not None:
            lost = "the file holds the preprocessed values, but not their offsets and scales"
            warnings.warn(lost, stacklevel=2)
