"""CSV and its relatives: polars for a regular block, and the csv module for one that is not."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from streamols.data.faults import Fault
from streamols.sources.batch import SourceBatch
from streamols.sources.formats import NOT_UTF8
from streamols.sources.selection import ColumnContent, HeaderIndex, WantedColumns
from streamols.sources.text.cells import Cells
from streamols.sources.text.record_bounds import scan

LONGEST_RECORD = 16 << 20
_LABELLED_ROW = rb'^[ \t",;|]*(%b):?[" ]*[,;|\t]'
_TOTALS = re.compile(_LABELLED_ROW % rb"(?:grand |sub)?totals?|sum|summe|average|mean", re.I | re.M)
_LONGEST_TOTALS = 1 << 16
_LINE_PADDING = b"\r "
_HIDDEN_RETURN = "\ud80d"  # no decoded text has it. To the csv module, CR would end a line
_SEPARATORS = ",\t;|"
_MOST_TITLE_LINES, _ENOUGH_LINES, _MOST_LIVE_LINES = 100, 10, 50


class Header(NamedTuple):
    """`size` and `lines` cover the header and any title above it."""

    names: list[str]
    separator: str
    size: int
    lines: int


def _records(lines: list[bytes], separator: str) -> Iterator[tuple[list[str], int]]:
    """Each record, and the number of lines read by its end."""
    text = (line.decode("utf-8-sig", "replace").replace("\r", "") + "\n" for line in lines)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    return ((fields, reader.line_num) for fields in reader)


def find_header(
    data: bytes, columns: WantedColumns, separator: str | None, final: bool
) -> Header | None:
    """The line that names most of the columns. None if it may be yet to come."""
    csv.field_size_limit(LONGEST_RECORD)
    lines = data.split(b"\n", _MOST_TITLE_LINES)
    if not final or len(lines) > _MOST_TITLE_LINES:
        lines.pop()
    asked, best, choice = columns.asked, (-1, False, False), None
    for candidate in separator or _SEPARATORS:
        try:
            records = [r for r in _records(lines, candidate) if "".join(r[0]).strip()]
        except csv.Error:
            continue
        for at, (names, count) in enumerate(records):
            fits_next = all(len(row) == len(names) for row, _ in records[at + 1 : at + 2])
            is_data = sum(name.strip()[-1:].isdigit() for name in names) == len(names)
            if is_data and at and best[0] > 0:
                break
            named = sum(map(bool, map(HeaderIndex(names).matching, asked)))
            if (score := (named, len(names) > 1, fits_next)) > best:
                size = min(sum(map(len, lines[:count])) + count, len(data))
                best, choice = score, Header(names, candidate, size, count)
            if choice and best == (len(asked), True, True):
                return choice
    if best[0] < len(asked) and not final and len(lines) < _ENOUGH_LINES:
        return None
    if choice is None:
        raise ValueError("there is no header line")
    if best[0] < len(asked) and {"\ufffd", "\0"} & set("".join(choice.names)):
        raise ValueError(NOT_UTF8)
    if best[0] < len(asked) and len(choice.names) == 1 and not separator:
        raise ValueError(f"the header {choice.names[0][:60]!r} has no known separator; pass --sep")
    return choice


class Delimited:
    """Parses the blocks below a header. Unless it `may_end` there, a block has no totals."""

    def __init__(self, header: Header, cells: Cells, live: bool) -> None:
        self._cells, self._live, self._separator = cells, live, header.separator
        places = cells.columns.locate(header.names)
        self._places = dict(sorted(places.items(), key=lambda item: item[1]))
        self._width = len(header.names)
        self._named = max(at for at, name in enumerate(header.names, 1) if name.strip())
        self._padding = b' \t\r"' + header.separator.encode()
        self._nulls: list[str] | None = None  # looking for them is slower, so only once needed
        self.may_end = not live
        self.first_rows = b""  # of the source, which show the labels that are levels
        cells.numerals.wary = header.separator == ";"

    def parse(self, data: bytes, line: int, final: bool) -> tuple[SourceBatch, int, int]:
        """The whole records of some lines that follow `line`, and the bytes and lines they took."""
        totals = self._find_totals(data) if self.may_end else None
        if totals and not final:  # it waits: if any row follows it, it is data
            data, totals = data[: totals.start()], None
        if not data:
            return SourceBatch.empty(), 0, 0
        batch, size, lines = self._quickly(data) or self._carefully(data, final)
        place = lines + 1 - data.count(b"\n", totals.start()) if totals else 0
        if totals and place in batch.places[-1:]:
            cause = f"{totals[1].decode()!r} marks a row of totals (if it is data, move it up)"
            batch.reject([Fault(place, cause)])
        batch.places += line
        batch.faults = [fault._replace(place=fault.place + line) for fault in batch.faults]
        return self._cells.convert(batch), size, lines

    def _find_totals(self, data: bytes) -> re.Match[bytes] | None:
        """A spreadsheet's closing row of sums, whose label may be in a column that is not read.

        A label that earlier rows have too is a level, as "average" may be.
        """
        tail = data[-_LONGEST_TOTALS:]
        end = len(data) - len(tail) + len(tail.rstrip(self._padding + b"\n"))
        start = data.rfind(b"\n", 0, end) + 1
        self.first_rows = self.first_rows or data[: min(start, _LONGEST_TOTALS)]
        if not (found := _TOTALS.match(data, start)):
            return None
        alike = re.compile(_LABELLED_ROW % found[1], re.M)
        return None if alike.search(self.first_rows) or alike.search(data, 0, start) else found

    def _read(self, data: bytes, quoted: bool, numbers: bool) -> pl.DataFrame | None:
        kinds = self._cells.columns.contents
        floats = {
            at
            for name, at in self._places.items()
            if numbers and kinds[name] is ColumnContent.NUMBER
        }
        schema = {str(at): pl.Float64 if at in floats else pl.String for at in range(self._width)}
        nulls = self._nulls if numbers and ColumnContent.KEPT not in kinds.values() else None
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=self._separator,
                quote_char='"' if quoted else None,
                schema=schema,
                columns=list(self._places.values()) if len(self._places) < self._width else None,
                null_values=nulls,
            )
        except pl.exceptions.PolarsError:
            return None
        frame.columns = list(self._places)
        return frame

    def _frame(self, data: bytes, quoted: bool) -> pl.DataFrame | None:
        """With polars reading the numbers, if they are known to be spelt its way."""
        decimal = self._cells.numerals.decimal
        if decimal == "." or (decimal is None and b"." not in data):
            if (frame := self._read(data, quoted, numbers=True)) is not None:
                return frame
            self._nulls = self._cells.missing[1:]
        return self._read(data, quoted, numbers=False)

    def _quickly(self, data: bytes) -> tuple[SourceBatch, int, int] | None:
        if data.startswith(codecs.BOM_UTF8):
            return None  # polars would drop it, but only where it happens to start a block
        frame, quoted = None, b'"' in data
        if len(self._places) == self._width and not quoted:
            # Reading every column, polars refuses a long row, and ends a short one with a null.
            if (frame := self._frame(data, quoted)) is None:
                return None
            if not frame.to_series(-1).has_nulls():
                return SourceBatch(frame, np.arange(1, len(frame) + 1)), len(data), len(frame)
        records = scan(data, self._separator)
        if records is None or not len(records.ends):
            return None
        size = int(records.ends[-1]) + 1
        frame = self._frame(data[:size], quoted) if frame is None else frame
        if frame is None or len(frame) != len(records.ends):
            return None
        keep = np.ones(len(frame), bool)
        is_odd = (records.fields < self._named) | (records.fields > self._width)
        is_void = frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        for row in np.flatnonzero(is_odd | is_void).tolist():
            start = records.ends[row - 1] + 1 if row else 0
            keep[row] = bool(data[start : records.ends[row]].strip(self._padding))
            if keep[row] and is_odd[row]:
                return None
        if not keep.all():
            frame = frame.filter(keep)
        first_lines = np.append(0, records.last_lines[:-1]) + 1
        return SourceBatch(frame, first_lines[keep]), size, int(records.last_lines[-1])

    def _carefully(self, data: bytes, final: bool) -> tuple[SourceBatch, int, int]:
        lines = data.split(b"\n")[:-1]
        rows, places, faults, done = [], [], [], 0
        unreadable = _not_utf8(data, lines)
        while done < len(lines):
            rest = _Lines(lines, done)
            try:
                for fields in csv.reader(
                    rest, delimiter=self._separator, skipinitialspace=True, strict=True
                ):
                    place, done = done + 1, rest.read
                    if done > place or rest.hid_a_return:
                        fields = _as_written(fields, lines[place - 1 : done])
                    if unreadable and not unreadable.isdisjoint(range(place, done + 1)):
                        faults.append(Fault(place, NOT_UTF8, ambiguous=True))
                    elif not "".join(fields).strip():
                        continue
                    elif len(fields) < self._named or "".join(fields[self._width :]).strip():
                        cause = f"it has {len(fields)} fields, but the header has {self._named}"
                        faults.append(Fault(place, cause))
                    else:
                        rows.append(
                            [fields[at] if at < len(fields) else "" for at in self._places.values()]
                        )
                        places.append(place)
            except csv.Error:
                is_overdue = self._live and len(lines) - done > _MOST_LIVE_LINES
                if rest.ran_out and not final and not is_overdue:
                    break
                done += 1  # only this line is lost: the next may well be a row
                faults.append(Fault(done, "a quote is not closed, or has text after it"))
        frame = pl.DataFrame(rows, dict.fromkeys(self._places, pl.String), orient="row")
        size = sum(map(len, islice(lines, done))) + done
        return SourceBatch(frame, np.array(places, np.int64), faults), size, done


class _Lines:
    """Lines as text, which tell how many have been read and whether more were wanted."""

    def __init__(self, lines: list[bytes], read: int) -> None:
        self._lines, self.read, self.ran_out = lines, read, False
        self.hid_a_return = False

    def __iter__(self) -> Iterator[str]:
        while self.read < len(self._lines):
            self.read += 1
            text = self._lines[self.read - 1].rstrip(_LINE_PADDING).decode(errors="replace")
            self.hid_a_return = "\r" in text
            yield text.replace("\r", _HIDDEN_RETURN) + "\n"
        self.ran_out = True


def _as_written(fields: list[str], lines: list[bytes]) -> list[str]:
    """A record's fields with the returns and the padding that `_Lines` took from its lines."""
    endings = (line[len(line.rstrip(_LINE_PADDING)) :].decode() + "\n" for line in lines)
    restored = [re.sub("\n", lambda _: next(endings), field) for field in fields]
    return [field.replace(_HIDDEN_RETURN, "\r") for field in restored]


def _not_utf8(data: bytes, lines: list[bytes]) -> set[int]:
    if data.isascii():
        return set()
    return {at for at, line in enumerate(lines, 1) if line.decode(errors="ignore").encode() != line}
