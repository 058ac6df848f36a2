"""Keys of groups: text, numbers, dates, or tuples of them from several columns."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError, listing
from ..kernels.keys import number_values
from .columns import Distinct, distinct
from .tables import Table, shared_index
from .values import KEY_TYPES, is_missing, plain


class Keys(NamedTuple):
    """Row i has the key `values[codes[i]]`, or none if its code is -1."""

    codes: np.ndarray
    values: list[Hashable]
    names: tuple[Hashable, ...]


def plain_key(key: Any) -> Hashable:
    """The key as built-in values, or None if it, or any part of it, is missing."""
    if type(key) is str or type(key) is int:
        return key
    parts = tuple(key) if isinstance(key, tuple | list) else (key,)
    if any(map(is_missing, parts)):
        return None
    parts = plain(parts)
    if not all(isinstance(part, KEY_TYPES) for part in parts):
        raise DataError(f"{key!r} cannot be a key: use text, a number, a date or a tuple of them")
    return parts if isinstance(key, tuple | list) else parts[0]


def key_column(values: np.ndarray | Distinct) -> tuple[np.ndarray, list[Hashable]]:
    codes, found, _ = values if isinstance(values, Distinct) else distinct(values, "key")
    if set(map(type, found)) <= {int, str}:
        return codes, found
    numbering: dict[Hashable, int] = {None: -1}
    renumbered = [numbering.setdefault(plain_key(key), len(numbering) - 1) for key in found]
    return np.array([*renumbered, -1])[codes], list(numbering)[1:]


def key_order(names: tuple[Hashable, ...], known: tuple[Hashable, ...]) -> list[int] | None:
    """Where each known key column is among `names`; None if they cannot be matched by name."""
    if not names or not known or len(names) == len(known) == 1:
        return None
    if set(names) != set(known):
        raise DataError(f"the keys are {listing(known)}, not {listing(names)}")
    return [names.index(name) for name in known]


def read_keys(
    keys: Any, length: int, known: tuple[Hashable, ...] = (), beside: Table | None = None
) -> Keys:
    """A column of keys, or a table whose rows are tuple keys, for the rows of `beside`."""
    if isinstance(keys, list | tuple) and keys and isinstance(keys[0], tuple):
        keys = np.fromiter(keys, object, len(keys))
    table = Table(keys, "keys")
    if table.length != length or not table.width:
        shape = (table.length, table.width)
        raise DataError(f"keys has the wrong shape: {shape}, where X has {length} rows")
    shared_index({"X": beside, "keys": table})
    names = tuple(table.names or ([] if table.label is None else [table.label]))
    columns = [
        key_column(table.column(at, exact=True))
        for at in key_order(names, known) or range(table.width)
    ]
    if len(columns) == 1:
        return Keys(*columns[0], names)
    present = np.flatnonzero(np.min([codes for codes, _ in columns], axis=0) >= 0)
    joint = np.zeros(len(present), np.int64)
    for codes, values in columns:
        joint, firsts = number_values(joint * len(values) + codes[present])
    parts = [np.fromiter(values, object)[codes[present[firsts]]] for codes, values in columns]
    codes = np.full(length, -1)
    codes[present] = joint
    return Keys(codes, list(zip(*parts, strict=True)), names)
