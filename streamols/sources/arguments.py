"""Separators and encodings, as they are typed on a command line."""

import codecs


def read_separator(text: str) -> str:
    """The one character that some text stands for, such as a tab for "tab"."""
    found = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(found.encode()) != 1 or found in '"\r\n':
        raise ValueError("a separator must be one ASCII character, or tab or space")
    return found


def read_encoding(name: str) -> str:
    """Python's own name for a text encoding."""
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"{name!r} is not a known encoding") from None
