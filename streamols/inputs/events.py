"""Single events, checked at once and buffered, since a kernel call costs more than a row does.

A buffered row is the weight, the time, the targets, and the features in order of arrival, so the
rows stay valid when the schema grows. Absent slots are 0.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import DataError
from ..kernels.fields import Field, Fields, event_reader
from ..kernels.rows import Rows, columns_of
from .batches import column_names, feature_names, target_names
from .schema import NUMERIC, TIME, WEIGHT, Draft, Kind, Schema, Settled
from .tables import Table
from .values import checked_number, out_of_range

FIRST_SLOT = 2
CAPACITY = 4096


def as_mapping(values: Any, names: Callable[[int], list[Hashable]], what: str) -> Mapping[Any, Any]:
    """An event's features or targets by name, from a mapping, a sequence or one value."""
    if type(values) is dict or isinstance(values, Mapping):
        return values
    if hasattr(values, "_asdict"):
        return values._asdict()
    if hasattr(values, "to_dict") and getattr(values, "ndim", 0) == 1:
        return values.to_dict()
    if isinstance(values, np.ndarray):
        if values.ndim > 1:
            raise DataError(f"{what} has shape {values.shape}, not one row; use update_many")
        values = list(np.atleast_1d(values))
    elif isinstance(values, str | bytes) or not isinstance(values, Sequence):
        values = [values]
    return dict(zip(names(len(values)), values, strict=True))


def feature_fields(draft: Draft) -> list[Field]:
    """How a kernel is to read each feature, with the draft's rules for all but plain numbers."""
    schema, convert = draft.schema, draft.cell
    absent = 0.0 if schema.options.sparse else math.nan
    return [Field(f, convert, absent, schema.kinds[f] in NUMERIC) for f in schema.features]


def _number(name: Hashable, value: Any) -> float:
    return checked_number(value, name)


class Events:
    """Rows that wait to be added, and the schema that covers them."""

    # Set once there is a row, and until then unused: the quick path has no room.
    slots: dict[Hashable, int]
    _read: Callable[..., bool]
    _table: np.ndarray
    _first_feature: int
    _ignores_strays: bool
    _all_numbers: bool

    def __init__(self, schema: Schema) -> None:
        self.count, self.buffer = 0, np.empty((0, FIRST_SLOT))
        self.lock = threading.RLock()  # the model's own
        self._timed = False
        self.epoch = 0  # changes when the rows are cleared or the schema grows
        self.keys: list[Hashable] = []  # of each row, where rows are grouped
        self.schema = schema
        self.safe_size = schema.options.safe_size
        self._adopted: Schema | None = None
        self.disarm()

    def disarm(self) -> None:
        """Send the next event down the careful path."""
        self._room = 0

    def add_plain(self, x: Any, y: Any, w: Any, t: Any) -> bool:
        """The quick path, for an event with nothing new in it. Says whether it took the event."""
        lock = self.lock
        lock.acquire()  # at half the cost of `with`
        try:
            count = self.count
            if count >= self._room or (t is None) is self._timed:
                return False
            if type(x) is np.ndarray and x.ndim == 1 and x.dtype == float:
                x = x.tolist()
            if self._read(
                self.buffer, count, self._table, self._first_feature, self._ignores_strays,
                self.safe_size, x, y, w, 0.0 if t is None else t,
            ):  # fmt: skip
                self.count = count + 1
                return True
            return False
        except DataError:  # which the careful path will raise again, if it is one
            return False
        finally:
            lock.release()

    def add_small_batch(self, X: Table, y: Table) -> bool:
        """The quick path for a few complete, unweighted rows of the same numbers as ever."""
        start, stop, schema = self.count, self.count + X.length, self.schema
        if X.matrix is None or y.matrix is None or not start < stop <= CAPACITY:
            return False
        if schema is not self._adopted or stop > len(self.buffer):
            self._make_room(stop)
        if not self._all_numbers or schema.timed or (start and self._timed):
            return False
        if column_names(schema, X) != schema.features or y.names or y.width != 1:
            return False
        rows = self.buffer[start:stop]
        rows[:, :2], rows[:, 2:3], rows[:, 3 : 3 + X.width] = (1.0, 0.0), y.matrix, X.matrix
        sizes = np.abs(rows[:, 2 : 3 + X.width])
        largest, first = sizes.max(), sizes[0].min()
        if not largest < self.safe_size or (first < 1e-60 and sizes.max(axis=0).min() < 1e-60):
            return False
        self.count, self._timed = stop, False
        self.disarm()
        return True

    def read(
        self, x: Any, y: Any, w: Any, t: Any
    ) -> tuple[Schema, dict[Hashable, float], float, float]:
        """The careful path: apply every rule to an event, and change nothing."""
        schema = self.schema
        draft = Draft(schema)
        row = as_mapping(x, lambda width: feature_names(schema, width), "x")
        draft.match_features(row)
        cells = {
            name: draft.cell(name, value) for name, value in row.items() if name in draft.kinds
        }
        if not schema.options.sparse and len(cells) < len(draft.schema.features):
            cells = dict.fromkeys(draft.schema.features, math.nan) | cells
        if type(y) is float and len(schema.targets) == 1:
            cells[schema.targets[0]] = checked_number(y, schema.targets[0].label)
        else:
            outcomes = as_mapping(y, lambda width: target_names(schema, width), "y")
            targets = draft.match_targets(list(outcomes), whole=False)
            if not draft.schema.targets:
                raise DataError("y has no targets")
            cells.update(dict.fromkeys(draft.schema.targets, math.nan))
            for target, value in zip(targets, outcomes.values(), strict=True):
                cells[target] = checked_number(value, target.label)
        draft.match_clock(t is not None)
        weight = checked_number(w, WEIGHT)
        if weight < 0.0:
            raise out_of_range(weight, WEIGHT)
        return draft.schema, cells, weight, 0.0 if t is None else checked_number(t, TIME)

    def accepts(self, timed: bool) -> bool:
        """Whether an event fits beside those waiting. If not, they must be taken first."""
        return not self.count or (self.count < CAPACITY and timed is self._timed)

    def append(
        self,
        schema: Schema,
        cells: dict[Hashable, float],
        weight: float,
        time: float,
        timed: bool,
        key: Hashable,
    ) -> None:
        self.epoch += schema is not self.schema
        self.schema, self._timed = schema, timed
        if schema is not self._adopted or self.count == len(self.buffer):
            self._make_room(self.count + 1)
        row, slots = self.buffer[self.count], self.slots
        row[:] = 0.0
        row[0], row[1] = weight, time
        for name, value in cells.items():
            row[slots[name]] = value
        if key is not None:
            self.keys.append(key)
        self.count += 1
        self._read, self._room = event_reader(), len(self.buffer)

    def _make_room(self, rows: int) -> None:
        schema, old = self.schema, self.buffer
        names = [*schema.targets, *schema.features]
        length = min(4 * rows, CAPACITY) if rows > len(old) else len(old)
        width = FIRST_SLOT + len(names)
        if length > len(old) or width > old.shape[1]:
            wider = (
                width + (width // 4 if self.count else 0) if width > old.shape[1] else old.shape[1]
            )
            self.buffer = np.zeros((length, wider))
            self.buffer[: self.count, : old.shape[1]] = old[: self.count]
        self._adopted, self._first_feature = schema, FIRST_SLOT + len(schema.targets)
        self.slots = dict(zip(names, range(FIRST_SLOT, width), strict=True))
        is_single = len(schema.targets) == 1
        self._all_numbers = is_single and set(schema.kinds.values()) == {Kind.NUMBER}
        leading = [WEIGHT, TIME, *(target.name for target in schema.targets)]
        self._fields = Fields(
            [Field(name, _number, math.nan) for name in leading] + feature_fields(Settled(schema))
        )
        self._table, self._ignores_strays = self._fields.table, schema.options.features is not None

    def rows(self) -> Rows:
        """The waiting rows, in place."""
        used = self.buffer[: self.count]
        columns, weights = columns_of(used), used[:, 0]
        values = [columns[self.slots[name]] for name in self.schema.inputs]
        is_weighted = (weights != 1.0).any()
        return Rows(
            self.count,
            values,
            weights if is_weighted else None,
            used[:, 1] if self._timed else None,
        )

    def clear(self, schema: Schema) -> None:
        """Forget the waiting rows, and go on under `schema`."""
        self.count, self.keys = 0, []
        self.epoch += 1
        if schema is not self.schema:
            self.schema, self._adopted = schema, None
            self.buffer = np.empty((0, FIRST_SLOT))  # the slots may now be fewer, or reordered
            self.disarm()
