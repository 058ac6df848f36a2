"""One table, written as plain text, Markdown, LaTeX or HTML.

Every cell and note is plain text until it is written here, so each format escapes in one place.
"""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

from streamols.text import aligned, printable, width


class Figure(NamedTuple):
    """A cell that holds a number of our own making, and its significance marks."""

    text: str
    stars: str = ""


Cell = str | Figure
Row = Sequence[Cell]


class Sheet(NamedTuple):
    """Rows of one length, each starting with its label. A rule is drawn between the parts."""

    head: Sequence[Row]
    body: Sequence[Row]
    foot: Sequence[Row]
    notes: Sequence[str]

    @property
    def parts(self) -> list[Sequence[Row]]:
        return [part for part in (self.head, self.body, self.foot) if part]

    @property
    def rows(self) -> list[Row]:
        return list(chain.from_iterable(self.parts))


def _plain(cell: Cell) -> str:
    if isinstance(cell, Figure):
        return cell.text + cell.stars
    return printable(cell)


def _centred_on_the_point(column: Sequence[Cell]) -> list[str]:
    """A column's cells at one width: words centred, and figures with their units in line."""
    texts = [_plain(cell) for cell in column]
    wholes = {}
    for at, cell in enumerate(column):
        if isinstance(cell, Figure):
            wholes[at] = len(re.split(r"[.e)]", cell.text)[0])
    before = max(wholes.values(), default=0)
    after = max((len(texts[at]) - whole for at, whole in wholes.items()), default=0)
    for at, whole in wholes.items():
        texts[at] = (" " * (before - whole) + texts[at]).ljust(before + after)

    widest = max(map(width, texts))
    centred = []
    for text in texts:
        spare = widest - width(text)
        centred.append(" " * (spare // 2) + text + " " * (spare - spare // 2))
    return centred


def as_text(sheet: Sheet) -> str:
    """For a terminal."""
    labels, *columns = zip(*sheet.rows, strict=True)
    cells = zip(map(_plain, labels), *map(_centred_on_the_point, columns), strict=True)
    lines = aligned([[label, *(f" {cell}" for cell in rest)] for label, *rest in cells])
    rule = "-" * max(map(width, lines))
    ruled = []
    start = 0
    for part in sheet.parts:
        ruled += [*lines[start : start + len(part)], rule]
        start += len(part)
    return "\n".join([*ruled, *map(printable, sheet.notes)])


# CommonMark's inline syntax, and what common dialects add: tables, mathematics, struck and raised
# text, citations, attributes and bare links.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>&|$~^@{}]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def _markdown(cell: Cell) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _plain(cell))


def as_markdown(sheet: Sheet) -> str:
    """A pipe table. That has one row of headings and no rules, so the parts run on."""
    rows = [[_markdown(cell) for cell in row] for row in sheet.rows]
    widths = [max(3, *map(width, column)) for column in zip(*rows, strict=True)]
    alignments = [":" + "-" * (widths[0] - 1)]
    alignments += [":" + "-" * (size - 2) + ":" for size in widths[1:]]
    rows.insert(1, alignments)
    lines = []
    for row in rows:
        cells = [cell + " " * (size - width(cell)) for cell, size in zip(row, widths, strict=True)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n\n".join(["\n".join(lines), *map(_markdown, sheet.notes)])


_LATEX_SPELLINGS = str.maketrans(
    {special: f"\\{special}" for special in "#$%&_{}"}
    # After the \\ that ends a row, a bracket or a star would be read as its argument.
    | {special: f"{{{special}}}" for special in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        # The default fonts have other signs in the places of these.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
)
_LATEX_LIGATURE = re.compile(r"([-,])(?=\1)")


def _latex(cell: Cell) -> str:
    if not isinstance(cell, Figure):
        return _LATEX_LIGATURE.sub(r"\1{}", printable(cell).translate(_LATEX_SPELLINGS))
    number = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", cell.text).replace(",", "{,}")
    if cell.stars:
        return f"${number}{{}}^{{{cell.stars}}}$"
    return f"${number}$"


def as_latex(sheet: Sheet) -> str:
    """A `tabular` that needs no package."""
    count = len(sheet.head[0])
    lines = [rf"\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\hline"]
    for part in sheet.parts:
        lines += [" & ".join(map(_latex, row)) + r" \\" for row in part]
        lines.append(r"\hline")
    for note in sheet.notes:
        lines.append(rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {_latex(note)}}} \\")
    lines.append(r"\end{tabular}")
    return "\n".join(lines)


def _html(cell: Cell) -> str:
    if isinstance(cell, Figure) and cell.stars:
        return f"{cell.text}<sup>{cell.stars}</sup>"
    return html.escape(_plain(cell))


def _html_rows(rows: Sequence[Row], tag: str) -> list[str]:
    padding = "padding:0.1em 0.8em"
    lines = []
    for label, *cells in rows:
        line = f'<th scope="row" style="text-align:left;font-weight:normal;{padding}">'
        line += f"{_html(label)}</th>"
        for cell in cells:
            line += f'<{tag} style="text-align:center;{padding}">{_html(cell)}</{tag}>'
        lines.append(f"<tr>{line}</tr>")
    return lines


def as_html(sheet: Sheet) -> str:
    """A fragment of a page. Its styles are inline, since notebooks drop style sheets."""
    rule = 'style="border-bottom:1px solid"'
    # The classes stop Jupyter from reading dollar signs in a name as mathematics.
    lines = ['<div class="tex2jax_ignore mathjax_ignore">']
    lines.append('<table style="border-collapse:collapse;border-top:1px solid">')
    lines += [f"<thead {rule}>", *_html_rows(sheet.head, "th"), "</thead>"]
    for part in sheet.parts[1:]:
        lines += [f"<tbody {rule}>", *_html_rows(part, "td"), "</tbody>"]
    lines.append("</table>")
    if sheet.notes:
        lines.append(f"<p><small>{'<br>'.join(map(_html, sheet.notes))}</small></p>")
    lines.append("</div>")
    return "\n".join(lines)


def as_web_page(sheet: Sheet) -> str:
    """A whole page, which tells a browser its encoding."""
    return f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>Fits</title>\n{as_html(sheet)}'


WRITERS: dict[str, Callable[[Sheet], str]] = {
    ".md": as_markdown,
    ".tex": as_latex,
    ".html": as_web_page,
    ".txt": as_text,
}
