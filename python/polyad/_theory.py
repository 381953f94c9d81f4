"""Bounds, uniqueness, and comparing models."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._arrays import Array, factor_list, in_one_field, numbers
from polyad.noise import Law


class Bound(NamedTuple):
    """The least expected squared error: of the whole tensor, and of each entry of each factor."""

    tensor_mse: float
    factor_variances: list[Array]


class KRank(int):
    """A k-rank. If it is not `exact`, the truth lies from this number to `at_most`."""

    at_most: int

    def __new__(cls, at_least: int, at_most: int | None = None) -> KRank:
        self = super().__new__(cls, at_least)
        self.at_most = at_least if at_most is None else at_most
        return self

    @property
    def exact(self) -> bool:
        return self == self.at_most


@dataclass(frozen=True)
class Uniqueness:
    """`unique`, `not unique` or `not established`, and why. It is true only if unique."""

    verdict: str
    reason: str
    k_ranks: list[KRank]

    def __bool__(self) -> bool:
        return self.verdict == "unique"

    def __str__(self) -> str:
        return f"{self.verdict}: {self.reason}"


class Matching(NamedTuple):
    """For each reference component its partner and their congruence; for each mode the RMSE."""

    order: Array
    congruence: Array
    rmse: Array


def as_model(model: Any, name: str) -> _core.Fitted:
    return _core.model(factor_list(model, name))


def _matrices(matrices: Iterable[ArrayLike]) -> list[Array]:
    found = in_one_field(matrices, "a matrix")
    if any(matrix.ndim != 2 for matrix in found):
        raise ValueError(f"matrices are needed, but the shapes are {[m.shape for m in found]}")
    return found


def _uniqueness(found: dict[str, Any]) -> Uniqueness:
    return Uniqueness(found["verdict"], found["reason"], [KRank(**k) for k in found["k_ranks"]])


def crb(factors: Any, law: Law, *, isotropic: bool = False, growing: int | None = None) -> Bound:
    """The Cramér-Rao bound of a fit, or of a list of factors, under independent noise.

    Order is taken as known. Scale is pinned by keeping each column's norm and phase in all modes
    but the first, which carries the weights. With `growing`, the result is the limit as that mode
    grows: it carries the weights, the other modes' variances are times its length, and
    `tensor_mse` is for each of its slabs.
    """
    if not isinstance(law, Law):
        raise ValueError(f"law is {law!r}; it must be a polyad.noise law")
    return Bound(*_core.crb(as_model(factors, "factors"), law._checked(isotropic), growing))


def k_rank(matrix: ArrayLike) -> KRank:
    """The largest k such that any k columns are independent; a bound, after a second's search.

    >>> k_rank([[1, 0, 1], [0, 1, 1]])
    2
    """
    found = KRank(**_core.k_rank(_matrices([matrix])))
    if not found.exact:
        message = f"the k-rank is too costly to find; it is from {found} to {found.at_most}"
        warnings.warn(message, stacklevel=2)
    return found


def khatri_rao(matrices: Iterable[ArrayLike]) -> Array:
    """The column-wise Kronecker product. The last matrix's row index runs fastest."""
    return _core.khatri_rao(_matrices(matrices))


def khatri_rao_k_rank(k_ranks: Sequence[int], columns: int) -> int:
    """A lower bound on the k-rank of the Khatri-Rao product of matrices with these k-ranks."""
    return _core.khatri_rao_k_rank(list(k_ranks), columns)


def unfold(x: ArrayLike, mode: int) -> Array:
    """The matrix whose rows are the slabs of `mode`; the other modes keep their order."""
    return _core.unfold(numbers(x, "x"), mode)


def uniqueness(factors: Any) -> Uniqueness:
    """Whether a fit, or a list of factors, is the only model of its rank for its tensor."""
    return _uniqueness(_core.uniqueness(as_model(factors, "factors")))


def generic_uniqueness(shape: Sequence[int], rank: int) -> Uniqueness:
    """Whether almost every model of this shape and rank is unique."""
    return _uniqueness(_core.generic_uniqueness(list(shape), rank))


def match(model: Any, reference: Any) -> Matching:
    """Pair the components of two models, whatever their order and scale."""
    found = _core.match_models(as_model(model, "model"), as_model(reference, "reference"))
    return Matching(*(np.array(found[name]) for name in Matching._fields))
