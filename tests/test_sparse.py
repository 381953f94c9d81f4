"""Fits of sparse tensors, against their full arrays, their optimality conditions and the truth."""

import pickle

import numpy as np
import polyad
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from problems import compose, draw_factors, events

COORDS, TRUTH = events((30, 25, 20), 3, 6000)
COUNTS = polyad.Sparse(COORDS, None, (30, 25, 20))
FULL = np.zeros(COUNTS.shape)
np.add.at(FULL, tuple(COORDS.T), 1)
# Too many cells to be made dense.
WIDE = (3000, 2500, 2000)


def congruence(found, truth):
    """The worst true component's best match."""
    products = 1
    for a, b in zip(found, truth, strict=True):
        products = products * ((a / np.linalg.norm(a, axis=0)).T @ (b / np.linalg.norm(b, axis=0)))
    return abs(products).max(axis=0).min()


def gradients(influence, factors):
    others = ["ijk,jf,kf->if", "ijk,if,kf->jf", "ijk,if,jf->kf"]
    return [
        np.einsum(others[n], influence, *factors[:n], *factors[n + 1 :]) for n in range(len(others))
    ]


def sampled(full, share, shape=None, seed=0):
    kept = np.random.default_rng(seed).random(full.shape) < share
    return polyad.Sparse(np.argwhere(kept), full[kept], shape or full.shape, "missing"), kept


def test_repeats_add_up_and_the_list_survives_pickling():
    assert_array_equal(COUNTS.to_dense(), FULL)
    assert_array_equal(COUNTS.coords, np.argwhere(FULL))
    assert_array_equal(pickle.loads(pickle.dumps(COUNTS)), FULL)
    cancelled = polyad.Sparse([[0, 1], [0, 1], [1, 0], [1, 1]], [2, -2, np.nan, 0], None, "missing")
    assert_array_equal(cancelled, [[np.nan, 0], [np.nan, 0]])


@pytest.mark.parametrize("nonneg", [False, True])
def test_least_squares_is_at_a_minimum_of_the_full_array(nonneg):
    fit = polyad.fit(COUNTS, 3, loss="l2", nonneg=nonneg, tol=1e-13)
    residuals = FULL - fit.to_tensor()
    assert_allclose(fit.relative_error, np.linalg.norm(residuals) / np.linalg.norm(FULL))
    assert_allclose(fit.history[-1], np.sqrt(np.mean(residuals**2)))
    assert_allclose(fit._summary["slab_errors"][1], np.sqrt(np.mean(residuals**2, axis=(0, 2))))
    for factor, gradient in zip(fit.factors, gradients(residuals, fit.factors), strict=True):
        assert abs(gradient[factor != 0]).max() < 1e-3 and gradient.max() < 1e-3
        assert not nonneg or factor.min() >= 0
    dense = polyad.fit(FULL, 3, loss="l2", nonneg=nonneg)
    assert fit.converged and fit.relative_error <= dense.relative_error * (1 + 1e-6)


@pytest.mark.parametrize("share", [1, 0.6])
def test_poisson_is_at_a_maximum_of_the_likelihood(share):
    x, kept = (COUNTS, True) if share == 1 else sampled(FULL, share)
    fit = polyad.fit(x, 3, loss="poisson", tol=1e-12)
    mean = np.maximum(fit.to_tensor(), 1e-300)
    slopes = gradients(kept * (FULL / mean - 1), fit.factors)
    for factor, slope in zip(fit.factors, slopes, strict=True):
        assert abs(factor * slope).max() < 1e-4 and slope.max() < 1e-2
    deviance = 2 * np.sum(kept * (scipy.special.xlogy(FULL, FULL / mean) - FULL + mean))
    assert_allclose(fit._summary["sparse"]["deviance"], deviance)


def test_the_default_says_that_it_chose_poisson_for_counts_alone():
    fit = polyad.fit(COUNTS, 3)
    assert fit.loss == fit.noise.law == "poisson" and "because the values are counts" in repr(fit)
    assert congruence(fit.factors, TRUTH) > 0.97 and fit.trace.attempts[0].fate == "won"
    halves = polyad.Sparse(COUNTS.coords, COUNTS.values / 2, WIDE)
    assert "least squares" in repr(polyad.fit(halves, 3))


@pytest.mark.parametrize(
    "shape", [(900, 12, 700), (500, 7, 24, 300), (10**5, 10**5, 9, 10**5, 10**5)]
)
def test_planted_components_are_found_whatever_the_shape(shape):
    coords, truth = events(np.minimum(shape, 200), 6, 30000)
    fit = polyad.fit(polyad.Sparse(coords, None, shape), 6, starts=1)
    assert congruence([factor[:200] for factor in fit.factors], truth) > 0.9
    assert not fit.factors[0][200:].any() and fit.warnings == []


def test_an_exact_model_is_found_exactly(rng):
    full = compose([own * (abs(own) > 0.8) for own in draw_factors(rng, (20, 30, 25), 4)])
    for unit in (1e-60, 1, 1e60):
        x = polyad.Sparse(np.argwhere(full), unit * full[full != 0], WIDE)
        fit = polyad.fit(x, 4)
        assert_allclose(fit.at(x.coords) / unit, x.values / unit, atol=1e-4)
        assert fit.trace.ending == "the model is exact"


def test_a_matrix_gets_its_singular_values(rng):
    matrix = scipy.sparse.random_array((80, 60), density=0.2, rng=rng)
    expected = np.linalg.svd(matrix.toarray(), compute_uv=False)[:3]
    for given in (matrix, matrix.tocsr(), scipy.sparse.csc_matrix(matrix)):
        assert_allclose(polyad.fit(given, 3, loss="l2", tol=1e-12).weights, expected, rtol=1e-6)


@pytest.mark.parametrize("library", ["scipy.sparse", "sparse", "pyttb"])
def test_other_libraries_arrays_give_the_same_fit(library):
    module, coords, values = pytest.importorskip(library), COUNTS.coords, COUNTS.values
    x = {
        "scipy.sparse": lambda: module.coo_array((values, tuple(coords.T)), WIDE),
        "sparse": lambda: module.COO(coords.T, values, WIDE),
        "pyttb": lambda: module.sptensor(coords, values[:, None], WIDE),
    }[library]()
    fits = [polyad.fit(own, 2, max_iter=3) for own in (x, polyad.Sparse(coords, values, WIDE))]
    assert_array_equal(fits[0].weights, fits[1].weights)


@pytest.mark.parametrize("loss", ["l2", "poisson"])
def test_the_thread_count_changes_no_bit(loss):
    x = polyad.Sparse(events((9000, 2, 300), 4, 60000)[0])
    one, all_ = (polyad.fit(x, 5, loss=loss, max_iter=8, threads=n) for n in (1, None))
    assert all(map(np.array_equal, one.factors, all_.factors))


@pytest.mark.parametrize("nonneg", [False, True])
def test_missing_cells_are_filled_in(rng, nonneg):
    full = compose([abs(own) for own in draw_factors(rng, (40, 35, 30), 3)])
    fit = polyad.fit(sampled(full, 0.1)[0], 3, loss="l2", nonneg=nonneg)
    assert_allclose(fit.to_tensor(), full, atol=1e-3)


def test_ratings_of_rare_users_are_not_overfitted(rng):
    shape = (2000, 800, 10)
    shares = [1 / np.arange(5, size + 5) ** 0.8 for size in shape]
    coords = np.transpose([rng.choice(len(p), 40000, p=p / p.sum()) for p in shares])
    coords = rng.permutation(np.unique(coords, axis=0))
    users, items = (
        rng.normal(size=(size, 3))[at] for size, at in zip(shape[:2], coords.T, strict=False)
    )
    clean = 3 + 0.4 * (users[:, 0] + items[:, 0]) + 0.5 * users[:, 1] * items[:, 1]
    noisy = clean + 0.5 * rng.normal(size=len(clean))
    fit = polyad.fit(polyad.Sparse(coords[2000:], noisy[2000:], shape, "missing"), 5, starts=1)
    assert np.std(fit.at(coords[:2000]) - clean[:2000]) < 0.45 * clean.std()
    assert abs(fit.noise.scale - 0.5) < 0.05


@pytest.mark.parametrize("loss", ["l2", "poisson"])
def test_constraints_hold_and_reach_the_minimum_of_the_full_array(rng, loss):
    grid = np.arange(24)[:, None]
    peaks, people = np.exp(-0.03 * (grid - [6, 16]) ** 2), rng.gamma(0.5, size=(15, 2))
    full = rng.poisson(5 * compose([people, people, peaks])).astype(float)
    x = polyad.Sparse(np.argwhere(full), full[full > 0], full.shape)
    cases = [{2: "unimodal"}, {2: "smooth"}, {(0, 1): "symmetric"}, {2: {"fixed": peaks[:, :1]}}]
    penalised = [{0: "orthogonal"}, {0: {"ridge": 0.3}}, {1: {"sparse": 0.05}}]
    for constraints in cases + (penalised if loss == "l2" else []):
        fit, dense = (polyad.fit(own, 2, loss=loss, constraints=constraints) for own in (x, full))
        assert "listed" in repr(fit)
        difference = np.linalg.norm(fit.to_tensor() - dense.to_tensor())
        assert difference < 0.02 * np.linalg.norm(full), constraints
    tied = polyad.fit(x, 2, loss=loss, constraints=cases[2])
    assert_allclose(abs(tied.factors[0]), abs(tied.factors[1]))
    rises = np.diff(polyad.fit(x, 2, loss=loss, constraints=cases[0]).factors[2], axis=0)
    assert all(np.all(np.diff(np.sign(own[abs(own) > 1e-12])) <= 0) for own in rises.T)


def test_a_small_tensor_keeps_every_loss_and_a_large_one_says_why_not():
    large = polyad.Sparse(COORDS, None, WIDE)
    for options, why in [
        ({"loss": "cauchy"}, "loss cauchy weighs every cell"),
        ({"solver": "gauss-newton"}, "solver gauss-newton reads every cell"),
        ({"weights": np.ones(FULL.shape)}, "needs the full array"),
    ]:
        fit, dense = (polyad.fit(x, 2, **options) for x in (COUNTS, FULL))
        assert_array_equal(fit.weights, dense.weights)
        with pytest.raises(ValueError, match=why):
            polyad.fit(large, 2, **options)


def test_progress_limits_and_a_given_start():
    seen = []
    fit = polyad.fit(COUNTS, 3, starts=1, progress=seen.append)
    assert [step.error for step in seen if step.stage == "fitting"] == fit.history.tolist()
    for options, reason in [({"time_limit": 0}, "time_limit"), ({"max_iter": 2}, "max_iter")]:
        short = polyad.fit(COUNTS, 3, **options)
        assert (short.rank, short.stop_reason) == (3, reason) and short.iterations <= 2
        again = polyad.fit(COUNTS, 3, init=short)
        assert again.converged and again.history[-1] < short.history[-1]
    assert polyad.fit(COUNTS, 3, init=fit, max_iter=1).history[0] <= fit.history[-1] * (1 + 1e-9)


@pytest.mark.parametrize("loss", ["auto", "l2"])
def test_degenerate_lists_give_finite_models(loss):
    for coords in (np.empty((0, 3)), [[5, 6, 7]], [[5, 6, 7], [5, 6, 8]]):
        x = polyad.Sparse(coords, None, WIDE)
        fit = polyad.fit(x, 4, loss=loss)
        assert np.isfinite(fit.weights).all() and fit.relative_error < 1e-5
        assert_allclose(fit.at(x.coords), 1, rtol=1e-5)


@pytest.mark.parametrize("kind", ["counts", "squares", "ratings"])
def test_the_planted_rank_is_chosen(rng, kind):
    if kind == "ratings":
        full = compose([abs(own) for own in draw_factors(rng, (60, 50, 40), 4)])
        x, _ = sampled(full + 0.1 * rng.normal(size=full.shape), 0.08)
    else:
        x = polyad.Sparse(events((300, 200, 50), 4, 40000)[0], None, WIDE)
    selection = polyad.select_rank(x, 7, loss="auto" if kind == "counts" else "l2")
    assert selection.rank == 4 and len(selection.evidence) == 7 and not selection.warnings


@pytest.mark.parametrize("loss", ["l2", "poisson"])
def test_new_samples_are_scored_at_their_own_optimum(loss):
    fit = polyad.fit(COUNTS, 3, loss=loss, tol=1e-12)
    for mode in (0, 2):
        found = fit.project(COUNTS, mode, diagnostics=True)
        assert_allclose(found.scores, fit.factors[mode] * fit.weights, atol=5e-3)
        assert_allclose(found.residuals, fit._summary["slab_errors"][mode], rtol=1e-3)
    with pytest.raises(ValueError, match="must have the model's"):
        fit.project(polyad.Sparse(COORDS, None, (30, 26, 20)))


def test_a_burst_is_an_outlier_and_marks_its_slab():
    coords, _ = events((300, 200, 50), 4, 40000)
    clean = polyad.fit(polyad.Sparse(coords), 4)
    assert len(clean.outliers().indices) == 0 and clean.diagnose().warnings == []
    burst = polyad.Sparse(np.vstack([coords, np.tile([17, 5, 9], (60, 1))]))
    fit = polyad.fit(burst, 4)
    assert fit.outliers().indices[0].tolist() == [17, 5, 9]
    assert fit.diagnose(burst).outlying_slabs[0] == [17]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 1], [2, 5]], [1, 1], (3, 5)), r"row 1 .* \[2, 5\], outside the shape 3 × 5"),
        (([[0, 1], [0, -1]], [1, 1]), r"row 1 .* \[0, -1\], outside"),
        (([[0, 1], [0, 2**40]], [1, 1], (3, 5)), "row 1 .* outside"),
        (([[0, 1], [0, 1.5]], [1, 1]), "row 1 .* not whole"),
        (([[0, 1], [0, 1], [1]], [1, 1, 1]), "row 2 .* another length"),
        (([[0, 1], [0, 2]], [1, 1, 1]), "2 rows, but there are 3 values, so row 2"),
        (([[0, 1, 2], [0, 2, 1]], [1, 1, 1]), "transpose"),
        (([[0, 1]], [1], (2, 2, 2)), "row 0 of coords has 2 indices"),
        (([[0, 1], [1, 1]], [1, np.inf]), "row 1 .* inf"),
        (([[0, 1], [1, 1]], [1, np.nan]), "row 1 .* NaN"),
        (([[0, 1]], [1j]), "must be real"),
        (([[0, 1]], [1], (2, 2**40)), "longer than"),
        (([[0, 1]], [1], (2, 2), "none"), "zero, missing"),
    ],
)
def test_bad_lists_are_refused_with_the_row(arguments, message):
    with pytest.raises(ValueError, match=message):
        polyad.Sparse(*arguments)


def test_a_negative_value_under_poisson_is_named_by_its_row():
    x = polyad.Sparse([[9, 9, 9], [5, 5, 5], [0, 0, 0]], [1, -2, 3])
    with pytest.raises(ValueError, match=r"row 1 \(from 0\) has the value -2"):
        polyad.fit(x, 1, loss="poisson")
