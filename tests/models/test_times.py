"""Spans and their units, and times that cannot be right."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from river import evaluate, metrics

import streamols as so
from streamols.river import MultiOLSRegressor, OLSRegressor
from tests.oracles import BX, BY, ROOT, assert_same_fit, exact_fit, learned

DAYS = [dt.datetime(2024, 1, day) for day in BX]
START = 1.7e9
MODELS = {
    "half-life": lambda span: so.Accumulator(half_life=span),
    "duration": lambda span: so.Window(duration=span),
    "window with a half-life": lambda span: so.Window(size=500, half_life=span),
    "groups": lambda span: so.Grouped(half_life=span),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def keys(model, count=None):
    return [["k"] * count if count else "k"] if isinstance(model, so.Grouped) else []


def by_events(model, X, y, times):
    for x, target, t in zip(X, y, times, strict=True):
        model.update(*keys(model), x, target, t=t)
    return model


def by_table(model, X, y, times):
    model.update_many(*keys(model, len(y)), X, y, t=times)
    return model


def solved(model):
    return model.solve()["k"] if isinstance(model, so.Grouped) else model.solve()


each_way = pytest.mark.parametrize("feed", [by_events, by_table])


def stream(count=60, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    return x, 1 + 2 * x + rng.normal(size=count), START + np.arange(count)


@each_model
@each_way
def test_a_span_needs_a_unit_for_datetimes(make, feed):
    for times in (DAYS, np.array(DAYS, "M8[ns]"), [day.date() for day in DAYS], pl.Series(DAYS)):
        for model in (make(3), so.from_bytes(make(3).to_bytes()), feed(make(3), BX, BY, BX)):
            with pytest.raises(so.DataError, match=r"needs a unit.*'7d'"):
                feed(model, BX, BY, times)
    assert_same_fit(solved(feed(make("3d"), BX, BY, DAYS)), solved(feed(make(3), BX, BY, BX)))


@each_model
@each_way
def test_a_span_with_a_unit_needs_seconds(make, feed):
    x, y, t = stream()
    assert_same_fit(solved(feed(make("1m"), x, y, t)), solved(feed(make(60), x, y, t)))
    with pytest.raises(so.DataError, match="past the year 9999"):
        feed(make("12h"), x, y, t * 1000)


@each_model
@pytest.mark.parametrize("span", ["6M", "6 MS", np.timedelta64(6, "M"), np.timedelta64(1, "Y")])
def test_a_span_in_months_is_refused(make, span):
    with pytest.raises(ValueError, match=r"months.*'180d'"):
        make(span)


@each_way
def test_times_in_months_are_refused(feed):
    with pytest.raises(so.DataError, match="convert them to days"):
        feed(so.Accumulator(half_life="6D"), BX, BY, np.array(BX, "m8[M]"))


def test_spans_of_rolling_paths_and_river():
    in_days = so.rolling(BX, BY, t=BX, duration=3, half_life=2).beta
    path = so.rolling(BX, BY, t=DAYS, duration="3d", half_life="48h")
    assert path.beta == approx(in_days, nan_ok=True)
    for span in ({"duration": 3}, {"half_life": 3}):
        with pytest.raises(so.DataError, match="needs a unit"):
            so.rolling(BX, BY, t=DAYS, **span)
    model = OLSRegressor(window="3d", half_life="2d")
    model.learn_many(pd.DataFrame({"x": BX}), pd.Series(BY), t=DAYS)
    assert model.solve().beta == approx(in_days[-1])
    with pytest.raises(so.DataError, match="needs a unit"):
        OLSRegressor(half_life=7).learn_one({"x": 1}, 2, t=DAYS[0])


def test_a_span_in_a_released_state_is_still_in_seconds():
    model = so.load(ROOT / "tests/models/states/v1-decayed.ols")  # five rows at 7, half-life 2.5
    model.update({"x": 1, "arm": "a"}, 9, t=dt.datetime(1970, 1, 1, 0, 0, 12))
    assert model.solve().beta == approx(exact_fit([*BX, 1], [*BY, 9], [1] * 5 + [4]).beta)


@each_model
@each_way
def test_a_false_time_is_refused_and_the_model_goes_on(make, feed):
    x, y, t = stream()
    model = feed(make(100), x[:30], y[:30], t[:30])
    with pytest.raises(so.DataError, match="1700000030000 is impossibly far"):
        feed(model, x[30:32], y[30:32], [t[30] * 1000, t[31]])
    feed(model, x[30:], y[30:], t[30:])
    assert_same_fit(solved(model), solved(feed(make(100), x, y, t)))


@each_model
@pytest.mark.parametrize("history", [1, 20])
def test_false_times_are_refused_however_many_they_are(make, history):
    x, y, t = stream()
    model = by_table(make(100), x[:history], y[:history], t[:history])
    with pytest.raises(so.DataError, match="impossibly far past"):
        by_table(model, x[history:], y[history:], t[history:] * 1000)
    by_table(model, x[history:], y[history:], t[history:])
    assert_same_fit(solved(model), solved(by_table(make(100), x, y, t)))


@each_model
@each_way
def test_seconds_among_milliseconds_are_refused_and_the_model_goes_on(make, feed):
    x, y, t = stream()
    model = feed(make(1e5), x[:30], y[:30], t[:30] * 1000)
    with pytest.raises(so.DataError, match="1700000030 is impossibly far before"):
        feed(model, x[30:32], y[30:32], [t[30], t[31] * 1000])
    feed(model, x[30:], y[30:], t[30:] * 1000)
    assert_same_fit(solved(model), solved(feed(make(1e5), x, y, t * 1000)))


@pytest.mark.parametrize("cut", [1, 30, 59])
def test_two_units_of_time_are_not_solved_whichever_has_more_rows(cut):
    x, y, t = stream()
    seconds = learned(x[:cut], y[:cut], t=t[:cut], half_life=100)
    milliseconds = learned(x[cut:], y[cut:], t=t[cut:] * 1000, half_life=100)
    for merged in (seconds + milliseconds, milliseconds + seconds):
        with pytest.raises(so.DataError, match="had the time 1700000059000"):
            merged.solve()


@pytest.mark.parametrize("kind", ["accumulator", "grouped", "window"])
@each_way
def test_a_released_state_refuses_a_false_time(kind, feed):
    model = so.load(ROOT / f"tests/models/states/calendar/v1-{kind}.ols")  # B, from START on
    with pytest.raises(so.DataError, match="impossibly far past"):
        feed(model, [1], [9], [START * 1000])
    assert solved(feed(model, [1], [9], [START + 5])).nobs == 6


@each_model
def test_a_false_time_that_came_first_is_named_by_solve(make):
    x, y, t = stream()
    model = by_table(by_events(make(100), [0], [0], [START * 1000]), x, y, t)
    for each in (model, so.from_bytes(model.to_bytes())):
        with pytest.raises(so.DataError, match="had the time 1700000000000"):
            each.solve()


def test_a_false_time_that_came_by_a_merge_is_named_by_solve():
    x, y, t = stream()
    good, bad = learned(x, y, t=t, half_life=100), learned([0], [0], t=[2.5e11], half_life=100)
    for merged in (good + bad, bad + good):
        with pytest.raises(so.DataError, match="had the time 250000000000"):
            merged.solve()
    groups = so.Grouped.from_accumulators({"good": good, "bad": bad})
    with pytest.raises(so.DataError, match="had the time"):
        groups.total().solve()
    del groups["bad"]
    assert_same_fit(groups.solve()["good"], good.solve())


@pytest.mark.parametrize(
    "times",
    [
        START + np.append(np.arange(40), 3e8 + np.arange(20)),  # ten years idle
        np.append(0, START + np.arange(59)),  # the stray one is merely late
    ],
)
def test_good_rows_give_one_answer_in_any_order(times):
    x, y, _ = stream()
    expected = exact_fit(x, y, decay=2.0 ** ((times - times.max()) / 100)).beta
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(60) if seed else np.arange(60)
        parts = [
            by_events(so.Accumulator(half_life=100), x[rows], y[rows], times[rows])
            for rows in np.array_split(order, 1 + seed % 2)
        ]
        assert so.merge(parts).solve().beta == approx(expected, rel=1e-12)


def test_a_clock_that_grows_by_steps_may_grow_by_any_factor():
    x, y, _ = stream()
    times = np.append(np.geomspace(1e9, 1e13, 40), 1e13 + np.arange(20))  # nanoseconds of uptime
    expected = exact_fit(x, y, decay=2.0 ** ((times - times.max()) / 100)).beta
    order = np.random.default_rng(0).permutation(60)
    for model in (
        by_events(so.Accumulator(half_life=100), x, y, times),
        by_table(so.Accumulator(half_life=100), x[order], y[order], times[order]),
        so.merge(learned(x[[at]], y[[at]], t=times[[at]], half_life=100) for at in order),
    ):
        assert model.solve().beta == approx(expected, rel=1e-12)


def live(times, **options):
    model = OLSRegressor(**options)
    for at, (x, y, t) in enumerate(zip(*stream()[:2], times, strict=True)):
        assert np.isfinite(model.predict_one({"x": x}))
        model.learn_one({"x": x}, y, t=t)
        model = pickle.loads(pickle.dumps(model)) if at % 3 == 0 else model
    return model


@pytest.mark.parametrize("options", [{"half_life": 100}, {"window": "100s"}], ids=str)
@pytest.mark.parametrize("false", [[0], [20], [20, 21], [5, 9, 14]], ids=str)
@pytest.mark.parametrize("factor", [1000, 1.01])
def test_a_live_model_drops_a_jump_that_nothing_confirms(options, false, factor):
    x, y, t = stream()
    times = t.copy()
    times[false] *= factor
    if false == [0] and factor == 1000 and "window" in options:
        times[0] = 100 * t[0]  # any more would not be in seconds, which is an error at once
    model, is_good = live(times, **options), times == t
    decay = 2.0 ** ((t - t[-1]) / options.get("half_life", np.inf))
    expected = exact_fit(x[is_good], y[is_good], decay=decay[is_good])
    assert model.predict_one({"x": 3.0}) == approx(expected.predict([3.0]), rel=1e-10)
    assert (model.state.nobs, model.n_false_times) == (60 - len(false), len(false))


@pytest.mark.parametrize("gap", [1e7, 1e12])
def test_a_live_model_follows_a_jump_that_later_rows_confirm(gap):
    x, y, t = stream()
    t[30:] += gap
    expected = exact_fit(x[30:], y[30:], decay=2.0 ** ((t[30:] - t[-1]) / 100))
    assert live(t, half_life=100).solve().beta == approx(expected.beta, rel=1e-12)


def test_a_straggler_does_not_cost_the_rows_after_a_gap():
    t = stream()[2]
    t[[30, *range(32, 60)]] += 1e7
    model = live(t, half_life=100)
    assert (model.state.nobs, model.n_false_times) == (60, 0)


@pytest.mark.parametrize("options", [{"half_life": 100}, {"window": dt.timedelta(0, 100)}], ids=str)
@pytest.mark.parametrize(
    ("false", "factor", "first_kept"),
    [([20, 21, 22], 10, 23), ([0, 1], 10, 0), ([0, 1], 1.01, 0), (range(0, 60, 3), 100, 0)],
    ids=str,
)
def test_a_live_model_recovers_from_a_false_clock(options, false, factor, first_kept):
    x, y, t = stream()
    times = t.copy()
    times[list(false)] *= factor
    is_kept = (times == t) & (np.arange(60) >= first_kept)
    decay = 2.0 ** ((t - t[-1]) / options.get("half_life", np.inf))
    expected = exact_fit(x[is_kept], y[is_kept], decay=decay[is_kept])
    assert_same_fit_of_rows(live(times, **options).solve(), expected, is_kept.sum())


def assert_same_fit_of_rows(fit, expected, count):
    assert fit.nobs == count
    assert fit.beta == approx(expected.beta, rel=1e-12)


def test_a_slow_stream_recovers_from_a_false_clock():
    t = START + 1000 * np.arange(60)
    t[:2] *= 10
    model = live(t, half_life=100)
    assert (model.state.nobs, model.n_false_times) == (58, 2)


def test_a_minority_of_late_rows_does_not_restart_a_live_model():
    x, y, t = stream()
    t[5::3] -= 1e6
    model = live(t, half_life=100)
    assert_same_fit_of_rows(model.solve(), exact_fit(x, y, decay=2.0 ** ((t - t.max()) / 100)), 60)
    assert model.n_false_times == 0


def test_a_bad_row_after_a_gap_fails_its_own_call_and_costs_no_other():
    model = live(stream()[2], half_life=100)
    model.learn_one({"z": "a"}, 1, t=START + 1e7)
    with pytest.raises(so.DataError, match=r"1\.5"):
        model.learn_one({"z": 1.5}, 1, t=START + 1e7)
    for level in "bc":
        model.learn_one({"z": level}, 1, t=START + 1e7)
    assert (model.state.nobs, model.n_false_times) == (63, 0)


def test_a_waiting_row_that_a_straggler_contradicts_is_dropped_alone():
    model = live(stream()[2], half_life=100)
    model.learn_one({"z": "a"}, 1, t=START + 1e7)
    model.learn_one({"z": 1.5}, 1, t=START + 60)
    for z in (1.0, 2.0, 3.0):
        model.learn_one({"z": z}, 1, t=START + 1e7)
    assert (model.state.nobs, model.n_false_times) == (64, 1)


def test_river_scores_a_stream_with_times():
    events = [({"x": x}, 1 + 2 * x, {"t": t}) for x, t in zip(BX, DAYS, strict=True)]
    error = evaluate.progressive_val_score(events, OLSRegressor(half_life="2d"), metrics.MAE())
    assert error.get() == approx((3 + 2) / 5)  # only the first two forecasts miss
    assert MultiOLSRegressor().predict_one({"x": 1}, t=DAYS[0]) == {}


@pytest.mark.parametrize("changed", [{"half_life": 500}, {"window": 9}, {"intercept": False}])
def test_a_clone_cannot_keep_sums_of_other_options(changed):
    model = OLSRegressor(half_life=20)
    model.learn_one({"x": 1}, 2)
    with pytest.raises(ValueError, match=next(iter(changed))):
        model.clone(changed, include_attributes=True)
    assert model.clone({"ridge": 2.0}, include_attributes=True).state.nobs == 1
