"""What the passes that give a row of results for each good row have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence

import polars as pl

from streamols.sources.bad_rows import BadRows
from streamols.sources.batch import SourceBatch
from streamols.sources.feed import Feed
from streamols.sources.selection import WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.source import Notify, Source
from streamols.sources.trial import KindTrial


class RowResults(ABC):
    """A subclass says which rows are bad, and what the results of the others are."""

    def __init__(self, columns: WantedColumns, settings: Settings, notify: Notify) -> None:
        self._columns = columns
        self._notify = notify
        self._bad_rows = BadRows(settings.skip_bad, notify, settings.spell)
        self._n_filtered_out = 0

    @property
    def n_bad(self) -> int:
        return self._bad_rows.count

    @property
    def may_gain_columns(self) -> bool:
        """Whether later tables may have columns that the first lacks. Ask once that has come."""
        return False

    def read(
        self,
        sources: Sequence[Source],
        should_stop: Callable[[], bool],
        on_progress: Callable[[int, int], None],
    ) -> Generator[pl.DataFrame, None, None]:
        """Tables of results, in the order of the rows. The callbacks are those of `FitRun.read`."""
        has_results = False
        with Feed(sources, self._columns, self._notify, should_stop, self._trial(sources)) as feed:
            for table in self._tables(self._good_rows(feed, on_progress)):
                has_results = True
                yield table
        if has_results or should_stop():
            return
        if self._n_filtered_out:
            bad = f", and {self.n_bad:,} are bad" if self.n_bad else ""
            raise ValueError(
                f"no row is usable: {self._n_filtered_out:,} did not pass the filter{bad}"
            )
        if self.n_bad:
            raise ValueError(f"no row is usable: all {self.n_bad:,} are bad")

    def _good_rows(
        self, feed: Feed, on_progress: Callable[[int, int], None]
    ) -> Iterator[SourceBatch]:
        for batch in feed:
            if batch is None:
                continue
            self._screen(batch)
            self._bad_rows.account_for(batch)
            if len(batch.frame):
                yield batch
            on_progress(len(batch.frame), batch.size)

    def _trial(self, sources: Sequence[Source]) -> KindTrial | None:
        """By default, no later row changes what a column is taken to hold."""
        return None

    @abstractmethod
    def _screen(self, batch: SourceBatch) -> None:
        """Move the bad rows to the batch's faults. It may have no rows."""

    @abstractmethod
    def _tables(self, batches: Iterator[SourceBatch]) -> Iterator[pl.DataFrame]: ...
