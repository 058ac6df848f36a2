"""What every file shares: its identity, and finding its place in a ledger."""

from __future__ import annotations

import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ...reading.batch import Batch
from ...reading.columns import Columns
from ..terminal import tell
from .ledger import OPENING, FileMark, Ledger
from .settings import Settings
from .streams import STDIN, Stream

BLOCK = 16 << 20


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class File(ABC):
    """`mark` is where reading starts. Checksums are kept only if it is `tracked`."""

    live = False

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings = "standard input" if name == STDIN else name, settings
        self.is_pipe = name == STDIN or not Path(name).is_file()
        self.path = name if self.is_pipe else str(Path(name).resolve())
        self.size = None if self.is_pipe else Path(name).stat().st_size
        self.mark, self.tracked = self.new_mark(), False
        self.earlier: list[FileMark] = []  # what a pipe may turn out to repeat

    def new_mark(self) -> FileMark:
        return FileMark(os.urandom(8).hex(), self.name if self.is_pipe else self.path)

    @abstractmethod
    def batches(self, columns: Columns) -> Iterator[Batch | None]:
        """The rows after `mark`. None says that a live source has nothing just now."""

    def open(self) -> Stream:
        return Stream(self.path, self.settings.encoding)

    @cached_property
    def _head(self) -> bytes:
        with self.open() as stream:
            while stream.position < OPENING and stream.read(OPENING):
                pass
            return stream.head

    def continues(self, mark: FileMark) -> bool:
        """Whether the file starts with the very bytes that were read."""
        if mark.path == self.path and mark.stamp == stamp_of(Path(self.path).stat()):
            return True
        if not mark.opens(self._head):
            return False
        with self.open() as stream:
            return read_past(stream, b"", mark) is not None


def read_past(stream: Stream, data: bytes, mark: FileMark) -> bytes | None:
    """What was read beyond a mark, from a stream that began with `data`; None if it differs."""
    left, checksum = mark.size, 0
    while True:
        checksum = zlib.crc32(memoryview(data)[:left], checksum)
        if len(data) >= left:
            return data[left:] if checksum == mark.checksum else None
        left -= len(data)
        if not (data := stream.read(BLOCK)):
            return None


def resume(files: Sequence[File], ledger: Ledger) -> None:
    """Give each file its mark, before any row is read, or refuse one that was rewritten."""
    unread = {file.path: file for file in files if not file.is_pipe}
    strays = []
    ledger.files = {key: mark for key, mark in ledger.files.items() if mark.has_rows}
    for mark in ledger.files.values():
        if mark.path in unread and unread[mark.path].continues(mark):
            unread.pop(mark.path).mark = mark
        else:
            strays.append(mark)
    for mark in list(strays):
        if file := next((file for file in unread.values() if file.continues(mark)), None):
            tell(f"{file.name} starts with what was read from {mark.path}; that is not read again")
            unread.pop(file.path).mark = replace(mark, path=file.path, stamp="")
            ledger.record(file.mark)
            strays.remove(mark)
    for mark in strays:
        if mark.path in unread:
            raise ValueError(
                f"{unread[mark.path].name} was rewritten after the state read it, so its rows "
                "cannot be counted exactly once; start a new state, or give a new file a new name"
            )
    for file in files:
        file.tracked, file.earlier = True, strays
