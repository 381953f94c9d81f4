"""Blind separation of talkers in a room."""

from __future__ import annotations

import warnings

import numpy as np
from numpy.typing import ArrayLike

from polyad import _core
from polyad._arrays import Array, numbers


def _audio(audio: ArrayLike) -> Array:
    """Floating samples × channels. A vector is one channel."""
    array = numbers(audio, "audio")
    if array.dtype.kind == "c":
        raise ValueError("audio is complex, but sound is real")
    if array.ndim not in (1, 2):
        raise ValueError(f"audio has shape {array.shape}; it must be samples × channels")
    array = array.astype(np.promote_types(array.dtype, np.float32), copy=False)
    return array if array.ndim == 2 else array[:, None]


def separate(
    audio: ArrayLike,
    sample_rate: float,
    sources: int | None = None,
    *,
    online: bool = False,
    repair: bool = True,
    dereverb: bool = False,
    threads: int | None = None,
    time_limit: float | None = None,
) -> Array:
    """Turns samples × microphones into samples × talkers, each as heard at the first microphone.

    The tracks are in the units of `audio`, and are never clipped. A microphone that is dead,
    hisses, drops out or copies another is left out with a warning, and a drifting clock is
    corrected.

    Args:
        audio: 2 to 16 channels, integer or floating.
        sample_rate: 8,000 to 96,000 Hz.
        sources: 1 to 8 talkers; one makes this a denoiser. None estimates the number.
        online: Work block by block, as `SpeechStream` does, and so follow talkers who move.
        repair: Remove clicks, knocks and impulsive noise, where there is any.
        dereverb: Remove the echo of the room too. It cannot be combined with `online`.
        threads: The most threads. The result does not depend on it.
        time_limit: Seconds after which to give up with a `TimeoutError`.

    >>> rng = np.random.default_rng(0)
    >>> talkers = rng.normal(size=(32000, 2)) * rng.random((16, 2)).repeat(2000, axis=0) ** 2
    >>> separate(talkers @ [[1.0, 0.5], [1.0, -0.8]], 8000, 2).shape
    (32000, 2)
    """
    stages = online, repair, dereverb
    tracks, notes = _core.separate(_audio(audio), sample_rate, sources, stages, threads, time_limit)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return tracks


def repair_clicks(
    audio: ArrayLike, sample_rate: float, *, time_limit: float | None = None
) -> Array:
    """Removes clicks and impulsive noise from samples × microphones, as `separate` does first.

    >>> audio = np.random.default_rng(0).normal(size=(8000, 2))
    >>> audio[4000, 0] = 100
    >>> bool(repair_clicks(audio, 8000).max() < 5)
    True
    """
    return _core.repair_clicks(_audio(audio).astype(float, copy=False), sample_rate, time_limit)


class SpeechStream:
    """Separates audio as it arrives, and follows talkers who move.

    Joined end to end, the results of `push` and `finish` line up with the input sample for sample.
    The arguments are those of `separate`.

    >>> stream = SpeechStream(channels=2, sample_rate=16000, sources=2)
    >>> early = stream.push(np.random.default_rng(0).normal(size=(16000, 2)))
    >>> len(early) + len(stream.finish())
    16000
    """

    def __init__(
        self,
        channels: int,
        sample_rate: float,
        sources: int,
        *,
        repair: bool = True,
        threads: int | None = None,
    ) -> None:
        self._stream = _core.SpeechStream(channels, sample_rate, sources, repair, threads)

    @property
    def delay(self) -> int:
        """The most samples by which the tracks lag the input. It is under half a second."""
        return self._stream.delay()

    def push(self, block: ArrayLike) -> Array:
        """Takes any number of samples × channels, and returns the samples × talkers now ready."""
        return self._stream.push(_audio(block))

    def finish(self) -> Array:
        """Ends the stream, and returns the rest of the tracks."""
        return self._stream.finish()
