"""The result of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core, _plot
from polyad._arrays import Array
from polyad._dataset import Path
from polyad._decompositions import Parafac2Fit, TuckerFit, opened
from polyad._modes import evidence_for, in_order, listed_like, mode_number
from polyad._rank import RankSelection
from polyad._sparse import coordinates
from polyad._summary import Summarised
from polyad._tables import by_component, slab_names, untabled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from polyad._validate import SplitHalf


class StandardErrors(NamedTuple):
    """Arrays in the shapes of a fit's weights and factors."""

    weights: Array
    factors: list[Array]


class Projection(NamedTuple):
    """New samples' scores, RMS residuals and leverages, and the limits of ordinary samples."""

    scores: Array
    residuals: Array
    leverage: Array
    residual_limit: float
    leverage_limit: float


class Scan(NamedTuple):
    """A fibre of the data, as an index into it, and its size over what the model suggests."""

    where: tuple[int | slice, ...]
    gain: float


@dataclass(frozen=True)
class Diagnostics:
    """The share of the sum of squares explained; by mode, leverage and outlying slabs; scans."""

    explained: float
    leverage: list[Array]
    outlying_slabs: list[list[int]]
    faulty_scans: list[Scan]
    padded_scans: list[Scan]
    warnings: list[str]


def _scans(found: list[dict[str, Any]]) -> list[Scan]:
    return [
        Scan(tuple(slice(None) if at is None else at for at in scan["index"]), scan["gain"])
        for scan in found
    ]


class Fit(Summarised, tuple[Array, list[Array]]):
    """A fitted model. It unpacks as `weights, factors`, so TensorLy's functions accept it."""

    _fitted: _core.Fitted

    def __new__(cls, fitted: _core.Fitted) -> Fit:
        self = super().__new__(cls, fitted.arrays())
        self._fitted = fitted
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._fitted.to_bytes(),)

    def _repr_html_(self) -> str:
        return _core.fragment(self._fitted)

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

    def to_tensor(self) -> Array:
        """The full tensor of the model, with any preprocessing undone."""
        return self._fitted.to_tensor()

    def at(self, coords: ArrayLike) -> Array:
        """The model at each row of `coords`, which is entries × modes, without the full tensor."""
        return self._fitted.at(coordinates(coords, len(self.shape)))

    def to_xarray(self) -> Any:
        """An `xarray.Dataset` of `weights`, `factor_0`, `factor_1`, …, on the data's labels."""
        import xarray

        variables: dict[str, Any] = {"weights": ("component", self.weights)}
        coordinates = {}
        for number, mode in enumerate(self._fitted.modes()):
            name = mode["name"] or f"mode_{number}"
            variables[f"factor_{number}"] = ((name, "component"), self.factors[number])
            if mode["labels"] or mode["axis"]:
                coordinates[name] = mode["labels"] or mode["axis"]
        return xarray.Dataset(variables, coordinates)

    def outlying_slabs(self, mode: int = 0) -> list[int]:
        """The slabs of `mode`, such as samples, that are unlike the others; from 0."""
        return _core.outlying_slabs(self._fitted, mode)

    def diagnose(self, data: ArrayLike | None = None) -> Diagnostics:
        """What looks wrong. With the fit's `data`, single scans are checked too."""
        found = _core.diagnose(self._fitted, *evidence_for(data, self._fitted))
        return Diagnostics(
            found["explained"],
            [np.array(leverage) for leverage in found["leverage"]],
            found["outlying_slabs"],
            _scans(found["faulty_scans"]),
            _scans(found["padded_scans"]),
            [warning["message"] for warning in found["warnings"]],
        )

    @overload
    def project(
        self,
        new_x: ArrayLike,
        mode: int | str = 0,
        *,
        weights: ArrayLike | None = None,
        diagnostics: Literal[False] = False,
    ) -> Array: ...

    @overload
    def project(
        self,
        new_x: ArrayLike,
        mode: int | str = 0,
        *,
        weights: ArrayLike | None = None,
        diagnostics: Literal[True],
    ) -> Projection: ...

    def project(
        self,
        new_x: ArrayLike,
        mode: int | str = 0,
        *,
        weights: ArrayLike | None = None,
        diagnostics: bool = False,
    ) -> Array | Projection:
        """The scores of new samples along `mode`, on the scale of `factors[mode] * weights`.

        With `diagnostics` they come in a `Projection`, beside each sample's residual and leverage.
        """
        mode = mode_number(self.names, mode)
        new_x = untabled(new_x)
        is_whole = weights is None and len(getattr(new_x, "shape", ())) == len(self.shape)
        if is_whole and (entries := listed_like(new_x, self._fitted, mode)):
            found = entries.project(self._fitted, mode)
        else:
            found = _core.project(self._fitted, *in_order(new_x, weights, self._fitted, mode), mode)
        scores, (residuals, leverage, *limits) = found
        if diagnostics:
            return Projection(scores, np.array(residuals), np.array(leverage), *limits)
        return scores

    def residuals(self, data: ArrayLike) -> Array:
        """The fit's `data` minus the model, in the user's units, with NaN where it is missing."""
        (values, present), context = in_order(data, None, self._fitted)
        if values.shape != self.shape:
            raise ValueError(f"the data has shape {values.shape}, but the model has {self.shape}")
        if context["sample_scales"] is not None:
            values = (values.T * context["sample_scales"]).T
        return np.where(True if present is None else present, values - self.to_tensor(), np.nan)

    def plot(self) -> Figure:
        """The loadings of each mode, on its axis or labels."""
        return _plot.loadings(self._fitted.modes(), self.factors)

    def to_pandas(self) -> dict[str | int, Any]:
        """For each mode, by its name or else its number, a table of its loadings."""
        modes = enumerate(self._fitted.modes())
        return {mode["name"] or n: by_component(self.factors[n], mode) for n, mode in modes}

    def top(self, mode: int | str, n: int = 10) -> list[list[tuple[Any, Any]]]:
        """For each component, the `n` slabs of `mode` with the largest loadings, and those."""
        mode = mode_number(self.names, mode)
        names = slab_names(self._fitted.modes()[mode], self.shape[mode])
        return [
            [(names[at], column[at].item()) for at in slabs]
            for column, slabs in zip(self.factors[mode].T, self._fitted.top(mode, n), strict=True)
        ]

    def cp_copy(self) -> Any:
        """A copy as TensorLy's `CPTensor`, which its functions that change a model ask for."""
        from tensorly.cp_tensor import CPTensor

        return CPTensor((self.weights.copy(), [factor.copy() for factor in self.factors]))

    def report(
        self,
        path: Path,
        data: ArrayLike | None = None,
        *,
        slab: int | None = None,
        selection: RankSelection | None = None,
        validation: SplitHalf | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write one offline HTML page.

        With the fit's `data` it shows residuals, and one `slab` of the first mode (by default the
        worst fitted). With a `selection` from `select_rank` it shows the evidence for the rank,
        and with a `validation` from `split_half` the halves.
        Without `overwrite` it replaces only a page.
        """
        evidence = tuple(part and part._found for part in (selection, validation))
        given = evidence_for(data, self._fitted)
        _core.report(self._fitted, path, *given, slab, evidence, overwrite)

    def standard_errors(self) -> StandardErrors:
        """Large-sample standard errors of the weights and of every loading."""
        return StandardErrors(*self._fitted.standard_errors())

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Write a `.npz` that `polyad.load` opens, a `.mat` file, or a folder of CSV files.

        Without `overwrite` it replaces only a model.
        """
        self._fitted.save(path, overwrite)


def _unpickle(content: bytes) -> Fit:
    return Fit(_core.from_bytes(content))


def load(path: Path) -> Fit | TuckerFit | Parafac2Fit:
    """Open a saved model."""
    other = _core.Decomposed.load(path)
    return Fit(_core.load(path)) if other is None else opened(other)
