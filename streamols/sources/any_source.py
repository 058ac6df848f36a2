"""The tables of anything that a Python user may pass as data, be it an object or files."""

from __future__ import annotations

import logging
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from streamols.data.description import Description
from streamols.data.table import Table, TableLike
from streamols.errors import DataError
from streamols.sources.bad_rows import naming_the_source
from streamols.sources.batch import SourceBatch
from streamols.sources.feed import Feed
from streamols.sources.locate import find_sources
from streamols.sources.objects.object_source import ObjectSource
from streamols.sources.objects.recognition import DataLike, source_of
from streamols.sources.selection import WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.source import Source
from streamols.sources.source_columns import columns_to_read, raw_rows
from streamols.sources.time_units import TimeUnitCheck
from streamols.text import printable

_TO_THE_END = Settings(follow=False)


class SourceTable(NamedTuple):
    """One table of a source.

    Attributes:
        start: The number of its first row among all the rows, counted from 0.
        batch: What it was made of, if it came from a file or a topic.
    """

    table: TableLike
    start: int
    length: int
    batch: SourceBatch | None = None

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Around work on the table, so that an error gives its row's place in the whole source."""
        with nullcontext() if self.batch is None else naming_the_source(self.batch):
            try:
                yield
            except DataError as error:
                if error.row is None or self.batch is not None:
                    raise
                raise error.at_row(self.start + error.row) from None


def log_notice(message: str) -> None:
    """Where the reader's notices go when there is no command line."""
    logging.getLogger("streamols").warning("%s", printable(message))


def open_data(data: DataLike, settings: Settings = _TO_THE_END) -> ObjectSource | list[Source]:
    """The source that an object is, or those that its paths, globs, folders and URLs stand for."""
    source = source_of(data)
    if isinstance(source, ObjectSource):
        return source
    return find_sources(source, settings, log_notice)


def tables_of(
    source: ObjectSource | Sequence[Source],
    wanted: Description,
    columns: WantedColumns | None = None,
) -> Generator[SourceTable, None, None]:
    """The rows in order, a table at a time. A line that cannot be read is a `DataError`.

    Args:
        source: What `open_data` gave.
        wanted: Names the columns to read.
        columns: The same for the reader of files, if more is known of what they hold.

    Example:
        >>> wanted = Description.checked(["x"])
        >>> [part.table for part in tables_of(open_data([{"x": 1, "z": 2}]), wanted)]
        [{'x': array([1.])}]
    """
    if not isinstance(source, ObjectSource):
        yield from _tables_of_files(source, wanted, columns or columns_to_read(wanted))
        return
    start = 0
    for table in source.tables(wanted):
        length = Table(table, "a table of the data").length
        yield SourceTable(table, start, length)
        start += length


def _tables_of_files(
    sources: Sequence[Source], wanted: Description, columns: WantedColumns
) -> Iterator[SourceTable]:
    time_check = TimeUnitCheck(wanted, columns, _TO_THE_END.spell)
    start = 0
    with Feed(sources, columns, log_notice, lambda: False) as feed:
        for batch in feed:
            if batch is None:
                continue
            if batch.faults:
                raise DataError(batch.describe(min(batch.faults, key=lambda fault: fault.place)))
            table: TableLike = batch.frame
            if len(batch.frame) and wanted.columns:
                time_check.check(batch)
                table = raw_rows(batch.frame, wanted, columns)
            yield SourceTable(table, start, len(batch.frame), batch)
            start += len(batch.frame)
