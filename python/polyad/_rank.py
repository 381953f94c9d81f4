"""`polyad.select_rank`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from polyad import _core
from polyad._dask import source
from polyad._settings import for_rust


class Evidence(NamedTuple):
    """What the fits of one rank show."""

    rank: int
    held_out_error: float
    core_consistency: float | None
    split_half: float | None
    diverging: bool


@dataclass(frozen=True, repr=False)
class RankSelection:
    """A recommended rank, the reason, and the evidence for each rank."""

    rank: int
    reason: str
    evidence: list[Evidence]
    warnings: list[str]
    _found: dict[str, Any] = field(compare=False)
    _text: str

    def __repr__(self) -> str:
        return "\n".join([self._text, *(f"warning: {text}" for text in self.warnings)])


def select_rank(x: ArrayLike, max_rank: int, **fit_options: Any) -> RankSelection:
    """Fit every rank up to `max_rank` and recommend one. The options are those of `fit`."""
    data = source(x, fit_options.pop("weights", None))
    progress = fit_options.pop("progress", None)
    found, text = _core.select_rank(data, for_rust({**fit_options, "rank": max_rank}), progress)
    evidence = [Evidence(**row) for row in found["evidence"]]
    return RankSelection(found["rank"], found["reason"], evidence, found["warnings"], found, text)
