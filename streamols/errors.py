"""The errors that bad input raises. All are `ValueError`s."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Protocol


class DataError(ValueError):
    """Rows that cannot be used. `row` counts from 0 within the call, where one row is to blame."""

    def __init__(self, cause: str, column: Hashable = None, row: int | None = None) -> None:
        super().__init__(cause, column, row)
        self.cause, self.column, self.row = cause, column, row

    def __str__(self) -> str:
        places = [] if self.column is None else [f"column {self.column!r}"]
        places += [] if self.row is None else [f"row {self.row}"]
        return f"{', '.join(places)}: {self.cause}" if places else self.cause


class LimitError(DataError):
    """Rows that take the whole model past a limit, so that leaving out one of them is no cure."""


class StateError(ValueError):
    """A saved state that cannot be opened, or states that cannot be combined."""


class OptionSpelling(Protocol):
    """Writes an option for a message, in the way that the user of some interface would type it."""

    def __call__(self, option: str, value: object = None) -> str: ...


def as_argument(option: str, value: object = None) -> str:
    """An option as it is written in Python: `date_order=`, or `date_order='dmy'`."""
    return f"{option}=" if value is None else f"{option}={value!r}"


def listing(names: Iterable[object], most: int = 8) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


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
