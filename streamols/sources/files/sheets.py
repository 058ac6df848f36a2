"""The sheets of an Excel workbook as CSV, a row at a time, through openpyxl."""

from __future__ import annotations

import csv
import datetime as dt
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice

from streamols.errors import missing_extra

with missing_extra("excel"):
    import openpyxl

_MOST_SHARED_TEXT = 256 << 20  # openpyxl holds all the distinct text of a workbook in memory
_FIRST_ROWS = 200  # The header is among them.


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        with warnings.catch_warnings():  # They tell of styles and such that it would not save.
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    except (zipfile.BadZipFile, zlib.error, SyntaxError, LookupError, TypeError) as error:
        raise ValueError(f"it is a damaged spreadsheet, or another kind of file: {error}") from None


class Sheets:
    """An open workbook.

    Attributes:
        names: Those of all its sheets of cells.
        visible: Those that are not hidden.
    """

    def __init__(self, file: io.BufferedReader) -> None:
        with _naming_damage():
            _check_parts(zipfile.ZipFile(file))
            self._book = openpyxl.load_workbook(
                file, read_only=True, data_only=True, keep_links=False
            )
        sheets = self._book.worksheets
        self.names: list[str] = [sheet.title for sheet in sheets]
        self.visible: list[str] = [one.title for one in sheets if one.sheet_state == "visible"]

    def as_csv(self, name: str, decimal: str) -> Iterator[bytes]:
        """Blocks of lines, with one line for each row of a sheet. The first has any header."""
        sheet = self._book[name]
        sheet.reset_dimensions()  # Some programs state too few, and rows would be lost.
        rows = sheet.iter_rows(values_only=True)
        blocks = iter(lambda: _next_rows(rows), [])
        first = next(blocks, [])
        filled = (at for row in first for at, cell in enumerate(row, 1) if cell is not None)
        width = max(filled, default=0)  # No column to the right of these can have a name.
        if not width:
            return
        for block in chain([first], blocks):
            text = io.StringIO()
            writer = csv.writer(text, lineterminator="\n")
            for row in block:
                cells = [_as_text(cell, decimal) for cell in row[:width]]
                writer.writerow(cells + [""] * (width - len(cells)))
            yield text.getvalue().encode()


def _check_parts(archive: zipfile.ZipFile) -> None:
    if not any(name.startswith("xl/") and name.endswith(".xml") for name in archive.namelist()):
        raise ValueError("it is a zip archive, or a spreadsheet that is not .xlsx; save it as CSV")
    for part in archive.infolist():
        is_held_in_memory = part.filename.endswith(("sharedStrings.xml", "styles.xml"))
        if is_held_in_memory and part.file_size > _MOST_SHARED_TEXT:
            raise ValueError(
                f"its {part.filename} is over the limit of {_MOST_SHARED_TEXT >> 20} MB; "
                "save the sheet as CSV"
            )


def _next_rows(rows: Iterator[Sequence[object]]) -> list[Sequence[object]]:
    with _naming_damage():
        return list(islice(rows, _FIRST_ROWS))


def _as_text(cell: object, decimal: str) -> str:
    """A cell's whole value, however it is displayed. An error is its text, such as #DIV/0!."""
    if cell is None:
        return ""
    if isinstance(cell, dt.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return repr(cell).replace(".", decimal)
    if isinstance(cell, dt.datetime) and cell.time() == dt.time():
        return str(cell.date())
    return " ".join(str(cell).splitlines())
