"""Names, spans of time, separators and encodings, as they are typed on a command line."""

import codecs
import csv
import re
from datetime import timedelta

_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SPAN = re.compile(rf"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d)?)\s*({'|'.join(_SECONDS)})?")


def split_names(text: str) -> list[str]:
    """Names with commas between them. One that has a comma goes in double quotes."""
    row = next(csv.reader([text], skipinitialspace=True))
    return [name.strip() for name in row if name.strip()]


def read_span(text: str) -> float | timedelta:
    """A timedelta if the text has a unit, as 7d does, and else a number."""
    if not (parts := _SPAN.fullmatch(text.strip().lower())):
        raise ValueError(f"{text!r} is not a number, or one with ms, s, m, h, d or w")
    if not parts[2]:
        return float(parts[1])
    try:
        return timedelta(seconds=float(parts[1]) * _SECONDS[parts[2]])
    except OverflowError:
        raise ValueError(f"{text!r} is too long a time") from None


def read_separator(text: str) -> str:
    found = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(found.encode()) != 1 or found in '"\r\n':
        raise ValueError("a separator must be one ASCII character, or tab or space")
    return found


def read_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"{name!r} is not a known encoding") from None
