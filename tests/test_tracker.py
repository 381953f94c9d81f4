import pickle

import numpy as np
import polyad
import pytest
from problems import command, compose, draw_factors, low_rank, noise

START = 40


def follow(tracker, x):
    """The cleaned slices."""
    return np.stack([tracker.slice(tracker.update(x[..., t])) for t in range(x.shape[-1])], -1)


def relative(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def congruences(found, truth):
    """For each true component, its congruence with each tracked one."""
    pairs = zip(truth, found, strict=True)
    return np.prod([np.abs((a / np.linalg.norm(a, axis=0)).conj().T @ b) for a, b in pairs], axis=0)


@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize("shape", [(12, 10), (6, 5, 4)])
@pytest.mark.parametrize("missing", [0, 0.1, 0.4])
def test_drifting_components_keep_their_identity(shape, complex_, missing):
    rng = np.random.default_rng(0)
    first, last = (draw_factors(rng, shape, 3, complex_) for _ in range(2))
    path = [
        [np.cos(angle) * a + np.sin(angle) * b for a, b in zip(first, last, strict=True)]
        for angle in np.linspace(0, 1.2, 1500)
    ]
    clean = np.stack([compose([*at, rng.normal(size=(1, 3))])[..., 0] for at in path], -1)
    x = clean + 0.03 * noise(clean.shape, "cauchy")
    x[rng.random(x.shape) < missing] = np.nan
    tracker = polyad.Tracker(x[..., :START], 3, forget=0.95)
    order = congruences(tracker.factors, path[START]).argmax(axis=1)
    assert relative(follow(tracker, x[..., START:]), clean[..., START:]) < 0.12
    assert congruences(tracker.factors, path[-1])[range(3), order].min() > 0.97


def test_a_stream_of_vectors_tracks_a_subspace():
    clean = low_rank((30, 400), 2)
    x = clean + 0.05 * noise(clean.shape, "cauchy")
    assert relative(follow(polyad.Tracker(x[:, :START], 2), x), clean) < 0.05


@pytest.mark.parametrize("scale", [0, 0.05])
@pytest.mark.parametrize("unit", [1e-160, 1e160])
def test_zeros_noise_gaps_and_corrupt_slices_leave_the_model_alone(scale, unit):
    clean = low_rank((9, 8, 100), 3)
    x = clean + scale * noise(clean.shape)
    tracker = polyad.Tracker(unit * x, 3, forget=0.9)
    before = tracker.factors
    for stretch in (
        np.zeros((9, 8, 10_000)),
        np.full((9, 8, 5), np.nan),
        scale * noise((9, 8, 1000), seed=2),
        x[..., :30],
        1e30 * noise((9, 8, 1), seed=3),
        1e3 * noise((9, 8, 30), seed=4),
        x,
    ):
        assert np.isfinite(follow(tracker, unit * stretch)).all()
        assert np.diag(congruences(tracker.factors, before)).min() > 0.99
    assert relative(follow(tracker, unit * x) / unit, clean) < 0.02


@pytest.mark.parametrize("complex_", [False, True])
def test_recovery_from_an_abrupt_change_keeps_the_components_that_stay(complex_):
    rng = np.random.default_rng(0)
    old, new = (draw_factors(rng, (10, 9, 100), 3, complex_) for _ in range(2))
    for kept, changed in zip(old, new, strict=True):
        changed[:, :2] = kept[:, :2]
    tracker = polyad.Tracker(compose(old) + 0.01 * noise((10, 9, 100)), 3, forget=0.995)
    order = congruences(tracker.factors, old[:2]).argmax(axis=1)
    cleaned = follow(tracker, compose(new) + 0.01 * noise((10, 9, 100), "cauchy"))
    assert relative(cleaned[..., 50:], compose(new)[..., 50:]) < 0.01
    assert congruences(tracker.factors, new[:2])[range(3), order].min() > 0.999
    assert tracker.restarts >= 1


def test_a_saved_tracker_goes_on_exactly(tmp_path):
    x = low_rank((7, 6, 400), 2, complex_=True) + 0.1 * noise((7, 6, 400), "cauchy")
    x[::3, 2, ::4] = np.nan
    tracker = polyad.Tracker(x[..., :START], 2)
    follow(tracker, x[..., START:100])
    tracker.save(tmp_path / "state.npz")
    assert np.array_equal(np.load(tmp_path / "state.npz")["factor_1"], tracker.factors[1])
    copies = polyad.Tracker.load(tmp_path / "state.npz"), pickle.loads(pickle.dumps(tracker))
    expected = follow(tracker, x[..., 100:])
    for copy in copies:
        assert np.array_equal(follow(copy, x[..., 100:]), expected) and copy.updates == 360


def test_a_damaged_state_is_refused(tmp_path):
    path = tmp_path / "state.npz"
    polyad.Tracker(low_rank((7, 6, 30), 2), 2).save(path)
    text = np.load(path)["tracker"].tobytes().replace(b'"rows":7', b'"rows":9')
    np.savez(path, tracker=np.frombuffer(text, "u1"))
    with pytest.raises(ValueError, match="damaged"):
        polyad.Tracker.load(path)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.ones((6, 7)), "shape"),
        (np.full((7, 6), np.inf), "infinite"),
        (1j * np.ones((7, 6)), "complex"),
    ],
)
def test_a_rejected_slice_leaves_the_state_as_it_was(bad, message):
    tracker = polyad.Tracker(low_rank((7, 6, 30), 2), 2)
    before = pickle.dumps(tracker)
    with pytest.raises(ValueError, match=message):
        tracker.update(bad)
    assert pickle.dumps(tracker) == before


@pytest.mark.parametrize(
    ("shape", "rank", "forget", "message"),
    [
        ((9,), 1, 0.9, "two or more modes"),
        ((3, 3, 9), 0, 0.9, "rank is 0"),
        ((3, 3, 9), 9, 0.9, "lower the rank"),
        ((3, 3, 9), 1, 1.5, "forget is 1.5"),
        ((3, 3, 1), 2, 0.9, "give more"),
        ((10**5, 10**5, 9), 1, 0.9, "limit"),
    ],
)
def test_bad_settings_name_their_cause(shape, rank, forget, message):
    with pytest.raises(ValueError, match=message):
        polyad.Tracker(np.broadcast_to(1.0, shape), rank, forget)


@pytest.mark.parametrize("order", "CF")
def test_the_command_resumes_and_agrees_with_python(tmp_path, monkeypatch, order):
    monkeypatch.chdir(tmp_path)
    x = low_rank((7, 6, 120), 2) + 0.1 * noise((7, 6, 120), "cauchy")
    np.save("a.npy", x[..., :80].copy(order))
    np.save("b.npy", x[..., 80:].copy(order))
    command(*"track a.npy --rank 2 --state state.npz -o a.npz".split())
    command(*"track b.npy --resume state.npz -o b.npz".split())
    tracker = polyad.Tracker(x[..., :50], 2)
    rows = [tracker.update(x[..., t]) for t in range(50, 120)]
    assert np.array_equal(np.r_[np.load("a.npz")["rows"], np.load("b.npz")["rows"]], rows)
    assert np.array_equal(np.load("b.npz")["factor_0"], tracker.factors[0])
    refused = command(*"track b.npy --resume state.npz --state state.npz".split(), status=2)
    assert "never replaces" in refused.stderr
