"""PARAFAC2 models of simulated chromatograms."""

import pickle

import numpy as np
import polyad
import pytest
from problems import command
from tensorly.parafac2_tensor import parafac2_to_slices


def chromatograms(seed, noise=0.002, spikes=0.0, gaps=0.0, count=10):
    """The runs, the same without faults, and each peak's area."""
    rng = np.random.default_rng(seed)
    spectra = rng.random((30, 3)) ** 3
    runs, clean, areas = [], [], []
    for amounts in rng.uniform(0.2, 1, (count, 3)):
        times = np.arange(rng.integers(48, 56))[:, None]
        profiles = amounts * np.exp(-((times - [19, 24, 28] - rng.uniform(-3, 3)) ** 2) / 12)
        clean.append(profiles @ spectra.T)
        areas.append(profiles.sum(axis=0) * spectra.sum(axis=0))
        shape = clean[-1].shape
        run = clean[-1] + noise * rng.normal(size=shape) + 4 * (rng.random(shape) < spikes)
        runs.append(np.where(rng.random(shape) < gaps, np.nan, run))
    return runs, clean, np.array(areas)


def matched(found, areas):
    return found[:, np.argmin(abs(found[:, :, None] - areas[:, None]).sum(axis=0), axis=0)]


@pytest.mark.parametrize("nonneg", [False, True])
@pytest.mark.parametrize(
    "loss, spikes, gaps", [("l2", 0, 0), ("l2", 0, 0.2), ("auto", 0, 0), ("auto", 0.01, 0.1)]
)
def test_areas_and_slices_are_found(nonneg, loss, spikes, gaps):
    runs, clean, areas = chromatograms(0, spikes=spikes, gaps=gaps)
    fit = polyad.parafac2(runs, 3, loss=loss, nonneg=nonneg)
    assert fit.converged
    np.testing.assert_allclose(matched(fit.areas, areas), areas, rtol=0.1)
    for ours, theirs, truth in zip(fit.to_slices(), parafac2_to_slices(fit), clean, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
        np.testing.assert_allclose(ours, truth, atol=0.02)
    assert not nonneg or min(fit.factors[0].min(), fit.factors[2].min()) >= 0
    if spikes:
        assert all(runs[k][row, column] > 3 for k, row, column in fit.outliers().indices[:50])


def test_a_negative_amount_is_found():
    rng = np.random.default_rng(1)
    amounts = rng.uniform(0.5, 1.5, (8, 3))
    amounts[2, 1] *= -1
    shapes, spectra = np.eye(3) + 0.3 * rng.normal(size=(3, 3)), rng.normal(size=(12, 3))
    slices = [
        np.linalg.qr(rng.normal(size=(9, 3)))[0] @ shapes * own @ spectra.T for own in amounts
    ]
    assert polyad.parafac2(slices, 3, loss="l2").relative_error < 1e-4


@pytest.mark.parametrize("seed", range(4))
def test_amounts_of_both_signs_are_found(seed):
    rng = np.random.default_rng(seed)
    amounts = rng.uniform(0.5, 1.5, (20, 3)) * rng.choice([-1, 1], (20, 3))
    shapes, spectra = np.eye(3) + 0.4 * rng.normal(size=(3, 3)), rng.normal(size=(12, 3))
    slices = [
        np.linalg.qr(rng.normal(size=(9, 3)))[0] @ shapes * own @ spectra.T for own in amounts
    ]
    assert polyad.parafac2(slices, 3, loss="l2").relative_error < 1e-4


def test_signed_slices_that_follow_no_model_get_a_warning():
    rng = np.random.default_rng(0)
    slices = rng.normal(size=(12, 4, 3)) @ rng.normal(size=(3, 9))
    assert any("free profiles" in text for text in polyad.parafac2(slices, 3).warnings)


def test_peaks_that_shift_apart_are_no_outliers():
    rng = np.random.default_rng(0)
    centres = [19, 24, 28] + rng.uniform(-1, 1, (12, 1, 3))
    profiles = rng.uniform(0.2, 1, (12, 1, 3)) * np.exp(-((np.c_[:50] - centres) ** 2) / 12)
    x = profiles @ rng.random((3, 30)) ** 3 + 0.001 * rng.normal(size=(12, 50, 30))
    fit = polyad.parafac2(x, 3)
    assert fit.noise.law == "gaussian" and fit.noise.scale == pytest.approx(0.001, rel=0.05)
    assert fit.relative_error == pytest.approx(
        np.linalg.norm(x - fit.to_slices()) / np.linalg.norm(x)
    )
    assert fit.relative_error < 1.001 * polyad.parafac2(x, 3, loss="l2").relative_error


def test_memory_order_and_threads_change_nothing():
    runs = [np.tile(run, 30) for run in chromatograms(7, spikes=0.002)[0]]
    np.testing.assert_array_equal(
        polyad.parafac2([np.asfortranarray(run) for run in runs], 3, threads=1).areas,
        polyad.parafac2(runs, 3).areas,
    )


def test_padding_changes_nothing():
    runs = chromatograms(2)[0]
    padded = np.array(
        [np.pad(run, [(1, 56 - len(run)), (0, 0)], constant_values=np.nan) for run in runs]
    )
    np.testing.assert_allclose(polyad.parafac2(padded, 3).areas, polyad.parafac2(runs, 3).areas)


def test_the_rank_is_chosen():
    fit = polyad.parafac2(chromatograms(3, spikes=0.005, count=6)[0], nonneg=True)
    assert fit.rank == 3 and len(fit.rank_evidence) > 3


def test_the_rank_of_sparse_spectra_is_chosen():
    runs = chromatograms(3, noise=0, count=6)[0]
    rng = np.random.default_rng(0)
    wide = [np.pad(run[:, :8], [(0, 30), (0, 40)]) for run in runs]
    assert polyad.parafac2([run + 0.002 * rng.normal(size=run.shape) for run in wide]).rank == 3


@pytest.mark.parametrize("fault", ["spikes in one column", "a noisy run"])
def test_faults_leave_the_other_areas_alone(fault):
    runs, _, areas = chromatograms(8, count=16)
    if fault == "a noisy run":
        runs[0] += np.random.default_rng(0).normal(size=runs[0].shape)
    else:
        for k in range(6):
            runs[k][3 + k, 5] = 30
    found = polyad.parafac2(runs, 3).areas
    np.testing.assert_allclose(matched(found[1:], areas[1:]), areas[1:], rtol=0.1)


def test_new_runs_are_projected():
    runs, _, areas = chromatograms(4, spikes=0.005, count=13)
    fit = polyad.parafac2(runs[:10], 3, nonneg=True)
    new = fit.project(runs[10:])
    np.testing.assert_array_equal(new.factors[2], fit.factors[2])
    np.testing.assert_allclose(matched(np.vstack([fit.areas, new.areas]), areas), areas, rtol=0.1)


@pytest.mark.parametrize(
    "slices, words",
    [
        ([np.ones((4, 3)), np.ones((4, 5))], "slice 1 has 5 columns"),
        ([np.ones((4, 3)), np.ones((0, 3))], "slice 1 is empty"),
        ([np.ones((4, 3)), np.full((4, 3), np.nan)], "slice 1 is empty"),
        ([np.ones((4, 3)), np.ones((1, 3))], "slice 1 has only 1 rows"),
        ([np.full((4, 3), np.inf)], "slice 0 is infinite"),
        ([np.ones((4, 3), complex)], "complex"),
        ([np.ones((4, 1))], "rank is 2"),
        (np.ones((4, 3)), "three modes"),
        ([], "no slices"),
    ],
)
def test_bad_slices_are_named(slices, words):
    with pytest.raises(ValueError, match=words):
        polyad.parafac2(slices, 2)


@pytest.mark.parametrize("nonneg", [False, True])
@pytest.mark.parametrize("value", [0, 1, 1e170])
def test_constant_slices(nonneg, value):
    x = np.full((3, 6, 5), value, float)
    np.testing.assert_allclose(
        polyad.parafac2(x, 2, nonneg=nonneg).to_slices(), x, rtol=1e-4, atol=1e-9
    )


def test_a_time_limit_leaves_a_model():
    fit = polyad.parafac2(chromatograms(5)[0], 3, time_limit=0)
    assert fit.stop_reason == "time_limit" and np.isfinite(fit.areas).all() and fit.warnings


def test_a_folder_of_unequal_runs(tmp_path):
    runs, _, areas = chromatograms(6)
    folder, model, table = (tmp_path / name for name in ("runs", "model.npz", "areas.csv"))
    folder.mkdir()
    header = "time," + ",".join(map(str, range(40, 70)))
    for number, run in enumerate(runs):
        rows = np.c_[5 + 0.003 * number + 0.01 * np.arange(len(run)), run]
        np.savetxt(folder / f"run{number}.csv", rows, delimiter=",", header=header, comments="")
    command("parafac2", folder, "-r", "3", "--nonneg", "-o", model, "--report", tmp_path / "a.html")
    fit = pickle.loads(pickle.dumps(polyad.load(model)))
    assert fit.labels[0][2] == "run2" and fit.axes[2][0] == 40
    np.testing.assert_allclose(matched(fit.areas, areas), areas, rtol=0.1)
    np.testing.assert_allclose(polyad.parafac2(folder, 3, nonneg=True).areas, fit.areas)
    command("project", model, folder, "-o", table)
    found = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(1, 2, 3))
    np.testing.assert_allclose(found, fit.areas, rtol=0.02)
