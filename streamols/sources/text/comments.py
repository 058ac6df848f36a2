"""Telling comments from rows that happen to start with "#", such as "#12,3,900"."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from streamols.data.faults import Fault
from streamols.sources.batch import SourceBatch
from streamols.sources.settings import Notation, Settings
from streamols.sources.text.dialect import Dialect, is_value

_SPREADSHEET_ERROR = re.compile(rb"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")


def comment_mark(notation: Notation) -> bytes:
    """What a comment would start with. It is empty if the user says that there are none."""
    return b"#" if notation.comment is None else notation.comment.encode()


def is_marked(line: bytes, mark: bytes) -> bool:
    """Whether a line starts as a comment does."""
    return bool(mark) and line.startswith(mark) and not _SPREADSHEET_ERROR.match(line)


def without_mark(line: bytes, mark: bytes) -> bytes:
    return line.lstrip(mark).lstrip(b" ")


def record_places(batch: SourceBatch) -> np.ndarray:
    """The first line of each record, good or bad, in order."""
    return np.sort(np.append(batch.places, [fault.place for fault in batch.faults]).astype(int))


def drop_records(batch: SourceBatch, places: Sequence[int]) -> None:
    """Take records out of a batch, as if their lines were blank."""
    batch.reject([Fault(place, "") for place in places])
    dropped = set(places)
    batch.faults = [fault for fault in batch.faults if fault.place not in dropped]


class Comments:
    """Takes the comments out of one CSV file's batches.

    Only the file's first lines count as evidence, so that a line means the same in a resumed run,
    and in whichever piece of the file it falls.

    Args:
        dialect: That of the file.
        width: The number of fields in a row.
        settings: They may name the mark, which settles every doubt.
        are_shown: Whether there is a comment in or above the header.
    """

    def __init__(self, dialect: Dialect, width: int, settings: Settings, are_shown: bool) -> None:
        self.mark = comment_mark(settings)
        self._dialect = dialect
        self._width = width
        self._spell = settings.spell
        self._are_shown = are_shown or settings.comment is not None
        self.is_settled = settings.comment is not None

    def learn(self, first_lines: Sequence[bytes]) -> None:
        """Settle what a marked line is, from the lines just below the header."""
        lines = [line for line in first_lines if line.strip()]
        if self.is_settled or not lines:
            return
        self.is_settled = True
        rows = [line for line in lines if not self._is_prose(line)]
        self._are_shown |= len(rows) < len(lines)
        if rows and all(is_marked(row, self.mark) and row[1:2] != b" " for row in rows):
            self.mark = b""  # The first column holds values such as "#12" or "#ff0000".

    def _is_prose(self, line: bytes) -> bool:
        """Whether a line is marked and could not be a row, whole or cut short."""
        if not is_marked(line, self.mark):
            return False
        fields = self._dialect.fields(line)
        is_spaced = line.lstrip(self.mark)[:1].isspace()
        if not any(map(is_value, fields)):
            return is_spaced or len(fields) != self._width
        return is_spaced and len(fields) != self._width

    def remove(self, batch: SourceBatch, data: bytes) -> None:
        """Drop the comments from the batch that `data` gave, and blame the doubtful lines."""
        if not self.mark or self.mark not in data:  # One byte is much the quicker to look for.
            return
        if not data.startswith(self.mark) and b"\n" + self.mark not in data:
            return
        lines = data.split(b"\n")
        # A line within a quoted cell starts no record, so it is not among these.
        marked = [at for at in record_places(batch).tolist() if is_marked(lines[at - 1], self.mark)]
        doubtful = []
        if not self._are_shown:
            doubtful = [at for at in marked if not self._is_prose(lines[at - 1])]
        drop_records(batch, marked)

        skip = self._spell("comment", "#")
        keep = self._spell("comment", "")
        cause = f"it could be a comment or a row; pass {skip} to skip such lines, or {keep} if not"
        batch.faults += [Fault(at, cause, ambiguous=True) for at in doubtful]
