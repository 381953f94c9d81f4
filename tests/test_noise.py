import pickle

import numpy as np
import polyad
import pytest
from polyad.noise import Cauchy, Gaussian, Laplace, Stable, StudentT
from problems import error, low_rank
from scipy import integrate, special, stats

PAIRS = [
    (Gaussian(2, 1), stats.norm(1, 2)),
    (Laplace(2, 1), stats.laplace(1, 2)),
    (Cauchy(2, 1), stats.cauchy(1, 2)),
    (StudentT(2.5, 2, 1), stats.t(2.5, 1, 2)),
    (Stable(2, 0.5, 2, 1), stats.norm(1, 2 * np.sqrt(2))),
    (Stable(1, 0, dispersion=2, loc=1), stats.cauchy(1, 2)),
    (Stable(0.5, 1, 2, 1), stats.levy(1, 2)),
    (Stable(0.5, -1, dispersion=2), stats.levy_l(0, 4)),
]
SKEWED = [(a, b) for a in (0.6, 0.99, 1, 1.001, 1.5, 1.999) for b in (-1, 0, 0.3, 1)]


@pytest.mark.parametrize(("law", "peer"), PAIRS, ids=lambda value: repr(value)[:40])
def test_closed_forms(law, peer):
    for x in (
        np.array([-1e9, -30, -2, 0.2, 1, 1.1, 7, 30, 1e9]),
        np.sinh(np.linspace(-9, 9, 3000)),
    ):
        assert law.pdf(x) == pytest.approx(peer.pdf(x), rel=1e-6, abs=1e-200)
        assert law.cdf(x) == pytest.approx(peer.cdf(x), rel=1e-6, abs=1e-200)
    assert law.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    assert np.isnan(law.pdf(np.nan)) and np.isnan(law.cdf(np.nan))
    sample = pickle.loads(pickle.dumps(law)).sample(20_000, seed=3)
    assert stats.kstest(sample, peer.cdf).pvalue > 1e-3
    for t in (-0.7, 0, 0.1):
        assert abs(np.exp(1j * t * sample).mean() - law.characteristic_function(t)) < 0.02


@pytest.mark.parametrize(("alpha", "beta"), SKEWED)
def test_the_stable_density_inverts_the_characteristic_function(alpha, beta):
    law = Stable(alpha, beta)
    centre = 0 if alpha == 1 else beta * np.tan(np.pi * alpha / 2)
    u = np.linspace(0, 40 ** (0.25 / alpha), 40_001)
    values = law.characteristic_function(u**4) * 4 * u**3
    x = centre + np.array([-4, -1, -0.1, 0, 0.5, 3, 9])
    expected = [integrate.simpson((values * np.exp(-1j * u**4 * at)).real, x=u) for at in x]
    assert law.pdf(x) == pytest.approx(np.array(expected) / np.pi, rel=1e-6, abs=1e-10)
    slope = (law.cdf(x + 1e-4) - law.cdf(x - 1e-4)) / 2e-4
    assert slope == pytest.approx(law.pdf(x), rel=1e-4, abs=1e-7)
    assert stats.kstest(law.sample(5000), law.cdf).pvalue > 1e-4


@pytest.mark.parametrize(("alpha", "beta"), SKEWED)
def test_stable_tails_follow_their_power_law(alpha, beta):
    x = np.array([1e15, 1e60])
    constant = alpha * special.gamma(alpha) * np.sin(np.pi * alpha / 2) / np.pi
    for side in (-1, 1):
        scaled = Stable(alpha, beta).pdf(side * x) * x ** (alpha + 1) / constant
        assert scaled == pytest.approx([1 + side * beta] * 2, rel=1e-5, abs=1e-9)


def test_scaling_a_skewed_law_at_alpha_one_is_scipys():
    x = np.array([-3, 0.5, 4])
    assert Stable(1, 0.6, 3, 1).pdf(x) == pytest.approx(stats.levy_stable.pdf(x, 1, 0.6, 1, 3))


def test_students_characteristic_function_is_a_bessel_function():
    for df in (0.3, 1, 4, 60):
        z = np.sqrt(df) * np.array([1e-6, 0.3, 2, 9])
        expected = special.kv(df / 2, z) * z ** (df / 2) / special.gamma(df / 2) / 2 ** (df / 2 - 1)
        found = StudentT(df).characteristic_function(z / np.sqrt(df))
        assert found.real == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    "law",
    [
        Gaussian(3, 5),
        Laplace(3, 5),
        Cauchy(3, 5),
        StudentT(4, 3, 5),
        Stable(1.4, 0.5, 3, 5),
        Stable(0.6, -0.8, 3, 5),
    ],
    ids=repr,
)
def test_estimates_and_information(law):
    found = type(law).fit(law.sample(60_000))
    for name, value in vars(law).items():
        assert getattr(found, name) == pytest.approx(value, rel=0.06, abs=0.04)
    x = 5 + 3 * np.sinh(np.linspace(-11, 11, 40_001))
    expected = np.sum(4 * np.diff(np.sqrt(law.pdf(x))) ** 2 / np.diff(x))
    assert law.fisher_information() == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    "law", [Laplace(2), Cauchy(2), StudentT(3, 2), Stable(1.3, 0, 2)], ids=repr
)
def test_isotropic_noise_has_the_law_in_every_direction(law):
    turned = (law.sample(20_000, isotropic=True) * np.exp(0.8j)).real
    assert stats.kstest(turned, law.cdf).pvalue > 1e-3
    parts = law.sample(20_000, complex=True)
    assert abs(stats.spearmanr(np.abs(parts.real), np.abs(parts.imag))[0]) < 0.03


def test_isotropic_information():
    assert Cauchy(2).fisher_information(isotropic=True) == pytest.approx(0.6 / 4)
    assert Stable(1).fisher_information(isotropic=True) == pytest.approx(0.6, rel=1e-3)
    assert Stable(2).fisher_information(isotropic=True) == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize("isotropic", [False, True])
@pytest.mark.parametrize("law", [Stable(1.3, 0, 0.3), StudentT(2, 0.3), Cauchy(0.3)], ids=repr)
def test_a_law_as_the_loss_nears_its_bound(law, isotropic):
    data, truth = polyad.simulate((30, 40, 50), 4, law, isotropic=isotropic)
    bound = polyad.crb(truth, law, isotropic=isotropic).tensor_mse
    unscaled = type(law)(*(getattr(law, name) for name in ("alpha", "df") if hasattr(law, name)))
    for loss in (law, unscaled):
        fit = polyad.fit(data, 4, loss=loss)
        assert 0.8 < np.sum(np.abs(fit.to_tensor() - truth.to_tensor()) ** 2) / bound < 1.25
        assert (fit.noise.scale, fit.noise.isotropic) == (pytest.approx(0.3, 0.05), isotropic)


def test_gaussian_laws_as_the_loss_are_least_squares():
    x = low_rank((5, 6, 7), 3)
    for law in (Gaussian(), Stable(2)):
        assert error(polyad.fit(x, 2, loss=law), polyad.fit(x, 2, loss="l2").to_tensor()) == 0


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: Stable(0), "alpha"),
        (lambda: Stable(2.1), "alpha"),
        (lambda: Stable(1, 1.5), "beta"),
        (lambda: Stable(1, dispersion=-1), "dispersion"),
        (lambda: Cauchy(-1), "scale"),
        (lambda: Gaussian(np.nan), "scale"),
        (lambda: StudentT(0), "df"),
        (lambda: Cauchy.fit([1, 2]), "sample"),
        (lambda: Stable.fit(np.ones(99)), "equal"),
        (lambda: Stable(1.5, 0.5).sample(3, isotropic=True), "beta"),
        (lambda: polyad.fit(np.ones((3, 3)), 1, loss=Stable(1.5, 0.5)), "beta"),
    ],
)
def test_bad_parameters_are_refused_by_name(call, name):
    with pytest.raises(ValueError, match=name):
        call()
