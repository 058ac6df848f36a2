"""`rolling`: `so.rolling` on each batch, after the earlier rows that its windows still reach."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import polars as pl

import streamols as so
from streamols.cli.sampling import PathSample
from streamols.cli.spec import Spec, keys_of
from streamols.cli.tables import Destination, beside, stacked, stream_rows
from streamols.cli.terminal import tell
from streamols.data.faults import Fault
from streamols.data.values import to_number
from streamols.errors import DataError, suggestion
from streamols.sources.batch import SourceBatch
from streamols.sources.feed import Feed
from streamols.sources.selection import ColumnContent
from streamols.sources.settings import Settings
from streamols.sources.trial import KindTrial

HORIZON = 128  # half-lives; a row older than this weighs under 1e-38
_ROWS_AT_ONCE = 100_000


class Rolling:
    def __init__(
        self,
        spec: Spec,
        *,
        window: int | None,
        duration: float | timedelta | None,
        min_rows: int | None,
        reference: dict[str, str],
        keep: Sequence[str],
        plot: str | None,
    ) -> None:
        if window and duration:
            raise ValueError("pass --window or --duration, not both")
        if duration and not spec.time:
            raise ValueError("--duration needs --time")
        if not (window or duration or spec.half_life):
            raise ValueError("pass --window, --duration or --half-life")
        self._duration = duration
        self._window, self._min_rows = window, min_rows
        self._spec, self._columns, self._reference = spec, spec.columns(keep), reference
        self._plot, self._sample = plot, PathSample(spec.by)
        self._earlier = pl.DataFrame()
        self._unseen = dict(reference)

    def run(self, sources: Sequence[str], settings: Settings, destination: Destination) -> int:
        if self._plot:
            from streamols import plot
        feed = Feed(sources, settings, self._columns)
        feed.clock, self._feed = self._spec.clock, feed
        if feed.live:
            feed.trial = KindTrial(self._columns, 0)
        if self._plot and not (destination.output or destination.as_json):
            destination = _Nowhere()
        status = stream_rows(feed, self._results, destination, varying=self._may_gain_terms)
        for name, level in self._unseen.items():
            tell(f"No row had {name} = {level}, so the first level was the reference.")
        if self._plot:
            plot.paths_from_frame(self._sample.frame, self._plot, self._spec.target)
        return status

    def _may_gain_terms(self) -> bool:
        kinds = self._columns.contents
        return any(
            kinds.get(name) not in (ColumnContent.NUMBER, ColumnContent.DATE)
            for name in self._columns.features
        )

    def _results(self, batches: Iterator[SourceBatch]) -> Iterator[pl.DataFrame]:
        waiting: list[pl.DataFrame] = []
        for batch in batches:
            if batch.overturns:  # the rows so far were the odd ones
                self._earlier = pl.DataFrame()
            self._refuse_disorder(batch, waiting)
            for piece in batch.frame.iter_slices(_ROWS_AT_ONCE):
                waiting.append(piece)
                # Working again on the earlier rows must not outweigh the work on the new ones.
                if batch.live or sum(map(len, waiting)) >= len(self._earlier):
                    yield self._advance(waiting)
                    waiting = []
        if waiting:
            yield self._advance(waiting)

    def _per_key(self, expression: pl.Expr) -> pl.Expr:
        return expression.over(self._spec.by) if self._spec.by else expression

    @property
    def _has_key(self) -> pl.Expr:
        return pl.all_horizontal(True, *(pl.col(key).is_not_null() for key in self._spec.by))

    def _refuse_disorder(self, batch: SourceBatch, waiting: list[pl.DataFrame]) -> None:
        if not (name := self._spec.time):
            return
        rows, time = stacked([self._earlier, *waiting, batch.frame]), pl.col(name).fill_nan(None)
        is_late = rows.select(self._per_key(time < time.cum_max()) & self._has_key).to_series()
        late = batch.places[is_late.tail(len(batch.frame)).fill_null(False).to_numpy()]
        cause = "it is earlier than the row before; rolling needs each key's rows in order of time"
        self._feed.set_aside(batch, [Fault(place, cause, name) for place in late.tolist()])

    def _advance(self, pieces: list[pl.DataFrame]) -> pl.DataFrame:
        spec, columns, known = self._spec, self._columns, len(self._earlier)
        rows = stacked([self._earlier, *pieces])
        if self._duration:
            spec.check_span("--duration", isinstance(self._duration, timedelta), rows, columns)
        try:
            path = so.rolling(
                **spec.arguments(rows, columns),
                **spec.options(columns),
                by=keys_of(rows, spec.by) or None,
                window=self._window,
                duration=self._duration,
                min_rows=self._min_rows,
                reference=self._references_in(rows),
            )
        except DataError as error:  # its row number counts within this piece
            raise DataError(error.cause, error.column) from None
        self._earlier = rows.filter(self._still_needed() & self._has_key)
        results = path.to_frame("polars", stderr=True, r2=True)[known:].to_dict()
        if not (self._window or self._duration):
            del results["nobs"]  # it would count only the rows that are still held
        names = [*columns.kept, *spec.by, *filter(None, [spec.time])]
        table = beside(rows[known:], names, columns, results)
        if self._plot:
            times = (
                beside(rows[known:], [spec.time], columns, {}).to_series() if spec.time else None
            )
            self._sample.add(rows[known:], path, known, times)
        return table

    def _references_in(self, rows: pl.DataFrame) -> dict[Any, str]:
        for name in self._reference:
            if (
                name not in self._columns.features
                or self._columns.contents[name] is ColumnContent.NUMBER
            ):
                hint = suggestion(name, self._columns.features)
                raise ValueError(f"--reference names {name!r}, which is not a category{hint}")
        found = {
            name: level
            for name, level in self._reference.items()
            if rows[name].dtype == pl.String and level in rows[name]
        }
        self._unseen = {name: level for name, level in self._unseen.items() if name not in found}
        return found

    def _still_needed(self) -> pl.Expr:
        spec, horizon = self._spec, HORIZON * (self._spec.half_life or 0.0)
        if self._window:
            return self._per_key(pl.int_range(pl.len(), 0, -1) <= self._window)
        inputs = filter(None, [*self._columns.features, spec.target, spec.weight, spec.time])
        is_number = {
            n: self._columns.contents[n] not in (ColumnContent.TEXT, ColumnContent.LABEL)
            for n in inputs
        }
        is_used = pl.all_horizontal(
            *(
                (pl.col(n).is_not_nan() if is_number[n] else pl.col(n).is_not_null())
                for n in is_number
            ),
            pl.col(spec.weight) > 0 if spec.weight else True,
        ).fill_null(False)
        used_since = self._per_key(is_used.cast(pl.Int64).cum_sum(reverse=True))
        if not spec.clock:
            return is_used & (used_since <= max(horizon + 1, self._min_rows or 0))
        time = pl.col(spec.clock[0]).fill_nan(None) / spec.clock[1]
        is_last = self._per_key(time == time.max())
        if self._duration:
            return self._per_key(time >= time.max() - to_number(self._duration, None))
        is_recent = self._per_key(time >= time.filter(is_used).max() - horizon)
        return is_last | is_used & (is_recent | (used_since <= (self._min_rows or HORIZON)))


class _Nowhere(Destination):
    """For a run that only draws."""

    def write(self, frames: Any, *, live: bool, varying: bool = False) -> None:
        for _ in frames:
            pass
