"""A file as timestamped rows: replayed, or followed as it grows."""

from __future__ import annotations

import math
import os
import sys
import time as clock
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.io.filesystems import FileSystems
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from streamols.beam.files import matching_files, opened, plan, read_piece
from streamols.beam.outcomes import Rejected
from streamols.beam.parsing import Parser, Wanted
from streamols.data.names import Names, name_list
from streamols.data.row_screen import check_not_ahead
from streamols.data.spans import Span, positive_span
from streamols.data.values import to_number
from streamols.errors import DataError
from streamols.state.saved.envelope import FilePath

_CHUNK_BYTES, _POLL_SECONDS = 1 << 16, 0.1
_YEAR_1, _YEAR_9999 = -62_135_596_800, 253_370_764_800


def _stamped(parsed: Iterable[Any], column: str, live: bool) -> Iterator[tuple[Any, float | None]]:
    """Each row with its time. A row with no usable time is a dead letter, and has None."""
    for item in parsed:
        for row in item.to_pylist() if isinstance(item, pa.Table) else [item]:
            if isinstance(row, Rejected):
                yield row, None
                continue
            try:
                moment = to_number(row[column], column)
                if math.isnan(moment):
                    raise DataError("the time is missing", column)
                if not _YEAR_1 <= moment <= _YEAR_9999:
                    raise DataError(f"{moment:g} is no date in seconds since 1970", column)
                if live:
                    check_not_ahead(moment, column)
            except DataError as error:
                yield Rejected(row, str(error)), None
            else:
                yield row, moment


def _replay(piece: Any, wanted: Wanted, column: str) -> Iterator[Any]:
    last = 0.0
    for row, moment in _stamped(read_piece(piece, wanted), column, live=False):
        last = last if moment is None else moment
        yield TimestampedValue(row, last)


class _Cursor(OffsetRestrictionTracker):
    """A place in a file with no end. It can be checkpointed, but not shared between workers."""

    def try_split(self, fraction_of_remainder: float) -> Any:
        return None if fraction_of_remainder else super().try_split(0)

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
    def __init__(self, parser: Parser, column: str, idle: float, delay: float) -> None:
        super().__init__()
        self._parser, self._column = parser, column
        self._idle, self._delay, self._began = idle, delay, clock.time()

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        path: str,
        cursor: Any = beam.DoFn.RestrictionParam(_Endless()),  # noqa: B008
        watermark: Any = beam.DoFn.WatermarkEstimatorParam(  # noqa: B008
            ManualWatermarkEstimator.default_provider()  # noqa: B008
        ),
    ) -> Iterator[Any]:
        is_over = clock.time() - max(FileSystems.last_updated(path), self._began) > self._idle
        span = cursor.current_restriction()
        with opened(path) as file:
            start = max(span.start, self._parser.start)
            file.seek(start)
            data = file.read(_CHUNK_BYTES) + file.readline()
        has_more = len(data) >= _CHUNK_BYTES and data.endswith(b"\n")
        if not is_over:  # the last line may be only half written
            data = data[: data.rfind(b"\n") + 1]
        records, size = self._parser.parse(data, final=is_over and not has_more)
        if has_more and not size:  # a quote that a whole chunk does not close
            records, size = self._parser.parse(data, final=True)
        if size:
            if not cursor.try_claim(start + size - 1):
                return
            yield from self._events(records, watermark)
        if is_over and not has_more:
            cursor.try_claim(span.stop)
        else:
            if not size:
                clock.sleep(_POLL_SECONDS)  # FnApiRunner would ignore a delay asked of it
            cursor.defer_remainder()

    def _events(self, parsed: Iterable[Any], watermark: Any) -> Iterator[Any]:
        held = watermark.current_watermark()
        mark = _YEAR_1 if held is None else max(float(held), _YEAR_1)
        for row, moment in _stamped(parsed, self._column, live=True):
            if moment is not None and moment < mark:  # a runner would drop it and say nothing
                cause = f"it is more than {self._delay:g} s older than a row before it"
                row, moment = Rejected(row, str(DataError(cause, self._column))), None
            yield TimestampedValue(row, mark if moment is None else moment)
            mark = mark if moment is None else max(mark, moment - self._delay)
        if held is None or Timestamp(mark) > held:
            watermark.set_watermark(Timestamp(mark))


class ReadEvents(beam.PTransform):
    """The rows of one file as dicts, in order, each stamped with its `time` column.

    Args:
        path, columns, text, **notation: As for `ReadBlocks`.
        time: The column of dates and times, or of seconds since 1970.
        follow: Go on reading a CSV or JSON Lines file as it grows, until it has been idle for
            this long (`math.inf` for ever). The PCollection is then unbounded.
        max_delay: When following, the watermark is this far behind the latest time read. A row
            from before the watermark comes out as `Rejected`.
    """

    def __init__(
        self,
        path: FilePath,
        columns: Names,
        *,
        time: str,
        text: Names = (),
        follow: Span | None = None,
        max_delay: Span = 60.0,
        **notation: Any,
    ) -> None:
        super().__init__()
        self._wanted = Wanted.of(dict.fromkeys([*name_list(columns), time]), text, **notation)
        self._path, self._time = os.fspath(path), time
        self._idle = follow if follow in (None, math.inf) else positive_span(follow, "follow")
        self._delay = positive_span(max_delay, "max_delay") if max_delay else 0.0

    def expand(self, pipeline: Any) -> Any:
        files = matching_files([self._path])
        if len(files) > 1:
            raise ValueError(f"{self._path} matches {len(files)} files; events come from one")
        ((path, size),) = files.items()
        pieces = plan(path, size, self._wanted, None, live=self._idle is not None)
        if self._idle is None:
            return pipeline | beam.Create(pieces) | beam.FlatMap(_replay, self._wanted, self._time)
        parser = pieces[0].parser if pieces else None
        lacks_header = parser and not parser.is_csv and path.lower().endswith((".csv", ".tsv"))
        if parser is None or lacks_header or not pieces[0].is_plain:
            raise DataError(f"{path}: only plain JSON Lines, or CSV with a header, can be followed")
        follow = _Follow(parser, self._time, self._idle, self._delay)  # type: ignore[arg-type]
        rows = pipeline | beam.Create([path]) | beam.ParDo(follow)
        rows.is_bounded = False
        return rows
