"""What every source that is a Python object offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence

from streamols.data.description import Description
from streamols.data.names import locate, name_list
from streamols.data.table import TableLike

_CELLS_AT_ONCE = 2_000_000
_PYTHON_VALUES_AT_ONCE = 200_000
_FEWEST_ROWS_AT_ONCE = 256


class ObjectSource(ABC):
    """Rows that come as tables of a bounded size.

    Attributes:
        name: What messages call it, such as "a LazyFrame".
        header: The names of its columns. Where each row has its own, those of the first.
        can_be_read_again: Whether every call of `tables` gives the rows from the same start.
        length: The number of its rows, if that is known without reading them.
    """

    name: str
    header: Sequence[Hashable]
    can_be_read_again: bool
    length: int | None = None

    @abstractmethod
    def tables(self, wanted: Description) -> Iterator[TableLike]:
        """The rows in order, with at least `wanted.columns`, or with all if it has no features."""

    def _columns_for(self, wanted: Description) -> list[Hashable]:
        """The columns to ask for. It is an error if one is absent or is there twice."""
        if wanted.features is None or wanted.awaits_columns:
            return list(name_list(self.header))
        found = locate(wanted.columns, self.header, wanted.sparse)
        # A model with no columns at all still needs one by which to count the rows.
        return list(name_list(name for name in self.header if name in found) or self.header[:1])


def rows_at_once(width: int, *, of_python_values: bool = False) -> int:
    """How many rows make one table. A Python value takes several times the room of a float."""
    cells = _PYTHON_VALUES_AT_ONCE if of_python_values else _CELLS_AT_ONCE
    return max(cells // max(width, 1), _FEWEST_ROWS_AT_ONCE)
