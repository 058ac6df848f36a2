"""Single events, checked at once and buffered, since a kernel call costs more than a row does.

A buffered row is the weight, the time, the targets, and the features in order of arrival, so the
rows stay valid when the schema grows. Absent slots are 0.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from streamols.data.draft import Draft, Settled
from streamols.data.event_screen import Event, screen_event
from streamols.data.formula.evaluator import calculation_to_learn
from streamols.data.formula.programs import EventCalculation
from streamols.data.roles import Roles, column_names
from streamols.data.row_parts import IN_ROW, RowSplitter
from streamols.data.schema import NUMERIC, TIME, WEIGHT, ColumnType, Schema
from streamols.data.spans import LAST_SECOND, Unit, check_datetimes_suit
from streamols.data.time_sizes import LEAST_CALENDAR_TIME
from streamols.data.values import checked_number, is_time
from streamols.errors import DataError
from streamols.kernels.columns.rows import Rows, columns_of
from streamols.kernels.pyobjects.fields import EventField, FieldReader, event_reader

FIRST_SLOT = 2
CAPACITY = 4096
_TINY = 1e-60


def feature_fields(draft: Draft) -> list[EventField]:
    """How a kernel is to read each feature, with the draft's rules for all but plain numbers."""
    schema = draft.schema
    convert = draft.cell
    absent = 0.0 if schema.description.sparse else math.nan
    return [
        EventField(f, convert, absent, schema.column_types[f] in NUMERIC) for f in schema.features
    ]


def _number(name: Hashable, value: Any) -> float:
    return checked_number(value, name)


def _own_time(name: Hashable, value: Any) -> float:
    """A time for a model whose span is a bare number."""
    if is_time(value):
        check_datetimes_suit([Unit.OWN], name)
    return checked_number(value, name)


def _slots(schema: Schema) -> dict[Hashable, int]:
    names = [*schema.targets, *schema.features]
    return {name: at for at, name in enumerate(names, FIRST_SLOT)}


class _PlainReader:
    """Reads the events of a model with no formula. `given` are the weight, time and targets."""

    def __init__(self, draft: Draft, given: list[EventField]) -> None:
        self._fields = FieldReader(given + feature_fields(draft))
        self._first_feature = len(given)
        self._ignores_strays = draft.description.features is not None

    def bind(self, matrix: np.ndarray, limit: float) -> Callable[..., bool]:
        """A function of (row, x, y, w, t). See `event_reader`."""
        fields = self._fields.table
        read = event_reader.bind(matrix=matrix, fields=fields, first_feature=self._first_feature)
        return partial(read, matrix, fields, self._first_feature, self._ignores_strays, limit)


class HasSchema(Protocol):
    @property
    def schema(self) -> Schema: ...


Held = TypeVar("Held", bound=HasSchema)


class Events(Generic[Held]):
    """All that a model knows: what it has `held` so far, and the rows that wait to join that.

    Each change takes effect in one statement that only assigns attributes. CPython handles a signal
    at a call or a loop, so never inside such a statement, and an interrupt finds the rows either
    waiting or held, never both or neither.
    """

    # Set once there is a row, and until then unused: the quick path has no room.
    _slots: dict[Hashable, int]
    _read: Callable[..., bool]
    _reader: _PlainReader | EventCalculation
    _all_numbers: bool

    def __init__(self, held: Held) -> None:
        self.held = held
        self.schema = held.schema  # covers the waiting rows too
        self.count = 0
        self.buffer = np.empty((0, FIRST_SLOT))
        self.keys: list[Hashable] = []  # of each row, where rows are grouped
        self.epoch = 0  # changes when the rows are cleared or the schema grows
        self.lock = threading.RLock()  # the model's own
        self._timed = False
        self._splitter = RowSplitter(held.schema.description)
        self._splits = self._splitter.is_needed
        self._targets_in_row = False
        self._safe_size = held.schema.description.safe_size
        forgets = held.schema.description.time_span < math.inf
        self._safe_time = LEAST_CALENDAR_TIME if forgets else math.inf
        self._earliest_safe_time = -math.inf
        self._adopted: Schema | None = None
        self.disarm()

    def disarm(self) -> None:
        """Send the next event down the careful path."""
        self._room, self._simple_room = 0, 0

    def add_plain(self, x: Any, y: Any, w: Any, t: Any) -> bool:
        """The quick path, for an event with nothing new in it. Says whether it took the event."""
        if t is not None or type(x) is not dict:
            with self.lock:
                return self.add_plain_while_locked(x, y, w, t)
        # The commonest case is spelt out, since `with` alone costs an eighth of an event. The lock
        # is taken inside the `try`, because a signal is handled as soon as that call returns.
        lock = self.lock
        try:
            lock.acquire()
            count = self.count
            if count >= self._simple_room:
                return self.add_plain_while_locked(x, y, w, t)
            if not self._read(count, x, y, w, 0.0):
                return False
            self.count = count + 1
            return True
        except DataError:
            return False
        finally:
            lock.release()

    def add_plain_while_locked(self, x: Any, y: Any, w: Any, t: Any) -> bool:
        count = self.count
        if count >= self._room:
            return False
        try:
            if self._splits:
                if (parts := self._splitter.split(x, y, w, t)) is None:
                    return True
                x, y, w, t = parts
            is_timed = t is not None
            if is_timed is not self._timed or (y is IN_ROW) is not self._targets_in_row:
                return False
            if type(x) is np.ndarray and x.ndim == 1 and x.dtype == float:
                x = x.tolist()
            if not self._read(count, x, y, w, t if is_timed else 0.0):
                return False
        except DataError:  # which the careful path will raise again, if it is one
            return False
        if is_timed and not (
            self._earliest_safe_time <= self.buffer.item(count, 1) <= self._safe_time
        ):
            return False
        self.count = count + 1
        return True

    def screen(self, x: Any, y: Any, w: Any, t: Any) -> Event | None:
        """The careful path's reading of a row, or None if it fails the filter."""
        if self._splitter.description is not self.schema.description:
            self._splitter = RowSplitter(self.schema.description)
        parts = self._splitter.split(x, y, w, t)
        if parts is None:
            return None
        has_names = parts.y is not y or parts.w is not w or parts.t is not t
        self._splits = self._splitter.is_needed or has_names
        return screen_event(self.schema, *parts)

    def add_small_batch(self, roles: Roles) -> bool:
        """The quick path for a few complete, unweighted rows of the same numbers as ever."""
        schema = self.schema
        X = roles.features
        y = roles.targets
        if y is None or roles.weights or roles.times or schema.description.formula:
            return False
        start = self.count
        stop = start + X.length
        if X.matrix is None or y.matrix is None or not start < stop <= CAPACITY:
            return False
        if schema is not self._adopted or stop > len(self.buffer):
            self._make_room(schema, stop)
        if not self._all_numbers or schema.timed or (start and self._timed):
            return False
        if column_names(schema, X) != schema.features or y.names or y.width != 1:
            return False
        end = FIRST_SLOT + 1 + X.width
        rows = self.buffer[start:stop]
        rows[:, :FIRST_SLOT] = (1.0, 0.0)
        rows[:, FIRST_SLOT : FIRST_SLOT + 1] = y.matrix
        rows[:, FIRST_SLOT + 1 : end] = X.matrix
        rows[:, end:] = 0.0
        sizes = np.abs(rows[:, FIRST_SLOT:end])
        if not sizes.max() < self._safe_size:  # which also catches NaN
            return False
        if sizes[0].min() < _TINY and sizes.max(axis=0).min() < _TINY:
            return False  # a column may be too tiny to square, which this call must refuse
        self.disarm()
        self.count, self._timed = stop, False
        return True

    def is_safe(self, event: Event) -> bool:
        """Whether the event may wait, since adding it to the sums cannot fail."""
        sizes = [event.weight, *map(abs, event.cells.values())]
        is_large = any(size >= self._safe_size for size in sizes)
        if is_large or event.time is None:
            return not is_large
        is_early = LEAST_CALENDAR_TIME <= event.time < self._earliest_safe_time
        return not (is_early or event.time > self._safe_time)

    def trust_time(self, time: float) -> None:
        """The model has accepted this time, so later ones of about its size may wait."""
        safe = max(self._safe_time, 4 * time)
        if Unit.SECONDS in self.schema.description.time_units:
            safe = min(safe, LAST_SECOND)
        self._safe_time = safe
        if time >= LEAST_CALENDAR_TIME and safe < math.inf:
            self._earliest_safe_time = time / 4

    def has_room_for(self, event: Event) -> bool:
        """Whether an event fits beside those waiting. If not, they must be taken first."""
        is_timed = event.time is not None
        return not self.count or (self.count < CAPACITY and is_timed is self._timed)

    def expect_key(self, key: Hashable) -> None:
        """Set the key of the next row, before that row is added."""
        self.keys[self.count :] = [key]

    def append(self, event: Event) -> None:
        schema = event.schema
        self.disarm()
        if event.has_targets_in_row is not self._targets_in_row:
            self._adopted = None
            self._targets_in_row = event.has_targets_in_row
        if schema is not self._adopted or self.count == len(self.buffer):
            self._make_room(schema, self.count + 1)
        row = self.buffer[self.count]
        row[:] = 0.0
        row[0] = event.weight
        row[1] = 0.0 if event.time is None else event.time
        for name, value in event.cells.items():
            row[self._slots[name]] = value
        self._timed = event.time is not None
        self._read = self._reader.bind(self.buffer, self._safe_size)
        epoch = self.epoch + (schema is not self.schema)
        self.schema, self.count, self.epoch = schema, self.count + 1, epoch
        self._room = len(self.buffer)
        if not (self._timed or self._splits or self._targets_in_row):
            self._simple_room = self._room

    def _make_room(self, schema: Schema, rows: int) -> None:
        """Lay the buffer out for `schema`. The waiting rows keep their slots."""
        self.disarm()
        self._adopted = None
        self._slots = _slots(schema)
        old = self.buffer
        length = min(4 * rows, CAPACITY) if rows > len(old) else len(old)
        width = FIRST_SLOT + len(self._slots)
        if width <= old.shape[1]:
            width = old.shape[1]
        elif self.count:  # more features are likely to follow
            width += width // 4
        if (length, width) != old.shape:
            grown = np.zeros((length, width))
            grown[: self.count, : old.shape[1]] = old[: self.count]
            self.buffer = grown
        self._all_numbers = len(schema.targets) == 1 and set(schema.column_types.values()) == {
            ColumnType.NUMBER
        }
        read_time = _own_time if Unit.OWN in schema.description.time_units else _number
        leading = [EventField(WEIGHT, _number, math.nan), EventField(TIME, read_time, math.nan)]
        targets = [EventField(target.name, _number, math.nan) for target in schema.targets]
        draft = Settled(schema)
        if schema.formula is None:
            self._reader = _PlainReader(draft, leading + targets)
        elif self._targets_in_row:
            calculation = calculation_to_learn(draft, [*schema.targets, *schema.features])
            self._reader = EventCalculation(calculation, draft, leading)
        else:
            calculation = calculation_to_learn(draft, schema.features)
            self._reader = EventCalculation(calculation, draft, leading + targets)
        self._adopted = schema

    def rows(self) -> Rows:
        """The waiting rows, in place."""
        used = self.buffer[: self.count]
        columns = columns_of(used)
        slots = _slots(self.schema)
        weights = used[:, 0]
        return Rows(
            self.count,
            [columns[slots[name]] for name in self.schema.inputs],
            weights if (weights != 1.0).any() else None,
            used[:, 1] if self._timed else None,
        )

    def commit(self, held: Held) -> None:
        """Replace what is held by something that includes the waiting rows."""
        schema = held.schema
        buffer = self.buffer
        if schema is not self.schema:  # the slots may now be fewer, or reordered
            self.disarm()
            self._adopted = None
            buffer = np.empty((0, FIRST_SLOT))
        self.epoch += 1
        self.held, self.schema, self.buffer, self.count = held, schema, buffer, 0
