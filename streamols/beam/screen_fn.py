"""What every DoFn that screens a transform's input shares."""

from __future__ import annotations

from dataclasses import replace

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import Timestamp

from streamols.beam.elements import is_stamped, not_a_row
from streamols.beam.model_arguments import STAMP, needs_time_column
from streamols.beam.outcomes import Outcomes, Rejected
from streamols.beam.windows import refuse_windowed_files, unstamped
from streamols.data.description import Description
from streamols.data.dict_rows import RawRow, cells_of
from streamols.data.keys import plain_key
from streamols.data.row_screen import RowScreen, Verdict
from streamols.errors import DataError
from streamols.models.grouped import Grouped


class ScreenFn(beam.DoFn):
    """Takes elements apart, puts single rows to the screen, and counts the outcomes.

    Args:
        description: The model's, from `with_stamp_column`.
        rows: The PCollection that it will be applied to.
        is_keyed: Whether there is a model for each key. If the description names no key columns,
            the elements are then (key, value) pairs.
    """

    def __init__(self, description: Description, rows: beam.PCollection, *, is_keyed: bool) -> None:
        super().__init__()
        self._description = description
        self._columns = replace(description, keys=()).columns
        self._is_keyed = is_keyed
        self._in_pairs = is_keyed and not description.keys
        self._is_live = not rows.is_bounded
        self._windows = rows.windowing.windowfn
        self._is_windowed = not isinstance(self._windows, GlobalWindows)
        self._outcomes = Outcomes()
        if self._is_windowed:
            refuse_windowed_files(rows)

    def setup(self) -> None:
        self._row_screen = RowScreen(self._description, live=self._is_live)

    def _split(self, element: object) -> tuple[object, object]:
        """The key of a pair, or None if the element is not one, and its value."""
        if not self._in_pairs or isinstance(element, Rejected | Grouped):
            return None, element
        is_named_tuple = type(element) not in (tuple, list)
        if not isinstance(element, tuple | list) or is_named_tuple or len(element) != 2:
            raise TypeError(
                f"expected (key, row) pairs, not a {type(element).__name__}; "
                "to take the key from a column, name it with by="
            )
        return element[0], element[1]

    def _require_stamp_for_windows(self, value: object, timestamp: Timestamp) -> None:
        if self._is_windowed and not is_stamped(timestamp) and not isinstance(value, Rejected):
            raise unstamped("these elements")

    def _check(self, pair_key: object, row: RawRow, timestamp: Timestamp) -> tuple[Verdict, RawRow]:
        """Count a good row, and give the cells that the model learns. A bad one is a `DataError`.

        The cells include those that the filter reads, so a model that applies it again agrees.
        """
        if self._description.time == STAMP:
            if not is_stamped(timestamp):
                raise needs_time_column("these rows have no timestamps")
            row = row | {STAMP: float(timestamp)}
        verdict = self._row_screen.check(row)
        if not verdict.passes:
            self._outcomes.filtered.inc()
            return verdict, {}
        self._check_timestamp(timestamp)
        if self._in_pairs:
            verdict = Verdict(plain_key(pair_key), verdict.lacking)
        if verdict.key is None or verdict.lacking:
            self._outcomes.missing.inc()
        else:
            self._outcomes.used.inc()
        return verdict, cells_of(row, self._columns)

    def _check_timestamp(self, timestamp: Timestamp) -> None:
        """For a subclass to raise `DataError` if a row that passed the filter has a bad one."""

    def _reject_row(self, pair_key: object, row: RawRow, error: DataError) -> TaggedOutput:
        return self._outcomes.reject(Rejected(row, str(error), key=pair_key))

    def _reject_other(self, pair_key: object, value: object) -> TaggedOutput:
        """For an element that is no row. A reader's dead letter is passed on as it is."""
        if isinstance(value, Rejected):
            return self._outcomes.reject(value)
        return self._outcomes.reject(Rejected(value, str(not_a_row(value)), key=pair_key))
