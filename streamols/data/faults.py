"""A bad row, and the two things that can be done on meeting one: stop, or note it and go on."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

import numpy as np

from streamols.errors import DataError


class Fault(NamedTuple):
    """A bad row. `place` is its number in a table, or its line or offset in a source.

    It is `ambiguous` if an option would make it good, so that skipping it would be a loss.
    """

    place: int
    cause: str
    column: Hashable = None
    ambiguous: bool = False

    def error(self) -> DataError:
        """The error for a caller who has the row in hand, and so needs no place."""
        return DataError(self.cause, self.column)


class FaultPolicy(Protocol):
    def blame(self, rows: np.ndarray, error: DataError) -> None:
        """Deal with some rows, given by number, that all break a rule in the same way."""


class StopAtFirst:
    """Raises the error, with the number of its first row."""

    def blame(self, rows: np.ndarray, error: DataError) -> None:
        if len(rows):
            raise DataError(error.cause, error.column, int(rows[0])) from None


class NoteEach:
    """Keeps the first fault of each row."""

    def __init__(self) -> None:
        self._by_row: dict[int, Fault] = {}

    def blame(self, rows: np.ndarray, error: DataError) -> None:
        for row in rows.tolist():
            self._by_row.setdefault(row, Fault(row, error.cause, error.column))

    @property
    def faults(self) -> list[Fault]:
        return sorted(self._by_row.values(), key=lambda fault: fault.place)


STOP_AT_FIRST = StopAtFirst()
