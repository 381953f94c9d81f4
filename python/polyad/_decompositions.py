"""`polyad.parafac2`, `polyad.tucker` and their results."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core, _plot
from polyad._arrays import Array, with_gaps
from polyad._dask import source
from polyad._data import read
from polyad._dataset import Path
from polyad._modes import context_of
from polyad._summary import Summarised
from polyad._tables import untabled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Watcher = Callable[[_core.Progress], object] | bool | None


class RankEvidence(NamedTuple):
    """The error of one rank on held-out entries, and whether its components cancel each other."""

    rank: int
    held_out_error: float
    diverges: bool


class _Decomposition(Summarised, tuple[Any, ...]):
    _fitted: _core.Decomposed

    def __new__(cls, fitted: _core.Decomposed) -> Self:
        self = super().__new__(cls, fitted.arrays())
        self._fitted = fitted
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._fitted.to_bytes(),)

    def _repr_html_(self) -> str:
        return self._fitted.fragment()

    @property
    def factors(self) -> list[Array]:
        """One matrix a mode, with unit columns."""
        return list(self[1])

    def report(self, path: Path, *, overwrite: bool = False) -> None:
        """Write one offline HTML page. Without `overwrite` it replaces only a page."""
        self._fitted.report(path, overwrite)

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Write a `.npz` that `polyad.load` opens. Without `overwrite` it replaces only a model."""
        self._fitted.save(path, overwrite)


class TuckerFit(_Decomposition):
    """A Tucker model. It unpacks as `core, factors`, so TensorLy's functions accept it."""

    @property
    def core(self) -> Array:
        """In every mode, its slabs are orthogonal and ordered by size."""
        return np.asarray(self[0])

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(self.core.shape)

    def to_tensor(self) -> Array:
        """The full tensor of the model."""
        return np.asarray(self._fitted.compose())

    def plot(self, components: int = 5) -> Figure:
        """The first so many loadings of each mode, on its axis or labels."""
        return _plot.loadings(self._fitted.modes(), [own[:, :components] for own in self.factors])


class Parafac2Fit(_Decomposition):
    """A PARAFAC2 model. It unpacks as TensorLy's `weights, factors, projections`.

    `factors` holds the runs' amounts, the shapes that the projections turn into profiles, and the
    spectra.
    """

    @property
    def weights(self) -> Array:
        """The size of each component, largest first."""
        return np.asarray(self[0])

    @property
    def projections(self) -> list[Array]:
        """Orthonormal columns for each slice."""
        return list(self[2])

    @property
    def rank(self) -> int:
        return len(self.weights)

    @property
    def profiles(self) -> list[Array]:
        """Each run's own profiles at their size: run `k` is about `profiles[k] @ factors[2].T`."""
        return self._fitted.profiles()

    @property
    def areas(self) -> Array:
        """For each run and component, the sum of all its values there."""
        return self._fitted.areas()

    @property
    def rank_evidence(self) -> list[RankEvidence]:
        """The ranks that were tried, if the fit chose its own."""
        return [RankEvidence(**found) for found in self._fitted.rank_evidence()]

    def to_slices(self) -> list[Array]:
        """The model of each slice."""
        return list(self._fitted.compose())

    def plot(self) -> Figure:
        """The peak areas, the runs' profiles and the spectra."""
        return _plot.runs(self._fitted.modes(), self.areas, self.profiles, self.factors[2])

    def project(self, slices: Any) -> Parafac2Fit:
        """The model of new runs with these spectra and shapes, and their own amounts and areas."""
        return Parafac2Fit(self._fitted.project(*_slices(slices)))


def opened(fitted: _core.Decomposed) -> TuckerFit | Parafac2Fit:
    return TuckerFit(fitted) if fitted.is_tucker() else Parafac2Fit(fitted)


def _unpickle(content: bytes) -> TuckerFit | Parafac2Fit:
    return opened(_core.Decomposed.from_bytes(content))


def _slices(given: Any) -> tuple[Array | list[Array], dict[str, Any]]:
    if isinstance(given, str | os.PathLike):
        given = read(given, unequal=True)
    given = untabled(given)
    if isinstance(given, list | tuple):
        return [with_gaps(own, f"slice {k}") for k, own in enumerate(given)], context_of(given)
    return with_gaps(given, "slices"), context_of(given)


def parafac2(
    slices: Any,
    rank: int | None = None,
    *,
    loss: str = "auto",
    nonneg: bool = False,
    seed: int = 0,
    max_iter: int | None = None,
    tol: float | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    progress: Watcher = None,
) -> Parafac2Fit:
    """Fit a PARAFAC2 model, in which each slice has its own profiles along its rows.

    Args:
        slices: A list of matrices of one width, a three-way array or `Dataset` with the slices
            first, or the path of a folder of them. NaN or a mask means missing.
        rank: The number of components. By default it is chosen on held-out entries.
        loss: `auto` finds the noise itself. Or `l2`, `huber`, `cauchy` or `student`.
        nonneg: Make the amounts and the spectra nonnegative.

    The other arguments are those of `polyad.fit`.

    >>> import polyad
    >>> peak = lambda at, rows: np.exp(-((np.arange(rows) - at) ** 2) / 8)
    >>> runs = [np.outer(peak(12, 30), [1, 2]), 2 * np.outer(peak(15, 34), [1, 2])]
    >>> polyad.parafac2(runs, 1).areas.round(2).ravel()
    array([15.04, 30.08])
    """
    data, context = _slices(slices)
    limits = {"max_iter": max_iter, "tol": tol, "time_limit": time_limit, "threads": threads}
    settings = {"loss": loss, "nonneg": nonneg, "seed": seed, **limits}
    fitted, raised = _core.parafac2(data, rank, settings, context, progress)
    return Parafac2Fit(fitted)._unless(raised)


def tucker(
    x: ArrayLike,
    ranks: Sequence[int] | None = None,
    *,
    error: float | None = None,
    loss: str = "auto",
    weights: ArrayLike | None = None,
    seed: int = 0,
    max_iter: int | None = None,
    tol: float | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    progress: Watcher = None,
) -> TuckerFit:
    """Fit a Tucker model: a small core, times orthonormal columns in each mode.

    Args:
        x: Any data that `polyad.fit` takes.
        ranks: The rank of each mode.
        error: In place of `ranks`, the relative error that a least-squares model must stay within.
        loss: `auto` finds the noise itself. Or `l2`, `huber`, `cauchy` or `student`.

    The other arguments are those of `polyad.fit`.

    >>> import polyad
    >>> core, factors = polyad.tucker(np.ones((4, 9, 16)), (1, 1, 1))
    >>> core.round(6).ravel()
    array([24.])
    """
    if (ranks is None) == (error is None) or (ranks is not None and np.ndim(ranks) != 1):
        raise ValueError("give either ranks, one for each mode, or error")
    limits = {"max_iter": max_iter, "tol": tol, "time_limit": time_limit, "threads": threads}
    settings = {"loss": loss, "seed": seed, **limits}
    x, listed = untabled(x), [] if ranks is None else list(ranks)
    found = _core.tucker(source(x, weights), listed, error, settings, context_of(x), progress)
    return TuckerFit(found[0])._unless(found[1])
