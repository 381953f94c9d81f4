"""`polyad.split_half` and `polyad.compare_starts`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core, _plot
from polyad._arrays import Array, plain
from polyad._dask import source
from polyad._dataset import Dataset
from polyad._fitting import fit
from polyad._modes import context_of, listing, mode_number
from polyad._result import Fit
from polyad._settings import for_rust
from polyad._tables import slab_names, untabled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Part(NamedTuple):
    """The fit of some `slabs`. Its factors have the order and the signs of the whole model."""

    name: str
    slabs: list[int]
    factors: list[Array]


@dataclass(frozen=True, repr=False, eq=False)
class SplitHalf:
    """A `fit` of all the data, and fits of its `parts` along `mode`.

    `congruence[pair, other mode, component]` is Tucker's congruence between the parts of each of
    the `pairs`. The model is `validated` if all of it is above 0.95.
    """

    fit: Fit
    mode: int
    parts: list[Part]
    pairs: list[tuple[int, int]]
    congruence: Array
    validated: bool
    warnings: list[str]
    _found: dict[str, Any] = field(repr=False)
    _text: str

    def __repr__(self) -> str:
        return "\n".join([self._text, *(f"warning: {text}" for text in self.warnings)])

    def plot(self) -> Figure:
        """The parts' loadings over each other: a row for each component."""
        factors = {part.name: part.factors for part in self.parts}
        return _plot.overlay(self.fit._fitted.modes(), self.mode, factors, self.congruence)

    def to_pandas(self) -> Any:
        """The congruences, with a row for each pair and mode, and a column for each component."""
        import pandas

        pairs = [f"{self.parts[a].name} | {self.parts[b].name}" for a, b in self.pairs]
        modes = [name or n for n, name in enumerate(self.fit.names) if n != self.mode]
        rows = pandas.MultiIndex.from_product([pairs, modes], names=["parts", "mode"])
        table = pandas.DataFrame(self.congruence.reshape(len(rows), -1), rows)
        return table.rename_axis(columns="component")


class Arrival(NamedTuple):
    """Where a random start ended, and its worst component's congruence with the default fit."""

    relative_error: float
    congruence: float
    converged: bool


def _whole(x: Any, rank: int, options: dict[str, Any]) -> tuple[Fit, Any, Any, dict[str, Any], Any]:
    """The fit of all of `x`, and what further fits need."""
    if listing(x):
        # The parts are fitted as full arrays, so the whole must be too.
        x = Dataset(plain(x), x.axes, x.labels, x.names) if isinstance(x, Dataset) else plain(x)
    whole, progress = fit(x, rank, **options), options.pop("progress", None)
    data = source(x, options.pop("weights", None))
    return whole, data, context_of(x), for_rust({**options, "rank": rank}), progress


def _in_order(groups: dict[Any, object], whole: Fit, mode: int) -> list[object]:
    slabs = slab_names(whole._fitted.modes()[mode], whole.shape[mode])
    named = groups | {str(name): group for name, group in groups.items()}
    if lacking := [slab for slab in slabs if slab not in named]:
        raise ValueError(f"groups lacks sample {lacking[0]!r}; give a list to go by position")
    return [named[slab] for slab in slabs]


def split_half(
    x: ArrayLike,
    rank: int,
    *,
    splits: int = 3,
    groups: Any = None,
    mode: int | str = 0,
    **fit_options: Any,
) -> SplitHalf:
    """Fit halves of the samples on their own, and compare their components.

    Args:
        x: The data, as for `fit`.
        rank: The number of components.
        splits: How often to split. The first three pair the quarters that dealing out the samples
            gives, and the others are random.
        groups: Each sample's group, such as its site. Every two groups are then compared. A
            dictionary or a pandas `Series` goes by the samples' labels.
        mode: The mode of the samples.
        fit_options: Those of `fit`.
    """
    whole, data, context, settings, progress = _whole(untabled(x), rank, fit_options)
    mode = mode_number(whole.names, mode)
    if hasattr(groups, "items"):
        groups = _in_order(dict(groups.items()), whole, mode)
    plan = (mode, splits, None if groups is None else [str(group) for group in groups])
    found, text = _core.split_half(whole._fitted, data, context, settings, plan, progress)

    def factor(columns: Any) -> Array:
        real, imaginary = np.array(columns).T
        return np.asarray(real + 1j * imaginary if np.iscomplexobj(whole.factors[0]) else real)

    parts = [Part(p["name"], p["slabs"], list(map(factor, p["columns"]))) for p in found["parts"]]
    pairs = [(one["parts"][0], one["parts"][1]) for one in found["comparisons"]]
    congruence = np.array([one["congruence"] for one in found["comparisons"]])
    return SplitHalf(
        whole, mode, parts, pairs, congruence, found["validated"], found["warnings"], found, text
    )


def compare_starts(x: ArrayLike, rank: int, starts: int = 10, **fit_options: Any) -> list[Arrival]:
    """Fit from random starts, and compare each with the default fit.

    A start with a higher error is in a local minimum, which does no harm. One with the same error
    and a low congruence shows that the components are not unique.
    """
    whole, data, context, settings, progress = _whole(untabled(x), rank, fit_options)
    found = _core.compare_starts(whole._fitted, data, context, settings, starts, progress)
    return [Arrival(**arrival) for arrival in found]
