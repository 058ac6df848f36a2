"""Reading through gzip, bzip2 or zstd."""

import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from streamols.sources.formats import Codec, codec_of


class DamagedArchiveError(OSError, ValueError):
    """Compressed data that cannot be inflated. Like gzip's own error, it is also an `OSError`."""


class _Reader(Protocol):
    def peek(self, size: int, /) -> bytes: ...

    def read(self, size: int, /) -> bytes: ...


class Inflater:
    """The bytes of a file after decompression, or as they are if it is not compressed."""

    def __init__(self, stored: io.BufferedReader) -> None:
        self.codec = codec_of(stored.peek(1))
        self._errors: tuple[type[Exception], ...] = ()
        self._file: _Reader = stored
        if self.codec:
            self._file, self._errors = _opened(stored, self.codec)

    def peek(self) -> bytes:
        """Some of the next bytes, which `read` will give again."""
        with self._naming_damage():
            return self._file.peek(1)

    def read(self, size: int) -> bytes:
        with self._naming_damage():
            return self._file.read(size)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            cause = f"the compressed data are cut short or damaged: {error}"
            raise DamagedArchiveError(cause) from None


def _opened(stored: io.BufferedReader, codec: Codec) -> tuple[_Reader, tuple[type[Exception], ...]]:
    """The codec's reader, and the errors by which it reports damage."""
    if codec == "bz2":
        import bz2

        return bz2.BZ2File(stored), (EOFError, OSError)
    if codec == "gzip":
        import gzip

        return gzip.GzipFile(fileobj=stored), (EOFError, gzip.BadGzipFile, zlib.error)
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    return zstd.ZstdFile(stored), (EOFError, zstd.ZstdError)
