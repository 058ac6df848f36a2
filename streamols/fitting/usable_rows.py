"""Telling a run in which no row was usable from one that had nothing new to read."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

from streamols.errors import DataError, listing
from streamols.models.model import Model
from streamols.sources.batch import SourceBatch


class Usability:
    """Watches a run until a row adds to the model.

    Once a state has rows, a stream or a file that grew may well bring only a bad one, and that is
    no failure.

    Args:
        model: The model before the run, if there was one.
        live: Whether any source is live.
        has_state: Whether the run has a state to save.
    """

    def __init__(self, model: Model | None, *, live: bool, has_state: bool) -> None:
        self._has_state = has_state
        self._n_missing = 0 if model is None else model.n_missing
        self._nobs_before = 0 if model is None else model.nobs
        self._missing_before = {} if model is None else model.missing
        self._known_files: set[str] = set()
        if model is not None and self._nobs_before:
            self._known_files = set(model.ledger.files)
        self._is_satisfied = live and self._nobs_before > 0
        self._n_rows = 0
        self._n_bad = 0
        self._first_fault = ""

    @property
    def is_lacking(self) -> bool:
        """Whether new sources have given rows, none of them usable."""
        return not self._is_satisfied and self._n_rows + self._n_bad > 0

    def note(self, batch: SourceBatch, model: Model | None) -> None:
        """Take account of a batch that the model has just been given."""
        if self._is_satisfied:
            return
        self._is_satisfied = model is not None and model.nobs > self._nobs_before
        if batch.mark is not None and batch.mark.key in self._known_files:
            return
        if model is not None and self._nobs_before and model.description.where is not None:
            # A new file may well have only rows that the filter is there to leave out.
            self._n_rows = model.n_missing - self._n_missing
        else:
            self._n_rows += len(batch.frame)
        self._n_bad += len(batch.faults)
        if batch.faults and not self._first_fault:
            self._first_fault = batch.describe(min(batch.faults, key=lambda fault: fault.place))

    def complaint(self, model: Model | None) -> DataError:
        """Why no row was usable."""
        counts = (self._n_rows, self._n_bad)
        causes = causes_of_no_use(model, self._missing_before, *counts, self._first_fault)
        return DataError(no_row_is_usable(causes, has_state=self._has_state))


def causes_of_no_use(
    model: Model | None,
    missing_before: Mapping[Hashable, int],
    n_good: int,
    n_bad: int,
    first_fault: str,
) -> list[str]:
    """What became of some rows, none of which added to the model."""
    causes = []
    if n_good and model is not None:
        lacking = [name for name, n in model.missing.items() if n > missing_before.get(name, 0)]
        description = model.description
        fates = []
        if description.where is not None:
            fates.append(f"did not pass the filter {description.where.text!r}")
        if lacking:
            fates.append(f"had no value for {listing(lacking)}")
        elif not fates or description.keys or description.weight is not None:
            fates.append("had no key, or a weight of 0")
        causes.append(f"{n_good:,} {' or '.join(fates)}")
    if n_bad:
        causes.append(f"{n_bad:,} were bad, such as {first_fault}")
    return causes


def no_row_is_usable(causes: Iterable[str], *, has_state: bool = True) -> str:
    """The message for a run that learned nothing."""
    consequence = ", so nothing was saved" if has_state else ""
    return f"no row is usable{consequence}: {'; '.join(causes) or 'there are none'}"
