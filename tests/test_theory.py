"""Published solvers, bounds, uniqueness and studies."""

import csv
import json
from itertools import combinations

import numpy as np
import polyad
import pytest
from polyad.noise import Cauchy, Gaussian
from problems import command, compose, draw_factors, error, noise
from scipy.linalg import null_space
from scipy.optimize import linprog


def absolute_cost(x, model):
    return np.nansum(np.abs((x - model).real) + np.abs((x - model).imag))


def l1_regression(design, target):
    if np.iscomplexobj(design):
        design = np.block([[design.real, -design.imag], [design.imag, design.real]])
        re, im = np.split(l1_regression(design, np.r_[target.real, target.imag]), 2)
        return re + 1j * im
    dual = linprog(-target, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=(-1, 1))
    return -dual.eqlin.marginals


def problem(seed, complex_, shape=(4, 5, 10)):
    rng = np.random.default_rng(seed)
    x = compose(draw_factors(rng, shape, 3, complex_)) + 0.3 * rng.laplace(size=shape)
    return x + (0.3j * rng.laplace(size=shape) if complex_ else 0), draw_factors(
        rng, shape, 3, complex_
    )


@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_alternating_lp_takes_the_steps_of_an_lp_library(seed, complex_):
    x, factors = problem(seed, complex_)
    x[0, 1, 2] = np.nan
    fit = polyad.fit(x, 3, solver="alternating-lp", init=factors, max_iter=3)
    for mode in [0, 1, 2] * 3:
        design = polyad.khatri_rao(factors[:mode] + factors[mode + 1 :])
        rows = np.moveaxis(x, mode, 0).reshape(x.shape[mode], -1)
        factors[mode] = np.array([l1_regression(design[r == r], r[r == r]) for r in rows])
    assert error(fit, compose(factors)) < 1e-6


def test_weighted_median_takes_the_steps_of_a_plain_loop():
    x, factors = problem(0, False)
    fit = polyad.fit(x, 3, solver="weighted-median", init=factors, max_iter=2)
    for mode in [0, 1, 2] * 2:
        design = polyad.khatri_rao(factors[:mode] + factors[mode + 1 :])
        for row, target in zip(factors[mode], polyad.unfold(x, mode), strict=True):
            for f, column in enumerate(design.T):
                residual = target - design @ row
                steps = residual / column
                row[f] += steps[np.abs(residual - steps[:, None] * column).sum(axis=1).argmin()]
    assert error(fit, compose(factors)) < 1e-9


@pytest.mark.parametrize("complex_", [False, True])
def test_atld_takes_the_published_steps(complex_):
    x, factors = problem(0, complex_)
    fit = polyad.fit(x, 3, solver="atld", init=factors, max_iter=3)
    for mode in [0, 1, 2] * 3:
        left, right = (np.linalg.pinv(f) for f in factors[:mode] + factors[mode + 1 :])
        factors[mode] = np.array([np.diag(left @ s @ right.T) for s in np.moveaxis(x, mode, 0)])
    assert error(fit, compose(factors)) < 1e-9


@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize("shape", [(4, 5, 10), (14, 15, 16)])
def test_the_default_l1_solver_beats_the_published_ones(shape, complex_):
    for seed in range(3):
        x, _ = problem(seed, complex_, shape)
        best, *published = (
            absolute_cost(x, polyad.fit(x, 3, loss="l1", solver=solver).to_tensor())
            for solver in ("auto", "alternating-lp", "weighted-median")
        )
        assert best < min(published)


def test_the_change_between_tensors_stops_a_fit():
    x, start = problem(0, False)
    options = {"loss": "l2", "solver": "als", "init": start}
    fit = polyad.fit(x, 3, change_tol=1e-9, **options)
    models = [polyad.fit(x, 3, tol=0, max_iter=fit.iterations - n, **options) for n in range(3)]
    changes = np.sum(np.diff([model.to_tensor() for model in models], axis=0) ** 2, (1, 2, 3))
    assert fit.converged and changes[0] < 1e-9 < changes[1]
    with pytest.raises(ValueError, match="only with loss l1"):
        polyad.fit(x, 3, loss="l2", solver="alternating-lp")


def explicit_variances(factors):
    """The bound at unit information, from the Jacobian and the stated pins."""
    columns, pins = [], []
    for mode, factor in enumerate(factors):
        for place in np.eye(factor.size):
            columns.append(
                compose([*factors[:mode], place.reshape(factor.shape), *factors[mode + 1 :]])
            )
        for pick in np.eye(factor.shape[1])[: factor.shape[1] * bool(mode)]:
            pins.append([f.conj() * pick * (n == mode) for n, f in enumerate(factors)])
    free = null_space([np.vstack(pin).ravel() for pin in pins])
    jacobian = np.reshape(columns, (len(columns), -1)).T @ free
    return np.diag(free @ np.linalg.inv(jacobian.conj().T @ jacobian) @ free.conj().T).real


@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize("shape", [(4, 5, 6), (2, 7, 4), (3, 4, 2, 5)])
def test_the_bound_is_that_of_the_explicit_jacobian(shape, complex_):
    factors = draw_factors(np.random.default_rng(0), shape, 3, complex_)
    bound, variance = polyad.crb(factors, Cauchy(0.5)), (1 + complex_) * 0.5
    assert np.vstack(bound.factor_variances).ravel() == pytest.approx(
        variance * explicit_variances(factors)
    )
    assert bound.tensor_mse == pytest.approx(variance * 3 * (sum(shape) - len(shape) + 1))


def test_the_limit_is_that_of_a_long_mode_and_a_matrix_has_no_factor_bound():
    first, *others = draw_factors(np.random.default_rng(0), (5, 4, 6), 3)
    limit = polyad.crb([first, *others], Gaussian(), growing=0)
    long = polyad.crb([np.tile(first, (4000, 1)), *others], Gaussian())
    assert long.factor_variances[0][:5] == pytest.approx(limit.factor_variances[0], rel=1e-2)
    assert 20_000 * long.factor_variances[1] == pytest.approx(limit.factor_variances[1])
    assert long.tensor_mse / 20_000 == pytest.approx(limit.tensor_mse, rel=1e-2)
    matrix = polyad.crb(others, Gaussian())
    assert matrix.tensor_mse == 3 * (4 + 6 - 3) and np.isinf(matrix.factor_variances[0]).all()


@pytest.mark.parametrize("missing", [0, 0.4])
@pytest.mark.parametrize("law", ["gaussian", "cauchy"])
def test_intervals_cover_95_percent(law, missing):
    shape, covered = (15, 20, 25), []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        clean = compose(draw_factors(rng, shape, 3))
        truth = polyad.fit(clean, 3)
        x = np.where(
            rng.random(shape) < missing, np.nan, clean + 0.2 * noise(shape, law, 99 + seed)
        )
        fit = polyad.fit(x, 3)
        order, errors = polyad.match(fit, truth).order, fit.standard_errors()
        hits = [np.abs(fit.weights[order] - truth.weights) < 1.96 * errors.weights[order]]
        for found, spread, wanted in zip(fit.factors, errors.factors, truth.factors, strict=True):
            aligned = found[:, order] * np.sign(np.sum(found[:, order] * wanted, axis=0))
            hits.extend(np.abs(aligned - wanted) < 1.96 * spread[:, order])
        covered.append(hits)
    print(law, missing, np.mean(covered), np.mean(covered, axis=(0, 2))[0])
    assert 0.92 < np.mean(covered) < 0.98
    assert 0.88 < np.mean(covered, axis=(0, 2))[0]


def test_k_rank_is_that_of_a_search_through_all_subsets():
    rng = np.random.default_rng(0)
    for _ in range(200):
        matrix = rng.integers(-1, 2, (rng.integers(1, 6), rng.integers(1, 7))) * 1j
        count = matrix.shape[1]
        sizes = range(1, count + 1)
        regular = [
            all(np.linalg.matrix_rank(matrix[:, s]) == k for s in combinations(range(count), k))
            for k in sizes
        ]
        assert polyad.k_rank(matrix * 10.0 ** rng.integers(-200, 200, count)) == sum(regular)
    with pytest.warns(UserWarning, match="too costly"):
        found = polyad.k_rank(noise((30, 90)))
    assert not found.exact and 3 <= found < found.at_most == 30
    assert polyad.khatri_rao_k_rank([2, 3], 9) == 4


@pytest.mark.parametrize(
    ("shape", "rank", "verdict", "reason"),
    [
        ((4, 4, 4), 5, "unique", "Kruskal"),
        ((2, 2, 2, 2, 2), 3, "unique", "Kruskal"),
        ((4, 4, 9), 9, "unique", "Lathauwer"),
        ((2, 2, 4, 9), 9, "unique", "Lathauwer"),
        ((5, 6), 1, "unique", "rank 1"),
        ((5, 1, 6), 2, "not unique", "matrix"),
        ((2, 2, 9), 3, "not unique", "necessary"),
        ((2, 2, 9), 5, "not unique", ""),
        ((5, 5, 5), 7, "not established", "neither"),
    ],
)
def test_uniqueness(shape, rank, verdict, reason):
    factors = draw_factors(np.random.default_rng(0), shape, rank)
    for found in (polyad.uniqueness(factors), polyad.generic_uniqueness(shape, rank)):
        assert found.verdict == verdict and reason in found.reason


def test_proportional_columns_are_not_unique_and_matching_sees_through_order_and_scale():
    factors = draw_factors(np.random.default_rng(0), (6, 7, 8), 4, complex_=True)
    found = polyad.match([f[:, [2, 0, 3, 1]] * [1j, -2, 3, 1e-5] for f in factors], factors)
    assert found.order.tolist() == [1, 3, 0, 2]
    assert found.congruence == pytest.approx(1) and found.rmse == pytest.approx(0, abs=1e-12)
    factors[1][:, 3] = 2j * factors[1][:, 0]
    assert polyad.uniqueness(factors).verdict == "not unique"


def test_a_study_is_seeded_and_finds_the_bound():
    settings = {"noises": ["gaussian", "cauchy"], "levels": np.array([0.1]), "trials": 40}
    one, many = (polyad.study(threads=n, **settings).rows for n in (1, 8))
    assert [row["rmse"] for row in one] == [row["rmse"] for row in many]
    ratios = [row["mean_ratio"] for row in one]
    assert ratios[:2] == pytest.approx([1, 1], abs=0.1) and ratios[2] > 100 and ratios[3] < 1.6
    with pytest.raises(ValueError, match="unknown field `level`"):
        polyad.study(level=[1])


def test_the_typical_rank_is_two_with_probability_pi_over_four():
    real, complex_ = polyad.study("typical-rank", trials=1000).rows
    assert real["rank_2_by_fitting"] == pytest.approx(np.pi / 4, abs=0.04)
    assert real["rank_2_by_fitting"] == pytest.approx(real["rank_2_by_algebra"], abs=0.005)
    assert complex_["rank_2_by_fitting"] == 1


@pytest.mark.parametrize("preset", ["densities", "convergence", "snr", "identifiability"])
def test_presets_write_a_table_and_a_page(preset, tmp_path):
    command("study", preset, "--trials", 2, "-o", "s.csv", "--report", "s.html", cwd=tmp_path)
    assert len(list(csv.DictReader((tmp_path / "s.csv").open(encoding="utf-8")))) >= 20
    assert (tmp_path / "s.html").read_text("utf-8").count("<svg") >= 2


def test_simulate_bound_and_study_share_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    law = ["--noise", "isotropic-cauchy", "--scale", 0.1]
    command(
        "simulate",
        "--shape",
        "8x9x10",
        "-r",
        2,
        "--complex",
        *law,
        "-o",
        "x.npy",
        "--truth",
        "t.npz",
    )
    assert (
        polyad.match(polyad.fit(np.load("x.npy"), 2), polyad.load("t.npz")).congruence.min() > 0.99
    )
    bound = json.loads(command("bound", "t.npz", *law, "--json").stdout)
    assert bound["tensor_mse"] == pytest.approx(100 * 0.01 / 0.6)
    (tmp_path / "s.toml").write_text('noises = ["isotropic-cauchy"]\nlevels = [0.1]\ntrials = 3')
    command("study", "s.toml", "--model", "t.npz", "--methods", "auto", "-o", "s.csv")
    (row,) = csv.DictReader(open("s.csv"))
    assert float(row["bound"]) ** 2 * 720 == pytest.approx(bound["tensor_mse"])
    assert "alpha" in command("bound", "t.npz", "--noise", "stable-0", status=2).stderr
    assert "scale" in command("bound", "t.npz", "--scale", "-1", status=2).stderr
