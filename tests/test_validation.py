"""Rank choice beside misfit, split-half validation, preprocessing, penalties and calibration."""

import json
import pickle

import numpy as np
import polyad
import pytest
from problems import command, compose, draw_factors, error, low_rank, noise
from scipy import stats
from test_constraints import SHAPE, spectra

NOISY = compose(spectra()) + 0.003 * noise(SHAPE)


def peaks(axis, centres, width):
    return np.exp(-0.5 * ((np.asarray(axis)[:, None] - centres) / width) ** 2)


def fluorescence(samples=24, amounts=None):
    emission, excitation = np.arange(320, 540, 5), np.arange(240, 400, 8)
    if amounts is None:
        amounts = np.random.default_rng(0).uniform(0.1, 1, (samples, 3))
    shapes = [peaks(emission, [370, 430, 480], 25), peaks(excitation, [270, 310, 350], 20)]
    x = compose([amounts, *shapes])
    labels = [[f"site {n}" for n in range(len(x))], None, None]
    names = ["sample", "emission", "excitation"]
    return polyad.Dataset(x + 0.002 * noise(x.shape), [None, emission, excitation], labels, names)


@pytest.mark.parametrize("loss", ["auto", "l2"])
def test_misfit_of_single_samples_adds_no_component(loss):
    x, rng = fluorescence().values, np.random.default_rng(1)
    for sample in x:
        own = [peaks(range(size), rng.uniform(0, size, 1), 4) for size in sample.shape]
        sample += 0.05 * own[0] * own[1].T
    found = polyad.select_rank(x, 6, nonneg=True, loss=loss)
    assert found.rank == 3 and "recur in halves of the samples" in found.reason
    assert found.evidence[5].held_out_error < found.evidence[2].held_out_error


def test_a_few_unlike_samples_are_validated_in_halves_of_the_entries():
    rng = np.random.default_rng(0)
    factors = [rng.random((size, 12)) ** 2 for size in (8, 16, 18)]
    factors[0] *= [1, 1, *[0.04] * 10]
    factors[0][:, 1] = np.arange(8) == 3
    found = polyad.select_rank(compose(factors), 4, nonneg=True)
    assert found.rank > 1 and found.split_mode is None and "the entries" in found.reason


def test_a_time_limit_and_too_low_a_maximum_are_told():
    assert "time limit" in polyad.select_rank(NOISY, 5, time_limit=0).warnings[0]
    assert "raise max_rank" in polyad.select_rank(NOISY, 2).warnings[0]


def test_the_nway_core_consistency_has_even_weights():
    rng, diagonal = np.random.default_rng(7), np.einsum("ab,bc->abc", np.eye(3), np.eye(3))
    tucker = diagonal * [9, 3, 1] + 0.2 * rng.normal(size=(3, 3, 3))
    x = np.einsum("abc,ia,jb,kc->ijk", tucker, *draw_factors(rng, (30, 31, 32), 3))
    weights, factors = polyad.fit(x, 3, loss="l2")
    duals = [np.linalg.pinv(factor * np.cbrt(weights)) for factor in factors]
    core = np.einsum("ijk,ai,bj,ck->abc", x, *duals)
    found = polyad.select_rank(x, 3, loss="l2").evidence[2].core_consistency_nway
    assert 100 - found == pytest.approx(100 * np.sum((core - diagonal) ** 2) / np.sum(core**2), 0.2)


@pytest.mark.parametrize("complex_", [False, True])
def test_halves_are_fits_of_their_own_samples(complex_):
    x = low_rank((13, 9, 10), 3, complex_=complex_) + 0.1 * noise((13, 9, 10))
    found = polyad.split_half(x, 3, splits=4, loss="l2", tol=1e-10)
    assert found.validated and found.congruence.shape == (4, 2, 3)
    assert len({tuple(part.slabs) for part in found.parts}) == 8
    for a, b in found.pairs:
        assert sorted(found.parts[a].slabs + found.parts[b].slabs) == list(range(13))
    for part in found.parts:
        alone = polyad.fit(x[part.slabs], 3, loss="l2", tol=1e-10)
        assert polyad.match(part.factors, alone.factors).congruence.min() > 1 - 1e-6
        assert part.factors[1] == pytest.approx(found.fit.factors[1], abs=0.1)
    assert not polyad.split_half(x, 4).validated


def test_a_component_of_one_group_fails_between_groups():
    amounts = np.random.default_rng(0).uniform(0.1, 1, (24, 3))
    amounts[:12, 2] = 0
    data = fluorescence(amounts=amounts)
    assert polyad.split_half(data, 3, nonneg=True).validated
    groups = {f"site {n}": "lake" if n < 12 else "river" for n in reversed(range(24))}
    found = polyad.split_half(data, 3, groups=groups, nonneg=True)
    assert not found.validated and found.parts[0].slabs == list(range(12))
    with pytest.raises(ValueError, match="2 entries for 24"):
        polyad.split_half(data, 3, groups=["a", "b"])


def test_starts_agree_only_on_a_unique_model():
    assert np.median([start.congruence for start in polyad.compare_starts(NOISY, 3, 5)]) > 0.999
    first, second, third = draw_factors(np.random.default_rng(0), (8, 9, 10), 3)
    starts = polyad.compare_starts(compose([first[:, [0, 0, 0]], second, third]), 3, 5, loss="l2")
    assert all(start.relative_error < 1e-4 and start.congruence < 0.99 for start in starts)


@pytest.mark.parametrize(("center", "scale"), [(0, 1), ([0, 2], 1), (0, 0), (None, [1, 2])])
def test_preprocessing_holds_with_gaps_and_is_undone(center, scale, tmp_path):
    x = 5 + low_rank((12, 9, 10), 2) * 10.0 ** np.linspace(-1, 2, 9)[:, None]
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    data = polyad.preprocess(x, center, scale)
    for mode in [] if center is None else np.ravel(center):
        assert np.nanmean(data.values, mode) == pytest.approx(0, abs=1e-6)
    for mode in np.ravel(scale):
        others = tuple({0, 1, 2} - {mode})
        assert np.nanmean(data.values**2, others) == pytest.approx(1, abs=1e-6)
    polyad.fit(data, 6, loss="l2", starts=4).save(tmp_path / "model.npz")
    fit = pickle.loads(pickle.dumps(polyad.load(tmp_path / "model.npz")))
    assert np.nanstd(fit.residuals(x)) < 0.1 * np.nanstd(x)
    assert fit.residuals(data) == pytest.approx(x - fit.to_tensor(), nan_ok=True, abs=1e-9)
    scores = (fit.factors[0] * fit.weights)[3:6]
    for new in (x[3:6], data[3:6]):
        assert fit.project(new) == pytest.approx(scores, abs=0.02 * abs(scores).max())


def test_entries_of_weight_0_stay_out_of_the_means(tmp_path):
    x = 5 + low_rank((12, 9, 10), 2)
    weights = np.random.default_rng(0).choice([0, 1.0, 2.0], x.shape, p=[0.05, 0.5, 0.45])
    spoilt = np.where(weights > 0, x, 1e6)
    data = polyad.preprocess(spoilt, 0, 1, weights=weights)
    gaps = polyad.preprocess(np.where(weights > 0, x, np.nan), 0, 1)
    np.testing.assert_array_equal(data.values, gaps.values)
    np.save(tmp_path / "x.npy", spoilt)
    np.save(tmp_path / "w.npy", weights)
    flags = "--rank 2 --loss l2 --center 0 --scale-within 1 --weights w.npy -o m.npz"
    command("fit", "x.npy", *flags.split(), "--report", "r.html", cwd=tmp_path)
    expected = polyad.fit(data, 2, loss="l2", weights=weights).to_tensor()
    assert polyad.load(tmp_path / "m.npz").to_tensor() == pytest.approx(expected, abs=1e-3)
    assert np.std(expected - x) < 0.15 * np.std(x)


@pytest.mark.parametrize("step", [polyad.clean_fluorescence, polyad.fluorescence_indices])
def test_preprocessed_data_is_not_taken_for_measured_fluorescence(step):
    with pytest.raises(ValueError, match="call preprocess last"):
        step(polyad.preprocess(fluorescence(), center=0))


def test_a_part_of_preprocessed_data_keeps_its_units():
    raw = fluorescence()
    part = polyad.preprocess(raw, "sample", "emission").drop(sample="site 3", emission=320)
    assert polyad.fit(part, 4).to_tensor() == pytest.approx(
        np.delete(raw.values, 3, 0)[:, 1:], abs=0.02
    )
    assert part[0].values == pytest.approx(raw.values[0, 1:])
    assert (polyad.preprocess(np.full((3, 4), 0.1), 0, 1).values ** 2).max() < 1e-30
    with pytest.raises(ValueError, match="no mode"):
        polyad.preprocess(raw, center="time")


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_penalties_of_one_component_have_closed_forms(unit):
    x = unit * low_rank((20, 9, 10), 1)
    plain, options = polyad.fit(x, 1), {"loss": "l2", "tol": 1e-12}
    ridge = polyad.fit(x, 1, constraints={0: {"ridge": 0.25}}, **options)
    assert ridge.weights == pytest.approx(plain.weights / 1.25)
    sparse, column = polyad.fit(x, 1, constraints={0: {"sparse": 0.5}}, **options), plain[1][0]
    shrunk = np.sign(column) * np.maximum(abs(column) - 0.5 / np.sqrt(20), 0)
    assert sparse.factors[0] * sparse.weights / plain.weights == pytest.approx(shrunk, abs=1e-6)


@pytest.mark.parametrize("loss", ["auto", "l2", "l1", "huber", "cauchy", "student", "poisson"])
def test_penalties_work_under_every_loss(loss):
    rng = np.random.default_rng(0)
    truth = [0.3 + rng.gamma(1, 3, (size, 2)) for size in (30, 12, 14)]
    truth[0] = rng.uniform(2, 6, (30, 2))
    truth[0][:12, 0] = truth[0][18:, 1] = 0
    clean = compose(truth)
    x = rng.poisson(clean + 0.001)
    fit = polyad.fit(x, 2, loss=loss, constraints={0: {"sparse": 0.1}})
    order = polyad.match(fit, truth).order
    zeros = fit.factors[0][:, order] == 0
    assert zeros[truth[0] == 0].mean() > 0.5 and not zeros[truth[0] > 0].any()
    ridge = polyad.fit(x, 2, loss=loss, constraints={1: {"ridge": 0.02}})
    assert 0.01 < 1 - ridge.weights.sum() / polyad.fit(x, 2, loss=loss).weights.sum() < 0.04
    assert error(fit, clean) < 0.2


def test_new_samples_show_an_interferent_and_unusual_amounts():
    data = fluorescence()
    fit, new = polyad.fit(data, 3), fluorescence(amounts=np.full((3, 3), [[0.5], [0.5], [5]]))
    new.values[1] += 0.1 * peaks(range(44), 8, 3) * peaks(range(20), 15, 2).T
    found = fit.project(new, diagnostics=True)
    assert (found.residuals > found.residual_limit).tolist() == [False, True, False]
    assert (found.leverage > found.leverage_limit).tolist() == [False, False, True]
    own = fit.project(data, diagnostics=True)
    assert own.leverage == pytest.approx(fit.diagnose().leverage[0], abs=1e-3)


def test_calibration_sees_past_an_interferent():
    amounts = np.random.default_rng(3).uniform(0.1, 1, (12, 3))
    amounts[:6, 1] = 0
    fit = polyad.fit(fluorescence(amounts=amounts), 3)
    found = polyad.calibrate(fit, {f"site {n}": amounts[n, 0] for n in range(6)})
    assert found.predicted[:, 0] == pytest.approx(amounts[:, 0], abs=0.005)
    scores = (fit.factors[0] * fit.weights)[:, found.components[0]]
    line = stats.linregress(amounts[:6, 0], scores[:6])
    assert (found.slopes[0], found.correlations[0]) == pytest.approx((line.slope, line.rvalue))
    spread = np.var(amounts[:6, 0]) * 7 + (found.predicted[:, 0] - amounts[:6, 0].mean()) ** 2
    assert found.errors[:, 0] == pytest.approx(line.stderr / line.slope * np.sqrt(spread))
    scaled = polyad.fit(polyad.preprocess(fluorescence(amounts=amounts), scale=0), 3)
    known = np.r_[amounts[:6, 0], [np.nan] * 6]
    assert polyad.calibrate(scaled, known).predicted == pytest.approx(found.predicted, abs=0.005)
    with pytest.raises(ValueError, match="at least 3"):
        polyad.calibrate(fit, [1, 2] + [np.nan] * 10)
    with pytest.raises(ValueError, match="no sample"):
        polyad.calibrate(fit, {"site 99": 1})


def test_the_commands_validate_preprocess_and_calibrate(tmp_path):
    amounts = np.random.default_rng(3).uniform(0.1, 1, (12, 3))
    fluorescence(amounts=amounts).save(tmp_path / "x.npz")
    flags = "--rank 3 --center sample --scale-within 1 --random-starts 2 --json -o m.npz"
    found = command("validate", "x.npz", *flags.split(), "--report", "r.html", cwd=tmp_path)
    assert json.loads(found.stdout)["validated"] and len(json.loads(found.stdout)["starts"]) == 2
    assert "Split-half validation" in (tmp_path / "r.html").read_text("utf-8")
    rows = "".join(f"site {n},{amounts[n, 0]},{amounts[n, 2]}\n" for n in (4, 0, 7, 2))
    (tmp_path / "known.csv").write_text("sample,first,last\n" + rows)
    table = command("calibrate", "m.npz", "known.csv", cwd=tmp_path).stdout.splitlines()
    assert table[0] == "sample,first,first error,last,last error"
    assert float(table[-1].split(",")[3]) == pytest.approx(amounts[-1, 2], abs=0.02)
    scored = command("project", "m.npz", "x.npz", "--diagnostics", cwd=tmp_path)
    assert scored.stdout.splitlines()[0].endswith("residual,leverage")


def test_a_report_has_contours_and_warnings_have_names(tmp_path):
    data = fluorescence()
    data.values[5] += 0.02 * noise(data.shape[1:], seed=4)
    data.values[:, 0] = np.nan
    data.values[9, :, 4] *= 1.3
    fit = polyad.fit(data, 3)
    warnings = " ".join(fit.diagnose(data).warnings)
    assert "no data in emission 320" in warnings and "(from 0)" not in warnings
    assert "site 5" in warnings and "[sample site 9, excitation 272]" in warnings
    fit.report(tmp_path / "r.html", data)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Peak at excitation 312 nm, emission 430 nm" in page and "Fmax" in page


def test_a_report_of_very_many_samples_is_small(tmp_path):
    x = low_rank((50_000, 3, 4), 2) + 0.1 * noise((50_000, 3, 4))
    labels = [f"{'long name ' * 30}{n}" for n in range(len(x))]
    data = polyad.Dataset(x, labels=[labels, None, None])
    polyad.fit(data, 2, loss="l2").report(tmp_path / "r.html", data)
    assert (tmp_path / "r.html").stat().st_size < 400_000
