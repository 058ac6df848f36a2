import math

import apache_beam as beam
import numpy as np
import pytest
import statsmodels.api as sm
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms.window import FixedWindows, Sessions, TimestampedValue

from streamols.beam import PredictThenLearn, forecasts
from tests.beam.support import EMBEDDED, STREAMING, B, one_accumulator, over, random_rows, run


def in_order(output):
    return sorted(output.values, key=lambda scored: scored.row["t"])


def check_against_statsmodels(rows, output):
    scored = in_order(output)
    assert [item.row for item in scored] == rows
    for at in (12, 100, len(rows) - 2, len(rows) - 1):
        item, before = scored[at], [row for row in rows[:at] if row["g"] == rows[at]["g"]]
        oracle = sm.OLS([r["y"] for r in before], [[1, r["x"]] for r in before]).fit()
        new = oracle.get_prediction([1, item.row["x"]])
        expected = [*new.predicted_mean, *new.conf_int(obs=True, alpha=0.1)[0]]
        np.testing.assert_allclose([item.forecast, item.low, item.high], expected, rtol=1e-10)
        assert (item.key, item.residual) == (item.row["g"], item.row["y"] - item.forecast)


@pytest.mark.parametrize("cached", [1000, 0])
@pytest.mark.parametrize("repeats", [0, 1])
def test_forecasts_come_from_each_key_s_earlier_rows(cached, repeats, monkeypatch):
    monkeypatch.setattr("streamols.beam.forecasts._MOST_CACHED", cached)
    rows, flags = random_rows(420), [*EMBEDDED, f"--direct_runner_bundle_repeat={repeats}"]
    output = over(rows, PredictThenLearn("y", ["x"], by="g", level=0.9), flags)
    assert len(output.values) == len(rows) * (1 + repeats)
    output.values = list({repr(item): item for item in output.values}.values())  # repeats agree
    check_against_statsmodels(rows, output)


def test_what_is_not_known_is_nan():
    extras = [{"x": None, "y": 1}, {"x": 9, "y": None}, {"x": 9, "y": 0, "c": "new"}, {"x": "?"}]
    rows = [{"c": "old", "t": at} | row for at, row in enumerate([*B, *extras])]
    pairs = [*(("k", row) for row in rows), (None, rows[0] | {"t": 99})]
    output = over(pairs, PredictThenLearn("y", ["x", "c"], categories=["c"]))
    first, second, third, *_, no_x, no_y, unseen, no_key = in_order(output)
    assert all(math.isnan(item.forecast) for item in (first, second, no_x, unseen, no_key))
    assert (third.forecast, math.isnan(third.low)) == (6, True)
    assert (no_y.forecast, math.isnan(no_y.residual)) == (pytest.approx(7.6), True)
    assert output.counts == {"used": 6, "missing": 3, "rejected": 1}


@pytest.mark.parametrize("options", [{}, {"half_life": 50, "time": "t"}])
def test_a_row_outside_the_span_of_the_earlier_ones_has_no_forecast(options):
    points = [(1, 1), (2, 2), (4, 4), (3, 3), (1, 0), (0, 5)]
    rows = [{"p": p, "q": q, "y": 1 + 2 * p + q, "t": t} for t, (p, q) in enumerate(points)]
    output = over([("k", row) for row in rows], PredictThenLearn("y", ["p", "q"], **options))
    forecasts = [item.forecast for item in in_order(output)]
    assert forecasts == pytest.approx([math.nan, math.nan, 13, 10, math.nan, 6], nan_ok=True)


def test_windows_that_merge_are_refused_when_the_pipeline_is_built():
    rows = beam.Pipeline("FnApiRunner") | beam.Create([("k", row) for row in B])
    _ = rows | "Fixed" >> beam.WindowInto(FixedWindows(9)) | "Fine" >> PredictThenLearn("y", ["x"])
    with pytest.raises(ValueError, match=r"Sessions windows.*fixed windows"):
        _ = rows | beam.WindowInto(Sessions(9)) | PredictThenLearn("y", ["x"])


def test_weights_and_decay():
    rows, options = random_rows(40), {"weight": "w", "time": "t", "half_life": 9}
    last = in_order(over([("k", row) for row in rows], PredictThenLearn("y", ["x"], **options)))[-1]
    fit = one_accumulator(rows[:-1], **options).solve()
    assert (last.low, last.high) == pytest.approx(fit.predict_interval(rows[-1]), rel=1e-10)


def check_expiry(flags):
    def at(moment, *keys):
        return [TimestampedValue({"k": key, "x": 1, "y": 7, "t": moment}, moment) for key in keys]

    stream = Stream().advance_watermark_to(0).add_elements(at(1, "idle", "busy", "back"))
    stream = stream.advance_watermark_to(50).add_elements(at(60, "busy"))
    stream = stream.add_elements(at(2, "busy"))  # a late row must not bring the expiry forward
    stream = stream.add_elements(at(102, "back"))  # too long after, though no timer has fired
    stream = stream.advance_watermark_to(120).add_elements(at(100, "idle", "busy"))
    score = PredictThenLearn("y", ["x"], by="k", expire_after=100)
    output = run(lambda p: p | stream.advance_watermark_to_infinity() | score, flags)
    last = {item.key: item.forecast for item in in_order(output)}
    assert math.isnan(last["idle"])
    assert math.isnan(last["back"])
    assert last["busy"] == 7


def test_idle_keys_expire():
    check_expiry(STREAMING)


@pytest.mark.parametrize("false", [0, 110])
def test_one_false_time_does_not_erase_a_model(false):
    rows = [{"x": at % 7, "y": 1 + 2 * (at % 7), "t": 1.7e9 + at} for at in range(160)]
    rows[false]["t"] *= 1000
    scoring = PredictThenLearn("y", ["x"], time="t", half_life=100)
    found = over([("k", row) for row in rows], scoring)
    later = [each for each in found.values if each.row in rows[10:]]
    assert len(later) == 150
    assert [each.residual for each in later] == pytest.approx([0] * len(later), abs=1e-9)
    assert [letter.row["t"] for letter in found.rejected] == [rows[false]["t"]] * bool(false)


def test_a_key_with_a_row_always_held_back_is_snapshotted(monkeypatch):
    rows = [("k", {"x": at % 7, "y": at % 5, "t": 1.7e9 + 65 * at}) for at in range(40)]
    scoring = PredictThenLearn("y", ["x"], time="t", half_life=1)
    expected = [each.forecast for each in in_order(over(rows, scoring))]
    assert np.isfinite(expected).any()

    replayed = []
    restore = forecasts._Score._restore

    def counting_restore(self, snapshot, recent):
        replayed.append(len(list(recent)))
        return restore(self, snapshot, recent)

    monkeypatch.setattr(forecasts._Score, "_restore", counting_restore)
    monkeypatch.setattr(forecasts, "_MOST_CACHED", 0)
    monkeypatch.setattr(forecasts, "_ROWS_PER_SNAPSHOT", 5)
    found = [each.forecast for each in in_order(over(rows, scoring))]
    assert found == pytest.approx(expected, nan_ok=True)
    assert max(replayed) == 4


def test_windows_over_rows_with_no_timestamps_are_refused():
    score = beam.WindowInto(FixedWindows(9)) | PredictThenLearn("y", ["x"])
    with pytest.raises(ValueError, match="every row would fall in one window"):
        over([("k", row) for row in B], score)


def test_spellings_of_a_key_share_a_model_and_keep_their_type():
    rows = [{"k": key, "x": t, "y": 1 + 2 * t, "t": t} for t, key in enumerate([7, 7, "7"])]
    last = in_order(over(rows, PredictThenLearn("y", ["x"], by="k")))[-1]
    assert (last.key, last.forecast) == ("7", pytest.approx(5))
