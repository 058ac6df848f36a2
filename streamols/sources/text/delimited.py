"""CSV and its relatives: polars for a regular block, and the csv module for one that is not."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from streamols.data.faults import Fault
from streamols.sources.batch import Parsed, SourceBatch
from streamols.sources.formats import not_utf8
from streamols.sources.selection import ColumnContent
from streamols.sources.text.cells import Cells
from streamols.sources.text.comments import Comments
from streamols.sources.text.dialect import LONGEST_RECORD
from streamols.sources.text.header import Header
from streamols.sources.text.record_bounds import count_newlines, scan
from streamols.sources.text.table_end import TableEnd

_LABELLED_ROW = rb'^[ \t",;|]*(%b):?[" ]*[,;|\t]'
_TOTALS = re.compile(_LABELLED_ROW % rb"(?:grand |sub)?totals?|sum|summe|average|mean", re.I | re.M)
_LONGEST_TOTALS = 1 << 16
_LINE_PADDING = b"\r "
# The csv module would end a line at a CR, so it is shown this, which no decoded text has.
_HIDDEN_RETURN = "\ud80d"
_FIRST_LINES = 100
_MOST_LIVE_LINES = 50  # that a live source waits for a quote to be closed


class Delimited:
    """Parses the blocks below a header.

    Attributes:
        may_end: Whether the source may end with the next block, which may then end in totals.
        first_rows: The source's first rows, which show the labels that are levels.
    """

    def __init__(self, header: Header, cells: Cells, live: bool) -> None:
        self._cells = cells
        self._live = live
        self._separator = header.separator
        places = cells.columns.locate(header.names)
        self._places = dict(sorted(places.items(), key=lambda item: item[1]))
        self._width = len(header.names)
        self._n_named = header.n_named
        self._dialect = header.dialect
        self._is_header_short = header.is_too_short
        self._padding = b' \t\r"' + header.separator.encode()
        self._nulls: list[str] | None = None  # Looking for them is slow, so it waits for a need.
        self.may_end = not live
        self.first_rows = b""
        cells.numerals.wary = header.separator == ";"

        settings = cells.settings
        self._comments = Comments(header.dialect, self._width, settings, header.has_comments)
        self._comments.learn(header.first_lines)
        self._table_end = TableEnd(header, self._places, cells)
        # A live log goes on after whatever a restart wrote to it.
        self._seeks_table_end = settings.tables == "first" or not (settings.tables or live)

    def parse(self, data: bytes, lines_before: int, final: bool) -> Parsed:
        """The whole records among some lines. If the lines are `final`, all of them are taken."""
        if self._table_end.is_passed():
            return Parsed(SourceBatch.empty(), len(data), count_newlines(data))
        text = self._dialect.squeezed(data if lines_before else data.removeprefix(codecs.BOM_UTF8))
        if not self._comments.is_settled:
            self._comments.learn(text.split(b"\n", _FIRST_LINES)[:-1])

        batch, size, lines = self._rows(text, final, self.may_end)
        if not lines:
            return Parsed(batch, 0, 0)
        if len(text) != len(data):
            size = _size_of_lines(data, lines)

        end = None
        if self._seeks_table_end:
            end = self._table_end.find(batch, text, lines_before, lines)
        if end is not None and self._table_end.is_passed():
            batch = self._rows(text[: _size_of_lines(text, end)], final=True, may_end=True).batch
            size = len(data)
            lines = count_newlines(data)
        self._comments.remove(batch, text)
        if end is not None:
            self._table_end.blame(batch, end)

        batch.places += lines_before
        batch.faults = [fault._replace(place=fault.place + lines_before) for fault in batch.faults]
        if batch.frame.width:
            batch = self._cells.convert(batch)
        if self._cells.settings.keep_bad_rows:
            batch.keep_bad_lines(data, lines_before)
        return Parsed(batch, size, lines)

    def _rows(self, data: bytes, final: bool, may_end: bool) -> Parsed:
        """The records as yet unconverted, with their places counted from the start of `data`."""
        totals = self._find_totals(data) if may_end else None
        if totals and not final:  # The line waits, since it is data if any row follows it.
            data = data[: totals.start()]
            totals = None
        if not data:
            return Parsed(SourceBatch.empty(), 0, 0)

        batch, size, lines = self._quickly(data) or self._carefully(data, final)
        if totals:
            place = lines + 1 - data.count(b"\n", totals.start())
            if place in batch.places[-1:]:
                cause = f"{totals[1].decode()!r} marks a row of totals (if it is data, move it up)"
                batch.reject([Fault(place, cause)])
        return Parsed(batch, size, lines)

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
        if alike.search(self.first_rows) or alike.search(data, 0, start):
            return None
        return found

    def _read(self, data: bytes, quoted: bool, numbers: bool) -> pl.DataFrame | None:
        """The wanted columns, or None if polars refuses. Without `numbers` they are all text."""
        contents = self._cells.columns.contents
        schema: dict[str, type[pl.DataType]] = {str(at): pl.String for at in range(self._width)}
        nulls = None
        if numbers:
            for name, at in self._places.items():
                if contents[name] is ColumnContent.NUMBER:
                    schema[str(at)] = pl.Float64
            if ColumnContent.KEPT not in contents.values():
                nulls = self._nulls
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

    def _quickly(self, data: bytes) -> Parsed | None:
        """Parse a regular block with polars. None says that the block is not regular."""
        if data.startswith(codecs.BOM_UTF8):
            return None  # Polars would drop it, but only where it happens to start a block.
        quoted = b'"' in data
        frame = None
        if len(self._places) == self._width and not quoted:
            # Reading every column, polars refuses a long row, and ends a short one with a null.
            frame = self._frame(data, quoted)
            if frame is None:
                return None
            if not frame.to_series(-1).has_nulls():
                batch = SourceBatch(frame, np.arange(1, len(frame) + 1))
                return Parsed(batch, len(data), len(frame))

        records = scan(data, self._separator)
        if records is None or not len(records.ends):
            return None
        size = int(records.ends[-1]) + 1
        if frame is None:
            frame = self._frame(data[:size], quoted)
        if frame is None or len(frame) != len(records.ends):
            return None

        is_row = np.ones(len(frame), bool)
        is_odd = (records.fields < self._n_named) | (records.fields > self._width)
        is_all_null = frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        for row in np.flatnonzero(is_odd | is_all_null).tolist():
            start = records.ends[row - 1] + 1 if row else 0
            is_row[row] = bool(data[start : records.ends[row]].strip(self._padding))
            if is_row[row] and is_odd[row]:
                return None
        if not is_row.all():
            frame = frame.filter(is_row)
        first_lines = np.append(0, records.last_lines[:-1]) + 1
        return Parsed(SourceBatch(frame, first_lines[is_row]), size, int(records.last_lines[-1]))

    def _carefully(self, data: bytes, final: bool) -> Parsed:
        """Parse any block with the csv module, and find the fault of each bad record."""
        lines = data.split(b"\n")[:-1]
        undecodable = _undecodable_lines(data, lines)
        rows = []
        places = []
        faults = []
        n_taken = 0
        for place, n_taken, fields in self._records(lines, final):
            if fields is None:
                faults.append(Fault(place, "a quote is not closed, or has text after it"))
            elif undecodable and not undecodable.isdisjoint(range(place, n_taken + 1)):
                faults.append(Fault(place, not_utf8(self._cells.settings.spell), ambiguous=True))
            elif not "".join(fields).strip():
                continue
            elif len(fields) < self._n_named or "".join(fields[self._width :]).strip():
                cause = f"it has {len(fields)} fields, but the header has {self._n_named}"
                if self._is_header_short:
                    cause += f" (name every column with {self._cells.settings.spell('names')})"
                faults.append(Fault(place, cause))
            else:
                fields += [""] * (self._width - len(fields))
                rows.append([fields[at] for at in self._places.values()])
                places.append(place)
        frame = pl.DataFrame(rows, dict.fromkeys(self._places, pl.String), orient="row")
        size = sum(map(len, islice(lines, n_taken))) + n_taken
        return Parsed(SourceBatch(frame, np.array(places, np.int64), faults), size, n_taken)

    def _records(
        self, lines: list[bytes], final: bool
    ) -> Iterator[tuple[int, int, list[str] | None]]:
        """Each record's first and last line, and its fields. A line with a stray quote has None."""
        csv.field_size_limit(LONGEST_RECORD)
        n_done = 0
        while n_done < len(lines):
            rest = _Lines(lines, n_done)
            reader = csv.reader(rest, delimiter=self._separator, skipinitialspace=True, strict=True)
            try:
                for fields in reader:
                    first = n_done + 1
                    n_done = rest.n_read
                    if n_done > first or rest.hid_a_return:
                        fields = _as_written(fields, lines[first - 1 : n_done])
                    yield first, n_done, fields
            except csv.Error:
                is_overdue = self._live and len(lines) - n_done > _MOST_LIVE_LINES
                if rest.ran_out and not final and not is_overdue:
                    return  # The next block may close the quote.
                n_done += 1  # Only this line is lost, since the next may well be a row.
                yield n_done, n_done, None


class _Lines:
    """Lines as text, which tell how many have been read and whether more were wanted."""

    def __init__(self, lines: list[bytes], n_read: int) -> None:
        self._lines = lines
        self.n_read = n_read
        self.ran_out = False
        self.hid_a_return = False

    def __iter__(self) -> Iterator[str]:
        while self.n_read < len(self._lines):
            self.n_read += 1
            text = self._lines[self.n_read - 1].rstrip(_LINE_PADDING).decode(errors="replace")
            self.hid_a_return = "\r" in text
            yield text.replace("\r", _HIDDEN_RETURN) + "\n"
        self.ran_out = True


def _size_of_lines(data: bytes, n_lines: int) -> int:
    return len(data) - len(data.split(b"\n", n_lines)[-1])


def _as_written(fields: list[str], lines: list[bytes]) -> list[str]:
    """A record's fields with the returns and the padding that `_Lines` took from its lines."""
    endings = (line[len(line.rstrip(_LINE_PADDING)) :].decode() + "\n" for line in lines)
    restored = [re.sub("\n", lambda _: next(endings), field) for field in fields]
    return [field.replace(_HIDDEN_RETURN, "\r") for field in restored]


def _undecodable_lines(data: bytes, lines: list[bytes]) -> set[int]:
    """The numbers of the lines that are not UTF-8."""
    if data.isascii():
        return set()
    return {at for at, line in enumerate(lines, 1) if line.decode(errors="ignore").encode() != line}
