"""Each row is counted once in every window and pane that it belongs to."""

import time

import apache_beam as beam
import polars as pl
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms.trigger import AccumulationMode, AfterCount, AfterWatermark, Repeatedly
from apache_beam.transforms.window import (
    FixedWindows,
    GlobalWindows,
    Sessions,
    SlidingWindows,
    TimestampedValue,
)
from apache_beam.utils.windowed_value import PaneInfoTiming

import streamols as so
from streamols.beam import FitGlobally, FitPerKey, ReadBlocks
from streamols.beam.sessions import SumSessions
from tests.beam.support import (
    EMBEDDED,
    STREAMING,
    WEATHER,
    assert_same_fit,
    one_accumulator,
    over,
    random_rows,
    run,
)

ROWS = [row for row in random_rows(100) if not 40 <= row["t"] < 60]
WINDOWS = {
    "fixed": (FixedWindows(20), [(0, 20), (20, 40), (60, 80), (80, 100)]),
    "sliding": (SlidingWindows(40, 20), [(start, start + 40) for start in range(-20, 100, 20)]),
    "sessions": (Sessions(5), [(0, 44), (60, 104)]),
}


def stamped(rows):
    return [TimestampedValue(row, row["t"]) for row in rows]


def check_windows(kind, flags, live=False):
    windows, spans = WINDOWS[kind]
    rows = stamped([*ROWS[1::2], ROWS[3] | {"x": "bad"}, *ROWS[::2]])
    stream = Stream().add_elements(rows[:30]).add_elements(rows[30:])
    source = (
        stream.advance_watermark_to_infinity()
        if live
        else beam.Create(rows) | beam.Map(lambda row: row)
    )
    output = run(lambda p: p | source | beam.WindowInto(windows) | FitGlobally("y", ["x"]), flags)
    assert sorted(output.windows) == spans
    for acc, (start, end) in zip(output.values, output.windows, strict=True):
        assert_same_fit(acc, one_accumulator([row for row in ROWS if start <= row["t"] < end]))
    assert len(output.rejected) == 1
    return output


@pytest.mark.parametrize("kind", WINDOWS)
@pytest.mark.parametrize("live", [False, True])
def test_windows(kind, live):
    output = check_windows(kind, STREAMING if live else EMBEDDED, live)
    if not live:  # BundleBasedDirectRunner reports only the metrics of a stream's first bundle
        assert output.counts == {"used": 80, "missing": 0, "rejected": 1}


def test_a_block_is_counted_once_in_each_sliding_window():
    place = beam.Map(lambda block: TimestampedValue(block, 30))
    fit = place | beam.WindowInto(SlidingWindows(40, 20)) | FitPerKey("y", ["x"], by="g")
    output = over([pl.DataFrame(random_rows(30))], fit)
    assert [acc.nobs for _, acc in output.values] == [10] * 6


@pytest.mark.parametrize("kind", WINDOWS)
@pytest.mark.parametrize("fit", [FitGlobally("y", ["x"]), FitPerKey("y", ["x"], by="g")])
def test_windows_over_file_blocks_are_refused_when_the_pipeline_is_built(kind, fit):
    blocks = beam.Pipeline("FnApiRunner") | ReadBlocks(WEATHER, ["temp"])
    with pytest.raises(ValueError, match="ReadEvents"):
        (blocks,) | beam.Flatten() | beam.WindowInto(WINDOWS[kind][0]) | fit


@pytest.mark.parametrize("elements", [ROWS, [pl.DataFrame(ROWS)], [one_accumulator(ROWS)]])
def test_windows_over_elements_with_no_timestamps_are_refused(elements):
    with pytest.raises(ValueError, match="every row would fall in one window"):
        over(elements, beam.WindowInto(FixedWindows(20)) | FitGlobally("y", ["x"]))


@pytest.mark.parametrize(
    ("windows", "count", "per_second"),
    [(FixedWindows(20), 1, 1), (SlidingWindows(40, 20), 2, 1000), (Sessions(11), 1, 1)],
)
def test_a_stamped_block_must_hold_only_its_windows_rows(windows, count, per_second):
    start = 1_700_000_000
    block = pl.DataFrame(random_rows(30)).with_columns((pl.col("t") + start) * per_second)
    stamp = beam.Map(lambda block: TimestampedValue(block, start + 10))
    unit = "ms" if per_second == 1000 else None
    if unit:
        with pytest.raises(ValueError, match="name the unit with time_unit="):
            over([block], stamp | beam.WindowInto(windows) | FitGlobally("y", ["x"], time="t"))
    fit = stamp | beam.WindowInto(windows) | FitGlobally("y", ["x"], time="t", time_unit=unit)
    assert [acc.nobs for acc in over([block[:20]], fit).values] == [20] * count
    with pytest.raises(ValueError, match="belongs in another window"):
        over([block], fit)


@pytest.mark.parametrize(("held", "pieces"), [(50_000, 2), (20, 4)])
def test_a_hot_key_s_sessions_are_summed_before_the_shuffle(held, pieces, monkeypatch):
    monkeypatch.setattr("streamols.beam.sessions._MOST_SESSION_ROWS", held)
    sizes, session = [], SumSessions._session
    monkeypatch.setattr(
        SumSessions, "_session", lambda *args: sizes.append(len(args[2])) or session(*args)
    )
    place = beam.Map(lambda row: TimestampedValue(("hot", row), row["t"]))
    output = over(ROWS, place | beam.WindowInto(Sessions(5)) | FitPerKey("y", ["x"]))
    assert (len(sizes), sum(sizes)) == (pieces, 80)
    assert sorted(output.windows) == WINDOWS["sessions"][1]
    assert [acc.nobs for _, acc in output.values] == [40, 40]


def check_panes(windows, mode, keyed, flags):
    rows = random_rows(18)
    stream = Stream().advance_watermark_to(0)
    for part in (rows[:4], rows[4:8], rows[8:10]):
        stream = stream.add_elements(stamped(part))
    stream = stream.advance_watermark_to(100).add_elements(stamped(rows[10:14]))
    stream = stream.add_elements(stamped(rows[14:])).advance_watermark_to_infinity()
    trigger = AfterWatermark(early=AfterCount(4), late=AfterCount(4))
    into = beam.WindowInto(windows, trigger, mode, allowed_lateness=1000)
    fit = FitGlobally("y", ["x"])
    if keyed:
        fit = beam.WithKeys("k") | FitPerKey("y", ["x"]) | beam.Values()
    output = run(lambda p: p | stream | into | fit, flags)
    assert {PaneInfoTiming.EARLY, PaneInfoTiming.LATE} <= set(output.panes)
    spans = [None] if isinstance(windows, Sessions) else set(output.windows)
    for span in spans:
        panes = [
            acc
            for acc, window in zip(output.values, output.windows, strict=True)
            if acc.nobs and span in (None, window)
        ]
        if mode == AccumulationMode.ACCUMULATING:
            panes.sort(key=lambda acc: acc.nobs)
            assert {acc.nobs for acc in panes} >= {4, 8, 10, 14, 18}  # Prism fires more often
            for acc in panes:
                assert_same_fit(acc, one_accumulator(rows[: acc.nobs]))
        else:
            assert sorted(acc.nobs for acc in panes) == [2, 4, 4, 4, 4]
            assert_same_fit(so.merge(panes), one_accumulator(rows))


MODES = pytest.mark.parametrize(
    "mode", [AccumulationMode.ACCUMULATING, AccumulationMode.DISCARDING]
)


@MODES
@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("windows", [FixedWindows(20), SlidingWindows(40, 20), Sessions(30)])
def test_early_on_time_and_late_panes(windows, mode, keyed):
    check_panes(windows, mode, keyed, STREAMING)


@MODES
def test_a_running_fit_in_the_global_window(mode):
    rows, stream = random_rows(12), Stream()
    for start in (0, 4, 8):
        stream = stream.add_elements(stamped(rows[start : start + 4]))
    into = beam.WindowInto(GlobalWindows(), Repeatedly(AfterCount(4)), mode)
    source = stream.advance_watermark_to_infinity()
    output = run(lambda p: p | source | into | FitGlobally("y", ["x"]), STREAMING)
    counts = [acc.nobs for acc in output.values if acc.nobs][:3]
    assert counts == ([4, 8, 12] if mode == AccumulationMode.ACCUMULATING else [4, 4, 4])


@pytest.mark.parametrize("as_block", [False, True])
def test_a_live_row_from_the_future_cannot_erase_the_model(as_block):
    rows = random_rows(10)
    elements = [*rows, rows[0] | {"t": time.time() + 2 * 86_400}]
    stream = Stream().add_elements(
        [TimestampedValue(item, 1) for item in ([pl.DataFrame(elements)] if as_block else elements)]
    )
    fit = FitGlobally("y", ["x"], time="t", half_life=5)
    source = stream.advance_watermark_to_infinity()
    output = run(lambda p: p | source | beam.WindowInto(FixedWindows(20)) | fit, STREAMING)
    assert_same_fit(output.values[0], one_accumulator(rows, time="t", half_life=5))
    assert "ahead of the clock" in output.rejected[0].reason
