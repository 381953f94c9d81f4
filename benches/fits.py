"""The cases that are one fit."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import peers
import polyad
import tensorly
from polyad.noise import Cauchy, Gaussian
from tensorly import datasets
from timing import Array, Cases, Rival, Row, baseline, command, label, ours

SIZES = [((6, 7, 15), 2), ((140, 120, 90), 7)]
SCALE = 0.25
PEER_SECONDS = (1.0, 4.0)  # a peer gets 20 times our time, within these limits
MEASURED_SECONDS = 10.0


def problem(shape: tuple[int, ...], rank: int, scale: float = SCALE, **options: Any) -> Array:
    return polyad.simulate(shape, rank, Gaussian(scale), seed=11, **options).data


def spectra(shape: tuple[int, ...], rank: int) -> Array:
    rng = np.random.default_rng(12)
    distances = [np.linspace(0, 1, n)[:, None] - rng.random(rank) for n in shape[1:]]
    bumps = [np.exp(-((distance / 0.15) ** 2)) for distance in distances]
    clean = tensorly.cp_to_tensor((None, [rng.random((shape[0], rank)), *bumps]))
    return clean + 0.05 * clean.std() * rng.normal(size=shape)


def structured(kind: str, shape: tuple[int, ...], rank: int) -> tuple[Array, dict[Any, Any]]:
    """Data that keeps a constraint in mode 1, and that constraint."""
    rng = np.random.default_rng(13)
    first, second, third = (rng.normal(size=(n, rank)) for n in shape)
    rule: dict[Any, Any] = {1: kind}
    if kind == "orthogonal":
        second = np.linalg.qr(second)[0] * np.sqrt(shape[1])
    elif kind == "vandermonde":
        second = np.exp(2j * np.pi * np.outer(np.arange(shape[1]), rng.random(rank)))
    elif kind == "symmetric":
        first, rule = second, {(0, 1): kind}
    else:
        rule = {1: {"fixed": second[:, :1]}}
    clean = tensorly.cp_to_tensor((None, [first, second, third]))
    return clean + SCALE * rng.normal(size=clean.shape), rule


def flags(options: dict[str, Any]) -> list[object]:
    words: list[object] = ["--loss", options["loss"], *["--nonneg"] * ("nonneg" in options)]
    if "weights" in options:
        words += ["--weights", options["weights"]]
    for modes, rule in options.get("constraints", {}).items():
        if isinstance(rule, dict):
            np.save("fixed.npy", rule["fixed"])
        kind = "fixed:fixed.npy" if isinstance(rule, dict) else rule
        words += ["--constraint", f"1={kind}:0" if isinstance(modes, tuple) else f"1={kind}"]
    return words


def row(x: Array, rank: int, rival: Callable[[Any, float], Rival], **options: Any) -> Row:
    """`rival` gets our fit and our seconds. The library's own clock gives the time in Rust."""
    options, inside = {"loss": "l2", **options}, []

    def run() -> Any:
        inside.append(polyad.fit(x, rank, **options))
        return inside[-1]

    fit, seconds = ours(run)
    rust = min(fit._summary["seconds"] for fit in inside)
    return Row(seconds, command("fit", x, "-r", rank, *flags(options)), rival(fit, seconds), rust)


def race(x: Array, rank: int, **options: Any) -> Row:
    def rival(fit: Any, seconds: float) -> Rival:
        allowed = float(np.clip(20 * seconds, *PEER_SECONDS))
        return peers.fastest(x, rank, options, fit.relative_error, allowed)

    return row(x, rank, rival, **options)


def beside_l2(x: Array, rank: int, **options: Any) -> Row:
    plain = partial(polyad.fit, problem(x.shape, rank, complex=x.dtype.kind == "c"), rank)
    return row(x, rank, lambda *_: baseline("our l2", partial(plain, loss="l2")), **options)


def default_race(x: Array, rank: int, **options: Any) -> Row:
    """The default fit, beside the peers' time to our least-squares answer."""
    error = polyad.fit(x, rank, loss="l2", **options).relative_error
    rival = peers.fastest(x, rank, options, error, MEASURED_SECONDS)
    return row(x, rank, lambda *_: rival, loss="auto", **options)


def measured() -> Cases:
    """The data sets that TensorLy ships."""
    kinetics = datasets.load_kinetic()
    pines = datasets.load_indian_pines().tensor
    for name, x, rank, options in [
        ("serology", datasets.load_covid19_serology().tensor, 2, {}),
        ("serology", datasets.load_covid19_serology().tensor, 4, {}),
        ("IL-2 response", datasets.load_IL2data().tensor, 3, {}),
        ("kinetics", np.where(kinetics.missing_values_position, np.nan, kinetics.tensor), 3, {}),
        ("Indian Pines", pines, 3, {}),
        ("Indian Pines", pines, 6, {}),
        ("Indian Pines, nonneg", pines, 4, {"nonneg": True}),
    ]:
        yield f"{name} {label(x.shape, rank)}", partial(default_race, x, rank, **options)


def least_squares() -> Cases:
    for shape, rank in SIZES:
        x, name = problem(shape, rank), label(shape, rank)
        waves = problem(shape, rank, complex=True)
        typed = {"f64": x, "f32": x.astype("f4"), "i16": (100 * x).astype("i2")}
        for kind, data in {**typed, "c64": waves, "c32": waves.astype("c8")}.items():
            yield f"{kind} {name}", partial(race, data, rank)
        gaps = np.random.default_rng(0).random(shape)
        for share in (0.05, 0.8):
            data = np.where(gaps < share, np.nan, x)
            yield f"{share:.0%} missing {name}", partial(race, data, rank)
        yield f"noise as strong {name}", partial(race, problem(shape, rank, rank**0.5), rank)
        yield f"nonneg {name}", partial(race, spectra(shape, rank), rank, nonneg=True)
    for shape, rank in [
        ((150, 160, 170), 1),
        ((150, 160, 170), 30),
        ((150, 160, 170), 100),
        ((25, 35, 45), 4),
        ((28, 33, 31), 19),
        ((700, 650), 6),
        ((35, 30, 25, 40), 8),
        ((14, 16, 15, 13, 17), 5),
        ((9, 10, 11, 8, 10, 9), 4),
        ((400, 3, 4, 450), 5),
        ((12, 50, 6000), 6),
    ]:
        yield label(shape, rank), lambda s=shape, r=rank: race(problem(s, r), r)
    five = (9, 11, 10, 12, 8)
    yield f"noise as strong {label(five, 4)}", partial(race, problem(five, 4, 2.0), 4)
    yield "collinear 50×55×60 rank 4", partial(race, problem((50, 55, 60), 4, congruence=0.9), 4)
    for shape, rank in [((8, 30, 12), 2), ((60, 120, 50), 4)]:
        for kind in ("unimodal", "smooth"):
            run = partial(race, spectra(shape, rank), rank, constraints={1: kind})
            yield f"{kind} {label(shape, rank)}", run


def other_fits() -> Cases:
    for shape, rank in SIZES:
        x, name = problem(shape, rank), label(shape, rank)
        yield f"auto, Gaussian {name}", partial(beside_l2, x, rank, loss="auto")
        spiky = polyad.simulate(shape, rank, Cauchy(SCALE), seed=11).data
        robust = partial(peers.huber, spiky, rank, SCALE)
        yield (
            f"auto, Cauchy {name}",
            partial(row, spiky, rank, lambda *_, r=robust: r(), loss="auto"),
        )
        for loss in ("l1", "huber", "cauchy", "student"):
            yield f"{loss}, Cauchy {name}", partial(beside_l2, spiky, rank, loss=loss)
        weights = 0.2 + np.random.default_rng(0).random(shape)
        yield f"weights {name}", partial(beside_l2, x, rank, weights=weights)
        for kind in ("orthogonal", "fixed", "vandermonde", "symmetric"):
            data, rule = structured(kind, shape, rank)
            yield (
                f"{kind} {label(data.shape, rank)}",
                partial(beside_l2, data, rank, constraints=rule),
            )
