"""Which columns a job fits, and the rules for one row.

A worker sees only some rows, so nothing here depends on the others: every column outside
`categories` is numeric, and a row is good or bad by itself.
"""

from __future__ import annotations

import json
import math
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any

from apache_beam.utils.timestamp import Timestamp

from streamols.data.description import Description
from streamols.data.keys import plain_key
from streamols.data.names import name_list
from streamols.data.schema import Schema
from streamols.data.spans import UncheckedSpan, has_unit, positive_span
from streamols.data.values import (
    checked_number,
    is_missing,
    latest_live_time,
    out_of_range,
    to_label,
    to_number,
)
from streamols.errors import DataError, StateError
from streamols.state.saved.json_names import decode_name, encode_name

Names = str | Iterable[Hashable]
Row = dict[Any, Any]

STAMP = "the element's timestamp"  # the column that stands in for `time=`
NEEDS_TIME = "half_life decays by event time, and {}: name the column that holds it with time="


def as_row(element: Any) -> Row | None:
    """A mapping, `beam.Row` or NamedTuple as a dict; None for anything else."""
    if type(element) is dict:
        return element
    if isinstance(element, Mapping):
        return dict(element)
    return element._asdict() if hasattr(type(element), "_asdict") else None


def not_a_row(element: Any) -> DataError:
    return DataError(f"a {type(element).__name__} is not a row: pass a dict, Row or NamedTuple")


def number(value: Any, column: Hashable) -> float:
    return float(value) if isinstance(value, Timestamp) else to_number(value, column)


def label(value: Any, column: Hashable) -> str | None:
    if is_missing(value):
        return None
    text = to_label(value, column)
    try:
        text.encode()
    except UnicodeEncodeError:  # half of a surrogate pair, which Arrow cannot hold
        raise DataError(f"{text!r} is not valid Unicode", column) from None
    return text


def key_text(key: Any) -> str | None:
    """A key as it is shuffled, or None. Beam groups by bytes, which differ for 1 and 1.0."""
    if (key := plain_key(key)) is None:
        return None
    try:
        return json.dumps(encode_name(key))
    except StateError:
        raise DataError(f"a {type(key).__name__} cannot be a key") from None


def key_from_text(text: str) -> Hashable:
    return decode_name(json.loads(text))


def is_stamped(timestamp: Timestamp) -> bool:
    """Files and `Create` give Beam's least time, and a global combine its greatest."""
    return abs(timestamp.micros) < 9e18


def check_not_ahead(moment: float, column: Hashable) -> None:
    if moment > latest_live_time():
        raise DataError("the time is more than a day ahead of the clock", column)


class Formula:
    """The arguments that the CombineFn and the transforms share."""

    def __init__(
        self,
        target: Names,
        features: Names,
        weight: str | None = None,
        time: str | None = None,
        by: Names | None = None,
        **options: Any,
    ) -> None:
        if features is None:
            raise ValueError("name the features: a worker cannot tell them from the rows it sees")
        self.targets, self.features = name_list(target), name_list(features)
        self.weight, self.time, self.live = weight, time, False
        self.by = () if by is None else name_list(by)
        half_life = options.get("half_life")
        if half_life is not None and not has_unit(half_life):  # with datetimes it means seconds
            options["half_life"] = UncheckedSpan(positive_span(half_life, "half_life"))
        self.description = Description.checked(self.features, **options)
        self.categories = self.description.categories
        self.model_options: dict[str, Any] = dict(options)
        self.model_options.update(features=self.features, categories=self.categories)
        if not self.targets:
            raise ValueError("name a target")
        others = [*self.targets, *(name for name in (weight, time) if name is not None)]
        if both := [name for name in self.categories if name in others]:
            raise ValueError(f"{both[0]!r} cannot be a category: it is the target, weight or time")
        numeric = [name for name in self.features if name not in self.categories]
        self.numbers = tuple(dict.fromkeys(numeric + others))
        # What a row that lacks the key is taken to hold, where that is not a missing value.
        self.absent = {
            name: 0.0 for name in numeric if self.description.sparse and name not in others
        }
        Schema.start(self.description)  # refuses too many columns before the job starts

    def for_input(self, *, live: bool) -> Formula:
        """For a transform, which decays by the elements' timestamps unless `time` is named."""
        time = STAMP if self.time is None and self.description.half_life else self.time
        formula = Formula(
            self.targets, weight=self.weight, time=time, by=self.by, **self.model_options
        )
        formula.live = live
        return formula

    @cached_property
    def columns(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys(self.numbers + self.categories + self.by))

    def key_of(self, row: Row) -> Any:
        return row.get(self.by[0]) if len(self.by) == 1 else tuple(map(row.get, self.by))

    def clean(self, row: Row) -> Row:
        """The row's numbers as floats and its levels as text, or a `DataError`."""
        cells: Row = {}
        for name in self.numbers:
            value = row.get(name, self.absent.get(name))
            cells[name] = value if type(value) is float else number(value, name)
        if not math.hypot(*cells.values()) < self.description.safe_size:
            self._check_sizes(cells)
        if self.weight is not None and cells[self.weight] < 0.0:
            raise out_of_range(cells[self.weight], self.weight)
        if self.live and self.time is not None:
            check_not_ahead(cells[self.time], self.time)
        for name in self.categories:
            cells[name] = label(row.get(name), name)
        return cells

    def _check_sizes(self, cells: Row) -> None:
        """Refuse a row that could overflow a later merge, which has no way to reject it."""
        weight = 1.0 if self.weight is None else checked_number(cells[self.weight], self.weight)
        for name, value in cells.items():
            checked_number(value, name)
            is_summed = name in self.features or name in self.targets
            if is_summed and weight * value * value > self.description.safe_size**3:
                raise DataError("its sums would overflow; rescale it or the weights", name)

    def is_complete(self, cells: Row) -> bool:
        """Whether a clean row does not count as missing. One of weight 0 never does."""
        is_void = self.weight is not None and cells[self.weight] == 0.0
        return is_void or all(value is not None and value == value for value in cells.values())
