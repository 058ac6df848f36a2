"""Files in S3, Google Cloud Storage and Azure, through pyarrow's file systems."""

from __future__ import annotations

import errno
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING

from streamols.sources.files.file_system import FileStatus
from streamols.sources.files.folder_names import data_files, visible_matches
from streamols.sources.source import Notify

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer
    from pyarrow import NativeFile, fs

_AZURE = ("abfs", "abfss")
_SCHEMES = ("s3", "gs", "gcs", *_AZURE)
_SMALLEST_FETCH = 1 << 16


class StoreError(OSError):
    """A store's refusal or failure. A bare `OSError` from pyarrow would mean a damaged file."""


def refuse_credentials(url: str) -> None:
    """A file's name is printed and saved in states, so it must hold no secret."""
    scheme, _, rest = url.partition("://")
    authority = rest.partition("/")[0]
    has_user = "@" in authority and scheme not in _AZURE  # There it names the container.
    has_password = ":" in authority and "@" in rest
    if has_user or has_password or re.search(r"\?[\w-]+=", rest):
        raise ValueError(
            f"a {scheme}:// address cannot have a login or a query, since it is printed and saved; "
            "give credentials and endpoints in the environment"
        )


class ObjectStore:
    """A `FileSystem` for URLs. Each store's library finds its credentials in the environment."""

    def match(self, pattern: str, notify: Notify) -> list[FileStatus]:
        if pattern.partition("://")[0] not in _SCHEMES:
            raise ValueError(
                "a source is a file, a folder, a glob, -, kafka://host:port/topic, "
                "or an s3://, gs:// or abfs:// address"
            )
        refuse_credentials(pattern)
        pattern = pattern.rstrip("/")
        if file := _file_at(pattern):
            return [file]

        folder = re.sub(r"/[^/]*[*?[].*", "", pattern)
        files = {file.name: file for file in _files_below(folder)}
        wanted = pattern.split("/")
        matches = [name for name in files if _matches(name.split("/"), wanted)]
        names = visible_matches(pattern, matches, notify)
        if not names:
            below = [name for name in files if _matches(name.split("/"), [*wanted, "*", "**"])]
            if not below:
                raise _not_found(pattern)
            names = data_files(pattern, below, notify)
        return [files[name] for name in names]

    def status(self, name: str) -> FileStatus:
        if file := _file_at(name):
            return file
        raise _not_found(name)

    def open(self, path: str) -> io.BufferedReader:
        with _reaching(path) as (store, key):
            return io.BufferedReader(_Ranges(store.open_input_file(key), path), _SMALLEST_FETCH)


class _Ranges(io.RawIOBase):
    """An object as a file. Each read fetches only its own range of bytes."""

    def __init__(self, stored: NativeFile, url: str) -> None:
        self._stored = stored
        self._url = url

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        size = self._stored.size()
        origin = (0, self._stored.tell(), size)[whence]
        return self._stored.seek(min(origin + offset, size))  # A store refuses to go further.

    def readinto(self, buffer: WriteableBuffer) -> int:
        with _reaching(self._url):
            return self._stored.readinto(buffer)

    def close(self) -> None:
        self._stored.close()
        super().close()


@cache
def connect(bucket: str) -> tuple[fs.FileSystem, str]:
    """The client for a bucket such as `s3://trips`, and the bucket's path in it."""
    from pyarrow import fs

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if endpoint and bucket.startswith("s3://"):  # `from_uri` would ask Amazon for its region.
        return fs.S3FileSystem(endpoint_override=endpoint), bucket.removeprefix("s3://")
    return fs.FileSystem.from_uri(bucket)


@contextmanager
def _reaching(url: str) -> Iterator[tuple[fs.FileSystem, str]]:
    """The client and the path for a URL, around a request whose failure must name it."""
    bucket = "/".join(url.split("/")[:3])
    try:
        store, root = connect(bucket)
        yield store, root.rstrip("/") + url.removeprefix(bucket)
    except OSError as error:
        raise StoreError(f"{url}: {error}") from None


def _not_found(url: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)


def _status(url: str, found: fs.FileInfo) -> FileStatus:
    # S3 gives fractions of a second in a listing, but not for one object.
    stamp = f":{found.size}:{found.mtime_ns // 10**9}"
    return FileStatus(url, url, found.size, stamp, identity=url)


def _file_at(url: str) -> FileStatus | None:
    with _reaching(url) as (store, key):
        found = store.get_file_info(key)
    return _status(url, found) if found.is_file else None


def _files_below(folder: str) -> list[FileStatus]:
    from pyarrow import fs

    with _reaching(folder) as (store, key):
        found = store.get_file_info(fs.FileSelector(key, allow_not_found=True, recursive=True))
    return [_status(folder + one.path.removeprefix(key), one) for one in found if one.is_file]


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether the parts of a path match those of a glob, in which `**` is any number of parts."""
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_matches(parts[at:], pattern[1:]) for at in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
