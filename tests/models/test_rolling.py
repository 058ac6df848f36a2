"""Paths, against live models and against rational arithmetic at every row."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import streamols as so
from tests.oracles import BX, BY, assert_digits, exact_fit, learned


def hard_stream(count):
    """Spikes, a run of NaN, a constant stretch and a timestamp."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal(count), 1.7e12 + np.cumsum(rng.random(count))])
    y = 2 * X[:, 0] + (X[:, 1] - 1.7e12) + rng.standard_normal(count)
    X[[30, 90], 0], X[150:185, 0], y[200:230], y[250] = [1e10, -1e100], 0.1, np.nan, 1e100
    return X, y, rng.random(count) + 0.01, np.cumsum(rng.integers(0, 3, count))


@pytest.mark.parametrize("half_life", [None, 4])
def test_ten_digits_at_every_row(half_life):
    X, y, w, _ = hard_stream(300)
    path, checked = so.rolling(X, y, window=20, w=w, half_life=half_life, min_rows=4), 0
    for row in range(300):
        rows = np.arange(max(row - 19, 0), row + 1)
        rows = rows[~np.isnan(y[rows])]
        assert path.nobs[row] == len(rows)
        if len(rows) < 4:
            assert np.isnan(path.beta[row]).all()
        elif np.ptp(X[rows, 0]) == 0:
            assert np.isnan(path.beta[row]).tolist() == [False, True, False]
        else:
            decay = half_life and 2.0 ** (-np.arange(len(rows))[::-1] / half_life)
            exact, checked = exact_fit(X[rows], y[rows], w[rows], decay), checked + 1
            assert_digits(path.beta[row], exact.beta, 10)
            assert_digits(path.stderr[row], exact.stderr, 10)
            if row < 299:
                assert_digits(path.forecast[row + 1], exact.predict(X[row + 1]), 10)
    assert checked > 250


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"window": 25},
        {"window": 25, "half_life": 6},
        {"window": 25, "half_life": 6, "t": True},
        {"duration": 70, "t": True},
        {"duration": 70, "half_life": 20, "t": True},
        {"half_life": 9, "intercept": False},
        {"half_life": 30, "t": True, "weights": "frequency"},
    ],
    ids=str,
)
def test_a_backtest_matches_production(options):
    X, y, w, t = hard_stream(400)
    y[250], rng = 1e6, np.random.default_rng(1)
    frame = pd.DataFrame(
        {"a": X[:, 0], "stamp": X[:, 1], "arm": rng.choice(["p", "q", "r"], 400, p=[0.1, 0.5, 0.4])}
    )
    keys, t = rng.choice(["k", "l", None], 400, p=[0.6, 0.37, 0.03]), t if "t" in options else None
    path = so.rolling(frame, y, by=keys, w=w, min_rows=7, **options | {"t": t})
    live = {
        {"window": "size"}.get(name, name): value for name, value in options.items() if name != "t"
    }
    kind = so.Window if {"size", "duration"} & set(live) else so.Accumulator
    models, fits = {key: kind(**live) for key in "kl"}, {}
    for row, (key, x) in enumerate(zip(keys, frame.to_dict("records"), strict=True)):
        forecast = fits[key].predict(x) if key in fits else np.nan
        assert path.forecast[row] == approx(forecast, rel=1e-9, nan_ok=True)
        if key is not None:
            models[key].update(x, y[row], w[row], t=None if t is None else t[row])
            fits[key] = fit = models[key].solve()
            assert path.nobs[row] == approx(fit.nobs)
        if key is None or np.isnan(path.beta[row]).all():
            fits.pop(key, None)
            assert key is None or fit.nobs < 7
            continue
        spare = 4 * (fit.condition_number > 1e7)  # with a timestamp but no intercept, it is 1e12
        for found, wanted, digits in [
            (path.beta, fit.coef, 10),
            (path.stderr, fit.stderr, 10 - spare),
        ]:
            assert_digits(found[row], [wanted.get(term, np.nan) for term in path.terms], digits)
        assert path.r2[row] == approx(fit.r2)


@pytest.mark.parametrize("options", [{"window": 70_000}, {"window": 700}, {}, {"half_life": 500}])
def test_long_windows_and_the_seams_between_threads(options):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((160_000, 2)) + np.array([0, 1e9]), rng.standard_normal(160_000)
    path = so.rolling(X, y, **options)
    for row in [69_999, 70_000, 70_001, 70_300, 79_999, 80_000, 80_001, 140_001, 150_777, 159_998]:
        rows = slice(max(row + 1 - options.get("window", row + 1), 0), row + 1)
        fit = learned(X[rows], y[rows], half_life=options.get("half_life")).solve()
        assert_digits(
            [*path.beta[row], path.forecast[row + 1]], [*fit.beta, fit.predict(X[row + 1])], 10
        )


@pytest.mark.parametrize("half_life", [None, 40.0])
@pytest.mark.parametrize("weights", ["precision", "frequency"])
def test_a_thread_may_start_anywhere_in_a_history(half_life, weights, monkeypatch):
    rng = np.random.default_rng(0)
    X = {"a": 1e9 + rng.standard_normal(600), "arm": rng.choice(list("xyz"), 600)}
    y, w, keys = rng.standard_normal(600), rng.integers(0, 4, 600), np.arange(600) // 250
    y[:70], y[::13] = np.nan, np.nan
    options = {"half_life": half_life, "t": np.arange(600) // 2, "by": keys, "weights": weights}
    whole = so.rolling(X, y, w=w, **options)
    expected = [whole.beta, whole.forecast, whole.stderr, whole.nobs]
    starts = range(0, 600, 50)
    monkeypatch.setattr(
        "streamols.results.path.in_parts", lambda work, *_: [work(at, at + 50) for at in starts]
    )
    path = so.rolling(X, y, w=w, **options)
    for found, wanted in zip(
        [path.beta, path.forecast, path.stderr, path.nobs], expected, strict=True
    ):
        assert_digits(found, wanted, 10)


def test_when_a_fit_first_appears():
    x, y = [1, 2, 4, 3, 7, 5], [1, 3, np.nan, 2, 8, 1]

    def has_fit(**options):
        return (~np.isnan(so.rolling(x, y, **options).beta[:, 0])).astype(int).tolist()

    assert has_fit() == has_fit(window=4, min_rows=2) == [0, 1, 1, 1, 1, 1]
    assert has_fit(window=4) == has_fit(min_rows=3) == [0, 0, 0, 1, 1, 1]
    assert has_fit(window=2, by=list("aaabbb")) == [0, 1, 0, 0, 1, 1]
    assert so.rolling([], [], window=3).beta.shape == (0, 2)


def test_unsorted_times_name_the_row():
    with pytest.raises(so.DataError, match=r"row 3.*not sorted"):
        so.rolling(BX, BY, duration=2, t=[1, 2, 4, 3, 5])
    with pytest.raises(so.DataError, match=r"row 4.*within its key"):
        so.rolling(BX, BY, half_life=2, t=[5, 1, 7, 2, 6], by=list("ababa"))


def test_frames_come_back_in_the_callers_library():
    frame = pd.DataFrame({"x": BX}, index=list("vwxyz"))
    table = so.rolling(frame, BY).to_frame(stderr=True, r2=True)
    assert table.loc["z"].to_dict() == approx(
        {
            "Intercept": 2.2,
            "x": 0.6,
            "forecast": 5.5,
            "nobs": 5,
            "r2": 0.6,
            "stderr[Intercept]": 0.88**0.5,
            "stderr[x]": 0.08**0.5,
        }
    )
    assert isinstance(so.rolling(pl.DataFrame({"x": BX}), BY).to_frame(), pl.DataFrame)
    assert isinstance(so.rolling(pa.table({"x": BX}), BY).to_frame(), pa.Table)


def test_errors_asked_for_later_are_of_the_rows_as_they_were():
    x = np.array(BX, float)
    path = so.rolling(x, BY)
    x[:] = 0
    assert path.stderr[-1, 1] == approx(0.08**0.5)


def test_later_levels_do_not_blank_earlier_rows():
    path = so.rolling({"c": list("aabcd"), "x": BX}, BY, window=3)
    assert path.beta[2] == approx([0, -1, np.nan, np.nan, 2], nan_ok=True, abs=1e-14)
