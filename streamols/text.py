"""Names and numbers as text for a terminal, or for JSON."""

import math
import unicodedata
from typing import Any


def printable(value: object) -> str:
    """Text with its control characters spelt out, so that a terminal shows them and obeys none."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def number(value: float) -> str:
    """Six decimals, or scientific notation where those would show too few digits or too many."""
    if math.isnan(value):
        return "NaN"
    if value == 0 or 1e-3 <= abs(value) < 1e8:
        return f"{value:.6f}"
    return f"{value:.5e}"


def p_value(value: float) -> str:
    """Four decimals, or scientific notation for a p-value too small for those.

    >>> p_value(0.04321), p_value(3e-7), p_value(0.0)
    ('0.0432', '3.0e-07', '<1e-16')
    """
    if math.isnan(value):
        return "NaN"
    if value < 1e-16:
        return "<1e-16"
    if value < 1e-4:
        return f"{value:.1e}"
    return f"{value:.4f}"


def width(text: str) -> int:
    """How many cells of a terminal the text fills."""
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    combining = sum(bool(unicodedata.combining(c)) for c in text)
    return len(text) + wide - combining


def aligned(rows: list[list[str]], left: tuple[int, ...] = (0,)) -> list[str]:
    """Rows of cells as lines, flush right except in the columns `left`.

    >>> aligned([["x", "1"], ["temp", "25"]])
    ['x      1', 'temp  25']
    """
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]

    def padded(at: int, cell: str) -> str:
        padding = " " * (widths[at] - width(cell))
        return cell + padding if at in left else padding + cell

    return ["  ".join(padded(*pair) for pair in enumerate(row)).rstrip() for row in rows]


def json_ready(value: Any) -> Any:
    """A copy with text for keys, lists for tuples, and None for NaN and infinity.

    >>> json_ready({1: (0.5, math.nan)})
    {'1': [0.5, None]}
    """
    if isinstance(value, dict):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
