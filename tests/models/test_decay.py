"""Forgetting."""

import datetime as dt

import numpy as np
import pytest
from pytest import approx

import streamols as so
from streamols.models.tracker import Tracker
from tests.oracles import BX, BY, assert_digits, assert_same_fit, exact_fit, learned, values


@pytest.mark.parametrize("timed", [False, True])
def test_coefficients_and_errors_match_the_formula(timed):
    rng = np.random.default_rng(0)
    X, y, w = rng.standard_normal((90, 2)) + np.array([1e12, 0]), rng.random(90), rng.random(90)
    t = rng.permutation(90) if timed else np.arange(90)
    decay = 2.0 ** ((t - 89) / 8)
    exact, acc = exact_fit(X, y, w, decay), so.Accumulator(half_life=8)
    for rows in (slice(0, 1), slice(1, 50), slice(50, 90)):
        acc.update_many(X[rows], y[rows], w[rows], t=t[rows] if timed else None)
    fit = acc.solve()
    assert_digits(fit.beta, exact.beta)
    assert_digits(values(fit.stderr), exact.stderr)
    effective = decay.sum() ** 2 / (decay**2).sum()
    assert (fit.nobs, fit.n_effective, fit.df_resid) == approx((90, effective, effective - 3))
    assert np.isnan([fit.aic, fit.bic]).all()


def test_intervals_cover_at_their_level():
    rng, runs, rows = np.random.default_rng(0), 2000, 200
    X, groups = rng.standard_normal((runs * rows, 5)), so.Grouped(half_life=20)
    groups.update_many(
        np.arange(len(X)) // rows, X, 1 + X.sum(axis=1) + rng.standard_normal(len(X))
    )
    table = groups.solve().to_frame()
    assert 0.935 < ((table["low"] < 1) & (table["high"] > 1)).mean() < 0.965
    assert table["low"][:6].to_list() == approx(
        [low for low, _ in groups[0].solve().conf_int().values()]
    )


def test_datetimes_with_a_timedelta():
    times = [dt.datetime(2024, 1, day) for day in BX]
    acc = so.Accumulator(half_life=dt.timedelta(days=2))
    for x, y, t in zip(BX, BY, times, strict=True):
        acc.update(x, y, t=t)
    assert_same_fit(acc.solve(), learned(BX, BY, half_life=2).solve())
    with pytest.raises(so.DataError, match="needs t"):
        so.Accumulator(half_life=dt.timedelta(days=2)).update(1, 2)


def test_skipped_rows_do_not_age_the_model():
    acc = learned(
        [1, 2, None, 9, 3, 4, 5], [2, 4, 0, 0, 5, 4, 5], [1, 1, 1, 0, 1, 1, 1], half_life=2
    )
    assert acc.solve().beta == approx(learned(BX, BY, half_life=2).solve().beta, rel=1e-14)
    timed = learned([*BX, None, 1], [*BY, 0, 0], t=[*BX, 1e9, None], half_life=2)
    assert timed.solve().beta == approx(acc.solve().beta, rel=1e-14)
    assert timed.solve().missing == {"x0": 1, "t": 1}


def test_clocks_do_not_mix_and_row_clocks_do_not_merge():
    by_rows, by_time = learned(BX, BY, half_life=2), learned(BX, BY, t=BX, half_life=2)
    for call in (
        lambda: by_rows.update(1, 2, t=3),
        lambda: by_time.update(1, 2),
        lambda: by_time.update_many([1], [2]),
        lambda: by_rows + by_time,
    ):
        with pytest.raises(ValueError, match="timed and untimed"):
            call()
    with pytest.raises(so.StateError, match="order"):
        by_rows + by_rows
    assert (by_rows + so.Accumulator(half_life=2)).nobs == 5


@pytest.mark.parametrize("jump", [1e6, 1e15])
def test_an_idle_stream_or_a_clock_that_jumps(jump):
    acc = learned([5, 6, 9], [50, -3, 8], t=[0, 1, 2], half_life=1)
    tracker = Tracker(acc)
    for x, y in zip(BX, BY, strict=True):
        assert np.isfinite(tracker.predict(x))
        acc.update(x, y, t=jump)
    acc.update(100, 100, t=3)
    assert tracker.predict(10) == approx(8.2)
    fit = acc.solve()
    assert (*fit.beta, fit.stderr["x0"], fit.n_late) == approx((2.2, 0.6, 0.08**0.5, 1))
    assert "too late" in fit.summary()


@pytest.mark.parametrize("stuck", [0.0, 5.1, "a", "b"])
def test_a_feature_that_sticks_neither_winds_up_nor_spoils_the_rest(stuck):
    rng, acc = np.random.default_rng(0), so.Accumulator(half_life=3)
    tracker = Tracker(acc)
    for step in range(4200):
        moving = rng.choice(["a", "b"]).item() if isinstance(stuck, str) else rng.standard_normal()
        x = {"s": stuck if 100 < step <= 4100 else moving, "x": rng.standard_normal()}
        y = 1 + 2 * x["x"] + 3 * (x["s"] == "b" if isinstance(stuck, str) else x["s"])
        if 50 < step < 4100 or step > 4150:
            assert tracker.predict(x) == approx(y, abs=1e-9)
        acc.update(x, y)
    assert acc.solve().beta == approx([1, 3, 2])


def test_ridge_does_not_decay():
    decay, Z = 2.0 ** (np.arange(-4, 1) / 2), np.column_stack([np.ones(5), BX])
    expected = np.linalg.solve((Z.T * decay) @ Z + np.diag([0, 3]), (Z.T * decay) @ BY)
    assert learned(BX, BY, half_life=2).solve(ridge=3).beta == approx(expected)


@pytest.mark.parametrize("repeats", [10, 45, 60, 90, 400, 1100])
def test_a_reference_level_that_fades_away_hands_over(repeats):
    levels = list("ab") * 3 + list("bc") * repeats
    means = {"a": 1.1, "b": 10.3, "c": 20.7}
    X, y = {"c": levels}, [means[level] for level in levels]
    fit, path = learned(X, y, half_life=2).solve(), so.rolling(X, y, half_life=2)
    base = means[fit.reference["c"]]
    expected = {"Intercept": base} | {term: means[term[2]] - base for term in fit.terms[1:]}
    assert (fit.coef, fit.aliased) == (approx(expected, rel=1e-13), ())
    assert path.beta[-1] == approx([expected.get(term, np.nan) for term in path.terms], nan_ok=True)
