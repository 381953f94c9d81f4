"""PARAFAC (CP) tensor decomposition and blind source separation under non-Gaussian noise."""

from polyad._core import VERSION as __version__
from polyad._core import Progress
from polyad._data import *  # noqa: F403
from polyad._fitting import fit
from polyad._result import Fit, Noise, Outliers, load
from polyad._signals import *  # noqa: F403
from polyad._speech import *  # noqa: F403

__all__ = ["Fit", "Noise", "Outliers", "Progress", "__version__", "fit", "load"]
