"""What a case of the benchmark is, and how each interface is timed."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Work = Callable[[], Any]

PROGRAM = Path(__file__).resolve().parent.parent / "target/release/polyad"


class Rival(NamedTuple):
    """A peer or a baseline, its seconds, and whether it reached the answer in them."""

    name: str
    seconds: float
    arrived: bool = True


class Row(NamedTuple):
    """Seconds through each interface that has the feature."""

    python: float
    command: float | None
    rival: Rival
    rust: float | None = None


Cases = Iterator[tuple[str, Callable[[], Row]]]


def timed(work: Work, budget: float = 0.2) -> tuple[Any, float]:
    """The result, and the least time of the runs that fit the budget."""
    began, best = time.perf_counter(), np.inf
    while best == np.inf or time.perf_counter() - began < budget:
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return result, best


def ours(work: Work) -> tuple[Any, float]:
    time.sleep(0.2)  # NumPy's BLAS threads spin for a while after their last job
    return timed(work)


def baseline(name: str, work: Work) -> Rival:
    return Rival(name, timed(work)[1])


def command(*words: object) -> float:
    """Seconds of a whole command. An array among the words is first saved to a file."""
    line: list[object] = [PROGRAM]
    for number, word in enumerate(words):
        if isinstance(word, np.ndarray):
            np.save(f"input-{number}.npy", word)
        line.append(f"input-{number}.npy" if isinstance(word, np.ndarray) else word)
    return ours(lambda: subprocess.run(list(map(str, line)), check=True, capture_output=True))[1]


def beside(work: Work, words: Sequence[object], name: str, rival: Work) -> Row:
    """`work` in Python and the command of `words`, if there are any, beside a baseline."""
    return Row(ours(work)[1], command(*words) if words else None, baseline(name, rival))


def label(shape: Sequence[int], rank: int | None = None) -> str:
    return "×".join(map(str, shape)) + (f" rank {rank}" if rank else "")
