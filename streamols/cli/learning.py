"""`fit`: feed the sources to a model, and checkpoint the two together."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..errors import DataError
from .reading.batch import Batch, Fault, Settings
from .reading.columns import level_key
from .sources.feed import Feed
from .spec import Spec, keys_of
from .states import Saved, sole_writer
from .terminal import Display, tell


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
        self.columns.kinds |= self.saved.kinds
        for name, level in self.saved.model.state().schema.levels if self.saved.kinds else ():
            self.columns.spellings.setdefault(name, {})[level_key(level)] = level
        self._due, self._unsaved = time.monotonic() + interval, False

    def start_model(self) -> None:
        columns, saved = self.columns, self.saved
        if saved.model is None and columns.is_resolved:
            saved.model = self._spec.new_model(columns)
            named = {"features": tuple(columns.features), "categories": tuple(columns.categories)}
            saved.spec = replace(self._spec, **named)  # type: ignore[arg-type]

    def learn(self, batch: Batch) -> None:
        spec, saved = self._spec, self.saved
        if len(batch.frame):
            self.start_model()
            keys = [keys_of(batch.frame, spec.by)] if spec.by else []
            try:
                saved.model.update_many(*keys, **spec.arguments(batch.frame, self.columns))
            except DataError as error:
                if error.row is None:
                    raise ValueError(f"{batch.source}: {error}") from None
                fault = Fault(int(batch.places[error.row]), error.cause, str(error.column))
                raise ValueError(batch.describe(fault)) from None
        if batch.mark is not None:
            saved.ledger.record(batch.mark)
        saved.ledger.n_bad += len(batch.faults)
        self._unsaved |= bool(len(batch.frame) or batch.faults)

    def checkpoint(self, *, now: bool = False) -> None:
        start = time.monotonic()
        if self._path and (now or (self._unsaved and start >= self._due)):
            self.start_model()
            if self.saved.model is not None:
                self.saved.kinds = self.columns.kinds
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
        feed.clock = spec.clock
        if path:
            feed.resume(learner.saved.ledger)
        stack.enter_context(feed)
        table = (lambda: preview(learner.saved)) if feed.live else None
        display = stack.enter_context(Display(feed.size, table))
        try:
            for batch in feed:
                if batch is not None:
                    learner.learn(batch)
                learner.checkpoint()
                display.advance(*(() if batch is None else (len(batch.frame), batch.size)))
        except ValueError:
            learner.keep_progress()
            raise
        learner.start_model()
        learner.checkpoint(now=True)
    if feed.status:
        tell("Stopped before the end: this is the fit of the rows so far.")
    if learner.saved.model is None:
        raise ValueError("there was no header or event to find the columns in")
    return learner.saved, feed.status
