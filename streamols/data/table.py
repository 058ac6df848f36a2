"""One view of arrays, frames, series and mappings of columns."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from streamols.data.column import (
    Distinct,
    Values,
    as_array,
    float_arrays,
    from_series,
    is_one_float_array,
    library_of,
)
from streamols.data.names import locate, name_list
from streamols.errors import DataError
from streamols.kernels.columns.block_loader import ELEMENT_TYPES
from streamols.kernels.threads import in_parts

if TYPE_CHECKING:
    from narwhals.typing import IntoDataFrame, IntoSeries
    from numpy.typing import ArrayLike

# An array, a list, or a series of pandas, polars or Arrow.
ColumnLike: TypeAlias = "ArrayLike | IntoSeries | Sequence[Any]"
# One such column, a 2-D array, a frame of those libraries, or a mapping of name to column.
TableLike: TypeAlias = "ColumnLike | IntoDataFrame | Mapping[Any, ColumnLike]"

_SMALL_FRAME = 50_000  # cells; one copy of these beats a library call for each column

_CELLS_IN_A_SLAB = 8_000_000
_NANOSECONDS_TO_NUMBER = 20  # for one cell of text


class Table:
    """Columns of one length. `names` is None where they are known only by position.

    `matrix` holds them all if they are one array of numbers, which is the quickest to read.
    `index` holds the row labels that pandas gave them.
    """

    def __init__(self, data: Any, what: str) -> None:
        self.names: list[Hashable] | None = None
        self.label: Hashable = None  # of a lone series
        self.matrix: np.ndarray | None = None
        self.index: Any = None
        self._columns: Any = None
        self._is_in_place = False
        self._rows: np.ndarray | None = None  # of the columns, if it has only some of them
        library = "numpy" if type(data) is np.ndarray else library_of(data)
        if library in ("pandas", "polars", "pyarrow"):
            self._from_library(data, library, what)
        elif isinstance(data, str):
            raise DataError(f"{what} takes the column itself, not its name: pass frame[{data!r}]")
        elif isinstance(data, Mapping):
            self._from_mapping(data, what)
        else:
            self._from_array(as_array(data.toarray() if library == "scipy" else data, what), what)

    def _from_array(self, array: np.ndarray, what: str) -> None:
        if array.dtype.names:
            self._from_mapping({name: array[name] for name in array.dtype.names}, what)
            return
        if array.ndim not in (1, 2):
            raise DataError(f"{what} has shape {array.shape}, but must have one or two dimensions")
        array = array[:, None] if array.ndim == 1 else array
        self.length, self.width = array.shape
        if array.dtype.kind in "fiub":
            self.matrix = array
        self._columns = array.T

    def _from_mapping(self, data: Mapping[Hashable, Any], what: str) -> None:
        tables = {
            name: Table(values, f"column {name!r} of {what}") for name, values in data.items()
        }
        self.names = list(tables)
        self.width = len(tables)
        self.length = max((table.length for table in tables.values()), default=0)
        for name, table in tables.items():
            if (table.length, table.width) != (self.length, 1):
                shape = (table.length, table.width)
                raise DataError(f"its shape is {shape}, not a column of {self.length} rows", name)
        self._columns = [table._whole(0) for table in tables.values()]
        self.index = shared_index({f"column {n!r} of {what}": t for n, t in tables.items()})

    def _from_library(self, data: Any, library: str, what: str) -> None:
        if not hasattr(data, "__len__"):
            raise DataError(f"{what} must be in memory here, and a {type(data).__name__} is not")
        is_frame = len(getattr(data, "shape", ())) == 2
        if library == "pandas":
            if hasattr(type(data), "iloc"):
                self.index = data.index
            else:  # an index, or the bare values of a column
                import pandas as pd

                data = pd.Series(data)
        if is_frame:
            names = data.column_names if library == "pyarrow" else data.columns
            self.names = names.tolist() if library == "pandas" else names
            if len(set(self.names)) < len(self.names):
                name_list(self.names)  # which refuses a repeated name
        elif library != "pyarrow":
            self.label = data.name if data.name != "" else None
        if _is_plain_array(data, library, is_frame):
            self._from_array(data.to_numpy(), what)
            return
        if library == "polars" and is_frame and (arrays := float_arrays(data)):
            self._columns = arrays
            self._is_in_place = True
            self.length, self.width = data.shape
            return
        import narwhals as nw

        if library == "pyarrow":
            import pyarrow as pa

            if is_frame:
                data = pa.table(data)
            else:
                data = pa.chunked_array(getattr(data, "chunks", [data]), data.type)
        wrapped = nw.from_native(data, allow_series=True)
        self._columns = wrapped if is_frame else [wrapped]
        self.length = len(wrapped)
        self.width = len(self.names or ()) if is_frame else 1

    def select(self, names: Sequence[Hashable], *, sparse: bool = False) -> Table:
        """Some columns by name, with no copy. If `sparse`, absent ones are left out."""
        places = locate(list(names), self.names or [], sparse)
        part = Table({}, "")
        part.names = list(places)
        part.length = self.length
        part.width = len(places)
        part._columns = [self._whole(at) for at in places.values()]
        part._rows = self._rows
        return part

    def take(self, rows: np.ndarray) -> Table:
        """Some rows by number. Each column's are copied only when they are read."""
        part = copy.copy(self)
        part.length = len(rows)
        part.matrix = part.index = None
        part._rows = rows if self._rows is None else self._rows[rows]
        return part

    def is_in_place(self) -> bool:
        """Whether reading it all at once is sure to copy nothing."""
        if self._rows is not None:
            return False
        if self.matrix is not None:
            return self.matrix.dtype in ELEMENT_TYPES
        if self.length * self.width <= _SMALL_FRAME or not hasattr(self._columns, "get_column"):
            return self._is_in_place
        return all(map(is_one_float_array, self._columns.iter_columns()))

    def _whole(self, at: int) -> Any:
        if hasattr(self._columns, "get_column"):
            assert self.names is not None
            return self._columns.get_column(self.names[at])
        return self._columns[at]

    def column(
        self, at: int, start: int = 0, stop: int | None = None, *, exact: bool = False
    ) -> np.ndarray | Distinct:
        """Rows of one column. With `exact`, integers beside nulls are not rounded to floats."""
        return _converted(self._part(at, start, stop), exact)

    def columns(self, wanted: Sequence[tuple[int, bool]], start: int, stop: int) -> list[Values]:
        """`column` for each place and its `exact`, with text numbered on several cores."""
        parts = [self._part(at, start, stop) for at, _ in wanted]
        found = list(parts)
        slow = [at for at, part in enumerate(parts) if _needs_numbering(part)]

        def convert(first: int, last: int) -> None:
            for at in slow[first:last]:
                found[at] = _converted(parts[at], wanted[at][1])

        in_parts(convert, len(slow), _NANOSECONDS_TO_NUMBER * len(slow) * (stop - start))
        for at in set(range(len(parts))) - set(slow):
            found[at] = _converted(parts[at], wanted[at][1])
        return found

    def _part(self, at: int, start: int, stop: int | None) -> Any:
        whole = self._whole(at)
        if self._rows is not None:
            return whole[self._rows[start:stop]] if self.length else whole[:0]
        if start == 0 and (stop is None or stop >= self.length):
            return whole
        return whole[start:stop]


def _converted(part: Any, exact: bool) -> Values:
    return part if isinstance(part, np.ndarray) else from_series(part, exact)


def _needs_numbering(part: Any) -> bool:
    return not (isinstance(part, np.ndarray) or part.dtype.is_numeric())


def rows_in_a_slab(width: int) -> int:
    return max(_CELLS_IN_A_SLAB // (width + 1), 8192)


def slabs(length: int, width: int) -> list[tuple[int, int]]:
    """The start and stop of each stretch of rows that is small enough to copy."""
    step = rows_in_a_slab(width)
    return [(start, min(start + step, length)) for start in range(0, length, step)] or [(0, 0)]


def shared_index(tables: Mapping[str, Table | None]) -> Any:
    """The row labels of the first table that has any, unless another has them in another order.

    Rows are matched by position. That is never what was meant once one side has been sorted.
    """
    index = owner = None
    for what, table in tables.items():
        if table is None or table.index is None or table.index is index:
            continue
        if index is None:
            index, owner = table.index, what
        elif not index.equals(table.index) and _have_same_labels(index, table.index):
            raise DataError(
                f"{owner} and {what} have the same index labels in another order, but rows are "
                "matched by position; reorder one with .loc, or pass .to_numpy() if the positions "
                "are right"
            )
    return index


def _have_same_labels(first: Any, second: Any) -> bool:
    if first.nlevels != second.nlevels:
        return False
    return bool(first.isin(second).all() and second.isin(first).all())


def _is_plain_array(data: Any, library: str, is_frame: bool) -> bool:
    """Whether the data are numbers that `to_numpy` gives faithfully and cheaply."""
    if library == "pandas" and not is_frame:
        return isinstance(data.dtype, np.dtype) and data.dtype.kind in "fiub"
    if library == "pyarrow" or math.prod(data.shape) > _SMALL_FRAME:
        return False
    if library == "polars":
        import polars as pl

        return set(map(type, data.dtypes if is_frame else [data.dtype])) == {pl.Float64}
    return set(data.dtypes.to_numpy().tolist()) == {np.dtype(np.float64)}


def new_frame(columns: dict[str, Any], library: str, index: Any = None) -> Any:
    """A frame of "pandas", "polars" or "pyarrow"."""
    if library == "pandas":
        import pandas as pd

        return pd.DataFrame(columns, index=index)
    if library == "pyarrow":
        import pyarrow as pa

        return pa.table(columns)
    if library != "polars":
        raise ValueError(f"library must be 'pandas', 'polars' or 'pyarrow', not {library!r}")
    import polars as pl

    return pl.DataFrame(columns, strict=False)
