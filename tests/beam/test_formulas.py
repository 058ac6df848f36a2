"""Formulas and filters in the transforms, the model handler and the jobs."""

import math

import apache_beam as beam
import pandas as pd
import pyarrow as pa
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms.window import FixedWindows, TimestampedValue
from numpy.testing import assert_allclose

import streamols as so
from streamols.beam import (
    FitGlobally,
    FitPerKey,
    OLSCombineFn,
    OLSModelHandler,
    PredictThenLearn,
    ReadState,
)
from streamols.errors import DataError, StateError
from tests.beam.support import STREAMING, assert_same_fit, over, random_rows, run
from tests.formulas.conftest import flights  # noqa: F401
from tests.formulas.flight_models import FORMULAS, assert_agrees

FORMULA = "y ~ log(w) * C(g) + x"
WHERE = "x > -1 and note != 'test'"
ROWS = [row | {"note": "real", "k": int(row["t"]) % 2} for row in random_rows(120)]
GOOD = ROWS[0] | {"x": 0.5}
LOG_OF_ZERO = GOOD | {"w": 0.0}
MISSING = GOOD | {"w": None}
FILTERED = [LOG_OF_ZERO | {"note": "test"}, MISSING | {"note": "test"}, GOOD | {"note": None}]
MIXED = [*FILTERED, LOG_OF_ZERO, MISSING, *ROWS]


def expected(rows, formula=FORMULA, **options):
    accumulator = so.Accumulator(formula=formula, **options)
    accumulator.update_many(pd.DataFrame(rows))
    return accumulator


def passing(rows):
    return [row for row in rows if row["x"] > -1 and row["note"] == "real"]


def in_one_window(elements, transform):
    stamp = beam.Map(lambda element: TimestampedValue(element, 0))
    return run(
        lambda p: p | beam.Create(elements) | stamp | beam.WindowInto(FixedWindows(9)) | transform
    )


@pytest.mark.parametrize("formula", FORMULAS)
def test_shards_that_lack_levels_agree_with_statsmodels(flights, formula):  # noqa: F811
    text = [name for name in ("origin", "carrier") if name in formula]
    fn = OLSCombineFn(formula=formula, where="day > 3", categories=text)
    first, *others = (part for _, part in flights.groupby("origin"))
    partials = [fn.add_inputs(fn.create_accumulator(), first.to_dict("records"))]
    partials += [fn.add_input(fn.create_accumulator(), pa.table(part)) for part in others]
    coder = fn.get_accumulator_coder()
    sent = [coder.decode(coder.encode(fn.compact(partial))) for partial in partials]
    fit = fn.extract_output(fn.merge_accumulators(sent)).solve()
    assert_agrees(fit, formula, flights[flights["day"] > 3])


@pytest.mark.parametrize("runs", [over, in_one_window])
@pytest.mark.parametrize("as_block", [False, True])
@pytest.mark.parametrize("by", [None, "k"])
def test_each_row_is_used_missing_filtered_or_rejected(runs, as_block, by):
    model = {"formula": FORMULA, "where": WHERE}
    elements = [pa.Table.from_pylist(part) for part in (FILTERED, MIXED[3:])] if as_block else MIXED
    output = runs(elements, FitPerKey(by=by, **model) if by else FitGlobally(**model))

    kept = passing(ROWS)
    fits = dict(output.values) if by else {None: output.values[0]}
    assert set(fits) == ({0, 1} if by else {None})
    for key, fit in fits.items():
        own = [row for row in [MISSING, *kept] if key in (None, row["k"])]
        assert_same_fit(fit, expected(own))
        assert fit.description.where.text == WHERE
    assert sum(fit.n_missing for fit in fits.values()) == 1
    (letter,) = output.rejected
    assert letter.row == LOG_OF_ZERO
    assert "'log(w)'" in letter.reason
    filtered = len(FILTERED) + len(ROWS) - len(kept)
    assert output.counts == {"used": len(kept), "missing": 1, "rejected": 1, "filtered": filtered}


@pytest.mark.parametrize("runs", [over, in_one_window])
def test_a_filter_needs_no_formula(runs):
    pairs = [("all", row) for row in [*FILTERED, *ROWS]]
    ((_, fit),) = runs(pairs, FitPerKey("y", ["x"], where=WHERE)).values
    assert_same_fit(fit, expected(passing(ROWS), "y ~ x"))


@pytest.mark.parametrize("runs", [over, in_one_window])
@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"formula": "y ~ x", "where": "ex > 0"}, "the filter 'ex > 0'"),
        ({"formula": "y ~ I(x / ex)"}, r"'I\(x / ex\)' is missing"),
        ({"formula": "y ~ g"}, r"C\(\.\.\.\) or categories"),
    ],
)
def test_a_job_with_no_usable_row_says_why(runs, model, cause):
    with pytest.raises((DataError, RuntimeError), match=cause):
        runs(ROWS[:3], FitGlobally(**model))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"formula": "y ~ ."}, "name the terms"),
        ({"formula": "~ x"}, "name a target"),
        ({"target": "w", "formula": "y ~ x"}, "name no other"),
        ({"target": "y ~ x"}, "formula="),
    ],
)
def test_a_wrong_model_is_refused_at_once(arguments, message):
    for kind in (OLSCombineFn, FitGlobally, FitPerKey, PredictThenLearn):
        with pytest.raises(ValueError, match=message):
            kind(**arguments)


@pytest.mark.parametrize("clock", [{"time": "ms", "time_unit": "ms"}, {}])
def test_times_mean_the_same_to_the_formula_the_filter_and_the_decay(clock):
    seconds = [row | {"ms": row["t"] * 600} for row in ROWS]
    rows = [row | {"ms": row["ms"] * 1000} for row in seconds] if clock else seconds
    model = {"formula": "y ~ x + fourier(ms, period='1d', terms=1)", "half_life": "6h"}
    stamp = beam.Map(lambda row: TimestampedValue(row, row["t"] * 600))
    windows = beam.WindowInto(FixedWindows(1e6))
    arguments = model | clock | {"where": "hour(ms) >= 2"}

    def through(transform):
        return run(lambda p: p | beam.Create(rows, reshuffle=False) | stamp | windows | transform)

    kept = seconds[12:]
    assert_same_fit(through(FitGlobally(**arguments)).values[0], expected(kept, **model, time="ms"))
    scored = through(PredictThenLearn(**arguments, by="note")).values
    last = max(scored, key=lambda forecast: forecast.row["t"])
    fit = expected(kept[:-1], **model, time="ms").solve()
    assert last.forecast == pytest.approx(fit.predict(pd.DataFrame(kept[-1:]))[0])


def test_a_filtered_row_is_predicted_but_not_learnt():
    formula = "log(w) ~ x * C(g)"
    rows = [row | {"note": "test" if row["t"] % 7 == 0 else "real"} for row in random_rows(200)]
    odd = [rows[7] | {"t": -1.0, "w": 0.0}, rows[7] | {"t": -2.0, "x": "ten"}]
    bad = rows[1] | {"w": 0.0}
    pairs = [("a", row) for row in [*rows, *odd, bad]]
    output = over(pairs, PredictThenLearn(formula=formula, where="note == 'real'"))
    scored = {forecast.row["t"]: forecast for forecast in output.values}

    assert len(scored) == len(rows) + len(odd)
    for at in (28, 29, 196, 199):
        fit = expected([row for row in rows[:at] if row["note"] == "real"], formula).solve()
        found = scored[at]
        forecast = fit.forecast(pd.DataFrame([rows[at]]), 0.95)
        assert_allclose([[found.forecast], [found.low], [found.high]], forecast)
        assert found.residual == pytest.approx(math.log(rows[at]["w"]) - found.forecast)
    assert math.isfinite(scored[-1].forecast)
    assert math.isnan(scored[-1].residual)
    assert math.isnan(scored[-2].forecast)
    (letter,) = output.rejected
    assert "'log(w)'" in letter.reason


def test_a_filtered_row_from_the_future_leaves_a_live_model_alone():
    stream = Stream()
    for x, moment in [(1, 1), (2, 2), (-1, 1e11), (4, 3)]:
        stream.add_elements([TimestampedValue(("a", {"x": x, "y": 1 + 2 * x}), moment)])
    stream.advance_watermark_to_infinity()
    output = run(lambda p: p | stream | PredictThenLearn(formula="y ~ x", where="x > 0"), STREAMING)
    forecasts = {scored.row["x"]: scored.forecast for scored in output.values}
    assert not output.rejected
    assert math.isnan(forecasts[-1])
    assert forecasts[4] == pytest.approx(9)


@pytest.mark.parametrize("by", [None, "k"])
def test_the_handler_predicts_from_raw_rows(tmp_path, by):
    options = {"formula": "y ~ log(w) * g + C(t > 50)", "where": WHERE}
    model = so.Grouped(by=by, **options) if by else so.Accumulator(**options)
    model.update_many(pd.DataFrame(ROWS))
    model.save(tmp_path / "a.ols")
    rows = [{name: row[name] for name in "wgtk"} for row in [*ROWS[:4], LOG_OF_ZERO]]
    handler = OLSModelHandler(tmp_path / "a.ols")
    found = [result.inference for result in handler.run_inference(rows, handler.load_model())]

    for row, forecast in zip(rows[:4], found, strict=False):
        own = [other for other in passing(ROWS) if not by or other["k"] == row["k"]]
        fit = expected(own, options["formula"]).solve()
        assert forecast == pytest.approx(fit.predict(pd.DataFrame([row]))[0])
    assert math.isnan(found[-1])


def test_merging_onto_a_state_needs_its_formula_and_filter(tmp_path):
    expected(ROWS[:50], where=WHERE).save(tmp_path / "a.ols")

    def onto(pipeline, **model):
        both = pipeline | ReadState(tmp_path / "a.ols"), pipeline | beam.Create(ROWS[50:])
        return both | beam.Flatten() | FitGlobally(**model)

    (fit,) = run(lambda p: onto(p, formula=FORMULA, where=WHERE)).values
    assert_same_fit(fit, expected(passing(ROWS)))
    with pytest.raises(StateError, match="differ in formula"):  # with no job run
        onto(beam.Pipeline("FnApiRunner"), formula="y ~ x", where=WHERE)
    with pytest.raises(StateError, match="differ in where"):
        onto(beam.Pipeline("FnApiRunner"), formula=FORMULA)
