"""A fit of the latest rows only."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Any, NoReturn, Self

import numpy as np

from ..errors import StateError
from ..inputs.batches import naming_errors, read_batch, read_tables
from ..inputs.events import Event
from ..inputs.options import Options
from ..inputs.schema import Schema
from ..inputs.spans import Span, window_lengths
from ..kernels.rotations import Departures
from ..kernels.rows import Rows
from ..solving.state import State
from .encoding import decode_schema, decode_time_sizes, encode_schema, encode_time_sizes, require
from .single import SingleModel
from .storage import Header
from .window_rows import POSITION, WEIGHT, WindowRows


class Window(SingleModel[WindowRows]):
    """The last `size` rows offered, missing ones included, or the rows within `duration`.

    It never subtracts, so a row that has left leaves no trace, whatever its size. A duration window
    is (t - duration, t] for the greatest time seen: a late row inside it counts, and an older one
    is counted in `n_late`. Other options are those of `Accumulator`. Windows do not merge.

    >>> window = Window(size=2)
    >>> window.update_many([1e12, 1, 2], [0, 3, 5])
    >>> window.solve().coef
    {'Intercept': 1.0, 'x0': 2.0}
    """

    _kind = "window"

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
        schema = Schema.start(Options.checked(features, **options).with_duration(duration))
        self._start(WindowRows.empty(schema, rows))

    @property
    def size(self) -> int:
        """The length in rows, or 0 for a window that goes by time."""
        return self._events.held.size

    @property
    def duration(self) -> float:
        """The length in time, or 0 for a window that counts rows."""
        return self._events.held.duration

    def state(self) -> State:
        """The sums and their names as they are now. Later updates do not change them."""
        with self._lock:
            return self._flush().state

    def update_many(self, X: Any, y: Any, w: Any = None, *, t: Any = None) -> None:
        """Offer a table's rows in order. See `Accumulator.update_many`."""
        with self._lock:
            self._prune()
            held = self._flush()
            times = []
            for schema, start, rows in read_batch(held.schema, *read_tables(X, y), w, t):
                with naming_errors(schema, start):
                    rows.usable()
                held = held.with_rows(schema, rows)
                times.append((start, rows.times))
            held.time_sizes.refuse_false_rows(times, self.options.time_span)
            self._events.commit(held)

    def _with_events(self, schema: Schema, rows: Rows, *, are_safe: bool) -> WindowRows:
        held = self._events.held.with_rows(schema, rows)
        if not are_safe:
            held.time_sizes.refuse_false_rows([(0, rows.times)], schema.options.time_span)
        return held

    def _read_event(self, x: Any, y: Any, w: Any, t: Any) -> Event:
        self._prune()
        return super()._read_event(x, y, w, t)

    def _prune(self) -> None:
        """Whenever the columns have doubled, forget levels and sparse features that have left."""
        schema = self._events.schema
        if len(schema.kinds) + len(schema.levels) >= self._events.held.columns_to_prune_at:
            self._events.commit(self._flush().pruned())

    def clear(self) -> None:
        with self._lock:
            self._events.commit(WindowRows.empty(self._events.schema, self.size))

    def departures(self) -> Departures:
        """What a `Tracker` needs to follow the window without solving it."""
        with self._lock:
            return self._flush().departures()

    def __add__(self, other: object) -> NoReturn:
        raise StateError("windows cannot merge: each has dropped rows that the other's end needs")

    __radd__ = __add__

    def _encode(self) -> tuple[Header, list[np.ndarray]]:
        held = self._flush()
        header = encode_schema(held.schema) | encode_time_sizes(held.time_sizes)
        header |= {"size": held.size, "duration": held.duration}
        marks = np.array([held.now, held.cutoff, held.used, held.late])
        return header, [marks, *held.runs.matrices()]

    @classmethod
    def _decode(cls, header: Header, numbers: np.ndarray) -> Self:
        window = cls(size=header["size"] or None, duration=header["duration"] or None)
        schema = decode_schema(header)
        now, cutoff, used, late = marks = numbers[:4].tolist()
        require(all(mark < math.inf for mark in marks) and min(used, late) >= 0, "a bad clock")
        matrix = np.array(numbers[4:].reshape(-1, schema.shape.inputs + 1), np.float64)
        Rows.from_matrix(matrix[:, :POSITION], weighted=True, timed=True).usable()
        codes = np.nan_to_num(matrix[:, len(schema.numbers) : WEIGHT])
        require(np.isin(codes, np.arange(len(schema.levels) + 1)).all(), "a stray level")
        require((matrix[:, POSITION] > cutoff).all(), "a row outside the window")
        sizes = decode_time_sizes(header)
        held = WindowRows(schema, window.size, now, cutoff, used, late, time_sizes=sizes)
        held.runs.add(matrix)
        window._start(held)
        return window
