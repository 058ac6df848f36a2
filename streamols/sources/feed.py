"""The sources that a command names, read ahead of it as one series of checked batches."""

from __future__ import annotations

import errno
import glob
import os
import queue
import re
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

from streamols.cli.terminal import tell
from streamols.data.values import latest_live_time
from streamols.sources.batch import Batch, Fault
from streamols.sources.epochs import are_past_any_date
from streamols.sources.files.columnar import ColumnarFile
from streamols.sources.files.file import BLOCK, File, resume
from streamols.sources.files.passes import Pass
from streamols.sources.files.seen import SeenFiles
from streamols.sources.files.streams import STDIN
from streamols.sources.files.text_file import TextFile
from streamols.sources.formats import columnar_magic
from streamols.sources.selection import Columns, Content
from streamols.sources.settings import Settings
from streamols.sources.text.cells import out_of_range_rows
from streamols.sources.trial import KindTrial
from streamols.state.ledger import Ledger

_DATA_NAME = re.compile(
    r"(?i).*\.(csv|tsv|jsonl|ndjson|json|parquet|pq|arrows?|ipc|feather)(\.gz|\.bz2|\.zstd?)?"
)
_AHEAD, _POLL_SECONDS, _MOST_REPORTS = 6, 0.1, 10


def _in_natural_order(paths: Sequence[str]) -> list[str]:
    """part-2 before part-10, since order matters to windows and to decay by rows."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path))


def _paths(name: str) -> list[str]:
    path = Path(name)
    if path.is_dir():
        found = [
            inner
            for inner in path.rglob("*")
            if inner.is_file() and not any(p[0] in "._" for p in inner.relative_to(path).parts)
        ]
        data = [str(inner) for inner in found if _DATA_NAME.fullmatch(inner.name)]
        if not data:
            raise ValueError(f"{name} holds no CSV, TSV, JSON Lines, Parquet or Arrow file")
        if others := sorted(set(map(str, found)).difference(data)):
            tell(f"{name}: {len(others)} not read, as not named like data, such as {others[0]}")
        return _in_natural_order(data)
    if name == STDIN or path.exists():
        return [name]
    if "://" in name:
        raise ValueError("a source is a file, a folder, a glob, - or kafka://host:port/topic")
    if matches := [m for m in glob.glob(name, recursive=True) if not Path(m).is_dir()]:  # noqa: PTH207
        return _in_natural_order(matches)
    if matches := glob.glob(name):  # noqa: PTH207
        return [inner for match in _in_natural_order(matches) for inner in _paths(match)]
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)


def _identity(path: str) -> object:
    """The same for two names of one file. Some file systems number every inode 0."""
    if path == STDIN:
        return path
    status = Path(path).stat()
    return (status.st_dev, status.st_ino) if status.st_ino else Path(path).resolve()


def _file(name: str, settings: Settings, open_passes: set[Pass]) -> File:
    if name != STDIN and Path(name).is_file():
        with Path(name).open("rb") as file:
            if magic := columnar_magic(file.read(8), name):
                return ColumnarFile(name, settings, magic)
    return TextFile(name, settings, open_passes)


class Feed:
    """Iterating gives batches of good rows, and None now and then while there are none.

    Inside `with`, Ctrl-C and SIGTERM end the iteration between two batches, and set `signal`.
    """

    def __init__(self, names: Sequence[str], settings: Settings, columns: Columns) -> None:
        self._settings, self._columns = settings, columns
        self.clock: tuple[str, float] | None = None  # the time column, and its units in a second
        self.checks_range = True  # off for a taker that checks each value itself
        self.trial: KindTrial | None = None  # for a taker that can heed `Batch.overturns`
        self._n_offered = self._n_done = 0
        self.knows_time_unit = False  # once a time has been in range, a wild one is a bad row
        self.n_bad = self.signal = 0
        self._reports: deque[float] = deque(maxlen=_MOST_REPORTS)
        if not names and sys.stdin.isatty():
            raise ValueError("name a source, or pipe rows in")
        self.files: list[File] = []
        self._topics: list[Any] = []
        seen: set[object] = set()
        open_passes: set[Pass] = set()
        for name in dict.fromkeys(names or [STDIN]):
            if name.startswith("kafka://"):
                from streamols.sources.kafka.topic import Topic

                self._topics.append(Topic(name, settings, tell))
                continue
            for path in _paths(name):
                identity = _identity(path)
                if identity in seen:
                    tell(f"{path} is named more than once; it is read once")
                else:
                    self.files.append(_file(path, settings, open_passes))
                seen.add(identity)
        if len({topic.name for topic in self._topics}) < len(self._topics):
            raise ValueError("a topic is named twice; list its partitions in one address")
        seen_files = SeenFiles()
        for file in self.files:
            file.seen = seen_files
        self._sources = [*self.files, *self._topics]
        self.live = any(source.live for source in self._sources)
        if self.live and len(self._sources) > 1 and any(file.is_pipe for file in self.files):
            raise ValueError("a pipe cannot be read together with another live source")
        sizes = [source.size for source in self._sources]
        self.size = None if None in sizes else sum(filter(None, sizes))

    def resume(self, ledger: Ledger) -> Ledger:
        """Go on from a ledger. Returns it with the files where they are now."""
        ledger = resume(self.files, ledger)
        for topic in self._topics:
            topic.resume(ledger)
        return ledger

    def __enter__(self) -> Self:
        self._handlers = {
            number: signal.signal(number, self._stop) for number in (signal.SIGINT, signal.SIGTERM)
        }
        self._queue: queue.Queue[Batch | BaseException | None] = queue.Queue(_AHEAD)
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

    def _named(self, source: Any) -> Generator[Batch | None, None, None]:
        try:
            for batch in source.batches(self._columns):
                if batch is not None:
                    batch.source, batch.live = source.name, source.live
                yield batch
        except ValueError as error:
            raise ValueError(f"{source.name}: {error}") from None

    def _in_turn(self) -> Generator[Batch, None, None]:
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

    def _after_trial(self, batches: Iterator[Batch], trial: KindTrial) -> Iterator[Batch]:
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

    def _released(self, trial: KindTrial, overturned: dict[str, Content]) -> list[Batch]:
        """Kinds change only when the taker has finished with every batch of the old ones."""
        while overturned and self._n_done < self._n_offered:
            if self._closed.wait(_POLL_SECONDS / 10):
                return []
        return trial.release(overturned)

    def _offer(self, item: Batch | BaseException | None) -> None:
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

    def __iter__(self) -> Iterator[Batch | None]:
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

    def _reject_the_future(self, batch: Batch) -> None:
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

    def set_aside(self, batch: Batch, faults: list[Fault]) -> None:
        """Take more rows out of a batch that was given out, or stop at the first of them."""
        known = len(batch.faults)
        batch.reject(faults)
        self._account_for(batch, batch.faults[known:])

    def _account_for(self, batch: Batch, faults: list[Fault]) -> None:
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
