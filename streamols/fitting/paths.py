"""The fit after every row of some sources.

`rolling` is called on each batch, behind the earlier rows that its windows still reach.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import polars as pl

from streamols.data.description import Description
from streamols.data.draft import first_schema
from streamols.data.faults import Fault, NoteEach
from streamols.data.formula.factors import FactorKind
from streamols.data.formula.row_filter import passing_rows
from streamols.data.roles import Roles
from streamols.data.screen import screen
from streamols.errors import DataError, suggestion
from streamols.fitting.row_results import RowResults
from streamols.models.rolling import path_of
from streamols.results.path import Path
from streamols.sources.bad_rows import naming_the_source, set_aside
from streamols.sources.batch import SourceBatch
from streamols.sources.feed import any_is_live
from streamols.sources.selection import ColumnContent
from streamols.sources.settings import Settings
from streamols.sources.source import Notify, Source
from streamols.sources.source_columns import (
    as_text,
    check_roles,
    columns_to_read,
    raw_rows,
    stacked,
    with_input_columns,
    with_patterns_settled,
)
from streamols.sources.time_units import TimeUnitCheck
from streamols.sources.trial import KindTrial

HORIZON = 128  # half-lives; a row older than this weighs under 1e-38
_ROWS_AT_ONCE = 100_000
_OUT_OF_ORDER = "it is earlier than the row before; rolling needs each key's rows in order of time"


class PathObserver(Protocol):
    def __call__(self, path: Path, rows: pl.DataFrame, times: pl.Series | None) -> None:
        """Take a piece of the path. Only its end is new, and belongs to these rows and times."""


class RollingFits(RowResults):
    """For each row, the fit after it and its forecast from earlier rows.

    Args:
        description: As for `open_fit_run`, and it may have a duration.
        settings, notify: As for `open_fit_run`.
        window, min_rows: As for `streamols.rolling`.
        keep: More columns, or patterns, to copy to the results.
        on_path: Takes each piece of the path, say to draw it.

    Attributes:
        unseen_references: The reference levels that no row has had so far.
    """

    def __init__(
        self,
        description: Description,
        settings: Settings,
        notify: Notify,
        *,
        window: int | None = None,
        min_rows: int | None = None,
        keep: Sequence[str] = (),
        on_path: PathObserver | None = None,
    ) -> None:
        spell = settings.spell
        check_roles(description)
        if window and description.duration:
            raise ValueError(f"pass {spell('window')} or {spell('duration')}, not both")
        if not (window or description.duration or description.half_life):
            raise ValueError(f"pass {spell('window')}, {spell('duration')} or {spell('half_life')}")
        super().__init__(columns_to_read(description, keep), settings, notify)
        self._description = description
        self._spell = spell
        self._window = window
        self._min_rows = min_rows
        self._on_path = on_path
        self._keys = as_text(description.keys)
        self._time = None if description.time is None else str(description.time)
        self._weight = self._columns.weight
        self._time_check = TimeUnitCheck(description, self._columns, spell)
        self._history = pl.DataFrame()  # rows that have their results, but that windows still reach
        self._waiting: list[pl.DataFrame] = []
        self.unseen_references = dict(description.method.reference)

    @property
    def may_gain_columns(self) -> bool:
        """A new level brings a new term."""
        formula = self._description.formula
        if formula and any(factor.kind is FactorKind.CODES for factor in formula.factors.values()):
            return True
        contents = {self._columns.contents.get(name) for name in self._columns.features}
        return not contents <= {ColumnContent.NUMBER, ColumnContent.DATE}

    def _trial(self, sources: Sequence[Source]) -> KindTrial | None:
        return KindTrial(self._columns, 0) if any_is_live(sources) else None

    def _screen(self, batch: SourceBatch) -> None:
        if batch.overturns:  # the rows so far were the odd ones
            self._history = pl.DataFrame()
        if not len(batch.frame):
            return
        self._time_check.check(batch)
        description = with_patterns_settled(self._description, self._columns)
        with naming_the_source(batch):
            roles = self._roles(batch.frame, description)
            set_aside(batch, screen(first_schema(description), roles, live=batch.live).faults)
            if description.where is not None:
                self._leave_out_failing_rows(batch, description)
        if self._time is not None:
            set_aside(batch, self._out_of_order(batch.frame, self._time))

    def _roles(self, rows: pl.DataFrame, description: Description) -> Roles:
        return Roles.of_raw_rows(description, raw_rows(rows, description, self._columns))

    def _leave_out_failing_rows(self, batch: SourceBatch, description: Description) -> None:
        passing = passing_rows(description, self._roles(batch.frame, description), NoteEach())
        if passing is not None:
            self._n_filtered_out += len(batch.frame) - len(passing)
            batch.frame = batch.frame[passing]
            batch.places = batch.places[passing]

    def _out_of_order(self, new_rows: pl.DataFrame, name: str) -> list[Fault]:
        rows = stacked([self._history, *self._waiting, new_rows])
        time = pl.col(name).fill_nan(None)
        is_late = rows.select(self._per_key(time < time.cum_max()) & self._has_key).to_series()
        return [Fault(row, _OUT_OF_ORDER, name) for row in is_late.tail(len(new_rows)).arg_true()]

    def _tables(self, batches: Iterator[SourceBatch]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            for piece in batch.frame.iter_slices(_ROWS_AT_ONCE):
                self._waiting.append(piece)
                # Working again on the history must not outweigh the work on the new rows.
                if batch.live or sum(map(len, self._waiting)) >= len(self._history):
                    yield self._results_of_waiting_rows()
        if self._waiting:
            yield self._results_of_waiting_rows()

    def _results_of_waiting_rows(self) -> pl.DataFrame:
        n_old = len(self._history)
        rows = stacked([self._history, *self._waiting])
        path = self._path_of(rows)
        self._history = rows.filter(self._is_still_needed() & self._has_key)
        self._waiting = []

        new_rows = rows[n_old:]
        results = path.to_frame("polars", stderr=True, r2=True)[n_old:].to_dict()
        if not (self._window or self._description.duration):
            del results["nobs"]  # it would count only the rows that are still held
        if self._on_path is not None:
            times = None
            if self._time is not None:
                times = with_input_columns({}, new_rows, [self._time], self._columns).to_series()
            self._on_path(path, new_rows, times)
        inputs = as_text([*self._columns.kept, *self._keys, self._time])
        return with_input_columns(results, new_rows, inputs, self._columns)

    def _path_of(self, rows: pl.DataFrame) -> Path:
        settled = with_patterns_settled(self._description, self._columns)
        description = replace(settled, where=None)  # These rows have passed it.
        roles = self._roles(rows, description)
        lengths = (self._window or 0, description.duration or 0.0)
        try:
            return path_of(description, roles, lengths, self._min_rows, self._references_in(rows))
        except DataError as error:  # its row number would count from the start of the history
            raise DataError(error.cause, error.column) from None

    def _references_in(self, rows: pl.DataFrame) -> dict[Hashable, object]:
        """The reference levels that these rows have."""
        features = self._columns.features
        found: dict[Hashable, object] = {}
        for column, level in self._description.method.reference.items():
            name = str(column)
            if name not in features or self._columns.contents[name] is ColumnContent.NUMBER:
                cause = f"names {name!r}, which is not a category{suggestion(name, features)}"
                raise ValueError(f"{self._spell('reference')} {cause}")
            if rows[name].dtype == pl.String and level in rows[name]:
                found[name] = level
                self.unseen_references.pop(column, None)
        return found

    def _per_key(self, expression: pl.Expr) -> pl.Expr:
        return expression.over(self._keys) if self._keys else expression

    @property
    def _has_key(self) -> pl.Expr:
        return pl.all_horizontal(True, *(pl.col(key).is_not_null() for key in self._keys))

    @property
    def _is_used(self) -> pl.Expr:
        """Whether a row has every value, and a weight above 0."""
        settled = with_patterns_settled(self._description, self._columns)
        names = replace(settled, where=None, keys=()).columns
        conditions = []
        for name in as_text(names):
            if self._columns.contents[name] in (ColumnContent.TEXT, ColumnContent.LABEL):
                conditions.append(pl.col(name).is_not_null())
            else:
                conditions.append(pl.col(name).is_not_nan())
        if self._weight:
            conditions.append(pl.col(self._weight) > 0)
        return pl.all_horizontal(conditions).fill_null(False)

    def _is_still_needed(self) -> pl.Expr:
        """Whether a row can affect the results of later ones."""
        if self._window:
            return self._per_key(pl.int_range(pl.len(), 0, -1) <= self._window)
        description = self._description
        horizon = HORIZON * (description.half_life or 0.0)
        is_used = self._is_used
        used_since = self._per_key(is_used.cast(pl.Int64).cum_sum(reverse=True))
        if self._time is None:
            return is_used & (used_since <= max(horizon + 1, self._min_rows or 0))

        time = pl.col(self._time).fill_nan(None) / description.ticks_per_second
        if description.duration:
            return self._per_key(time >= time.max() - description.duration)
        is_latest = self._per_key(time == time.max())
        is_recent = self._per_key(time >= time.filter(is_used).max() - horizon)
        is_among_last_used = used_since <= (self._min_rows or HORIZON)
        return is_latest | (is_used & (is_recent | is_among_last_used))
