"""A fit of the latest rows only."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, NoReturn, Self

import numpy as np

from ..errors import StateError
from ..inputs.batches import named, naming_errors, read_batch, read_tables
from ..inputs.layouts import narrowed, widened
from ..inputs.options import Options, Span, window_lengths
from ..inputs.schema import Schema
from ..kernels.adding import Overflow
from ..kernels.clocks import cutoffs
from ..kernels.rotations import Departures
from ..kernels.rows import OutOfRange, Rows
from ..kernels.tally import LATE
from ..solving.state import State
from .encoding import decode_schema, encode_schema, require
from .runs import Runs
from .single import SingleModel
from .storage import Header

_DEPARTURES_AT_ONCE = 512
_WEIGHT, _TIME, _POSITION = -3, -2, -1  # the last columns of the rows that are held


class Window(SingleModel):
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
        self.size, self.duration = window_lengths(size, duration, "size")
        checked = Options.checked(features, **options)
        self._begin(Schema.start(replace(checked, needs_time=True) if self.duration else checked))

    def _begin(self, schema: Schema) -> None:
        self._start(schema)
        self._schema, self._runs = schema, Runs()
        self._now = -math.inf if self.duration else 0.0  # the greatest time, or the rows offered
        self._cutoff, self._used, self._late = -math.inf, 0.0, 0.0
        self._state: State | None = None
        self._prune_at = 16

    def update_many(self, X: Any, y: Any, w: Any = None, *, t: Any = None) -> None:
        """Offer a table's rows in order. See `Accumulator.update_many`."""
        with self._lock:
            self._flush()
            self._prune()
            batch = list(read_batch(self._schema, *read_tables(X, y), w, t))
            for schema, start, rows in batch:
                with naming_errors(schema, start):
                    rows.usable()
                    self._check_size(schema, rows)
            for schema, _, rows in batch:
                self._add_events(schema, rows)
            self._events.clear(self._schema)

    def _add_events(self, schema: Schema, rows: Rows) -> None:
        self._check_size(schema, rows)
        if schema is not self._schema:
            self._runs.rearrange(lambda matrix: widened(schema, matrix, self._schema))
        self._schema, self._state = schema, None
        if not rows.count:
            return
        matrix = rows.matrix(spare=1)
        times, positions = matrix[:, _TIME], matrix[:, _POSITION]
        if schema.options.half_life and not schema.timed:
            times[:] = self._used + np.cumsum(rows.usable() > 0.0)
            self._used = float(times[-1])
        if self.duration:
            self._place_by_time(times.copy(), positions, rows)
        else:
            positions[:] = self._now + np.arange(1.0, rows.count + 1)
            self._now += rows.count
            self._cutoff = self._now - self.size
        self._runs.add(matrix[positions > self._cutoff])
        self._runs.expire(self._cutoff)

    def _check_size(self, schema: Schema, rows: Rows) -> None:
        """Rows are summed only when solving, too late to refuse one whose products overflow."""
        if schema.options.robust:
            try:
                replace(rows, times=None).usable(1e49)
            except OutOfRange as error:
                raise named(
                    Overflow((error.column + 1) * (error.column < len(schema.numbers))), schema
                ) from None

    def _add_carefully(self, x: Any, y: Any, w: Any, t: Any, key: Hashable = None) -> None:
        self._prune()
        super()._add_carefully(x, y, w, t)

    def _prune(self) -> None:
        """Whenever the columns have doubled, forget levels and sparse features that have left."""
        if len(self._events.schema.kinds) + len(self._events.schema.levels) < self._prune_at:
            return
        self._flush()
        matrix = np.concatenate(
            [np.empty((0, self._schema.shape.inputs + 1)), *self._runs.matrices()]
        )
        self._schema, matrix = narrowed(self._schema, matrix)
        self._runs, self._state = Runs(), None
        self._runs.add(matrix)
        self._events.clear(self._schema)
        size = len(self._schema.kinds) + len(self._schema.levels)
        self._prune_at = min(max(2 * size, 16), (size + self.options.most_columns) // 2 + 1)

    def _place_by_time(self, times: np.ndarray, positions: np.ndarray, rows: Rows) -> None:
        """A row with no time is missing, and stays as long as the row before it."""
        limits, before = np.empty(len(times)), self._now
        self._now, self._cutoff = cutoffs(limits, times, before, self.duration), float(limits[-1])
        positions[:] = np.where(np.isnan(times), np.fmax(np.fmax.accumulate(times), before), times)
        positions[positions == -np.inf] = self._now
        if (late := times <= limits).any():
            self._late += np.count_nonzero(late & (rows.usable() > 0.0))

    def _current(self) -> State:
        if self._state is None:
            state = self._runs.state(self._schema)
            tally = state.sums.tally.copy()
            tally[0, LATE] = self._late
            self._state = State(state.schema, replace(state.sums, tally=tally), is_window=True)
        return self._state

    def departures(self) -> Departures:
        """What a `Tracker` needs to follow the window without solving it."""
        with self._lock:
            self._flush()
            schema, (parts, unlisted) = self._schema, self._runs.oldest(_DEPARTURES_AT_ONCE)
            matrix = np.concatenate([np.empty((0, schema.shape.inputs + 1)), *parts])
            matrix[np.isnan(matrix[:, _TIME]), _WEIGHT] = 0.0  # a row with no time was never used
            places = {name: at for at, name in enumerate(schema.inputs)}
            slots = [places[name] for name in [*schema.targets, *schema.features]]
            rows = matrix[np.argsort(matrix[:, _POSITION])].take([_WEIGHT, _POSITION, *slots], 1)
            return Departures(rows, self.size, self.duration, self._now, unlisted)

    def __add__(self, other: object) -> NoReturn:
        raise StateError("windows cannot merge: each has dropped rows that the other's end needs")

    __radd__ = __add__

    def _encode(self) -> tuple[Header, list[np.ndarray]]:
        header = encode_schema(self._schema) | {"size": self.size, "duration": self.duration}
        marks = np.array([self._now, self._cutoff, self._used, self._late])
        return header, [marks, *self._runs.matrices()]

    @classmethod
    def _decode(cls, header: Header, numbers: np.ndarray) -> Self:
        window = cls(size=header["size"] or None, duration=header["duration"] or None)
        window._begin(schema := decode_schema(header))
        window._now, window._cutoff, window._used, window._late = marks = numbers[:4].tolist()
        require(all(mark < math.inf for mark in marks) and min(marks[2:]) >= 0, "a bad clock")
        matrix = np.array(numbers[4:].reshape(-1, schema.shape.inputs + 1), np.float64)
        Rows.from_matrix(matrix[:, :_POSITION], weighted=True, timed=True).usable()
        codes = np.nan_to_num(matrix[:, len(schema.numbers) : _WEIGHT])
        require(np.isin(codes, np.arange(len(schema.levels) + 1)).all(), "a stray level")
        require((matrix[:, _POSITION] > window._cutoff).all(), "a row outside the window")
        window._runs.add(matrix)
        return window
