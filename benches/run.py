"""Times each feature through each interface, beside a peer or a stated baseline.

Run `scripts/bench`, or `python benches/run.py [WORD ...]` for the cases whose name has a word.
docs/performance.md gives the method.
"""

from __future__ import annotations

import logging
import os
import statistics
import sys
import tempfile
import warnings

import scipy.stats
from applications import applications
from fits import least_squares, measured, other_fits
from timing import Cases, Row
from tools import tools


def short(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:.0f}"


def table(cases: Cases) -> list[Row]:
    print("\n| case | Rust | Python | command | beside | its time | ratio |")
    print("| --- | --: | --: | --: | --- | --: | --: |")
    rows = []
    for name, run in cases:
        if len(sys.argv) == 1 or any(word in name for word in sys.argv[1:]):
            rows.append(row := run())
            ours = [
                short(1e3 * time) if time else "" for time in (row.rust, row.python, row.command)
            ]
            sign, seconds = "" if row.rival.arrived else "> ", row.rival.seconds
            theirs = [sign + short(value) for value in (1e3 * seconds, seconds / row.python)]
            print("|", " | ".join([name, *ours, row.rival.name, *theirs]), "|", flush=True)
    return rows


def summarise(races: list[Row]) -> None:
    if ratios := [row.rival.seconds / row.python for row in races if row.rival.arrived]:
        mean, median = scipy.stats.gmean(ratios), statistics.median(ratios)
        print(f"\n{len(ratios)} finished races: geometric mean {mean:.1f}, median {median:.1f}")


def main() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for cases in (measured, least_squares):
            summarise(table(cases()))
        for cases in (other_fits, tools, applications):
            table(cases())


if __name__ == "__main__":
    main()
