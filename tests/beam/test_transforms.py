import datetime as dt
import math

import apache_beam as beam
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from apache_beam.transforms.window import FixedWindows, TimestampedValue

from streamols.beam import FitGlobally, FitPerKey
from tests.beam.support import B_FIT, B, assert_same_fit, one_accumulator, over, random_rows

GOOD = [row | {"w": 1.0, "g": "a"} for row in B]
BAD = {
    "'x': '1.5' is text": {"x": "1.5"},
    "'x': [1] is a list": {"x": [1]},
    "'y': the value is infinite": {"y": math.inf},
    "'x': 1e+101 is over the size limit": {"x": 1e101},
    "'y': the value is infinite (inf)": {"y": 10**400},
    "'w': the weight -1 is negative": {"w": -1},
    "'x': its sums would overflow": {"x": 1e100, "w": 1e100},
    "'g': a dict cannot be a level": {"g": {}},
}
MODEL = {"target": "y", "features": ["x", "g"], "categories": ["g"], "weight": "w"}

# The first sums a bundle's rows in blocks; the second checks them one at a time.
PATHS = pytest.mark.parametrize("windowed", [False, True])


def after(transform, windowed):
    stamp = beam.Map(lambda element: TimestampedValue(element, 0))
    return stamp | beam.WindowInto(FixedWindows(60)) | transform if windowed else transform


@PATHS
@pytest.mark.parametrize("as_block", [False, True])
def test_bad_rows_become_dead_letters(windowed, as_block):
    bad = [GOOD[0] | change for change in BAD.values()]
    rows = [*GOOD[:2], *bad, GOOD[0] | {"x": None}, GOOD[0] | {"g": None}, *GOOD[2:]]
    elements = [pd.DataFrame(rows, dtype=object)] if as_block else rows
    output = over([*elements, "a line"], after(FitGlobally(**MODEL), windowed))
    assert output.values[0].solve().coef == pytest.approx(B_FIT)
    assert output.values[0].n_missing == 2
    assert output.counts == {"used": 5, "missing": 2, "rejected": len(BAD) + 1}
    reasons = {repr(letter.row): letter.reason for letter in output.rejected}
    assert "a str is not a row" in reasons["'a line'"]
    for row, reason in zip(bad, BAD, strict=True):
        assert reason in reasons[repr(row)]


@pytest.mark.parametrize("table", [pa.Table.from_pylist, pl.DataFrame, pd.DataFrame])
def test_typed_blocks_lose_only_their_bad_rows(table):
    numbers = table([{"x": math.inf, "y": 1}, *B])
    output = over([numbers, table([{"x": "a", "y": 1}])], FitGlobally("y", ["x"]))
    assert output.values[0].solve().coef == pytest.approx(B_FIT)
    assert {letter.row["x"] for letter in output.rejected} == {math.inf, "a"}


@PATHS
def test_a_large_value_within_the_limit_is_used(windowed):
    rows = [*B, {"x": 1e90, "y": 1.0}]
    output = over(rows, after(FitGlobally("y", ["x"]), windowed))
    assert_same_fit(output.values[0], one_accumulator(rows))


def test_a_level_that_is_not_unicode_is_rejected():
    block = pd.DataFrame([*GOOD, GOOD[0] | {"g": "\ud800"}], dtype=object)
    assert over([block], FitGlobally(**MODEL)).counts == {"used": 5, "missing": 0, "rejected": 1}


@PATHS
@pytest.mark.parametrize(
    ("elements", "fit", "cause"),
    [
        (B, FitGlobally("y", ["xx"]), "'xx' is missing"),
        (B, FitPerKey("y", ["x"], by="shop"), "'shop' is missing"),
        ([(None, B[0])], FitPerKey("y", ["x"]), "the key is missing"),
        ([pl.DataFrame({"x": [1.0], "y": [math.nan]})], FitGlobally("y", ["x"]), "'y' is missing"),
        ([{"x": "ten", "y": 1}, one_accumulator(B)], FitGlobally("y", ["x"]), "column 'x': 'ten'"),
    ],
)
def test_a_batch_job_with_no_usable_row_fails(windowed, elements, fit, cause):
    with pytest.raises(ValueError, match=f"no row is usable.*: {cause}"):
        over(elements, after(fit, windowed))


def test_no_rows_give_an_empty_fit():
    (acc,) = over([], FitGlobally("y", ["x"])).values
    assert acc.solve().nobs == 0


@PATHS
@pytest.mark.parametrize("form", ["rows", "blocks", "pairs", "pairs of blocks"])
def test_each_key_gets_its_own_fit(form, windowed):
    rows = random_rows(90)
    parts = {key: [row for row in rows if row["g"] == key] for key in "abc"}
    rows.append(rows[0] | {"g": None})
    elements = {
        "rows": rows,
        "blocks": [pl.DataFrame(rows[:40]), pa.Table.from_pylist(rows[40:])],
        "pairs": [(row["g"], row) for row in rows],
        "pairs of blocks": [
            (key, pl.DataFrame(part)) for key, part in (parts | {None: rows[-1:]}).items()
        ],
    }[form]
    fit = FitPerKey("y", ["x"], by=None if "pairs" in form else "g")
    output = over(elements, after(fit, windowed))
    assert output.counts == {"used": 90, "missing": 1, "rejected": 0}
    assert sorted(key for key, _ in output.values) == list(parts)
    for key, acc in output.values:
        assert_same_fit(acc, one_accumulator(parts[key]))


@PATHS
def test_equal_keys_meet_whatever_their_type(windowed):
    day = dt.date(2024, 1, 2)
    rows = [row | {"day": day, "shop": 1} for row in B]
    elements = [rows[0], rows[1] | {"shop": 1.0}, pl.DataFrame(rows[2:]), rows[0] | {"shop": {}}]
    output = over(elements, after(FitPerKey("y", ["x"], by=["day", "shop"]), windowed))
    assert [(key, acc.nobs) for key, acc in output.values] == [((day, 1), 5)]
    assert "cannot be a key" in output.rejected[0].reason


@PATHS
def test_a_dead_letter_keeps_its_pair_s_key(windowed):
    bad = {"x": "?", "y": 1}
    pairs = [("row", bad), ("block", pl.DataFrame([bad])), ("row", B[0])]
    letters = over(pairs, after(FitPerKey("y", ["x"]), windowed)).rejected
    assert {letter.key: letter.row for letter in letters} == {"row": bad, "block": bad}


@PATHS
def test_robust_errors_by_key(windowed):
    rows = random_rows(90)
    fits = dict(over(rows, after(FitPerKey("y", ["x"], by="g", robust=True), windowed)).values)
    own = pd.DataFrame(rows[::3])
    oracle = sm.OLS(own["y"], sm.add_constant(own["x"])).fit(cov_type="HC1")
    assert list(fits["a"].solve().stderr.values()) == pytest.approx(list(oracle.bse), rel=1e-11)


def test_more_keys_than_a_worker_holds(monkeypatch):
    monkeypatch.setattr("streamols.beam.pre_combine._MOST_KEYS", 2)
    rows = random_rows(5000)
    for key, acc in over(rows, FitPerKey("y", ["x"], by="g")).values:
        assert_same_fit(acc, one_accumulator([row for row in rows if row["g"] == key]))


def test_rows_without_keys_are_explained():
    with pytest.raises(TypeError, match="by="):
        over(B, FitPerKey("y", ["x"]))


def test_decay_goes_by_the_timestamps_or_the_named_column():
    rows = random_rows(60)
    expected = one_accumulator(rows, time="t", half_life=10)
    stamp = beam.Map(lambda row: TimestampedValue(row, row["t"]))
    by_stamp = stamp | FitGlobally("y", ["x"], half_life=dt.timedelta(seconds=10))
    assert_same_fit(over(rows[::-1], by_stamp).values[0], expected)
    by_column = FitGlobally("y", ["x"], half_life=10, time="t")
    assert_same_fit(over([pl.DataFrame(rows[30:]), *rows[:30]], by_column).values[0], expected)


@pytest.mark.parametrize("half_life", [604_800, "7d"])
@pytest.mark.parametrize("by", [None, "g"])
def test_a_half_life_over_dates_is_in_seconds_and_continues_in_python(half_life, by):
    rows = [row | {"t": dt.date(2024, 1, row["x"])} for row in GOOD]
    options = {"time": "t", "half_life": half_life}
    fit = FitGlobally("y", ["x"], **options)
    if by:
        fit = FitPerKey("y", ["x"], by=by, **options) | beam.Values()
    (acc,) = over(rows[:4], fit).values
    acc.update({"x": 5}, 5, t=rows[4]["t"])
    assert_same_fit(acc, one_accumulator(rows, time="t", half_life=dt.timedelta(days=7)))


def test_only_a_bare_half_life_suits_milliseconds():
    rows = [row | {"t": 1.7e12 + 1000 * row["x"]} for row in B]
    (acc,) = over(rows, FitGlobally("y", ["x"], time="t", half_life=2000)).values
    assert_same_fit(acc, one_accumulator(rows, time="t", half_life=2000))
    with pytest.raises(ValueError, match="past the year 9999"):
        over(rows, FitGlobally("y", ["x"], time="t", half_life="2s"))


@pytest.mark.parametrize("elements", [B, [pl.DataFrame(B)]])
def test_decay_without_times_asks_for_them(elements):
    with pytest.raises(ValueError, match="time="):
        over(elements, FitGlobally("y", ["x"], half_life=10))


@PATHS
def test_times_in_a_named_unit_become_seconds(windowed):
    rows = random_rows(20)
    in_milliseconds = [row | {"t": 1000 * row["t"]} for row in rows]
    fit = FitGlobally("y", ["x"], time="t", time_unit="ms", half_life="5s")
    (acc,) = over(in_milliseconds, after(fit, windowed)).values
    assert_same_fit(acc, one_accumulator(rows, time="t", half_life=5))


def test_a_time_from_the_timestamps_has_no_column():
    (acc,) = over(B, after(FitGlobally("y", ["x"], half_life=5), windowed=True)).values
    assert acc.description.columns == ("x", "y")


@PATHS
def test_a_key_keeps_its_type_and_meets_its_other_spelling(windowed):
    pairs = [("7", B[0]), ("007", B[0]), (8, B[0]), ("8", B[1])]
    fits = over(pairs, after(FitPerKey("y", ["x"]), windowed)).values
    assert {key: acc.nobs for key, acc in fits} == {"7": 1, "007": 1, 8: 2}


@PATHS
def test_a_misspelt_weight_fails_a_batch_job(windowed):
    with pytest.raises(ValueError, match=r"no row is usable.*: 'size' is missing"):
        over(B, after(FitGlobally("y", ["x"], weight="size"), windowed))
