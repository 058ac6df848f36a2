"""Finding the header of a CSV file, which may lie below a title, and its separator."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamols.sources.formats import not_utf8
from streamols.sources.selection import HeaderIndex, WantedColumns, folded
from streamols.sources.settings import Settings
from streamols.sources.text.comments import comment_mark, is_marked, without_mark
from streamols.sources.text.dialect import LONGEST_RECORD, Dialect, Record, is_value

__all__ = ["LONGEST_RECORD", "Header", "find_header"]

_DIALECTS = (*map(Dialect, ",\t;|"), Dialect(" ", is_aligned=True))
_MOST_TITLE_LINES = 100
_ENOUGH_LINES = 10
_UNQUOTED_SEPARATOR = re.compile(rb'(?:"[^"]*"|[^",\t;|])*+[,\t;|]')
_HASH_IN_A_NAME = re.compile(rb"#(\S| of )")  # as in "#id" and "# of rooms"


class Header(NamedTuple):
    """The names of a file's columns, and what else its first lines show.

    Attributes:
        names: One for each field of a row. A column with no name has "".
        separator: The character between fields.
        size, lines: Those of the header and any title above it.
        is_aligned: Whether any run of blanks is one separator.
        has_comments: Whether there is a comment in or above the header.
        is_too_short: Whether all the first rows have more fields than there are names.
        first_lines: Some of the lines below it.
    """

    names: list[str]
    separator: str
    size: int
    lines: int
    is_aligned: bool = False
    has_comments: bool = False
    is_too_short: bool = False
    first_lines: Sequence[bytes] = ()

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.separator, self.is_aligned)

    @property
    def n_named(self) -> int:
        """The number of fields up to the last one with a name."""
        return max(at for at, name in enumerate(self.names, 1) if name.strip())


class _Evidence(NamedTuple):
    """How much a line looks like the header. The earlier fields count for more."""

    n_named: int
    has_several_fields: bool
    fits_next_line: bool
    is_no_comment: bool


def find_header(
    data: bytes, columns: WantedColumns, settings: Settings, final: bool
) -> Header | None:
    """The line that names most of the columns. Unless the data are `final`, None if it may come."""
    lines = data.split(b"\n", _MOST_TITLE_LINES + _count_opening_comments(data, settings))
    if not final or b"\n" in lines[-1]:
        lines.pop()
    sizes = [len(line) + 1 for line in lines]
    lines = [line.removeprefix(codecs.BOM_UTF8) for line in lines]
    may_wait = not final and len(lines) < _ENOUGH_LINES

    if settings.names:
        header = _with_given_names(lines, list(settings.names), settings, may_wait)
    else:
        header = _with_own_names(lines, columns.asked, settings, may_wait)
    if header is None:
        return None
    mark = comment_mark(settings)
    has_comments_above = any(is_marked(line, mark) for line in lines[: header.lines][:-1])
    return header._replace(
        size=min(sum(sizes[: header.lines]), len(data)),
        has_comments=header.has_comments or has_comments_above,
        first_lines=[header.dialect.squeezed(line) for line in lines[header.lines :]],
    )


def _count_opening_comments(data: bytes, settings: Settings) -> int:
    mark = comment_mark(settings)
    opening = re.match(rb"(?:%b.*\n)*+" % re.escape(mark), data) if mark else None
    return opening[0].count(b"\n") if opening else 0


def _dialects(settings: Settings) -> Sequence[Dialect]:
    return [Dialect(settings.sep)] if settings.sep else _DIALECTS


def _with_own_names(
    lines: list[bytes], asked: list[str], settings: Settings, may_wait: bool
) -> Header | None:
    header, n_named = _likeliest(lines, asked, settings)
    lacks_columns = n_named < len(asked)
    if lacks_columns and may_wait:
        return None
    if header is None:
        raise ValueError("there is no header line")
    if not lacks_columns:
        return header

    spell = settings.spell
    if {"\ufffd", "\0"} & set("".join(header.names)):
        raise ValueError(not_utf8(spell))
    if len(header.names) == 1 and not settings.sep and not is_value(header.names[0]):
        raise ValueError(
            f"the header {header.names[0][:60]!r} has no known separator; pass {spell('sep')}"
        )
    if any(map(is_value, header.names)):
        index = HeaderIndex(header.names)
        try:
            for name in asked:
                index.find(name)
        except ValueError as error:
            raise ValueError(f"{error}; a file with no header needs {spell('names')}") from None
    return header


def _likeliest(
    lines: list[bytes], asked: list[str], settings: Settings
) -> tuple[Header | None, int]:
    """The best candidate under any of the separators, and how many columns it names."""
    mark = comment_mark(settings)
    header = None
    best = _Evidence(-1, False, False, False)
    for dialect in _dialects(settings):
        records = _records(lines, dialect, mark)
        for at, record in enumerate(records):
            is_comment = is_marked(record.line, mark)
            is_data = all(name.strip()[-1:].isdigit() for name in record.fields)
            if is_data and not is_comment and at > 0 and best.n_named > 0:
                break
            rows = [row for row in records[at + 1 :] if not is_marked(row.line, mark)]
            for candidate in _readings(record, rows, dialect, mark):
                index = HeaderIndex(candidate.names)
                evidence = _Evidence(
                    n_named=sum(1 for name in asked if index.matching(name)),
                    has_several_fields=len(candidate.names) > 1,
                    fits_next_line=all(len(row.fields) == len(candidate.names) for row in rows[:1]),
                    is_no_comment=not is_comment,
                )
                # Of comments that are as likely, the header is the one nearest to the rows.
                is_nearer = is_comment and header is not None and header.lines < candidate.lines
                if evidence > best or (evidence == best and is_nearer):
                    best = evidence
                    header = candidate
            if best == (len(asked), True, True, True):
                return header, best.n_named
    return header, best.n_named


def _records(lines: list[bytes], dialect: Dialect, mark: bytes) -> list[Record]:
    """The records among some lines. A comment is one by itself, even if it opens a quote."""
    return dialect.records(
        [
            line.replace(b'"', b"") if is_marked(line, mark) and line.count(b'"') % 2 else line
            for line in lines
        ]
    )


def _readings(
    record: Record, rows: list[Record], dialect: Dialect, mark: bytes
) -> Iterator[Header]:
    """The headers that a record could be, the likelier first."""
    if dialect.is_aligned and _UNQUOTED_SEPARATOR.match(record.line):
        return
    readings = [(record.fields, False)]
    if is_marked(record.line, mark):  # numpy writes its header as a comment.
        readings.insert(0, (dialect.fields(without_mark(record.line, mark)), True))
        if _HASH_IN_A_NAME.match(record.line):
            readings.reverse()

    for names, is_comment in readings:
        if not "".join(names).strip() or (is_comment and not names[0].strip()):
            continue
        is_too_short = bool(rows) and all("".join(row.fields[len(names) :]).strip() for row in rows)
        if is_too_short and _has_row_names(record, rows):
            names = ["", *names]
            is_too_short = False
        # Any sentence has spaces, so they are separators only if a row bears that out.
        is_borne_out = len(names) > 1 and bool(rows) and len(rows[0].fields) >= len(names)
        if is_borne_out or not dialect.is_aligned:
            separator, is_aligned = dialect
            yield Header(names, separator, 0, record.n_lines, is_aligned, is_comment, is_too_short)


def _has_row_names(header: Record, rows: list[Record]) -> bool:
    """Whether the lines are as R writes them: each row starts with a quoted name of its own.

    Without the quotes, the name that is lacking could as well be the last one.
    """
    are_quoted = all(record.line.startswith(b'"') for record in [header, *rows])
    are_distinct = len({row.fields[0] for row in rows}) == len(rows)
    return are_quoted and are_distinct and len(rows[0].fields) == len(header.fields) + 1


def _with_given_names(
    lines: list[bytes], names: list[str], settings: Settings, may_wait: bool
) -> Header | None:
    """The user's names. They replace any title or header that is above the first row."""
    mark = comment_mark(settings)
    records = {dialect: _records(lines, dialect, mark) for dialect in _dialects(settings)}

    def support(dialect: Dialect) -> tuple[int, int]:
        fitting = [row.fields for row in records[dialect] if _n_filled(row, names) == len(names)]
        return len(fitting), sum(is_value(field) for fields in fitting for field in fields)

    dialect = max(records, key=support)
    n_lines = 0
    has_comments = False
    for record in records[dialect]:
        if not _is_above_rows(record, names, mark):
            break
        n_lines = record.n_lines
        has_comments |= is_marked(record.line, mark)
    else:
        if may_wait:
            return None

    if not support(dialect)[0] and any(record.n_lines > n_lines for record in records[dialect]):
        if may_wait:
            return None
        option = settings.spell("names")
        raise ValueError(f"{option} has {len(names)} names, but no row has that many fields")
    return Header(names, dialect.separator, 0, n_lines, dialect.is_aligned, has_comments)


def _n_filled(record: Record, names: list[str]) -> int:
    """The number of a record's fields, without the empty ones that trailing separators add."""
    if "".join(record.fields[len(names) :]).strip():
        return len(record.fields)
    return min(len(record.fields), len(names))


def _is_above_rows(record: Record, names: list[str], mark: bytes) -> bool:
    """Whether a record is a comment, a title, or a header that the names are to replace."""
    fits = _n_filled(record, names) == len(names)
    is_comment = is_marked(record.line, mark)
    if any(map(is_value, record.fields)):
        return is_comment and not fits
    has_a_name = not set(map(folded, names)).isdisjoint(map(folded, record.fields))
    return is_comment or has_a_name or not fits
