"""Telling a run in which no row was usable from one that had nothing new to read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from streamols.errors import listing
from streamols.sources.batch import SourceBatch

if TYPE_CHECKING:
    from streamols.models.model import Model


class Usability:
    """Watches a run until a row adds to the model. `known` are the keys of the files read before.

    Once a state has rows, a stream or a file that grew may well bring only a bad one, and that is
    no failure.
    """

    def __init__(
        self, model: Model | None = None, known: Iterable[str] = (), *, live: bool = False
    ) -> None:
        self._nobs = 0 if model is None else model.nobs
        self._missing = {} if model is None else model.missing
        self._known = set(known) if self._nobs else set()
        self._is_satisfied = bool(live and self._nobs)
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
        self._is_satisfied = model is not None and model.nobs > self._nobs
        if batch.mark is not None and batch.mark.key in self._known:
            return
        self._n_rows += len(batch.frame)
        self._n_bad += len(batch.faults)
        if batch.faults and not self._first_fault:
            self._first_fault = batch.describe(min(batch.faults, key=lambda fault: fault.place))

    def complaint(self, model: Model | None) -> str:
        causes = []
        if self._n_rows and model is not None:
            lacking = [name for name, n in model.missing.items() if n > self._missing.get(name, 0)]
            cause = f"no value for {listing(lacking)}" if lacking else "no key, or a weight of 0"
            causes.append(f"{self._n_rows:,} had {cause}")
        if self._n_bad:
            causes.append(f"{self._n_bad:,} were bad, such as {self._first_fault}")
        return f"no row is usable, so nothing was saved: {'; '.join(causes)}"
