"""Windows, against a fresh fit of the rows that should be in them."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import streamols as so
from tests.oracles import BX, BY, assert_same_fit, learned


def stream(count, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.standard_normal(count), "arm": rng.choice(["a", "b"], count)})
    y = 5 + 2 * X["x"].to_numpy() + 3 * (X["arm"] == "b").to_numpy() + rng.standard_normal(count)
    X.loc[[40, 300], "x"], X.loc[50:55, "arm"], y[rng.random(count) < 0.05] = (
        [1e100, -1e30],
        "0ld",
        np.nan,
    )
    return rng, X, y, rng.random(count)


@pytest.mark.parametrize("options", [{}, {"half_life": 30}, {"robust": True}])
def test_a_count_window(options):
    rng, X, y, w = stream(900)
    X["x"] = X["x"].clip(-1e30, 1e30)
    window, stop = so.Window(size=150, **options), 0
    while stop < len(y):
        start, stop = stop, min(stop + rng.choice([1, 1, 7, 40, 200]), len(y))
        if stop - start == 1:
            window.update(X.iloc[start], y[start], w[start])
        else:
            window.update_many(X[start:stop], y[start:stop], w[start:stop])
        window = so.from_bytes(window.to_bytes()) if rng.random() < 0.2 else window
        rows = slice(max(stop - 150, 0), stop)
        if X["x"][rows].abs().max() < 10 and stop > 20:
            assert_same_fit(
                window.solve(), learned(X[rows], y[rows], w[rows], **options).solve(), 11
            )


@pytest.mark.parametrize("half_life", [None, 25])
def test_a_duration_window_with_late_rows(half_life):
    rng, X, y, w = stream(700)
    t = np.arange(700) - rng.exponential(40, 700).round() * (rng.random(700) < 0.3)
    window, late = so.Window(duration=100, half_life=half_life), 0
    for row, x in enumerate(X.to_dict("records")):
        window.update(x, y[row], w[row], t=t[row])
        inside = np.flatnonzero(t[: row + 1] > t[: row + 1].max() - 100)
        late += row not in inside and not np.isnan(y[row])
        assert window.n_late == late
        if row % 5 == 0 and row > 20:
            expected = learned(X.iloc[inside], y[inside], w[inside], t[inside], half_life=half_life)
            assert_same_fit(window.solve(), expected.solve(), 11)
        assert len(window.events.held.runs._runs) <= 8
    assert late > 5


def test_the_boundary_is_open_even_for_fractions_of_a_second():
    times = pd.date_range("2024-01-01", periods=300, freq="100ms")
    span, x = dt.timedelta(milliseconds=300), np.arange(300.0)
    window = so.Window(duration=span)
    for row, time in enumerate(times):
        window.update(x[row], 1.0, t=time)
        assert window.nobs == min(row + 1, 3)
    assert (so.rolling(x, x, duration=span, t=times).nobs[2:] == 3).all()


def test_sparse_features_may_join_a_full_window():
    window = so.Window(size=5, sparse=True)
    window.update_many({"old": [1, 2, 3, 4, 5, 6]}, [1] * 6)
    assert window.nobs == 5
    for x, y in zip(BX, BY, strict=True):
        window.update({"x": x}, y)
        assert window.nobs == 5
    assert_same_fit(window.solve(["x"]), learned({"x": BX}, BY).solve())
    assert window.solve().aliased == ("old",)


def test_a_window_keeps_only_about_its_own_rows():
    window = so.Window(size=100)
    for _ in range(50):
        window.update_many(np.ones((70, 2)), np.ones(70))
    assert sum(len(run.matrix) for run in window.events.held.runs._runs) <= 300


def test_refusals():
    window = learned(BX, BY, model=so.Window, size=5)
    with pytest.raises(so.StateError, match="cannot merge"):
        window + window
    with pytest.raises(so.StateError, match="cannot merge"):
        so.merge([window, window])
    with pytest.raises(so.DataError, match="row 1"):
        window.update_many([1, np.inf], [1, 1])
    assert_same_fit(window.solve(), learned(BX, BY).solve())
    with pytest.raises(so.DataError, match="needs t"):
        so.Window(duration=3).update(1, 2)
    for options in ({}, {"size": 0}, {"size": 2.5}, {"duration": -1}, {"size": 2, "duration": 2}):
        with pytest.raises(ValueError, match=r"size|duration"):
            so.Window(**options)


@pytest.mark.parametrize("robust", [False, True])
def test_levels_and_sparse_features_leave_too(robust):
    window = so.Window(size=4, sparse=True, robust=robust)
    for step in range(60 if robust else 4200):
        window.update(
            {"x": step % 2, "week": f"w{step // 2}", f"id{step}": 0.0}, step % 2 * 3 + step // 2
        )
    fit = window.solve(["x", "week"])
    assert fit.beta == pytest.approx([step // 2 - 1, 3, 1])
    assert len(window.features) < 20
