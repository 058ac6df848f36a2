"""What a window holds: its rows, and how far it has moved."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streamols.data.layouts import narrowed, widened
from streamols.data.schema import Schema
from streamols.data.screen import named
from streamols.data.time_sizes import TimeSizes
from streamols.kernels.columns.rows import OutOfRange, Rows
from streamols.kernels.gram.clocks import cutoffs
from streamols.kernels.gram.parallel import Overflow
from streamols.kernels.window.rotations import Departures
from streamols.models.runs import POSITION, TIME, WEIGHT, Runs
from streamols.state.ledger import NOTHING_READ, Ledger
from streamols.state.state import State

_DEPARTURES_AT_ONCE = 512
_LARGEST_IF_ROBUST = 1e49


@dataclass(frozen=True)
class WindowRows:
    """The last `size` rows or, where that is 0, those within the options' duration.

    A row's position is its time, or its number among the rows offered. `now` is the greatest
    position so far, and rows at or before `cutoff` have left. `used` is the clock of a half-life
    that is counted in rows.
    """

    schema: Schema
    size: int
    now: float
    cutoff: float = -math.inf
    used: float = 0.0
    late: float = 0.0
    runs: Runs = field(default_factory=Runs)
    time_sizes: TimeSizes = field(default_factory=TimeSizes)
    ledger: Ledger = NOTHING_READ
    columns_to_prune_at: int = 16

    @classmethod
    def empty(cls, schema: Schema, size: int) -> WindowRows:
        return cls(schema, size, now=0.0 if size else -math.inf)

    @property
    def duration(self) -> float:
        return self.schema.description.duration or 0.0

    def with_schema(self, schema: Schema) -> WindowRows:
        return replace(self, schema=schema)

    def with_ledger(self, ledger: Ledger) -> WindowRows:
        return replace(self, ledger=ledger)

    def with_rows(self, schema: Schema, rows: Rows) -> WindowRows:
        _refuse_overflow(schema, rows)
        runs = self.runs.copy()
        if schema is not self.schema:
            runs.rearrange(lambda matrix: widened(schema, matrix, self.schema))
        moved = replace(self, schema=schema, runs=runs)
        if not rows.count:
            return moved
        matrix = rows.matrix(spare=1)
        if schema.description.half_life and not schema.timed:
            matrix[:, TIME] = self.used + np.cumsum(rows.usable() > 0.0)
            moved = replace(moved, used=float(matrix[-1, TIME]))
        elif schema.timed:
            moved = replace(moved, time_sizes=self.time_sizes + TimeSizes.of(rows.times))
        moved = moved._placed_by_count(matrix) if self.size else moved._placed_by_time(matrix, rows)
        runs.add(matrix[matrix[:, POSITION] > moved.cutoff])
        runs.expire(moved.cutoff)
        return moved

    def _placed_by_count(self, matrix: np.ndarray) -> WindowRows:
        matrix[:, POSITION] = self.now + np.arange(1.0, len(matrix) + 1)
        now = self.now + len(matrix)
        return replace(self, now=now, cutoff=now - self.size)

    def _placed_by_time(self, matrix: np.ndarray, rows: Rows) -> WindowRows:
        """A row with no time is missing, and stays as long as the row before it."""
        times = matrix[:, TIME].copy()
        limits = np.empty(len(times))
        now = cutoffs(limits, times, self.now, self.duration)
        latest_so_far = np.fmax(np.fmax.accumulate(times), self.now)
        positions = np.where(np.isnan(times), latest_so_far, times)
        positions[positions == -np.inf] = now
        matrix[:, POSITION] = positions
        late = self.late
        is_late = times <= limits
        if is_late.any():
            late += np.count_nonzero(is_late & (rows.usable() > 0.0))
        return replace(self, now=now, cutoff=float(limits[-1]), late=late)

    def matrix(self) -> np.ndarray:
        """The rows that are in the window."""
        return self._stacked(self.runs.matrices())

    def _stacked(self, matrices: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.empty((0, self.schema.shape.inputs + 1)), *matrices])

    def pruned(self) -> WindowRows:
        """Without the levels and sparse features that have left."""
        schema, matrix = narrowed(self.schema, self.matrix())
        runs = Runs()
        runs.add(matrix)
        columns = len(schema.column_types) + len(schema.levels)
        halfway_to_limit = (columns + schema.description.most_columns) // 2 + 1
        next_time = min(max(2 * columns, 16), halfway_to_limit)
        return replace(self, schema=schema, runs=runs, columns_to_prune_at=next_time)

    @cached_property
    def state(self) -> State:
        state = self.runs.state(self.schema)
        return State(
            state.schema,
            state.sums.with_late_rows(self.late),
            is_window=True,
            time_sizes=self.time_sizes,
            ledger=self.ledger,
            window_end=-math.inf if self.size else self.now,
        )

    def departures(self) -> Departures:
        parts, unlisted = self.runs.oldest(_DEPARTURES_AT_ONCE)
        matrix = self._stacked(parts)
        matrix[np.isnan(matrix[:, TIME]), WEIGHT] = 0.0  # a row with no time was never used
        places = {name: at for at, name in enumerate(self.schema.inputs)}
        slots = [places[name] for name in [*self.schema.targets, *self.schema.features]]
        rows = matrix[np.argsort(matrix[:, POSITION])].take([WEIGHT, POSITION, *slots], 1)
        return Departures(rows, self.size, self.duration, self.now, unlisted)


def _refuse_overflow(schema: Schema, rows: Rows) -> None:
    """Rows are summed only when solving, too late to refuse one whose products overflow."""
    if not schema.description.robust:
        return
    try:
        replace(rows, times=None).usable(_LARGEST_IF_ROBUST)
    except OutOfRange as error:
        column = error.column + 1 if error.column < len(schema.numbers) else 0
        raise named(Overflow(column), schema) from None
