"""Where a CSV file's first table ends, so that its rows are never mixed with a second one's.

A second table is a blank line, then a title or a header, and then rows. Words with no rows below
them are only footnotes.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator

import numpy as np

from streamols.data.faults import Fault
from streamols.sources.batch import SourceBatch
from streamols.sources.selection import ColumnContent
from streamols.sources.text.cells import Cells
from streamols.sources.text.comments import (
    comment_mark,
    drop_records,
    is_marked,
    record_places,
    without_mark,
)
from streamols.sources.text.dialect import is_value
from streamols.sources.text.header import Header

_NEVER_WORDS = (ColumnContent.MEASURE, ColumnContent.NUMBER, ColumnContent.DATE)


class Stage(enum.StrEnum):
    """What the latest lines of a file were. The values are saved in states."""

    TOP = "top"  # the header, with no row yet
    ROWS = "rows"
    GAP = "gap"  # a blank line below rows
    HEADING = "heading"  # a title or header below a gap
    BEYOND = "beyond"  # what the user chose to leave out


class TableEnd:
    """Watches one file's blocks for the end of its first table.

    Args:
        header: That of the first table.
        places: Where each wanted column is among the fields.
        cells: It keeps the stage, which must last from one run to the next.
    """

    def __init__(self, header: Header, places: dict[str, int], cells: Cells) -> None:
        self._dialect = header.dialect
        self._n_named = header.n_named
        self._width = len(header.names)
        self._header_lines = header.lines
        self._places = places
        self._cells = cells
        self._mark = comment_mark(cells.settings)
        self._stops = cells.settings.tables == "first"
        self._lines_seen: int | None = None

    @property
    def stage(self) -> Stage:
        return Stage(self._cells.stage or Stage.ROWS)

    @stage.setter
    def stage(self, stage: Stage) -> None:
        self._cells.stage = None if stage is Stage.ROWS else stage.value

    def is_passed(self) -> bool:
        """Whether all further lines are to be left out."""
        if self.stage is Stage.BEYOND and not self._stops:
            option = self._cells.settings.spell("tables", "first")
            raise ValueError(f"its earlier rows were read with {option}; pass that again")
        return self.stage is Stage.BEYOND

    def find(self, batch: SourceBatch, data: bytes, lines_before: int, n_lines: int) -> int | None:
        """The number of the block's lines that are in the first table, if that ends here.

        Args:
            batch: What was parsed from the block, with places counted from the block's start.
            data: The block.
            lines_before: The file's lines above it.
            n_lines: The lines that the batch took.
        """
        if lines_before == self._header_lines:
            self.stage = Stage.TOP
        elif self._lines_seen not in (None, lines_before):
            self.stage = Stage.ROWS  # This is a piece from elsewhere in the file.
        self._lines_seen = lines_before + n_lines

        has_no_gaps = len(batch.places) == n_lines > 0
        if has_no_gaps and self.stage in (Stage.TOP, Stage.ROWS):
            self.stage = Stage.ROWS
            return None

        end = 0
        for place, line in self._telling_lines(batch, data.split(b"\n"), n_lines):
            if line is None:
                if self.stage is Stage.ROWS:
                    self.stage = Stage.GAP
                    end = place - 1
            elif self._starts_another_table(line):
                self.stage = Stage.BEYOND if self._stops else Stage.ROWS
                return end
        return None

    def blame(self, batch: SourceBatch, end: int) -> None:
        """Make the first record below the end, if it was kept, a fault that cannot be skipped."""
        places = record_places(batch)
        below = places[places > end]
        if not len(below):
            return
        place = int(below[0])
        spell = self._cells.settings.spell
        cause = (
            f"a second table starts here; pass {spell('tables', 'first')} to read only the one "
            f"above, or {spell('tables', 'all')} if the rows belong together"
        )
        drop_records(batch, [place])
        batch.faults.append(Fault(place, cause, ambiguous=True))

    def _telling_lines(
        self, batch: SourceBatch, lines: list[bytes], n_lines: int
    ) -> Iterator[tuple[int, bytes | None]]:
        """The first line of each record that may change the stage, and None for each gap."""
        starts = np.append(record_places(batch), n_lines + 1)
        follows_a_skip = np.diff(starts, prepend=0) > 1
        for place, may_follow_gap in zip(starts.tolist(), follows_a_skip.tolist(), strict=True):
            if may_follow_gap and self._is_blank(lines[place - 2]):
                yield place - 1, None
            if place <= n_lines and self._cells.stage is not None:
                yield place, lines[place - 1]

    def _is_blank(self, line: bytes) -> bool:
        closes_a_cell = line.count(b'"') % 2
        return not closes_a_cell and not line.strip(b' \t\r"' + self._dialect.separator.encode())

    def _starts_another_table(self, line: bytes) -> bool:
        """Move to the stage that a line leads to, unless it proves the first table to be over."""
        is_comment = is_marked(line, self._mark)
        fields = self._dialect.fields(without_mark(line, self._mark) if is_comment else line)
        n_values = sum(map(is_value, fields))
        fits = len(fields) >= self._n_named and not "".join(fields[self._width :]).strip()

        if n_values and self.stage is Stage.HEADING:
            return not is_comment and (fits or n_values > 1)
        if fits and not self._has_word_for_number(fields):
            if n_values:  # With none, it may be a title that a spreadsheet padded.
                self.stage = Stage.ROWS
        elif not n_values and self.stage is Stage.GAP and (fits or not is_comment):
            self.stage = Stage.HEADING
            return self._stops
        return False

    def _has_word_for_number(self, fields: list[str]) -> bool:
        contents = self._cells.columns.contents
        cells = [
            fields[at].strip()
            for name, at in self._places.items()
            if contents[name] in _NEVER_WORDS and at < len(fields)
        ]
        return any(cell not in self._cells.blank and not is_value(cell) for cell in cells)
