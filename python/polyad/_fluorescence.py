"""Preparing fluorescence, and what is reported of it."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._arrays import Array
from polyad._data import read
from polyad._dataset import Dataset, Path

if TYPE_CHECKING:
    from polyad._result import Fit

Range = tuple[float | None, float | None]
Widths = float | tuple[float, float]
Correction = Path | tuple[ArrayLike, ArrayLike]


def _range(ends: Range | None, name: str) -> tuple[float, float] | None:
    if ends is None:
        return None
    if np.shape(np.array(ends, object)) != (2,):
        raise ValueError(f"{name} takes the lowest wavelength to keep and the highest, or None")
    low, high = ends
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)


def _widths(widths: Widths | None) -> list[float]:
    return [] if widths is None else [float(width) for width in np.ravel(widths)]


def _dataset(given: Dataset | Path, name: str, reading: dict[str, Any]) -> Dataset:
    if isinstance(given, str | os.PathLike):
        if name == "blank":
            return Dataset._from_core(_core.read_blanks(given, reading), None)
        return read(given, **reading)
    if not isinstance(given, Dataset):
        raise ValueError(f"{name} must be a path, or a polyad.Dataset with its wavelengths as axes")
    if given._preprocessing is not None:
        raise ValueError(
            f"{name} is centred or scaled, and so no longer as measured; call preprocess last"
        )
    return given


def _correction(given: Correction | None, reading: dict[str, Any]) -> dict[str, Any] | None:
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        return _core.read_correction(given, reading)
    if len(given) != 2:
        raise ValueError("a correction is a path, or a pair of wavelengths and their factors")
    wavelengths, factors = (np.asarray(part, float).ravel().tolist() for part in given)
    return {"wavelengths": wavelengths, "factors": factors}


def clean_fluorescence(
    data: Dataset | Path,
    *,
    emission_in: Literal["rows", "columns"] | None = None,
    saturation: float | None = None,
    emission: Range | None = None,
    excitation: Range | None = None,
    emission_correction: Correction | None = None,
    excitation_correction: Correction | None = None,
    blank: Dataset | Path | None = None,
    batches: Mapping[str, str] | Path | None = None,
    align: bool = False,
    absorbance: Dataset | Path | None = None,
    path_length: float | None = None,
    raman_units: bool = False,
    dilution: float | Mapping[str, float] | None = None,
    rayleigh: Widths | None = None,
    raman: Widths | None = None,
    mask_outside: bool = False,
    interpolate: bool = False,
    normalize: bool = False,
    encoding: str | None = None,
) -> Dataset:
    """Prepare excitation-emission matrices for a fit. Wavelengths are in nm.

    The steps that are asked for run in this order: mask values from `saturation` up; crop to
    `emission` and `excitation`; multiply by the `emission_correction` and `excitation_correction`
    (a file, or wavelengths and factors); subtract the `blank`, or the one that `batches` names for
    each sample; correct the inner-filter effect from `absorbance` scans of `path_length` cm;
    convert to `raman_units`; multiply by the `dilution` of all samples or of each; mask this far on
    each side of the `rayleigh` and `raman` scatter (one width, or one for each order) and, with
    `mask_outside`, all beyond the two Rayleigh lines; `interpolate` across the scatter;
    `normalize` the samples, which `fit` undoes in the scores.

    `batches` may be a sample log, with dilutions too. `emission_in` says where a sample has its
    emission, if neither names nor the signal tell. `encoding` is that of the files.

    >>> data = Dataset(np.ones((2, 2)), axes=[[305, 400], [280, 300]])
    >>> clean_fluorescence(data, rayleigh=10).values[0].tolist()
    [1.0, nan]
    """
    reading = {"align": bool(align), "encoding": encoding}
    if isinstance(batches, str | os.PathLike):
        log = _core.read_batches(batches, reading)
    else:
        pairs = dict({} if batches is None else batches).items()
        log = [{"sample": str(sample), "blank": str(name)} for sample, name in pairs]
    usual = None
    if isinstance(dilution, Mapping):
        log += [{"sample": str(name), "dilution": float(own)} for name, own in dilution.items()]
    elif dilution is not None:
        usual = float(dilution)
    settings = {
        "saturation": None if saturation is None else float(saturation),
        "emission": _range(emission, "emission"),
        "excitation": _range(excitation, "excitation"),
        "emission_in": emission_in,
        "emission_correction": _correction(emission_correction, reading),
        "excitation_correction": _correction(excitation_correction, reading),
        "dilution": usual,
        "interpolate": bool(interpolate),
        "batches": log,
        "align": bool(align),
        "path_length": None if path_length is None else float(path_length),
        "raman_units": bool(raman_units),
        "rayleigh": _widths(rayleigh),
        "raman": _widths(raman),
        "mask_outside": bool(mask_outside),
        "normalize": bool(normalize),
    }
    data = _dataset(data, "data", reading)
    blanks = None if blank is None else _dataset(blank, "blank", reading)._to_core()
    scans = (
        absorbance
        if absorbance is None or isinstance(absorbance, str | os.PathLike)
        else _dataset(absorbance, "absorbance", reading)._to_core()
    )
    return Dataset._from_core(data._to_core().clean(settings, blanks, scans, reading), data._source)


def fluorescence_indices(
    data: Dataset | Path, *, emission_in: Literal["rows", "columns"] | None = None
) -> dict[str, Array]:
    """The standard indices and Coble's peaks of each sample, as columns for `pandas.DataFrame`.

    They are `sample`, `fi`, `fi_2001`, `bix`, `freshness`, `hix`, `hix_ohno`, `b`, `t`, `a`, `m`
    and `c`. One whose wavelengths were not measured is NaN, with a warning.

    >>> data = Dataset(np.ones((2, 2)), axes=[[300, 550], [250, 400]], names=["em", "ex"])
    >>> fluorescence_indices(data)["bix"].tolist()
    [1.0]
    """
    table = Dataset._from_core(_dataset(data, "data", {})._to_core().indices(emission_in), None)
    if np.isnan(table.values).any():
        warnings.warn(table.notes[-1], stacklevel=2)
    samples, names = table.labels
    return {"sample": np.array(samples), **dict(zip(names or [], table.values.T, strict=True))}


def fmax(fit: Fit) -> Array:
    """Samples × components: the fluorescence of each at its peak, in the units of the data.

    >>> import polyad
    >>> fmax(polyad.fit(np.full((2, 3, 3), 5.0), 1)).round(6).tolist()
    [[5.0], [5.0]]
    """
    return _core.fmax(fit._fitted)


def save_openfluor(
    fit: Fit, path: Path, data: Dataset | None = None, *, overwrite: bool = False
) -> None:
    """Write a fit's spectra for the OpenFluor database.

    `data` gives the wavelengths, where the fit was of a bare array.

    >>> import polyad
    >>> data = Dataset(np.ones((5, 2, 2)), axes=[None, [400, 405], [300, 305]])
    >>> save_openfluor(polyad.fit(data.values, 1), "spectra.txt", data)
    """
    _core.save_openfluor(fit._fitted, path, None if data is None else data._modes(), overwrite)
