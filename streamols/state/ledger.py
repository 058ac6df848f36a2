"""How far each source has been read. It is part of the state, so the two always agree."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from streamols.errors import StateError
from streamols.sources.files.file_mark import FileMark
from streamols.sources.kafka.partition_mark import PartitionMark
from streamols.sources.selection import UNSETTLED, ColumnContent

if TYPE_CHECKING:
    from streamols.sources.batch import SourceBatch


@dataclass(frozen=True)
class Ledger:
    """What a state has taken from files, pipes and topics. Rows passed in Python leave no trace.

    Attributes:
        files, partitions: The mark of each, by the mark's key.
        states: Digests of merged states that came with no ledger of their own.
        contents: What the sources' columns hold, so that later rows are read the same way.
        n_rows: The good rows that were read, whatever their weights and missing values.
        n_bad: The rows that were skipped as bad.
    """

    files: Mapping[str, FileMark] = field(default_factory=dict)
    partitions: Mapping[str, PartitionMark] = field(default_factory=dict)
    states: tuple[str, ...] = ()
    contents: Mapping[str, ColumnContent] = field(default_factory=dict)
    n_rows: int = 0
    n_bad: int = 0

    def with_mark(self, mark: FileMark | PartitionMark) -> Ledger:
        if isinstance(mark, FileMark):
            return replace(self, files={**self.files, mark.key: mark})
        return replace(self, partitions={**self.partitions, mark.key: mark})

    def with_batch(self, batch: SourceBatch, contents: Mapping[str, ColumnContent]) -> Ledger:
        """The ledger once a batch is counted, and its columns are known to hold `contents`."""
        ledger = replace(
            self,
            contents=dict(contents),  # a copy, since the reader goes on changing it
            n_rows=self.n_rows + len(batch.frame),
            n_bad=self.n_bad + len(batch.faults),
        )
        return ledger if batch.mark is None else ledger.with_mark(batch.mark)

    def merged(self, other: Ledger) -> Ledger:
        """The ledger of two states' rows together. Refuses if they have some of the same rows."""
        if other is NOTHING_READ:
            return self
        if shared := next(self._shared_with(other), None):
            raise StateError(f"they hold the same rows of {shared}, which would count twice")
        partitions = dict(self.partitions)
        for key, theirs in other.partitions.items():
            partitions[key] = partitions[key].joined(theirs) if key in partitions else theirs
        return Ledger(
            files={**self.files, **other.files},
            partitions=partitions,
            states=self.states + other.states,
            contents=self._merged_contents(other),
            n_rows=self.n_rows + other.n_rows,
            n_bad=self.n_bad + other.n_bad,
        )

    def without(self, other: Ledger) -> Ledger:
        """The ledger once another state's rows are taken out, so that they can be read again.

        Refuses if the two have read a source in part alike, since no mark could say what is left.
        """
        if other is NOTHING_READ:
            return self
        their_extents = {mark.extent for mark in other.files.values()}
        files = {key: mark for key, mark in self.files.items() if mark.extent not in their_extents}
        partitions = {
            key: mark
            for key, mark in self.partitions.items()
            if key not in other.partitions or not mark.has_same_events(other.partitions[key])
        }
        states = tuple(state for state in self.states if state not in other.states)
        left = replace(self, files=files, partitions=partitions, states=states)
        if shared := next(left._shared_with(other), None):
            raise StateError(
                f"they have read different parts of {shared}, so a later run could not tell "
                "which of its rows are left; fit those rows again in a new state"
            )
        if left == self:
            return self
        n_rows = max(self.n_rows - other.n_rows, 0)
        n_bad = max(self.n_bad - other.n_bad, 0)
        return replace(left, n_rows=n_rows, n_bad=n_bad)

    def _shared_with(self, other: Ledger) -> Iterator[str]:
        """The name of each source of which both have some of the same rows."""
        # Files are looked up by their first two lines, but one event has only one line.
        by_first: dict[str, list[FileMark]] = {}
        for mine in self.files.values():
            by_first.setdefault(mine.first, []).append(mine)
        single_lines = [mine for mine in self.files.values() if mine.place < 2]
        for mark in other.files.values():
            similar = [*by_first.get(mark.first, ()), *single_lines]
            if any(map(mark.overlaps, self.files.values() if mark.place < 2 else similar)):
                yield mark.path
        for key, theirs in other.partitions.items():
            if key in self.partitions and self.partitions[key].overlaps(theirs):
                yield theirs.path
        if not set(self.states).isdisjoint(other.states):
            yield "one saved state"

    def _merged_contents(self, other: Ledger) -> dict[str, ColumnContent]:
        contents = dict(self.contents)
        for name, theirs in other.contents.items():
            mine = contents.get(name, ColumnContent.OPEN)
            if mine in UNSETTLED:
                contents[name] = theirs
            elif {mine, theirs} == {ColumnContent.DATE, ColumnContent.NUMBER}:
                raise StateError(f"{name!r} holds {mine} in one and {theirs} in the other")
        return contents


NOTHING_READ = Ledger()
