"""Names, keys and levels as JSON, which has no dates, tuples or exact decimals of its own."""

import datetime as dt
from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from streamols.errors import StateError

_MICROSECOND = dt.timedelta(microseconds=1)


class _Spelling(NamedTuple):
    value_type: type
    write: Callable[[Any], str]
    read: Callable[[str], Hashable]


# A value of one of these types is saved as {tag: text}. A datetime is also a date, so it is first.
_TAGS = {
    "datetime": _Spelling(dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": _Spelling(dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "bytes": _Spelling(bytes, bytes.hex, bytes.fromhex),
    "decimal": _Spelling(Decimal, str, Decimal),
    "uuid": _Spelling(UUID, str, UUID),
    "microseconds": _Spelling(
        dt.timedelta, lambda span: str(span // _MICROSECOND), lambda text: int(text) * _MICROSECOND
    ),
    "float": _Spelling(float, repr, float),
}


def encode_name(name: object) -> Any:
    if name is None or isinstance(name, str | int):
        return name
    if isinstance(name, tuple):
        return [encode_name(part) for part in name]
    for tag, spelling in _TAGS.items():
        if isinstance(name, spelling.value_type):
            return {tag: spelling.write(name)}
    raise StateError(
        f"{name!r} cannot be saved: a name or key is text, a number, a date or a tuple"
    )


def decode_name(item: Any) -> Any:
    if isinstance(item, dict):
        ((tag, text),) = item.items()
        return _TAGS[tag].read(text)
    if isinstance(item, list):
        return tuple(map(decode_name, item))
    return item
