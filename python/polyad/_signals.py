"""Blind CDMA, harmonics, directions, radar, instantaneous separation and tracking."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from numpy.typing import ArrayLike

from polyad import _core
from polyad._arrays import Array, numbers, with_gaps


@dataclass(frozen=True, eq=False)
class Reception:
    """What `cdma` received. Without codes or pilots the strongest user comes first."""

    symbols: Array
    """Symbols × users, decided. Differential decoding uses up the first row."""
    codes: Array
    """Chips × users. Unknown codes have unit mean power and a real, positive first chip."""
    gains: Array
    """Antennas × users."""
    significant: Array
    """Whether each stands out from the noise."""
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Harmonics:
    """What `harmonics` found, strongest first. Each `_errors` holds standard errors."""

    frequencies: Array
    """Harmonics × modes, in cycles a sample, from -0.5 up to 0.5."""
    frequency_errors: Array
    dampings: Array
    """Harmonics × modes: the decay of the logarithm of the amplitude in one sample."""
    damping_errors: Array
    amplitudes: Array
    """Complex, at index 0 of every mode."""
    amplitude_errors: Array
    """Of the moduli."""
    significant: Array
    """Whether each stands out from the noise."""
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Directions:
    """What `directions` found, strongest first. Each `_errors` holds standard errors."""

    angles: Array
    """Degrees from broadside towards higher sensor (or column) indices, or from y towards x."""
    angle_errors: Array
    signals: Array
    """Snapshots × sources, as heard at the first sensor."""
    significant: Array
    """Whether each stands out from the noise."""
    aliases: Array
    """Sources × aliases: the other angles that fit as well. NaN fills up a shorter row."""
    warnings: list[str]
    elevations: Array | None = None
    """Unless the array is a line: degrees towards higher row indices, or towards z."""
    elevation_errors: Array | None = None
    alias_elevations: Array | None = None


@dataclass(frozen=True, eq=False)
class MimoTargets:
    """What `mimo_radar` found, strongest first. Each `_errors` holds standard errors."""

    departures: Array
    """Degrees from the transmitters' broadside."""
    departure_errors: Array
    arrivals: Array
    """Degrees from the receivers' broadside."""
    arrival_errors: Array
    amplitudes: Array
    significant: Array
    """Whether each stands out from the noise."""
    departure_aliases: Array
    """Targets × aliases: the other angles that fit as well. NaN fills up a shorter row."""
    arrival_aliases: Array
    warnings: list[str]
    dopplers: Array | None = None
    """Cycles a pulse, unless the echoes fluctuate."""
    doppler_errors: Array | None = None


@dataclass(frozen=True, eq=False)
class FmcwTargets:
    """What `fmcw_radar` found, strongest first. Each `_errors` holds standard errors."""

    ranges: Array
    """Metres."""
    range_errors: Array
    angles: Array
    """Degrees from broadside."""
    angle_errors: Array
    amplitudes: Array
    bins: Array
    """Targets × 3: the Doppler, angle and range bin of an FFT of the cube."""
    unsigned: bool
    """Whether the samples were signed 16-bit numbers stored as unsigned."""
    significant: Array
    """Whether each stands out from the noise."""
    aliases: Array
    """Targets × aliases: the other angles that fit as well. NaN fills up a shorter row."""
    warnings: list[str]
    velocities: Array | None = None
    """Metres a second away from the radar, if the chirp period was given."""
    velocity_errors: Array | None = None


@dataclass(frozen=True, eq=False)
class Unmixed:
    """What `unmix` found, strongest first: `signals ≈ sources @ mixing.T + mean`."""

    mixing: Array
    """Sensors × sources."""
    sources: Array
    """Samples × sources, of unit variance, with gaps and impulses repaired."""
    mean: Array
    gated: Array
    """For each sample, whether an impulse had hit it."""
    statistic: str
    """`lags`, `blocks` or `cumulants`."""


def _announced(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of an estimate, after its warnings have reached the caller."""
    for message in fields["warnings"]:
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return fields | {"significant": fields["significant"].astype(bool)}


def _positions(positions: ArrayLike | None) -> Array | None:
    """Sensors × coordinates. A vector lies along x."""
    if positions is None:
        return None
    array = numbers(positions, "positions")
    if array.dtype.kind == "c" or array.ndim not in (1, 2):
        raise ValueError("positions must be real, with a row of x, y, z for each sensor")
    return (array if array.ndim == 2 else array[:, None]).astype(float)


def _matrix(values: ArrayLike | None, name: str) -> Array | None:
    if values is None:
        return None
    matrix = with_gaps(values, name).astype(complex)
    if matrix.ndim != 2:
        raise ValueError(f"{name} has shape {matrix.shape}; it needs a column for each user")
    return matrix


def cdma(
    x: ArrayLike,
    users: int | None = None,
    constellation: str = "qpsk",
    *,
    codes: ArrayLike | None = None,
    pilots: ArrayLike | None = None,
    differential: bool = False,
    seed: int = 0,
    time_limit: float | None = None,
) -> Reception:
    """Receive synchronous DS-CDMA without knowing the channel, the codes or the noise.

    Args:
        x: Antennas × symbols × chips. NaN or a mask means missing.
        users: May exceed the antennas and the chips. None takes the number from the codes or
            pilots, or else estimates it.
        constellation: `bpsk`, `qpsk`, `8psk` or `16qam`.
        codes: Chips × users, if known. They fix the order of the users.
        pilots: The first symbols of each user, NaN where unknown. They fix order and phase.
        differential: Whether the phase was coded differentially.
        seed: Fixes every random choice.
        time_limit: Seconds after which to give up with a `TimeoutError`.

    >>> import numpy as np, polyad
    >>> sent = np.array([1, -1, -1, 1, -1])
    >>> x = np.einsum("a,t,c->atc", [1, 2j], sent, [1, -1, 1])
    >>> polyad.cdma(x, 1, "bpsk", pilots=[[1]]).symbols.real.ravel()
    array([ 1., -1., -1.,  1., -1.])
    """
    known = _matrix(codes, "codes"), _matrix(pilots, "pilots")
    fields = _core.cdma(
        with_gaps(x, "x"), users, constellation, known, differential, seed, time_limit
    )
    return Reception(**_announced(fields))


def harmonics(
    x: ArrayLike, count: int | None = None, *, damped: bool = False, time_limit: float | None = None
) -> Harmonics:
    """Find `count` harmonics in an array of any number of modes, with their decay if `damped`.

    Without `count`, it finds those that stand out from the noise, which may be none. NaN or a mask
    means missing. In real data a harmonic is a real sinusoid. After `time_limit` seconds it gives
    up with a `TimeoutError`.

    >>> import numpy as np, polyad
    >>> i, j = np.indices((8, 9))
    >>> polyad.harmonics(np.exp(2j * np.pi * (0.1 * i - 0.27 * j)), 1).frequencies.round(6)
    array([[ 0.1 , -0.27]])
    """
    return Harmonics(**_announced(_core.harmonics(with_gaps(x, "x"), count, damped, time_limit)))


def directions(
    x: ArrayLike,
    sources: int | None = None,
    *,
    spacing: float | None = None,
    positions: ArrayLike | None = None,
    time_limit: float | None = None,
) -> Directions:
    """Find directions of arrival at an array of any shape.

    Args:
        x: Complex sensors × snapshots, or rows × columns × snapshots.
        sources: They may be coherent. None finds those that stand out from the noise.
        spacing: In a uniform line or rectangle, the wavelengths between sensors; by default 0.5.
        positions: Or else sensors × (x, y, z) in wavelengths; the last columns may be absent.
        time_limit: Seconds after which to give up with a `TimeoutError`.

    >>> import numpy as np, polyad
    >>> x = np.outer(np.exp(1j * np.pi * np.arange(6) * np.sin(np.radians(20))), [1, 2j, -1])
    >>> polyad.directions(x, 1).angles.round(6)
    array([20.])
    """
    fields = _core.directions(
        with_gaps(x, "x"), sources, spacing, _positions(positions), time_limit
    )
    return Directions(**_announced(fields))


def mimo_radar(
    x: ArrayLike,
    targets: int | None = None,
    *,
    transmit_spacing: float = _core.SPACING,
    spacing: float = _core.SPACING,
    fluctuating: bool = False,
    time_limit: float | None = None,
) -> MimoTargets:
    """Find paired angles of departure and arrival, and Doppler, after the matched filters.

    Args:
        x: Complex transmitters × receivers × pulses.
        targets: How many to find. None finds those that stand out from the noise.
        transmit_spacing: The distance between transmitters, in wavelengths.
        spacing: The distance between receivers, in wavelengths.
        fluctuating: Whether echoes change at random from pulse to pulse, and so have no Doppler.
        time_limit: Seconds after which to give up with a `TimeoutError`.

    >>> import numpy as np, polyad
    >>> m, n, p = np.indices((4, 5, 16))
    >>> found = polyad.mimo_radar(np.exp(1j * np.pi * (0.5 * m - 0.2 * n + 0.3 * p)), 1)
    >>> found.departures.round(6), found.dopplers.round(6)
    (array([30.]), array([0.15]))
    """
    fields = _core.mimo_radar(
        with_gaps(x, "x"), targets, transmit_spacing, spacing, fluctuating, time_limit
    )
    return MimoTargets(**_announced(fields))


def fmcw_radar(
    x: ArrayLike,
    targets: int | None = None,
    *,
    carrier: float | None = None,
    start_frequency: float | None = None,
    slope: float,
    sample_rate: float,
    chirp_period: float | None = None,
    spacing: float = _core.SPACING,
    transmitters: int = 1,
    keep_static: bool = False,
    time_limit: float | None = None,
) -> FmcwTargets:
    """Find the range, velocity and angle of moving targets in an FMCW cube.

    Args:
        x: Chirps × antennas × samples, real or complex. Unsigned 16-bit storage is recognised.
        targets: How many to find. None finds those that stand out from the noise.
        carrier: The frequency at the centre of the sampled chirp, in Hz.
        start_frequency: Or else that at its first sample, as a radar's settings give it.
        slope: In Hz a second; 60 MHz/µs is 60e12.
        sample_rate: In samples a second.
        chirp_period: Seconds from one row of the cube to the next; needed for velocities.
        spacing: The distance between antennas, in wavelengths.
        transmitters: How many take turns in a chirp period, each with consecutive antennas.
        keep_static: Whether to leave echoes that do not move in the data.
        time_limit: Seconds after which to give up with a `TimeoutError`.

    >>> import numpy as np, polyad
    >>> c, a, n = np.indices((16, 4, 32))
    >>> x = np.exp(2j * np.pi * (0.1 * c + 0.25 * a + 0.4 * n))
    >>> polyad.fmcw_radar(x, 1, carrier=77e9, slope=60e12, sample_rate=2.5e6).ranges.round(3)
    array([2.498])
    """
    chirp = carrier, start_frequency, slope, sample_rate, chirp_period
    fields = _core.fmcw_radar(
        with_gaps(x, "x"), targets, chirp, spacing, transmitters, keep_static, time_limit
    )
    return FmcwTargets(**_announced(fields))


def unmix(
    signals: ArrayLike,
    sources: int,
    *,
    statistic: str = "auto",
    gate: bool = True,
    time_limit: float | None = None,
) -> Unmixed:
    """Separate an instantaneous mixture, such as ECG, EEG or a narrowband array.

    Args:
        signals: Samples × sensors, real or complex. NaN or a mask means missing.
        sources: At most the number of sensors. Spare sensors make impulses easier to find.
        statistic: `auto`, `lags`, `blocks` or `cumulants`.
        gate: Whether to set aside and repair the samples that an impulse has hit.
        time_limit: Seconds after which to give up with a `TimeoutError`.

    >>> import numpy as np, polyad
    >>> tones = np.sin(np.outer(np.arange(2000), [0.05, 0.9]))
    >>> mixing = polyad.unmix(tones @ [[3, 6], [1, -1]], 2).mixing
    >>> (mixing / mixing[0]).round(2)
    array([[ 1.,  1.],
           [ 2., -1.]])
    """
    return Unmixed(
        **_core.unmix(with_gaps(signals, "signals"), sources, statistic, gate, time_limit)
    )


def scene(
    name: str,
    *,
    shape: Sequence[int] | None = None,
    count: int | None = None,
    noise: str | None = None,
    snr: float | None = None,
    constellation: str = "qpsk",
    seed: int = 0,
) -> SimpleNamespace:
    """Simulate an application. The result has `data`, `clean`, and the truth by name.

    Args:
        name: `cdma`, `harmonics`, `directions`, `mimo`, `fmcw`, `mixture` or `stream`.
        shape: Of the data; by default a typical one.
        count: The number of users, harmonics, sources or targets.
        noise: A law such as `gaussian` or `stable-1.5`; by default `isotropic-cauchy`.
        snr: The signal's power over the squared scale of the noise, in dB; by default 20.
        constellation: For `cdma`.
        seed: Fixes the scene and the noise.

    >>> import polyad
    >>> made = polyad.scene("directions", shape=(6, 40), count=2)
    >>> made.data.shape, made.angles.shape
    ((6, 40), (2,))
    """
    return SimpleNamespace(**_core.scene(name, shape, count, noise, snr, constellation, seed))
