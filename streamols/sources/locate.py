"""From the names that a user gives to sources, and from a state's marks to where each goes on."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence

from streamols.sources.files.columnar import ColumnarFile
from streamols.sources.files.file import File, resume_files
from streamols.sources.files.file_mark import FileMark
from streamols.sources.files.file_system import FileAccess, FileStatus, FileSystem
from streamols.sources.files.local import LOCAL
from streamols.sources.files.passes import Pass
from streamols.sources.files.seen import SeenFiles
from streamols.sources.files.text_file import TextFile
from streamols.sources.formats import columnar_format
from streamols.sources.kafka.partition_mark import PartitionMark
from streamols.sources.settings import Settings
from streamols.sources.source import Notify, Source

_KAFKA = "kafka://"


def find_sources(
    names: Sequence[str], settings: Settings, notify: Notify, file_system: FileSystem = LOCAL
) -> list[Source]:
    """The sources that some names stand for: the files in the order given, and then the topics.

    Args:
        names: Files, folders, globs, `-` for standard input, and `kafka://` addresses.
        settings: How to read them.
        notify: Takes each notice for the user, now and while the sources are read.
        file_system: Where the files are kept.

    Example:
        >>> (topic,) = find_sources(["kafka://localhost:9092/trips"], Settings(), print)
        >>> topic.live, topic.can_be_read_again
        (True, False)
    """
    names = list(dict.fromkeys(names))
    access = FileAccess(file_system, settings, notify)
    statuses = find_files([name for name in names if not name.startswith(_KAFKA)], access)
    if statuses and settings.follow and file_system is not LOCAL:
        raise ValueError("only local files can be followed")

    seen = SeenFiles(notify)
    open_passes: set[Pass] = set()
    files = [file_source(status, access, open_passes) for status in statuses]
    for file in files:
        file.seen = seen

    addresses = [name for name in names if name.startswith(_KAFKA)]
    sources: list[Source] = [*files, *_topics(addresses, settings, notify)]
    has_pipe = any(file.is_pipe for file in files)
    if has_pipe and len(sources) > 1 and any(source.live for source in sources):
        raise ValueError("a pipe cannot be read together with another live source")
    return sources


def find_files(patterns: Iterable[str], access: FileAccess) -> list[FileStatus]:
    """The files that some patterns match, each once however many names it has."""
    found: dict[Hashable, FileStatus] = {}
    for pattern in patterns:
        for file in access.file_system.match(pattern, access.notify):
            if file.identity in found:
                access.notify(f"{file.name} is named more than once; it is read once")
            else:
                found[file.identity] = file
    return list(found.values())


def file_source(file: FileStatus, access: FileAccess, open_passes: set[Pass] | None = None) -> File:
    """The source for a file, by its first bytes. Followed files must share `open_passes`."""
    if file.size is not None:
        with access.file_system.open(file.path) as stored:
            form = columnar_format(stored.read(8), file.name)
        if form:
            return ColumnarFile(file, access, form)
    return TextFile(file, access, set() if open_passes is None else open_passes)


def _topics(addresses: list[str], settings: Settings, notify: Notify) -> list[Source]:
    if not addresses:
        return []
    from streamols.sources.kafka.topic import Topic  # It needs an optional library.

    topics: list[Source] = [Topic(address, settings, notify) for address in addresses]
    if len({topic.name for topic in topics}) < len(topics):
        raise ValueError("a topic is named twice; list its partitions in one address")
    return topics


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
    file_sources = [source for source in sources if isinstance(source, File)]
    if len(file_sources) < len(sources):
        from streamols.sources.kafka.topic import Topic

        for source in sources:
            if isinstance(source, Topic):
                source.resume(partitions)
    if not file_sources:
        return dict(files)
    return resume_files(file_sources, files.values())
