"""What a live stream's columns hold, when its first few rows may be the odd ones.

A file's first block has enough values for a vote, but a stream's may be a single event. Its rows
are therefore given out at once, as the kind that they seem to be, while the vote stays open. Rows
that disagree wait for it, and if they win, every row given out before them was a bad one.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from streamols.sources.batch import Batch
from streamols.sources.selection import UNSETTLED, Columns, Content

# The rows after which a kind is final. Numbers need few, since a run of words is a common outage.
_ENOUGH_ROWS = {Content.NUMBER: 4, Content.DATE: 4, Content.TEXT: 100}
_MOST_HELD_ROWS = 200
_CLEAR_LEAD = 10
_MOST_VOTES = 10_000  # from one batch


class KindTrial:
    """Holds back batches while a column's kind is in doubt. `n_rows` are in the model already."""

    def __init__(self, columns: Columns, n_rows: int) -> None:
        self._columns = columns
        self._n_rows = n_rows
        self._agreeing = Counter[str]()  # values of each column in the batches given out
        self._held: list[Batch] = []
        self._votes: dict[str, Counter[Content]] = {}  # of the held batches
        columns.are_on_trial = n_rows < max(_ENOUGH_ROWS.values())

    def hold(self, batch: Batch) -> None:
        self._held.append(batch)
        if not batch.live and len(batch.frame):
            self._columns.are_on_trial = False  # a whole file's rows are not to be outvoted
            self._votes = {}
            return
        for cells, piece in batch.unconverted:
            for column in piece.frame.head(_MOST_VOTES):
                if self._is_open(column.name):
                    votes = self._votes.setdefault(column.name, Counter())
                    votes.update(cells.count_kinds(column))

    def _is_open(self, name: str) -> bool:
        columns = self._columns
        enough = _ENOUGH_ROWS.get(columns.kinds[name], 0)
        return name != columns.weight and self._support(name) < enough

    def _support(self, name: str) -> int:
        return self._n_rows + self._agreeing[name]

    def _rival(self, name: str) -> tuple[Content, int]:
        """The other kind with the most held values. Only a feature can be text."""
        kinds = [Content.NUMBER, Content.DATE, *[Content.TEXT] * (name in self._columns.features)]
        kinds.remove(self._columns.kinds[name])
        rival = max(kinds, key=self._votes[name].__getitem__)
        return rival, self._votes[name][rival]

    def overturned(self, *, at_end: bool) -> dict[str, Content]:
        """The columns whose held values have outvoted their kind, and what they hold instead."""
        found = {}
        for name, votes in self._votes.items():
            rival, against = self._rival(name)
            lead = against - self._support(name) - votes[self._columns.kinds[name]]
            if lead >= (1 if at_end else _CLEAR_LEAD):
                found[name] = rival
        return found

    def in_doubt(self) -> str | None:
        """A column that the held batches must wait for.

        A word among numbers is an everyday bad row, which the next number settles. A number among
        words is more often a sign that the words were the bad rows.
        """
        for name, votes in self._votes.items():
            kind = self._columns.kinds[name]
            _, against = self._rival(name)
            margin = _CLEAR_LEAD if kind is Content.TEXT else 0
            if against and votes[kind] < against + margin and votes.total() < _MOST_HELD_ROWS:
                return name
        return None

    def release(self, overturned: dict[str, Content]) -> list[Batch]:
        """The held batches. After an overturn they are converted anew, and the first says so."""
        columns = self._columns
        held = self._held
        if overturned:
            columns.kinds.update(overturned)
            for name in overturned:
                columns.spellings.pop(name, None)
            held = [_converted_again(batch) for batch in held]
            held[0].overturns = overturned
            self._n_rows = 0
            self._agreeing.clear()
        for name, votes in self._votes.items():
            self._agreeing[name] += votes[columns.kinds[name]]
        self._held = []
        self._votes = {}
        if columns.is_resolved and not any(
            kind in UNSETTLED or self._is_open(name) for name, kind in columns.kinds.items()
        ):
            columns.are_on_trial = False
        return held


def _converted_again(batch: Batch) -> Batch:
    if not batch.unconverted:
        return batch
    again = Batch.joined([cells.convert_again(piece) for cells, piece in batch.unconverted])
    return replace(batch, frame=again.frame, places=again.places, faults=again.faults)
