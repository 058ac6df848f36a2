"""A file or pipe as UTF-8 bytes, whatever its compression and encoding.

A JSON array comes as JSON Lines.
"""

from __future__ import annotations

import codecs
import io
import os
import select
import stat
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from streamols.sources.files.compression import Inflater
from streamols.sources.files.file_mark import OPENING, stamp_of
from streamols.sources.files.file_system import FileAccess
from streamols.sources.files.json_array import ArrayAsLines
from streamols.sources.formats import ends_lines_with_returns, is_json_array

_GATHER_SECONDS = 0.1
_LONGEST_PEEK = 1 << 16
_MOST_FROM_A_PIPE = 1 << 20


class Stream:
    """One open file or pipe.

    Attributes:
        head: The first bytes that `read` gave.
        position: How many bytes `read` has given.
        stamp: That of a local file when it was opened. It is empty for any other.
        is_plain: Whether `read` gives a file's bytes as they are stored, so that it can be entered
            at any byte.
        can_be_followed: Whether more may be appended once its end has been read.
        unit: The word for one of the lines that `read` gives.
        may_grow: Set this if half a character at the end is not yet an error.
    """

    def __init__(self, path: str, access: FileAccess) -> None:
        self._spell = access.settings.spell
        with ExitStack() as on_failure:
            self._stored = on_failure.enter_context(access.file_system.open(path))
            self._inflater = Inflater(self._stored)
            start = self._inflater.peek()
            on_failure.pop_all()

        self._local_status: os.stat_result | None = None
        self._is_file = True
        self.stamp = ""
        with suppress(io.UnsupportedOperation):  # A file in an object store has no descriptor.
            self._local_status = self.status_now()
            self._is_file = stat.S_ISREG(self._local_status.st_mode)
            self.stamp = stamp_of(self._local_status)

        self._decoder = None
        encoding = access.settings.encoding
        if encoding or ends_lines_with_returns(start):
            decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
            self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)

        self.head = b""
        self.position = 0
        self.may_grow = False
        self._is_compressed = self._inflater.codec is not None
        self._array = ArrayAsLines(self._text) if is_json_array(start) else None
        self.unit = "object" if self._array else "line"
        self.can_be_followed = not self._is_compressed and not self._array
        self.is_plain = self._is_file and self.can_be_followed and not self._decoder
        self._background = ThreadPoolExecutor(1)
        self._ahead: Future[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._background.shutdown()
        self._stored.close()

    def status_now(self) -> os.stat_result:
        """The present status of a local file, whatever has become of its name."""
        return os.fstat(self._stored.fileno())

    @property
    def is_gone(self) -> bool:
        """Whether a local file has no name left."""
        return self.status_now().st_nlink == 0

    def is_at(self, name: str) -> bool:
        """Whether a local name leads to the open file."""
        if self._local_status and self._local_status.st_ino:
            return os.path.samestat(self._local_status, Path(name).stat())
        # With no inode numbers, sizes and times must tell, and only while the file is at rest.
        before = stamp_of(self.status_now())
        named = stamp_of(Path(name).stat())
        return named == before or stamp_of(self.status_now()) != before

    @property
    def stored_position(self) -> int:
        """How many bytes have been taken from the file as it is stored."""
        return self._stored.tell() if self._is_file else self.position

    def seek(self, position: int) -> None:
        """Jump to a byte of a stream that `is_plain`."""
        self.position = self._stored.seek(position)

    def read_ahead(self, size: int) -> None:
        """Start on the next `read`, so that a file is fetched and inflated beside its parsing."""
        if self._is_file and not self._array:
            self._ahead = self._background.submit(self._undecoded, size)

    def read(self, size: int) -> bytes:
        """About `size` bytes, or fewer if a pipe has no more just now. Empty at the end."""
        data = self._array.read(size) if self._array else self._text(size)
        if self.position < OPENING:
            self.head += data[: OPENING - self.position]
        self.position += len(data)
        return data

    def _text(self, size: int) -> bytes:
        if self._ahead:
            data = self._ahead.result()
            self._ahead = None
        else:
            data = self._undecoded(size)
        if self._decoder:
            data = self._decoded(self._decoder, data, size)
        return data

    def _decoded(self, decoder: io.IncrementalNewlineDecoder, data: bytes, size: int) -> bytes:
        """The data in UTF-8. More is read if they hold only a part of one character."""
        while True:
            try:
                text = decoder.decode(data, final=not (data or self.may_grow))
            except UnicodeError as error:
                raise ValueError(f"{error}; name the right {self._spell('encoding')}") from None
            if text or not data:
                return text.encode()
            data = self._undecoded(size)

    def _undecoded(self, size: int) -> bytes:
        if not self._is_file and not self._is_compressed:
            return self._gathered(size)
        if self.is_plain and self._local_status:
            # Seeking is cheap here, and ending at a newline saves copying the block to trim it.
            start = self._stored.tell()
            self._stored.seek(start + size)
            size += len(self._stored.readline(_LONGEST_PEEK))
            self._stored.seek(start)
        return self._inflater.read(size)

    def _gathered(self, size: int) -> bytes:
        """Wait for a pipe's next bytes, and add whatever follows within a moment."""
        parts = [self._stored.read1(size)]
        room = size - len(parts[0])
        deadline = time.monotonic() + _GATHER_SECONDS
        while parts[-1] and room > 0 and os.name == "posix":
            wait = deadline - time.monotonic()
            if wait <= 0 or not select.select([self._stored], [], [], wait)[0]:
                break
            parts.append(self._stored.read1(min(room, _MOST_FROM_A_PIPE)))
            room -= len(parts[-1])
        return b"".join(parts)
