"""What a file holds, by its first bytes."""

import codecs
import enum
import re
from typing import Literal

from streamols.errors import OptionSpelling

Codec = Literal["gzip", "zstd", "bz2"]


class ColumnarFormat(enum.Enum):
    """The formats with typed columns. Each one's value is the bytes with which it starts."""

    PARQUET = b"PAR1"
    ARROW_FILE = b"ARROW1"
    ARROW_STREAM = b"\xff\xff\xff\xff"
    STATA = b"<stata_dta>"


_CODEC_STARTS: dict[Codec, bytes] = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|.\x2a\x4d\x18",
    "bz2": rb"BZh\d1AY&SY",
}
_ZIP = b"PK\x03\x04"
_OLDER_STATA = re.compile(rb"[\x66-\x73][\x00-\x02]\x01")  # its version, byte order and file type
_JSON_ARRAY = re.compile(rb"""\s*\[\s*(\{\s*("|\}|\Z)|\]?\s*\Z)""")
_NOT_ROWS_OF_TEXT = {
    (_ZIP,): "a spreadsheet needs a plain file, not a pipe, and a zip archive must be unpacked",
    (b"\xd0\xcf\x11\xe0",): "it is an .xls spreadsheet, or has a password; save it as .xlsx or CSV",
    (b"<stata_dta>",): "Stata's format needs a plain file, not a pipe or an archive",
    (b"PAR1\x15", b"ARROW1\0"): "Parquet and Arrow need a plain file, not a pipe or an archive",
    (b"\x89STRMOLS",): "it is a saved state, not data; load it, or show it",
    (b"[{", b"[\n", b"[\r"): "a JSON array must hold objects, and be in UTF-8",
}
_JSON_OBJECT = re.compile(rb"""\{\s*+(["'].*?["']\s*+:|\})""")  # not "{id}", which may start a CSV
_OPENING_COMMENTS = re.compile(rb"\A(?:\s*+(?:#|//).*\n)++")
_MOST_STRAY_LINES = 5


def not_utf8(spell: OptionSpelling) -> str:
    """The message for text in another encoding."""
    example = spell("encoding", "cp1252")
    return f"the text is not UTF-8; name its encoding, such as {example} or utf-16"


def codec_of(start: bytes) -> Codec | None:
    """How a file that starts with these bytes is compressed, if it is."""
    for codec, pattern in _CODEC_STARTS.items():
        if re.match(pattern, start, re.DOTALL):
            return codec
    return None


def is_named_as_parquet(name: str) -> bool:
    return name.lower().endswith((".parquet", ".pq"))


def columnar_format(start: bytes, name: str) -> ColumnarFormat | None:
    """The format of a file that starts with these bytes, or None if it is taken for text."""
    if not start and is_named_as_parquet(name):
        return ColumnarFormat.PARQUET  # A failed write must not pass for text with no rows.
    if _OLDER_STATA.match(start):
        return ColumnarFormat.STATA
    for form in ColumnarFormat:
        magic = form.value
        is_text = magic.isalnum() and start[len(magic) :][:1] >= b" "  # as in "PAR1,PAR2"
        if start.startswith(magic) and not is_text:
            return form
    return None


def is_workbook(start: bytes) -> bool:
    """Whether a file is a zip archive, as an Excel workbook is."""
    return start.startswith(_ZIP)


def is_json_array(start: bytes) -> bool:
    return _JSON_ARRAY.match(start.removeprefix(codecs.BOM_UTF8)) is not None


def is_blank(start: bytes) -> bool:
    return not start.removeprefix(codecs.BOM_UTF8).strip()


def is_json_lines(start: bytes, spell: OptionSpelling) -> bool:
    """Whether text is JSON Lines rather than CSV. What is known to be neither is refused."""
    start = start.removeprefix(codecs.BOM_UTF8)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError(not_utf8(spell))
    for starts, cause in _NOT_ROWS_OF_TEXT.items():
        if start.startswith(starts):
            raise ValueError(cause)
    start = _OPENING_COMMENTS.sub(b"", start)
    first, *later = start.lstrip().split(b"\n", _MOST_STRAY_LINES + 1)[: _MOST_STRAY_LINES + 1]
    whole = [line for line in map(bytes.strip, later) if line.endswith(b"}")]
    return any(map(_JSON_OBJECT.match, [first, *whole])) or first.strip() == b"{"


def ends_lines_with_returns(start: bytes) -> bool:
    """Whether a file that starts so has CR alone at the end of its lines, as on an old Mac."""
    return b"\r" in start[:-3] and b"\n" not in start
