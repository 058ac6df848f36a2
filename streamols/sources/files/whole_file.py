"""Files that are written at one time, and never grow."""

from __future__ import annotations

import zlib
from dataclasses import replace

from streamols.sources.files.file import BLOCK, File
from streamols.sources.files.file_mark import FileMark, digest, first_lines
from streamols.sources.files.seen import StoredFile


class WholeFile(File):
    """Such a file's mark covers every byte from the start, and its place counts rows."""

    def stored(self) -> StoredFile:
        undecoded = self.access._replace(settings=replace(self.access.settings, encoding=None))
        return StoredFile(self.name, undecoded, can_grow=False)

    def starting_mark(self) -> FileMark:
        """The mark from which to read, with the file's stamp and checksums if it is tracked."""
        if not self.tracked:
            return self.mark
        mark = replace(self.mark, stamp=self.access.file_system.status(self.path).stamp)
        if mark.size:
            return mark
        checksum = 0
        with self.stored().open() as stream:
            while data := stream.read(BLOCK):
                checksum = zlib.crc32(data, checksum)
        return replace(
            mark,
            size=stream.position,
            checksum=checksum,
            opening=digest(stream.head),
            first=first_lines(stream.head),
        )
