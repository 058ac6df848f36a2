"""Beam's file systems, as the reader in `streamols.sources` needs them."""

import io
from pathlib import Path
from typing import cast

from apache_beam.io.filesystem import CompressionTypes, FileMetadata
from apache_beam.io.filesystems import FileSystems

from streamols.sources.files.file_system import FileStatus
from streamols.sources.files.local import LOCAL
from streamols.sources.source import Notify


class BeamFileSystem:
    """A `FileSystem` for local paths and for each scheme that Beam knows, such as `gs://`."""

    def match(self, pattern: str, notify: Notify) -> list[FileStatus]:
        if _is_local(pattern) and Path(pattern).is_file():  # Its name may have brackets.
            return [LOCAL.status(pattern)]
        found = FileSystems.match([pattern])[0].metadata_list
        if not found:
            raise FileNotFoundError(f"no file matches {pattern}")
        return sorted(map(_status, found), key=lambda file: file.path)

    def status(self, name: str) -> FileStatus:
        return self.match(name, notify=lambda notice: None)[0]

    def open(self, path: str) -> io.BufferedReader:
        stored = FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
        # Cloud Storage's own reader cannot peek, and it reads a line one byte at a time.
        return io.BufferedReader(cast(io.RawIOBase, stored))


def _is_local(path: str) -> bool:
    return FileSystems.get_scheme(path) is None


def _status(file: FileMetadata) -> FileStatus:
    if _is_local(file.path):
        return LOCAL.status(file.path)
    stamp = f":{file.size_in_bytes}:{file.last_updated_in_seconds}"
    return FileStatus(file.path, file.path, file.size_in_bytes, stamp, identity=file.path)
