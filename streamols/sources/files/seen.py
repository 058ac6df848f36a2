"""Which bytes of a file a state has seen, whatever has become of the file since."""

from __future__ import annotations

import zlib
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from streamols.sources.files.file_mark import OPENING, FileMark, new_key
from streamols.sources.files.file_system import FileAccess
from streamols.sources.files.folder_names import are_in_different_partitions
from streamols.sources.files.streams import Stream
from streamols.sources.source import Notify

_CHUNK = 16 << 20


def read_up_to(stream: Stream, data: bytes, size: int) -> tuple[tuple[int, int], bytes]:
    """Read `size` bytes of a stream that began with `data`, or all of a shorter one.

    Returns their number and checksum, and what was read beyond them.
    """
    left = size
    checksum = 0
    while True:
        checksum = zlib.crc32(memoryview(data)[:left], checksum)
        if len(data) >= left:
            return (size, checksum), data[left:]
        left -= len(data)
        if not (data := stream.read(_CHUNK)):
            return (size - left, checksum), b""


class StoredFile:
    """The file that a name leads to just now, to be compared with marks."""

    def __init__(self, name: str, access: FileAccess, *, can_grow: bool = True) -> None:
        self.name = name
        self.path = access.file_system.status(name).path
        self._access = access
        self._can_grow = can_grow

    def open(self) -> Stream:
        return Stream(self.path, self._access)

    @cached_property
    def head(self) -> bytes:
        with self.open() as stream:
            while stream.position < OPENING and stream.read(OPENING):
                pass
            return stream.head

    def version(self, size: int) -> tuple[int, int]:
        """The number and checksum of the first `size` bytes, or of all if there are fewer."""
        with self.open() as stream:
            return read_up_to(stream, b"", size)[0]

    def had(self, mark: FileMark) -> bool:
        """Whether the mark is of a file that had this path, or was followed by this name."""
        return mark.path == self.path or mark.followed_as == str(Path(self.name).absolute())

    def continues(self, mark: FileMark) -> bool:
        """Whether the file starts with the very bytes that were read, in the same partition."""
        if are_in_different_partitions(self.path, mark.path):
            return False
        status = self._access.file_system.status(self.path)
        if status.size is None:  # It is a pipe or a folder.
            return False
        if mark.path == self.path and mark.stamp == status.stamp:
            return True
        if not self._can_grow and status.size != mark.size:
            return False
        return mark.opens(self.head) and self.version(mark.size) == mark.version

    def is_earlier_version(self, mark: FileMark) -> bool:
        """Whether the file is just what an earlier run read, before it grew to the mark."""
        if not (mark.versions and self.head and mark.resembles(self.head, is_whole=True)):
            return False
        return self.version(mark.size) in mark.versions

    def repeats(self, mark: FileMark) -> bool:
        """Whether reading the whole file would count again some rows that the mark covers."""
        if not (mark.has_rows and mark.resembles(self.head, is_whole=True)):
            return False
        was_read_here = mark.path == self.path and not mark.is_displaced
        return was_read_here or self.continues(mark) or self.is_earlier_version(mark)

    def is_copy(self, mark: FileMark) -> bool:
        """Whether a file that continues a mark stands for that file, though both exist.

        It does in a copied folder, behind a link that moved on, or if it adds nothing.
        """
        if Path(self.path).name == Path(mark.path).name or Path(self.name).is_symlink():
            return True
        return self.version(mark.size + 1) == mark.version

    def inherit(self, mark: FileMark) -> FileMark:
        """A mark that this file continues, as its own: under a new key if the original remains."""
        key = mark.key
        if mark.path != self.path:
            original = self.holding(mark, [mark.path])
            if original and original.path == mark.path:  # not a link that has taken its place
                key = new_key()
        return replace(mark, key=key, path=self.path, stamp="", is_displaced=False)

    def holding(self, mark: FileMark, paths: Iterable[str]) -> StoredFile | None:
        """The first of some other files, read as this one is, that continues a mark."""
        for path in paths:
            with suppress(OSError, ValueError):  # What cannot be read is not the file.
                other = StoredFile(path, self._access, can_grow=self._can_grow)
                if other.continues(mark):
                    return other
        return None


def _possible_paths(mark: FileMark) -> Iterator[str]:
    """Where a marked file was, and then the names in that folder that have its inode."""
    yield mark.path
    with suppress(OSError):
        for path in sorted(Path(mark.path).parent.iterdir()):
            with suppress(OSError):
                if str(path.lstat().st_ino) == mark.inode:
                    yield str(path)


class SeenFiles:
    """The marks of all files, kept up to date by their readers. Each mark has one reader at most.

    `notify` is told what was decided, wherever a person might expect otherwise.
    """

    def __init__(self, notify: Notify) -> None:
        self.marks: dict[str, FileMark] = {}
        self._notify = notify
        self._claimed: set[str] = set()

    def restore(self, marks: Iterable[FileMark]) -> None:
        """Start from a state's marks."""
        self.marks = {mark.key: mark for mark in marks if mark.has_rows}

    def record(self, mark: FileMark) -> None:
        self.marks[mark.key] = mark

    def claim(self, mark: FileMark) -> FileMark:
        """Give a mark to a reader, so that no other file is taken for its own."""
        self.record(mark)
        self._claimed.add(mark.key)
        return mark

    def release(self, mark: FileMark) -> None:
        self._claimed.discard(mark.key)

    def unclaimed(self) -> list[FileMark]:
        """Longest first, since a file that continues several marks has had the longest read."""
        with_rows = [mark for mark in self.marks.values() if mark.has_rows]
        free = [mark for mark in with_rows if mark.key not in self._claimed]
        return sorted(free, key=lambda mark: -mark.size)

    def recognise(self, files: Sequence[StoredFile]) -> dict[str, FileMark]:
        """Claim the mark from which each file goes on, by its path. A new file has none."""
        unknown = {file.path: file for file in files}
        found = {}
        for mark in self.unclaimed():
            if mark.path in unknown and unknown[mark.path].continues(mark):
                del unknown[mark.path]
                found[mark.path] = self.claim(replace(mark, is_displaced=False))
        for mark in self.unclaimed():
            for file in unknown.values():
                if file.continues(mark) and (inherited := self._inherited(mark, file)):
                    del unknown[file.path]
                    found[file.path] = self.claim(inherited)
                    break
        for mark in self.unclaimed():
            if mark.path in found:
                self.record(replace(mark, is_displaced=True))
        return found

    def _inherited(self, mark: FileMark, file: StoredFile) -> FileMark | None:
        """The mark for a file that continues that of another path, unless it is a second file."""
        start = f"{file.name} starts with what was read from {mark.path}"
        inherited = file.inherit(mark)
        if inherited.key != mark.key and not file.is_copy(mark):
            self._notify(f"{start}, which still exists; it is read whole, as a second file")
            return None
        self._notify(f"{start}; that is not read again")
        return inherited

    def predecessors(
        self, file: StoredFile, taken: Container[str], most: int
    ) -> list[tuple[StoredFile, FileMark]]:
        """Claim the last files that a followed name led to, and that have been rotated away."""
        free = {mark.key for mark in self.unclaimed()}
        marks = [mark for key, mark in self.marks.items() if key in free and file.had(mark)]
        found: dict[str, tuple[StoredFile, FileMark]] = {}
        for mark in reversed(marks[-most:]):
            other = file.holding(mark, _possible_paths(mark))
            if other and other.path not in found and other.path not in taken:
                found[other.path] = (other, self.claim(replace(mark, path=other.path)))
        return list(reversed(found.values()))

    def earlier_versions(self, files: Sequence[StoredFile]) -> set[str]:
        """Which unrecognised files are earlier versions of what was read at their paths.

        Raises if one has other bytes than were read there.
        """
        unknown = {file.path: file for file in files}
        earlier = set()
        for mark in self.unclaimed():
            if mark.path in unknown and not mark.is_displaced:
                if not unknown[mark.path].is_earlier_version(mark):
                    raise rewritten(unknown[mark.path].name)
                earlier.add(mark.path)
        return earlier


def rewritten(name: str) -> ValueError:
    return ValueError(
        f"{name} was rewritten after the state read it, so its rows cannot be counted "
        "exactly once; start a new state, or give a new file a new name"
    )
