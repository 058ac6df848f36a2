"""Which columns a command needs, what each holds, and finding them in a header."""

from __future__ import annotations

import enum
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from streamols.errors import listing, suggestion
from streamols.kernels.limits import MOST_COLUMNS


class ColumnContent(enum.StrEnum):
    OPEN = "open"  # a feature with no value yet
    MEASURE = "measure"  # numbers or dates, with no value yet
    NUMBER = "numbers"
    DATE = "dates"
    TEXT = "text"  # a category because its values are text
    LABEL = "labels"  # a category or key by declaration
    KEPT = "kept"  # copied to the output as it is


UNSETTLED = (ColumnContent.OPEN, ColumnContent.MEASURE)


def folded(name: str) -> str:
    """A name without what people do not mean by it: case, padding and a byte-order mark."""
    return " ".join(unicodedata.normalize("NFKC", name).lstrip("\ufeff").casefold().split())


def level_key(level: str) -> str:
    """The same for levels that are probably one level typed in two ways."""
    return folded(level).rstrip(".")


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


class HeaderIndex:
    """A header, indexed so that finding each of its columns takes no longer in a wide one."""

    def __init__(self, header: Iterable[str]) -> None:
        self._header = list(header)
        self.places: dict[str, list[int]] = {}
        for at, name in enumerate(self._header):
            self.places.setdefault(name, []).append(at)

    @cached_property
    def _by_folded(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self._header:
            spellings.setdefault(folded(name), []).append(name)
        return spellings

    def matching(self, name: str) -> list[str]:
        """The columns that a name or pattern means. An exact name wins over everything else."""
        if name in self.places:
            return [name] * len(self.places[name])
        wanted = folded(name)
        if wanted in self._by_folded or not is_pattern(name):
            return self._by_folded.get(wanted, [])
        pattern = wanted.replace("[", "[[]")  # brackets are units, as in "speed [m/s]"
        return [one for one in self._header if one.strip() and fnmatchcase(folded(one), pattern)]

    def find(self, name: str) -> list[str]:
        if found := self.matching(name):
            return found
        known = [other.strip() for other in self._header if other.strip()]
        raise ValueError(f"there is no column {name!r}{suggestion(name, known)}")

    def spelt(self, names: Iterable[str]) -> list[str]:
        """HeaderIndex and patterns as the header spells them. An unknown one is left as it is."""
        return list(dict.fromkeys(one for name in names for one in self.matching(name) or [name]))


class WantedColumns:
    """The columns to read. The first source settles the patterns, and the first values the kinds.

    `roles` are the columns with another job, such as the target, which no pattern takes in.
    """

    def __init__(
        self,
        features: Sequence[str],
        roles: dict[str, ColumnContent],
        categories: Sequence[str] = (),
        kept: Sequence[str] = (),
        weight: str | None = None,
    ) -> None:
        self.features, self.categories, self.kept = list(features), list(categories), list(kept)
        self.contents, self.weight = dict(roles), weight
        self.spellings: dict[str, dict[str, str]] = {}  # of levels, by `level_key`
        self.is_resolved = False
        self.are_on_trial = False  # if so, batches keep their cells, in case a kind changes
        if not any(map(is_pattern, [*features, *categories, *kept])):
            self.resolve([])

    @property
    def asked(self) -> list[str]:
        """The names, or as yet patterns, that a header must have."""
        return list(dict.fromkeys([*self.contents, *self.features, *self.kept]))

    def _expanded(self, names: list[str], header: HeaderIndex, taken: Iterable[str]) -> list[str]:
        skipped = {folded(name) for name in [*taken, *names] if not is_pattern(name)}
        found: list[str] = []
        for name in names:
            if is_pattern(name) and name not in header.places:
                found += [n.strip() for n in header.find(name) if folded(n) not in skipped]
            else:
                found.append(name)
        return list(dict.fromkeys(found))

    def resolve(self, names: Sequence[str]) -> None:
        if self.is_resolved:
            return
        header = HeaderIndex(names)
        patterns, self.features = (
            self.features,
            self._expanded(self.features, header, self.contents),
        )
        if not self.features and patterns not in ([], ["*"]):
            raise ValueError(f"{listing(patterns)} matches only columns that have another job")
        if len(self.features) > MOST_COLUMNS:  # a model would refuse them, but after a slow parse
            raise ValueError(
                f"{len(self.features):,} features are over the limit of {MOST_COLUMNS:,} columns; "
                "name fewer"
            )
        features = HeaderIndex(self.features)
        try:
            named = dict.fromkeys(one for name in self.categories for one in features.find(name))
        except ValueError as error:
            raise ValueError(f"the categories must be among the features, but {error}") from None
        self.categories = list(named)
        for name in self.features:
            self.contents.setdefault(
                name, ColumnContent.LABEL if name in named else ColumnContent.OPEN
            )
        self.kept = self._expanded(self.kept, header, self.contents)
        for name in self.kept:
            self.contents.setdefault(name, ColumnContent.KEPT)
        self.is_resolved = True

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """Each column's place in a header."""
        self.resolve(header)
        names, owners = HeaderIndex(header), dict[int, str]()
        for name in self.contents:
            first, *others = names.find(name)
            if others:
                raise ValueError(
                    f"{name!r} could be any of the columns {listing([first, *others])}"
                )
            if owners.setdefault(names.places[first][0], name) != name:
                raise ValueError(f"the column {first!r} is named twice, in different spellings")
        return {name: at for at, name in owners.items()}
