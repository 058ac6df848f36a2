"""The screen for raw rows that must be judged one at a time, with no memory of the others."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

from streamols.data.description import Description
from streamols.data.dict_rows import RawRow, absent_cells, table_of_dicts
from streamols.data.draft import Draft, first_schema
from streamols.data.event_screen import Event, event_time, screen_event
from streamols.data.formula.evaluator import TermValues
from streamols.data.formula.row_filter import EventFilter
from streamols.data.keys import plain_key
from streamols.data.roles import Roles
from streamols.data.row_parts import IN_ROW, RowParts, key_in_row, time_in_column
from streamols.data.schema import TIME, WEIGHT, Schema, label_of
from streamols.data.screen import AHEAD_OF_THE_CLOCK, own_name, screen
from streamols.data.values import is_missing, latest_live_time, to_label, to_number
from streamols.errors import DataError

_MOST_REMEMBERED_GAPS = 1024

# Whether a row lacks each of the values that the model reads; empty if it lacks none.
_Gaps = tuple[bool, ...]


def settled_schema(description: Description) -> Schema:
    """A schema that leaves nothing for the first rows to decide, so that all workers agree.

    Only the declared categories may hold text, and rows have times if a column is named for them.
    """
    if description.awaits_columns:
        raise ValueError("name the terms in place of '.', since each worker sees only some rows")
    draft = Draft(first_schema(description, numeric=True))
    draft.match_clock(description.time is not None)
    return draft.schema


def check_not_ahead(time: float, column: Hashable) -> None:
    """Refuse a live row's time, in seconds, if it is from the future."""
    if time > latest_live_time():
        raise DataError(AHEAD_OF_THE_CLOCK, column)


class Verdict(NamedTuple):
    """What the screen found in a good row.

    Attributes:
        key: Its key; () if the model has no key columns, and None if the row lacks it.
        lacking: The columns for want of which it counts as missing.
        passes: Whether it passes the model's filter. If not, nothing else was read from it.
    """

    key: Hashable
    lacking: list[Hashable]
    passes: bool = True


class RowScreen:
    """Gives one raw row the verdict that `screen` would give it in a table.

    Args:
        description: That of a model which reads raw rows.
        live: Whether the rows are happening now, so that none can be from the future.

    >>> rows = RowScreen(Description.checked(["x"]).with_columns("y", keys="shop"))
    >>> rows.check({"shop": 7.0, "y": 1})
    Verdict(key=7, lacking=['x'], passes=True)
    """

    def __init__(self, description: Description, *, live: bool = False) -> None:
        self.schema = settled_schema(description)
        self._description = description
        self._live = live
        absent = absent_cells(description)
        self._features = [(name, absent.get(name)) for name in description.features or ()]
        numeric = map(label_of, self.schema.numbers)
        self._numbers = [(name, absent.get(name)) for name in numeric]
        self._labels: Sequence[Hashable] = description.categories
        self._filter = description.where and EventFilter(description.where, description)
        self._terms = None
        self._safe_factor = description.safe_size
        self._lacking_by_gaps: dict[_Gaps | None, list[Hashable]] = {(): []}
        if description.formula:
            most_factors = max((len(term.factors) for term in description.formula.terms), default=1)
            self._safe_factor **= 1 / most_factors  # so that their product is safe too
            self._terms = TermValues(self.schema)
            self._labels = [*description.categories, *description.formula.label_columns]
            self._numbers = [(name, None) for name in description.targets]
            if description.computes_targets:
                self._numbers = []

    def __reduce__(self) -> tuple[object, ...]:
        return partial(RowScreen, live=self._live), (self._description,)

    def features(self, row: RawRow) -> RawRow:
        """A raw row as the `x` that its model learns or predicts from."""
        if self._description.formula:
            return row
        x = {name: row.get(name, default) for name, default in self._features}
        return row | x if self._filter else x  # which the model applies again

    def target(self, row: RawRow) -> float:
        """The value of a model's only target, or NaN if the row gives it no finite one."""
        (name,) = self._description.targets
        try:
            if self._terms and self._description.computes_targets:
                value = self._terms.of(row)[-1]
            else:
                value = to_number(row.get(name), name)
        except DataError:
            return math.nan
        return value if math.isfinite(value) else math.nan

    def parts(self, row: RawRow) -> RowParts:
        """A raw row as the arguments of its model's `update`."""
        description = self._description
        x = self.features(row)
        y = IN_ROW if description.computes_targets else {n: row.get(n) for n in description.targets}
        w = 1.0 if description.weight is None else row.get(description.weight)
        return RowParts(x, y, w, self._time_of(row))

    def check(self, row: RawRow) -> Verdict:
        """Raise `DataError` if the row is bad."""
        try:
            if self._filter and not self._filter.passes(row):
                return Verdict(None, [], passes=False)
            key = self._key_of(row)
            gaps = self._gaps_if_ordinary(row)
            if gaps in self._lacking_by_gaps:
                return Verdict(key, self._lacking_by_gaps[gaps].copy())
            event = screen_event(self.schema, *self.parts(row))
        except DataError:
            self._check_as_table(row)  # so that the reason has the same words as in a table
            raise
        if self._has_enormous_value(event):
            self._check_as_table(row)
        if self._live and event.time is not None:
            check_not_ahead(event.time, self._description.time)
        lacking = self._lacking(event)
        if gaps is not None and len(self._lacking_by_gaps) < _MOST_REMEMBERED_GAPS:
            self._lacking_by_gaps[gaps] = lacking.copy()
        return Verdict(key, lacking)

    def _gaps_if_ordinary(self, row: RawRow) -> _Gaps | None:
        """A quick test that nearly every row passes. It never has the last word on a bad one.

        Two rows that pass it with the same gaps have the same verdict.
        """
        description = self._description
        weight = 1.0
        if description.weight is not None:
            weight = to_number(row.get(description.weight), description.weight)
        time = 0.0
        if description.time is not None:
            time = event_time(description, self._time_of(row))
            if self._live and time > latest_live_time():
                return None
        absent_labels = []
        for name in self._labels:
            label = row.get(name)
            absent_labels.append(is_missing(label))
            if not absent_labels[-1]:
                to_label(label, name)
        numbers = [to_number(row.get(name, default), name) for name, default in self._numbers]
        factors = self._terms.of(row) if self._terms else []
        if weight < 0.0:
            return None
        # A missing value makes a size NaN, which is not under any limit.
        is_safe = math.hypot(weight, time, *numbers) < description.safe_size
        if is_safe and math.hypot(*factors) < self._safe_factor and not any(absent_labels):
            return ()
        numbers += [weight, time]
        if weight == 0.0 or any(abs(number) >= description.safe_size for number in numbers):
            return None
        if any(abs(factor) >= self._safe_factor for factor in factors):
            return None
        return (*absent_labels, *map(math.isnan, [*numbers, *factors]))

    def _time_of(self, row: RawRow) -> object:
        description = self._description
        if description.time is None:
            return None
        return time_in_column(description, description.time, row.get(description.time))

    def _key_of(self, row: RawRow) -> Hashable:
        names = self._description.keys
        return plain_key(key_in_row(row, names)) if names else ()

    def _has_enormous_value(self, event: Event) -> bool:
        values = [event.weight, *event.cells.values()]
        return any(abs(value) >= self._description.safe_size for value in values)

    def _check_as_table(self, row: RawRow) -> None:
        table = table_of_dicts(self._description, [row])
        faults = screen(self.schema, Roles.of_raw_rows(self._description, table)).faults
        if faults:
            raise faults[0].error() from None

    def _lacking(self, event: Event) -> list[Hashable]:
        if event.weight == 0.0:  # such a row is left out on purpose
            return []
        labels = dict(zip(event.schema.inputs, event.schema.missing_labels, strict=False))
        values = [(labels[name], value) for name, value in event.cells.items()]
        values += [(WEIGHT, event.weight), (TIME, event.time or 0.0)]
        return [
            own_name(label, self._description)
            for label, value in values
            if label is not None and math.isnan(value)
        ]
