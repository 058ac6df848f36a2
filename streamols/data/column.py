"""One column of any library, as a numpy array of numbers or as distinct values with codes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamols.data.values import seconds
from streamols.errors import DataError
from streamols.kernels.columns.codes import number_values
from streamols.kernels.pyobjects.fields import PLAIN_NUMBERS

if TYPE_CHECKING:
    import narwhals

    Series = narwhals.Series[Any]

_PLAIN_OR_NONE = {*PLAIN_NUMBERS, type(None)}


class Distinct(NamedTuple):
    """Row i holds `values[codes[i]]`, or is missing if its code is -1.

    `order` lists every level of an ordered categorical, whether or not a row has it.
    """

    codes: np.ndarray
    values: list[Any]
    categorical: bool = False
    order: Sequence[Any] = ()


Values = np.ndarray | Distinct


def library_of(value: Any) -> str:
    """The top-level package that defines the value's class, or its nearest frame base class."""
    for base in type(value).__mro__:
        package = base.__module__.partition(".")[0]
        if package in ("pandas", "polars", "pyarrow"):
            return package
    return type(value).__module__.partition(".")[0]


def _unmasked(values: np.ma.MaskedArray) -> Any:
    """The values, with NaN for those that are masked."""
    is_exact_as_float = values.dtype.kind in "fb" or (
        values.dtype.kind in "iu" and not (np.abs(values.data) >= 2**53).any()
    )
    if values.dtype.kind in "mM":
        return values.filled(values.dtype.type("NaT"))[()]
    return np.ma.filled(values.astype(float if is_exact_as_float else object), np.nan)[()]


def without_masks(values: Any) -> Any:
    """A masked array, or a list of masked rows, with NaN for each masked value; or the input."""
    if isinstance(values, list | tuple) and any(
        issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, values))
    ):
        return [_unmasked(row) if np.ma.isMaskedArray(row) else row for row in values]
    if isinstance(values, np.ma.MaskedArray) and not values.dtype.names:
        return np.asarray(_unmasked(values))
    return values


def as_array(values: Any, what: str) -> np.ndarray:
    """An array of the values, with NaN for masked ones, and with none of them altered."""
    values = without_masks(values)
    if isinstance(values, np.ma.MaskedArray):  # it has fields, which are unmasked one by one
        return values
    if isinstance(values, np.ndarray):
        return np.asarray(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"the rows of {what} differ in length, so it has no shape") from None
    # numpy would turn the numbers of a mixed list into text, and round its long integers
    is_long = array.dtype.kind == "f" and bool((np.abs(array) >= 2**53).any())
    return np.array(values, object) if array.dtype.kind in "US" or is_long else array


def distinct(values: np.ndarray) -> Distinct:
    """Number the values in order of first appearance: in a kernel if they fit 64 bits."""
    if values.dtype.kind in "iubmMf" and values.dtype.itemsize <= 8:
        exact = values.astype(np.float64, copy=False) if values.dtype.kind == "f" else values
        bits = exact.view(np.int64) if exact.dtype.itemsize == 8 else exact.astype(np.int64)
        codes, firsts = number_values(bits)
        found = values[firsts]
        return Distinct(codes, list(found) if values.dtype.kind in "mM" else found.tolist())
    seen: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(seen.__getitem__, values.tolist()), np.int64, len(values))
    except TypeError:  # one of them, such as a list, has no hash, so each stands alone
        return Distinct(np.arange(len(values)), values.tolist())
    return Distinct(codes, list(seen))


def _distinct_in_series(native: Any, categorical: bool) -> Distinct:
    """Each library numbers its own text far faster than Python could."""
    library = library_of(native)
    if library == "polars":
        import polars as pl

        coded = native if categorical else native.cast(pl.Categorical(pl.Categories.random()))
        # A null is put first, so that it takes the code 0.
        physical = coded.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        codes, firsts = number_values(np.append(-1, physical))
        codes -= 1
        return Distinct(codes[1:], native.gather(firsts[1:] - 1).to_list(), categorical)
    if library == "pyarrow":
        flat = native.cast(native.type.value_type) if categorical else native
        encoded = flat.combine_chunks().dictionary_encode()
        codes = encoded.indices.fill_null(-1).to_numpy()
        return Distinct(codes, encoded.dictionary.to_pylist(), categorical)
    codes, values = native.factorize()
    return Distinct(codes, values.tolist(), categorical)


def from_series(series: Series, exact: bool) -> Values:
    """Convert a series, with no copy where it is already float64.

    With `exact`, integers are never rounded to floats, as keys and levels must not be.
    """
    import narwhals as nw

    dtype = series.dtype
    native = series.to_native()
    if dtype in (nw.Categorical, nw.Enum):
        return _distinct_in_series(native, categorical=True)._replace(order=_level_order(series))
    if dtype == nw.String and getattr(native, "dtype", None) != "object":
        return _distinct_in_series(native, categorical=False)
    if dtype in (nw.Int128, nw.UInt128):  # numpy has no such integers
        return _objects(series) if exact else series.cast(nw.Float64).to_numpy()
    if exact and dtype.is_integer() and series.null_count():
        return _distinct_integers(series)
    if dtype.is_numeric() or dtype == nw.Boolean or dtype.is_temporal():
        values = series.to_numpy()
        if values.dtype.kind != "O" or dtype.is_temporal() or dtype == nw.Decimal:
            return values
    return _objects(series)


def _level_order(series: Series) -> Sequence[Any]:
    import narwhals as nw

    if isinstance(series.dtype, nw.Enum):
        return series.dtype.categories
    native = series.to_native()
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):  # pandas, backed by Arrow
        native = native.array.__arrow_array__()
    if library_of(native) != "pyarrow" or not native.type.ordered:
        return ()
    levels = (level for chunk in native.chunks for level in chunk.dictionary.to_pylist())
    return [level for level in dict.fromkeys(levels) if level is not None]


def _objects(series: Series) -> np.ndarray:
    return np.fromiter(series.to_list(), object, len(series))


def _distinct_integers(series: Series) -> Distinct:
    """Integers beside nulls, which `to_numpy` would round to floats."""
    is_present = ~series.is_null().to_numpy()
    present = distinct(series.fill_null(0).to_numpy()[is_present])
    codes = np.full(len(series), -1)
    codes[is_present] = present.codes
    return Distinct(codes, present.values)


def float_arrays(frame: Any) -> list[np.ndarray]:
    """A polars frame's columns in place if all are whole float64 arrays, else none.

    Asking through narwhals would take a tenth as long as summing a million rows.
    """
    import polars as pl

    if set(map(type, frame.dtypes)) != {pl.Float64} or set(frame.n_chunks("all")) != {1}:
        return []
    columns = frame.get_columns()
    return [] if any(map(pl.Series.has_nulls, columns)) else [c.to_numpy() for c in columns]


def is_one_float_array(series: Series) -> bool:
    """Whether a narwhals series is floats in one piece of memory, with no mask of nulls."""
    native = series.to_native()
    if library_of(native) == "pandas":
        return isinstance(native.dtype, np.dtype) and native.dtype.kind == "f"
    chunks = native.n_chunks() if library_of(native) == "polars" else native.num_chunks
    return series.dtype.is_float() and chunks == 1 and not series.null_count()


def as_numbers(values: np.ndarray) -> np.ndarray | None:
    """The column as numbers, if that can be had without looking at each value in Python."""
    if values.dtype.kind in "fiub":
        return values
    if values.dtype.kind in "mM":
        return seconds(values)
    if values.dtype.kind == "O" and set(map(type, values)) <= _PLAIN_OR_NONE:
        try:
            return values.astype(np.float64)
        except OverflowError:
            return None
    return None
