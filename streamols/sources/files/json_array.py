"""A JSON array as JSON Lines, one element at a time."""

import codecs
import json
from collections.abc import Callable, Iterator


class ArrayAsLines:
    """Gives each element a line. `read_text` gives about so many bytes of the array, in UTF-8."""

    def __init__(self, read_text: Callable[[int], bytes]) -> None:
        self._lines = _lines(_Text(read_text))

    def read(self, size: int) -> bytes:
        """Whole lines of about `size` bytes. Empty at the end."""
        data = bytearray()
        while len(data) < size and (line := next(self._lines, None)):
            data += line
        return bytes(data)


class _Text:
    """The array as the file that ijson expects, with no byte-order mark."""

    def __init__(self, read_text: Callable[[int], bytes]) -> None:
        self._read_text = read_text
        self._mark = codecs.BOM_UTF8

    def read(self, size: int) -> bytes:
        if not size:
            return b""
        data = self._read_text(size).removeprefix(self._mark)
        self._mark = b""
        return data


def _lines(text: _Text) -> Iterator[bytes]:
    import ijson

    # Fractions come as decimals, since ijson's option for floats refuses a long integer.
    encode = json.JSONEncoder(default=float).encode
    try:
        for element in ijson.items(text, "item"):
            yield encode(element).encode() + b"\n"
    except (ijson.JSONError, RecursionError) as error:
        message = error.args[0]
        if isinstance(message, bytes):  # It quotes text that is not UTF-8.
            message = message.decode(errors="replace")
        cause = str(message).partition("\n")[0]
        raise ValueError(f"it starts as a JSON array, but is not a valid one: {cause}") from None
