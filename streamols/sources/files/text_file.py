"""CSV and JSON Lines, from a file that may be growing or from a pipe."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from streamols.sources.batch import SourceBatch
from streamols.sources.files.file import File
from streamols.sources.files.file_mark import stamp_of
from streamols.sources.files.passes import Pass
from streamols.sources.files.rotation import Follower
from streamols.sources.files.streams import Stream
from streamols.sources.selection import WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.source import Notify


class TextFile(File):
    """`open_passes` is shared by all the files of one command."""

    def __init__(
        self, name: str, settings: Settings, notify: Notify, open_passes: set[Pass]
    ) -> None:
        super().__init__(name, settings, notify)
        self.live = bool(settings.follow)
        self.can_be_read_again = not self.live and not self.is_pipe
        self.tracked = self.live and not self.is_pipe  # so that it is known if republished
        self._open_passes = open_passes

    def _is_untouched(self) -> bool:
        return self.mark.done and self.mark.stamp == stamp_of(Path(self.path).stat())

    def batches(self, columns: WantedColumns) -> Iterator[SourceBatch | None]:
        if self.live and not self.is_pipe:
            yield from Follower(self, columns, self._open_passes).batches()
        elif self.is_spent or self._is_untouched():
            yield replace(SourceBatch.empty(), size=self.size or 0)
        else:
            with Stream(self.path, self.settings.encoding) as stream:
                yield from Pass(self, stream, self.mark).batches(columns)
