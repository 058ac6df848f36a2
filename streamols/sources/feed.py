"""The sources that a command names, read ahead of it as one series of checked batches."""

from __future__ import annotations

import queue
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, Self

from streamols.cli.terminal import tell
from streamols.data.faults import Fault
from streamols.data.values import latest_live_time
from streamols.sources.batch import SourceBatch
from streamols.sources.epochs import are_past_any_date
from streamols.sources.files.file import BLOCK, File
from streamols.sources.files.streams import STDIN
from streamols.sources.locate import find_sources, resume
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.text.cells import out_of_range_rows
from streamols.sources.trial import KindTrial
from streamols.state.ledger import Ledger

_AHEAD, _POLL_SECONDS, _MOST_REPORTS = 6, 0.1, 10


class Feed:
    """Iterating gives batches of good rows, and None now and then while there are none.

    Inside `with`, Ctrl-C and SIGTERM end the iteration between two batches, and set `signal`.
    """

    def __init__(self, names: Sequence[str], settings: Settings, columns: WantedColumns) -> None:
        self._settings, self._columns = settings, columns
        self.clock: tuple[str, float] | None = None  # the time column, and its units in a second
        self.checks_range = True  # off for a taker that checks each value itself
        self.trial: KindTrial | None = None  # for a taker that can heed `SourceBatch.overturns`
        self._n_offered = self._n_done = 0
        self.knows_time_unit = False  # once a time has been in range, a wild one is a bad row
        self.n_bad = self.signal = 0
        self._reports: deque[float] = deque(maxlen=_MOST_REPORTS)
        if not names and sys.stdin.isatty():
            raise ValueError("name a source, or pipe rows in")
        self._sources = find_sources(names or [STDIN], settings, tell)
        self.files = [source for source in self._sources if isinstance(source, File)]
        self.live = any(source.live for source in self._sources)
        sizes = [source.size for source in self._sources]
        self.size = None if None in sizes else sum(filter(None, sizes))

    def resume(self, ledger: Ledger) -> Ledger:
        """Go on from a ledger. Returns it with the files where they are now."""
        return replace(ledger, files=resume(self._sources, ledger.files, ledger.partitions))

    def __enter__(self) -> Self:
        self._handlers = {
            number: signal.signal(number, self._stop) for number in (signal.SIGINT, signal.SIGTERM)
        }
        self._queue: queue.Queue[SourceBatch | BaseException | None] = queue.Queue(_AHEAD)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._read_ahead, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join(1.0)  # it may be waiting on a silent pipe for ever
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _stop(self, number: int, _: object) -> None:
        self.signal = number
        signal.signal(number, signal.SIG_DFL)  # a second one does not wait

    @property
    def status(self) -> int:
        """The exit status. A signal is how a live stream ends, but it leaves files unfinished."""
        return 128 + self.signal if self.signal and not self.live else 0

    def _named(self, source: Any) -> Generator[SourceBatch | None, None, None]:
        try:
            for batch in source.batches(self._columns):
                if batch is not None:
                    batch.source, batch.live = source.name, source.live
                yield batch
        except ValueError as error:
            raise ValueError(f"{source.name}: {error}") from None

    def _in_turn(self) -> Generator[SourceBatch, None, None]:
        """Each source until it ends or has nothing just now; live ones then take turns."""
        waiting, idle = deque(map(self._named, self._sources)), 0
        while waiting and not self._closed.is_set():
            try:
                batch = next(waiting[0])
            except StopIteration:
                waiting.popleft()
                continue
            idle = idle + 1 if batch is None else 0
            if batch is not None:
                yield batch
            if batch is None or (batch.live and batch.size < BLOCK // 16):
                waiting.rotate(-1)
            if idle >= len(waiting):
                idle = 0
                time.sleep(_POLL_SECONDS)

    def _after_trial(
        self, batches: Iterator[SourceBatch], trial: KindTrial
    ) -> Iterator[SourceBatch]:
        """The batches in their order, each once the kinds of its columns are beyond doubt."""
        doubted = None
        for batch in batches:
            trial.hold(batch)
            overturned = trial.overturned(at_end=False)
            if overturned or not (name := trial.in_doubt()):
                yield from self._released(trial, overturned)
            elif name != doubted:
                doubted = name
                tell(f"{batch.source}: waiting for more rows to show what {name!r} holds")
        yield from self._released(trial, trial.overturned(at_end=True))

    def _released(
        self, trial: KindTrial, overturned: dict[str, ColumnContent]
    ) -> list[SourceBatch]:
        """Kinds change only when the taker has finished with every batch of the old ones."""
        while overturned and self._n_done < self._n_offered:
            if self._closed.wait(_POLL_SECONDS / 10):
                return []
        return trial.release(overturned)

    def _offer(self, item: SourceBatch | BaseException | None) -> None:
        self._n_offered += 1
        while not self._closed.is_set():
            with suppress(queue.Full):
                return self._queue.put(item, timeout=_POLL_SECONDS)

    def _read_ahead(self) -> None:
        try:
            with closing(self._in_turn()) as batches:
                for batch in self._after_trial(batches, self.trial) if self.trial else batches:
                    self._offer(batch)
        except BaseException as error:
            self._offer(error)
        else:
            self._offer(None)

    def __iter__(self) -> Iterator[SourceBatch | None]:
        while not self.signal:
            try:
                item = self._queue.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                yield None
                continue
            if item is None or self.signal:  # Ctrl-C also stops a pipe's writer, maybe mid-row
                return
            if isinstance(item, BaseException):
                raise item
            if self.checks_range or item.faults or item.live:
                item.reject(out_of_range_rows(item, self._columns))
            self._reject_the_future(item)
            self._account_for(item, item.faults)
            yield item
            self._n_done += 1

    def _reject_the_future(self, batch: SourceBatch) -> None:
        """One such row would age every other row away."""
        if self.clock and batch.live and len(batch.places):
            name, units = self.clock
            times = batch.frame[name].to_numpy() / units
            if not self.knows_time_unit and are_past_any_date(times):
                raise ValueError(
                    f"{batch.source}: the times in {name!r} are too large to be seconds since "
                    "1970; name their unit with --time-unit ms, us or ns"
                )
            self.knows_time_unit |= bool((times <= latest_live_time()).any())
            cause = "the time is more than a day ahead of the clock (for numbers, see --time-unit)"
            early = batch.places[times > latest_live_time()]
            batch.reject([Fault(place, cause, name) for place in early.tolist()])

    def set_aside(self, batch: SourceBatch, faults: list[Fault]) -> None:
        """Take more rows out of a batch that was given out, or stop at the first of them."""
        known = len(batch.faults)
        batch.reject(faults)
        self._account_for(batch, batch.faults[known:])

    def _account_for(self, batch: SourceBatch, faults: list[Fault]) -> None:
        faults = sorted(faults, key=lambda fault: fault.place)
        for fault in () if batch.live else faults:
            if fault.ambiguous:
                raise ValueError(batch.describe(fault))
            if not self._settings.skip_bad:
                raise ValueError(f"{batch.describe(fault)}; --skip-bad skips such rows")
        for fault in faults[:_MOST_REPORTS]:  # and at most so many a second
            now = time.monotonic()
            if len(self._reports) < _MOST_REPORTS or (batch.live and now > self._reports[0] + 1):
                self._reports.append(now)
                tell(f"Skipped {batch.describe(fault)}")
        self.n_bad += len(faults)
