"""PARAFAC (CP) tensor decomposition and blind source separation under non-Gaussian noise."""

from polyad._core import VERSION as __version__
from polyad._core import Progress
from polyad._fitting import fit
from polyad._result import Fit, Noise, Outliers, load

__all__ = ["Fit", "Noise", "Outliers", "Progress", "__version__", "fit", "load"]
