"""This machine's files, folders and pipes."""

import errno
import glob
import io
import os
import stat
import sys
from pathlib import Path

from streamols.sources.files.file_mark import stamp_of
from streamols.sources.files.file_system import FileStatus
from streamols.sources.files.folder_names import data_files, partition_of, visible_matches
from streamols.sources.source import Notify

STDIN = "-"


class LocalFileSystem:
    """A `FileSystem`. A folder stands for its data files, and `-` for standard input."""

    def match(self, pattern: str, notify: Notify) -> list[FileStatus]:
        return [self.status(name) for name in _names(pattern, notify)]

    def status(self, name: str) -> FileStatus:
        if name == STDIN:
            return FileStatus("standard input", STDIN, size=None, stamp="", identity=STDIN)
        found = Path(name).stat()
        path = os.path.realpath(name)
        unresolved = os.path.abspath(name)  # noqa: PTH100
        if not partition_of(unresolved).items() <= partition_of(path).items():
            path = unresolved  # A link belongs to the partition in which it lies.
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

    matches = glob.glob(pattern, recursive=True)  # noqa: PTH207
    files = [match for match in matches if not Path(match).is_dir()]
    if files := visible_matches(pattern, files, notify):
        return files
    folders = [match for match in glob.glob(pattern) if Path(match).is_dir()]  # noqa: PTH207
    if folders := visible_matches(pattern, folders, notify):
        return [name for folder in folders for name in _data_files(folder, notify)]
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), pattern)


def _data_files(folder: str, notify: Notify) -> list[str]:
    below = [str(path) for path in Path(folder).rglob("*") if path.is_file()]
    return data_files(folder, below, notify)
