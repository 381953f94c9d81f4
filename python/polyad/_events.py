"""Tables of events, in pandas or in Dask's partitions, as sparse tensors."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from polyad import _core
from polyad._arrays import Array
from polyad._graph import Asked
from polyad._sparse import Sparse, Unlisted


def is_partitioned(x: Any) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(x, frames.DataFrame)


def sorted_slabs(keys: Any) -> Any:
    """The labels that occur, sorted, so that the order of the rows has no effect."""
    import pandas

    slabs = pandas.Index(keys).unique()
    if slabs.hasnans:
        raise ValueError(f"{slabs.name or 'the index'} is empty in some rows of the table")
    return slabs.take(np.argsort(slabs.factorize(sort=True)[0]))


def _partition(
    frame: Any, slabs: dict[Hashable, Any], values: Hashable | None, unlisted: Unlisted
) -> Sparse:
    def place(row: int) -> str:
        return "the row at " + ", ".join(str(frame[name].iloc[row]) for name in slabs)

    coords = np.transpose([own.get_indexer(frame[name]) for name, own in slabs.items()])
    numbers = None if values is None else frame[values].to_numpy(float, na_value=np.nan)
    return Sparse(coords, numbers, [len(own) for own in slabs.values()], unlisted, _place=place)


def _answer(request: bytes, part: Sparse) -> bytes:
    return part._list.answer(request)


def _combine(request: bytes, answers: list[bytes]) -> bytes:
    return _core.List.combine(answers)


class Partitions(Asked):
    """A table of events that stays on Dask's workers, sorted once for all passes."""

    example = np.empty(0)
    weighted = False

    def __init__(
        self,
        table: Any,
        modes: Sequence[Hashable],
        values: Hashable | None,
        unlisted: Unlisted | None,
    ) -> None:
        from dask.base import compute, persist
        from dask.delayed import delayed

        table = table[[*modes] if values is None else [*modes, values]]
        found = compute(*(table[name].drop_duplicates() for name in modes))
        self.slabs = dict(zip(modes, map(sorted_slabs, found), strict=True))
        self.shape = tuple(len(own) for own in self.slabs.values())
        if unlisted is None and values is not None:
            first: Array = table[values].head(10_000, -1).to_numpy(float, na_value=np.nan)
            unlisted = _core.List.form_of_table(self.shape, str(values), first, True) or "missing"
        self.unlisted: Unlisted = unlisted or "zero"
        # Repeated rows must meet, so that they add up before any is squared.
        frames = table.shuffle(on=list(modes), ignore_index=True).to_delayed()
        slabs = delayed(self.slabs, traverse=False)
        parts = [delayed(_partition)(own, slabs, values, self.unlisted) for own in frames]
        self._collections = list(persist(*parts))

    def _graph(self, request: bytes) -> Any:
        from dask.task_spec import TaskRef

        return self._summed(
            request, _answer, [[TaskRef(own.key)] for own in self._collections], _combine
        )

    def _local(self) -> Sparse:
        """All the entries, in this process."""
        from dask.base import compute

        parts = compute(*self._collections)
        coords = np.concatenate([part.coords for part in parts])
        values = np.concatenate([part.values for part in parts])
        return Sparse(coords, values, self.shape, self.unlisted)
