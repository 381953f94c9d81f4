"""PARAFAC (CP) tensor decomposition and blind source separation under non-Gaussian noise."""

from polyad import noise
from polyad._batch import fit_many
from polyad._calibrate import Calibration, calibrate
from polyad._core import VERSION as __version__
from polyad._core import Progress
from polyad._data import read
from polyad._dataset import Dataset
from polyad._decompositions import Parafac2Fit, TuckerFit, parafac2, tucker
from polyad._fitting import fit
from polyad._fluorescence import clean_fluorescence, fluorescence_indices, fmax, save_openfluor
from polyad._preprocess import preprocess
from polyad._rank import RankSelection, select_rank
from polyad._result import Diagnostics, Fit, Projection, load
from polyad._signals import (
    Directions,
    FmcwTargets,
    Harmonics,
    MimoTargets,
    Reception,
    Unmixed,
    cdma,
    directions,
    fmcw_radar,
    harmonics,
    mimo_radar,
    scene,
    unmix,
)
from polyad._sparse import Sparse
from polyad._speech import SpeechStream, repair_clicks, separate
from polyad._study import Findings, Simulation, simulate, study
from polyad._summary import Noise, Outliers, Trace
from polyad._tables import from_table
from polyad._theory import (
    Bound,
    KRank,
    Matching,
    Uniqueness,
    crb,
    generic_uniqueness,
    k_rank,
    khatri_rao,
    khatri_rao_k_rank,
    match,
    unfold,
    uniqueness,
)
from polyad._tracker import Tracker
from polyad._validate import SplitHalf, compare_starts, split_half

__all__ = [
    "Bound",
    "Calibration",
    "Dataset",
    "Diagnostics",
    "Directions",
    "Findings",
    "Fit",
    "FmcwTargets",
    "Harmonics",
    "KRank",
    "Matching",
    "MimoTargets",
    "Noise",
    "Outliers",
    "Parafac2Fit",
    "Progress",
    "Projection",
    "RankSelection",
    "Reception",
    "Simulation",
    "Sparse",
    "SpeechStream",
    "SplitHalf",
    "Trace",
    "Tracker",
    "TuckerFit",
    "Uniqueness",
    "Unmixed",
    "__version__",
    "calibrate",
    "cdma",
    "clean_fluorescence",
    "compare_starts",
    "crb",
    "directions",
    "fit",
    "fit_many",
    "fluorescence_indices",
    "fmax",
    "fmcw_radar",
    "from_table",
    "generic_uniqueness",
    "harmonics",
    "k_rank",
    "khatri_rao",
    "khatri_rao_k_rank",
    "load",
    "match",
    "mimo_radar",
    "noise",
    "parafac2",
    "preprocess",
    "read",
    "repair_clicks",
    "save_openfluor",
    "scene",
    "select_rank",
    "separate",
    "simulate",
    "split_half",
    "study",
    "tucker",
    "unfold",
    "uniqueness",
    "unmix",
]
