"""Each fluorescence step, against data made by running its physics forwards in NumPy."""

from pathlib import Path

import numpy as np
import polyad
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import command

EM, EX = np.arange(300.0, 601, 4), np.arange(250.0, 401, 10)
NAMES = ["a1", "a2", "b1", "b2"]
BATCHES = {"a1": "monday", "a2": "monday", "b1": "friday", "b2": "friday"}


def peak(axis, centre, width):
    return np.exp(-0.5 * ((axis - centre) / width) ** 2)


SPECTRA = peak(EM[:, None], [420, 480], 30), peak(EX[:, None], [280, 340], 25)
AMOUNTS = np.array([[1, 2], [3, 1], [40, 90], [0.2, 0.1]])
TRUTH = np.einsum("if,jf,kf->ijk", AMOUNTS, *SPECTRA)
RAMAN_LINE = 1e7 / (1e7 / EX - 3400)
WATER = peak(EM[:, None], RAMAN_LINE, 5)
LAMPS = {"monday": 50.0, "friday": 80.0}
SCAN = np.arange(700.0, 239, -1)
ABSORBANCE = np.outer([0.1, 0.2, 0.6, 0.05], np.exp((250 - SCAN) / 70))


def dataset(values=TRUTH, names=NAMES):
    return polyad.Dataset(values, [None, EM, EX], [names, None, None])


def write_table(path, header, first_column, values):
    Path(path).parent.mkdir(exist_ok=True)
    table = np.column_stack([first_column, values])
    np.savetxt(path, table, delimiter=",", header=",".join(map(str, header)), comments="")


@pytest.fixture(autouse=True)
def measurements(tmp_path, monkeypatch):
    """What an instrument with a drifting lamp makes of `TRUTH`, which is in Raman units."""
    monkeypatch.chdir(tmp_path)
    fine = np.linspace(371, 428, 5701)
    area = np.interp(fine, EM, WATER[:, EX == 350].ravel()).sum() * 0.01
    for name, lamp in LAMPS.items():
        write_table(f"blanks/{name}.csv", ["", *EX], EM, lamp * WATER)
    for name, truth, scan in zip(NAMES, TRUTH, ABSORBANCE, strict=True):
        em, ex = (np.interp(axis, SCAN[::-1], scan[::-1]) for axis in (EM, EX))
        seen = area * truth * 10 ** (-(em[:, None] + ex) / 2) + WATER
        write_table(f"samples/{name}.csv", ["", *EX], EM, LAMPS[BATCHES[name]] * seen)
        write_table(f"scans/{name}.csv", [], SCAN, 5 * scan)
    write_table("scans.csv", ["nm", *NAMES[::-1]], SCAN, ABSORBANCE[::-1].T)
    rows = [f"{sample.upper()}.csv;{blank}\n" for sample, blank in BATCHES.items()]
    Path("batches.csv").write_text("sample;blank\n" + "".join(rows))


@pytest.mark.parametrize(
    "scans",
    [
        {"absorbance": "scans.csv"},
        {"absorbance": "scans", "path_length": 5},
        {"absorbance": polyad.Dataset(ABSORBANCE, [None, SCAN])},
    ],
)
def test_blanks_inner_filter_and_raman_units_recover_the_truth(scans):
    data = polyad.clean_fluorescence(
        "samples", blank="blanks", batches=BATCHES, raman_units=True, emission=(440, None), **scans
    )
    assert_allclose(data, TRUTH[:, EM >= 440], rtol=1e-5, atol=1e-12)
    assert data.names == ["sample", "emission", "excitation"]


def test_the_command_takes_blanks_from_among_the_samples():
    for path in Path("blanks").iterdir():
        path.rename(f"samples/{path.name}")
    flags = "--batches batches.csv --absorbance scans.csv --raman-units --excitation 260:350"
    command("convert", "samples", *flags.split(), "-o", "clean.npz")
    data = polyad.read("clean.npz")
    assert data.labels[0] == NAMES
    assert_allclose(data, TRUTH[:, :, 1:11], rtol=1e-5, atol=1e-12)
    done = command("convert", "samples", *flags.split(), "-o", "scans.csv", status=2)
    assert "never replaces" in done.stderr


def test_scatter_and_saturation_masks():
    em = EM[:, None]
    masked = (abs(em - EX) <= 12) | (abs(em - 2 * EX) <= 20) | (abs(em - RAMAN_LINE) <= 6)
    masked = masked | (TRUTH >= 70)
    options = {"rayleigh": (12, 20), "raman": (6, 0), "saturation": 70}
    expected = np.where(masked, np.nan, TRUTH)
    assert_array_equal(polyad.clean_fluorescence(dataset(), **options), expected)
    turned = polyad.Dataset(TRUTH.transpose(2, 0, 1)[::-1], [EX[::-1], None, EM])
    assert_array_equal(polyad.clean_fluorescence(turned, **options), expected.transpose(2, 0, 1))
    lone = polyad.clean_fluorescence(polyad.Dataset(TRUTH[0], [EM, EX]), mask_outside=True)
    assert_array_equal(np.isnan(lone), (em <= EX) | (em >= 2 * EX))


def test_normalised_samples_keep_their_scales_through_a_file():
    data = polyad.clean_fluorescence(dataset(), rayleigh=10, normalize=True)
    assert_allclose(np.nanmean(data.values**2, axis=(1, 2)), 1)
    data.save("clean.mat")
    back = polyad.read("clean.mat")
    restored = back.values * back.sample_scales[:, None, None]
    assert_allclose(restored, np.where(np.isnan(restored), np.nan, TRUTH))


def test_openfluor_gets_spectra_with_a_peak_of_one():
    dataset().save("x.npz")
    command("fit", "x.npz", "-r", 2, "-o", "model.npz")
    command("openfluor", "model.npz", "-o", "spectra.txt")
    rows = [line.split("\t") for line in Path("spectra.txt").read_text().splitlines()]
    assert ["nSample", "4"] in rows
    for tag, axis, spectra in zip(["Em", "Ex"], [EM, EX], SPECTRA, strict=True):
        table = np.array([row[1:] for row in rows if row[0] == tag], float)
        expected = np.column_stack([axis, (spectra / spectra.max(0))[:, ::-1]])
        assert_allclose(table, expected, atol=1e-5)
    bare = polyad.fit(TRUTH, 2)
    with pytest.raises(ValueError, match="axes in nm"):
        polyad.save_openfluor(bare, "bare.txt")
    polyad.save_openfluor(bare, "bare.txt", dataset())
    assert len(Path("bare.txt").read_text().splitlines()) == len(rows)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"blank": "blanks"}, "no blank is named for a1, a2"),
        ({"blank": "blanks", "batches": {"a1": "sunday"}}, 'no blank named "sunday"'),
        ({"blank": polyad.Dataset(WATER[5:], [EM[5:], EX])}, "crop the samples"),
        ({"blank": polyad.Dataset(WATER[::3], [EM[::3], EX])}, "--align"),
        ({"blank": polyad.Dataset(0 * WATER, [EM, EX]), "raman_units": True}, "no Raman peak"),
        ({"raman_units": True}, "need a blank"),
        ({"absorbance": polyad.Dataset(ABSORBANCE[:, :400], [None, SCAN[:400]])}, "at 300 nm"),
        ({"absorbance": polyad.Dataset(100 - ABSORBANCE, [None, SCAN])}, "transmittance"),
        ({"emission": (700, 800)}, "no emission wavelength"),
        ({"emission": 300}, "lowest wavelength"),
        ({"rayleigh": -1}, "none negative"),
        ({"rayleigh": 500}, "cover all"),
    ],
)
def test_impossible_corrections_name_the_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        polyad.clean_fluorescence(dataset(), **options)
