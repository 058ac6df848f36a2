"""A file or pipe as UTF-8 bytes, whatever its compression and encoding."""

from __future__ import annotations

import codecs
import io
import os
import select
import stat
import sys
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from streamols.sources.files.file_mark import OPENING, stamp_of
from streamols.sources.formats import codec_of, ends_lines_with_returns

STDIN = "-"
_GATHER_SECONDS, _LONGEST_PEEK = 0.1, 1 << 16


class Stream:
    """`head` is the first bytes that `read` gave, and `position` how many it has given."""

    def __init__(self, path: str, encoding: str | None) -> None:
        self._raw: Any = (
            open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
            if path == STDIN
            else Path(path).open("rb")  # noqa: SIM115
        )
        self.status = os.fstat(self._raw.fileno())
        self._is_file = stat.S_ISREG(self.status.st_mode)
        self.head, self.position = b"", 0
        self.may_grow = False  # if so, half a character at the end is not yet an error
        self._file, self._errors = _decompressed(self._raw)
        self.is_compressed = self._file is not self._raw
        self._decoder = None
        self._reader, self._ahead = ThreadPoolExecutor(1), list[Future[bytes]]()
        with self._naming_damage():
            start = self._file.peek(1)
        if encoding or ends_lines_with_returns(start):
            decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
            self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        self._is_plain = self._is_file and not self.is_compressed and not self._decoder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._reader.shutdown()
        self._raw.close()

    def status_now(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    @property
    def is_gone(self) -> bool:
        """Whether the open file has no name left."""
        return self.status_now().st_nlink == 0

    def is_at(self, name: str) -> bool:
        """Whether a name leads to the open file."""
        if self.status.st_ino:
            return os.path.samestat(self.status, Path(name).stat())
        # With no inode numbers, sizes and times must tell, and only while the file is at rest.
        before = stamp_of(self.status_now())
        named = stamp_of(Path(name).stat())
        return named == before or stamp_of(self.status_now()) != before

    @property
    def stored_position(self) -> int:
        return self._raw.tell() if self._is_file else self.position

    def read_ahead(self, size: int) -> None:
        """Start on the next `read`, so that a file is fetched and inflated beside its parsing."""
        if self._is_file:
            self._ahead.append(self._reader.submit(self._undecoded, size))

    def read(self, size: int) -> bytes:
        """About `size` bytes, or fewer if a pipe has no more just now. Empty at the end."""
        data = self._ahead.pop().result() if self._ahead else self._undecoded(size)
        while self._decoder:
            try:
                text = self._decoder.decode(data, final=not (data or self.may_grow))
            except UnicodeError as error:
                raise ValueError(f"{error}; name the right --encoding") from None
            if text or not data:
                data = text.encode()
                break
            data = self._undecoded(size)
        if self.position < OPENING:
            self.head += data[: OPENING - self.position]
        self.position += len(data)
        return data

    def _undecoded(self, size: int) -> bytes:
        if self._is_plain:  # ending at a newline saves copying the block to trim it
            start = self._raw.tell()
            self._raw.seek(start + size)
            size += len(self._raw.readline(_LONGEST_PEEK))
            self._raw.seek(start)
        if not self._is_file and not self.is_compressed:
            return self._gathered(size)
        with self._naming_damage():
            return self._file.read(size)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise ValueError(f"the compressed data are cut short or damaged: {error}") from None

    def _gathered(self, size: int) -> bytes:
        pieces = [self._raw.read1(size)]
        size, deadline = size - len(pieces[0]), time.monotonic() + _GATHER_SECONDS
        while pieces[-1] and size > 0 and os.name == "posix":
            wait = deadline - time.monotonic()
            if wait <= 0 or not select.select([self._raw], [], [], wait)[0]:
                break
            pieces.append(self._raw.read1(min(size, 1 << 20)))
            size -= len(pieces[-1])
        return b"".join(pieces)

    def seek(self, position: int) -> bool:
        """Jump ahead, if that needs no reading."""
        if self._is_plain:
            self.position = self._raw.seek(position)
        return self._is_plain


def _decompressed(raw: Any) -> tuple[Any, tuple[type[Exception], ...]]:
    """The reader, and the errors by which it reports damage."""
    codec = codec_of(raw.peek(1))
    if codec == "bz2":
        import bz2

        return bz2.BZ2File(raw), (EOFError, OSError)
    if codec == "gzip":
        import gzip

        return gzip.GzipFile(fileobj=raw), (EOFError, gzip.BadGzipFile, zlib.error)
    if codec == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        return zstd.ZstdFile(raw), (EOFError, zstd.ZstdError)
    return raw, ()
