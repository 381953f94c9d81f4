"""Progress, interruption, threads, forks and memory."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polyad
import pytest
from problems import error, low_rank, noise

CLEAN = low_rank((70, 80, 90), 4)
NOISY = CLEAN + 0.2 * noise(CLEAN.shape, "cauchy")


def fitted_weights(_=None):
    return polyad.fit(NOISY, 4).weights.tolist()


def test_progress_sees_every_iteration_and_can_stop_the_fit():
    seen = []
    fit = polyad.fit(NOISY, 4, progress=seen.append)
    assert [p.error for p in seen if p.stage == "fitting"] == fit.history.tolist()

    def stop(progress):
        if progress.iteration == 2:
            raise StopIteration

    fit = polyad.fit(NOISY, 4, progress=stop)
    assert (fit.stop_reason, fit.converged, fit.iterations) == ("cancelled", False, 2)


def test_the_time_limit_keeps_a_model_to_go_on_from():
    fit = polyad.fit(NOISY, 4, time_limit=0)
    assert (fit.stop_reason, fit.converged) == ("time_limit", False)
    assert np.isfinite(fit.to_tensor()).all()
    assert error(polyad.fit(NOISY, 4, init=fit, starts=3), CLEAN) < 0.01


def test_ctrl_c_raises_and_keeps_the_model(request):
    # A background job inherits a Ctrl-C that is ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))

    def press(progress):
        if progress.iteration == 1:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as caught:
        polyad.fit(NOISY, 4, progress=press)
    assert caught.value.fit.stop_reason == "cancelled"


WAVES = noise((8, 60, 8)) + 1j * noise((8, 60, 8), seed=2)
AUDIO = noise((16000, 2))
SIGNAL_CALLS = {
    "cdma": (WAVES, 3),
    "harmonics": (WAVES, 3),
    "directions": (WAVES[0], 3),
    "mimo_radar": (WAVES, 3),
    "fmcw_radar": (WAVES, 3),
    "unmix": (AUDIO, 2),
    "separate": (AUDIO, 16000, 2),
    "repair_clicks": (AUDIO, 16000),
    "Tracker": (WAVES, 3),
}


@pytest.mark.parametrize("name", SIGNAL_CALLS)
def test_a_time_limit_ends_a_signal_call(name):
    chirp = {"carrier": 1e9, "slope": 1e12, "sample_rate": 1e6} if name == "fmcw_radar" else {}
    with pytest.raises(TimeoutError, match="time limit"):
        getattr(polyad, name)(*SIGNAL_CALLS[name], time_limit=0, **chirp)
    with pytest.raises(ValueError, match="time_limit"):
        getattr(polyad, name)(*SIGNAL_CALLS[name], time_limit=-1, **chirp)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_ctrl_c_ends_a_signal_call(request):
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGALRM, earlier))
    x = noise((80, 80, 80))
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        polyad.harmonics(x, 100, time_limit=60)
    assert time.monotonic() - started < 60, "only the limit ended the call"


def test_an_update_that_runs_out_of_time_leaves_the_tracker_as_it_was():
    before, after = (low_rank((8, 9, 60), 2, seed) + 0.01 * noise((8, 9, 60)) for seed in (0, 1))
    tracker, timeouts = polyad.Tracker(before, 2), 0
    for one in np.moveaxis(after, -1, 0):
        state = pickle.dumps(tracker)
        try:
            tracker.update(one, time_limit=0)
        except TimeoutError:
            assert pickle.dumps(tracker) == state
            tracker.update(one)
            timeouts += 1
    assert timeouts >= tracker.restarts >= 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fits_agree_across_threads_and_after_a_fork():
    expected = fitted_weights()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(fitted_weights, range(4))) == [expected] * 4
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert processes.map_async(fitted_weights, range(2)).get(120) == [expected] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
@pytest.mark.parametrize("shape", [(512, 3, 3, 512), (15, 40, 7000)])
@pytest.mark.parametrize("solver", ["auto", "als"])
def test_lopsided_data_is_not_copied(shape, solver):
    script = f"""
import re, numpy as np, polyad
def peak(): return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
polyad.fit(np.random.default_rng(0).random((40, 40, 40)), 3, solver="{solver}")
x = np.ones({shape}, order="F")
x[0] = 2
x[:, 1] += 1
before = peak()
assert polyad.fit(x, 3, solver="{solver}").relative_error < 1e-9
assert peak() - before < 0.5 * x.nbytes, peak() - before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
