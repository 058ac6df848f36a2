"""A fit for each key."""

import datetime as dt
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import streamols as so
from streamols.data import table
from streamols.state import room
from tests.oracles import BX, BY, assert_digits, assert_same_fit, learned, weather


def grouped(keys, X, y, w=None, t=None, **options):
    groups = so.Grouped(**options)
    groups.update_many(keys, X, y, w, t=t)
    return groups


@pytest.mark.parametrize(
    ("options", "choices"),
    [
        ({}, {}),
        ({"intercept": False}, {}),
        ({"half_life": 300}, {"reference": {"origin": "LGA"}}),
        ({"weights": "frequency"}, {"features": ["origin", "temp"]}),
        ({"robust": True}, {}),
        ({}, {"ridge": 5.0}),
    ],
)
def test_the_table_and_each_fit_equal_an_accumulator_of_that_key(options, choices):
    frame = weather().sample(frac=0.3, random_state=0)
    frame = frame[(frame["origin"] != "EWR") | (frame["time_hour"] > "2013-02")]
    month, w = frame["time_hour"].str[:7], frame["wind_speed"].round()
    options = options | {"features": ["temp", "pressure", "origin"]}
    fits = grouped(month, frame, frame["humid"], w, **options).solve(**choices)
    table = fits.to_frame("pandas")
    assert len(fits) == month.nunique()
    for key, rows in frame.groupby(month):
        expected = learned(rows, rows["humid"], w[rows.index], **options).solve(**choices)
        assert_same_fit(fits[key], expected, 11)
        own = table[table["time_hour"] == key]
        assert tuple(own["term"]) == expected.terms
        columns = ["coef", "stderr", "tvalue", "low", "high"]
        assert_digits(own[columns], expected.to_frame("pandas")[columns], 10)
        assert own["r2"].iloc[0] == approx(expected.r2)
        assert own["n_missing"].iloc[0] == expected.n_missing


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_tuple_keys_and_missing_keys(library):
    big = 2**60 + 1
    keys = {"shop": ["a"] * 5 + ["a", None, "b"], "till": [big] * 5 + [big - 1, big, None]}
    table = pd.DataFrame(keys, dtype=object) if library is pd.DataFrame else library(keys)
    groups = grouped(table, [*BX, 1, 1, 1], [*BY, 1, 1, 1])
    groups.update(("a", float("nan")), 1, 1)
    groups = so.from_bytes(groups.to_bytes())
    assert list(groups) == [("a", big), ("a", big - 1)]
    assert groups["a", big].solve().beta == approx([2.2, 0.6])
    assert (groups.n_missing, groups.total().solve().missing) == (3, {"(key)": 3})
    assert (groups.nobs, groups.missing) == (6, {"(key)": 3})
    assert groups.solve().to_frame().columns[:3] == ["shop", "till", "term"]


def test_one_key_is_one_group_however_it_is_typed():
    groups = grouped(np.array([1.0, np.nan]), [1, 1], [1, 1])
    groups.update(np.int32(1), 1, 1)
    groups.update_many(pl.Series([1, None]), [1, 1], [1, 1])
    groups.update_many(np.array(["2024-01-01"], "M8[ns]"), [1], [1])
    groups.update(pd.Timestamp("2024-01-01"), 1, 1)
    groups.update_many(pl.Series([dt.date(2024, 1, 2)]), [1], [1])
    groups.update(dt.date(2024, 1, 2), 1, 1)
    counts = {key: groups[key].nobs for key in groups}
    assert counts == {1: 3, dt.date(2024, 1, 1): 2, dt.date(2024, 1, 2): 2}


def test_a_degenerate_group_has_its_reason_and_fails_no_other():
    keys = ["good"] * 5 + ["flat"] * 3 + ["lone", "none"] + ["tiny"] * 3
    fits = grouped(
        keys, [*BX, 2, 2, 2, 1, None, 1e-200, 2e-200, 4e-200], [*BY, 1, 2, 3, 1, 1, 1, 2, 3]
    ).solve()
    table = fits.to_frame().filter(pl.col("term") == "x0")
    assert table["reason"].to_list() == [
        None,
        "constant or collinear terms",
        "too few rows",
        "no usable rows",
        "values too tiny to square",
    ]
    assert table["coef"].to_list() == approx([0.6, *[np.nan] * 4], nan_ok=True)
    assert [np.isnan(fit.coef["x0"]) and bool(fit.reason) for fit in fits.values()] == [False] + [
        True
    ] * 4


def test_slabs_levels_and_keys_that_arrive_late(monkeypatch):
    frame = weather().sort_values("origin")
    arguments = frame["time_hour"].str[:7], frame[["temp", "origin"]], frame["humid"]
    expected = grouped(*arguments).solve()
    monkeypatch.setattr(table, "_CELLS_IN_A_SLAB", 1)
    for key, fit in grouped(*arguments).solve().items():
        assert_same_fit(fit, expected[key])


def test_a_failed_batch_changes_nothing_and_fits_are_snapshots():
    groups = grouped(["a"] * 5, BX, BY)
    fits, before = groups.solve(), groups.to_bytes()
    with pytest.raises(so.DataError, match="row 2"):
        groups.update_many(["b", "a", "c"], [1, 2, np.inf], [1, 2, 3])
    with pytest.raises(so.DataError, match="overflow"):
        groups.update_many(
            ["a", "b"] * 50_000, np.tile([1, 1e100, 2, -1e100], 25_000), np.ones(100_000), 1e100
        )
    with pytest.raises(so.DataError, match="shape"):
        groups.update_many(["a"], BX, BY)
    assert groups.to_bytes() == before
    groups.update("a", 1e90, 0)
    groups.update_many(["a", "b"], [9, 9], [0, 0])
    assert (list(fits), groups["a"].nobs) == (["a"], 7)
    assert fits.beta[0] == approx([2.2, 0.6])


def test_dropping_keys():
    groups = grouped(list("abcda"), BX, BY, t=[1, 2, 3, 4, 5])
    assert groups.drop(idle_since=3) == ["b"]
    assert groups.drop(["c", "never"]) == ["c"]
    del groups["d"]
    groups.update("b", 7, 7, t=6)
    assert {key: groups[key].nobs for key in groups} == {"a": 2, "b": 1}
    with pytest.raises(KeyError):
        groups["c"]
    with pytest.raises(ValueError, match="t="):
        grouped(list("abcda"), BX, BY).drop(idle_since=3)


def test_decay_by_rows_merges_only_for_different_keys():
    a, b = (grouped([key] * 5, BX, BY, half_life=3) for key in "ab")
    assert_same_fit((a + b)["b"].solve(), learned(BX, BY, half_life=3).solve())
    for call in (lambda: a + a, (a + b).total):
        with pytest.raises(so.StateError, match="order"):
            call()


@pytest.mark.parametrize(
    "keys",
    [
        [2**63 + 1, 2**63 + 2, 1],
        [2**53 + 1, 2**53, 0.5],
        np.arange(3).astype("M8[ns]"),
        pd.date_range("2024", periods=3, tz="US/Eastern"),
        pd.period_range("2024", periods=3, freq="M"),
        pd.to_timedelta([1, 2, 3], "s"),
        [uuid.UUID(int=number) for number in range(3)],
        [("a", 1), ("a", 2), ("b", 1)],
        [1, "1", 2.5],
    ],
    ids=lambda keys: str(keys[0]),
)
def test_keys_stay_apart_and_can_be_saved_found_and_dropped(keys):
    groups = so.from_bytes(grouped(keys, [1, 2, 3], [4, 5, 6]).to_bytes())
    assert [groups.solve()[key].coef["Intercept"] for key in keys] == [4, 5, 6]
    assert len(groups.solve().to_frame("pandas")) == 6
    del groups[keys[0]]
    assert (len(groups.drop(next(iter(groups)))), len(groups)) == (1, 1)


def test_a_key_that_could_not_be_saved_is_refused_at_once():
    with pytest.raises(so.DataError, match="cannot be a key"):
        so.Grouped().update(object(), 1, 1)


def test_key_columns_match_by_name():
    groups = grouped({"a": [1], "b": [2]}, [1], [1])
    groups.update_many({"b": [2], "a": [1]}, [1], [1])
    groups += grouped({"b": [2], "a": [1]}, [1], [1])
    assert (list(groups), groups[1, 2].nobs) == ([(1, 2)], 3)
    with pytest.raises(so.DataError, match="the keys are"):
        groups.update_many({"a": [1], "c": [2]}, [1], [1])


def test_ridge_gives_a_group_with_no_rows_no_coefficients():
    fits = grouped(["a", "b"], [1, None], [1, 1]).solve(ridge=1.0)
    assert np.isnan([fits.beta[1], fits["b"].beta]).all()


@pytest.mark.parametrize("has_keys_first", [False, True])
def test_groups_that_would_outgrow_memory_name_the_column(monkeypatch, has_keys_first):
    monkeypatch.setattr(room, "free_bytes", lambda: 1e9)
    rows, groups = np.arange(10_000), so.Grouped(categories=["shop"])
    if has_keys_first:
        groups.update_many(rows % 1000, {"x": rows, "shop": 0 * rows}, rows)
    with pytest.raises(so.DataError, match=r"'shop': with its 400 levels, 1,000 groups .* 1.3 GB"):
        groups.update_many(rows % 1000, {"x": rows, "shop": rows % 400}, rows)
    assert groups.nobs == 10_000 * has_keys_first
