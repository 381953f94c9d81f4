"""The cases of signals, each beside a default fit of its data or the length of its recording."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import polyad
import scipy.io.wavfile
import scipy.signal
from timing import Array, Cases, Rival, Row, beside, command, label, ours

RATE = 16_000
CHIRP = {"carrier": 77e9, "slope": 60e12, "sample_rate": 2.5e6}
CHIRP_FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in CHIRP.items()]


def track(x: Array, rank: int) -> None:
    tracker = polyad.Tracker(x[..., :20], rank)
    for t in range(20, x.shape[-1]):
        tracker.update(x[..., t])


# A scene, its call, its command up to the count, and a small and a large shape.
SCENES: list[tuple[str, Any, list[str], list[tuple[int, ...]]]] = [
    ("cdma", polyad.cdma, ["cdma", "--users"], [(3, 60, 6), (6, 2000, 16)]),
    ("harmonics", polyad.harmonics, ["harmonics", "--count"], [(7, 9, 11), (50, 40, 60)]),
    ("directions", polyad.directions, ["directions", "--sources"], [(8, 50), (24, 2000)]),
    ("mimo", polyad.mimo_radar, ["radar", "--mimo", "--targets"], [(4, 6, 20), (12, 16, 256)]),
    (
        "fmcw",
        partial(polyad.fmcw_radar, **CHIRP),
        ["radar", *CHIRP_FLAGS, "--targets"],
        [(16, 4, 32), (96, 8, 192)],
    ),
    ("mixture", polyad.unmix, ["unmix", "--sources"], [(2000, 5), (100_000, 12)]),
    ("stream", track, ["track", "--rank"], [(8, 9, 200), (40, 50, 1000)]),
]


def of_scene(name: str, call: Any, words: list[str], shape: tuple[int, ...]) -> Row:
    x = polyad.scene(name, shape=shape, count=3, seed=11).data
    line = [words[0], x, *words[1:], 3]
    return beside(partial(call, x, 3), line, "one fit", partial(polyad.fit, x, 3))


def speech(seconds: int, online: bool) -> Row:
    """Two voices of noise in syllables, heard by two microphones through short echoes."""
    rng, length = np.random.default_rng(11), seconds * RATE
    levels = (rng.random((2, 8 * seconds)) ** 3).repeat(RATE // 8, axis=1)
    echoes = rng.normal(size=(2, 2, 400)) * np.exp(-np.arange(400) / 60)
    voices = 0.003 * levels * rng.normal(size=(2, length))
    audio = scipy.signal.fftconvolve(voices[None], echoes, axes=2).sum(axis=1).T[:length]
    scipy.io.wavfile.write("room.wav", RATE, audio.astype("f4"))
    words = ["separate", "room.wav", "-s", 2, "-o", "talkers/", *["--online"] * online]
    python = ours(partial(polyad.separate, audio, RATE, 2, online=online))[1]
    return Row(python, command(*words), Rival("real time", seconds))


def applications() -> Cases:
    for name, call, words, shapes in SCENES:
        for shape in shapes:
            yield f"{name} {label(shape)}", partial(of_scene, name, call, words, shape)
    for seconds in (4, 60):
        yield f"speech, {seconds} s", partial(speech, seconds, False)
        yield f"speech online, {seconds} s", partial(speech, seconds, True)
