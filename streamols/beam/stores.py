"""Beam's file systems, as the reader in `streamols.sources` needs them."""

import io
from pathlib import Path
from typing import cast

from apache_beam.io.filesystem import CompressionTypes, FileMetadata
from apache_beam.io.filesystems import FileSystems

from streamols.sources.files.file_system import FileStatus
from streamols.sources.files.folder_names import data_files, visible_matches
from streamols.sources.files.local import LOCAL
from streamols.sources.files.object_store import refuse_credentials
from streamols.sources.source import Notify


class BeamFileSystem:
    """A `FileSystem` for local paths and for each scheme that Beam knows, such as `gs://`."""

    def match(self, pattern: str, notify: Notify) -> list[FileStatus]:
        if not _is_local(pattern):
            refuse_credentials(pattern)
        elif Path(pattern).is_file() or Path(pattern).is_dir():  # Its name may have brackets.
            return LOCAL.match(pattern, notify)

        found = _files_matching(pattern)
        names = visible_matches(pattern, found, notify)
        if not names:
            found = _files_matching(f"{pattern.rstrip('/')}/**")
            if not found:
                raise FileNotFoundError(f"no file matches {pattern}")
            names = data_files(pattern, found, notify)
        return [_status(found[name]) for name in names]

    def status(self, name: str) -> FileStatus:
        return self.match(name, notify=lambda notice: None)[0]

    def open(self, path: str) -> io.BufferedReader:
        stored = FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
        # Cloud Storage's own reader cannot peek, and it reads a line one byte at a time.
        return io.BufferedReader(cast(io.RawIOBase, stored))


def _is_local(path: str) -> bool:
    return FileSystems.get_scheme(path) is None


def _files_matching(pattern: str) -> dict[str, FileMetadata]:
    """A store may list a folder as an empty object, and this machine lists it as it is."""
    return {
        file.path: file
        for file in FileSystems.match([pattern])[0].metadata_list
        if not file.path.endswith("/") and not (_is_local(file.path) and Path(file.path).is_dir())
    }


def _status(file: FileMetadata) -> FileStatus:
    if _is_local(file.path):
        return LOCAL.status(file.path)
    stamp = f":{file.size_in_bytes}:{file.last_updated_in_seconds}"
    return FileStatus(file.path, file.path, file.size_in_bytes, stamp, identity=file.path)
