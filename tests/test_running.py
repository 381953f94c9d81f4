"""Progress, interruption, threads, forks and memory."""

import multiprocessing
import os
import signal
import subprocess
import sys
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
