"""Locate targets with a MIMO radar, and moving targets behind clutter with an FMCW radar."""

import numpy as np
import polyad


def compare(truth, found, names):
    print(", ".join(names))
    for label, targets in [("true", truth), ("found", found)]:
        table = np.transpose([getattr(targets, name) for name in names])
        print(label, table[table[:, 0].argsort()].round(3), sep="\n")


pulses = polyad.scene("mimo", count=4, snr=10)
compare(pulses, polyad.mimo_radar(pulses.data, 4), ["departures", "arrivals", "dopplers"])

cube = polyad.scene("fmcw", count=3, snr=10)
found = polyad.fmcw_radar(
    cube.data, 3, carrier=77e9, slope=60e12, sample_rate=2.5e6, chirp_period=1e-4
)
compare(cube, found, ["ranges", "velocities", "angles"])
