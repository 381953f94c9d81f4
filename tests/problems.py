"""Seeded problems with known answers. Nothing here uses polyad."""

import subprocess
import sys

import numpy as np


def draw_factors(rng, shape, rank, complex_=False):
    def draw(size):
        return rng.standard_normal((size, rank))

    return [draw(size) + 1j * draw(size) if complex_ else draw(size) for size in shape]


def compose(factors):
    operands = [part for n, factor in enumerate(factors) for part in (factor, [n + 1, 0])]
    return np.einsum(*operands, list(range(1, len(factors) + 1)))


def low_rank(shape, rank, seed=0, complex_=False):
    return compose(draw_factors(np.random.default_rng(seed), shape, rank, complex_))


def noise(shape, law="gaussian", seed=1):
    rng = np.random.default_rng(seed)
    return {"gaussian": rng.normal, "laplace": rng.laplace, "cauchy": rng.standard_cauchy}[law](
        size=shape
    )


def gaussian(rng, shape):
    """Circular complex noise."""
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def cauchy(rng, shape):
    """Isotropic complex noise."""
    return gaussian(rng, shape) / np.abs(rng.normal(size=shape))


def error(fit, truth):
    return np.linalg.norm(fit.to_tensor() - truth) / np.linalg.norm(truth)


def command(*words, status=0, **options):
    """Runs the command line, and checks its exit status."""
    done = subprocess.run(
        [sys.executable, "-m", "polyad", *map(str, words)],
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert done.returncode == status, done.stderr
    return done


def events(shape, rank, count, seed=0):
    """The coordinates of events from skewed components, and those components' expected counts."""
    rng = np.random.default_rng(seed)
    factors = [rng.gamma(0.2, size=(size, rank)) for size in shape]
    factors = [factor / factor.sum(axis=0) for factor in factors]
    totals = rng.multinomial(count, rng.dirichlet(np.full(rank, 10)))
    parts = [
        np.transpose([rng.choice(len(own), total, p=own[:, f]) for own in factors])
        for f, total in enumerate(totals)
    ]
    return rng.permutation(np.concatenate(parts)), [factors[0] * totals, *factors[1:]]
