"""One pass that feeds sources to a model, and saves it with how far they have been read."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from streamols.data.description import Description
from streamols.data.draft import first_schema
from streamols.data.screen import Screened
from streamols.fitting.state_files import continue_state, sole_writer
from streamols.fitting.usable_rows import Usability
from streamols.models.accumulator import Accumulator
from streamols.models.grouped import Grouped
from streamols.sources.bad_rows import BadRows, naming_the_source, set_aside
from streamols.sources.batch import SourceBatch
from streamols.sources.feed import Feed, any_is_live
from streamols.sources.locate import resume
from streamols.sources.settings import Settings
from streamols.sources.source import Notify, Source
from streamols.sources.source_columns import (
    as_text,
    check_roles,
    columns_to_read,
    raw_rows,
    recall_contents,
    with_patterns_settled,
    with_typed_keys,
)
from streamols.sources.time_units import TimeUnitCheck
from streamols.sources.trial import KindTrial
from streamols.state.ledger import Ledger
from streamols.state.state import State

CHECKPOINT_SECONDS = 2.0


def new_model(description: Description) -> Accumulator | Grouped:
    """A model with no rows yet. It has groups if the description has keys."""
    schema = first_schema(description)
    if description.keys:
        return Grouped.of_schema(schema)
    return Accumulator.from_state(State.empty(schema))


class FitRun:
    """Make one with `open_fit_run`, and then call `read`.

    Attributes:
        model: Its ledger always covers exactly the rows in its sums. It is None until a source
            has settled the description's patterns.
        columns: What is read from the sources.
    """

    def __init__(
        self,
        description: Description,
        sources: Sequence[Source],
        settings: Settings,
        notify: Notify,
        state: str | None = None,
        checkpoint: float = CHECKPOINT_SECONDS,
        *,
        may_be_saved_later: bool = False,
    ) -> None:
        self._sources = sources
        self._notify = notify
        self._path = state
        self._interval = checkpoint
        self._next_checkpoint = time.monotonic() + checkpoint
        self._has_unsaved_progress = False
        self._ledger_without_model = Ledger()

        self.model: Accumulator | Grouped | None = None
        if state and Path(state).exists():
            self.model = continue_state(state, description, settings.spell)
            self._description = self.model.description
        elif description.formula is not None:
            self._description = description
        else:
            as_typed = (description.features, description.categories)
            patterns = tuple(tuple(as_text(names)) for names in as_typed)
            self._description = replace(description, patterns=patterns)
        self.columns = columns_to_read(self._description)
        if self.model is not None:
            schema = self.model.state().schema
            recall_contents(self.columns, schema, self._ledger.contents, has_rows=self._nobs > 0)
        if state or may_be_saved_later:
            ledger = self._ledger
            files = resume(sources, ledger.files, ledger.partitions)
            self._commit(None, replace(ledger, files=files))

        self._bad_rows = BadRows(settings.skip_bad, notify, settings.spell)
        self._usability = Usability(self.model, live=any_is_live(sources), has_state=bool(state))
        self._time_check = TimeUnitCheck(
            self._description, self.columns, settings.spell, has_seen_times=self._nobs > 0
        )

    def read(
        self, should_stop: Callable[[], bool], on_progress: Callable[[int, int], None]
    ) -> Accumulator | Grouped:
        """Learn until the sources end or `should_stop` says yes, save, and return the model.

        `on_progress` takes the rows and the bytes of each batch, and zeros while it waits for one.
        """
        with Feed(self._sources, self.columns, self._notify, should_stop, self._trial()) as feed:
            import_module("scipy.special")  # a report needs it, and the reading hides the wait
            try:
                for batch in feed:
                    if batch is None:
                        on_progress(0, 0)
                    else:
                        self.learn(batch)
                        on_progress(len(batch.frame), batch.size)
                    if self._has_unsaved_progress and time.monotonic() >= self._next_checkpoint:
                        self.save()
            except ValueError:
                if self._has_unsaved_progress:
                    self.save()
                raise
            except KeyboardInterrupt:  # A batch and its mark are added in one step.
                self.save()
                raise
            self._start_model()
            self.save()
        is_cut_short = should_stop() and not any_is_live(self._sources)
        if self._usability.is_lacking and not is_cut_short:
            raise self._usability.complaint(self.model)
        if self.model is None:
            raise ValueError("there was no header or event to find the columns in")
        return self.model

    def learn(self, batch: SourceBatch) -> None:
        """Add a batch's good rows to the model, and its mark to the ledger, in one step."""
        if batch.overturns:
            self._start_again(batch)
        screened = self._screen(batch)
        self._bad_rows.account_for(batch)
        ledger = self._ledger.with_batch(batch, self.columns.contents)
        with naming_the_source(batch):
            self._commit(screened, ledger)
        if len(batch.frame) or batch.faults or (batch.live and batch.mark is not None):
            self._has_unsaved_progress = True
        self._usability.note(batch, self.model)

    def save(self) -> None:
        """Write a checkpoint, unless there have been rows and none of them was usable."""
        if not self._path or self._usability.is_lacking:
            return
        start = time.monotonic()
        self._start_model()
        if self.model is not None:
            self.model.save(self._path)
        end = time.monotonic()
        # A large state is saved less often, so that most of the time still goes to reading.
        self._next_checkpoint = end + max(self._interval, 5 * (end - start))
        self._has_unsaved_progress = False

    @property
    def _nobs(self) -> float:
        return 0 if self.model is None else self.model.nobs

    @property
    def _ledger(self) -> Ledger:
        return self._ledger_without_model if self.model is None else self.model.ledger

    def _commit(self, screened: Screened | None, ledger: Ledger) -> None:
        if self.model is None:
            self._ledger_without_model = ledger
        else:
            self.model.add(screened, ledger)

    def _trial(self) -> KindTrial | None:
        """Rows that came from Python are never outvoted, since they cannot be counted as bad."""
        if any_is_live(self._sources) and not self._ledger.states:
            return KindTrial(self.columns, int(self._nobs))
        return None

    def _start_model(self) -> None:
        if self.model is not None or not self.columns.is_resolved:
            return
        self.model = new_model(with_patterns_settled(self._description, self.columns))
        self.model.add(None, self._ledger_without_model)

    def _screen(self, batch: SourceBatch) -> Screened | None:
        """The batch's good rows, if it has any. The others move to its faults."""
        if not len(batch.frame):
            return None
        self._time_check.check(batch)
        with naming_the_source(batch):
            self._start_model()
            assert self.model is not None, "a batch with rows has settled the patterns"
            rows = raw_rows(batch.frame, self._description, self.columns)
            screened = self.model.screen(rows, live=batch.live)
        set_aside(batch, screened.faults)
        return with_typed_keys(screened) if len(batch.frame) else None

    def _start_again(self, batch: SourceBatch) -> None:
        """Every row so far has a value of the wrong kind, so all of them were bad."""
        ledger = self._ledger
        for name, content in batch.overturns.items():
            self._notify(
                f"{batch.source}: {name!r} holds {content}, "
                f"so the rows before are bad ({ledger.n_rows:,})"
            )
        self.model = None
        self._commit(None, replace(ledger, n_rows=0, n_bad=ledger.n_bad + ledger.n_rows))


@contextmanager
def open_fit_run(
    description: Description,
    sources: Sequence[Source],
    settings: Settings,
    notify: Notify,
    state: str | None = None,
    checkpoint: float = CHECKPOINT_SECONDS,
    *,
    may_be_saved_later: bool = False,
) -> Iterator[FitRun]:
    """A run that is ready to read. It holds the state's lock until the `with` ends.

    Args:
        description: Names its columns. Its features and categories may be patterns.
        sources: What `find_sources` gave.
        settings: Says whether bad rows are skipped, and how a message writes an option.
        notify: Takes each notice for the user.
        state: The file to continue from, if it exists, and to save to.
        checkpoint: The seconds between two saves.
        may_be_saved_later: Whether to take the checksums that identify files, even with no `state`.
    """
    check_roles(description)
    with sole_writer(state) if state else nullcontext():
        yield FitRun(
            description,
            sources,
            settings,
            notify,
            state,
            checkpoint,
            may_be_saved_later=may_be_saved_later,
        )
