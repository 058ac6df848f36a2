"""What the span of the rows decides in groups, paths and trackers: R², and what can be forecast."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import streamols as so
from streamols.models.tracker import Tracker

ROWS = 60


def features(kind, rng):
    x = rng.standard_normal(ROWS)
    share = rng.random(ROWS)
    columns = {
        "ones first": {"one": np.ones(ROWS), "x": x},
        "a constant last": {"x": x, "c": np.full(ROWS, 0.1)},
        "levels": {"x": x, "arm": np.resize(list("abc"), ROWS)},
        "shares": {"a": share, "x": x, "b": 1 - share},
        "a large offset and its complement": {"a": 1e3 + share, "b": 2e3 - share},
        "constant at first": {"x": x, "c": np.where(np.arange(ROWS) < 30, 2.0, share)},
        "no constant": {"x": x, "nearly": 1 + 1e-6 * share},
    }
    return pd.DataFrame(columns[kind])


@pytest.mark.parametrize(
    "kind",
    [
        "ones first",
        "a constant last",
        "levels",
        "shares",
        "a large offset and its complement",
        "constant at first",
        "no constant",
    ],
)
def test_r2_is_centred_where_a_constant_is_in_the_span(kind):
    rng = np.random.default_rng(0)
    X = features(kind, rng)
    y = 100 + rng.standard_normal(ROWS)
    w = 0.5 + rng.random(ROWS)
    design = pd.get_dummies(X, dtype=float).to_numpy()

    def expected(rows):
        return sm.WLS(y[rows], design[rows], w[rows]).fit().rsquared

    keys = np.arange(ROWS) // 10
    groups = so.Grouped(intercept=False)
    groups.update_many(keys, X, y, w)
    assert groups.solve().r2 == approx([expected(keys == key) for key in range(6)], abs=1e-8)
    path = so.rolling(X, y, w=w, window=12, intercept=False)
    windows = [slice(stop - 12, stop) for stop in range(12, ROWS + 1)]
    assert path.r2[11:] == approx([expected(rows) for rows in windows], abs=1e-8)


@pytest.mark.parametrize("kind", ["ones first", "levels", "no constant"])
def test_ridge_does_not_hide_the_constant(kind):
    rng = np.random.default_rng(0)
    X = features(kind, rng)
    y = 100 + rng.standard_normal(ROWS)
    groups = so.Grouped(intercept=False)
    groups.update_many(np.zeros(ROWS), X, y)
    design = pd.get_dummies(X, dtype=float).to_numpy()
    slopes = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ y)
    centre = 0.0 if kind == "no constant" else y.mean()
    expected = 1 - np.sum((y - design @ slopes) ** 2) / np.sum((y - centre) ** 2)
    assert groups.solve(ridge=1.0).r2 == approx([expected])


def test_a_centred_r2_keeps_its_digits_at_a_large_offset():
    x, y = np.arange(1.0, 6), 1e13 + np.array([2, 4, 5, 4, 5])
    assert so.rolling({"x": x, "one": np.ones(5)}, y, intercept=False).r2[-1] == approx(0.6, 1e-12)


def stream(rng):
    """Relations that hold only to rounding, each broken once, and one row far out but in span."""
    a, b = rng.standard_normal((2, 200))
    a[50] = 1e7
    X = np.column_stack([a, b, 0.1 * a + 0.7 * b, np.full(200, 0.3), np.zeros(200), b, b * b])
    X[[80, 110, 140, 170], [3, 4, 5, 2]] += 1e-3
    return X, a + rng.standard_normal(200)


def is_in_span(earlier, row, intercept):
    rows = np.vstack([earlier, row])
    if intercept:
        rows = sm.add_constant(rows, has_constant="add")
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return np.linalg.matrix_rank(rows, 1e-12) == np.linalg.matrix_rank(rows[:-1], 1e-12)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weight", [1.0, 1e-20, 1e20])
@pytest.mark.parametrize("options", [{}, {"half_life": 40}, {"window": 25}], ids=str)
def test_only_a_row_in_the_span_of_the_earlier_rows_has_a_forecast(options, weight, intercept):
    X, y = stream(np.random.default_rng(0))
    length = options.get("window", len(X))
    path = so.rolling(X, y, w=weight, min_rows=1, intercept=intercept, **options)
    if "window" in options:
        model = so.Window(size=length, intercept=intercept)
    else:
        model = so.Accumulator(intercept=intercept, **options)
    tracker = Tracker(model)
    assert not tracker.determines(X[0])
    for row in range(1, len(X)):
        model.update(X[row - 1], y[row - 1], weight)
        expected = is_in_span(X[max(row - length, 0) : row], X[row], intercept)
        assert np.isfinite(path.forecast[row]) == expected, row
        assert tracker.determines(X[row]) == expected, row
        assert np.isfinite(tracker.predict(X[row]))
    assert np.isnan(path.forecast[[110, 140, 170]]).all()
    assert np.isnan(path.forecast[80]) == intercept


def test_a_row_in_the_span_costs_the_tracker_no_solve(monkeypatch):
    rng = np.random.default_rng(0)
    model = so.Accumulator()
    tracker = Tracker(model)
    for count, (a, b) in enumerate(rng.standard_normal((500, 2)).tolist()):
        x = {"a": a, "b": b, "sum": 0.1 * a + 0.7 * b, "constant": 0.3}
        assert tracker.determines(x) == (count >= 3)
        model.update(x, a)
        if count == 50:
            monkeypatch.setattr(tracker, "_rebuild", None)


def test_a_reference_level_is_in_the_span_and_a_new_pairing_of_levels_is_not():
    X = {"arm": list("ababab"), "site": list("uvuvuu")}
    forecast = so.rolling(X, [1, 3, 1, 3, 1, 9], min_rows=1).forecast
    assert forecast == approx([np.nan, np.nan, 1, 3, 1, np.nan], nan_ok=True)
