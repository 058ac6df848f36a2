"""How far one file has been read, and enough about those bytes to know them again."""

from __future__ import annotations

import hashlib
import os
import zlib
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from streamols.sources.files.folder_names import are_in_different_partitions

# The decimal mark, whether thousands are separated, and the order of day and month.
Spelling = list[Any]

OPENING = 16_384
_MOST_VERSIONS = 20

# 1 to 8, then 10, 12, 14, 16, 20 and so on. The last one reached covers four fifths of any file.
_SUMMED_LINES = frozenset(lead << shift for lead in range(1, 8) for shift in range(12))


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def first_lines(head: bytes) -> str:
    """A digest of the first two lines, whatever their endings."""
    return digest(b"\n".join(line.rstrip() for line in head[:OPENING].split(b"\n", 2)[:2]))


def _lines(head: bytes, is_whole: bool) -> list[bytes]:
    """The opening's lines. One with no newline counts only at the end of a whole file."""
    *lines, last = head[:OPENING].split(b"\n")
    if last and is_whole and len(head) < OPENING:
        lines.append(last)
    return lines


@lru_cache(2)  # one head is compared with many marks
def line_sums(head: bytes, is_whole: bool) -> str:
    """Running checksums at fixed line numbers. Those of a file start with those of its start."""
    checksum = 0
    sums = []
    for number, line in enumerate(_lines(head, is_whole), 1):
        checksum = zlib.crc32(line.rstrip(b"\r") + b"\n", checksum)
        if number in _SUMMED_LINES:
            sums.append(f"{checksum:08x}")
    return "".join(sums)


def new_key() -> str:
    return os.urandom(8).hex()


def stamp_of(status: os.stat_result) -> str:
    """Text that changes whenever a local file does. It starts with the inode."""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


@dataclass(frozen=True)
class FileMark:
    """A file is known by its content, so that it is still known once moved.

    A mark takes at most about a kilobyte beside its paths, however long its file grows.
    """

    key: str
    path: str
    size: int = 0  # the bytes that were read, after any decompression
    checksum: int = 0  # of all of them
    place: int = 0  # lines, or a columnar file's rows
    opening: str = ""  # a digest of the first OPENING bytes
    first: str = ""  # a digest of the first two lines
    stamp: str = ""  # spares reading the file again while it has not been touched
    spelling: Spelling | None = None
    has_rows: bool = False
    open_ended: bool = False  # the last line had no newline
    done: bool = False
    line_sums: str = ""  # to compare with a shorter file, whose `opening` covers other bytes
    versions: tuple[tuple[int, int], ...] = ()  # the size and checksum where earlier runs ended
    followed_as: str = ""  # the name that led to the file while it was followed
    is_displaced: bool = False  # another file is known to have taken its path

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> FileMark:
        versions = tuple((size, checksum) for size, checksum in saved.get("versions", ()))
        return replace(cls(**saved), versions=versions)

    @property
    def version(self) -> tuple[int, int]:
        return self.size, self.checksum

    @property
    def extent(self) -> tuple[str, int, int, int]:
        """Equal for two marks that cover the very same rows."""
        return self.opening, self.size, self.checksum, self.place

    @property
    def inode(self) -> str:
        return self.stamp.partition(":")[0]

    def versions_with(self, earlier: FileMark) -> tuple[tuple[int, int], ...]:
        """The versions with that of an earlier mark added, and the oldest dropped."""
        return (*self.versions, earlier.version)[-_MOST_VERSIONS:]

    def opens(self, head: bytes) -> bool:
        """Whether a source that starts with `head` has the same opening bytes."""
        return digest(head[: min(self.size, OPENING)]) == self.opening

    def resembles(self, head: bytes, is_whole: bool) -> bool:
        """Whether a source that starts with `head` agrees with this one, as far as can be told."""
        if self.opens(head):
            return True
        if min(self.size, len(head)) >= OPENING:
            return False
        if self.line_sums:
            theirs = line_sums(head, is_whole)
            if len(head) < self.size:
                return self.line_sums.startswith(theirs)
            return theirs.startswith(self.line_sums)
        is_too_short_to_tell = not is_whole and head.count(b"\n") < 2
        return len(head) < self.size and (is_too_short_to_tell or first_lines(head) == self.first)

    def covers(self, head: bytes, version: tuple[int, int]) -> bool:
        """Whether a whole source, of this size and checksum, is surely among the bytes read."""
        if version == self.version or version in self.versions:
            return True
        is_summed = len(head) < OPENING and len(_lines(head, True)) in _SUMMED_LINES
        return is_summed and self.line_sums.startswith(line_sums(head, True))

    def overlaps(self, other: FileMark) -> bool:
        """Whether two marks are of files with the same start."""
        if not (self.has_rows and other.has_rows):
            return False
        if are_in_different_partitions(self.path, other.path):
            return False
        if self.size == other.size:
            return (self.opening, self.checksum) == (other.opening, other.checksum)
        shorter, longer = sorted([self, other], key=lambda mark: mark.size)
        if shorter.size >= OPENING:
            return self.opening == other.opening
        if shorter.line_sums and longer.line_sums:
            return longer.line_sums.startswith(shorter.line_sums)
        return (self.path, self.first) == (other.path, other.first)
