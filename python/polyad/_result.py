"""The result of a fit."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polyad import _core
from polyad._arrays import Array

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Noise:
    """The noise in a fit's residuals.

    `law` is `gaussian`, `contaminated` (Gaussian with outliers), `laplace`, `cauchy`, `student`,
    `uneven` (it differs between slabs) or `none`. `effective_scale` is the standard deviation of
    the Gaussian noise under which least squares would be as accurate as this fit.
    """

    law: str
    scale: float
    degrees_of_freedom: float | None
    isotropic: bool
    effective_scale: float
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


class Outliers(NamedTuple):
    """Entries far from the model, largest first: an index in each row, and data minus model."""

    indices: Array
    residuals: Array


class Fit(tuple[Array, list[Array]]):
    """A fitted model. It unpacks as `weights, factors`, so TensorLy's functions accept it."""

    _fitted: _core.Fitted

    def __new__(cls, fitted: _core.Fitted) -> Fit:
        self = super().__new__(cls, fitted.arrays())
        self._fitted = fitted
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._fitted.to_bytes(),)

    def __repr__(self) -> str:
        return "\n".join([str(self._fitted), *(f"  warning: {text}" for text in self.warnings)])

    @cached_property
    def _summary(self) -> dict[str, Any]:
        return self._fitted.summary()

    @property
    def weights(self) -> Array:
        """The size of each component, largest first."""
        return self[0]

    @property
    def factors(self) -> list[Array]:
        """One matrix a mode, with unit columns."""
        return self[1]

    @property
    def rank(self) -> int:
        return len(self.weights)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor) for factor in self.factors)

    @property
    def converged(self) -> bool:
        return bool(self._summary["converged"])

    @property
    def stop_reason(self) -> str:
        """`converged`, `max_iter`, `time_limit` or `cancelled`."""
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
    def passes(self) -> int:
        """How often all the data was read."""
        return int(self._summary["passes"])

    @property
    def noise(self) -> Noise:
        """What `auto` found, or what a named loss assumes."""
        return Noise(**self._summary["noise"], _text=self._fitted.describe_noise())

    @property
    def warnings(self) -> list[str]:
        """What to know before trusting the model."""
        return [warning["message"] for warning in self._summary["warnings"]]

    def to_tensor(self) -> Array:
        """The full tensor of the model."""
        return self._fitted.to_tensor()

    def outliers(self) -> Outliers:
        """The entries furthest from the model, at most 1000."""
        found = self._summary["outliers"]
        indices = np.array([entry["index"] for entry in found], int).reshape(-1, len(self.shape))
        residuals = np.array([complex(*entry["residual"]) for entry in found], complex)
        return Outliers(indices, residuals if np.iscomplexobj(self.factors[0]) else residuals.real)

    def save(self, path: Path) -> None:
        """Write the model file, a plain `.npz` that `polyad.load` opens."""
        self._fitted.save(path)


def _unpickle(content: bytes) -> Fit:
    return Fit(_core.from_bytes(content))


def load(path: Path) -> Fit:
    """Open a saved model."""
    return Fit(_core.load(path))
