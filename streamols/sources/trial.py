"""What a live stream's columns hold, when its first few rows may be the odd ones.

A file's first block has enough values for a vote, but a stream's may be a single event. Its rows
are therefore given out at once, as the kind that they seem to be, while the vote stays open. Rows
that disagree wait for it, and if they win, every row given out before them was a bad one.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from streamols.sources.batch import SourceBatch
from streamols.sources.selection import UNSETTLED, ColumnContent, WantedColumns

# The rows after which a kind is final. Numbers need few, since a run of words is a common outage.
_ENOUGH_ROWS = {ColumnContent.NUMBER: 4, ColumnContent.DATE: 4, ColumnContent.TEXT: 100}
_MOST_HELD_ROWS = 200
_CLEAR_LEAD = 10
_MOST_VOTES = 10_000  # from one batch


class KindTrial:
    """Holds back batches while a column's kind is in doubt. `n_rows` are in the model already."""

    def __init__(self, columns: WantedColumns, n_rows: int) -> None:
        self._columns = columns
        self._n_rows = n_rows
        self._agreeing = Counter[str]()  # values of each column in the batches given out
        self._held: list[SourceBatch] = []
        self._votes: dict[str, Counter[ColumnContent]] = {}  # of the held batches
        columns.are_on_trial = n_rows < max(_ENOUGH_ROWS.values())

    def hold(self, batch: SourceBatch) -> None:
        """Keep a batch until `release`, and count its values as votes."""
        self._held.append(batch)
        if not batch.live and len(batch.frame):
            self._columns.are_on_trial = False  # a whole file's rows are not to be outvoted
            self._votes = {}
            return
        for rows in batch.unconverted:
            for column in rows.frame.head(_MOST_VOTES):
                if self._is_open(column.name):
                    votes = self._votes.setdefault(column.name, Counter())
                    votes.update(rows.count_contents(column))

    def _is_open(self, name: str) -> bool:
        """Whether a column has had too few rows for its content to be final."""
        columns = self._columns
        enough = _ENOUGH_ROWS.get(columns.contents[name], 0)
        return name != columns.weight and self._support(name) < enough

    def _support(self, name: str) -> int:
        return self._n_rows + self._agreeing[name]

    def _rival(self, name: str) -> tuple[ColumnContent, int]:
        """The other kind with the most held values. Only a feature can be text."""
        kinds = [ColumnContent.NUMBER, ColumnContent.DATE]
        if name in self._columns.features:
            kinds.append(ColumnContent.TEXT)
        kinds.remove(self._columns.contents[name])
        rival = max(kinds, key=self._votes[name].__getitem__)
        return rival, self._votes[name][rival]

    def overturned(self, *, at_end: bool) -> dict[str, ColumnContent]:
        """The columns whose held values have outvoted their kind, and what they hold instead."""
        needed = 1 if at_end else _CLEAR_LEAD
        found = {}
        for name, votes in self._votes.items():
            rival, against = self._rival(name)
            lead = against - self._support(name) - votes[self._columns.contents[name]]
            if lead >= needed:
                found[name] = rival
        return found

    def in_doubt(self) -> str | None:
        """A column that the held batches must wait for.

        A word among numbers is an everyday bad row, which the next number settles. A number among
        words is more often a sign that the words were the bad rows.
        """
        for name, votes in self._votes.items():
            kind = self._columns.contents[name]
            _, against = self._rival(name)
            margin = _CLEAR_LEAD if kind is ColumnContent.TEXT else 0
            if against and votes[kind] < against + margin and votes.total() < _MOST_HELD_ROWS:
                return name
        return None

    def release(self, overturned: dict[str, ColumnContent]) -> list[SourceBatch]:
        """The held batches. After an overturn they are converted anew, and the first says so."""
        columns = self._columns
        held = self._held
        if overturned:
            columns.contents.update(overturned)
            for name in overturned:
                columns.spellings.pop(name, None)
            held = [_converted_again(batch) for batch in held]
            held[0].overturns = overturned
            self._n_rows = 0
            self._agreeing.clear()
        for name, votes in self._votes.items():
            self._agreeing[name] += votes[columns.contents[name]]
        self._held = []
        self._votes = {}
        if columns.is_resolved and not any(
            kind in UNSETTLED or self._is_open(name) for name, kind in columns.contents.items()
        ):
            columns.are_on_trial = False
        return held


def _converted_again(batch: SourceBatch) -> SourceBatch:
    if not batch.unconverted:
        return batch
    again = SourceBatch.joined([rows.convert_again() for rows in batch.unconverted])
    return replace(batch, frame=again.frame, places=again.places, faults=again.faults)
