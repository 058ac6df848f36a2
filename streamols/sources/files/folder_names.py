"""What the names of files and folders say: which hold data, in what order, and in which partition.

These rules are the same wherever the files are kept.
"""

import os
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from urllib.parse import unquote

_DATA_NAME = re.compile(
    r"(?i).*\.(csv|tsv|jsonl|ndjson|json|parquet|pq|arrows?|ipc|feather)(\.gz|\.bz2|\.zstd?)?"
)
_DOCUMENT_NAME = re.compile(r"(?i).*\.(xlsx|xlsm|dta)")
_HIDDEN_NAME = re.compile(r"\..*|_[^=]*|~\$.*|.*\.crc")  # Excel's lock files start with ~$.
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_url(name: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", name) is not None


def _parts(path: str) -> list[str]:
    return path.replace(os.sep, "/").split("/")


def partition_of(path: str) -> dict[str, str | None]:
    """The columns that the folders above a file give it, as Hive writes them.

    Example:
        >>> partition_of("sales/year=2024/city=New%20York/part-0.csv")
        {'year': '2024', 'city': 'New York'}
    """
    values: dict[str, str | None] = {}
    for folder in _parts(path)[:-1]:
        name, equals, value = folder.partition("=")
        if name and equals:
            values[unquote(name)] = None if value == _HIVE_NULL else unquote(value)
    return values


def are_in_different_partitions(path: str, other: str) -> bool:
    """Whether the folders of two files give one column two values."""
    if "=" not in path or "=" not in other:
        return False
    theirs = partition_of(other)
    return any(theirs.get(name, value) != value for name, value in partition_of(path).items())


def _is_hidden(name: str, pattern: str) -> bool:
    """Whether a path has a part such as `_SUCCESS`, for which the pattern does not plainly ask."""
    asked = [part for part in _parts(pattern) if _HIDDEN_NAME.fullmatch(part)]
    return any(
        part not in asked and not any(fnmatchcase(part, one) for one in asked)
        for part in _parts(name)
        if _HIDDEN_NAME.fullmatch(part)
    )


def visible_matches(
    pattern: str, matches: Iterable[str], notify: Callable[[str], None]
) -> list[str]:
    """Those of a glob's matches that are to be read, in order."""
    visible = []
    hidden_data = []
    for name in matches:
        if not _is_hidden(name, pattern):
            visible.append(name)
        elif _DATA_NAME.fullmatch(name):
            hidden_data.append(name)
    if hidden_data:
        notify(f"{pattern}: {len(hidden_data)} not read, as hidden, such as {min(hidden_data)}")
    return _in_natural_order(visible)


def data_files(folder: str, below: Iterable[str], notify: Callable[[str], None]) -> list[str]:
    """Those of the files at any depth below a folder that are to be read, in order."""
    visible = [name for name in below if not _is_hidden(name, folder)]
    data = list(filter(_DATA_NAME.fullmatch, visible))
    if not data:  # Beside other data, a workbook is most often a copy of them or a report.
        data = list(filter(_DOCUMENT_NAME.fullmatch, visible))
    if not data:
        raise ValueError(f"{folder} holds no CSV, TSV, JSON, Parquet, Arrow, Excel or Stata file")
    if others := set(visible).difference(data):
        notify(f"{folder}: {len(others)} not read, as not named like data, such as {min(others)}")
    return _in_natural_order(data)


def _in_natural_order(names: Iterable[str]) -> list[str]:
    """Put part-2 before part-10, since order matters to windows and to decay by rows."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name))
