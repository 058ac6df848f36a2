"""Telling a run in which no row was usable from one that had nothing new to read."""

from __future__ import annotations

from collections.abc import Iterable

from streamols.errors import listing
from streamols.models.model import Model
from streamols.sources.batch import SourceBatch


def no_row_is_usable(causes: Iterable[str]) -> str:
    """The complaint of a run, or of a Beam job, that had rows and could use none."""
    return f"no row is usable, so nothing was saved: {'; '.join(causes)}"


class Usability:
    """Watches a run until a row adds to the model.

    Once a state has rows, a stream or a file that grew may well bring only a bad one, and that is
    no failure.

    Args:
        model: The model before the run, if there was one.
        live: Whether any source is live.
    """

    def __init__(self, model: Model | None, *, live: bool) -> None:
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
        self._n_rows += len(batch.frame)
        self._n_bad += len(batch.faults)
        if batch.faults and not self._first_fault:
            self._first_fault = batch.describe(min(batch.faults, key=lambda fault: fault.place))

    def complaint(self, model: Model | None) -> str:
        """Why no row was usable."""
        causes = []
        if self._n_rows and model is not None:
            before = self._missing_before
            lacking = [name for name, n in model.missing.items() if n > before.get(name, 0)]
            cause = "no key, or a weight of 0"
            if lacking:
                cause = f"no value for {listing(lacking)}"
            causes.append(f"{self._n_rows:,} had {cause}")
        if self._n_bad:
            causes.append(f"{self._n_bad:,} were bad, such as {self._first_fault}")
        return no_row_is_usable(causes)
