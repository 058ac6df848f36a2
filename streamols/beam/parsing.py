"""From CSV and JSON Lines to Arrow tables.

Clean text is parsed by Arrow alone. A row that Arrow cannot type comes out as a dict, for the
fit to accept or reject, and a line that is no row at all as `Rejected`.
"""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json

from ..errors import DataError, suggestion
from .formula import Row, number
from .outcomes import Rejected

BLOCK_BYTES = 8 << 20

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NUMERAL = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_TIMES = (pa.timestamp("us", "UTC"), pa.timestamp("us"))
_MISSING = frozenset(pa.csv.ConvertOptions().null_values)


@dataclass(frozen=True)
class Wanted:
    """The columns to read: `numbers`, which may be ISO dates and times, and `text`."""

    numbers: tuple[Any, ...]
    text: tuple[Any, ...]

    @property
    def names(self) -> list[Any]:
        return [*self.numbers, *self.text]

    def spelled_in(self, header: list[str]) -> list[str]:
        """Each column as the file spells it, which may be in another case."""
        found = []
        for name in self.names:
            alike = [cell for cell in header if cell.strip().casefold() == name.casefold()]
            matches = [cell for cell in alike if cell == name] or alike
            if len(matches) != 1:
                absent = f"not in the file{suggestion(name, header)}"
                raise DataError("the file has it twice" if matches else absent, name)
            found += matches
        return found


@dataclass(frozen=True)
class Header:
    """How a CSV file is laid out. Its rows begin at the byte `start`."""

    cells: list[str]
    delimiter: str
    start: int


def find_header(head: bytes, wanted: Wanted) -> Header:
    """The first line, and the separator, that give the most of the wanted columns."""
    names, end = {name.casefold() for name in wanted.names}, 0
    best, most = Header([], ",", 0), -1
    for line in head.splitlines(keepends=True)[:100]:
        end += len(line)
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                text = line.decode("utf-8-sig", "replace")
                cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
                if (count := len(names & {cell.strip().casefold() for cell in cells})) > most:
                    best, most = Header(cells, delimiter, end), count
    if b"\0" in head:
        raise DataError("it is not UTF-8 text")
    wanted.spelled_in(best.cells)
    return best


def parse_csv(stream: Any, header: Header, wanted: Wanted) -> Iterator[Any]:
    """`stream` is past the header. Every cell is read as text, so no type is guessed."""
    places = [str(header.cells.index(cell)) for cell in wanted.spelled_in(header.cells)]
    ragged: list[Rejected] = []

    def set_aside(line: Any) -> str:
        if line.text.strip(f" \t{header.delimiter}"):
            counts = f"{line.actual_columns} cells, where the header has {line.expected_columns}"
            ragged.append(Rejected(line.text, f"the line has {counts}"))
        return "skip"

    names = list(map(str, range(len(header.cells))))
    for batch in pa.csv.open_csv(
        stream,
        pa.csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=False),
        pa.csv.ParseOptions(
            delimiter=header.delimiter, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(places, pa.string()),
            include_columns=places,
            strings_can_be_null=True,
        ),
    ):
        yield from _typed(pa.table(batch.columns, wanted.names), wanted)
        while ragged:
            yield ragged.pop(0)
    yield from ragged


def _cast(column: Any, types: tuple[pa.DataType, ...]) -> Any:
    for kind in types:
        with suppress(pa.ArrowInvalid):
            column.drop_null()[:1].cast(kind)  # failing on a whole column is slow
            return column.cast(kind)
    return None


def _typed(text: pa.Table, wanted: Wanted) -> Iterator[Any]:
    columns, odd = {}, []
    for name in wanted.numbers:
        columns[name] = _cast(text[name], (pa.float64(), *_TIMES, pa.bool_()))
        if columns[name] is None:
            cells = pc.utf8_trim_whitespace(text[name])
            is_numeral = pc.match_substring_regex(cells, _NUMERAL)
            columns[name] = pc.if_else(is_numeral, cells, None).cast(pa.float64())
            odd.append(pc.invert(is_numeral).fill_null(False))
    for name in wanted.text:
        cells = pc.utf8_trim_whitespace(text[name])
        columns[name] = pc.if_else(pc.is_in(cells, pa.array(_MISSING)), None, cells)
    table = pa.table(columns)
    if not odd:
        yield table
        return
    is_odd = reduce(pc.or_, odd)
    yield table.filter(pc.invert(is_odd))
    for row, cells in zip(*(t.filter(is_odd).to_pylist() for t in (table, text)), strict=True):
        yield row | {name: _csv_value(cells[name]) for name in wanted.numbers}


def _csv_value(cell: str | None) -> Any:
    if cell is None or (cell := cell.strip()) in _MISSING:
        return None
    with suppress(ValueError):
        return cell if "_" in cell else float(cell)
    return {"true": 1.0, "false": 0.0}.get(cell.lower(), _time_or_same(cell))


def _time_or_same(value: Any) -> Any:
    if isinstance(value, str) and _DATE.match(value):
        with suppress(ValueError):
            return number(datetime.fromisoformat(value), None)
    return value


def _json_record(line: bytes) -> Row | Rejected:
    try:
        record = json.loads(line)
        if b"\\" in line or not line.isascii():  # Beam cannot encode half of a surrogate pair
            json.dumps(record, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        return Rejected(line.decode(errors="replace").strip(), f"the line is not JSON: {error}")
    return record if isinstance(record, dict) else Rejected(record, "the line is not a JSON object")


def parse_json_lines(data: bytes, wanted: Wanted) -> Iterator[Any]:
    """Where Arrow refuses whole lines it gets each half, so that a bad line slows only a few."""
    middle = data.find(b"\n", len(data) // 2) + 1
    if (table := _json_table(data, wanted)) is not None:
        yield table
    elif len(data) > 16_384 and 0 < middle < len(data):
        yield from parse_json_lines(data[:middle], wanted)
        yield from parse_json_lines(data[middle:], wanted)
    else:
        for record in map(_json_record, filter(bytes.strip, data.splitlines())):
            if isinstance(record, dict):
                numbers = {name: _time_or_same(record.get(name)) for name in wanted.numbers}
                record = numbers | {name: record.get(name) for name in wanted.text}
            yield record


def _json_table(data: bytes, wanted: Wanted) -> pa.Table | None:
    """Types are taken from the first line. Arrow refuses a value of another, and converts none."""
    first = _json_record(data[: data.find(b"\n") + 1 or None])
    # Arrow takes a line of `null` for a row of missing values.
    if not isinstance(first, dict) or re.search(rb"\n\s*null", data):
        return None
    types = {str: pa.string(), bool: pa.bool_(), float: pa.float64()}
    schema = {name: types.get(type(first.get(name)), pa.float64()) for name in wanted.numbers}
    types[int] = pa.int64()
    schema |= {name: types.get(type(first.get(name)), pa.string()) for name in wanted.text}
    try:
        table = pa.json.read_json(
            pa.BufferReader(data),
            pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pa.json.ParseOptions(
                explicit_schema=pa.schema(schema), unexpected_field_behavior="ignore"
            ),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    columns = {name: table[name] for name in wanted.names}
    for name in wanted.numbers:
        if schema[name] == pa.string():
            columns[name] = _cast(table[name], _TIMES)
    return None if any(column is None for column in columns.values()) else pa.table(columns)
