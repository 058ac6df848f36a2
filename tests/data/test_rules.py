"""The rules for data, through batches and through single events."""

import datetime as dt
import json
import math
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import streamols as so
from tests.oracles import BX, BY, assert_same_fit, learned

LIBRARIES = {
    "dict": lambda columns: columns,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas object": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "arrow chunks": lambda columns: pa.concat_tables([(t := pa.table(columns))[:2], t[2:]]),
}


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.fixture(params=["events", *LIBRARIES])
def feed(request):
    def feed(acc, columns, y, w=None):
        if request.param != "events":
            acc.update_many(LIBRARIES[request.param](columns), y, w)
            return acc
        for row, outcome, weight in zip(rows_of(columns), y, w or [1] * len(y), strict=True):
            acc.update(row, outcome, weight)
        return acc

    return feed


def test_every_type_of_value_and_null(feed):
    rng = np.random.default_rng(0)
    hours, cents, flags = rng.integers(0, 999, 40), rng.integers(0, 999, 40), rng.random(40) > 0.5
    start = dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=-5)))
    days, arm, y = rng.integers(0, 99, 40), rng.choice(["a", "b"], 40), rng.random(40)
    columns = {
        "when": [start + dt.timedelta(hours=int(hour)) for hour in hours],
        "day": [dt.date(1970, 1, 1) + dt.timedelta(int(day)) for day in days],
        "price": [Decimal(int(cent)) / 4 for cent in cents],
        "flag": flags.tolist(),
        "count": (cents % 7).tolist(),
        "arm": arm.tolist(),
    }
    for row, column in enumerate(columns.values()):
        column[row] = None
    fit = feed(so.Accumulator(), columns, y).solve()
    X = np.column_stack(
        [start.timestamp() + 3600 * hours, 86400 * days, cents / 4, flags, cents % 7, arm == "b"]
    )
    assert fit.beta == approx(learned(X[6:], y[6:]).solve().beta, rel=1e-13)
    assert fit.missing == dict.fromkeys(columns, 1)


def test_columns_match_by_name_in_updates_merges_and_predictions(feed):
    a, b = {"a": BX, "b": [1, 0, 0, 1, 0]}, {"b": [1, 0, 0, 1, 0], "a": BX}
    first = feed(feed(so.Accumulator(), a, [6, 5, 7, 12, 11]), b, [6, 5, 7, 12, 11])
    fit = (first + feed(so.Accumulator(), b, [6, 5, 7, 12, 11])).solve()
    assert fit.coef == approx({"Intercept": 1, "a": 2, "b": 3})
    assert fit.predict(pl.DataFrame(b)) == approx([6, 5, 7, 12, 11])
    assert fit.predict({"b": 1, "a": 0, "other": "x"}) == fit.predict([0, 1]) == approx(4)


def test_given_features_ignore_other_keys_and_inferred_ones_refuse_them(feed):
    assert feed(so.Accumulator(["x"]), {"id": list("abcde"), "x": BX}, BY).terms == (
        "Intercept",
        "x",
    )
    acc = feed(so.Accumulator(), {"x": BX}, BY)
    with pytest.raises(so.DataError, match=r"'z'.*sparse=True"):
        feed(acc, {"x": BX, "z": BX}, BY)
    assert acc.nobs == 5


def test_an_absent_key_is_missing_and_an_absent_column_is_an_error():
    acc = so.Accumulator(["tmep"])
    acc.update({"temp": 1.0}, 2.0)
    fit = acc.solve()
    assert (fit.nobs, fit.n_missing, fit.rank) == (0, 1, 0)
    assert "'tmep'" in fit.reason
    assert "tmep" in fit.summary()
    assert np.isnan(
        [*fit.beta, fit.rss, fit.r2, fit.sigma, fit.aic, fit.predict({"tmep": 1})]
    ).all()
    with pytest.raises(so.DataError, match=r"'tmep'.*did you mean 'temp'"):
        acc.update_many({"temp": BX}, BY)


def test_a_model_with_nothing_in_it_solves():
    for acc in (
        so.Accumulator(),
        so.Accumulator(["x"], intercept=False),
        so.Window(size=3),
        so.Accumulator(robust=True),
        so.Accumulator(half_life=2),
    ):
        fit = acc.solve()
        assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["reason"] == "no usable rows"
        assert "no usable rows" in fit.summary()


def test_sparse_keys_are_zero_where_absent(feed):
    one = feed(so.Accumulator(sparse=True), {"b": [1, 2, 3]}, [2, 4, 7])
    feed(one, {"c": [1, 5], "a": [2, 1]}, [1, 0])
    other = feed(so.Accumulator(sparse=True), {"a": [4, None], "b": [1, 1]}, [3, 3])
    dense = {"a": [0, 0, 0, 2, 1, 4, None], "b": [1, 2, 3, 0, 0, 1, 1], "c": [0, 0, 0, 1, 5, 0, 0]}
    expected, fit = learned(dense, [2, 4, 7, 1, 0, 3, 3]).solve(), (one + other).solve()
    assert fit.terms == expected.terms
    assert_same_fit(fit, expected)
    assert fit.predict({"b": 2}) == approx(expected.predict([0, 2, 0]))


def test_rows_without_a_sparse_category_are_its_reference():
    acc = so.Accumulator(sparse=True)
    for x, y in [({}, 1), ({"c": "red"}, 3), ({"c": "blue"}, 7)]:
        acc.update(x, y)
    fit = acc.solve()
    assert fit.coef == approx({"Intercept": 1, "c[blue]": 6, "c[red]": 2})
    assert fit.predict({}) == approx(1)


def test_references(feed):
    columns = {"arm": ["z", "a", "m", "z", "m"], "dose": [10, 2, 2, 2, 10]}
    acc = feed(so.Accumulator(categories=["dose"]), columns, BY, [1, 0, 1, 1, 1])
    assert acc.terms == ("Intercept", "arm[z]", "dose[10]")
    assert acc.solve(reference={"arm": "z", "dose": 10}).terms == ("Intercept", "arm[m]", "dose[2]")
    assert acc.solve(ridge=1.0).terms == ("Intercept", "arm[m]", "arm[z]", "dose[2]", "dose[10]")
    assert math.isnan(acc.solve().predict({"arm": "a", "dose": 2}))
    with pytest.raises(ValueError, match="no rows"):
        acc.solve(reference={"arm": "a"})
    bare = feed(so.Accumulator(categories=["dose"], intercept=False), columns, BY)
    assert bare.terms == ("arm[a]", "arm[m]", "arm[z]", "dose[10]")


def test_categorical_dtypes_are_categories_even_of_numbers():
    codes = ["1", "2", "1", "2", "2"]
    for frame in (
        pd.DataFrame({"c": pd.Categorical(list(map(int, codes)), [3, 2, 1])}),
        pl.DataFrame({"c": codes}, schema={"c": pl.Categorical}),
        pa.table({"c": pa.array(codes).dictionary_encode()}),
    ):
        fit = learned(frame, BY).solve()
        assert fit.coef == approx({"Intercept": 3.5, "c[2]": 13 / 3 - 3.5})
        assert fit.predict(frame)[0] == approx(3.5)


def test_a_column_that_starts_out_null_can_still_be_text(feed):
    acc = so.Accumulator()
    acc.update({"c": None, "x": 1.0}, 1.0)
    assert acc.n_missing == 1
    fit = feed(acc, {"c": list("ababa"), "x": BX}, BY).solve()
    assert (fit.terms, fit.missing) == (("Intercept", "c[b]", "x"), {"c": 1})


@pytest.mark.parametrize(
    ("x", "y", "w", "message"),
    [
        (math.inf, 1, 1, "'x'.*infinite"),
        (-2e100, 1, 1, "'x'.*1e\\+100"),
        (10**400, 1, 1, "'x'.*infinite"),
        ("oops", 1, 1, "'x'.*'oops' is text among numbers"),
        ("1.5", 1, 1, "'x'.*'1.5'"),
        (np.str_("1.5"), 1, 1, "'x'.*'1.5'"),
        (1j, 1, 1, "'x'.*complex"),
        (np.complex128(1j), 1, 1, "'x'.*complex"),
        (1, -math.inf, 1, "'y'.*infinite"),
        (1, "2", 1, "'y'.*text"),
        (1, 1, -1, "'w'.*negative"),
        (1, 1, math.inf, "'w'.*infinite"),
    ],
)
def test_a_bad_value_is_named_and_changes_nothing(x, y, w, message):
    acc = so.Accumulator()
    for value in BX:
        acc.update({"x": value}, 1.0)
    before = acc.to_bytes()
    with pytest.raises(so.DataError, match=message):
        acc.update({"x": x}, y, w)
    table = np.array([[1.0, 1.0, 1.0]] * 700 + [[x, y, w]], object)
    with pytest.raises(so.DataError, match=message) as caught:
        acc.update_many({"x": table[:, 0]}, table[:, 1], table[:, 2])
    assert caught.value.row == 700
    assert acc.to_bytes() == before


def test_a_datetime_among_numbers_is_in_seconds_on_the_quick_path_too():
    acc = so.Accumulator()
    for x in (0.0, 2.0, np.datetime64(4_000_000_000, "ns"), np.timedelta64(6_000_000_000, "ns")):
        acc.update({"x": x}, 1.0)
    assert acc.xtx[0, 1] == 12


def test_the_row_of_a_bad_value_is_right_in_a_later_slab_or_thread():
    X = np.ones((3_000_000, 2), np.int16)
    y = np.ones(len(X))
    y[2_900_001] = math.inf
    acc = so.Accumulator()
    with pytest.raises(so.DataError, match="row 2900001"):
        acc.update_many(X, y)
    assert (acc.nobs, acc.features) == (0, ())


def test_overflow_and_tiny_columns():
    acc = learned({"x": BX}, BY)
    with pytest.raises(so.DataError, match=r"'x'.*overflow"):
        acc.update_many({"x": np.tile([1e100, -1e100], 50_000)}, np.ones(100_000), 1e100)
    acc.update_many({"x": [1e-200, 1e-200]}, [1, 1])
    assert acc.nobs == 7
    with pytest.raises(so.DataError, match=r"'x'.*tiny"):
        learned({"x": np.array(BX) * 1e-200}, BY)
    with pytest.raises(so.DataError, match=r"'x0'.*tiny"):
        so.rolling(np.array(BX) * 1e-200, BY)
    acc = so.Accumulator()
    for x, y in zip(BX, BY, strict=True):
        acc.update({"x": x * 1e-200}, y)
    with pytest.raises(so.DataError, match=r"'x'.*tiny"):
        acc.solve()


@pytest.mark.parametrize(
    ("X", "y", "w"),
    [
        (np.ones((5, 3)), BY, None),
        (np.ones((5, 2)), BY[:4], None),
        (np.ones((5, 2)), np.ones((5, 2)), None),
        (np.ones((5, 2)), BY, [1, 2]),
        (np.ones((5, 2, 1)), BY, None),
        ([[1, 2], [1]], [1, 2], None),
        ({"x0": BX, "x1": [1]}, BY, None),
    ],
)
def test_wrong_shapes(X, y, w):
    acc = learned(np.eye(2), [1, 2])
    with pytest.raises(so.DataError, match="shape"):
        acc.update_many(X, y, w)
    assert acc.nobs == 2


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"intercept": False}, {"x": BX}, "intercept"),
        ({"weights": "frequency"}, {"x": BX}, "weights"),
        ({"sparse": True}, {"x": BX}, "sparse"),
        ({"robust": True}, {"x": BX}, "robust"),
        ({"half_life": 3}, {"x": BX}, "half_life"),
        ({"categories": ["x"]}, {"x": BX}, "categories"),
        ({}, {"x": BX, "z": BX}, "features.*'z'"),
        ({}, {"x": list("ababa")}, "'x'.*text among numbers"),
    ],
)
def test_merging_names_the_difference(options, X, message):
    with pytest.raises(so.StateError, match=message):
        learned({"x": BX}, BY) + learned(X, BY, **options)


def test_too_many_columns_names_the_culprit():
    ids = [f"user{number}" for number in range(5000)]
    with pytest.raises(so.DataError, match=r"'id'.*4,096.*groups"):
        learned({"x": np.ones(5000), "id": ids}, np.ones(5000))
    with pytest.raises(so.DataError, match="4,096"):
        learned(np.ones((2, 4097)), [1, 2])


def test_several_targets_share_their_rows():
    y = pd.DataFrame({"up": [*BY, 1.0], "down": [*(-value for value in BY), None]})
    acc = learned({"x": [*BX, 9]}, y)
    acc.update({"x": 3}, {"down": 1.0})
    assert acc.solve(target="down").beta == approx([-2.2, -0.6])
    assert acc.solve(target="up").residuals({"x": BX}, y[:5])[0] == approx(-0.8)
    assert acc.solve(["up"], target="x").beta == approx([-1, 1])
    assert (acc.n_missing, acc.xty.tolist()) == (2, [[20, -20], [66, -66]])
    with pytest.raises(ValueError, match="several targets"):
        acc.solve()
    with pytest.raises(so.StateError, match="targets"):
        acc + learned({"x": BX}, pd.Series(BY, name="up"))


def test_a_feature_may_be_called_y():
    assert learned({"y": BX}, BY).solve().coef == approx({"Intercept": 2.2, "y": 0.6})


@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, pd.DataFrame, pl.DataFrame])
def test_float64_input_is_not_copied(wrap):
    X, y = wrap(np.random.default_rng(0).random((200_000, 10))), np.ones(200_000)
    learned(X, y)
    tracemalloc.start()
    learned(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_pandas_rows_and_nulls_as_events():
    acc = so.Accumulator()
    for (_, row), y in zip(pd.DataFrame({"x": BX}, dtype=float).iterrows(), BY, strict=True):
        acc.update(row, y)
    for x, y, w in [(pd.NA, 1.0, 1), (1.0, pd.NA, 1), (1.0, 1.0, Decimal("NaN"))]:
        acc.update({"x": x}, y, w)
    assert (*acc.solve().beta, acc.n_missing) == approx((2.2, 0.6, 3))


def test_bins_periods_and_dates_as_levels():
    assert learned(pd.DataFrame({"c": pd.cut(BX, [0, 2, 5])}), BY).terms == (
        "Intercept",
        "c[(2, 5]]",
    )
    days = pl.DataFrame({"c": [dt.date(2024, 1, 1 + x % 2) for x in BX]})
    acc = learned(days, BY, categories=["c"]) + learned(days.to_pandas(), BY, categories=["c"])
    assert acc.terms == ("Intercept", "c[2024-01-02]")


def test_an_empty_frame_fixes_nothing_and_a_name_must_be_a_column():
    acc = learned(pd.DataFrame(), [])
    acc.update_many(pl.DataFrame({"x": BX}, schema={"x": pl.Int128}), BY)
    assert acc.solve().beta == approx([2.2, 0.6])
    with pytest.raises(so.DataError, match=r"'z'.*not in the table"):
        acc.update_many({"x": BX}, "z")


def test_a_series_goes_by_its_name_and_a_row_by_its_index():
    frame = pd.DataFrame({"temp": BX, "dewp": BY})
    acc = learned(frame["temp"], BY)
    assert acc.terms == ("Intercept", "temp")
    with pytest.raises(so.DataError, match="'dewp'"):
        acc.update_many(frame["dewp"], BY)
    fit = acc.solve()
    assert fit.predict(frame.iloc[0]) == fit.predict({"temp": 1, "tags": [1, 2]}) == approx(2.8)
    with pytest.raises(so.DataError, match="another column"):
        so.Accumulator().update({1: 1.0, "1": 2.0}, 1.0)


def test_text_merges_with_the_same_column_declared_a_category():
    X = {"c": list("ababa")}
    assert (learned(X, BY) + learned(X, BY, categories=["c"])).nobs == 10
