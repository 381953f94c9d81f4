"""Noise laws: densities, samples, estimates and Fisher information.

A law describes one real part of complex noise. A symmetric law can be the `loss` of a fit, which
then estimates the scale unless one was given.

>>> from polyad.noise import Stable
>>> round(Stable(1.5).fisher_information(), 3)
0.428
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._arrays import Array, numbers

__all__ = ["Cauchy", "Gaussian", "Laplace", "Law", "Stable", "StudentT"]

_Self = TypeVar("_Self", bound="Law")


def _reals(values: ArrayLike, name: str) -> Array:
    array = numbers(values, name)
    if array.dtype.kind == "c":
        raise ValueError(f"{name} is complex, but a law describes one real part")
    return array.astype(float, copy=False)


def _at(function: Callable[[Array], Array], points: ArrayLike) -> Any:
    array = _reals(points, "x")
    return function(array.ravel()).reshape(array.shape)[()]


class Law:
    """What all laws share. Without a `scale`, it is 1."""

    _family: ClassVar[str]
    _shape: ClassVar[tuple[str, ...]] = ()

    def __init__(self, scale: float | None = None, loc: float = 0.0) -> None:
        self._has_scale = scale is not None
        self.scale = 1.0 if scale is None else float(scale)
        self.loc = float(loc)
        self._checked()

    def __repr__(self) -> str:
        names = (*self._shape, "scale", "loc")
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in names)})"

    def _checked(self, isotropic: bool = False) -> _core.NoiseLaw:
        family = {"family": self._family, **{name: getattr(self, name) for name in self._shape}}
        return _core.NoiseLaw(family, self.scale, self.loc).isotropic(isotropic)

    def _as_loss(self) -> tuple[_core.NoiseLaw, bool]:
        return self._checked(), self._has_scale

    def pdf(self, x: ArrayLike) -> Any:
        """The density at `x`."""
        return _at(self._checked().pdf, x)

    def cdf(self, x: ArrayLike) -> Any:
        """The probability below `x`."""
        return _at(self._checked().cdf, x)

    def characteristic_function(self, t: ArrayLike) -> Any:
        """The mean of `exp(1j * t * x)`."""
        return _at(self._checked().characteristic_function, t)

    def sample(
        self,
        shape: int | Sequence[int],
        seed: int = 0,
        *,
        complex: bool = False,
        isotropic: bool = False,
    ) -> Array:
        """Seeded noise: real, `complex` with independent parts, or complex and `isotropic`."""
        out = np.zeros(shape, np.complex128 if complex or isotropic else np.float64)
        self._checked(isotropic).fill(out.reshape(-1), seed)
        return out

    def fisher_information(self, *, isotropic: bool = False) -> float:
        """The information about the location of one real part."""
        return self._checked(isotropic).fisher_information()

    @classmethod
    def fit(cls: type[_Self], sample: ArrayLike) -> _Self:
        """The law of this family that fits `sample` best."""
        family = {"family": cls._family, **dict.fromkeys(cls._shape, 1.0)}
        found = _core.NoiseLaw.fit(family, _reals(sample, "sample").ravel())
        return cls(**{name: found[name] for name in (*cls._shape, "scale", "loc")})


class Gaussian(Law):
    """The Gaussian law. The scale is the standard deviation."""

    _family = "gaussian"


class Laplace(Law):
    """The Laplace law. The scale is the mean absolute deviation."""

    _family = "laplace"


class Cauchy(Law):
    """The Cauchy law. The scale is the median absolute deviation."""

    _family = "cauchy"


class StudentT(Law):
    """Student's t law with `df` degrees of freedom."""

    _family = "student"
    _shape = ("df",)

    def __init__(self, df: float, scale: float | None = None, loc: float = 0.0) -> None:
        self.df = float(df)
        super().__init__(scale, loc)


class Stable(Law):
    """The alpha-stable law in the S1 form, as in SciPy. `dispersion` is `scale ** alpha`."""

    _family = "stable"
    _shape = ("alpha", "beta")

    def __init__(
        self,
        alpha: float,
        beta: float = 0.0,
        scale: float | None = None,
        loc: float = 0.0,
        *,
        dispersion: float | None = None,
    ) -> None:
        if dispersion is not None:
            if scale is not None:
                raise ValueError("give either scale or dispersion, not both")
            scale = _core.scale_of_dispersion(alpha, dispersion)
        self.alpha, self.beta = float(alpha), float(beta)
        super().__init__(scale, loc)

    @property
    def dispersion(self) -> float:
        return float(self.scale**self.alpha)
