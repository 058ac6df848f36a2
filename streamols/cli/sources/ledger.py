"""How far each source has been read. It is saved inside the state, so the two always agree."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from .marks import FileMark
from .partitions import PartitionMark


@dataclass
class Ledger:
    """`states` are digests of merged states that came with no ledger of their own."""

    files: dict[str, FileMark] = field(default_factory=dict)
    partitions: dict[str, PartitionMark] = field(default_factory=dict)
    states: list[str] = field(default_factory=list)
    n_bad: int = 0

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Ledger:
        files = {mark["key"]: FileMark.from_json(mark) for mark in saved["files"]}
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

    def _files_shared_with(self, other: Ledger) -> Iterator[str]:
        """Files are looked up by their first two lines, but one event has only one line."""
        by_first: dict[str, list[FileMark]] = {}
        for mine in self.files.values():
            by_first.setdefault(mine.first, []).append(mine)
        single_lines = [mine for mine in self.files.values() if mine.place < 2]
        for mark in other.files.values():
            similar = [*by_first.get(mark.first, ()), *single_lines]
            if any(map(mark.overlaps, self.files.values() if mark.place < 2 else similar)):
                yield mark.path

    def absorb(self, other: Ledger) -> None:
        """Take in another state's ledger, unless the two hold some of the same rows."""
        shared = list(self._files_shared_with(other))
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
