"""What the reader needs from wherever files are kept. Another store is another such class."""

import io
from collections.abc import Hashable
from typing import NamedTuple, Protocol

from streamols.sources.settings import Settings
from streamols.sources.source import Notify


class FileStatus(NamedTuple):
    """What is known of a file without opening it.

    Attributes:
        name: What the user called it.
        path: The name that opens it from anywhere, with any links resolved.
        size: Its bytes as they are stored. None for a pipe.
        stamp: Text that changes whenever the file does.
        identity: A value that is the same for two names of one file.
        default_folders: The columns of its partition folders that patterns and defaults take.
    """

    name: str
    path: str
    size: int | None
    stamp: str
    identity: Hashable
    default_folders: frozenset[str] = frozenset()


class FileSystem(Protocol):
    """A place where files are kept. It must be picklable, to be sent to workers."""

    def match(self, pattern: str, notify: Notify) -> list[FileStatus]:
        """The files that a name or glob stands for, in the order in which to read them.

        Raises:
            FileNotFoundError: If there are none.
        """

    def status(self, name: str) -> FileStatus:
        """The present status of one file. Raises `OSError` if there is no such file."""

    def open(self, path: str) -> io.BufferedReader:
        """The file's bytes as they are stored. Unless it is a pipe, the reader can seek."""


class FileAccess(NamedTuple):
    """Where files are kept, how to read them, and whom to tell of anything unexpected."""

    file_system: FileSystem
    settings: Settings
    notify: Notify
