"""The fits of groups predict each row as the fit of its own key does."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import streamols as so

FEATURES = ["a", "b", "c", "kind"]


def make_rows(count, seed, keys):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(count, 3)), columns=list("abc"))
    rows["key"] = rng.integers(keys, size=count)
    rows["kind"] = rng.choice(list("pqr"), count)
    rows["y"] = rows.a * rows.key + rows.b + (rows.kind == "q") + rng.normal(size=count)
    rows["w"] = rng.uniform(0.5, 2, count)
    rows["a"] += 1e9
    return rows


@pytest.fixture(scope="module")
def known():
    """Of the groups, 1 and 2 lack a level, 3 and 4 alias a term, and 5 to 7 are degenerate."""
    rows = make_rows(600, 0, keys=10)
    rows.loc[(rows.key == 1) & (rows.kind == "p"), "kind"] = "q"
    rows.loc[(rows.key == 2) & (rows.kind == "r"), "kind"] = "p"
    rows.loc[rows.key == 3, "c"] = 2 * rows.b
    rows.loc[rows.key == 4, "b"] = 7.0
    rows.loc[rows.key == 5, "y"] = np.nan
    rows.loc[rows.key == 6, "b"] *= 1e-200
    return rows[(rows.key != 7) | (rows.groupby("key").cumcount() < 3)]


@pytest.fixture(scope="module")
def new(known):
    rows = make_rows(300, 1, keys=12)
    rows.loc[:5, "b"] = np.nan
    rows.loc[6:9, "kind"] = "unseen"
    rows.loc[10:12, "y"] = np.nan
    rows["key"] = rows.key.where(rows.index % 50 != 13)
    return pd.concat([rows, known[::2]], ignore_index=True)


def grouped(rows, features=FEATURES, **options):
    model = so.Grouped(features, **options)
    model.update_many(rows.key, rows, rows.y, rows.w)
    return model


def figures_of(fit, rows):
    return np.array(
        [
            fit.predict(rows),
            fit.residuals(rows, rows.y),
            *fit.forecast(rows, 0.9, w=rows.w),
            *fit.predict_interval(rows, mean=True),
        ]
    )


def assert_as_each_fit(fits, rows):
    expected = np.full((7, len(rows)), np.nan)
    for key, fit in fits.items():
        expected[:, rows.key == key] = figures_of(fit, rows[rows.key == key])
    found = figures_of(fits, rows)
    np.testing.assert_allclose(found[:3], expected[:3], rtol=1e-15, atol=1e-18)
    np.testing.assert_allclose(found[3:], expected[3:], rtol=1e-13, atol=1e-13)
    assert 0.3 < np.isfinite(found[0]).mean() < 0.95


@pytest.mark.parametrize(
    ("options", "choices"),
    [
        ({}, {}),
        ({"intercept": False}, {}),
        ({"half_life": 40}, {}),
        ({"robust": True}, {}),
        ({}, {"ridge": 2.0}),
        ({}, {"reference": {"kind": "r"}}),
        ({}, {"features": ["kind", "b"]}),
        ({}, {"features": []}),
        ({}, {"features": ["b"], "target": "c"}),
    ],
)
def test_each_row_gets_what_its_own_fit_gives(known, new, options, choices):
    assert_as_each_fit(grouped(known, **options).solve(**choices), new)


def test_a_table_longer_than_a_slab(known, new, monkeypatch):
    monkeypatch.setattr("streamols.data.table._CELLS_IN_A_SLAB", 1)
    assert_as_each_fit(grouped(known).solve(), pd.concat([new] * 16, ignore_index=True))


def test_intervals_are_those_of_statsmodels():
    rows = make_rows(200, 2, keys=3)
    found = np.array(grouped(rows, ["b", "kind"]).solve().forecast(rows, w=rows.w)).T
    for key, part in rows.groupby("key"):
        fit = smf.wls("y ~ b + kind", part, weights=part.w).fit()
        expected = fit.get_prediction().summary_frame()[["mean", "obs_ci_lower", "obs_ci_upper"]]
        np.testing.assert_allclose(found[rows.key == key], expected, rtol=1e-10)


@pytest.mark.parametrize("robust", [False, True])
def test_one_row_and_keys_given_apart(known, robust):
    fits = grouped(known, robust=robust).solve()
    row = {"a": 1e9, "b": 1.0, "c": 0.5, "kind": "q"}
    expected = fits[8].predict(row)
    assert fits.predict(row | {"key": 8}) == fits.predict(row, keys="8") == expected
    assert fits.residuals(row, 3.0, keys=8) == fits[8].residuals(row, 3.0)
    assert fits.forecast(row, keys=8) == pytest.approx(fits[8].forecast(row), rel=1e-13)
    assert np.isnan([fits.predict(row), *fits.forecast(row, keys=99)]).all()

    table = pl.DataFrame([row] * 3)
    np.testing.assert_equal(fits.predict(table, keys=["8", "x", None]), [expected, np.nan, np.nan])
    assert fits.forecast(table[:0], keys=[])[1].shape == (0,)
    with pytest.raises(ValueError, match=r"'key'.*keys="):
        fits.predict(table)
    with pytest.raises(so.DataError, match="'b'"):
        fits.predict(table.with_columns(b=np.inf), keys=[8] * 3)


def test_keys_of_several_columns(known):
    model = so.Grouped(["b"])
    model.update_many(known[["key", "kind"]], known, known.y)
    fits = model.solve()
    rows = known[known.key > 7]
    expected = [fits[row["key"], row["kind"]].predict(row) for row in rows.to_dict("records")]
    assert fits.predict(rows[["kind", "b", "key"]]).tolist() == expected


def test_no_groups():
    assert np.isnan(so.Grouped(["a"]).solve().forecast({"a": [1.0, 2.0]}, keys=[1, 2])).all()


def test_sparse_rows_may_lack_features(known):
    model = so.Grouped(sparse=True)
    rows = known[known.key > 7]
    events = [
        {name: row[name] for name in (["b", "kind"], ["c"], ["b", "c", "kind"])[at % 3]}
        for at, row in enumerate(rows.to_dict("records"))
    ]
    for key, event, y in zip(rows.key, events, rows.y, strict=True):
        model.update(key, event, y)
    fits = model.solve()
    for key, event in zip(rows.key[:9], events, strict=False):
        assert fits.forecast(event, keys=key) == pytest.approx(fits[key].forecast(event), rel=1e-13)
