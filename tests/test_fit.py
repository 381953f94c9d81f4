import copy
import pickle

import numpy as np
import polyad
import pytest
import tensorly
from problems import compose, draw_factors, error, low_rank, noise
from scipy.optimize import least_squares
from tensorly.decomposition import parafac

X = low_rank((9, 8, 7), 3)
LOSSES = ["auto", "l2", "l1", "huber", "cauchy", "student"]


def replaced(x, where, value):
    x = x.copy()
    x[where] = value
    return x


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "g", "c8", ">c16", "u1", ">i4", "i8", "O"])
@pytest.mark.parametrize("order", "CF")
def test_every_number_type_and_order(dtype, order):
    x = compose([np.random.default_rng(n).integers(0, 5, (6 + n, 2)) for n in range(3)])
    assert error(polyad.fit(x.astype(dtype, order=order), 2), x) < 1e-6


def test_views_give_the_fit_of_their_copies():
    x = low_rank((12, 14, 16), 2) + 0.1 * noise((12, 14, 16), "cauchy")
    records = np.zeros(x.shape, [("tag", "f8"), ("value", "c16")])
    records["value"] = x
    for view in (x.T, x.transpose(1, 0, 2), x[::-1, ::2, 1:], records["value"]):
        assert error(polyad.fit(view, 2), polyad.fit(view.copy(), 2).to_tensor()) < 1e-6


@pytest.mark.parametrize("loss", LOSSES)
def test_nan_a_mask_and_weight_zero_all_mean_missing(loss):
    x = X + 0.05 * noise(X.shape)
    gaps = np.random.default_rng(2).random(x.shape) < 0.2
    junk = replaced(x, gaps, np.inf)
    first = polyad.fit(replaced(x, gaps, np.nan), 3, loss=loss)
    assert error(first, X) < 0.03
    assert error(polyad.fit(np.ma.masked_array(junk, gaps), 3, loss=loss), first.to_tensor()) < 1e-9
    assert error(polyad.fit(junk, 3, loss=loss, weights=~gaps), first.to_tensor()) < 1e-9
    recomputed = np.linalg.norm((x - first.to_tensor())[~gaps]) / np.linalg.norm(x[~gaps])
    assert first.relative_error == pytest.approx(recomputed, rel=1e-9)


@pytest.mark.parametrize("solver", ["als", "gauss-newton"])
@pytest.mark.parametrize(
    ("loss", "width"), [("l2", 1), ("huber", 1.345 * 0.2), ("cauchy", 0.2)], ids=str
)
def test_weighted_minimum_is_scipys(solver, loss, width):
    rng = np.random.default_rng(3)
    start = draw_factors(rng, (6, 5, 7), 2)
    weights = rng.uniform(0.1, 5, (6, 5, 7))
    x = compose(start) + 0.2 * rng.laplace(size=weights.shape) / np.sqrt(weights)

    def model(flat):
        return compose(np.split(flat.reshape(-1, 2), [6, 11]))

    peer = least_squares(
        lambda flat: (np.sqrt(weights) * (x - model(flat))).ravel(),
        np.vstack(start).ravel(),
        loss=loss.replace("l2", "linear"),
        f_scale=width,
        ftol=1e-14,
        xtol=1e-14,
    )
    scale = None if loss == "l2" else 0.2
    fit = polyad.fit(x, 2, loss=loss, scale=scale, solver=solver, weights=weights, tol=1e-13)
    assert error(fit, model(peer.x)) < 1e-5


@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1e160, 1e300])
@pytest.mark.parametrize("loss", ["auto", "l2"])
def test_units_change_nothing(unit, loss):
    x = X + 0.1 * noise(X.shape)
    plain = polyad.fit(x, 3, loss=loss)
    scaled = polyad.fit(x * unit, 3, loss=loss, weights=np.full(x.shape, 1 / unit))
    assert error(plain, scaled.to_tensor() / unit) < 1e-3
    assert error(plain, polyad.fit(x * unit, 3, loss=loss, init=scaled).to_tensor() / unit) < 1e-3


@pytest.mark.parametrize("spike", [1e3, 1e30, 1e300])
@pytest.mark.parametrize("loss", ["auto", "cauchy", "student"])
def test_one_spike_changes_nothing(spike, loss):
    fit = polyad.fit(replaced(X, (1, 2, 3), spike), 3, loss=loss)
    assert error(fit, X) < 1e-7
    assert fit.outliers().indices.tolist() == [[1, 2, 3]]
    assert fit.relative_error == pytest.approx(1, abs=1e-2)


def test_a_spike_that_the_sample_misses_is_still_ignored():
    x = low_rank((60, 70, 80), 2)
    fit = polyad.fit(replaced(x + 0.1 * noise(x.shape), (5, 6, 7), 1e9), 2)
    assert error(fit, x) < 0.004
    assert fit.noise.law == "contaminated"


def test_least_squares_follows_a_spike_of_any_size():
    x = replaced(low_rank((30, 30, 30), 1), (5, 6, 7), 1e250)
    fit = polyad.fit(x, 1, loss="l2")
    assert fit.weights[0] == pytest.approx(1e250)


@pytest.mark.parametrize("scale", [0, 1e-3])
def test_narrow_peaks_are_signal(scale):
    rng = np.random.default_rng(0)
    shape = (30, 40, 50)
    x = compose([np.exp(-((np.arange(n)[:, None] - rng.uniform(0, n, 3)) ** 2) / 4) for n in shape])
    assert error(polyad.fit(x + scale * noise(shape), 3), x) < 1e-8 + 15 * scale


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["auto", "als"])
@pytest.mark.parametrize(
    ("x", "rank"),
    [
        (np.zeros((4, 5, 6)), 2),
        (np.ones((4, 5, 6)), 1),
        (np.ones((4, 5, 6)), 3),
        (np.ones((1, 1)), 2),
        (np.arange(5.0).reshape(1, 5, 1), 2),
        (replaced(np.zeros((40, 50, 60)), (1, 2, 3), 1e-200), 1),
        (replaced(X, 2, 0), 3),
        (X, 5),
        (X[0], 9),
        (low_rank((3, 12, 14), 6), 6),
        (low_rank((64, 3, 3, 64), 4), 4),
    ],
    ids=lambda value: str(getattr(value, "shape", value)),
)
def test_degenerate_data_gives_the_right_model(x, rank, loss, solver):
    fit = polyad.fit(x, rank, loss=loss, solver=solver)
    assert np.abs(fit.to_tensor() - x).max() <= 1e-6 * np.abs(x).max()
    assert all(np.allclose(np.linalg.norm(factor, axis=0), 1) for factor in fit.factors)
    assert pickle.loads(pickle.dumps(fit)).noise == fit.noise


def test_a_matrix_gives_its_singular_values():
    x = noise((30, 20)) * np.arange(20) ** 2
    fit = polyad.fit(x, 4, loss="l2", tol=1e-12)
    assert fit.weights == pytest.approx(np.linalg.svd(x)[1][:4], rel=1e-5)


def test_a_swamp_ends_at_the_minimum_near_the_truth():
    rng = np.random.default_rng(0)
    factors = [0.25 * f + rng.normal(size=(20, 1)) for f in draw_factors(rng, (20,) * 3, 4)]
    x = compose(factors) + 0.01 * noise((20,) * 3)
    peer = parafac(x, 4, init=(np.ones(4), factors), n_iter_max=300, tol=0).to_tensor()
    best = np.linalg.norm(x - peer) / np.linalg.norm(x)
    assert polyad.fit(x, 4, loss="l2").relative_error <= best * (1 + 1e-5)


def test_an_als_sweep_is_tensorlys():
    x = noise((5, 6, 4, 7))
    start = draw_factors(np.random.default_rng(5), x.shape, 3)
    fit = polyad.fit(x, 3, loss="l2", solver="als", init=start, max_iter=4)
    peer = parafac(x, 3, init=(np.ones(3), start), n_iter_max=4, tol=0)
    assert error(fit, peer.to_tensor()) < 1e-8
    assert (fit.stop_reason, fit.converged, fit.iterations) == ("max_iter", False, 4)
    assert fit.history[-1] == pytest.approx(np.sqrt(np.mean((x - peer.to_tensor()) ** 2)))
    assert "not converged" in fit.warnings[0]


def test_warnings_name_diverging_components_and_empty_slabs():
    w_state = np.zeros((2, 2, 2))
    w_state[0, 0, 1] = w_state[0, 1, 0] = w_state[1, 0, 0] = 1
    assert any("diverging" in text for text in polyad.fit(w_state, 2, loss="l2").warnings)
    fit = polyad.fit(replaced(X, (slice(None), 4), np.nan), 3)
    assert fit.warnings == ["mode 1 has no data in slabs 4 (from 0); their loadings are set to 0"]
    assert error(fit, replaced(X, (slice(None), 4), 0)) < 1e-8
    assert not polyad.fit(X, 3).warnings


def test_tensorly_accepts_a_fit_and_a_fit_accepts_tensorly():
    fit = polyad.fit(X, 3)
    assert np.allclose(tensorly.cp_to_tensor(fit), X)
    assert tensorly.cp_norm(fit) == pytest.approx(np.linalg.norm(X))
    peer = parafac(X, 3, init=fit, n_iter_max=50)
    assert error(polyad.fit(X, 3, init=peer), X) < 1e-9


def test_a_fit_survives_pickling_copying_and_saving(tmp_path):
    x = low_rank((5, 6, 7), 2, complex_=True) + 0.1 * noise((5, 6, 7), "cauchy")
    fit = polyad.fit(x, 2)
    fit.save(tmp_path / "model.npz")
    loaded = polyad.load(tmp_path / "model.npz")
    for twin in (pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit), loaded):
        assert np.array_equal(twin.to_tensor(), fit.to_tensor())
        assert np.array_equal(twin.outliers().residuals, fit.outliers().residuals)
        assert repr(twin) == repr(fit)


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        (X, {"rank": 0}, "rank"),
        (X, {"rank": -1}, "rank"),
        (X, {"rank": 2.5}, "rank"),
        (X, {"rank": 10**30}, "rank"),
        (X.ravel(), {}, "two modes"),
        (X[:0], {}, "empty mode"),
        (X * np.nan, {}, "every entry is missing"),
        (replaced(X, (3, 0, 6), -np.inf), {}, r"entry \[3, 0, 6\] is infinite"),
        (replaced(np.ones((50,) * 3), (3, 0, 6), np.inf), {"loss": "l2"}, r"\[3, 0, 6\] is inf"),
        (np.full((2, 2), "a"), {}, "numbers are needed"),
        (X, {"weights": replaced(np.ones(X.shape), (1, 2, 3), -1)}, r"weight \[1, 2, 3\] is -1"),
        (X, {"weights": X * np.nan}, "NaN"),
        (X, {"weights": np.ones(7)}, "shape"),
        (X, {"loss": "l3"}, "unknown loss"),
        (X, {"solver": "magic"}, "unknown solver"),
        (X, {"init": [np.ones((2, 3))] * 3}, "init has factors"),
        (X, {"init": draw_factors(np.random.default_rng(), X.shape, 3, True)}, "complex"),
        (X, {"tol": float("nan")}, "tol"),
        (X, {"starts": 0}, "starts"),
        (X, {"scale": 1.0}, "takes no scale"),
    ],
)
def test_bad_input_names_its_cause(x, options, cause):
    with pytest.raises(ValueError, match=cause):
        polyad.fit(x, **{"rank": 3, **options})
