"""Tucker models, against the truth and against TensorLy."""

import json
import pickle

import dask.array
import numpy as np
import polyad
import pytest
from problems import command
from tensorly.decomposition import tucker as peer
from tensorly.tucker_tensor import tucker_to_tensor

SHAPE, RANKS = (18, 20, 22), (2, 3, 4)


def draw(seed, shape=SHAPE, ranks=RANKS, field=float):
    rng = np.random.default_rng(seed)

    def normal(size):
        return rng.normal(size=size) + (1j * rng.normal(size=size) if field is complex else 0)

    factors = [normal(size) for size in zip(shape, ranks, strict=True)]
    return tucker_to_tensor((normal(ranks), factors)), normal(shape), rng


def excess(fit, clean, variance):
    """The squared error over what least squares leaves under Gaussian noise of this variance."""
    sizes = zip(clean.shape, fit.ranks, strict=True)
    parameters = np.prod(fit.ranks) + sum(rank * (size - rank) for size, rank in sizes)
    return np.sum(abs(fit.to_tensor() - clean) ** 2) / (parameters * variance)


@pytest.mark.parametrize("field", [float, complex])
@pytest.mark.parametrize("loss", ["l2", "auto"])
@pytest.mark.parametrize(
    "shape, ranks",
    [(SHAPE, RANKS), ((9, 7), (3, 3)), ((5, 6, 4, 7), (2, 3, 4, 2)), ((9, 1, 8), (5, 1, 2))],
)
def test_exact_data_in_any_memory_order(field, loss, shape, ranks):
    clean = draw(0, shape, ranks, field)[0]
    rolled = np.moveaxis(np.moveaxis(clean, 0, -1).copy(), -1, 0)
    for x in (clean, np.asfortranarray(clean), rolled, clean[::-1].copy()[::-1]):
        core, factors = fit = polyad.tucker(x, ranks, loss=loss)
        assert core.shape == ranks and fit.converged and fit.relative_error < 1e-9
        np.testing.assert_allclose(tucker_to_tensor((core, factors)), clean, atol=1e-8)
        for factor in factors:
            np.testing.assert_allclose(factor.conj().T @ factor, np.eye(factor.shape[1]), atol=1e-9)


@pytest.mark.parametrize("shape", [SHAPE, (60, 50, 40)])
def test_least_squares_is_as_good_as_tensorly(shape):
    clean, noise, _ = draw(1, shape, (6, 6, 6))
    x = clean + noise
    theirs = np.linalg.norm(x - tucker_to_tensor(peer(x, RANKS, tol=1e-9))) / np.linalg.norm(x)
    fit = polyad.tucker(x, RANKS, loss="l2")
    assert fit.relative_error == pytest.approx(
        np.linalg.norm(x - fit.to_tensor()) / np.linalg.norm(x)
    )
    assert fit.relative_error < 1.001 * theirs


@pytest.mark.parametrize("lazy", [False, True])
def test_cauchy_noise_with_gaps_is_near_the_bound(lazy):
    clean, _, rng = draw(2)
    x = np.where(rng.random(SHAPE) < 0.1, np.nan, clean + 0.3 * rng.standard_cauchy(SHAPE))
    fit = polyad.tucker(dask.array.from_array(x, (9, 20, 22)) if lazy else x, RANKS)
    assert fit.noise.law in ("cauchy", "student") and excess(fit, clean, 2 * 0.3**2 / 0.9) < 1.5


@pytest.mark.parametrize("field", [float, complex])
@pytest.mark.parametrize("spike", [1e3, 1e200])
def test_one_spike_takes_no_component(field, spike):
    clean, noise, _ = draw(3, field=field)
    x = clean + 0.1 * noise
    x[1, 2, 3] = spike
    fit = polyad.tucker(x, RANKS)
    assert excess(fit, clean, 0.1**2 * np.mean(abs(noise) ** 2)) < 1.5
    assert fit.outliers().indices[0].tolist() == [1, 2, 3]


def test_high_ranks_resist_spikes_and_a_corrupt_slab_on_any_threads():
    clean, noise, rng = draw(9, (70, 64, 60), (8, 9, 7))
    x = clean + noise + 500 * (rng.random(clean.shape) < 0.01)
    x[5] += 100 * noise[5]
    fit = polyad.tucker(x, (8, 9, 7))
    assert np.delete(fit.to_tensor() - clean, 5, 0).std() < 0.12
    assert fit.noise.levels[0].argmax() == 5
    np.testing.assert_array_equal(polyad.tucker(x, (8, 9, 7), threads=1).core, fit.core)


def test_weights_are_inverse_variances():
    clean, noise, rng = draw(4)
    levels = rng.choice([0.05, 1.0], SHAPE)
    fit = polyad.tucker(clean + levels * noise, RANKS, loss="l2", weights=levels**-2)
    assert excess(fit, clean, 1 / np.mean(levels**-2)) < 1.5


@pytest.mark.parametrize("missing", [0, 0.3])
def test_an_error_decides_the_ranks(missing):
    clean, noise, rng = draw(5, ranks=(2, 5, 6))
    fit = polyad.tucker(
        np.where(rng.random(SHAPE) < missing, np.nan, clean + 1e-3 * noise), error=0.01
    )
    assert fit.ranks == (2, 5, 6) and fit.relative_error <= 0.01


@pytest.mark.parametrize("unit", [1e-170, 1e170, 0])
def test_units_do_not_matter(unit):
    clean = draw(6)[0]
    found = polyad.tucker(clean * unit, RANKS).to_tensor()
    np.testing.assert_allclose(found, clean * unit, atol=1e-8 * unit)


@pytest.mark.parametrize(
    "settings, words",
    [
        ({"ranks": (2, 21, 2)}, "rank of mode 1 is 21"),
        ({"ranks": (2, 2)}, "2 ranks"),
        ({"ranks": (2, -1, 2)}, "whole number"),
        ({}, "either ranks"),
        ({"error": 2}, "between 0 and 1"),
        ({"ranks": RANKS, "loss": "poisson"}, "PARAFAC alone"),
    ],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises(ValueError, match=words):
        polyad.tucker(np.ones(SHAPE), **settings)


def test_limits_end_a_fit():
    x = draw(7)[1]
    assert polyad.tucker(x, RANKS, time_limit=0).stop_reason == "time_limit"
    assert polyad.tucker(x, RANKS, loss="l2", max_iter=2).stop_reason == "max_iter"


def test_the_command_saves_what_load_opens(tmp_path):
    x = draw(8, field=complex)[0]
    data, model, page = (tmp_path / name for name in ("x.npy", "model.npz", "page.html"))
    np.save(data, x)
    done = command("tucker", data, "--ranks", "2,3,4", "-o", model, "--report", page, "--json")
    assert json.loads(done.stdout)["ranks"] == [2, 3, 4] and "<svg" in page.read_text("utf-8")
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(polyad.load(model))).to_tensor(), x, atol=1e-8
    )
