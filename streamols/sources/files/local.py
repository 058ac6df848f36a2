"""This machine's files, folders and pipes."""

import errno
import glob
import io
import os
import re
import stat
import sys
from collections.abc import Iterable
from pathlib import Path

from streamols.sources.files.file_mark import stamp_of
from streamols.sources.files.file_system import FileStatus
from streamols.sources.source import Notify

STDIN = "-"

_DATA_NAME = re.compile(
    r"(?i).*\.(csv|tsv|jsonl|ndjson|json|parquet|pq|arrows?|ipc|feather)(\.gz|\.bz2|\.zstd?)?"
)


class LocalFileSystem:
    """The default `FileSystem`. A folder stands for its data files, and `-` for standard input."""

    def match(self, pattern: str, notify: Notify) -> list[FileStatus]:
        return [self.status(name) for name in _names(pattern, notify)]

    def status(self, name: str) -> FileStatus:
        if name == STDIN:
            return FileStatus("standard input", STDIN, size=None, stamp="", identity=STDIN)
        found = Path(name).stat()
        path = os.path.realpath(name)
        has_inode = found.st_ino != 0  # Some file systems number every inode 0.
        identity = (found.st_dev, found.st_ino) if has_inode else path
        if not stat.S_ISREG(found.st_mode):
            return FileStatus(name, name, size=None, stamp="", identity=identity)
        return FileStatus(name, path, found.st_size, stamp_of(found), identity)

    def open(self, path: str) -> io.BufferedReader:
        if path == STDIN:
            return open(sys.stdin.fileno(), "rb", closefd=False)
        return Path(path).open("rb")


LOCAL = LocalFileSystem()


def _names(pattern: str, notify: Notify) -> list[str]:
    if Path(pattern).is_dir():
        return _data_files(pattern, notify)
    if pattern == STDIN or Path(pattern).exists():
        return [pattern]
    if "://" in pattern:
        raise ValueError("a source is a file, a folder, a glob, - or kafka://host:port/topic")

    matches = glob.glob(pattern, recursive=True)  # noqa: PTH207
    if files := [match for match in matches if not Path(match).is_dir()]:
        return _in_natural_order(files)
    if folders := _in_natural_order(glob.glob(pattern)):  # noqa: PTH207
        return [name for folder in folders for name in _data_files(folder, notify)]
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), pattern)


def _data_files(folder: str, notify: Notify) -> list[str]:
    """The files at any depth that are named like data, except hidden ones such as `_SUCCESS`."""
    data = []
    others = []
    for path in Path(folder).rglob("*"):
        is_hidden = any(part[0] in "._" for part in path.relative_to(folder).parts)
        if is_hidden or not path.is_file():
            continue
        if _DATA_NAME.fullmatch(path.name):
            data.append(str(path))
        else:
            others.append(str(path))
    if not data:
        raise ValueError(f"{folder} holds no CSV, TSV, JSON Lines, Parquet or Arrow file")
    if others:
        notify(f"{folder}: {len(others)} not read, as not named like data, such as {min(others)}")
    return _in_natural_order(data)


def _in_natural_order(names: Iterable[str]) -> list[str]:
    """Put part-2 before part-10, since order matters to windows and to decay by rows."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name))
