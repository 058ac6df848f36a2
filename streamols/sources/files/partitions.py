"""Columns that a file has by the folders in which it lies, such as `store=3/`.

A parser sees only the columns that the file itself must hold. The others join each batch as its
cells are converted, so every format gains them in the same way.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from streamols.sources.batch import SourceBatch
from streamols.sources.files.file_mark import Spelling
from streamols.sources.files.file_system import FileStatus
from streamols.sources.files.folder_names import partition_of
from streamols.sources.selection import ColumnContent, HeaderIndex, WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.text.cells import Cells


class _OwnColumns(WantedColumns):
    """The wanted columns without those that only a file's folders have. Its header settles which.

    Attributes:
        wanted: All the columns.
        from_folders: The text of each one that comes from a folder.
    """

    def __init__(self, wanted: WantedColumns, file: FileStatus) -> None:
        vars(self).update(vars(wanted))
        self.is_resolved = False
        self.wanted = wanted
        self.from_folders: dict[str, str | None] = {}
        self._partition = partition_of(file.path)
        self._defaults = file.default_folders

    @property
    def asked(self) -> list[str]:
        if self.is_resolved:
            return list(self.contents)
        folders = HeaderIndex(self._partition)
        return [name for name in self.wanted.asked if name == "*" or not folders.matching(name)]

    def resolve(self, names: Sequence[str]) -> None:
        if self.is_resolved:
            return
        header = HeaderIndex(names)
        extra = [name for name in self._partition if not header.matching(name)]
        self.wanted.resolve([*names, *(name for name in extra if name in self._defaults)])
        vars(self).update(vars(self.wanted))

        folders = HeaderIndex(extra)
        self.contents = {}
        for name, content in self.wanted.contents.items():
            if found := folders.matching(name):
                self.from_folders[name] = self._partition[found[0]]
            else:
                self.contents[name] = content
        if not self.contents and names:  # Some column must show how many rows there are.
            self.contents[max(names, key=len)] = ColumnContent.KEPT


class _CellsWithFolders(Cells):
    columns: _OwnColumns

    def convert(self, batch: SourceBatch) -> SourceBatch:
        own = self.columns
        wanted = own.wanted
        shared = own.contents.keys() & wanted.contents.keys()
        # Other files, and a stream's trial, learn what the columns hold too.
        own.are_on_trial = wanted.are_on_trial
        own.contents.update({name: wanted.contents[name] for name in shared})
        batch = super().convert(batch)
        wanted.contents.update({name: own.contents[name] for name in shared})
        if own.from_folders and batch.frame.width:
            self._add_folders(batch)
        return batch

    def _add_folders(self, batch: SourceBatch) -> None:
        """A folder's name is converted once, as a row of text. If it is bad, so is every row."""
        wanted = self.columns.wanted
        text = self.columns.from_folders
        row = SourceBatch(pl.DataFrame([text], dict.fromkeys(text, pl.String)), np.zeros(1, int))
        row = Cells(wanted, replace(self.settings, decimal=None)).convert(row)
        if row.faults:
            fault = row.faults[0]._replace(cause=f"in its folder's name, {row.faults[0].cause}")
            batch.reject([fault._replace(place=place) for place in batch.places.tolist()])
        repeated = row.frame[np.zeros(len(batch.frame), np.uint32)]
        batch.frame = batch.frame.hstack(repeated)[list(wanted.contents)]


def own_columns(file: FileStatus, columns: WantedColumns) -> WantedColumns:
    """The columns to look for in the file itself."""
    folders = HeaderIndex(partition_of(file.path))
    may_take_defaults = bool(file.default_folders) and not columns.is_resolved
    if may_take_defaults or (folders.places and any(map(folders.matching, columns.asked))):
        return _OwnColumns(columns, file)
    return columns


def cells_of(
    columns: WantedColumns,
    settings: Settings,
    spelling: Spelling | None = None,
    *,
    typed: bool = False,
) -> Cells:
    """The `Cells` for what `own_columns` gave. Their batches have the folders' columns too."""
    if isinstance(columns, _OwnColumns):
        return _CellsWithFolders(columns, settings, spelling, typed=typed)
    return Cells(columns, settings, spelling, typed=typed)
