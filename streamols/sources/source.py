"""What every source of rows offers, be it a file, a pipe or a topic."""

from collections.abc import Callable, Iterator
from typing import Protocol

from streamols.sources.batch import SourceBatch
from streamols.sources.selection import WantedColumns

Notify = Callable[[str], None]
"""Takes each notice for the user. It is called in the thread that reads."""


class Source(Protocol):
    """Rows that come in batches.

    Attributes:
        name: What messages call it.
        size: Its bytes as they are stored, or None if that is not known.
        live: Whether it may go on for ever.
        can_be_read_again: Whether every call of `batches` gives the rows from the same start.
    """

    name: str
    size: int | None
    live: bool
    can_be_read_again: bool

    def batches(self, columns: WantedColumns) -> Iterator[SourceBatch | None]:
        """The rows that are not yet counted. None says that a live source has nothing just now."""
