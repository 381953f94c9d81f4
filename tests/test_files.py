"""Reading and writing, against what SciPy, h5py, openpyxl, NumPy and `csv` write and read."""

import csv
import itertools
import json
import re
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import polyad
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from problems import command, low_rank
from scipy.io.matlab import MatlabObject

X = np.random.default_rng(0).normal(size=(3, 5, 4)).round(4) * 1000
SAMPLES = ["lake", "river 2", "bog"]
EMISSION, EXCITATION = [300, 302.5, 305, 307.5, 310], [240, 245, 250, 255]
CORPUS = Path(scipy.io.matlab.__file__).parent / "tests" / "data"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_text(text, name="x.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return polyad.read(name, **options)


def joined(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def grid(values=X[0], rows=EMISSION, columns=EXCITATION):
    return [["", *columns], *([at, *row] for at, row in zip(rows, values.tolist(), strict=True))]


def long_rows():
    index = itertools.product(SAMPLES, EMISSION, EXCITATION)
    rows = ([*at, value] for at, value in zip(index, X.ravel().tolist(), strict=True))
    return [["sample", "em", "ex", "counts"], *rows]


def record(kind, **fields):
    array = np.empty((1, 1), [(name, object) for name in fields])
    for name, value in fields.items():
        array[name][0, 0] = value
    return MatlabObject(array, kind)


def cells(*first_column):
    array = np.empty((len(first_column), 2), object)
    for row, content in enumerate(first_column):
        array[row, 0], array[row, 1] = content, ""
    return array


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", ["f8", "f4", "c16", "c8", "i2", "u1", "i8"])
def test_mat_numbers(dtype, compressed):
    x = (abs(X) / 20 + (1j * X if dtype[0] == "c" else 0)).astype(dtype)
    scipy.io.savemat("x.mat", {"y": np.eye(3), "x": x, "note": "a"}, do_compression=compressed)
    assert_array_equal(polyad.read("x.mat").values, x)


@pytest.mark.parametrize("kind", ["3dmatrix", "complex", "matrix", "sparse", "minus"])
def test_mat_files_from_matlab_in_either_byte_order(kind):
    files = [path for path in CORPUS.glob(f"test{kind}_*.mat") if "_4.2c" not in path.name]
    if not files:
        pytest.skip("this SciPy has no test data")
    for path in files:
        expected = scipy.io.loadmat(path)[f"test{kind}"]
        expected = expected.toarray() if kind == "sparse" else expected
        assert_array_equal(polyad.read(path).values, expected)


def test_mat_structs_bring_their_axes_and_labels():
    eem = {"X": X, "Em": EMISSION, "Ex": EXCITATION, "filelist": np.array(SAMPLES, object)}
    scipy.io.savemat("x.mat", {"study": {"eem": eem}})
    data = polyad.read("x.mat")
    assert_array_equal(data, X)
    assert (data.names, data.labels[0]) == ([None, "Em", "Ex"], SAMPLES)
    assert_array_equal(data.axes[1], EMISSION)


def test_several_arrays_are_listed():
    scipy.io.savemat("x.mat", {"raw": X, "s": {"cut": X[1:]}})
    with pytest.raises(ValueError, match=r"raw \(3 × 5 × 4\), s.cut \(2 × 5 × 4\).*--variable"):
        polyad.read("x.mat")
    for name in ("s", "s.cut"):
        assert_array_equal(polyad.read("x.mat", name), X[1:])


def test_tensor_toolbox_objects():
    sparse = record("sptensor", subs=[[1, 2, 3], [2, 1, 1]], vals=[[5], [6]], size=[2, 2, 4])
    scipy.io.savemat("x.mat", {"a": record("tensor", data=X, size=X.shape), "b": sparse})
    assert_array_equal(polyad.read("x.mat", "a"), X)
    expected = np.zeros((2, 2, 4))
    expected[0, 1, 2], expected[1, 0, 0] = 5, 6
    assert_array_equal(polyad.read("x.mat", "b"), expected)


def test_keep_lists_are_applied_and_reported():
    dataset = record(
        "dataset",
        data=X,
        label=cells(np.array(SAMPLES), "", ""),
        axisscale=cells([], EMISSION, EXCITATION),
        title=cells("Sample", "Emission", "Excitation"),
        include=cells([1, 3], [2, 3, 4, 5], [1, 2, 3, 4]),
    )
    scipy.io.savemat("x.mat", {"eem": dataset})
    data = polyad.read("x.mat")
    assert_array_equal(data, X[::2, 1:])
    assert data.labels[0] == ["lake", "bog"] and data.names[2] == "Excitation"
    assert_array_equal(data.axes[1], EMISSION[1:])
    assert "without river 2" in data.notes[0]
    assert_array_equal(polyad.read("x.mat", keep_all=True), X)


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "<c16", ">c8", "<i2"])
@pytest.mark.parametrize("options", [{}, {"compression": "gzip", "shuffle": True}])
def test_hdf5(dtype, options):
    x = (X + (1j * X[::-1] if "c" in dtype else 0)).astype(dtype)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("run/x", data=x, **options)
        file["run/emission"], file["run/samples"] = EMISSION, SAMPLES
    data = polyad.read("x.h5", "/run/x")
    assert_array_equal(data, x)
    assert data.labels[0] == SAMPLES and data.names[1] == "emission"


def test_mat_version_7_3_has_its_modes_reversed():
    with h5py.File("x.mat", "w", userblock_size=512) as file:
        file["s/X"] = X.T.astype(complex).copy().view([("real", "f8"), ("imag", "f8")])
        for number, name in enumerate(SAMPLES):
            text = file.create_dataset(
                f"#refs#/t{number}", data=np.c_[[*name.encode()]], dtype="u2"
            )
            text.attrs["MATLAB_class"] = np.bytes_("char")
        names = [[file[f"#refs#/t{number}"].ref for number in range(3)]]
        file.create_dataset("s/names", data=names, dtype=h5py.ref_dtype)
    with open("x.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    data = polyad.read("x.mat")
    assert_array_equal(data, X)
    assert data.labels[0] == SAMPLES


def test_absurd_hdf5_files_are_refused():
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("x", (10**5,) * 3, "f8", chunks=(10,) * 3)
    with h5py.File("loop.h5", "w") as file:
        group = file.create_group("a")
        group["b"] = group
    for name, cause in [("huge.h5", "100000 × 100000"), ("loop.h5", "levels deep")]:
        with pytest.raises(ValueError, match=cause):
            polyad.read(name)


def german(text):
    return text.replace(",", ";").replace(".", ",")


HABITS = {
    "plain": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": german,
    "tabs and decimal commas": lambda text: german(text).replace(";", "\t"),
    "quoted decimal commas": lambda text: re.sub(r"[^;\n]+", r'"\g<0>"', german(text)).replace(
        ";", ","
    ),
    "thousands": lambda text: re.sub(r"(\d)(\d{3},)", r"\1.\2", german(text)),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1 title": lambda text: ("Cell 10 µm, 20 °C\n" + text).encode("latin-1"),
    "preamble": lambda text: 'Run 7\nSlit:,5.0\nNote,"a, b"\n\nData Points\n' + text,
    "title with commas": lambda text: "Lake survey, second run, Bob, May\n\n" + text,
    "empty rows and columns": lambda text: ",,,,\n," + text.replace("\n", ",\n,,,\n,"),
    "units": lambda text: text.replace("\n", "\nnm,,,\n", 1),
    "footer": lambda text: text + "\nTotal,,,12.5\nExported on Monday\n",
    "minus signs": lambda text: text.replace("-", "−").replace(",", ", "),
}


@pytest.mark.parametrize("habit", HABITS)
def test_text_as_people_save_it(habit):
    data = read_text(HABITS[habit](joined(grid())))
    assert_array_equal(data, X[0])
    assert [axis.tolist() for axis in data.axes] == [EMISSION, EXCITATION]
    data = read_text(HABITS[habit](joined(long_rows())))
    assert_array_equal(data, X)
    assert (data.names, data.labels[0]) == (["sample", "em", "ex"], SAMPLES)
    assert_array_equal(data.axes[1], EMISSION)


def test_grids_come_back_ascending_with_their_gaps():
    rows = grid(X[0, ::-1, ::-1], EMISSION[::-1], [f"X{at}" for at in EXCITATION[::-1]])
    rows[1][1], rows[2][4] = "NA", ""
    expected = X[0].copy()
    expected[4, 3] = expected[3, 0] = np.nan
    data = read_text(joined(rows))
    assert_array_equal(data, expected)
    assert_array_equal(data.axes[1], EXCITATION)
    assert_array_equal(read_text(joined(grid(), "  "), "x.dat"), X[0])


def test_a_grids_axis_is_told_from_other_rows_of_numbers():
    header, *rows = grid()
    for top in (
        [["Date", 2020, 5, 17, 9], ["nm", *EXCITATION]],
        [header, ["Integration time", 1, 1, 2, 2]],
        [EXCITATION],
    ):
        data = read_text(joined([*top, *([*row, ""] for row in rows)], "\t"))
        assert_array_equal(data, X[0])
        assert_array_equal(data.axes[1], EXCITATION)


def test_slips_in_a_long_table_add_no_slab():
    rows = long_rows()
    rows[1][0], rows[21][0] = "LAKE", "river\xa02"
    assert_array_equal(read_text(joined([*rows, ["Total", 1, 2, 3]])), X)


def test_rows_that_are_commented_out_are_named():
    for rows in (grid(), long_rows()):
        rows[2][0] = f"# {rows[2][0]}"
        assert any("left out line 3" in note for note in read_text(joined(rows)).notes)


def test_small_and_gappy_tables_lose_no_row_or_mode():
    assert read_text("i,j,k,value\n1,2,3,4.5\n2,1,1,3\n3,1,2,7\n").shape == (3, 2, 3)
    index = itertools.product("ab", "cdef", "ghij")
    data = read_text("s,t,u,value\n" + joined([*at, "" if at[0] == "a" else 1] for at in index))
    assert np.isnan(data.values[0]).all() and data.values[1].sum() == 16
    assert_array_equal(read_text("1,,\n4,5,6\n", layout="matrix"), [[1, np.nan, np.nan], [4, 5, 6]])


def test_cary_column_pairs():
    rows = [[cell for at in EXCITATION for cell in (f"s1_EX_{at:.2f}", "")]]
    rows.append(["Wavelength (nm)", "Intensity (a.u.)"] * 4)
    for at, values in zip(EMISSION, X[0], strict=True):
        rows.append([cell for value in values for cell in (at, value)] + [""])
    data = read_text(joined([*rows, [], ["Start (nm)   300.00"], ["[Excitation (nm)] ", 240]]))
    assert_array_equal(data, X[0])
    assert data.names == ["emission", "excitation"] and data.axes[1].tolist() == EXCITATION


def test_long_tables_in_any_order_with_extra_columns():
    header, *rows = long_rows()
    order = np.random.default_rng(1).permutation(len(rows))[1:]
    expected = np.full(X.size, np.nan)
    expected[order] = X.ravel()[order]
    expected = expected.reshape(X.shape)[[2, 0, 1]]
    table = [[at, rows[row][3], *rows[row][:3], rows[row][0][0]] for at, row in enumerate(order)]
    data = read_text(joined([["", header[3], *header[:3], "group"], *table]))
    assert data.labels[0] == ["bog", "lake", "river 2"]
    assert_array_equal(data, expected)
    chosen = polyad.read("x.csv", columns=["EX", "em", "sample", "counts"], unlisted="zero")
    assert_array_equal(chosen, np.nan_to_num(expected.T))


def test_tables_without_a_header_need_their_layout():
    np.savetxt("x.txt", X[0])
    with pytest.raises(ValueError, match="--layout"):
        polyad.read("x.txt")
    assert_array_equal(polyad.read("x.txt", layout="matrix"), X[0])
    assert_array_equal(read_text(joined(long_rows()[1:]), layout="long"), X)


def test_workbooks():
    book = openpyxl.Workbook()
    book.active.append(["Measured on Monday"])
    sheet = book.create_sheet("long")
    for row in [["Title"], [], *long_rows()]:
        sheet.append([None, *row])
    book.save("x.xlsx")
    assert_allclose(polyad.read("x.xlsx"), X, rtol=1e-15)
    sheet = book.create_sheet("grid")
    for row in grid():
        sheet.append(row)
    book.save("x.xlsx")
    with pytest.raises(ValueError, match="several tables: long, grid"):
        polyad.read("x.xlsx")
    assert_allclose(polyad.read("x.xlsx", "grid"), X[0], rtol=1e-15)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("just words\n", "no table"),
        (",1,2,3\n4,5,6,7\n\n5,6,oops,8\n6,1,1,1\n", 'line 4, column 3 has "oops"'),
        (",1,2,3\n4,5,6,7\n5,6,7,8\n6,1", "line 4 .* cut short"),
        (",1,2,3\n4,5,6,7\n4,6,7,8\n", "has 4 twice"),
        (",1,2,x,4\n4,5,6,7,1\n5,6,7,8,1\n", 'axis on line 1 has "x"'),
        ("\t1\t2\n4\t5,123\t6,456\n5\t1,000\t2,000\n", "--decimal"),
        ("Range,200,600\nnm,240,245\n300,1,2\n302,3,4\n", "lines 1 and 2 could both"),
        ("a,b,value\n1,1,5\n2,1,6\nn/a,2,7\n", 'line 4 has "n/a" where a needs'),
        ("a,b,c\n" + joined([i // 3, i % 3, f"{i} mV"] for i in range(9)), 'has "0 mV"'),
        ("a,b,value\n1,1,5\n1,2,6\n1,1,7\n", "lines 2 and 4 are both"),
        ("a,b,value\n1,1,5\n,2,6\n2,1,7\n", "line 3 has no a"),
        ("a,b,value\n1,1,5\n1,2,6\n2,1", "line 4 .* cut short"),
        (b"a,b,value\n\xe9,1,5\n\xe8,2,6\n", "UTF-8"),
        (b"\x1f\x8b\x08\0\0\0", "unpack"),
    ],
)
def test_doubtful_tables_name_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_text(text)


def test_a_folder_is_stacked_in_natural_order_and_aligned_on_request():
    Path("in").mkdir()
    for name, values in zip(["s1.csv", "S2.TXT", "s10.csv"], X, strict=True):
        Path("in", name).write_text(joined(grid(values)))
    Path("in/README.txt").write_text("Measured in May 2020 by the lake.\n")
    Path("in/._s1.csv").write_bytes(b"\0\5")
    data = polyad.read("in")
    assert_array_equal(data, X)
    assert data.labels[0] == ["s1", "S2", "s10"] and "README.txt" in data.notes[0]

    shifted = np.array(EMISSION) + 1
    Path("in/s1.csv").write_text(joined(grid(X[0], shifted)))
    with pytest.raises(ValueError, match="s1.csv has 301 to 311.*--align"):
        polyad.read("in")
    expected = [np.interp(EMISSION, shifted, column, left=np.nan) for column in X[0].T]
    assert_allclose(polyad.read("in", align=True), [np.transpose(expected), X[1], X[2]])
    assert "never replaces" in command("convert", "in", "-o", "in/s1.csv", status=2).stderr


def test_tns_dialects():
    dense = "tensor\n3\n3 5 4\n" + joined(X.reshape(-1, 1, order="F"))
    assert_array_equal(read_text(dense, "x.tns"), X)
    kept = X > 0
    entries = joined(([*(at + 1), X[tuple(at)]] for at in np.argwhere(kept)), " ")
    for header in ("# FROSTT\n", f"sptensor\n3\n3 5 4\n{kept.sum()}\n", f"3 {kept.sum()}\n3 5 4\n"):
        assert_array_equal(read_text(header + entries, "x.tns"), np.where(kept, X, 0))
    assert_array_equal(polyad.read("x.tns", unlisted="missing"), np.where(kept, X, np.nan))
    for text, cause in [
        (dense[:200], "cut short"),
        ("tensor\n3\n99999 99999 99999\n1\n", "cut short"),
        ("1 99999999999 1 1\n", "longer than"),
        ("sptensor\n2\n2 2\n1\n3 1 5\n", "outside the shape"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read_text(text, "x.tns")


def labelled(values=X):
    labels = [["=1+1", 'Ål, "north"', "bog"], None, None]
    return polyad.Dataset(values, [[3, 1, 2], EMISSION, None], labels, ["sample", "em", None])


@pytest.mark.parametrize("name", ["y.npz", "y.mat", "y.csv"])
@pytest.mark.parametrize("values", [np.where(X > 900, np.nan, X), X + 1j / X, X.astype(">i2")])
def test_convert_keeps_values_axes_and_labels(name, values):
    data = labelled(values)
    data.save("x.npz")
    command("convert", "x.npz", "-o", name)
    back = polyad.read(name)
    assert_array_equal(back, values)
    assert back.labels == data.labels and back.names[:2] == data.names[:2]
    assert [axis.tolist() for axis in back.axes[:2]] == [[3, 1, 2], EMISSION]


def test_other_programs_open_converted_data():
    data = labelled()
    for name in ("x.npz", "x.mat", "x.csv"):
        data.save(name)
    with np.load("x.npz") as saved:
        assert_array_equal(saved["data"], X)
        assert saved["labels_0"].tolist() == data.labels[0]
    saved = scipy.io.loadmat("x.mat", simplify_cells=True)
    assert_array_equal(saved["data"], X)
    assert saved["labels_0"].tolist() == data.labels[0]
    rows = list(csv.DictReader(Path("x.csv").read_text("utf-8").splitlines()))
    assert [float(row["value"]) for row in rows] == X.ravel().tolist()
    assert rows[0]["sample"] == "'=1+1"
    for name, load in [("x.npy", np.load), ("x.tns", polyad.read)]:
        with pytest.warns(UserWarning, match="cannot hold the axes"):
            data.save(name)
        assert_array_equal(load(name), X)
    with pytest.raises(ValueError, match="never replaces"):
        polyad.read("x.mat").save("x.mat")


def test_models_as_mat_and_as_a_folder():
    labelled(low_rank(X.shape, 2)).save("x.npz")
    for name in ("model.npz", "model.mat", "model", "model/"):
        command("fit", "x.npz", "-r", 2, "-o", name)
    weights, factors = polyad.load("model.npz")
    saved = scipy.io.loadmat("model.mat", simplify_cells=True)
    assert_array_equal(saved["weights"], weights)
    assert_array_equal(saved["factor_1"], factors[1])
    assert json.loads(saved["meta"])["modes"][1]["axis"] == EMISSION
    table = np.loadtxt("model/factor_1.csv", delimiter=",", skiprows=1)
    assert_array_equal(table, np.column_stack([EMISSION, factors[1]]))
    rows = list(csv.reader(Path("model/factor_0.csv").read_text("utf-8").splitlines()))
    assert [row[0] for row in rows] == ["sample", "'=1+1", 'Ål, "north"', "bog"]


def test_a_model_folder_never_replaces_the_users_files():
    fit = polyad.fit(X, 1)
    Path("weights.csv").write_text("mine")
    with pytest.raises(ValueError, match="not part of a polyad model"):
        fit.save(".")
    assert Path("weights.csv").read_text() == "mine"
    fit.save("model")
    polyad.fit(X[0], 1).save("model")
    assert not Path("model/factor_2.csv").exists()


def test_a_dataset_checks_its_description():
    with pytest.raises(ValueError, match="mode 1 need 5 entries"):
        polyad.Dataset(X, axes=[None, [1, 2], None])
    with pytest.raises(ValueError, match="each of 3 modes"):
        polyad.Dataset(X, names=["sample"])
    assert np.isnan(polyad.Dataset(np.ma.masked_less(X, 0)).values).sum() == (X < 0).sum()
