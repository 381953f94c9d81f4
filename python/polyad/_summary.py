"""What a fit found of its noise, and how its search went."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from polyad._arrays import Array


class Growth(NamedTuple):
    """Where the model is `m`, the squared scale is `baseline**2 + shot*|m| + (relative*m)**2`."""

    baseline: float
    shot: float
    relative: float


@dataclass(frozen=True)
class Noise:
    """The noise in a fit's residuals.

    `law` is `gaussian`, `contaminated` (Gaussian with outliers), `laplace`, `cauchy`, `student`,
    `uneven` (the residuals are misfit, not noise) or `none`. `scale` is that of a typical entry.
    `growth` tells how it grows with the model, and `levels` holds, for each mode whose slabs
    differ, the factor by which each slab's is larger. `effective_scale` is the standard deviation
    of the Gaussian noise under which least squares would be as accurate as this fit.
    """

    law: str
    scale: float
    degrees_of_freedom: float | None
    alpha: float | None
    isotropic: bool
    effective_scale: float
    growth: Growth | None
    levels: dict[int, Array] = field(compare=False)
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


class Attempt(NamedTuple):
    """One candidate. `cost` and `to_beat` are root mean penalties under one noise model."""

    start: str
    iterations: int
    passes: int
    seconds: float
    law: str | None
    cost: float | None
    to_beat: float | None
    fate: str


@dataclass(frozen=True)
class Trace:
    """The candidates of a search in order, and why no more were tried."""

    attempts: list[Attempt]
    ending: str
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text


def noise_of(found: dict[str, Any], text: str) -> Noise:
    converted: dict[str, Any] = {
        "growth": found["growth"] and Growth(**found["growth"]),
        "levels": {mode: np.array(slabs) for mode, slabs in enumerate(found["levels"]) if slabs},
    }
    return Noise(**found | converted, _text=text)


def trace_of(found: dict[str, Any], text: str) -> Trace:
    return Trace([Attempt(**attempt) for attempt in found["attempts"]], found["ending"], text)


class Outliers(NamedTuple):
    """Entries far from the model, largest first: an index in each row, and data minus model."""

    indices: Array
    residuals: Array


class Summarised:
    """What the result of any model tells of its data and of its fit."""

    _fitted: Any

    @property
    def factors(self) -> list[Array]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join([str(self._fitted), *(f"  warning: {text}" for text in self.warnings)])

    def _unless(self, raised: BaseException | None) -> Self:
        """This fit, or else the exception that ended it, with the fit as its attribute."""
        if raised is not None:
            vars(raised)["fit"] = self
            raise raised
        return self

    @cached_property
    def _summary(self) -> dict[str, Any]:
        return dict(self._fitted.summary())

    @property
    def names(self) -> list[str | None]:
        """The name of each mode, where the data had one."""
        return [mode["name"] for mode in self._fitted.modes()]

    @property
    def axes(self) -> list[Array | None]:
        """The positions of each mode's slabs, where the data had them."""
        return [mode["axis"] and np.array(mode["axis"]) for mode in self._fitted.modes()]

    @property
    def labels(self) -> list[list[str] | None]:
        """The names of each mode's slabs, where the data had them."""
        return [mode["labels"] for mode in self._fitted.modes()]

    @property
    def converged(self) -> bool:
        return bool(self._summary["converged"])

    @property
    def stop_reason(self) -> str:
        """`converged`, `stalled`, `max_iter`, `time_limit` or `cancelled`."""
        return str(self._summary["stop_reason"])

    @property
    def iterations(self) -> int:
        """Iterations on the data of the start that won."""
        return int(self._summary["iterations"])

    @property
    def history(self) -> Array:
        """The root mean penalty after each iteration: the RMS residual for least squares."""
        return np.array(self._summary["history"])

    @property
    def relative_error(self) -> float:
        """`norm(x - model) / norm(x)` over the observed entries, outliers included."""
        return float(self._summary["relative_error"])

    @property
    def loss(self) -> str:
        """The loss that was asked for, or `poisson` where `auto` chose that."""
        return str(self._summary["loss"])

    @property
    def passes(self) -> int:
        """How often all the data was read."""
        return int(self._summary["passes"])

    @property
    def noise(self) -> Noise:
        """What `auto` found, or what a named loss assumes."""
        return noise_of(self._summary["noise"], self._fitted.describe_noise())

    @property
    def trace(self) -> Trace:
        """What the search tried, what it cost, and why the winner won. It prints as a table."""
        return trace_of(self._summary["trace"], self._fitted.describe_trace())

    @property
    def warnings(self) -> list[str]:
        """What to know before trusting the model."""
        return [warning["message"] for warning in self._summary["warnings"]]

    def outliers(self) -> Outliers:
        """The entries furthest from the model, at most 1000."""
        found = self._summary["outliers"]
        indices = np.array([entry["index"] for entry in found], int).reshape(-1, len(self.names))
        residuals = np.array([complex(*entry["residual"]) for entry in found], complex)
        return Outliers(indices, residuals if np.iscomplexobj(self.factors[0]) else residuals.real)
