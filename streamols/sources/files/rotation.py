"""Following a name through rotations, republished files and links that move on."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from streamols.sources.batch import SourceBatch
from streamols.sources.files.file import MOST_ROTATED, File
from streamols.sources.files.file_mark import OPENING, FileMark, first_lines, new_key, stamp_of
from streamols.sources.files.passes import Pass
from streamols.sources.files.seen import StoredFile, rewritten
from streamols.sources.selection import WantedColumns


class Follower:
    """Reads the file that a name leads to, and those that it led to, whose writers may go on.

    `everyone` is every open pass of all the followed names, since a rotation may hand a file from
    one name to another.
    """

    def __init__(self, file: File, columns: WantedColumns, everyone: set[Pass]) -> None:
        self._file = file
        self._columns = columns
        self._everyone = everyone
        self._passes: dict[Pass, Iterator[SourceBatch | None]] = {}
        self._undecided = ""  # the stamp of a file that is so far only a start of a known one

    def batches(self) -> Iterator[SourceBatch | None]:
        file = self._file
        try:
            for stored, mark in file.rotated:
                self._start(stored, mark).is_replaced = True
            if not file.is_spent:
                self._start(StoredFile(file.path, file.access), file.mark)
            while self._passes or file.is_spent:
                for one in list(self._passes):
                    yield from self._drain(one)
                    if one.is_replaced != one.mark.is_displaced:
                        yield replace(
                            SourceBatch.empty(), mark=one.amend(is_displaced=one.is_replaced)
                        )
                yield None
                with suppress(FileNotFoundError):  # midway through a rotation
                    self._look_again()
        finally:
            for one in list(self._passes):
                self._close(one)

    def _start(self, stored: StoredFile, mark: FileMark) -> Pass:
        one = Pass(self._file, stored.open(), mark)
        self._file.seen.claim(mark)
        self._passes[one] = one.batches(self._columns)
        self._everyone.add(one)
        return one

    def _close(self, one: Pass) -> None:
        del self._passes[one]
        self._everyone.discard(one)
        self._file.seen.release(one.mark)
        one.stream.close()

    def _drain(self, one: Pass) -> Iterator[SourceBatch]:
        """The batches that a pass has just now. One that has ended is closed."""
        for batch in self._passes[one]:
            if batch is None:
                return
            yield batch
        self._close(one)

    def _look_again(self) -> None:
        """Find out which file the name leads to now, and start on it if it is new."""
        name = self._file.name
        for one in self._passes:
            if one.stream.is_at(name):
                one.is_replaced = False
                one.check_not_rewritten()
                self._retire_all_but(one)
                return
        if any(one.stream.is_at(name) for one in self._everyone):
            self._retire_all_but(None)
            return
        status = Path(name).stat()
        if status.st_size and stamp_of(status) != self._undecided:
            self._take_up(status)

    def _retire_all_but(self, current: Pass | None) -> None:
        """Note that the other files have lost the name, and stop watching the oldest."""
        others = [one for one in self._passes if one is not current]
        for one in others:
            one.is_replaced = True
        for one in others[:-MOST_ROTATED]:
            one.is_abandoned = True

    def _take_up(self, status: os.stat_result) -> None:
        """Start on the file that the name now leads to, from wherever the state has it."""
        stored = self._file.stored()
        seen = self._file.seen
        marks = [one.mark for one in self._passes if one.mark.has_rows]
        marks = sorted([*marks, *seen.unclaimed()], key=lambda mark: -mark.size)
        own = list(filter(stored.had, marks))
        continued = next(filter(stored.continues, own), None)
        # A header that fills the opening makes any two files look alike.
        shows_rows = len(stored.head) < OPENING or b"\n" in stored.head
        if continued is None and shows_rows and self._may_yet_continue(stored, own):
            self._undecided = stamp_of(status)
            return
        if Path(stored.path).stat().st_ino != status.st_ino:
            return  # it was replaced again meanwhile
        if continued is None:
            if shows_rows:
                self._refuse_an_edited_copy(stored)
            self._file.access.notify(f"{stored.name} was replaced; following the new file")
            mark = seen.recognise([stored]).get(stored.path, FileMark(new_key(), stored.path))
        else:
            mark = stored.inherit(continued)
        superseded = [one for one in self._passes if continued and one.mark.key == continued.key]
        current = self._start(stored, mark)
        for one in superseded:
            self._close(one)
        seen.claim(mark)
        self._file.is_spent = False
        self._retire_all_but(current)

    @staticmethod
    def _may_yet_continue(stored: StoredFile, marks: list[FileMark]) -> bool:
        """Whether the file is so far the start of a known one, as while it is being copied."""
        alike = [mark for mark in marks if mark.resembles(stored.head, is_whole=False)]
        return any(stored.version(mark.size)[0] < mark.size for mark in alike)

    def _refuse_an_edited_copy(self, stored: StoredFile) -> None:
        """A rotation leaves the old file somewhere, or starts with other rows. An edit does not."""
        for one in self._passes:
            if one.mark.has_rows and not one.is_replaced:
                starts_alike = one.mark.first == first_lines(stored.head)
                if one.mark.resembles(stored.head, False) or (starts_alike and one.stream.is_gone):
                    raise rewritten("it")
