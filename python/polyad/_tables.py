"""pandas tables as datasets, and results as tables."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from polyad import _core
from polyad._arrays import Array
from polyad._dataset import Dataset
from polyad._events import Partitions, is_partitioned, sorted_slabs
from polyad._sparse import Sparse, Unlisted, adopted

# The most entries of the array that a table may fill: 16 GB.
_MOST_ENTRIES = 2_000_000_000


def is_table(x: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(x, pandas.DataFrame | pandas.Series)


def _slabs(index: Any) -> list[tuple[Array, Any, Hashable]]:
    """For each level of an index: each row's slab, the slabs, and its name."""
    found = []
    for level in range(index.nlevels):
        keys = index.get_level_values(level)
        is_ordered = keys.dtype.kind in "fiuMm" or keys.dtype.name == "category"
        codes, slabs = keys.factorize(sort=is_ordered)
        if (codes < 0).any():
            raise ValueError(f"{keys.name or 'the index'} is empty in some rows of the table")
        found.append((codes, slabs, keys.name))
    return found


def _is_axis(slabs: Any) -> bool:
    if slabs.dtype.kind in "iu":
        # A longer number has more digits than a position keeps, and so names something.
        return bool((abs(slabs) <= 2**53).all())
    return slabs.dtype.kind == "f" and bool(np.isfinite(slabs).all())


def _dataset(values: Array | Sparse | Partitions, modes: list[tuple[Any, Hashable]]) -> Dataset:
    is_axis = [_is_axis(slabs) for slabs, _ in modes]
    return Dataset(
        values,
        [slabs if axis else None for (slabs, _), axis in zip(modes, is_axis, strict=True)],
        [None if axis else slabs for (slabs, _), axis in zip(modes, is_axis, strict=True)],
        [None if name is None else str(name) for _, name in modes],
    )


def _numbers(table: Any) -> Array:
    kinds = {kind.kind for kind in (table.dtypes if table.ndim == 2 else [table.dtype])}
    try:
        return np.asarray(table.to_numpy(complex if "c" in kinds else float, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(f"the table's values must be numbers: {error}") from None


def _texts(frame: Any) -> list[Hashable]:
    """The columns of text, dates or categories."""
    texts = frame.select_dtypes(exclude=["number", "bool"]).infer_objects()
    return list(texts.select_dtypes(exclude=["number", "bool"]))


def _meaning(unlisted: float | str) -> Unlisted:
    if unlisted in (0, "zero"):
        return "zero"
    if unlisted == "missing" or unlisted != unlisted:
        return "missing"
    raise ValueError(f'unlisted is {unlisted!r}; among events it is "zero" or "missing"')


def _events(
    frame: Any, rows: list[tuple[Array, Any, Hashable]], unlisted: float | str | None
) -> Dataset | None:
    """A long table as sparse data, if it is one of events or would be a nearly empty array."""
    if frame.shape[1] > 1 or any(kind.kind == "c" for kind in frame.dtypes):
        return None
    shape = [len(slabs) for _, slabs, _ in rows]
    values = np.ascontiguousarray(_numbers(frame)).ravel() if frame.shape[1] else None
    meaning: Unlisted | None = None
    if values is None or isinstance(unlisted, str):
        meaning = _meaning(unlisted or 0)
    elif unlisted is None:
        name, repeats = str(frame.columns[0]), frame.index.has_duplicates
        meaning = _core.List.form_of_table(shape, name, values, repeats)
        meaning = None if meaning == "missing" and repeats else meaning
    elif not _core.List.is_compact(shape, len(frame)) and not np.nan_to_num(unlisted):
        meaning = _meaning(unlisted)
    if meaning is None:
        return None
    ordered = [(sorted_slabs(slabs), name) for _, slabs, name in rows]
    places = (own.get_indexer(row[1])[row[0]] for (own, _), row in zip(ordered, rows, strict=True))
    return _dataset(Sparse(np.transpose(list(places)), values, shape, meaning), ordered)


def _partitioned(
    table: Any,
    modes: Sequence[Hashable] | None,
    values: Hashable | list[Hashable] | None,
    unlisted: float | str | None,
) -> Dataset:
    modes = _columns(table.columns, _texts(table._meta) if modes is None else modes, list)
    if values is None:
        values = [name for name in table.columns if name not in modes]
    values = _columns(table.columns, values if isinstance(values, list) else [values], list)
    if len(modes) < 2 or len(values) > 1:
        raise ValueError(
            "a partitioned table needs two or more modes and at most one column of values; "
            "name them with polyad.from_table(table, modes, values)"
        )
    meaning = None if unlisted is None else _meaning(unlisted)
    parts = Partitions(table, modes, values[0] if values else None, meaning)
    return _dataset(parts, [(slabs, name) for name, slabs in parts.slabs.items()])


def from_table(
    table: Any,
    modes: Sequence[Hashable] | None = None,
    values: Hashable | list[Hashable] | None = None,
    *,
    unlisted: float | Unlisted | None = None,
) -> Dataset:
    """A long or wide table, or a table of events, as a `Dataset`.

    Args:
        table: A `DataFrame`, a `Series` with a `MultiIndex`, or a Dask `DataFrame` of events.
        modes: The columns that say where a row belongs. By default they are the levels of a named
            index and the columns of text, dates or categories.
        values: The column of measurements, or a list of them, which makes a last mode. By default
            they are all other columns. With none, or `[]`, each row counts as one event.
        unlisted: What the combinations are that no row has. With `zero` or `missing` the data is
            sparse, and repeated rows add up. A number fills an array. By default they are zeros in
            a table of events, and otherwise missing.
    """
    if is_partitioned(table):
        return _partitioned(table, modes, values, unlisted)
    if not is_table(table):
        raise ValueError(f"a pandas DataFrame or Series is needed, not {type(table).__name__}")
    frame = table.to_frame() if table.ndim == 1 else table
    is_named = frame.index.nlevels > 1 or frame.index.name is not None
    if modes is None:
        texts = _texts(frame)
        frame = frame.set_index(texts, append=is_named) if texts else frame
    else:
        frame = frame.reset_index(drop=not is_named)
        frame = _columns(frame, [modes] if isinstance(modes, str) else modes, frame.set_index)
    if values is not None:
        frame = _columns(frame, values if isinstance(values, list) else [values], frame.get)
    rows = _slabs(frame.index)
    if len(frame) and len(rows) > 1 and (events := _events(frame, rows, unlisted)):
        return events
    if isinstance(unlisted, str) or unlisted is None:
        unlisted = np.nan if unlisted is None or _meaning(unlisted) == "missing" else 0
    columns = _slabs(frame.columns) if frame.shape[1] > 1 else []
    if frame.empty or frame.columns.has_duplicates:
        raise ValueError("the table needs rows, and columns of numbers with different names")
    if frame.index.has_duplicates:
        raise ValueError(
            f"several rows are at {frame.index[frame.index.duplicated()][0]}; "
            "name the columns of all modes with polyad.from_table(table, modes), "
            'or give unlisted="zero" if the rows are events that add up'
        )
    shape = [len(slabs) for _, slabs, _ in rows + columns]
    if np.prod(shape, dtype=float) > _MOST_ENTRIES:
        raise ValueError(f"the table would fill an array of shape {shape}; check its modes")
    numbers = _numbers(frame)
    filled = np.full(shape, unlisted, numbers.dtype)
    places = [codes[:, None] for codes, _, _ in rows] + [codes for codes, _, _ in columns]
    filled[tuple(places)] = numbers
    return _dataset(filled, [(slabs, name) for _, slabs, name in rows + columns])


def _columns(frame: Any, names: Sequence[Hashable], take: Any) -> Any:
    if lacking := [name for name in names if name not in frame]:
        raise ValueError(f"the table has no column {lacking[0]!r}; it has {list(frame)[:20]}")
    return take(list(names))


def untabled(x: Any) -> Any:
    """A table as a `Dataset`, and another library's sparse array as a `Sparse`. A plain matrix
    keeps its order, and anything else stays as it is."""
    if type(x) is np.ndarray:
        return x
    if not is_table(x):
        return from_table(x) if is_partitioned(x) else adopted(x)
    indexes = x.axes
    kinds = x.infer_objects().dtypes if x.ndim == 2 else [x.dtype]
    if any(index.nlevels > 1 for index in indexes) or any(k.kind not in "fciub" for k in kinds):
        return from_table(x)
    data = _dataset(_numbers(x), [(index, index.name) for index in indexes])
    for mode, index in enumerate(indexes):
        if index.name is None and index.equals(sys.modules["pandas"].RangeIndex(len(index))):
            data.axes[mode] = None
    return data


def slab_names(mode: dict[str, Any], size: int) -> Sequence[Any]:
    """The labels of a mode's slabs, or their positions, or their numbers."""
    return list(mode["labels"] or mode["axis"] or range(size))


def slab_index(mode: dict[str, Any], size: int) -> Any:
    """The pandas index of a mode's slabs."""
    import pandas

    return pandas.Index(slab_names(mode, size), name=mode["name"])


def by_component(values: Array, mode: dict[str, Any]) -> Any:
    """A table with a row for each slab of `mode` and a column for each component."""
    import pandas

    columns = pandas.RangeIndex(values.shape[1], name="component")
    return pandas.DataFrame(values, slab_index(mode, len(values)), columns)
