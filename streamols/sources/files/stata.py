"""Stata's files through pandas, which makes dates of its dates and nulls of its missing codes."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl
import pyarrow as pa

from streamols.errors import missing_extra
from streamols.sources.files.arrow_tables import as_frame, regrouped
from streamols.sources.selection import ColumnContent
from streamols.sources.text.labels import as_labels

with missing_extra("stata"):
    from pandas.io.stata import StataReader

_CELLS_AT_ONCE = 500_000  # pandas reads every column of a row, wanted or not
_NUMERIC = (ColumnContent.MEASURE, ColumnContent.NUMBER, ColumnContent.DATE)


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except (ValueError, struct.error, KeyError, IndexError, OverflowError) as error:
        raise ValueError(f"it cannot be read as a Stata file: {error}") from None


class StataTable:
    """A `ColumnarTable`. A column with value labels holds levels, unless numbers are wanted."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        with _naming_damage(), self._reader() as reader:
            self.header: list[str] = list(reader.variable_labels())
            label_sets = reader.value_labels()
            # Nothing public in pandas says which set of labels a column has.
            self._labels = [label_sets.get(name, {}) for name in reader._lbllist]
        self.index_names: list[str] = []
        self.boundaries: list[int] = []

    def _reader(self, n_rows: int = 1) -> StataReader:
        self._file.seek(0)
        return StataReader(self._file, convert_categoricals=False, chunksize=n_rows)

    def frames(
        self, places: Mapping[str, int], contents: Mapping[str, ColumnContent], rows: slice
    ) -> Iterator[pl.DataFrame]:
        names = [self.header[at] for at in places.values()]
        for table in regrouped(self._batches(names), rows.start, rows.step):
            yield pl.DataFrame(
                [
                    _labelled(column, self._labels[places[column.name]], contents[column.name])
                    for column in as_frame(table, places)
                ]
            )

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        with _naming_damage(), self._reader(_CELLS_AT_ONCE // len(self.header)) as reader:
            for chunk in reader:
                # Integers become floats in just those chunks that have a missing value.
                floats = dict.fromkeys(chunk[names].select_dtypes("integer"), float)
                yield pa.RecordBatch.from_pandas(chunk[names].astype(floats), preserve_index=False)

    def share_before(self, row: int) -> float:
        return self._file.tell() / self._size


def _labelled(codes: pl.Series, labels: Mapping[int, str], content: ColumnContent) -> pl.Series:
    """A column as levels in the order of their codes, or as it is if it holds numbers."""
    if not labels or content in _NUMERIC or not codes.dtype.is_numeric():
        return codes
    present = codes.drop_nulls().unique()
    unlabelled = present.filter(~present.cast(pl.Float64).is_in(list(map(float, labels))))
    if content is ColumnContent.OPEN and len(unlabelled):
        return codes  # A few labels, such as "90 or over", do not make a category of a measure.
    levels = {float(code): label for code, label in labels.items()}
    levels |= zip(unlabelled, as_labels(unlabelled), strict=True)
    order = dict.fromkeys(levels[code] for code in sorted(levels))
    return codes.cast(pl.Float64).replace_strict(levels, return_dtype=pl.Enum(list(order)))
