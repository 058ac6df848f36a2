"""Where the records of a block of CSV end, and how many fields each has.

Asked for only some columns, polars overlooks rows with too many fields, and two stray quotes make
it drop the rows between them. So the block's structure is checked here first, on masks that hold
64 bytes in each word.
"""

from typing import NamedTuple

import numpy as np

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'
_ONE, _TOP = np.uint64(1), np.uint64(63)


class Records(NamedTuple):
    """For each whole record: its newline's offset, its last line counted from 1, and its fields."""

    ends: np.ndarray
    last_lines: np.ndarray
    fields: np.ndarray


def _words(flags: np.ndarray) -> np.ndarray:
    packed = np.packbits(flags, bitorder="little")
    return np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")


def _before(marks: np.ndarray) -> np.ndarray:
    """Set at the byte before each one that is set."""
    return marks >> _ONE | np.append(marks[1:] << _TOP, np.uint64(0))


def _between(quotes: np.ndarray) -> np.ndarray:
    """The running parity: set from each opening quote up to, but not at, its closing one."""
    inside = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << np.uint64(shift)
    inside[1:] ^= -np.bitwise_xor.accumulate(inside >> _TOP)[:-1]
    return inside


def scan(data: bytes, separator: str) -> Records | None:
    """None if a quote stands anywhere but around a field or doubled within one."""
    text = np.frombuffer(data, np.uint8)
    is_newline = text == _NEWLINE
    ends, separators = np.flatnonzero(is_newline), _words(text == ord(separator))
    word, bit = ends >> 6, (ends & 63).astype(np.uint64)
    last_lines = np.arange(1, len(ends) + 1)
    if _QUOTE in data:
        quotes = _words(text == _QUOTE)
        newlines = _words(is_newline)
        inside, edges = _between(quotes), quotes | separators | newlines
        after_edge = edges << _ONE | np.append(_ONE, edges[:-1] >> _TOP)
        before_edge = _before(edges | _words(text == _RETURN) & _before(newlines))
        if (quotes & (inside & ~after_edge | ~inside & ~before_edge)).any():
            return None
        separators &= ~inside
        outside = (inside[word] >> bit & _ONE) == 0
        ends, word, bit, last_lines = (a[outside] for a in (ends, word, bit, last_lines))
    through_word = np.cumsum(np.bitwise_count(separators), dtype=np.int64)
    before_end = through_word[word] - np.bitwise_count(separators[word] >> bit)
    return Records(ends, last_lines, np.diff(before_end, prepend=0) + 1)
