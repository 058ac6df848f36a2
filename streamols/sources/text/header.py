"""Finding the header of a CSV file, which may lie below a title, and its separator."""

from __future__ import annotations

import csv
from typing import NamedTuple

from streamols.sources.formats import not_utf8
from streamols.sources.selection import HeaderIndex, WantedColumns
from streamols.sources.settings import Settings

LONGEST_RECORD = 16 << 20

_SEPARATORS = ",\t;|"
_MOST_TITLE_LINES = 100
_ENOUGH_LINES = 10


class Header(NamedTuple):
    """The names of the columns. `size` and `lines` cover the header and any title above it."""

    names: list[str]
    separator: str
    size: int
    lines: int


class _Evidence(NamedTuple):
    """How much a line looks like the header. The earlier fields count for more."""

    n_named: int
    has_several_fields: bool
    fits_next_line: bool


def find_header(
    data: bytes, columns: WantedColumns, settings: Settings, final: bool
) -> Header | None:
    """The line that names most of the columns. Unless the data are `final`, None if it may come."""
    lines = data.split(b"\n", _MOST_TITLE_LINES)
    if not final or len(lines) > _MOST_TITLE_LINES:
        lines.pop()
    header, n_named = _likeliest(lines, columns.asked, settings.sep or _SEPARATORS)

    lacks_columns = n_named < len(columns.asked)
    if lacks_columns and not final and len(lines) < _ENOUGH_LINES:
        return None
    if header is None:
        raise ValueError("there is no header line")
    if lacks_columns and {"\ufffd", "\0"} & set("".join(header.names)):
        raise ValueError(not_utf8(settings.spell))
    if lacks_columns and len(header.names) == 1 and not settings.sep:
        raise ValueError(
            f"the header {header.names[0][:60]!r} has no known separator; "
            f"pass {settings.spell('sep')}"
        )
    return header._replace(size=min(header.size, len(data)))


def _likeliest(lines: list[bytes], asked: list[str], separators: str) -> tuple[Header | None, int]:
    """The best candidate under any of the separators, and how many columns it names."""
    header = None
    best = _Evidence(-1, False, False)
    for separator in separators:
        records = _records(lines, separator)
        for at, (names, n_lines) in enumerate(records):
            is_data = all(name.strip()[-1:].isdigit() for name in names)
            if is_data and at > 0 and best.n_named > 0:
                break
            index = HeaderIndex(names)
            evidence = _Evidence(
                n_named=sum(1 for name in asked if index.matching(name)),
                has_several_fields=len(names) > 1,
                fits_next_line=all(len(row) == len(names) for row, _ in records[at + 1 : at + 2]),
            )
            if evidence > best:
                best = evidence
                size = sum(map(len, lines[:n_lines])) + n_lines
                header = Header(names, separator, size, n_lines)
            if best == (len(asked), True, True):
                return header, best.n_named
    return header, best.n_named


def _records(lines: list[bytes], separator: str) -> list[tuple[list[str], int]]:
    """Each record that is not blank, and the number of lines read by its end."""
    csv.field_size_limit(LONGEST_RECORD)
    text = (line.decode("utf-8-sig", "replace").replace("\r", "") + "\n" for line in lines)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    try:
        return [(fields, reader.line_num) for fields in reader if "".join(fields).strip()]
    except csv.Error:
        return []
