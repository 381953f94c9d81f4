"""Receive five users at four antennas under impulsive noise, knowing only 12 pilot symbols."""

import numpy as np
import polyad

for constellation, snr in [("bpsk", 5), ("qpsk", 10), ("8psk", 15), ("16qam", 20)]:
    link = polyad.scene("cdma", constellation=constellation, snr=snr)
    found = polyad.cdma(link.data, 5, constellation, pilots=link.symbols[:12])
    errors = np.count_nonzero(~np.isclose(found.symbols, link.symbols))
    print(f"{constellation:>5} at {snr:2} dB: {errors} errors in {link.symbols.size} symbols")
