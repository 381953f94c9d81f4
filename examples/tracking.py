"""Follow three moving radar targets, one pulse at a time."""

import numpy as np
import polyad

stream = polyad.scene("stream", count=3)
tracker = polyad.Tracker(stream.data[..., :30], 3, forget=0.9)
for pulse in range(30, stream.data.shape[-1]):
    tracker.update(stream.data[..., pulse])
    if pulse % 100 == 0:
        receivers = tracker.factors[1]
        steps = np.angle((receivers[1:] * receivers[:-1].conj()).sum(axis=0))
        arrivals = np.sort(np.degrees(np.arcsin(steps / np.pi)))
        print(
            f"pulse {pulse}: {arrivals.round(1)}, true {np.sort(stream.arrivals[pulse]).round(1)}"
        )
print(tracker)
