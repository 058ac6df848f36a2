"""From a source's cells, however they are spelt, to float64 numbers and text labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from streamols.data.faults import Fault
from streamols.data.values import reads_as_number
from streamols.kernels.limits import MOST_COLUMNS
from streamols.sources.batch import SourceBatch, Unconverted
from streamols.sources.files.file_mark import Spelling
from streamols.sources.selection import UNSETTLED, ColumnContent, WantedColumns, level_key
from streamols.sources.settings import Settings
from streamols.sources.text.dates import DATE_LIKE, DAY_LIKE, Dates, seconds
from streamols.sources.text.labels import as_labels
from streamols.sources.text.numerals import BOOLEANS, NUMBER_LIKE, Numerals

MISSING = ("NA", "N/A", "n/a", "#N/A", "null", "NULL", "NaN", "nan", "<NA>", "\\N")

_NEVER_NUMBERS = ("None", "none", "na", "Null", "NaT")  # but they may well be levels
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
_LABELS = (ColumnContent.TEXT, ColumnContent.LABEL)
_SAMPLE_SIZE = 1000


class _BadCells:
    """Gathers the faults of one batch's cells."""

    def __init__(self, places: np.ndarray) -> None:
        self._places = places
        self.faults: list[Fault] = []

    def blame(
        self, column: pl.Series, is_bad: pl.Series, cause: str, *, ambiguous: bool = False
    ) -> None:
        rows = is_bad.arg_true()
        places = self._places[rows.to_numpy()].tolist()
        for place, value in zip(places, column[rows], strict=True):
            self.faults.append(Fault(place, f"{str(value)[:60]!r} {cause}", column.name, ambiguous))


class Cells:
    """Converts one source's batches, and remembers how that source spells numbers and dates.

    Args:
        columns: The columns to read. Their first values settle what they hold.
        settings: What the user says of the notation.
        spelling: What an earlier run learned of this source.
        typed: Whether the source stores numbers as numbers, as Parquet does. Its text is then
            never read as a number.

    Attributes:
        stage: Where a CSV file's latest lines were, if not among the rows of its table.
    """

    def __init__(
        self,
        columns: WantedColumns,
        settings: Settings,
        spelling: Spelling | None = None,
        *,
        typed: bool = False,
    ) -> None:
        self.columns = columns
        self.settings = settings
        self._spell = settings.spell
        self._typed = typed
        self._categories = columns.way_to_declare_a_category(settings.spell)

        decimal, grouping, date_order, *stage = spelling or (None, False, None)
        self.stage: str | None = stage[0] if stage else None
        self._check_unchanged("decimal", decimal, settings.decimal)
        self._check_unchanged("date_order", date_order, settings.date_order)
        self.numerals = Numerals(settings.decimal or decimal, grouping or bool(settings.decimal))
        self._dates = Dates(settings.date_order or date_order)

        words = MISSING if settings.missing is None else settings.missing
        self.missing = ["", *map(str, words)]
        self._missing_numbers = [float(word) for word in self.missing if reads_as_number(word)]
        self.blank = [*self.missing, *_NEVER_NUMBERS]

    def _check_unchanged(self, option: str, known: str | None, given: str | None) -> None:
        if given and known and given != known:
            earlier = self._spell(option, known)
            raise ValueError(f"its earlier rows were read with {earlier}, not {given}")

    @property
    def spelling(self) -> Spelling:
        """What has been learned of the source so far, for its mark."""
        spelling: Spelling = [self.numerals.decimal, self.numerals.grouping, self._dates.order]
        if self.stage:
            spelling.append(self.stage)
        return spelling

    @property
    def number_as_text(self) -> str:
        """What is wrong with "7" in a format that could have held 7."""
        remedy = f"convert it, or make the column a category with {self._categories}"
        return f"is a number written as text; {remedy}"

    def convert(self, batch: SourceBatch) -> SourceBatch:
        """Convert the batch's columns in place, and move the rows that fail to its faults."""
        if self.columns.are_on_trial and not self._typed:
            again = partial(self._convert_again, batch.frame, batch.places, list(batch.faults))
            batch.unconverted = [Unconverted(batch.frame, self._count_unconverted, again)]

        tidied = [self._tidied(column) for column in batch.frame]
        contents = self.columns.contents
        numerals = [
            column
            for column in tidied
            if column.dtype == pl.String and contents[column.name] is ColumnContent.NUMBER
        ]
        if numerals:
            self.numerals.learn(pl.concat(numerals))

        bad = _BadCells(batch.places)
        stored = batch.frame.schema
        batch.frame = pl.DataFrame({column.name: self._converted(column, bad) for column in tidied})
        for name, dtype in stored.items():
            if isinstance(dtype, pl.Enum) and contents[name] in _LABELS:  # Keep the levels' order.
                levels = as_labels(dtype.categories.str.strip_chars()).unique(maintain_order=True)
                batch.frame = batch.frame.with_columns(batch.frame[name].cast(pl.Enum(levels)))
        batch.reject(self.columns.faults_that_matter(bad.faults, batch.frame, batch.places))
        return batch

    def _convert_again(
        self, frame: pl.DataFrame, places: np.ndarray, faults: list[Fault]
    ) -> SourceBatch:
        """The parser may have read as numbers a column that has since proved to hold dates."""
        contents = self.columns.contents
        dates = [name for name in frame.columns if contents[name] is ColumnContent.DATE]
        return self.convert(
            SourceBatch(frame.cast(dict.fromkeys(dates, pl.String)), places, faults)
        )

    def _count_unconverted(self, column: pl.Series) -> Counter[ColumnContent]:
        if column.dtype != pl.String:
            return Counter({ColumnContent.NUMBER: column.count()})
        return _count_contents(self._without_blanks(column.str.strip_chars()))

    def _without_blanks(self, text: pl.Series) -> pl.Series:
        return text.filter(~text.is_in(self.blank))

    def _tidied(self, column: pl.Series) -> pl.Series:
        """Strip a column's text and make its missing values null. Settle what the column holds."""
        contents = self.columns.contents
        name = column.name
        if contents[name] is ColumnContent.KEPT:
            return column
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise ValueError(f"column {name!r} holds {column.dtype}, neither numbers nor text")

        if column.dtype not in _TEXT_TYPES:
            if contents[name] in UNSETTLED and column.null_count() < len(column):
                is_date = column.dtype in (pl.Date, pl.Datetime)
                contents[name] = ColumnContent.DATE if is_date else ColumnContent.NUMBER
            return column

        text = column.cast(pl.String).str.strip_chars()
        text = text.set(text.is_in(self.missing), None)
        if contents[name] in UNSETTLED and len(values := self._without_blanks(text)):
            is_declared_category = column.dtype != pl.String
            if is_declared_category and contents[name] is ColumnContent.OPEN:
                contents[name] = ColumnContent.LABEL
            else:
                contents[name] = _content_of_most(values, contents[name])
        if contents[name] in _LABELS:
            return text
        return text.set(text.is_in(_NEVER_NUMBERS), None)

    def _converted(self, column: pl.Series, bad: _BadCells) -> pl.Series:
        content = self.columns.contents[column.name]
        if content is ColumnContent.KEPT:
            return column
        if content in _LABELS:
            return self._labels(column, bad)

        if column.dtype.is_temporal():
            values = seconds(column)
        elif column.dtype != pl.String:
            values = column.cast(pl.Float64)
        elif content is ColumnContent.DATE:
            values = self._dates_from_text(column, bad)
        else:
            values = self._numbers_from_text(column, bad)
        if self._missing_numbers:
            return self._without_codes(values, column)
        return values

    def _labels(self, column: pl.Series, bad: _BadCells) -> pl.Series:
        labels = as_labels(column)
        if self._missing_numbers:
            codes = as_labels(pl.Series(self.missing))
            labels = labels.set(labels.is_in(codes.implode()), None)
        if self.columns.contents[column.name] is ColumnContent.TEXT:
            for levels, cause in self._doubtful_levels(labels):
                bad.blame(column, labels.is_in(levels), cause, ambiguous=True)
        return labels

    def _doubtful_levels(self, labels: pl.Series) -> Iterator[tuple[list[str], str]]:
        """The levels that a category which nobody declared may not have, and why."""
        levels = labels.unique(maintain_order=True).drop_nulls()
        is_number = levels.str.contains(NUMBER_LIKE) | levels.str.contains(DAY_LIKE)
        if is_number.any():
            remedy = f"use {self._categories}, or {self._spell('missing')} for the words"
            yield levels.filter(is_number).to_list(), f"is a number among text; {remedy}"

        remedy = "mend one"
        if labels.name in self.columns.features:
            remedy += f", or keep both with {self._categories}"
        spellings = self.columns.spellings.setdefault(labels.name, {})
        for level in levels.filter(~is_number).head(MOST_COLUMNS):  # More are refused anyway.
            first = spellings.setdefault(level_key(level), level)
            if first != level:
                yield [level], f"is also spelt {first!r}; {remedy}"

    def _dates_from_text(self, text: pl.Series, bad: _BadCells) -> pl.Series:
        values = self._dates.read(text)
        if values.null_count() > text.null_count():
            failed = values.is_null() & text.is_not_null()
            remedy = f"pass {self._spell('date_order', 'dmy')}, mdy or ymd"
            cause = f"could have its day, month and year in another order; {remedy}"
            bad.blame(text, failed & self._dates.have_two_readings(text), cause, ambiguous=True)
            cause = "is not a date in a known spelling, such as 2024-01-31 09:30"
            if text.name in self.columns.features:
                cause += f" (a category needs {self._categories})"
            bad.blame(text, failed, cause)
        return values

    def _numbers_from_text(self, text: pl.Series, bad: _BadCells) -> pl.Series:
        spell = self._spell
        values = self.numerals.read(text)
        if self._typed:
            bad.blame(text, values.is_not_null(), self.number_as_text)
        if values.null_count() > text.null_count():
            failed = values.is_null() & text.is_not_null()
            remedy = f"pass {spell('decimal', '.')} or {spell('decimal', ',')}"
            cause = f"could be a decimal or thousands; {remedy}"
            bad.blame(text, failed & self.numerals.have_two_readings(text), cause, ambiguous=True)
            hint = f"a word for no value needs {spell('missing')}"
            if text.name in self.columns.features:
                hint = f"a category needs {self._categories}, {hint}"
            bad.blame(text, failed, f"is not a number ({hint})")
        return values

    def _without_codes(self, values: pl.Series, stored: pl.Series) -> pl.Series:
        """Make null the numbers that stand for no value, such as -999.

        They are compared at the precision at which the column was stored, and False is not 0.
        """
        codes = pl.Series(self._missing_numbers)
        if stored.dtype.is_float():
            codes = codes.cast(stored.dtype).cast(pl.Float64)
        is_code = values.is_in(codes.implode())
        if stored.dtype in (pl.String, pl.Boolean):
            is_code &= stored.cast(pl.String).str.contains(r"\d")
        return values.set(is_code.fill_null(False), None)


def _content_of_most(values: pl.Series, unsettled: ColumnContent) -> ColumnContent:
    """What most values are. The rest are then bad rows, so that a mix never goes unnoticed."""
    counts = _count_contents(values.gather_every(len(values) // _SAMPLE_SIZE | 1))
    n_dates = counts[ColumnContent.DATE]
    n_numbers = counts[ColumnContent.NUMBER]
    if unsettled is ColumnContent.OPEN and counts[ColumnContent.TEXT] > n_dates + n_numbers:
        return ColumnContent.TEXT
    if n_dates + n_numbers == 0:
        return unsettled  # Words are bad among numbers and dates alike, so they settle nothing.
    return ColumnContent.DATE if n_dates > n_numbers else ColumnContent.NUMBER


def _count_contents(values: pl.Series) -> Counter[ColumnContent]:
    is_date = values.str.contains(DATE_LIKE)
    is_boolean = values.str.to_lowercase().is_in(list(BOOLEANS))
    is_number = (values.str.contains(NUMBER_LIKE) & ~is_date) | is_boolean
    counts = Counter[ColumnContent]()
    counts[ColumnContent.DATE] = int(is_date.sum())
    counts[ColumnContent.NUMBER] = int(is_number.sum())
    counts[ColumnContent.TEXT] = len(values) - counts.total()
    return counts
