"""Keys as they cross a shuffle.

Beam groups elements by the bytes of their keys, but one key may have several spellings, such as a
date and its text. So elements are grouped by the text of what their key means, and the spelling
travels beside the value.
"""

import json
from collections.abc import Hashable
from functools import lru_cache

from streamols.data.keys import key_meaning
from streamols.state.saved.json_names import decode_name, encode_name

NO_KEY = ""

# Whether the key is from a saved state, how many of its parts are text, and its `key_text`. Where
# spellings meet the least is kept, which prefers that of the new rows, and then a typed one.
KeySpelling = tuple[bool, int, str]


def key_text(key: Hashable) -> str:
    return json.dumps(encode_name(key))


def key_from_text(text: str) -> Hashable:
    return decode_name(json.loads(text))


@lru_cache(maxsize=4096, typed=True)
def meaning_text(key: Hashable) -> str:
    """The same text for every spelling of a key."""
    return key_text(key_meaning(key))


@lru_cache(maxsize=4096, typed=True)
def spelling_of(key: Hashable, is_saved: bool) -> KeySpelling:
    parts = key if isinstance(key, tuple) else (key,)
    return is_saved, sum(isinstance(part, str) for part in parts), key_text(key)
