"""Lists of column names, and the names of columns that come with none."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from streamols.data.values import plain_name
from streamols.errors import DataError, listing, suggestion

# One column's name as text, or any number of names.
Names = str | Iterable[Hashable]


def name_list(names: Names) -> tuple[Hashable, ...]:
    listed = (names,) if isinstance(names, str) else tuple(map(plain_name, names))
    if repeated := [name for name, count in Counter(listed).items() if count > 1]:
        raise ValueError(f"{listing(repeated)} is named more than once")
    return listed


def is_unnamed_index(name: Hashable) -> bool:
    """Whether pandas made up the name, to store the index of a frame as a column."""
    return re.fullmatch(r"__index_level_\d+__", str(name)) is not None


def positional_names(known: list[Hashable], width: int, prefix: str, what: str) -> list[Hashable]:
    """The names of columns that have none: those already known, or else x0, x1 and so on."""
    if known and len(known) != width:
        raise DataError(
            f"{what} has the wrong shape: {width} columns, where {len(known)} are expected"
        )
    return known or [f"{prefix}{at}" for at in range(width)]


def locate(
    wanted: Sequence[Hashable], names: Sequence[Hashable], sparse: bool
) -> dict[Hashable, int]:
    """Each wanted column's place among a table's `names`. Only a sparse one may be absent."""
    places = dict(zip(names, range(len(names)), strict=True))
    if wanted == names:
        return places
    if not sparse:
        for name in wanted:
            if name not in places:
                raise DataError(f"not in the table{suggestion(name, names)}", name)
    return {name: places[name] for name in wanted if name in places}
