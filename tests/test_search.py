"""The default fit ends at the best minimum, also where its shortcuts could mislead it."""

import numpy as np
import polyad
import pytest
from problems import compose, draw_factors, error, low_rank, noise
from tensorly.cp_tensor import CPTensor
from tensorly.decomposition import parafac


def residual(x, model):
    return np.linalg.norm(x - model.to_tensor())


def polished(x, factors):
    """TensorLy's minimum near these factors."""
    start = CPTensor((None, [factor.copy() for factor in factors]))
    return parafac(x, factors[0].shape[1], 25, init=start, tol=0)


@pytest.mark.parametrize("shape", [(90, 80, 70), (24, 20, 22, 26), (5000, 6, 7)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("loss", ["l2", "auto"])
def test_large_clean_data_takes_few_passes_to_the_minimum(shape, order, loss):
    factors = draw_factors(np.random.default_rng(0), shape, 3)
    x = np.asarray(compose(factors) + 0.3 * noise(shape), order=order)
    fit = polyad.fit(x, 3, loss=loss)
    assert residual(x, fit) < (1 + 1e-5) * residual(x, polished(x, factors))
    assert fit.relative_error == pytest.approx(residual(x, fit) / np.linalg.norm(x), rel=1e-9)
    assert fit.passes <= (4 if order == "C" else 9)
    assert np.array_equal(polyad.fit(x, 3, loss=loss, threads=1).weights, fit.weights)


@pytest.mark.parametrize("complex_", [False, True])
def test_large_exact_data_is_fitted_to_rounding(complex_):
    x = low_rank((70, 60, 50), 4, complex_=complex_)
    assert error(polyad.fit(x, 4, loss="l2"), x) < 1e-12


@pytest.mark.parametrize("where", [(0, 0, 5), (1, 1, 5)])
def test_one_odd_entry_counts_whether_or_not_a_thinned_start_sees_it(where):
    clean = low_rank((70, 60, 50), 3)
    x = clean + 0.01 * noise(clean.shape)
    for value in (np.nan, 1e9):
        x[where] = value
        assert error(polyad.fit(x, 3), clean) < 1e-3
    x[where] = np.inf
    with pytest.raises(ValueError, match=rf"entry \[{where[0]}, {where[1]}, 5\] is infinite"):
        polyad.fit(x, 3)


def test_a_strong_component_in_one_slab_is_not_missed():
    factors = draw_factors(np.random.default_rng(1), (70, 60, 50), 3)
    factors[0][:, 0] = 12 * (np.arange(70) == 1)
    x = compose(factors) + 0.3 * noise((70, 60, 50))
    assert polyad.fit(x, 2, loss="l2").factors[0][1, 0] ** 2 > 0.99


@pytest.mark.parametrize("seed", range(12))
def test_too_low_a_rank_takes_the_strongest_components(seed):
    rng, shape = np.random.default_rng(seed), (12, 18, 25, 20)
    factors = [np.sign(factor) for factor in draw_factors(rng, shape, 3)]
    factors[0] *= [1, 0.85, 0.7]
    x = compose(factors) + 2.5 * rng.normal(size=shape)
    best = polished(x, [factor[:, :1] for factor in factors])
    assert residual(x, polyad.fit(x, 1, loss="l2")) < 1.001 * residual(x, best)


@pytest.mark.parametrize("shape", [(30, 30, 30), (15, 12, 10, 8), (60, 50)])
@pytest.mark.parametrize("seed", range(6))
def test_a_spare_component_adds_no_outliers_to_the_model(shape, seed):
    clean = low_rank(shape, 2, seed)
    x = clean + 0.01 * noise(shape, "cauchy", 100 + seed)
    assert error(polyad.fit(x, 3), clean) < 3 * error(polyad.fit(x, 2), clean)


@pytest.mark.parametrize("seed", range(6))
def test_outliers_of_one_sign_in_three_entries_of_ten_are_ignored(seed):
    rng, clean = np.random.default_rng(100 + seed), low_rank((20, 20, 20), 3, seed)
    spikes = (rng.random(clean.shape) < 0.3) * rng.uniform(5, 50, clean.shape) * clean.std()
    assert error(polyad.fit(clean + 0.1 * rng.normal(size=clean.shape) + spikes, 3), clean) < 0.03


@pytest.mark.parametrize("seed", [3, 6, 7])
def test_peaks_of_collinear_components_are_not_taken_for_outliers(seed):
    rng = np.random.default_rng(seed)
    draw = rng.normal
    clean = compose(
        [0.95**0.5 * draw(size=(n, 1)) + 0.05**0.5 * draw(size=(n, 14)) for n in (22, 24, 26)]
    )
    assert error(polyad.fit(clean + 0.003 * rng.standard_cauchy(clean.shape), 14), clean) < 3e-4


@pytest.mark.filterwarnings("ignore:the fit has not converged", "ignore:components")
def test_the_algebraic_start_survives_noise_at_a_high_rank():
    errors, left = 0.5 * noise((45, 42, 48)), []
    for seed in range(10):
        x = low_rank(errors.shape, 30, seed) + errors
        left.append(residual(x, polyad.fit(x, 30, loss="l2", init="algebraic", max_iter=1)))
    assert np.mean(left) < 3.2 * np.linalg.norm(errors)


@pytest.mark.parametrize("loss", ["l2", "auto"])
@pytest.mark.parametrize("gain", [0, 1, -3])
def test_two_slabs_that_are_alike_give_the_fit_of_one(gain, loss):
    slab = low_rank((900, 18), 4) + noise((900, 18))
    x, least = np.stack([gain * slab, slab]), np.linalg.svd(slab)[1]
    fit = polyad.fit(x, 4, loss=loss)
    assert fit.relative_error < 1.02 * np.linalg.norm(least[4:]) / np.linalg.norm(least)


def inexact(shape, seed):
    """Many positive components of falling strength, of which a model takes only a few."""
    rng = np.random.default_rng(seed)
    factors = [rng.random((size, 25)) ** 3 for size in shape]
    factors[0] *= 0.8 ** np.arange(25)
    return compose(factors) + 0.002 * rng.normal(size=shape)


@pytest.mark.parametrize("shape", [(60, 50, 40), (30, 9, 20, 25)])
@pytest.mark.parametrize("nonneg", [False, True])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_fit_of_misfit_ends_where_plain_sweeps_gain_nothing(shape, nonneg, gaps):
    x = inexact(shape, 0)
    x[np.random.default_rng(1).random(shape) < gaps] = np.nan
    fit = polyad.fit(x, 4, loss="l2", nonneg=nonneg)
    swept = polyad.fit(x, 4, loss="l2", nonneg=nonneg, init=fit, solver="als", max_iter=100, tol=0)
    assert fit.converged and fit.relative_error < 1.0005 * swept.relative_error
    own = np.sqrt(np.nansum((x - fit.to_tensor()) ** 2) / np.nansum(x**2))
    assert fit.relative_error == pytest.approx(own, rel=1e-9)
    assert all(np.diff(fit.history) <= 1e-12)
    assert not nonneg or min(factor.min() for factor in fit.factors) >= 0


@pytest.mark.parametrize("seed", range(4))
def test_misfit_reaches_the_peers_best_minimum_in_few_passes_on_any_threads(seed):
    x = inexact((60, 50, 40), seed)
    peer = min(residual(x, parafac(x, 5, 300, "random", random_state=n)) for n in range(3))
    fit = polyad.fit(x, 5, loss="l2")
    assert residual(x, fit) < 1.001 * peer and fit.passes < 80
    assert np.array_equal(polyad.fit(x, 5, loss="l2", threads=1).weights, fit.weights)
