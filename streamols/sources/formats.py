"""What a file holds, by its first bytes."""

import re

NOT_UTF8 = "the text is not UTF-8; name its encoding, such as --encoding cp1252 or utf-16"
PARQUET, ARROW_STREAM = b"PAR1", b"\xff\xff\xff\xff"

_COLUMNAR = (PARQUET, b"ARROW1", ARROW_STREAM)
_CODECS = {"gzip": rb"\x1f\x8b", "zstd": rb"\x28\xb5\x2f\xfd|.\x2a\x4d\x18", "bz2": rb"BZh\d1AY&SY"}
_BOM = b"\xef\xbb\xbf"
_FOREIGN = {
    (b"\xff\xfe", b"\xfe\xff"): NOT_UTF8,
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "it is a spreadsheet or a zip archive; save it as CSV",
    (b"PAR1\x15", b"ARROW1\0"): "Parquet and Arrow need a plain file, not a pipe or an archive",
    (b"\x89STRMOLS",): "it is a saved state, not data; see `streamols show`",
    (b"[{", b"[\n", b"[\r"): "it is one JSON array; JSON Lines has one object on each line",
}
_OBJECT = re.compile(rb"""\{\s*+(["'].*?["']\s*+:|\})""")  # not "{id}", which may start a CSV
_MOST_STRAY_LINES = 5


def codec_of(start: bytes) -> str | None:
    return next((name for name, magic in _CODECS.items() if re.match(magic, start, re.S)), None)


def columnar_magic(start: bytes, name: str) -> bytes | None:
    if not start and name.lower().endswith((".parquet", ".pq")):
        return PARQUET  # a write that failed, which must not pass for text with no rows
    for magic in _COLUMNAR:
        is_text = magic.isalnum() and start[len(magic) :][:1] >= b" "  # as in "PAR1,PAR2"
        if start.startswith(magic) and not is_text:
            return magic
    return None


def is_blank(start: bytes) -> bool:
    return not start.removeprefix(_BOM).strip()


def is_json_lines(start: bytes) -> bool:
    """Whether text is JSON Lines, not CSV. What is known to be neither is refused."""
    start = start.removeprefix(_BOM)
    for starts, cause in _FOREIGN.items():
        if start.startswith(starts):
            raise ValueError(cause)
    first, *later = start.lstrip().split(b"\n", _MOST_STRAY_LINES + 1)[: _MOST_STRAY_LINES + 1]
    whole = [line for line in map(bytes.strip, later) if line.endswith(b"}")]
    return any(map(_OBJECT.match, [first, *whole])) or first.strip() == b"{"


def ends_lines_with_returns(start: bytes) -> bool:
    """Whether a file that starts so has CR alone at the end of its lines, as on an old Mac."""
    return b"\r" in start[:-3] and b"\n" not in start
