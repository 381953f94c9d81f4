"""Memory maps, Dask, batches and long runs."""

import json
import signal
import subprocess
import sys
import time

import dask.array as da
import numpy as np
import polyad
import pytest
import xarray
from distributed import Client, LocalCluster, wait
from problems import command, error, low_rank, noise

SHAPE = (30, 26, 22)
NOISY = low_rank(SHAPE, 3) + 0.2 * noise(SHAPE, "cauchy")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with Client(cluster) as client:
            yield client


@pytest.mark.parametrize("chunks", [-1, (7, -1, -1), (11, 9, 5), ((0, 29, 1), 26, 1)], ids=str)
@pytest.mark.parametrize("complex_", [False, True])
def test_any_chunking_gives_the_local_fit(chunks, complex_):
    x = low_rank(SHAPE, 3, complex_=complex_) + 0.2 * noise(SHAPE, "cauchy")
    x[noise(SHAPE, seed=5) > 1] = np.nan
    local, lazy = polyad.fit(x, 3), polyad.fit(da.from_array(np.asfortranarray(x), chunks), 3)
    assert error(lazy, local.to_tensor()) < 1e-8
    assert np.array_equal(lazy.outliers().indices, local.outliers().indices)


def test_a_cluster_takes_weights_constraints_labels_and_bad_data(client):
    x = np.abs(low_rank(SHAPE, 1)) * 9
    weights = np.random.default_rng(0).random((30, 1, 1))
    options = {"loss": "l2", "nonneg": True, "weights": weights, "tol": 1e-12}
    lazy = xarray.DataArray(da.from_array(x.astype("u1"), 15), dims=["a", "b", "c"])
    fit = polyad.fit(lazy, 1, **options)
    assert error(fit, polyad.fit(x.astype("u1"), 1, **options).to_tensor()) < 1e-6
    assert fit.names == ["a", "b", "c"]
    x[20, 3, 17] = np.inf
    with pytest.raises(ValueError, match=r"\[20, 3, 17\] is infinite"):
        polyad.fit(da.from_array(x, 15), 1)
    with pytest.raises(ZeroDivisionError):
        polyad.fit(da.ones(SHAPE).map_blocks(lambda block: 1 // 0, dtype=float), 1)
    with pytest.raises(ValueError, match="local data"):
        polyad.fit(lazy, 1, solver="alternating-lp")


def test_losing_a_worker_mid_fit_changes_nothing(client):
    lazy = (da.from_array(NOISY, (8, 13, -1)) * 1).persist()
    wait(lazy)
    expected, before = polyad.fit(lazy, 3), set(client.nthreads())

    def end_a_worker(progress):
        if progress.iteration == 2 and before == set(client.nthreads()):
            client.restart_workers([max(before, key=lambda w: len(client.has_what()[w]))])

    assert np.array_equal(
        polyad.fit(lazy, 3, progress=end_a_worker).to_tensor(), expected.to_tensor()
    )
    assert before != set(client.nthreads())


def test_a_memory_map_gives_the_fit_of_the_array(tmp_path):
    counts = np.clip(100 * NOISY, -30000, 30000).astype("i2")
    np.save(tmp_path / "x.npy", counts)
    mapped, expected = (
        polyad.fit(np.load(tmp_path / "x.npy", mmap_mode="r"), 3),
        polyad.fit(counts, 3),
    )
    printed = json.loads(command("fit", tmp_path / "x.npy", "-r", 3, "--json").stdout)
    assert mapped.weights.tolist() == printed["weights"] == expected.weights.tolist()
    assert printed["passes"] == expected.passes < 30


def test_a_job_too_large_for_memory_is_refused_with_its_size():
    with pytest.raises(ValueError, match="needs about .* GB of memory"):
        polyad.fit(np.broadcast_to(1.0, (10**10, 5, 5)), 900)
    with pytest.raises(ValueError, match="GB of memory"):
        polyad.simulate((10**5,) * 3, 2, polyad.noise.Gaussian())


def test_a_batch_gives_what_fit_gives_and_survives_bad_items():
    stack = np.stack(
        [low_rank((6, 7, 8), 2, n) + 0.1 * noise((6, 7, 8), "cauchy", n) for n in range(600)]
    )
    stack[3, 0, 0, 0] = np.inf
    fits = polyad.fit_many(stack, 2, seed=4)
    assert "infinite" in str(fits[3]) and isinstance(fits[3], ValueError)
    for n in (0, 4, 599):
        assert np.array_equal(fits[n].to_tensor(), polyad.fit(stack[n], 2, seed=4).to_tensor())
    kinds = [type(fit) for fit in polyad.fit_many([NOISY, "text", [1, 2], 1j * stack[0]], 2)]
    assert kinds == [polyad.Fit, ValueError, ValueError, polyad.Fit]
    with pytest.raises(ValueError, match="rank"):
        polyad.fit_many(stack[:3], 0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's signal handlers")
def test_ctrl_c_saves_a_model_that_the_command_goes_on_from(tmp_path):
    np.save(tmp_path / "x.npy", NOISY)
    words = [sys.executable, "-m", "polyad", *"fit x.npy -r 3 --starts 100000 -o model.npz".split()]
    with subprocess.Popen(
        words, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as fit:

        def is_fitting():
            status = dict(line.split(":", 1) for line in open(f"/proc/{fit.pid}/status"))
            return "x.npy" in open(f"/proc/{fit.pid}/maps").read() and int(status["SigCgt"], 16) & 2

        while not is_fitting():
            time.sleep(0.01)
        time.sleep(0.2)
        fit.send_signal(signal.SIGINT)
        assert b"interrupted" in fit.communicate(timeout=120)[1] and fit.returncode == 1
    assert not polyad.load(tmp_path / "model.npz").converged
    command(*"fit x.npy -r 3 --init model.npz -o next.npz".split(), cwd=tmp_path)
    assert polyad.load(tmp_path / "next.npz").converged


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_the_memory_check_honours_the_address_space_limit():
    script = (
        "import numpy, polyad, resource;"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize();"
        "resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, -1));"
        "polyad.fit(numpy.broadcast_to(1.0, (10**6, 5, 5)), 10, loss='l2')"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 1 and "GB of memory" in ended.stderr
