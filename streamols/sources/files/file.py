"""What every file source shares, and giving each its place in a ledger."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from streamols.sources.batch import SourceBatch
from streamols.sources.files.file_mark import FileMark, new_key
from streamols.sources.files.seen import SeenFiles, StoredFile
from streamols.sources.files.streams import STDIN
from streamols.sources.selection import WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.source import Notify

BLOCK = 16 << 20
MOST_ROTATED = 8  # earlier files of a followed name that are still watched


class File(ABC):
    """`mark` is where reading starts. Checksums are kept only if it is `tracked`."""

    live = False

    def __init__(self, name: str, settings: Settings, notify: Notify) -> None:
        self.name = "standard input" if name == STDIN else name
        self.settings = settings
        self.is_pipe = name == STDIN or not Path(name).is_file()
        self.notify = notify
        self.can_be_read_again = not self.is_pipe
        self.path = name if self.is_pipe else str(Path(name).resolve())
        self.size = None if self.is_pipe else Path(name).stat().st_size
        self.mark = FileMark(new_key(), self.name if self.is_pipe else self.path)
        self.tracked = False
        self.seen = SeenFiles()
        self.is_spent = False  # the state holds a longer version of it
        self.rotated: list[tuple[StoredFile, FileMark]] = []

    @abstractmethod
    def batches(self, columns: WantedColumns) -> Iterator[SourceBatch | None]:
        """The rows after `mark`. None says that a live source has nothing just now."""

    def stored(self) -> StoredFile:
        return StoredFile(self.name, self.settings.encoding)


def tell_notes(seen: SeenFiles, notify: Notify) -> None:
    while seen.notes:
        notify(seen.notes.pop(0))


def resume_files(files: Sequence[File], saved: Iterable[FileMark]) -> dict[str, FileMark]:
    """Give each file its mark, before any row is read, or refuse one that was rewritten."""
    seen = SeenFiles(saved)
    stored = {file: file.stored() for file in files if not file.is_pipe}
    marks = seen.recognise(list(stored.values()))
    taken = {file.path for file in stored}
    for file in stored:
        if file.live:
            file.rotated = seen.predecessors(stored[file], taken, MOST_ROTATED)
            taken.update(other.path for other, _ in file.rotated)
    spent = seen.earlier_versions([one for one in stored.values() if one.path not in marks])
    for file in files:
        tell_notes(seen, file.notify)
        file.mark = marks.get(file.path, file.mark)
        file.is_spent = file.path in spent
        file.tracked = True
        file.seen = seen
    return dict(seen.marks)
