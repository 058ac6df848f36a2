"""How far each source has been read. It is saved inside the state, so the two always agree."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, dataclass, field
from typing import Any

from .partitions import PartitionMark

OPENING = 16_384


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def first_lines(head: bytes) -> str:
    return digest(b"\n".join(line.rstrip() for line in head[:OPENING].split(b"\n", 2)[:2]))


@dataclass(frozen=True)
class FileMark:
    """A file is known by its content, so that it is still known once moved or copied.

    `size` bytes have been read, after any decompression, and `checksum` covers them all. `opening`
    and `first` are digests of their start and of their first two lines. `place` counts lines, or a
    columnar file's rows. `stamp` spares reading the file again while it has not been touched.
    """

    key: str
    path: str
    size: int = 0
    checksum: int = 0
    place: int = 0
    opening: str = ""
    first: str = ""
    stamp: str = ""
    spelling: list[Any] | None = None
    has_rows: bool = False
    open_ended: bool = False  # the last line had no newline
    done: bool = False

    def opens(self, head: bytes) -> bool:
        return digest(head[: min(self.size, OPENING)]) == self.opening

    def overlaps(self, other: FileMark) -> bool:
        if not (self.has_rows and other.has_rows):
            return False
        if self.size == other.size:
            return (self.opening, self.checksum) == (other.opening, other.checksum)
        if min(self.size, other.size) >= OPENING:
            return self.opening == other.opening
        return (self.path, self.first) == (other.path, other.first)


@dataclass
class Ledger:
    """`states` are digests of merged states that came with no ledger of their own."""

    files: dict[str, FileMark] = field(default_factory=dict)
    partitions: dict[str, PartitionMark] = field(default_factory=dict)
    states: list[str] = field(default_factory=list)
    n_bad: int = 0

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Ledger:
        files = {mark["key"]: FileMark(**mark) for mark in saved["files"]}
        partitions = {mark["key"]: PartitionMark(**mark) for mark in saved["partitions"]}
        return cls(files, partitions, list(saved["states"]), int(saved["n_bad"]))

    def to_json(self) -> dict[str, Any]:
        return {
            "files": [asdict(mark) for mark in self.files.values()],
            "partitions": [asdict(mark) for mark in self.partitions.values()],
            "states": self.states,
            "n_bad": self.n_bad,
        }

    def record(self, mark: FileMark | PartitionMark) -> None:
        if isinstance(mark, FileMark):
            self.files[mark.key] = mark
        else:
            self.partitions[mark.key] = mark

    def absorb(self, other: Ledger) -> None:
        """Take in another state's ledger, unless the two hold some of the same rows."""
        by_first: dict[str, list[FileMark]] = {}
        for mine in self.files.values():
            by_first.setdefault(mine.first, []).append(mine)
        shared = [
            mark.path
            for mark in other.files.values()
            if any(map(mark.overlaps, by_first.get(mark.first, ())))
        ]
        for key, theirs in other.partitions.items():
            ours = self.partitions.get(key)
            if ours and ours.overlaps(theirs):
                shared.append(theirs.path)
            self.partitions[key] = ours.joined(theirs) if ours else theirs
        shared += ["one saved state" for state in other.states if state in self.states]
        if shared:
            raise ValueError(f"they hold the same rows of {shared[0]}, which would count twice")
        self.files |= other.files
        self.states += other.states
        self.n_bad += other.n_bad
