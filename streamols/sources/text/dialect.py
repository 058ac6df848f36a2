"""How the lines of a CSV file divide into fields, for the few lines that need a close look."""

from __future__ import annotations

import csv
import re
from typing import NamedTuple

LONGEST_RECORD = 16 << 20

_QUOTED_OR_BLANKS = re.compile(rb'("[^"]*")|[ \t]+')
_UNEVEN_BLANKS = (b"  ", b"\t", b"\n ", b" \n", b" \r")
_VALUE = re.compile(r"(?!.*[;|\t])\W*\d[\W\detz]*|true|false", re.IGNORECASE)


def is_value(field: str) -> bool:
    """Whether a field looks like a number, a date or a truth value, and so not like a name."""
    return _VALUE.fullmatch(field.strip()) is not None


class Record(NamedTuple):
    """Some fields, the line on which they start, and the number of lines read by their end."""

    fields: list[str]
    line: bytes
    n_lines: int


class Dialect(NamedTuple):
    """A separator. If the columns are aligned, it is a space that stands for any run of blanks."""

    separator: str
    is_aligned: bool = False

    def squeezed(self, data: bytes) -> bytes:
        """The same lines, with exactly one separator between fields."""
        if not self.is_aligned:
            return data
        if not data.startswith(b" ") and not any(blanks in data for blanks in _UNEVEN_BLANKS):
            return data
        return b"\n".join(map(_squeezed_line, data.split(b"\n")))

    def records(self, lines: list[bytes]) -> list[Record]:
        """Each record that is not blank."""
        csv.field_size_limit(LONGEST_RECORD)
        text = (self.squeezed(line).decode(errors="replace").replace("\r", "") for line in lines)
        reader = csv.reader(
            (line + "\n" for line in text), delimiter=self.separator, skipinitialspace=True
        )
        records = []
        n_read = 0
        try:
            for fields in reader:
                if "".join(fields).strip():
                    records.append(Record(fields, lines[n_read], reader.line_num))
                n_read = reader.line_num
        except csv.Error:
            return []
        return records

    def fields(self, line: bytes) -> list[str]:
        """The fields of one line. A blank line has none."""
        records = self.records([line])
        return records[0].fields if records else []


def _squeezed_line(line: bytes) -> bytes:
    if b'"' not in line:
        return b" ".join(line.split())
    return _QUOTED_OR_BLANKS.sub(lambda found: found[1] or b" ", line.strip())
