"""From the names that a user gives to sources, and from a state's marks to where each goes on."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence

from streamols.sources.files.anywhere import ANYWHERE
from streamols.sources.files.columnar import ColumnarFile
from streamols.sources.files.file import File, resume_files
from streamols.sources.files.file_mark import FileMark
from streamols.sources.files.file_system import FileAccess, FileStatus, FileSystem
from streamols.sources.files.folder_names import is_url, partition_of
from streamols.sources.files.passes import Pass
from streamols.sources.files.seen import SeenFiles
from streamols.sources.files.text_file import TextFile
from streamols.sources.files.workbook import WorkbookFile
from streamols.sources.formats import columnar_format, is_workbook
from streamols.sources.kafka.partition_mark import PartitionMark
from streamols.sources.settings import Settings
from streamols.sources.source import Notify, Source

_KAFKA = "kafka://"


def find_sources(
    names: Sequence[str], settings: Settings, notify: Notify, file_system: FileSystem = ANYWHERE
) -> list[Source]:
    """The sources that some names stand for: the files in the order given, and then the topics.

    Args:
        names: Files, folders, globs, `-` for standard input, and addresses such as `s3://` and
            `kafka://`.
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
    if settings.follow and any(is_url(status.path) for status in statuses):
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
            identity = (file.identity, *partition_of(file.path).items())
            if identity in found:
                access.notify(f"{file.name} is named more than once; it is read once")
            else:
                found[identity] = file._replace(default_folders=_folders_below(pattern, file))
    files = list(found.values())
    varying = _varying_folders(files)
    return [file._replace(default_folders=file.default_folders | varying) for file in files]


def _folders_below(pattern: str, file: FileStatus) -> frozenset[str]:
    """The partition columns of a file whose values the pattern leaves open."""
    spelt_out = partition_of(f"{pattern}/").items()
    return frozenset(name for name, _ in partition_of(file.name).items() - spelt_out)


def _varying_folders(files: list[FileStatus]) -> set[str]:
    """The partition columns in which the files differ, as when a shell has expanded a glob."""
    partitions = [partition_of(file.path) for file in files]
    return {
        name
        for partition in partitions[1:]
        for name, value in partitions[0].items()
        if partition.get(name, value) != value
    }


def file_source(file: FileStatus, access: FileAccess, open_passes: set[Pass] | None = None) -> File:
    """The source for a file, by its first bytes. Followed files must share `open_passes`."""
    if file.size is not None:
        with access.file_system.open(file.path) as stored:
            start = stored.read(16)
        if form := columnar_format(start, file.name):
            return ColumnarFile(file, access, form)
        if is_workbook(start):
            return WorkbookFile(file, access)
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
