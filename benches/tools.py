"""The cases around a fit: rank selection, bounds, reports, files and start-up."""

from __future__ import annotations

import subprocess
import sys
from functools import partial

import numpy as np
import polyad
import scipy.io
import scipy.stats
from fits import problem
from polyad.noise import Cauchy, Stable
from timing import Array, Cases, Row, baseline, beside, command, label


def reading(x: Array, ending: str) -> Row:
    path = f"x.{ending}"
    if ending == "mat":
        scipy.io.savemat(path, {"x": x}, do_compression=True)
        rival = ("SciPy", partial(scipy.io.loadmat, path))
    else:
        polyad.Dataset(x).save(path)
        rival = ("NumPy", partial(np.loadtxt, path, delimiter=",", skiprows=1))
    return beside(partial(polyad.read, path), ["convert", path], *rival)


def bound(x: Array, rank: int) -> Row:
    fit, words = polyad.fit(x, rank), ["bound", "model.npz", "--noise", "cauchy"]
    fit.save("model.npz")
    return beside(
        partial(polyad.crb, fit, Cauchy()), words, "one fit", partial(polyad.fit, x, rank)
    )


def report(x: Array, rank: int) -> Row:
    def work() -> None:
        polyad.fit(x, rank).report("page.html", x)

    words = ["fit", x, "-r", rank, "--report", "page.html"]
    return beside(work, words, "one fit", partial(polyad.fit, x, rank))


def start_up() -> Row:
    def python(code: str) -> None:
        subprocess.run([sys.executable, "-c", code], check=True)

    ours, theirs = (
        baseline(name, partial(python, f"import {name}")) for name in ("polyad", "numpy")
    )
    return Row(ours.seconds, command("--version"), theirs._replace(name="import numpy"))


def tools() -> Cases:
    for shape, rank in [((10, 30, 12), 2), ((40, 100, 50), 3)]:
        x, name = problem(shape, rank), label(shape, rank)
        words, one_fit = ["rank", x, "--max-rank", 6], partial(polyad.fit, x, rank)
        select = partial(polyad.select_rank, x, 6)
        yield f"select_rank to 6, {name}", partial(beside, select, words, "one fit", one_fit)
        yield f"bound, {name}", partial(bound, x, rank)
        yield f"fit and report, {name}", partial(report, x, rank)
        for ending in ("mat", "csv"):
            yield f"read .{ending}, {label(shape)}", partial(reading, x, ending)
    stack = np.stack([problem((6, 7, 15), 2)] * 2000)
    loop = ("a loop of fit", lambda: [polyad.fit(item, 2) for item in stack])
    yield "fit_many, 2000 of 6×7×15", partial(beside, partial(polyad.fit_many, stack, 2), [], *loop)
    points = np.linspace(-20, 20, 10_000)
    scipy_pdf = ("SciPy", partial(scipy.stats.levy_stable.pdf, points, 1.4, 0.3))
    density = partial(Stable(1.4, 0.3).pdf, points)
    yield "stable density, 10,000 points", partial(beside, density, [], *scipy_pdf)
    yield "start-up", start_up
