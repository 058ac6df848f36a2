"""Summing the sessions of a batch job before the shuffle.

Beam's own pre-combine merges no windows, so all of a key's rows would otherwise go to one worker.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.transforms.window import IntervalWindow, Sessions, TimestampCombiner
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

_MOST_SESSION_ROWS = 50_000


class _InWindow(NamedTuple):
    window: IntervalWindow
    value: object


def can_sum_sessions(rows: beam.PCollection) -> bool:
    """Whether the rows are in sessions whose results do not depend on the single elements."""
    windowing = rows.windowing
    return (
        rows.is_bounded
        and type(windowing.windowfn) is Sessions
        and windowing.triggerfn == DefaultTrigger()
        and windowing.timestamp_combiner == TimestampCombiner.OUTPUT_AT_EOW
    )


class SumSessions(beam.DoFn):
    """Sums each key's sessions within a bundle. The combine then joins their pieces."""

    def __init__(self, fn: beam.CombineFn) -> None:
        super().__init__()
        self._fn = fn

    def start_bundle(self) -> None:
        self._held: dict[str, list[_InWindow]] = defaultdict(list)
        self._count = 0

    def process(self, pair: Any, window: Any = beam.DoFn.WindowParam) -> Iterator[Any]:
        key, value = pair
        self._held[key].append(_InWindow(window, value))
        self._count += 1
        if self._count >= _MOST_SESSION_ROWS:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        held = self._held
        self.start_bundle()
        for key, items in held.items():
            items.sort(key=lambda item: item.window.start.micros)
            first = 0
            end = items[0].window.end
            for at, item in enumerate(items):
                if item.window.start >= end:
                    yield self._session(key, items[first:at], end)
                    first = at
                end = max(end, item.window.end)
            yield self._session(key, items[first:], end)

    def _session(self, key: str, items: list[_InWindow], end: Timestamp) -> WindowedValue:
        window = IntervalWindow(items[0].window.start, end)
        values = [item.value for item in items]
        total = values[0] if len(values) == 1 else self._fn.apply(values)
        return WindowedValue((key, total), window.max_timestamp(), (window,))
