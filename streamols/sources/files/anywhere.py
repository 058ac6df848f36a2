"""The default `FileSystem`: this machine's for a path, and an object store's for a URL."""

import io

from streamols.sources.files.file_system import FileStatus, FileSystem
from streamols.sources.files.folder_names import is_url
from streamols.sources.files.local import LOCAL
from streamols.sources.files.object_store import ObjectStore
from streamols.sources.source import Notify


class _Anywhere:
    def match(self, pattern: str, notify: Notify) -> list[FileStatus]:
        return _holder_of(pattern).match(pattern, notify)

    def status(self, name: str) -> FileStatus:
        return _holder_of(name).status(name)

    def open(self, path: str) -> io.BufferedReader:
        return _holder_of(path).open(path)


def _holder_of(name: str) -> FileSystem:
    return ObjectStore() if is_url(name) else LOCAL


ANYWHERE: FileSystem = _Anywhere()
