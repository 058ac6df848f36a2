"""The screen gives the good rows and the faults, by the same rules that raise in Python."""

import datetime as dt
import time

import numpy as np
import pytest

import streamols as so
from streamols.data.description import Description
from streamols.data.draft import first_schema
from streamols.data.keys import key_from_label
from tests.oracles import assert_same_fit

DESCRIPTION = Description.checked(["x", "g"], half_life="1d").with_columns(
    "y", weight="size", time="at", keys="k"
)
ODD = {
    "x": ["oops", np.inf, 1e101, "1.5", [1], None],
    "g": [1.5, {"a": 1}, None],
    "y": ["text", -np.inf, None],
    "size": [-1, "heavy", 0, None],
    "at": [1.7e12, "noon", np.nan],
    "k": [[[1]], object(), None],
}


def rows_with_odd_values(seed):
    rng = np.random.default_rng(seed)
    rows = []
    for at in range(120):
        row = {"x": rng.normal(), "g": "ab"[at % 2], "y": rng.normal(), "size": 1 + at % 3}
        row |= {"at": 1.7e9 + at, "k": at % 3}
        if at > 5 and rng.random() < 0.3:
            name = rng.choice(list(ODD)).item()
            row[name] = ODD[name][rng.integers(len(ODD[name]))]
        rows.append(row)
    return rows


def as_table(rows):
    return {name: np.fromiter((row[name] for row in rows), object) for name in rows[0]}


@pytest.mark.parametrize("seed", range(5))
def test_the_faults_are_the_rows_that_an_update_refuses(seed):
    rows, refused = rows_with_odd_values(seed), {}
    by_events = so.Grouped(["x", "g"], half_life="1d")
    for at, row in enumerate(rows):
        try:
            by_events.update(row["k"], row, row["y"], row["size"], t=row["at"])
        except so.DataError as error:
            refused[at] = error.cause
    screened_groups = so.Grouped.of_schema(first_schema(DESCRIPTION))
    screened = screened_groups.screen(as_table(rows))
    screened_groups.add(screened)
    assert {fault.place: fault.cause for fault in screened.faults} == refused
    assert {fault.column for fault in screened.faults} <= set(ODD)
    assert len(refused) > 10
    assert_same_fit(screened_groups.total().solve(), by_events.total().solve(), 12)


def test_a_row_from_the_future_is_bad_only_on_a_live_source():
    rows = rows_with_odd_values(0)[:5]
    rows[2]["at"] = time.time() + 1e6
    groups = so.Grouped.of_schema(first_schema(DESCRIPTION))
    assert groups.screen(as_table(rows)).faults == []
    assert [fault.place for fault in groups.screen(as_table(rows), live=True).faults] == [2]


def test_a_label_means_the_key_that_prints_as_it():
    keys = [7, -3, 0.5, 1e-05, True, dt.date(2024, 1, 31), dt.datetime(2024, 1, 31, 9, 30)]
    assert [repr(key_from_label(str(key))) for key in keys] == list(map(repr, keys))
    texts = ["007", "1.10", "1.2.3", "-0", "true", "2024-13-01", "1_000", "٣", "nan", ""]
    assert list(map(key_from_label, texts)) == texts
