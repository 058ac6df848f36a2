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
    return f"{value:.6f}" if value == 0 or 1e-3 <= abs(value) < 1e8 else f"{value:.5e}"


def p_value(value: float) -> str:
    if math.isnan(value) or value >= 1e-4:
        return "NaN" if math.isnan(value) else f"{value:.4f}"
    return "<1e-16" if value < 1e-16 else f"{value:.1e}"


def width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(bool(unicodedata.combining(c)) for c in text)


def aligned(rows: list[list[str]], left: tuple[int, ...] = (0,)) -> list[str]:
    """Rows of cells as lines, flush right except in the columns `left`."""
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]

    def padded(at: int, cell: str) -> str:
        padding = " " * (widths[at] - width(cell))
        return cell + padding if at in left else padding + cell

    return ["  ".join(padded(*pair) for pair in enumerate(row)).rstrip() for row in rows]


def json_ready(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
