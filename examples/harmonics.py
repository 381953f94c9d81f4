"""Resolve two tones that an FFT shows as one, then pair frequencies in three modes."""

import numpy as np
import polyad

truth = np.array([0.2, 0.2 + 0.5 / 64])
tones = np.exp(2j * np.pi * np.outer(np.arange(64), truth)).sum(axis=1)
noise = np.random.default_rng(0).standard_cauchy((64, 2)) @ [0.03, 0.03j]
found = polyad.harmonics(tones + noise, 2)
print("half a bin apart:", truth)
for frequency, error in zip(found.frequencies[:, 0], found.frequency_errors[:, 0], strict=True):
    print(f"  found {frequency:.5f} ± {error:.5f}")

grid = polyad.scene("harmonics", snr=5)
found = polyad.harmonics(grid.data, 3)
for name, frequencies in [("true", grid.frequencies), ("found", found.frequencies)]:
    print(name, frequencies[frequencies[:, 0].argsort()].round(3), sep="\n")
