"""Several sources as one series of batches, which a thread reads ahead of their use."""

from __future__ import annotations

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import Self

from streamols.sources.batch import SourceBatch
from streamols.sources.files.file import BLOCK
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.sources.source import Notify, Source
from streamols.sources.trial import KindTrial

_BATCHES_AHEAD = 6
_POLL_SECONDS = 0.1


def any_is_live(sources: Sequence[Source]) -> bool:
    return any(source.live for source in sources)


def total_size(sources: Sequence[Source]) -> int | None:
    """The bytes of all the sources, or None if the size of one is not known."""
    sizes = [source.size for source in sources if source.size is not None]
    return sum(sizes) if len(sizes) == len(sources) else None


class Feed:
    """Inside `with`, iterating gives the batches, and None now and then while there are none.

    Args:
        sources: Read in order, except that live ones take turns.
        columns: What to read from each.
        notify: Takes each notice for the user.
        should_stop: Asked between two batches. The iteration ends once it says yes.
        trial: Lets a stream's later rows outvote its first. Whoever passes one must heed
            `SourceBatch.overturns`.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        columns: WantedColumns,
        notify: Notify,
        should_stop: Callable[[], bool],
        trial: KindTrial | None = None,
    ) -> None:
        self._sources = sources
        self._columns = columns
        self._notify = notify
        self._should_stop = should_stop
        self._trial = trial
        self._n_offered = 0
        self._n_done = 0
        # After the last batch comes None, or the error that ended the reading.
        self._queue: queue.Queue[SourceBatch | BaseException | None] = queue.Queue(_BATCHES_AHEAD)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._read_ahead, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join(1.0)  # it may be waiting on a silent pipe for ever

    def __iter__(self) -> Iterator[SourceBatch | None]:
        while not self._should_stop():
            try:
                item = self._queue.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                yield None
                continue
            # What stopped us may also have stopped a pipe's writer in the middle of a row.
            if item is None or self._should_stop():
                return
            if isinstance(item, BaseException):
                raise item
            yield item
            self._n_done += 1

    def _read_ahead(self) -> None:
        try:
            with closing(self._in_turn()) as batches:
                for batch in self._after_trial(batches):
                    self._offer(batch)
        except BaseException as error:
            self._offer(error)
        else:
            self._offer(None)

    def _offer(self, item: SourceBatch | BaseException | None) -> None:
        self._n_offered += 1
        while not self._closed.is_set():
            with suppress(queue.Full):
                self._queue.put(item, timeout=_POLL_SECONDS)
                return

    def _named_batches(self, source: Source) -> Iterator[SourceBatch | None]:
        try:
            for batch in source.batches(self._columns):
                if batch is not None:
                    batch.source = source.name
                    batch.live = source.live
                yield batch
        except ValueError as error:
            raise ValueError(f"{source.name}: {error}") from None

    def _in_turn(self) -> Generator[SourceBatch, None, None]:
        """Each source until it ends or has nothing just now. Live ones then take turns."""
        waiting = deque(map(self._named_batches, self._sources))
        n_idle = 0
        while waiting and not self._closed.is_set():
            try:
                batch = next(waiting[0])
            except StopIteration:
                waiting.popleft()
                continue
            if batch is None:
                n_idle += 1
            else:
                n_idle = 0
                yield batch
            has_caught_up = batch is None or (batch.live and batch.size < BLOCK // 16)
            if has_caught_up:
                waiting.rotate(-1)
            if n_idle >= len(waiting):
                n_idle = 0
                time.sleep(_POLL_SECONDS)

    def _after_trial(self, batches: Iterator[SourceBatch]) -> Iterator[SourceBatch]:
        """The batches in their order, each once the contents of its columns are beyond doubt."""
        trial = self._trial
        if trial is None:
            yield from batches
            return
        doubted = None
        for batch in batches:
            trial.hold(batch)
            overturned = trial.overturned(at_end=False)
            if overturned or not (name := trial.in_doubt()):
                yield from self._released(trial, overturned)
            elif name != doubted:
                doubted = name
                self._notify(f"{batch.source}: waiting for more rows to show what {name!r} holds")
        yield from self._released(trial, trial.overturned(at_end=True))

    def _released(
        self, trial: KindTrial, overturned: dict[str, ColumnContent]
    ) -> list[SourceBatch]:
        """The held batches. A column's content changes only once every earlier batch is used."""
        while overturned and self._n_done < self._n_offered:
            if self._closed.wait(_POLL_SECONDS / 10):
                return []
        return trial.release(overturned)
