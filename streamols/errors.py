"""The errors that bad input raises. All are `ValueError`s."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Protocol


class DataError(ValueError):
    """Rows that cannot be used.

    Attributes:
        cause: What is wrong, and the remedy.
        column: The column to blame, or None.
        row: The row to blame, counted from 0 within the call, or None.

    Example:
        >>> str(DataError("the weight -1 is negative", "w", 3))
        "column 'w', row 3: the weight -1 is negative"
    """

    def __init__(self, cause: str, column: Hashable = None, row: int | None = None) -> None:
        super().__init__(cause, column, row)
        self.cause = cause
        self.column = column
        self.row = row

    def at_row(self, row: int | None) -> "DataError":
        """The same error, with another number for its row or with none."""
        return type(self)(self.cause, self.column, row)

    def __str__(self) -> str:
        places = []
        if self.column is not None:
            places.append(f"column {self.column!r}")
        if self.row is not None:
            places.append(f"row {self.row}")
        return f"{', '.join(places)}: {self.cause}" if places else self.cause


class LimitError(DataError):
    """Rows that take the whole model past a limit, so that leaving out one of them is no cure."""


class StateError(ValueError):
    """A saved state that cannot be opened, or states that cannot be combined.

    Example:
        >>> import streamols as so
        >>> so.from_bytes(b"x,y")
        Traceback (most recent call last):
        streamols.errors.StateError: not a streamols state
    """


class OptionSpelling(Protocol):
    """Writes an option for a message, in the way that the user of some interface would type it."""

    def __call__(self, option: str, value: object = None) -> str: ...


def as_argument(option: str, value: object = None) -> str:
    """An option as it is written in Python: `date_order=`, or `date_order='dmy'`."""
    return f"{option}=" if value is None else f"{option}={value!r}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, for a message."""
    shown = [repr(name) for name in names]
    text = ", ".join(shown[:most])
    if len(shown) > most:
        text += f" and {len(shown) - most} more"
    return text


def suggestion(name: object, known: Iterable[object]) -> str:
    """The end of a message about an unknown name: its near matches, or else what there is."""
    spellings = {str(other).casefold(): other for other in known}
    near = [spellings[match] for match in get_close_matches(str(name).casefold(), spellings)]
    if near:
        return f"; did you mean {listing(near)}?"
    return f"; there is only {listing(spellings.values())}" if spellings else ""


@contextmanager
def missing_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional library, so that their failure names what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed; it comes with the {extra!r} extra of streamols: "
            f'pip install ".[{extra}]" in a clone',
            name=error.name,
        ) from error
