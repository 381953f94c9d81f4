import numpy as np
import polyad
import pytest
from problems import command, compose, draw_factors, error, noise
from scipy.interpolate import BSpline
from scipy.optimize import least_squares

SHAPE = (12, 40, 25)


def spectra(seed=0):
    rng = np.random.default_rng(seed)
    bumps = [
        np.exp(-(((np.linspace(0, 1, n)[:, None] - rng.permutation([0.3, 0.5, 0.7])) / 0.2) ** 2))
        for n in SHAPE[1:]
    ]
    return [rng.random((SHAPE[0], 3)), *bumps]


def spoilt(clean, loss, gaps):
    x = clean + 0.01 * clean.std() * noise(clean.shape, "gaussian" if loss == "l2" else "cauchy")
    return np.where(np.random.default_rng(4).random(x.shape) < gaps, np.nan, x)


def is_unimodal(factor):
    after_peak = np.arange(len(factor) - 1)[:, None] >= factor.argmax(axis=0)
    return (np.diff(factor, axis=0) * np.where(after_peak, -1, 1) > -1e-12).all()


def is_spline(factor, spacing):
    pieces = round((len(factor) - 1) / spacing)
    points = np.linspace(0, pieces, len(factor))
    basis = BSpline.design_matrix(points, np.arange(-3.0, pieces + 4), 3).toarray()
    return np.allclose(basis @ np.linalg.lstsq(basis, factor)[0], factor)


CONDITIONS = pytest.mark.parametrize(
    ("loss", "gaps"),
    [("l2", 0), ("l2", 0.3), ("auto", 0), ("auto", 0.3), ("l1", 0.1), ("huber", 0), ("student", 0)],
)


@CONDITIONS
def test_shapes_of_spectra_hold_together(loss, gaps):
    clean = compose(spectra())
    constraints = {1: ["unimodal", "smooth"], 2: {"smooth": 2}}
    fit = polyad.fit(spoilt(clean, loss, gaps), 3, loss=loss, nonneg=True, constraints=constraints)
    assert error(fit, clean) < 0.005
    assert all((factor >= 0).all() for factor in fit.factors)
    assert is_unimodal(fit.factors[1])
    assert is_spline(fit.factors[1], 4) and is_spline(fit.factors[2], 2)


@CONDITIONS
@pytest.mark.parametrize("complex_", [False, True])
def test_orthogonal_and_vandermonde(loss, gaps, complex_):
    factors = draw_factors(np.random.default_rng(1), SHAPE, 3, complex_)
    factors[0] = np.linalg.qr(factors[0])[0]
    ratios = np.exp([2j, 0.5j - 0.05, 0.02 - 1j]) if complex_ else np.array([0.9, -0.95, 1.03])
    factors[2] = ratios ** np.arange(SHAPE[2])[:, None]
    clean = compose(factors)
    constraints = ["orthogonal", None, "vandermonde"]
    fit = polyad.fit(spoilt(clean, loss, gaps), 3, loss=loss, constraints=constraints)
    assert error(fit, clean) < 0.005
    assert np.allclose(fit.factors[0].conj().T @ fit.factors[0], np.eye(3))
    found = fit.factors[2][1:] / fit.factors[2][:-1]
    assert np.allclose(found, found[0])
    assert np.sort(found[0]) == pytest.approx(np.sort(ratios), abs=1e-3)


@CONDITIONS
@pytest.mark.parametrize(
    ("tie", "complex_"), [("symmetric", 0), ("symmetric", 1), ("hermitian", 1)]
)
def test_tied_modes_are_equal(loss, gaps, tie, complex_):
    shared, other = draw_factors(np.random.default_rng(2), (14, 20), 3, complex_)
    turn = np.conj if tie == "hermitian" else np.copy
    clean = compose([shared, turn(shared), other])
    fit = polyad.fit(spoilt(clean, loss, gaps), 3, loss=loss, constraints={(0, 1): tie})
    assert error(fit, clean) < 0.005
    assert np.allclose(fit.factors[1], turn(fit.factors[0]), atol=1e-12)


@CONDITIONS
@pytest.mark.parametrize(("mode", "count"), [(0, 1), (1, 2), (2, 3)])
def test_known_columns_keep_their_order_and_direction(loss, gaps, mode, count):
    factors = draw_factors(np.random.default_rng(3), SHAPE, 3)
    factors[mode] *= [0.3, -1, 2]
    clean, known = compose(factors), factors[mode][:, :count]
    fit = polyad.fit(spoilt(clean, loss, gaps), 3, loss=loss, constraints={mode: {"fixed": known}})
    assert error(fit, clean) < 0.01
    assert np.allclose(fit.factors[mode][:, :count], known / np.linalg.norm(known, axis=0))


def test_the_nonnegative_minimum_is_scipys():
    rng = np.random.default_rng(0)
    x = compose([np.maximum(f, 0) for f in draw_factors(rng, (8, 7, 9), 2)]) + 0.2 * noise(
        (8, 7, 9)
    )
    fit = polyad.fit(x, 2, loss="l2", nonneg=True, tol=1e-12)

    def model(flat):
        return compose(np.split(flat.reshape(-1, 2), [8, 15]))

    start = np.vstack(fit.factors).ravel() + 0.1
    peer = least_squares(lambda p: (x - model(p)).ravel(), start, bounds=(0, np.inf), ftol=1e-14)
    assert error(fit, model(peer.x)) < 1e-4
    assert (np.vstack(fit.factors) == 0).any()


def test_the_unimodal_fit_of_one_column_is_the_best_of_all_peaks():
    from scipy.optimize import isotonic_regression

    for seed in range(10):
        y = noise(15, seed=seed) + 0.5
        halves = [(y[:cut], y[cut:][::-1]) for cut in range(16)]
        rising = [
            [np.maximum(isotonic_regression(h).x, 0) if len(h) else h for h in p] for p in halves
        ]
        best = min(
            (np.r_[left, right[::-1]] for left, right in rising), key=lambda f: np.sum((f - y) ** 2)
        )
        fit = polyad.fit(np.c_[y, y], 1, loss="l2", nonneg=True, constraints={0: "unimodal"})
        assert fit.to_tensor()[:, 0] == pytest.approx(best, abs=1e-9)


def test_a_free_mode_takes_the_sign_and_three_modes_can_be_tied():
    factors = spectra()
    fit = polyad.fit(-compose(factors), 3, constraints={(0, 1): "nonneg"})
    assert error(fit, -compose(factors)) < 1e-6 and fit.factors[0].min() >= 0
    shared = draw_factors(np.random.default_rng(0), (7,), 3)
    fit = polyad.fit(compose(shared * 3), 3, constraints={(0, 1, 2): "symmetric"})
    assert error(fit, compose(shared * 3)) < 1e-6 and np.allclose(fit.factors[0], fit.factors[2])


@pytest.mark.parametrize("x", [np.zeros((5, 6, 6)), -np.ones((5, 6, 6)), noise((5, 6, 6))])
@pytest.mark.parametrize("kind", ["nonneg", "unimodal", "smooth", "orthogonal", "vandermonde"])
def test_data_that_suits_no_constraint_gives_a_finite_model(x, kind):
    fit = polyad.fit(x, 3, loss="l2", constraints={0: kind, 1: kind, (1, 2): "symmetric"})
    assert np.linalg.norm(x - fit.to_tensor()) <= np.linalg.norm(x) * (1 + 1e-9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"constraints": {0: "wiggly"}}, "unknown constraint"),
        ({"constraints": {3: "nonneg"}}, "mode 3"),
        ({"constraints": {-1: "nonneg"}}, "mode"),
        ({"constraints": {0: "orthogonal"}, "nonneg": True}, "cannot be orthogonal"),
        ({"constraints": {0: ["vandermonde", "smooth"]}}, "cannot be vandermonde"),
        ({"constraints": {(0, 1): "symmetric"}}, "equal length"),
        ({"constraints": {0: {"fixed": np.ones((5, 2))}}}, "12 rows"),
        ({"constraints": {0: {"fixed": np.zeros(12)}}}, "is zero"),
        ({"constraints": {0: {"smooth": 0.1}}}, "spacing"),
        ({"nonneg": True, "solver": "gauss-newton"}, "no constraints"),
    ],
)
def test_impossible_constraints_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        polyad.fit(np.ones(SHAPE), 3, **options)


def test_the_command_takes_constraints(tmp_path):
    factors = spectra()
    np.save(tmp_path / "x.npy", compose(factors))
    np.save(tmp_path / "known.npy", factors[2][:, 1])
    flags = "--nonneg --constraint 1=unimodal --constraint 2=fixed:known.npy -o model.npz"
    command("fit", "x.npy", "-r", 3, *flags.split(), cwd=tmp_path)
    assert polyad.match(factors, polyad.load(tmp_path / "model.npz")).order[0] == 1
