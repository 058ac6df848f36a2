"""Which columns are to be read, what each holds, and finding them in a header."""

from __future__ import annotations

import enum
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING

from streamols.errors import OptionSpelling, listing, suggestion
from streamols.kernels.limits import MOST_COLUMNS

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

    from streamols.data.faults import Fault


class ColumnContent(enum.StrEnum):
    """What a column of a source holds. The values are saved in states."""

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
    return folded(level).rstrip(".\0")


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def named_twice(column: str, spellings: Iterable[str]) -> ValueError:
    return ValueError(
        f"the column {column!r} is named twice, as {listing(spellings)}; keep to one spelling"
    )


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
        """As `matching`, but it is an error if nothing matches."""
        if found := self.matching(name):
            return found
        known = [other.strip() for other in self._header if other.strip()]
        raise ValueError(f"there is no column {name!r}{suggestion(name, known)}")

    def resolve_names(self, names: Iterable[str]) -> list[str]:
        """Names and patterns as the header spells them. An unknown one is left as it is."""
        found = []
        for name in names:
            found += self.matching(name) or [name]
        return list(dict.fromkeys(found))


class WantedColumns:
    """The columns to read. The first header settles patterns, and the first values contents.

    Args:
        features: Names or patterns.
        roles: What each column with another job holds, such as the target. No pattern takes these.
        categories: The features that hold labels, whatever their values look like.
        kept: Names or patterns of columns to copy as they are.
        weight: The column of weights.

    Attributes:
        contents: What each column holds, as far as is known.
        spellings: For each column of text, the first spelling of each level by its `level_key`.
        is_resolved: Whether the patterns have given way to names.
        are_on_trial: Whether batches must keep their cells, in case a content changes.

    Example:
        >>> columns = WantedColumns(["size_*"], {"latency": ColumnContent.NUMBER})
        >>> columns.locate(["Latency", "host", "size_in", "size_out"])
        {'latency': 0, 'size_in': 2, 'size_out': 3}
    """

    def __init__(
        self,
        features: Sequence[str],
        roles: dict[str, ColumnContent],
        categories: Sequence[str] = (),
        kept: Sequence[str] = (),
        weight: str | None = None,
    ) -> None:
        self.features = list(features)
        self.categories = list(categories)
        self.kept = list(kept)
        self.weight = weight
        self.contents = dict(roles)
        self.spellings: dict[str, dict[str, str]] = {}
        self.is_resolved = False
        self.are_on_trial = False
        if not any(map(is_pattern, [*features, *categories, *kept])):
            self.resolve([])

    @property
    def asked(self) -> list[str]:
        """The names, or as yet patterns, that a header must have."""
        return list(dict.fromkeys([*self.contents, *self.features, *self.kept]))

    def way_to_declare_a_category(self, spell: OptionSpelling) -> str:
        """What a message tells the user to write."""
        return spell("categories")

    def faults_that_matter(
        self, faults: list[Fault], frame: pl.DataFrame, places: np.ndarray
    ) -> list[Fault]:
        """Those faults of some converted rows' cells that make the rows bad."""
        return faults

    def resolve(self, names: Sequence[str]) -> None:
        """Replace each pattern by the names in a header that it matches. This happens only once."""
        if self.is_resolved:
            return
        header = HeaderIndex(names)
        self.features = self._resolved_features(header)
        self.categories = self._resolved_categories()
        categories = set(self.categories)
        for name in self.features:
            content = ColumnContent.LABEL if name in categories else ColumnContent.OPEN
            self.contents.setdefault(name, content)
        self.kept = self._expanded(self.kept, header)
        for name in self.kept:
            self.contents.setdefault(name, ColumnContent.KEPT)
        self.is_resolved = True

    def _resolved_features(self, header: HeaderIndex) -> list[str]:
        features = self._expanded(self.features, header)
        if not features and self.features not in ([], ["*"]):
            raise ValueError(f"{listing(self.features)} matches only columns that have another job")
        if len(features) > MOST_COLUMNS:  # A model would refuse them, but only after a slow parse.
            raise ValueError(
                f"{len(features):,} features are over the limit of {MOST_COLUMNS:,} columns; "
                "name fewer"
            )
        return features

    def _resolved_categories(self) -> list[str]:
        features = HeaderIndex(self.features)
        try:
            named = [found for name in self.categories for found in features.find(name)]
        except ValueError as error:
            raise ValueError(f"the categories must be among the features, but {error}") from None
        return list(dict.fromkeys(named))

    def _expanded(self, names: list[str], header: HeaderIndex) -> list[str]:
        """The names, with each pattern replaced by its matches that have no other job."""
        taken = {folded(name) for name in [*self.contents, *names] if not is_pattern(name)}
        found: list[str] = []
        for name in names:
            if is_pattern(name) and name not in header.places:
                found += [
                    match.strip() for match in header.find(name) if folded(match) not in taken
                ]
            else:
                found.append(name)
        return list(dict.fromkeys(found))

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """Each column's place in a header."""
        self.resolve(header)
        index = HeaderIndex(header)
        owners: dict[int, str] = {}
        for name in self.contents:
            matches = index.find(name)
            if len(matches) > 1:
                raise ValueError(f"{name!r} could be any of the columns {listing(matches)}")
            place = index.places[matches[0]][0]
            if place in owners:
                raise named_twice(matches[0], [owners[place], name])
            owners[place] = name
        return {name: place for place, name in owners.items()}
