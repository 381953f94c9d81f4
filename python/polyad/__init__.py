"""PARAFAC (CP) tensor decomposition and blind source separation under non-Gaussian noise."""

from polyad import noise
from polyad._study import Findings, Simulation, simulate, study
from polyad._theory import Bound, KRank, Matching, Uniqueness, crb, generic_uniqueness, k_rank, khatri_rao, khatri_rao_k_rank, match, unfold, uniqueness
from polyad._core import VERSION as __version__
from polyad._core import Progress
from polyad._data import *  # noqa: F403
from polyad._rank import RankSelection, select_rank
from polyad._batch import fit_many
from polyad._fitting import fit
from polyad._result import Diagnostics, Fit, Noise, Outliers, load
from polyad._signals import *  # noqa: F403
from polyad._speech import *  # noqa: F403

__all__ = ["fit_many", "RankSelection", "select_rank", "Diagnostics", "noise", "Findings", "Simulation", "simulate", "study", "Bound", "KRank", "Matching", "Uniqueness", "crb", "generic_uniqueness", "k_rank", "khatri_rao", "khatri_rao_k_rank", "match", "unfold", "uniqueness", "Fit", "Noise", "Outliers", "Progress", "__version__", "fit", "load"]
