"""`fit`: feed the sources to a model, and checkpoint the two together."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from streamols.cli.spec import Spec, keys_of
from streamols.cli.states import Saved, sole_writer
from streamols.cli.terminal import Display, tell
from streamols.cli.usable import Usability
from streamols.data.faults import Fault
from streamols.errors import DataError
from streamols.sources.batch import SourceBatch
from streamols.sources.feed import Feed
from streamols.sources.selection import ColumnContent
from streamols.sources.settings import Settings
from streamols.sources.text.cells import out_of_range_rows
from streamols.sources.trial import KindTrial

_MOST_REFUSALS = 100  # in one batch; more mean that the column needs rescaling


class Learner:
    """`saved` is always a model with the ledger of exactly the rows in it."""

    def __init__(self, spec: Spec, path: str | None, interval: float) -> None:
        self._path, self._interval = path, interval
        if path and Path(path).exists():
            self.saved = Saved.open(path)
            try:
                spec = self.saved.continued_by(spec)
            except ValueError as error:
                raise ValueError(f"this command cannot continue {path}: {error}") from None
        else:
            self.saved = Saved(patterns=[list(spec.features), list(spec.categories)])
        self._spec, self.columns = spec, spec.columns()
        if self.saved.model is not None:
            self.saved.prime(self.columns)
        self._due, self._unsaved = time.monotonic() + interval, False
        self.usability = Usability()

    def attach(self, feed: Feed) -> None:
        """Start a feed where the state left off."""
        saved = self.saved
        feed.clock = self._spec.clock
        feed.checks_range = False
        feed.knows_time_unit = saved.model is not None and saved.model.nobs > 0
        if self._path:
            saved.ledger = feed.resume(saved.ledger)
        if feed.live and not saved.ledger.states:
            feed.trial = KindTrial(
                self.columns, 0 if saved.model is None else int(saved.model.nobs)
            )
        self.usability = Usability(saved.model, saved.ledger.files, live=feed.live)

    def start_model(self) -> None:
        columns, saved = self.columns, self.saved
        if saved.model is None and columns.is_resolved:
            saved.model = self._spec.new_model(columns)
            saved.kinds = dict(columns.contents)
            named = {"features": tuple(columns.features), "categories": tuple(columns.categories)}
            saved.spec = replace(self._spec, **named)  # type: ignore[arg-type]

    def _update(self, model: Any, rows: pl.DataFrame) -> None:
        keys = [keys_of(rows, self._spec.by)] if self._spec.by else []
        model.update_many(*keys, **self._spec.arguments(rows, self.columns))

    def _refused(self, model: Any, batch: SourceBatch, start: int, stop: int) -> Iterator[Fault]:
        """Learn what can be learned of some rows, halving them to find those that cannot."""
        try:
            self._update(model, batch.frame[start:stop])
        except DataError as error:
            if stop - start == 1:
                yield Fault(int(batch.places[start]), error.cause, str(error.column))
            else:
                middle = (start + stop) // 2
                yield from self._refused(model, batch, start, middle)
                yield from self._refused(model, batch, middle, stop)

    def _learn_around(self, error: DataError, batch: SourceBatch, feed: Feed) -> None:
        """A row that overflows the sums is a bad row. A limit of the whole model is not."""
        if error.row is not None:
            fault = Fault(int(batch.places[error.row]), error.cause, str(error.column))
            raise ValueError(batch.describe(fault))
        trial = self.saved.model.copy()
        faults = list(islice(self._refused(trial, batch, 0, len(batch.frame)), _MOST_REFUSALS))
        if len(faults) == _MOST_REFUSALS:
            raise ValueError(batch.describe(faults[0]))
        feed.set_aside(batch, faults)
        self.saved.model = trial

    def _start_again(self, overturned: dict[str, ColumnContent], source: str) -> None:
        """Every row so far has a value of the wrong kind, so all of them were bad."""
        saved = self.saved
        for name, kind in overturned.items():
            tell(f"{source}: {name!r} holds {kind}, so the rows before are bad ({saved.n_rows:,})")
        saved.ledger = replace(saved.ledger, n_bad=saved.ledger.n_bad + saved.n_rows)
        saved.n_rows = 0
        saved.model = None

    def learn(self, batch: SourceBatch, feed: Feed) -> None:
        if batch.overturns:
            self._start_again(batch.overturns, batch.source)
        self._learn_rows(batch, feed)
        saved = self.saved
        saved.kinds = dict(
            self.columns.contents
        )  # the reader may change its own before a checkpoint
        saved.n_rows += len(batch.frame)
        saved.ledger = replace(saved.ledger, n_bad=saved.ledger.n_bad + len(batch.faults))
        self._unsaved |= bool(len(batch.frame) or batch.faults)
        if batch.mark is not None:
            self._unsaved |= batch.live
            saved.ledger = saved.ledger.with_mark(batch.mark)
        self.usability.note(batch, saved.model)

    def _learn_rows(self, batch: SourceBatch, feed: Feed) -> None:
        saved = self.saved
        if len(batch.frame):
            self.start_model()
            try:
                self._update(saved.model, batch.frame)
            except DataError as error:
                if faults := out_of_range_rows(batch, self.columns):
                    feed.set_aside(batch, faults)
                    return self._learn_rows(batch, feed)
                self._learn_around(error, batch, feed)

    def checkpoint(self, *, now: bool = False) -> None:
        start = time.monotonic()
        is_due = now or (self._unsaved and start >= self._due)
        if self._path and is_due and not self.usability.is_lacking:
            self.start_model()
            if self.saved.model is not None:
                self.saved.save(self._path)
            end = time.monotonic()  # a large state is saved less often, so that it still grows
            self._due, self._unsaved = end + max(self._interval, 5 * (end - start)), False

    def keep_progress(self) -> None:
        if self._unsaved:
            self.checkpoint(now=True)


def learn(
    sources: Sequence[str],
    spec: Spec,
    settings: Settings,
    path: str | None,
    interval: float,
    preview: Callable[[Saved], str],
) -> tuple[Saved, int]:
    """The state once the sources end or a signal comes, and the exit status."""
    with ExitStack() as stack:
        if path:
            stack.enter_context(sole_writer(path))
        learner = Learner(spec, path, interval)
        feed = Feed(sources, settings, learner.columns)
        learner.attach(feed)
        stack.enter_context(feed)
        table = (lambda: preview(learner.saved)) if feed.live else None
        display = stack.enter_context(Display(feed.size, table))
        try:
            import_module("scipy.special")  # for the report, while the reading hides the wait
            for batch in feed:
                if batch is not None:
                    learner.learn(batch, feed)
                learner.checkpoint()
                display.advance(*(() if batch is None else (len(batch.frame), batch.size)))
        except ValueError:
            learner.keep_progress()
            raise
        learner.start_model()
        learner.checkpoint(now=True)
    if learner.usability.is_lacking and not feed.status:
        raise ValueError(learner.usability.complaint(learner.saved.model))
    if feed.status:
        tell("Stopped before the end: this is the fit of the rows so far.")
    if learner.saved.model is None:
        raise ValueError("there was no header or event to find the columns in")
    return learner.saved, feed.status
