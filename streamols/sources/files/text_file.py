"""CSV and JSON Lines, from a file that may be growing or from a pipe."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from streamols.sources.batch import SourceBatch
from streamols.sources.files.file import File
from streamols.sources.files.file_system import FileAccess, FileStatus
from streamols.sources.files.passes import Pass
from streamols.sources.files.rotation import Follower
from streamols.sources.files.streams import Stream
from streamols.sources.selection import WantedColumns


class TextFile(File):
    """A text file or pipe. `open_passes` is shared by all the files that are read together."""

    def __init__(self, status: FileStatus, access: FileAccess, open_passes: set[Pass]) -> None:
        super().__init__(status, access)
        self.live = bool(access.settings.follow)
        self.can_be_read_again = not self.live and not self.is_pipe
        self.tracked = self.live and not self.is_pipe  # so that it is known if it is republished
        self._open_passes = open_passes

    def batches(self, columns: WantedColumns) -> Iterator[SourceBatch | None]:
        if self.live and not self.is_pipe:
            yield from Follower(self, columns, self._open_passes).batches()
        elif self.is_spent or self._is_untouched():
            yield replace(SourceBatch.empty(), size=self.size or 0)
        else:
            with Stream(self.path, self.access) as stream:
                yield from Pass(self, stream, self.mark).batches(columns)

    def _is_untouched(self) -> bool:
        """Whether the file was read to its end, and has not changed since."""
        if not self.mark.done:
            return False
        return self.mark.stamp == self.access.file_system.status(self.path).stamp
