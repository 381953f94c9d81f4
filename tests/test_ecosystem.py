"""pandas, Matplotlib, scikit-learn and TensorLy."""

import io

import matplotlib
import numpy as np
import pandas
import polyad
import pytest
import tensorly
from polyad.sklearn import Parafac
from problems import low_rank, noise
from sklearn.utils.estimator_checks import check_estimator

matplotlib.use("agg")
X = low_rank((8, 4, 5), 2) + 0.01 * noise((8, 4, 5))
SLABS = {"mouse": list("hgfedcba"), "day": [1, 2, 10, 30], "gene": ["$x^{", *"wxyz"]}
INDEX = pandas.MultiIndex.from_product(SLABS.values(), names=list(SLABS))
SERIES = pandas.Series(X.ravel(), INDEX, name="level")


@pytest.mark.parametrize(
    "table",
    [
        SERIES,
        SERIES.unstack("gene"),
        SERIES.unstack(["day", "gene"]),
        polyad.from_table(SERIES.sample(frac=1, random_state=0).reset_index(), list(SLABS)),
        SERIES.reset_index().astype({"day": "category", "level": "Float64"}),
    ],
    ids=["series", "wide", "wider", "long", "categories"],
)
def test_tables_go_in_and_come_out_by_their_labels(table):
    fit = polyad.fit(table, 2)
    mouse, day, gene = fit.to_pandas().values()
    assert fit.names == list(SLABS)
    model = (fit.weights * mouse.loc["f"] * day.iloc[2] * gene.loc["y"]).sum()
    assert model == pytest.approx(X[2, 2, 3], abs=0.03)
    assert fit.top("gene", 1)[0][0][0] == gene[0].abs().idxmax()
    assert fit.project(table) == pytest.approx(fit.factors[0] * fit.weights, abs=1e-2)


def test_unlisted_rows_are_missing_and_ambiguous_tables_are_refused():
    long = SERIES.reset_index()
    assert np.isnan(polyad.from_table(long[:-1], list(SLABS)).values[-1, -1, -1])
    assert polyad.from_table(long[:-1], list(SLABS), "level", unlisted=0).values[-1, -1, -1] == 0
    with pytest.raises(ValueError, match="several rows"):
        polyad.fit(long, 2)
    with pytest.raises(ValueError, match="no column"):
        polyad.from_table(long, ["rat"])
    matrix = pandas.DataFrame(X[0], [5, 3, 3, 1])
    assert polyad.fit(matrix, 2).factors[0] == pytest.approx(polyad.fit(X[0], 2).factors[0])


def test_plots_show_the_results():
    halves, selection = polyad.split_half(SERIES, 2), polyad.select_rank(SERIES, 3)
    figures = [halves.fit.plot(), halves.plot(), selection.plot()]
    assert [len(figure.axes) for figure in figures] == [3, 4, 3]
    line = figures[0].axes[1].lines[1]
    assert line.get_xydata() == pytest.approx(np.c_[SLABS["day"], halves.fit.factors[1][:, 1]])
    for figure in figures:
        figure.savefig(io.BytesIO(), dpi=20)
    assert halves.to_pandas().shape == (6, 2) and list(selection.to_pandas().index) == [1, 2, 3]


def test_plots_show_tucker_and_parafac2():
    tucker, runs = polyad.tucker(SERIES, (1, 2, 2)), polyad.parafac2([X[0], X[1, :3], X[2]], 2)
    loadings, (areas, profiles, spectra) = tucker.plot(), runs.plot().axes
    assert loadings.axes[2].lines[1].get_ydata() == pytest.approx(tucker.factors[2][:, 1])
    assert len(loadings.legends[0].texts) == 2
    assert areas.lines[1].get_ydata() == pytest.approx(runs.areas[:, 1])
    assert profiles.lines[2].get_ydata() == pytest.approx(runs.profiles[1][:, 0])
    assert spectra.lines[0].get_ydata() == pytest.approx(runs.factors[2][:, 0])


def test_the_transformer_passes_the_estimator_checks():
    check_estimator(Parafac(), on_skip=None)
    rows = X.reshape(8, -1)
    model = Parafac(2, sample_shape=(4, 5)).fit(rows)
    assert model.inverse_transform(model.transform(rows)) == pytest.approx(rows, abs=0.05)


def test_tensorly_takes_a_fit():
    fit, cp = polyad.fit(X, 2), tensorly.cp_tensor
    swapped = cp.CPTensor((fit.weights[::-1], [factor[:, ::-1] for factor in fit.factors]))
    assert list(cp.cp_permute_factors(fit, swapped)[1][0]) == [1, 0]
    assert cp.cp_permute_factors(swapped, fit)[0].weights == pytest.approx(swapped.weights)
    assert cp.cp_norm(fit) == pytest.approx(np.linalg.norm(X), rel=1e-2)
    assert cp.cp_to_tensor(cp.cp_normalize(fit)) == pytest.approx(fit.to_tensor())
