"""Find three sources with eight sensors under impulsive noise."""

import numpy as np
import polyad

array = polyad.scene("directions", shape=(8, 100), count=3, snr=15)
found = polyad.directions(array.data, 3)
for truth, source in zip(np.sort(array.angles), found.angles.argsort(), strict=True):
    print(
        f"true {truth:6.2f}°, found {found.angles[source]:6.2f}° ± {found.angle_errors[source]:.2f}"
    )
