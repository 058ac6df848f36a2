"""From the names that a user gives to sources, and from a state's marks to where each goes on."""

from __future__ import annotations

import errno
import glob
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from streamols.sources.files.columnar import ColumnarFile
from streamols.sources.files.file import File, resume_files
from streamols.sources.files.file_mark import FileMark
from streamols.sources.files.passes import Pass
from streamols.sources.files.seen import SeenFiles
from streamols.sources.files.streams import STDIN
from streamols.sources.files.text_file import TextFile
from streamols.sources.formats import columnar_magic
from streamols.sources.kafka.partition_mark import PartitionMark
from streamols.sources.settings import Settings
from streamols.sources.source import Notify, Source

_DATA_NAME = re.compile(
    r"(?i).*\.(csv|tsv|jsonl|ndjson|json|parquet|pq|arrows?|ipc|feather)(\.gz|\.bz2|\.zstd?)?"
)


def find_sources(names: Sequence[str], settings: Settings, notify: Notify) -> list[Source]:
    """The sources that some names stand for: the files in the order given, and then the topics.

    Args:
        names: Files, folders, globs, `-` for standard input, and `kafka://` addresses.
        settings: How to read them.
        notify: Takes each notice for the user, now and while the sources are read.
    """
    files: list[File] = []
    topics: list[Source] = []
    identities: set[object] = set()
    open_passes: set[Pass] = set()
    for name in dict.fromkeys(names):
        if name.startswith("kafka://"):
            from streamols.sources.kafka.topic import Topic

            topics.append(Topic(name, settings, notify))
            continue
        for path in _paths(name, notify):
            identity = _identity(path)
            if identity in identities:
                notify(f"{path} is named more than once; it is read once")
            else:
                files.append(_file(path, settings, notify, open_passes))
            identities.add(identity)
    if len({topic.name for topic in topics}) < len(topics):
        raise ValueError("a topic is named twice; list its partitions in one address")
    seen = SeenFiles()
    for file in files:
        file.seen = seen
    sources: list[Source] = [*files, *topics]
    has_pipe = any(file.is_pipe for file in files)
    if has_pipe and len(sources) > 1 and any(source.live for source in sources):
        raise ValueError("a pipe cannot be read together with another live source")
    return sources


def resume(
    sources: Sequence[Source],
    files: Mapping[str, FileMark],
    partitions: Mapping[str, PartitionMark],
) -> dict[str, FileMark]:
    """Have the sources go on from a state's marks, and keep checksums for the next state.

    Args:
        sources: What `find_sources` gave, before any of it is read.
        files, partitions: The state's marks, by their keys.

    Returns:
        The marks to keep in place of `files`, in which each file is where it is now.
    """
    marks = resume_files([one for one in sources if isinstance(one, File)], files.values())
    for source in sources:
        if not isinstance(source, File):
            from streamols.sources.kafka.topic import Topic

            if isinstance(source, Topic):
                source.resume(partitions)
    return marks


def _in_natural_order(paths: Sequence[str]) -> list[str]:
    """part-2 before part-10, since order matters to windows and to decay by rows."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path))


def _paths(name: str, notify: Notify) -> list[str]:
    path = Path(name)
    if path.is_dir():
        found = [
            inner
            for inner in path.rglob("*")
            if inner.is_file() and not any(p[0] in "._" for p in inner.relative_to(path).parts)
        ]
        data = [str(inner) for inner in found if _DATA_NAME.fullmatch(inner.name)]
        if not data:
            raise ValueError(f"{name} holds no CSV, TSV, JSON Lines, Parquet or Arrow file")
        if others := sorted(set(map(str, found)).difference(data)):
            notify(f"{name}: {len(others)} not read, as not named like data, such as {others[0]}")
        return _in_natural_order(data)
    if name == STDIN or path.exists():
        return [name]
    if "://" in name:
        raise ValueError("a source is a file, a folder, a glob, - or kafka://host:port/topic")
    if matches := [m for m in glob.glob(name, recursive=True) if not Path(m).is_dir()]:  # noqa: PTH207
        return _in_natural_order(matches)
    if matches := glob.glob(name):  # noqa: PTH207
        return [inner for match in _in_natural_order(matches) for inner in _paths(match, notify)]
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)


def _identity(path: str) -> object:
    """The same for two names of one file. Some file systems number every inode 0."""
    if path == STDIN:
        return path
    status = Path(path).stat()
    return (status.st_dev, status.st_ino) if status.st_ino else Path(path).resolve()


def _file(name: str, settings: Settings, notify: Notify, open_passes: set[Pass]) -> File:
    if name != STDIN and Path(name).is_file():
        with Path(name).open("rb") as file:
            if magic := columnar_magic(file.read(8), name):
                return ColumnarFile(name, settings, notify, magic)
    return TextFile(name, settings, notify, open_passes)
