"""`polyad.select_rank`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import ArrayLike

from polyad import _core, _plot
from polyad._dask import source
from polyad._modes import listing
from polyad._settings import for_rust
from polyad._tables import untabled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Evidence(NamedTuple):
    """What the fits of one rank show."""

    rank: int
    held_out_error: float
    core_consistency: float | None
    split_half: float | None
    diverging: bool
    core_consistency_nway: float | None


@dataclass(frozen=True, repr=False)
class RankSelection:
    """A recommended rank, the reason, the evidence for each rank, and a close second, if any."""

    rank: int
    reason: str
    evidence: list[Evidence]
    warnings: list[str]
    _found: dict[str, Any] = field(compare=False)
    _text: str
    runner_up: int | None = None
    split_mode: int | None = 0

    def __repr__(self) -> str:
        return "\n".join([self._text, *(f"warning: {text}" for text in self.warnings)])

    def plot(self) -> Figure:
        """The evidence against the rank, with the recommended one shaded."""
        return _plot.evidence(self.evidence, self.rank)

    def to_pandas(self) -> Any:
        """The evidence, with a row for each rank."""
        import pandas

        return pandas.DataFrame(self.evidence).set_index("rank")


def select_rank(x: ArrayLike, max_rank: int, **fit_options: Any) -> RankSelection:
    """Grow a model up to `max_rank`, and recommend a rank. The options are those of `fit`."""
    x, weights = untabled(x), fit_options.pop("weights", None)
    progress = fit_options.pop("progress", None)
    settings = for_rust({**fit_options, "rank": max_rank})
    if entries := listing(x, weights):
        found, text = _core.select_rank_sparse(entries, settings, progress)
    else:
        found, text = _core.select_rank(source(x, weights), settings, progress)
    evidence = [Evidence(**row) for row in found["evidence"]]
    return RankSelection(
        found["rank"],
        found["reason"],
        evidence,
        found["warnings"],
        found,
        text,
        found["runner_up"],
        found["split_mode"],
    )
