"""Keys of groups: text, numbers, dates, or tuples of them from several columns.

A key is the same key in every format. So text that spells a number, a date or a truth value the
way Python prints it, such as "7", "2024-01-31" or "True", means that value. "007" is only text.
"""

from __future__ import annotations

import datetime as dt
import math
import re
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np

from streamols.data.column import Distinct, Values, distinct
from streamols.data.conversion import each_distinct
from streamols.data.faults import STOP_AT_FIRST, FaultPolicy
from streamols.data.table import Table
from streamols.data.values import KEY_TYPES, is_missing, plain
from streamols.errors import DataError, listing
from streamols.kernels.columns.codes import number_values

_SPELLINGS: list[tuple[re.Pattern[str], Callable[[str], Any]]] = [
    (re.compile(r"-?\d{1,19}"), int),
    (re.compile(r"-?\d[\d.]*(e[-+]\d+)?"), float),
    (re.compile(r"True|False"), "True".__eq__),
    (re.compile(r"\d{4}-\d\d-\d\d"), dt.date.fromisoformat),
    (re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{6})?"), dt.datetime.fromisoformat),
]
# The exponent must have a sign, because "1e16" may well be a code.
_VERY_LARGE_OR_SMALL = re.compile(r"-?([1-9](\.\d+)?[eE][-+]\d{1,3}|0\.0000\d*[1-9])")
_FRACTION_OF_A_SECOND = re.compile(r"(\d{4}-\d\d-\d\d)[T ]([\d:]{8})\.(\d{1,6})0*(?:Z|\+00:00)?")


def _as_python_prints(label: str) -> str:
    """Programs differ in how they write an extreme float, and a fraction of a second."""
    if _VERY_LARGE_OR_SMALL.fullmatch(label):
        value = float(label)
        if Decimal(repr(value)) != Decimal(label):
            return label  # It has more digits than a float holds.
        if value.is_integer():
            return np.format_float_positional(value, trim="-")
        return repr(value)
    if parts := _FRACTION_OF_A_SECOND.fullmatch(label):
        day, clock, fraction = parts.groups()
        return f"{day} {clock}.{fraction:0<6}"
    return label


def key_from_label(label: str) -> Hashable:
    """The key that some text from a file means."""
    label = _as_python_prints(label)
    for pattern, read in _SPELLINGS:
        if pattern.fullmatch(label):
            with suppress(ValueError):
                value = read(label)
                if str(value) == label and not (isinstance(value, float) and value.is_integer()):
                    return plain(value)
            break
    return label


def key_meaning(key: Hashable) -> Hashable:
    """The same value for every way of giving one key."""
    if isinstance(key, tuple):
        return tuple(map(key_meaning, key))
    return key_from_label(key) if isinstance(key, str) else key


def plain_key(key: object) -> Hashable:
    """The key as built-in values, or None if it, or any part of it, is missing."""
    if type(key) is str or type(key) is int:
        return key
    is_tuple = isinstance(key, tuple | list)
    parts = tuple(key) if isinstance(key, tuple | list) else (key,)
    if any(map(is_missing, parts)):
        return None
    parts = plain(parts)
    if not all(isinstance(part, KEY_TYPES) for part in parts):
        raise DataError(f"{key!r} cannot be a key: use text, a number, a date or a tuple of them")
    return parts if is_tuple else parts[0]


class Keys(NamedTuple):
    """Row i has the key `values[codes[i]]`, or none if its code is -1."""

    codes: np.ndarray
    values: list[Hashable]
    names: tuple[Hashable, ...] = ()

    def filter(self, rows: np.ndarray | slice) -> Keys:
        """The keys of some of the rows, without those that only other rows have."""
        with_none = np.append(-1, self.codes[rows])  # first, so that it keeps the code -1
        codes, firsts = number_values(with_none)
        values = [self.values[code] for code in with_none[firsts[1:]].tolist()]
        return Keys(codes[1:] - 1, values, self.names)

    def spelt_as(self, values: list[Hashable]) -> Keys:
        """With another spelling for each key. Those that are then the same become one."""
        numbers: dict[Hashable, int] = {}
        codes = [numbers.setdefault(key, len(numbers)) for key in values]
        return Keys(np.array([*codes, -1])[self.codes], list(numbers), self.names)


def key_column(values: Values, name: Hashable = None, policy: FaultPolicy = STOP_AT_FIRST) -> Keys:
    found = values if isinstance(values, Distinct) else distinct(values)
    if set(map(type, found.values)) <= {int, str}:
        return Keys(found.codes, found.values)
    numbers: dict[Hashable, int] = {}

    def number_of(value: object) -> float:
        try:
            key = plain_key(value)
        except DataError as error:
            raise DataError(error.cause, name) from None
        return math.nan if key is None else numbers.setdefault(key, len(numbers))

    codes = np.nan_to_num(each_distinct(found, number_of, 0, policy), nan=-1.0)
    return Keys(codes.astype(np.int64), list(numbers))


def key_order(names: tuple[Hashable, ...], known: tuple[Hashable, ...]) -> list[int] | None:
    """Where each known key column is among `names`; None if they cannot be matched by name."""
    if not names or not known or len(names) == len(known) == 1:
        return None
    if set(names) != set(known):
        raise DataError(f"the keys are {listing(known)}, not {listing(names)}")
    return [names.index(name) for name in known]


def read_keys(
    table: Table, known: tuple[Hashable, ...] = (), policy: FaultPolicy = STOP_AT_FIRST
) -> Keys:
    """The key of each row of a table of key columns, whose parts follow the `known` names."""
    names = tuple(table.names or ([] if table.label is None else [table.label]))
    columns = [
        key_column(table.column(at, exact=True), names[at] if names else None, policy)
        for at in key_order(names, known) or range(table.width)
    ]
    if len(columns) == 1:
        return columns[0]._replace(names=names)

    complete = np.flatnonzero(np.min([column.codes for column in columns], axis=0) >= 0)
    joint = np.zeros(len(complete), np.int64)
    for column in columns:
        joint, firsts = number_values(joint * len(column.values) + column.codes[complete])
    first_rows = complete[firsts]
    parts = [np.fromiter(column.values, object)[column.codes[first_rows]] for column in columns]
    codes = np.full(table.length, -1)
    codes[complete] = joint
    return Keys(codes, list(zip(*parts, strict=True)), names)


def _text_patterns(keys: Collection[Hashable]) -> set[Hashable]:
    """Which parts of the keys are text. Keys with one pattern cannot be each other respelt."""
    kinds = set(map(type, keys))
    if tuple not in kinds:
        return {kind is str for kind in kinds}
    part_kinds = {tuple(map(type, key if type(key) is tuple else [key])) for key in keys}
    return {tuple(kind is str for kind in parts) for parts in part_kinds}


class KeySlots(dict[Hashable, int]):
    """The slot of each key, under the spelling that came first. Keys are only ever added.

    `slots[key]` and `key in slots` know a key by its meaning, but `get` only by that spelling.
    """

    def __init__(self, *slots: Any) -> None:
        super().__init__(*slots)
        self._patterns: tuple[int, set[Hashable]] = (0, set())  # of the first so many keys
        self._by_meaning: dict[Hashable, Hashable] = {}
        self._indexed = 0

    def _added_since(self, count: int) -> list[Hashable]:
        return list(islice(reversed(self), len(self) - count))[::-1]

    def spellings(self, keys: Sequence[Hashable]) -> list[Hashable] | None:
        """Each key as it is spelt here, or first among `keys`. None if none can differ."""
        count, patterns = self._patterns
        patterns = patterns | _text_patterns(self._added_since(count))
        self._patterns = (len(self), patterns)
        if len(patterns | _text_patterns(keys)) < 2:
            return None
        for key in self._added_since(self._indexed):
            self._by_meaning.setdefault(key_meaning(key), key)
        self._indexed = len(self)
        new: dict[Hashable, Hashable] = {}
        spellings = []
        for key in keys:
            if self.get(key) is None:
                meaning = key_meaning(key)
                key = self._by_meaning.get(meaning, new.setdefault(meaning, key))
            spellings.append(key)
        return spellings

    def find(self, key: Hashable) -> int | None:
        slot = self.get(key)
        if slot is None and (spellings := self.spellings([key])):
            return self.get(spellings[0])
        return slot

    def find_each(self, keys: Sequence[Hashable]) -> np.ndarray:
        """The slot of each key, or -1."""
        return np.fromiter(map(self.get, self.spellings(keys) or keys, repeat(-1)), np.int64)

    def __missing__(self, key: Hashable) -> int:
        slot = self.find(key)
        if slot is None:
            raise KeyError(key)
        return slot

    def __contains__(self, key: object) -> bool:
        return self.find(key) is not None
