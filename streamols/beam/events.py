"""A file as timestamped rows: replayed, or followed as it grows."""

from __future__ import annotations

import math
import os
import sys
import time as clock
from collections.abc import Iterator
from typing import Any, NamedTuple, Unpack

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from streamols.beam.outcomes import Rejected
from streamols.beam.reader import FileReader, FileRow, NotationOptions, naming_file, set_aside
from streamols.data.description import TICKS_PER_SECOND, Description
from streamols.data.names import Names, name_list
from streamols.data.row_screen import check_not_ahead
from streamols.data.spans import FIRST_SECOND, Span, check_is_date, positive_span
from streamols.data.values import to_number
from streamols.errors import DataError, as_argument, listing
from streamols.sources.batch import SourceBatch
from streamols.sources.files.file_system import FileStatus
from streamols.sources.files.pieces import Piece
from streamols.sources.time_units import check_time_column
from streamols.state.saved.envelope import FilePath

_POLL_SECONDS = 0.1


class _EventFile(NamedTuple):
    """A file, its reader, and the column that holds each row's time."""

    reader: FileReader
    file: FileStatus
    time: str
    ticks_per_second: float

    def rows(self, batch: SourceBatch) -> Iterator[tuple[FileRow, int]]:
        """Each good row of a batch, with its line."""
        return zip(self.reader.rows(batch), batch.places.tolist(), strict=True)

    def timestamp(self, row: FileRow) -> float:
        """The row's time in seconds. Raises `DataError` if it has none that is a date."""
        moment = to_number(row[self.time], self.time) / self.ticks_per_second
        check_is_date(moment, self.time)
        return moment

    def letter(self, row: FileRow, line: int, error: DataError) -> Rejected:
        return Rejected(row, str(error), file=self.file.path, line=line)


class _Replay(beam.DoFn):
    """Reads a whole file. A dead letter has the time of the last good row."""

    def __init__(self, events: _EventFile) -> None:
        super().__init__()
        self._events = events

    def process(self, piece: Piece) -> Iterator[Any]:
        events = self._events
        latest = 0.0
        for batch, letters in events.reader.batches(piece):
            for row, line in events.rows(batch):
                try:
                    latest = events.timestamp(row)
                except DataError as error:
                    yield TimestampedValue(events.letter(row, line, error), latest)
                else:
                    yield TimestampedValue(row, latest)
            for letter in letters:
                yield TimestampedValue(letter, latest)


class _Cursor(OffsetRestrictionTracker):
    """A place in a file with no end. It can be checkpointed, but not shared between workers."""

    def try_split(self, fraction_of_remainder: float) -> tuple[OffsetRange, OffsetRange] | None:
        if fraction_of_remainder:
            return None
        return super().try_split(0)

    def is_bounded(self) -> bool:
        return False


class _Endless(beam.RestrictionProvider):
    def initial_restriction(self, path: str) -> OffsetRange:
        return OffsetRange(0, sys.maxsize)

    def create_tracker(self, restriction: OffsetRange) -> _Cursor:
        return _Cursor(restriction)

    def restriction_size(self, path: str, restriction: OffsetRange) -> int:
        return 1


class _Follow(beam.DoFn):
    """Reads a chunk of a growing file on each call, until the file has been `idle` so long."""

    def __init__(self, events: _EventFile, idle: float, max_delay: float) -> None:
        super().__init__()
        self._events = events
        self._tail = events.reader.tail(events.file)
        self._idle = idle
        self._max_delay = max_delay
        self._began = clock.time()

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        path: str,
        cursor: Any = beam.DoFn.RestrictionParam(_Endless()),  # noqa: B008
        estimator: Any = beam.DoFn.WatermarkEstimatorParam(  # noqa: B008
            ManualWatermarkEstimator.default_provider()  # noqa: B008
        ),
    ) -> Iterator[Any]:
        last_change = max(FileSystems.last_updated(path), self._began)
        is_finished = clock.time() - last_change > self._idle
        remainder = cursor.current_restriction()
        start = max(remainder.start, self._tail.start)
        with naming_file(path):
            batch, size, has_more = self._tail.read(start, is_finished=is_finished)

        if size:
            if not cursor.try_claim(start + size - 1):
                return
            yield from self._stamped(batch, estimator)
        if is_finished and not has_more:
            cursor.try_claim(remainder.stop)
            return
        if not size:
            clock.sleep(_POLL_SECONDS)  # FnApiRunner would ignore a delay asked of it.
        cursor.defer_remainder()

    def _stamped(
        self, batch: SourceBatch, estimator: ManualWatermarkEstimator
    ) -> Iterator[TimestampedValue]:
        """The rows at their times and the dead letters at the watermark, which then moves on."""
        events = self._events
        held = estimator.current_watermark()
        watermark = FIRST_SECOND if held is None else max(float(held), FIRST_SECOND)
        letters = set_aside(batch, events.file.path, live=True)
        for row, line in events.rows(batch):
            try:
                moment = self._timely(events.timestamp(row), watermark)
            except DataError as error:
                yield TimestampedValue(events.letter(row, line, error), watermark)
            else:
                yield TimestampedValue(row, moment)
                watermark = max(watermark, moment - self._max_delay)
        for letter in letters:
            yield TimestampedValue(letter, watermark)
        if held is None or Timestamp(watermark) > held:
            estimator.set_watermark(Timestamp(watermark))

    def _timely(self, moment: float, watermark: float) -> float:
        check_not_ahead(moment, self._events.time)  # It would move the watermark past true rows.
        if moment < watermark:  # A runner would drop the row and say nothing.
            cause = f"it is more than {self._max_delay:g} s older than a row before it"
            raise DataError(cause, self._events.time)
        return moment


class ReadEvents(beam.PTransform):
    """The rows of one file as dicts, in order, each stamped with its `time` column.

    Args:
        path, columns, text, **notation: As for `ReadBlocks`.
        time: The column of dates and times, or of seconds since 1970.
        time_unit: "s", "ms", "us" or "ns", for a column of numbers since 1970. The rows keep those
            numbers, so a fit that reads the column needs the same `time_unit`.
        follow: Go on reading a CSV or JSON Lines file as it grows, until it has been idle for
            this long (`math.inf` for ever). The PCollection is then unbounded.
        max_delay: When following, the watermark is this far behind the latest time read. A row
            from before the watermark comes out as `Rejected`.

    Example:
        >>> read = ReadEvents("trips.jsonl", ["fare", "miles"], time="ended", follow="10s")
    """

    def __init__(
        self,
        path: FilePath,
        columns: Names,
        *,
        time: str,
        time_unit: str | None = None,
        text: Names = (),
        follow: Span | None = None,
        max_delay: Span = 60.0,
        **notation: Unpack[NotationOptions],
    ) -> None:
        super().__init__()
        if time_unit is not None and time_unit not in TICKS_PER_SECOND:
            raise ValueError(f"time_unit must be one of {listing(TICKS_PER_SECOND)}")
        self._reader = FileReader(
            list(dict.fromkeys([*name_list(columns), time])), text, **notation
        )
        self._path = os.fspath(path)
        self._time = time
        self._time_unit = time_unit
        self._idle: float | None = None
        if follow == math.inf:
            self._idle = math.inf
        elif follow is not None:
            self._idle = positive_span(follow, "follow")
        self._max_delay = positive_span(max_delay, "max_delay") if max_delay else 0.0

    def expand(self, pipeline: beam.pvalue.PBegin) -> beam.PCollection:
        files = self._reader.find([self._path])
        if len(files) > 1:
            raise ValueError(f"{self._path} matches {len(files)} files; events come from one")
        if self._time_unit:  # Dates are in seconds already, and must not be divided again.
            content, times = self._reader.first_values([self._path], self._time)
            description = Description(time=self._time, time_unit=self._time_unit)
            check_time_column(description, content, times, as_argument)
        ticks_per_second = TICKS_PER_SECOND[self._time_unit or "s"]
        events = _EventFile(self._reader, files[0], self._time, ticks_per_second)
        if self._idle is None:
            whole_file = self._reader.split(events.file, None)
            return pipeline | beam.Create(whole_file) | beam.ParDo(_Replay(events))

        follow = _Follow(events, self._idle, self._max_delay)
        rows = pipeline | beam.Create([events.file.path]) | beam.ParDo(follow)
        rows.is_bounded = False
        return rows
