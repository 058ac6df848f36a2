"""Sums with their names: the value that every model holds, merges and solves."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

import numpy as np

from streamols.data.draft import union
from streamols.data.layouts import places_in
from streamols.data.schema import Schema
from streamols.data.screen import named
from streamols.data.slab_reader import Slab
from streamols.data.time_sizes import TimeSizes
from streamols.errors import DataError, StateError
from streamols.kernels.columns.rows import OutOfRange, Rows
from streamols.kernels.gram.parallel import Overflow
from streamols.kernels.limits import SMALLEST_SUM
from streamols.state.ledger import NOTHING_READ, Ledger
from streamols.state.room import room_for
from streamols.state.sums import Slots, Sums

_SMALLEST_SQUARES = SMALLEST_SUM * 1e10
_TOO_TINY = "its values are too tiny to square; rescale it"


def check_not_tiny(schema: Schema, matrix: np.ndarray) -> None:
    """Refuse rows, in the order of `schema.inputs`, where a column vanishes when squared."""
    smallest = _SMALLEST_SQUARES**0.5
    clear = (np.abs(matrix[:: len(matrix) // 64 + 1]) >= smallest).any(axis=0)
    for at in np.flatnonzero(~clear[: len(schema.numbers)]):
        if 0.0 < np.fmax.reduce(np.abs(matrix[:, at]), initial=0.0) < smallest:
            raise DataError(_TOO_TINY, schema.input_labels[at])


def _room_for_slots(schema: Schema, slots: int) -> AbstractContextManager[None]:
    if slots < 2:  # the limit on columns keeps one fit small enough
        return nullcontext()
    size = 8 * slots * State.empty(schema, 0).sums.floats_per_slot
    return room_for(schema, size, f"{slots:,} groups")


@dataclass(frozen=True)
class State:
    """`window_end` is the greatest time that a window has seen, used or not."""

    schema: Schema
    sums: Sums
    is_window: bool = False
    time_sizes: TimeSizes = field(default_factory=TimeSizes)
    window_end: float = -np.inf
    ledger: Ledger = NOTHING_READ

    @classmethod
    def empty(cls, schema: Schema, slots: int = 1) -> State:
        options = schema.description
        with _room_for_slots(schema, slots):
            return cls(schema, Sums.empty(schema.shape, options.half_life, options.robust, slots))

    @property
    def latest_time(self) -> float:
        """The time that rows age from; minus infinity before the first."""
        return max(float(self.sums.clock.max(initial=-np.inf)), self.window_end)

    def with_schema(self, schema: Schema) -> State:
        return replace(self, schema=schema)

    def with_ledger(self, ledger: Ledger) -> State:
        return replace(self, ledger=ledger)

    def slots(self, which: Slots) -> State:
        return replace(self, sums=self.sums.take(which))

    def sums_under(self, schema: Schema, *, copy: bool) -> Sums:
        """The sums laid out for a schema that contains this one."""
        mine = self.schema
        is_laid_out = schema is mine or (
            schema.inputs == mine.inputs
            and schema.levels == mine.levels
            and schema.shape == mine.shape
        )
        if is_laid_out and not copy:
            return self.sums
        with _room_for_slots(schema, len(self.sums)):
            if is_laid_out:
                return self.sums.copy()
            if not self.sums.tally.any():
                return State.empty(schema, len(self.sums)).sums
            in_use = self.sums.take(slice(len(self.sums)))
            return in_use.rearranged(schema.shape, *places_in(mine, schema))

    def with_slabs(self, slabs: Iterable[Slab]) -> State:
        state = self
        for schema, start, rows in slabs:
            state = state.with_rows(schema, rows, start)
        return state

    def with_rows(
        self, schema: Schema, rows: Rows, start: int = 0, edges: np.ndarray | None = None
    ) -> State:
        sums = self.sums_under(schema, copy=True)
        try:
            sums.add(rows, schema.description.frequency, edges)
        except (OutOfRange, Overflow) as error:
            raise named(error, schema, start) from None
        sizes = self.time_sizes
        if schema.description.half_life:
            sizes += TimeSizes.of(rows.times)
        return State(schema, sums, time_sizes=sizes, ledger=self.ledger)

    def merged(self, other: State, sign: float = 1.0) -> State:
        combine = self.ledger.merged if sign > 0 else self.ledger.without
        ledger = combine(other.ledger)
        schema = self.schema if other.schema is self.schema else union(self.schema, other.schema)
        sums = self.sums_under(schema, copy=True)
        try:
            sums.merge(other.sums_under(schema, copy=False), sign)
        except Overflow as error:
            raise named(error, schema) from None
        return State(schema, sums, time_sizes=self.time_sizes + other.time_sizes, ledger=ledger)

    def check_clock(self) -> None:
        if self.time_sizes.counts:
            self.time_sizes.refuse_false_clock(self.latest_time, self.schema.description.time_span)

    def check_order_free(self, other: State) -> None:
        """Refuse to merge two histories whose decay is counted in rows."""
        untimed = self.schema.timed is False and other.schema.timed is False
        if untimed and self.schema.description.half_life:
            raise StateError(
                "a half-life counted in rows depends on their order, so these states cannot "
                "merge; pass t= to decay by time"
            )

    def too_tiny(self) -> np.ndarray:
        """By slot and column, whether its values are nonzero yet vanish when squared."""
        sums = self.sums
        squares = sums.diagonal
        if sums.half_life:  # a column may simply have faded away, and is then aliased
            return np.zeros(squares.shape, bool)
        smallest = _SMALLEST_SQUARES
        if sums.robust:  # the squares are squared again
            smallest **= 0.5
        tiny = squares < smallest
        if np.count_nonzero(tiny):
            origin = sums.origin
            tiny &= (sums.filled > 0.0) & (squares[:, :1] * origin * origin < smallest)
        return tiny

    def check_scale(self) -> None:
        """Refuse to solve sums in which a column is `too_tiny`."""
        tiny = self.too_tiny()
        if np.count_nonzero(tiny):  # several times quicker than `any` on a small array
            column = self.schema.column_labels[int(np.argmax(tiny.any(axis=0)))]
            raise DataError(_TOO_TINY, column)
