"""Speech separation beside public methods, in simulated rooms.

Needs pyroomacoustics, ssspy, fast_bss_eval and soundfile. Example:

    python benches/rooms.py folder-of-16-kHz-talkers/ --seed 1
"""

import argparse
import time
from pathlib import Path

import fast_bss_eval
import numpy as np
import polyad
import pyroomacoustics as pra
import soundfile
from scipy.signal import fftconvolve, istft, stft
from scipy.stats import levy_stable
from ssspy.bss.fdica import AuxLaplaceFDICA

RATE = 16_000
LENGTH = 10 * RATE
# Talkers, microphones and seconds of reverberation.
ROOMS = [(2, 2, 0.15), (2, 2, 0.3), (2, 4, 0.25), (3, 3, 0.25)]
MOVING_ROOMS = [0.15, 0.15, 0.2, 0.2, 0.25, 0.3]
FRAMES = {"nperseg": 6144, "noverlap": 4608}


def places(rng, count, microphones, reverberation):
    """Responses from places 1.3 m around an array of 10 cm, as [place][microphone]."""
    size = rng.uniform([4.5, 4, 2.5], [6, 5, 3])
    absorption, order = pra.inverse_sabine(reverberation, size)
    room = pra.ShoeBox(size, fs=RATE, materials=pra.Material(absorption), max_order=order)
    centre = size / 2 + rng.uniform(-0.2, 0.2, 3)
    ring = pra.circular_2D_array(centre[:2], microphones, 0, 0.05)
    room.add_microphone_array(np.vstack([ring, np.full(microphones, centre[2])]))
    for angle in rng.permutation(np.linspace(0.6, 2.5, count) + rng.uniform(-0.2, 0.2, count)):
        room.add_source(centre + 1.3 * np.array([np.cos(angle), np.sin(angle), 0.1]))
    room.compute_rir()
    return list(zip(*room.rir, strict=True))


def voices(rng, paths, count, length):
    chosen = [np.resize(soundfile.read(p)[0], length) for p in rng.choice(paths, count, False)]
    return [0.03 * voice / voice.std() for voice in chosen]


def heard(voice, responses):
    return np.column_stack([fftconvolve(voice, one)[: len(voice)] for one in responses])


def noises(rng, shape, level):
    hiss = 0.01 * level * rng.normal(size=shape)
    stable = levy_stable.rvs(1.2, 0, scale=0.02 * level, size=shape, random_state=rng)
    bursts = fftconvolve(rng.random(shape) < 20 / RATE, 0.8 ** np.arange(12)[:, None], "same")
    clicks = bursts * rng.normal(size=shape)
    return {
        "clean": hiss,
        "stable": hiss + stable,
        "clicks": hiss + 0.56 * level * clicks / clicks.std(),
    }


def peer(method):
    """A method on white spectra (frames, bins, talkers), scaled back to the first microphone."""

    def separate(audio, talkers):
        spectra = stft(audio.T, **FRAMES)[2].transpose(1, 2, 0)
        white = np.linalg.svd(spectra, full_matrices=False)[0][..., :talkers].swapaxes(0, 1)
        parts = method(white * np.sqrt(len(white))).swapaxes(0, 1)
        gains = (np.linalg.pinv(parts) @ spectra[..., :1]).swapaxes(1, 2)
        return istft((parts * gains).transpose(2, 0, 1), **FRAMES)[1][:, : len(audio)].T

    return separate


@peer
def fdica(white):
    method = AuxLaplaceFDICA(spatial_algorithm="IP2", record_loss=False, scale_restoration=False)
    return method(white.T.copy(), n_iter=20).T


METHODS = {
    "polyad": lambda audio, talkers: polyad.separate(audio, RATE, talkers),
    "FDICA": fdica,
    "repair, then FDICA": lambda audio, talkers: fdica(polyad.repair_clicks(audio, RATE), talkers),
    "AuxIVA": peer(lambda white: pra.bss.auxiva(white, n_iter=20, proj_back=False)),
    "ILRMA": peer(lambda white: pra.bss.ilrma(white, n_iter=20, proj_back=True)),
}


def sdr(truth, tracks):
    return fast_bss_eval.bss_eval_sources(truth.T, tracks.T)[0].mean()


def still(rng, paths):
    scores = {}
    for talkers, microphones, reverberation in ROOMS:
        responses = places(rng, talkers, microphones, reverberation)
        images = np.array(list(map(heard, voices(rng, paths, talkers, LENGTH), responses)))
        mixture = images.sum(axis=0)
        for kind, noise in noises(rng, mixture.shape, mixture.std()).items():
            audio = np.clip(mixture + noise, -1, 1)
            for name, method in METHODS.items():
                start = time.process_time()
                tracks = method(audio, talkers)
                seconds = time.process_time() - start
                scores.setdefault((name, kind), []).append([sdr(images[..., 0].T, tracks), seconds])
    for (name, kind), rows in scores.items():
        print("{:20}{:8}{:6.1f} dB{:7.2f} s".format(name, kind, *np.mean(rows, axis=0)))


def moving(rng, paths):
    rows, late = [], np.arange(2 * LENGTH) >= LENGTH
    for reverberation in MOVING_ROOMS:
        fixed, old, new = places(rng, 3, 2, reverberation)
        first, second = voices(rng, paths, 2, 2 * LENGTH)
        images = np.array(
            [heard(first, fixed), heard(second * ~late, old) + heard(second * late, new)]
        )
        audio = images.sum(axis=0) + 5e-4 * rng.normal(size=images[0].shape)
        batch, start = polyad.separate(audio, RATE, 2), time.process_time()
        online = polyad.separate(audio, RATE, 2, online=True, threads=1)
        speed = len(audio) / RATE / (time.process_time() - start)
        rows.append([*(sdr(images[:, late, 0].T, one[late]) for one in (online, batch)), speed])
        print(
            "after a move: online {:.1f} dB, batch {:.1f} dB, {:.0f} × real time".format(*rows[-1])
        )
    print("mean: online {:.1f} dB, batch {:.1f} dB, {:.0f} × real time".format(*np.mean(rows, 0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="mono WAV files, one a talker")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    paths = sorted(path for folder in arguments.folders for path in folder.glob("*.wav"))
    if len(paths) < 3:
        parser.error("the folders must hold three or more WAV files")
    np.random.seed(arguments.seed)  # ILRMA starts from NumPy's global generator.
    for study in (moving, still):
        study(np.random.default_rng(arguments.seed), paths)
