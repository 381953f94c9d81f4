"""Separate four sources at six sensors under Cauchy noise, with and without the impulse gate."""

import numpy as np
import polyad

mixture = polyad.scene("mixture", snr=35)
for gate in (True, False):
    found = polyad.unmix(mixture.data, 4, gate=gate)
    likeness = np.abs(np.corrcoef(mixture.sources.T, found.sources.T)[:4, 4:]).max(axis=1)
    print(f"gate={gate}: {found.statistic}, correlation with each source {likeness.round(3)}")
