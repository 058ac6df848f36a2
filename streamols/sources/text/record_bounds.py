"""Where the records of a block of CSV end, and how many fields each has.

Asked for only some columns, polars overlooks rows with too many fields, and two stray quotes make
it drop the rows between them. So the block's structure is checked here first, on masks that hold
64 bytes in each word.
"""

from typing import NamedTuple

import numpy as np

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'
_ONE = np.uint64(1)
_TOP = np.uint64(63)


class Records(NamedTuple):
    """For each whole record: its newline's offset, its last line counted from 1, and its fields."""

    ends: np.ndarray
    last_lines: np.ndarray
    fields: np.ndarray


def count_newlines(data: bytes) -> int:
    """The same as `data.count`, but several times faster."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == _NEWLINE))


def with_last_newline(lines: bytes) -> bytes:
    """Lines as a parser takes them. The last line of a file may lack its newline."""
    return lines if lines.endswith(b"\n") else lines + b"\n"


def _words(flags: np.ndarray) -> np.ndarray:
    """A mask with one bit for each byte of the text."""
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


def _are_quotes_regular(
    text: np.ndarray,
    quotes: np.ndarray,
    inside: np.ndarray,
    separators: np.ndarray,
    newlines: np.ndarray,
) -> bool:
    """Whether every quote stands around a field or is doubled within one."""
    edges = quotes | separators | newlines
    after_edge = edges << _ONE | np.append(_ONE, edges[:-1] >> _TOP)
    returns_at_ends = _words(text == _RETURN) & _before(newlines)
    before_edge = _before(edges | returns_at_ends)
    opens_midway = inside & ~after_edge
    closes_midway = ~inside & ~before_edge
    return not (quotes & (opens_midway | closes_midway)).any()


def scan(data: bytes, separator: str) -> Records | None:
    """The block's whole records, or None if it has a stray quote."""
    text = np.frombuffer(data, np.uint8)
    is_newline = text == _NEWLINE
    separators = _words(text == ord(separator))
    ends = np.flatnonzero(is_newline)
    last_lines = np.arange(1, len(ends) + 1)
    word = ends >> 6
    bit = (ends & 63).astype(np.uint64)
    if _QUOTE in data:
        quotes = _words(text == _QUOTE)
        inside = _between(quotes)
        if not _are_quotes_regular(text, quotes, inside, separators, _words(is_newline)):
            return None
        separators &= ~inside
        ends_a_record = (inside[word] >> bit & _ONE) == 0
        ends = ends[ends_a_record]
        last_lines = last_lines[ends_a_record]
        word = word[ends_a_record]
        bit = bit[ends_a_record]
    through_word = np.cumsum(np.bitwise_count(separators), dtype=np.int64)
    before_end = through_word[word] - np.bitwise_count(separators[word] >> bit)
    return Records(ends, last_lines, np.diff(before_end, prepend=0) + 1)
