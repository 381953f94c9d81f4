"""Sparse data as users bring it: files, tables of events and partitions."""

import gzip
import json
import pickle
from pathlib import Path

import dask.dataframe
import numpy as np
import pandas as pd
import polyad
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import command, events

NAMES = ["user", "page", "day"]
COORDS, _ = events((900, 700, 300), 3, 9000)
LOG = pd.DataFrame(
    {name: [f"{name}{at:03}" for at in COORDS[:, n]] for n, name in enumerate(NAMES)}
)
COUNTED = LOG.value_counts().reset_index()
LABELS = [sorted(set(LOG[name])) for name in NAMES]


def cells(data):
    """The value at each tuple of labels."""
    x = data.sparse
    named = zip(
        *(np.take(own, at) for own, at in zip(data.labels, x.coords.T, strict=True)), strict=True
    )
    return dict(zip(named, x.values, strict=True))


EXPECTED = LOG.value_counts().to_dict()


def test_a_table_of_events_in_pandas():
    numbered = LOG.assign(minute=np.arange(len(LOG)))
    for data in (
        polyad.from_table(LOG),
        polyad.from_table(COUNTED),
        polyad.from_table(LOG.value_counts()),
        polyad.from_table(numbered, NAMES, []),
        polyad.from_table(LOG.assign(bytes=1), unlisted="zero"),
    ):
        assert cells(data) == EXPECTED and data.names == NAMES and data.labels == LABELS
        assert data.sparse.unlisted == "zero"
    assert cells(pickle.loads(pickle.dumps(data))) == EXPECTED
    assert polyad.from_table(COUNTED.assign(count=3.5)).sparse.unlisted == "missing"
    with pytest.raises(ValueError, match='several rows .* unlisted="zero"'):
        polyad.fit(LOG.assign(stars=4), 2)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_of_events_in_a_file(rng, separator):
    numbered = LOG.assign(id=np.arange(len(LOG)))
    for table, options in [
        (LOG, {}),
        (COUNTED, {}),
        (LOG.assign(count=1), {}),
        (numbered, {"layout": "events"}),
        (numbered, {"columns": NAMES}),
        (LOG.assign(bytes=1), {"layout": "events", "variable": "bytes"}),
    ]:
        for name, index in [("log.csv", False), ("log.csv.gz", True)]:
            table.to_csv(name, sep=separator, index=index)
            data = polyad.read(name, **options)
            assert cells(data) == EXPECTED and data.names == NAMES
            assert data.sparse.unlisted == "zero"
    LOG.assign(stars=4).to_csv("log.csv", index=False)
    with pytest.raises(ValueError, match="are both the entry of .* --layout events"):
        polyad.read("log.csv")


def test_a_log_may_have_two_columns_trailing_separators_and_a_gap(rng):
    Path("log.csv").write_text(LOG[NAMES[:2]].to_csv(index=False).replace("\n", ",\n"))
    assert cells(polyad.read("log.csv")) == LOG[NAMES[:2]].value_counts().to_dict()
    Path("log.csv").write_text("a,b,count\n" + "".join(f"a{n % 5},b{n % 7},2\n" for n in range(12)))
    with open("log.csv", "a") as file:
        file.write("a0,b1,\n")
    values = polyad.read("log.csv").values
    assert np.isnan(values).sum() == 1 and np.count_nonzero(values == 0) == 22


def test_hashtags_and_long_numbers_stay_labels(rng):
    rows = [f"#tag{n % 3},{2**60 + n % 4},{'ab'[n % 2]}" for n in range(24)]
    Path("log.csv").write_text("\n".join(["tag,post,side", *rows]))
    data = polyad.read("log.csv", layout="events")
    assert data.shape == (3, 4, 2) and data.sparse.values.sum() == 24
    assert polyad.from_table(pd.read_csv("log.csv"), data.names).labels == data.labels


def test_large_lists_are_read_written_and_cut_without_an_array(rng):
    data = polyad.from_table(LOG)
    data = polyad.Dataset(polyad.Sparse(data.sparse.coords, data.sparse.values, (10**5,) * 3))
    for name in ("x.tns", "x.tns.gz"):
        data.save(name)
        again = polyad.read(name)
        assert again.shape == data.shape
        assert_array_equal(again.sparse.coords, data.sparse.coords)
        assert_array_equal(again.sparse.values, data.sparse.values)
    assert gzip.decompress(Path("x.tns.gz").read_bytes()) == Path("x.tns").read_bytes()
    for dense in (lambda: again.values, lambda: again.save("x.npy")):
        with pytest.raises(ValueError, match="needs the full array"):
            dense()
    assert_array_equal(again[:40, [7, 3], :30].values, again[:40, :8, :30].values[:, [7, 3]])
    Path("cut.tns.gz").write_bytes(Path("x.tns.gz").read_bytes()[:-30])
    with pytest.raises(ValueError, match="cut short"):
        polyad.read("cut.tns.gz")

    labelled, page = polyad.from_table(LOG), LOG["page"][0]
    fewer = {key: count for key, count in EXPECTED.items() if key[1] != page}
    assert cells(labelled.drop(page=page)) == fewer
    with pytest.warns(UserWarning, match="--unlisted zero"):
        labelled.save("x.csv")
    assert cells(polyad.read("x.csv", unlisted="zero")) == EXPECTED


def test_a_small_file_stays_sparse_until_its_values_change(rng):
    Path("x.tns").write_text("# counts\n1 1 1 2\n2 3 2 1\n2 1 2 -4\n")
    with pytest.raises(ValueError, match="line 4 has the value -4"):
        polyad.fit(polyad.read("x.tns"), 1, loss="poisson")
    data = polyad.read("x.tns")
    assert data.values[1, 0, 1] == -4 and data.sparse.nnz == 3
    data.values[1, 0, 1] = 4
    assert data.sparse is None and polyad.fit(data, 1, loss="poisson").converged
    Path("x.tns").write_text("1 1 1 2\n2 2 2 nan\n")
    assert np.isnan(polyad.read("x.tns").values).sum() == 1
    Path("x.tns").write_text("sptensor\n2\n2 2\n2\n1 1 1\n3 1 5\n")
    with pytest.raises(ValueError, match="line 6 .* outside the shape"):
        polyad.read("x.tns")


def test_new_events_are_matched_to_the_model_by_their_labels():
    fit, user = polyad.fit(LOG, 3, tol=1e-10), LOG["user"].mode()[0]
    own = LOG[LOG["user"] == user][["day", "user", "page"]]
    strange = pd.DataFrame({"day": ["day999"], "user": [user], "page": [own["page"].iloc[0]]})
    with pytest.warns(UserWarning, match="left out 1 of"):
        scores = fit.project(pd.concat([own, strange]))
    expected = fit.factors[0][LABELS[0].index(user)] * fit.weights
    assert_allclose(scores[0], expected, atol=1e-3 * expected.max())
    leaders = [LABELS[1][at] for at in np.argsort(-fit.factors[1][:, 2])[:4]]
    assert [label for label, _ in fit.top("page", 4)[2]] == leaders


def test_the_command_fits_reports_chooses_and_projects(rng):
    LOG.replace(LOG["page"].mode()[0], "<script>").to_csv("log.csv", index=False)
    done = command(*"fit log.csv -r 3 -o model.npz --report page.html".split())
    assert "Poisson, chosen because the values are counts" in done.stdout
    model, page = polyad.load("model.npz"), Path("page.html").read_text()
    assert_array_equal(model.weights, polyad.fit(polyad.read("log.csv"), 3).weights)
    assert "Leading labels" in page and "&lt;script&gt;" in page and "<script>" not in page
    leader = model.top("user", 1)[0][0][0]
    assert leader in page and f"user: {leader}," in done.stdout and len(page) < 300_000
    assert json.loads(command(*"rank log.csv --max-rank 5 --json".split()).stdout)["rank"] == 3
    command(*"project model.npz log.csv -o scores.csv".split())
    scores = pd.read_csv("scores.csv", index_col=0)
    assert_allclose(scores, model.factors[0] * model.weights, atol=0.01 * model.weights[0])
    command(*"convert log.csv -o log.tns.gz".split())
    assert_array_equal(
        polyad.read("log.tns.gz").sparse.coords, polyad.read("log.csv").sparse.coords
    )
    Path("wide.tns").write_text("1 1 1 2\n9000 9000 9000 1\n")
    assert "every cell" in command(*"fit wide.tns -r 1 --loss l1".split(), status=2).stderr


@pytest.mark.parametrize("case", ["poisson", "l2", "missing"])
def test_partitions_give_the_fit_of_the_whole_table(case):
    table, options = LOG, {"loss": case, "max_iter": 12, "starts": 1}
    if case == "missing":
        table, options["loss"] = COUNTED.assign(count=COUNTED.index % 7 + 0.5), "auto"
    local = polyad.fit(table, 3, **options)
    spread = polyad.fit(dask.dataframe.from_pandas(table, npartitions=3), 3, **options)
    assert spread.labels == local.labels
    assert_allclose(spread.relative_error, local.relative_error)
    assert_allclose(spread.weights, local.weights, rtol=1e-4, atol=1e-6)


def test_partitions_choose_the_rank_and_name_a_bad_row():
    spread = polyad.from_table(dask.dataframe.from_pandas(LOG, npartitions=2))
    found, expected = (polyad.select_rank(x, 2, max_iter=8).to_pandas() for x in (spread, LOG))
    assert_allclose(found["held_out_error"], expected["held_out_error"], rtol=1e-5)
    assert cells(spread) == EXPECTED
    bad = dask.dataframe.from_pandas(COUNTED.assign(count=np.where(COUNTED.index == 5, -1, 1)), 2)
    with pytest.raises(ValueError, match=", ".join(COUNTED.iloc[5, :3]) + " has the value -1"):
        polyad.fit(bad, 2, loss="poisson")
