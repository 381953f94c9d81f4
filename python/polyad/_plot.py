"""Results as Matplotlib figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from polyad._arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The most labels along an axis, the letters of one, and the most entries of a legend.
_MOST_TICKS, _LETTERS, _MOST_NAMES = 24, 22, 12
# The most runs whose profiles are drawn. They are spread evenly over all.
_MOST_RUNS = 30


def _grid(rows: int, columns: int, height: float) -> tuple[Figure, Any]:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("plots need Matplotlib: pip install 'polyad[plot]'") from None
    size = (4.2 * columns + 0.8, height * rows + 0.8)
    return pyplot.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")


def _text(text: str) -> str:
    """A user's text, short enough for an axis, and not to be read as a formula."""
    half = _LETTERS // 2
    short = text if len(text) <= _LETTERS + 1 else f"{text[:half]}…{text[-half:]}"
    return short.replace("$", r"\$")


def _draw(axes: Any, mode: dict[str, Any], columns: Array) -> list[Any]:
    """Named things are points, and positions on an axis make a line."""
    if mode["labels"] and not mode["axis"]:
        size = 4 if len(columns) < 300 else 1
        return list(axes.plot(columns.real, "o", markersize=size, rasterized=len(columns) > 5000))
    positions = np.array(mode["axis"] or range(len(columns)))
    order = np.argsort(positions, kind="stable")
    return list(axes.plot(positions[order], columns.real[order]))


def _label(axes: Any, mode: dict[str, Any], number: int) -> None:
    axes.set_xlabel(_text(mode["name"] or f"mode {number}"))
    if (labels := mode["labels"]) and not mode["axis"]:
        shown = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
        axes.set_xticks(shown, [_text(labels[at]) for at in shown], rotation=90, fontsize=7)


def _legend(figure: Figure, lines: list[Any], names: Sequence[str], title: str) -> None:
    shown = slice(_MOST_NAMES)
    figure.legend(lines[shown], names[shown], title=title, loc="outside right upper", frameon=False)


def loadings(modes: list[dict[str, Any]], factors: list[Array]) -> Figure:
    figure, grid = _grid(1, len(modes), 3.2)
    lines: list[Any] = []
    for number, (axes, mode, factor) in enumerate(zip(grid[0], modes, factors, strict=True)):
        lines = max(lines, _draw(axes, mode, factor), key=len)
        _label(axes, mode, number)
    grid[0, 0].set_ylabel("real part" if np.iscomplexobj(factors[0]) else "loading")
    _legend(figure, lines, [str(f) for f in range(len(lines))], "component")
    return figure


def runs(
    modes: list[dict[str, Any]], areas: Array, profiles: list[Array], spectra: Array
) -> Figure:
    figure, ((amounts, shapes, channels),) = _grid(1, 3, 3.2)
    lines = amounts.plot(modes[0]["axis"] or range(len(areas)), areas, "o", markersize=4)
    for own in profiles[:: -(-len(profiles) // _MOST_RUNS)]:
        shapes.set_prop_cycle(None)
        positions = (modes[1]["axis"] or range(len(own)))[: len(own)]
        shapes.plot(positions, own, linewidth=0.7, alpha=0.7)
    _draw(channels, modes[2], spectra)
    for number, (axes, title) in enumerate(
        [(amounts, "Peak areas"), (shapes, "Profiles"), (channels, "Spectra")]
    ):
        _label(axes, modes[number], number)
        axes.set_title(title)
    _legend(figure, lines, [str(f) for f in range(len(lines))], "component")
    return figure


def overlay(
    modes: list[dict[str, Any]], split: int, parts: dict[str, list[Array]], congruence: Array
) -> Figure:
    others = [number for number in range(len(modes)) if number != split]
    figure, grid = _grid(congruence.shape[2], len(others), 1.9)
    for (f, column), axes in np.ndenumerate(grid):
        number = others[column]
        columns = np.column_stack([factors[number][:, f] for factors in parts.values()])
        lines = _draw(axes, modes[number], columns)
        axes.set_title(f"congruence {congruence[:, column, f].min():.3f}", fontsize=9, loc="right")
        axes.set_ylabel("" if column else f"component {f}")
        if f + 1 == len(grid):
            _label(axes, modes[number], number)
        else:
            axes.tick_params(labelbottom=False)
    _legend(figure, lines, [_text(name) for name in parts], "part")
    return figure


def evidence(rows: Sequence[Any], chosen: int) -> Figure:
    figure, ((error, core, halves),) = _grid(1, 3, 2.8)
    ranks = [row.rank for row in rows]

    def column(name: str) -> Array:
        return np.array([getattr(row, name) for row in rows], float)

    error.plot(ranks, column("held_out_error"), "o-")
    error.set(title="Held-out error", yscale="log" if column("held_out_error").all() else "linear")
    core.plot(ranks, column("core_consistency").clip(0), "o-", label="as TLViz")
    core.plot(ranks, column("core_consistency_nway").clip(0), "s--", label="as the N-way Toolbox")
    core.set(title="Core consistency (cut at 0)", ylim=(-5, 105))
    core.legend(frameon=False)
    halves.plot(ranks, column("split_half"), "o-")
    halves.set(title="Split-half agreement", ylim=(-0.05, 1.05))
    for axes in (error, core, halves):
        axes.axvline(chosen, color="0.85", linewidth=8, zorder=0)
        axes.set_xlim(ranks[0] - 0.3, ranks[-1] + 0.3)
        axes.set(xlabel="rank", xticks=ranks[:: -(-len(ranks) // _MOST_NAMES)])
    return figure
