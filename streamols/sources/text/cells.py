"""From a source's cells to what a model takes: float64 numbers and text labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from streamols.data.faults import Fault
from streamols.data.values import out_of_range, reads_as_number
from streamols.kernels.limits import LARGEST_VALUE, MOST_COLUMNS
from streamols.sources.batch import Notation, SourceBatch
from streamols.sources.selection import UNSETTLED, ColumnContent, WantedColumns, level_key
from streamols.sources.text.dates import DATE_LIKE, Dates, seconds
from streamols.sources.text.labels import as_labels
from streamols.sources.text.numerals import BOOLEANS, NUMBER_LIKE, Numerals

MISSING = ("NA", "N/A", "n/a", "#N/A", "null", "NULL", "NaN", "nan", "<NA>", "\\N")
_NEVER_NUMBERS = ("None", "none", "na", "Null", "NaT")  # but they may well be levels
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
AS_TEXT = "is a number written as text; convert it, or list the column in --categories"


class Cells:
    """Converts one source's batches, and remembers how that source spells numbers and dates.

    In a `typed` source, such as Parquet, a number is stored as one, so text is never a number.
    """

    def __init__(
        self,
        columns: WantedColumns,
        notation: Notation,
        spelling: list[Any] | None = None,
        *,
        typed: bool = False,
    ) -> None:
        decimal, grouping, order = spelling or (None, False, None)
        for flag, given, known in [
            ("--decimal", notation.decimal, decimal),
            ("--date-order", notation.date_order, order),
        ]:
            if given and known and given != known:
                raise ValueError(f"its earlier rows were read with {flag} {known}, not {given}")
        self.columns, self._typed = columns, typed
        self.numerals = Numerals(notation.decimal or decimal, grouping or bool(notation.decimal))
        self._dates = Dates(notation.date_order or order)
        self.missing = ["", *map(str, MISSING if notation.missing is None else notation.missing)]
        self._missing_numbers = [float(word) for word in self.missing if reads_as_number(word)]
        self._blank = [*self.missing, *_NEVER_NUMBERS]

    @property
    def spelling(self) -> list[Any]:
        return [self.numerals.decimal, self.numerals.grouping, self._dates.order]

    def convert(self, batch: SourceBatch) -> SourceBatch:
        """Type the batch's columns in place, and move the rows that fail to its faults."""
        kinds, faults = self.columns.contents, list[Fault]()
        if self.columns.are_on_trial and not self._typed:
            batch.unconverted = [(self, SourceBatch(batch.frame, batch.places, list(batch.faults)))]
        found = {column.name: self._tidied(column) for column in batch.frame}
        texts = [
            c for n, c in found.items() if kinds[n] is ColumnContent.NUMBER and c.dtype == pl.String
        ]
        if texts:
            self.numerals.learn(pl.concat(texts))
        for name, column in found.items():
            found[name] = self._converted(column, batch, faults)
        batch.frame = pl.DataFrame(found)
        batch.reject(faults)
        return batch

    def convert_again(self, unconverted: SourceBatch) -> SourceBatch:
        """For a batch whose parser read some columns as a kind that they no longer have."""
        kinds = self.columns.contents
        names = [name for name in unconverted.frame.columns if kinds[name] is ColumnContent.DATE]
        unconverted.frame = unconverted.frame.cast(dict.fromkeys(names, pl.String))
        return self.convert(unconverted)

    def count_kinds(self, column: pl.Series) -> Counter[ColumnContent]:
        """How many of an unconverted column's values look like numbers, dates and text."""
        if column.dtype != pl.String:
            return Counter({ColumnContent.NUMBER: column.count()})
        text = column.str.strip_chars()
        return _count_kinds(text.filter(~text.is_in(self._blank)))

    def _tidied(self, column: pl.Series) -> pl.Series:
        """Text without padding and with nulls for missing values. Settles the column's kind."""
        kinds, name = self.columns.contents, column.name
        if kinds[name] is ColumnContent.KEPT:
            return column
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise ValueError(f"column {name!r} holds {column.dtype}, neither numbers nor text")
        if column.dtype not in _TEXT_TYPES:
            if kinds[name] in UNSETTLED and column.null_count() < len(column):
                kinds[name] = (
                    ColumnContent.DATE
                    if column.dtype in (pl.Date, pl.Datetime)
                    else ColumnContent.NUMBER
                )
            return column
        is_declared = column.dtype != pl.String
        text = column.cast(pl.String).str.strip_chars()
        text = text.set(text.is_in(self.missing), None)
        if kinds[name] in UNSETTLED and len(values := text.filter(~text.is_in(self._blank))):
            is_level = is_declared and kinds[name] is ColumnContent.OPEN
            kinds[name] = ColumnContent.LABEL if is_level else self._kind_of(values, kinds[name])
        if kinds[name] in (ColumnContent.TEXT, ColumnContent.LABEL):
            return text
        return text.set(text.is_in(_NEVER_NUMBERS), None)

    @staticmethod
    def _kind_of(values: pl.Series, known: ColumnContent) -> ColumnContent:
        """What most values are. The rest are then bad rows, so a mix never goes unnoticed."""
        counts = _count_kinds(values.gather_every(len(values) // 1000 | 1))
        dates, numbers = counts[ColumnContent.DATE], counts[ColumnContent.NUMBER]
        if known is ColumnContent.OPEN and counts[ColumnContent.TEXT] > dates + numbers:
            return ColumnContent.TEXT
        if not dates + numbers:
            return known  # words are bad either way, and say nothing of which it is
        return ColumnContent.DATE if dates > numbers else ColumnContent.NUMBER

    def _doubtful_levels(self, labels: pl.Series) -> Iterator[tuple[list[str], str]]:
        """The levels that a category nobody declared may not have, and why."""
        levels = labels.unique(maintain_order=True).drop_nulls()
        is_number = levels.str.contains(NUMBER_LIKE) | levels.str.contains(DATE_LIKE)
        cause = "is a number among text; pass --categories, or --missing for the words"
        yield levels.filter(is_number).to_list(), cause
        spellings = self.columns.spellings.setdefault(labels.name, {})
        hint = ", or keep both with --categories" * (labels.name in self.columns.features)
        for level in levels.filter(~is_number).head(MOST_COLUMNS):  # more are refused anyway
            if (first := spellings.setdefault(level_key(level), level)) != level:
                yield [level], f"is also spelt {first!r}; mend one{hint}"

    def _converted(self, column: pl.Series, batch: SourceBatch, faults: list[Fault]) -> pl.Series:
        name, kind = column.name, self.columns.contents[column.name]

        def blame(flags: pl.Series, cause: str, ambiguous: bool = False) -> None:
            rows = flags.arg_true()
            for place, value in zip(batch.places[rows.to_numpy()], column[rows], strict=True):
                faults.append(Fault(int(place), f"{str(value)[:60]!r} {cause}", name, ambiguous))

        if kind is ColumnContent.KEPT:
            return column
        if kind in (ColumnContent.TEXT, ColumnContent.LABEL):
            labels = as_labels(column)
            if self._missing_numbers:
                labels = labels.set(
                    labels.is_in(as_labels(pl.Series(self.missing)).implode()), None
                )
            for levels, cause in (
                self._doubtful_levels(labels) if kind is ColumnContent.TEXT else ()
            ):
                if levels:
                    blame(labels.is_in(levels), cause, ambiguous=True)
            return labels
        if column.dtype != pl.String:
            values = seconds(column) if column.dtype.is_temporal() else column.cast(pl.Float64)
        elif kind is ColumnContent.DATE:
            values = self._dates.read(column)
            if values.null_count() > column.null_count():
                failed = values.is_null() & column.is_not_null()
                cause = "could be day first or month first; pass --date-order dmy or mdy"
                blame(failed & self._dates.have_two_readings(column), cause, ambiguous=True)
                blame(failed, "is not a date in a known spelling, such as 2024-01-31 09:30")
        else:
            values = self.numerals.read(column)
            if self._typed:
                blame(values.is_not_null(), AS_TEXT)
            if values.null_count() > column.null_count():
                failed = values.is_null() & column.is_not_null()
                cause = "could be a decimal or thousands; pass --decimal . or --decimal ,"
                blame(failed & self.numerals.have_two_readings(column), cause, ambiguous=True)
                hint = "a category needs --categories, " * (name in self.columns.features)
                blame(failed, f"is not a number ({hint}a word for no value needs --missing)")
        return self._without_codes(values, column) if self._missing_numbers else values

    def _without_codes(self, values: pl.Series, stored: pl.Series) -> pl.Series:
        """Numbers for no value go by value, rounded as the column's own were. False is not 0."""
        codes = pl.Series(self._missing_numbers)
        if stored.dtype.is_float():
            codes = codes.cast(stored.dtype).cast(pl.Float64)
        is_code = values.is_in(codes.implode())
        if stored.dtype in (pl.String, pl.Boolean):
            is_code &= stored.cast(pl.String).str.contains(r"\d")
        return values.set(is_code.fill_null(False), None)


def _count_kinds(values: pl.Series) -> Counter[ColumnContent]:
    is_date = values.str.contains(DATE_LIKE)
    is_boolean = values.str.to_lowercase().is_in(list(BOOLEANS))
    is_number = values.str.contains(NUMBER_LIKE) & ~is_date | is_boolean
    dates = int(is_date.sum())
    numbers = int(is_number.sum())
    return Counter(
        {
            ColumnContent.DATE: dates,
            ColumnContent.NUMBER: numbers,
            ColumnContent.TEXT: len(values) - dates - numbers,
        }
    )


def out_of_range_rows(batch: SourceBatch, columns: WantedColumns) -> list[Fault]:
    """The rows of a converted batch whose values a model would refuse."""
    faults = []
    for values in batch.frame:
        if columns.contents[values.name] in (
            ColumnContent.KEPT,
            ColumnContent.TEXT,
            ColumnContent.LABEL,
        ):
            continue
        least = 0.0 if values.name == columns.weight else -LARGEST_VALUE
        numbers = values.to_numpy()
        for row in np.flatnonzero((numbers < least) | (numbers > LARGEST_VALUE)):
            cause = out_of_range(numbers[row], values.name).cause
            faults.append(Fault(int(batch.places[row]), cause, values.name))
    return faults
