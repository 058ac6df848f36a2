"""What every file source shares, and giving each its mark from a state."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

from streamols.sources.batch import SourceBatch
from streamols.sources.files.file_mark import FileMark, new_key
from streamols.sources.files.file_system import FileAccess, FileStatus
from streamols.sources.files.seen import SeenFiles, StoredFile
from streamols.sources.selection import WantedColumns

BLOCK = 16 << 20
MOST_ROTATED = 8  # earlier files of a followed name that are still watched


class File(ABC):
    """A `Source` that is a file or a pipe.

    Attributes:
        mark: Where reading starts.
        tracked: Whether marks get checksums, by which a later run can know the file.
        seen: The marks of all the files that are read together with this one.
        is_spent: Whether the state holds a longer version of the file, so that it has nothing new.
        rotated: The files that a followed name led to before, and their marks.
    """

    def __init__(self, status: FileStatus, access: FileAccess) -> None:
        self.status = status
        self.name = status.name
        self.path = status.path
        self.size = status.size
        self.stamp = status.stamp
        self.access = access
        self.is_pipe = status.size is None
        self.live = False
        self.can_be_read_again = not self.is_pipe
        self.mark = FileMark(new_key(), self.name if self.is_pipe else self.path)
        self.tracked = False
        self.seen = SeenFiles(access.notify)
        self.is_spent = False
        self.rotated: list[tuple[StoredFile, FileMark]] = []

    @abstractmethod
    def batches(self, columns: WantedColumns) -> Iterator[SourceBatch | None]:
        """The rows after `mark`. None says that a live source has nothing just now."""

    def stored(self) -> StoredFile:
        """The file that the name leads to just now."""
        return StoredFile(self.name, self.access)


def resume_files(files: Sequence[File], saved: Iterable[FileMark]) -> dict[str, FileMark]:
    """Give each file its mark before any row is read, and refuse one that was rewritten.

    Returns all the marks by their keys, with each file where it is now.
    """
    seen = files[0].seen
    seen.restore(saved)
    stored = {file: file.stored() for file in files if not file.is_pipe}
    marks = seen.recognise(list(stored.values()))

    taken = {file.path for file in stored}
    for file in stored:
        if file.live:
            file.rotated = seen.predecessors(stored[file], taken, MOST_ROTATED)
            taken.update(other.path for other, _ in file.rotated)

    spent = seen.earlier_versions([one for one in stored.values() if one.path not in marks])
    for file in files:
        file.mark = marks.get(file.path, file.mark)
        file.is_spent = file.path in spent
        file.tracked = True
    return dict(seen.marks)
