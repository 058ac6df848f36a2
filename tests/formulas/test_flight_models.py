import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import streamols as so
from streamols.models.tracker import Tracker
from tests.formulas.flight_models import FORMULAS, assert_agrees
from tests.sources.kinds import SOURCES

each_formula = pytest.mark.parametrize("formula", FORMULAS)


def fitted(formula, rows, **options):
    model = so.Accumulator(formula=formula, **options)
    model.update_many(rows)
    return model


@each_formula
def test_every_source_agrees_with_statsmodels(formula, flights, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    fit = so.fit(formula, flights)
    assert_agrees(fit, formula, flights)
    rows = flights[[*fit.state.description.columns, "day"]]
    for make in SOURCES.values():
        other = so.fit(formula, make(rows))
        assert other.nobs == fit.nobs
        assert other.coef == pytest.approx(fit.coef, rel=1e-11)
        assert other.stderr == pytest.approx(fit.stderr, rel=1e-11)


@each_formula
def test_events_agree_with_statsmodels(formula, flights):
    model = so.Accumulator(formula=formula)
    for row in flights.to_dict("records"):
        model.update(row)
    assert_agrees(model.solve(), formula, flights)


@each_formula
def test_saved_shards_that_lack_levels_merge(formula, flights):
    ordered = pl.from_pandas(flights).sort("origin", "month", descending=True)
    shards = [pickle.dumps(fitted(formula, shard)) for shard in ordered.iter_slices(500)]
    assert_agrees(so.merge(map(pickle.loads, shards)).solve(), formula, flights)


@each_formula
def test_a_window_forgets_levels_and_cells(formula, flights):
    window = so.Window(formula=formula, size=2000)
    for start in range(0, len(flights), 400):
        window.update_many(flights[start : start + 400])
    assert_agrees(so.from_bytes(window.to_bytes()).solve(), formula, flights[-2000:])


@each_formula
def test_each_group_has_the_fit_of_its_own_rows(formula, flights):
    rows = flights.assign(half=flights["month"] % 2)
    groups = so.Grouped(formula=formula, by="half")
    groups.update_many(rows[:-300])
    for row in rows[-300:].to_dict("records"):
        groups.update(row)
    fits = groups.solve()
    predictions = fits.predict(rows)
    for slot, key in enumerate(fits):
        own = rows[rows["half"] == key]
        assert_agrees(fits[key], formula, own)
        assert_allclose(predictions[own.index], fits[key].predict(own), rtol=1e-9)
        assert_allclose(fits.beta[slot][~np.isnan(fits.beta[slot])], fits[key].beta, rtol=1e-9)


@each_formula
def test_rolling_and_a_tracker_forecast_from_earlier_rows(formula, flights):
    rows = flights.dropna().sample(700, random_state=0)
    path = so.rolling(formula, rows)
    model = fitted(formula, rows[:680])
    tracker = Tracker(model)
    for at, row in enumerate(rows[680:].to_dict("records"), 680):
        expected = fitted(formula, rows[:at]).solve().predict(row)
        assert_allclose(path.forecast[at], expected, rtol=1e-8)
        if not np.isnan(expected):
            assert tracker.predict(row) == pytest.approx(expected, rel=1e-7)
        model.update(row)
