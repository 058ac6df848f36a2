"""Choosing the parser for a text source."""

from functools import partial

from streamols.sources.source import Notify
from streamols.sources.text.cells import Cells
from streamols.sources.text.delimited import Delimited
from streamols.sources.text.header import Header
from streamols.sources.text.json_lines import JsonLines

TextParser = Delimited | JsonLines


def parser_for(
    header: Header | None, cells: Cells, name: str, notify: Notify, *, live: bool
) -> TextParser:
    """The parser for the rows below a header, or for JSON Lines if there is no header."""
    if header:
        return Delimited(header, cells, live)
    if live:
        return JsonLines(cells, partial(_notify_about, name, notify))
    return JsonLines(cells, None)


def _notify_about(name: str, notify: Notify, notice: str) -> None:
    notify(f"{name}: {notice}")
