"""A fit of the latest rows only."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Any, NoReturn, Self, cast

import numpy as np

from streamols.data.description import Description
from streamols.data.draft import first_schema
from streamols.data.event_screen import Event
from streamols.data.formula.row_filter import filtered
from streamols.data.schema import Schema
from streamols.data.screen import Screened, naming_errors
from streamols.data.slab_reader import read_slabs
from streamols.data.spans import Span, window_lengths
from streamols.data.table import ColumnLike, TableLike
from streamols.errors import StateError
from streamols.kernels.columns.rows import Rows
from streamols.kernels.window.rotations import Departures
from streamols.models.runs import POSITION, WEIGHT
from streamols.models.single import SingleModel
from streamols.models.window_rows import WindowRows
from streamols.sources.objects.recognition import DataLike, is_source_to_learn
from streamols.state.saved.codec import (
    decode_ledger,
    decode_schema,
    decode_time_sizes,
    encode_ledger,
    encode_schema,
    encode_time_sizes,
    require,
)
from streamols.state.saved.envelope import Arrays, Header
from streamols.state.state import State


class Window(SingleModel[WindowRows]):
    """A fit of the latest rows: so many of them, or those within some time.

    It never subtracts, so a row that has left leaves no trace, whatever its size. Windows do not
    merge.

    Args:
        features: The columns to use. By default, those of the first rows.
        size: Keep the last so many rows that were offered, missing ones included, but not those
            that failed a filter.
        duration: Keep the rows in (t - duration, t], for the greatest time t seen. A late row
            inside that counts, and an older one is counted in `n_late`.
        **options: Those of `Accumulator`.

    Example:
        >>> window = Window(size=2)
        >>> window.update_many([1e12, 1, 2], [0, 3, 5])
        >>> window.solve().coef
        {'Intercept': 1.0, 'x0': 2.0}
    """

    kind = "window"

    def __init__(
        self,
        features: Iterable[Hashable] | None = None,
        *,
        size: int | None = None,
        duration: Span | None = None,
        **options: Any,
    ) -> None:
        if (size is None) == (duration is None):
            raise ValueError("a Window needs either size= or duration=")
        rows, _ = window_lengths(size, duration, "size")
        schema = first_schema(Description.checked(features, **options).with_duration(duration))
        self._start(WindowRows.empty(schema, rows))

    @property
    def size(self) -> int:
        """The length in rows, or 0 for a window that goes by time."""
        return self.events.held.size

    @property
    def duration(self) -> float:
        """The length in time, or 0 for a window that counts rows."""
        return self.events.held.duration

    def state(self) -> State:
        """The sums and their names as they are now. Later updates do not change them."""
        with self.lock:
            return self._flush().state

    def update_many(
        self,
        X: DataLike,
        y: TableLike | None = None,
        w: ColumnLike | float | None = None,
        *,
        t: ColumnLike | float | None = None,
    ) -> None:
        """Offer a table's rows in order. See `Accumulator.update_many`."""
        if is_source_to_learn(X, y):
            self._learn_source(X, Window.update_many, y=y, w=w, t=t)
            return
        with self.lock:
            self._prune()
            held = self._flush()
            description = self.description
            times = {}
            roles = self._roles(cast("TableLike", X), y, w, t)
            with filtered(description, roles) as passing:
                for slab in read_slabs(held.schema, passing):
                    with naming_errors(slab.schema, slab.start):
                        slab.rows.usable()
                    held = held.with_rows(slab.schema, slab.rows)
                    times[slab.start] = slab.rows.times
                for start, some_times in times.items():  # only now are all the times counted
                    held.time_sizes.blame_false_rows(some_times, description.time_span, start)
            self.events.commit(held)

    def _with_screened(self, held: WindowRows, screened: Screened) -> WindowRows:
        for schema, _, rows in screened.slabs():
            held = held.with_rows(schema, rows)
        return held

    def _with_events(self, schema: Schema, rows: Rows, *, are_safe: bool) -> WindowRows:
        held = self.events.held.with_rows(schema, rows)
        if not are_safe:
            held.time_sizes.blame_false_rows(rows.times, schema.description.time_span)
        return held

    def _read_event(self, x: object, y: object, w: object, t: object) -> Event | None:
        self._prune()
        return super()._read_event(x, y, w, t)

    def _prune(self) -> None:
        """Whenever the columns have doubled, forget levels and sparse features that have left."""
        schema = self.events.schema
        if len(schema.column_types) + len(schema.levels) >= self.events.held.columns_to_prune_at:
            self.events.commit(self._flush().pruned())

    def clear(self) -> None:
        with self.lock:
            self.events.commit(
                WindowRows.empty(self.events.schema, self.size).with_ledger(self.ledger)
            )

    def departures(self) -> Departures:
        """What a `Tracker` needs to follow the window without solving it."""
        with self.lock:
            return self._flush().departures()

    def __add__(self, other: object) -> NoReturn:
        raise StateError("windows cannot merge: each has dropped rows that the other's end needs")

    __radd__ = __add__

    def encode(self) -> tuple[Header, Arrays]:
        held = self._flush()
        header = encode_schema(held.schema) | encode_time_sizes(held.time_sizes)
        header |= encode_ledger(held.ledger)
        header["size"] = held.size
        marks = np.array([held.now, held.cutoff, held.used, held.late])
        return header, {"marks": marks, "rows": held.matrix()}

    @classmethod
    def decode(cls, header: Header, arrays: Arrays) -> Self:
        schema = decode_schema(header)
        window = cls(size=header["size"] or None, duration=schema.description.duration)
        now, cutoff, used, late = marks = arrays["marks"].tolist()
        require(all(mark < math.inf for mark in marks) and min(used, late) >= 0, "a bad clock")
        matrix = np.array(arrays["rows"], np.float64)
        require(matrix.shape[1:] == (schema.shape.inputs + 1,), "the rows do not fit the columns")
        Rows.from_matrix(matrix[:, :POSITION], weighted=True, timed=True).usable()
        codes = np.nan_to_num(matrix[:, len(schema.numbers) : WEIGHT])
        require(np.isin(codes, np.arange(len(schema.levels) + 1)).all(), "a stray level")
        require((matrix[:, POSITION] > cutoff).all(), "a row outside the window")
        held = WindowRows(
            schema,
            window.size,
            now,
            cutoff,
            used,
            late,
            time_sizes=decode_time_sizes(header),
            ledger=decode_ledger(header),
        )
        held.runs.add(matrix)
        window._start(held)
        return window
