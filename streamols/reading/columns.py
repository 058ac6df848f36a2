"""Which columns a command needs, what each holds, and finding them in a header."""

from __future__ import annotations

import enum
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from ..errors import listing, suggestion


class Kind(enum.StrEnum):
    OPEN = "open"  # a feature with no value yet
    MEASURE = "measure"  # numbers or dates, with no value yet
    NUMBER = "numbers"
    DATE = "dates"
    TEXT = "text"  # a category because its values are text
    LABEL = "labels"  # a category or key by declaration
    KEPT = "kept"  # copied to the output as it is


UNSETTLED = (Kind.OPEN, Kind.MEASURE)


def folded(name: str) -> str:
    """A name without what people do not mean by it: case, padding and a byte-order mark."""
    return " ".join(unicodedata.normalize("NFKC", name).lstrip("\ufeff").casefold().split())


def level_key(level: str) -> str:
    """The same for levels that are probably one level typed in two ways."""
    return folded(level).rstrip(".")


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def matching(name: str, header: Iterable[str]) -> list[str]:
    """The columns that a name or pattern means. An exact name wins over everything else."""
    names = list(header)
    if name in names:
        return [other for other in names if other == name]
    wanted = folded(name)
    found = [other for other in names if folded(other) == wanted]
    if found or not is_pattern(name):
        return found
    pattern = wanted.replace("[", "[[]")  # brackets are units, as in "speed [m/s]"
    return [other for other in names if other.strip() and fnmatchcase(folded(other), pattern)]


def find(name: str, header: Sequence[str]) -> list[str]:
    if found := matching(name, header):
        return found
    known = [other.strip() for other in header if other.strip()]
    raise ValueError(f"there is no column {name!r}{suggestion(name, known)}")


class Columns:
    """The columns to read. The first source settles the patterns, and the first values the kinds.

    `roles` are the columns with another job, such as the target, which no pattern takes in.
    """

    def __init__(
        self,
        features: Sequence[str],
        roles: dict[str, Kind],
        categories: Sequence[str] = (),
        kept: Sequence[str] = (),
        weight: str | None = None,
    ) -> None:
        self.features, self.categories, self.kept = list(features), list(categories), list(kept)
        self.kinds, self.weight = dict(roles), weight
        self.spellings: dict[str, dict[str, str]] = {}  # of levels, by `level_key`
        self.is_resolved = False
        if not any(map(is_pattern, [*features, *categories, *kept])):
            self.resolve([])

    @property
    def asked(self) -> list[str]:
        """The names, or as yet patterns, that a header must have."""
        return list(dict.fromkeys([*self.kinds, *self.features, *self.kept]))

    def _expanded(self, names: list[str], header: Sequence[str], taken: Iterable[str]) -> list[str]:
        skipped = {folded(name) for name in [*taken, *names] if not is_pattern(name)}
        found: list[str] = []
        for name in names:
            if is_pattern(name) and name not in header:
                found += [n.strip() for n in find(name, header) if folded(n) not in skipped]
            else:
                found.append(name)
        return list(dict.fromkeys(found))

    def resolve(self, header: Sequence[str]) -> None:
        if self.is_resolved:
            return
        patterns, self.features = self.features, self._expanded(self.features, header, self.kinds)
        if not self.features and patterns not in ([], ["*"]):
            raise ValueError(f"{listing(patterns)} matches only columns that have another job")
        try:
            named = [found for name in self.categories for found in find(name, self.features)]
        except ValueError as error:
            raise ValueError(f"--categories must be among the features, but {error}") from None
        self.categories = list(dict.fromkeys(named))
        for name in self.features:
            self.kinds.setdefault(name, Kind.LABEL if name in self.categories else Kind.OPEN)
        self.kept = self._expanded(self.kept, header, self.kinds)
        for name in self.kept:
            self.kinds.setdefault(name, Kind.KEPT)
        self.is_resolved = True

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """Each column's place in a header."""
        self.resolve(header)
        places: dict[str, int] = {}
        for name in self.kinds:
            first, *others = find(name, header)
            if others:
                raise ValueError(
                    f"{name!r} could be any of the columns {listing([first, *others])}"
                )
            if (at := header.index(first)) in places.values():
                raise ValueError(f"the column {first!r} is named twice, in different spellings")
            places[name] = at
        return places
