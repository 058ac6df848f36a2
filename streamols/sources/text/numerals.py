"""Numbers as people write them. Nothing that has two readings is guessed."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

# Wider than what can be read: "$5" and "12 kg" must be errors, not levels of a category.
# A bound such as "< 5" is no one number, so it may be a level.
NUMBER_LIKE = (
    r"(?i)^[-+\u2212(~']?\s?\p{Sc}?\s?[-+]?([.,]?\d[\d.,'\u2019_\s]*(e[-+]?\d+)?|inf(inity)?)"
    r"(\s?[%\p{Sc}]|\s?°[cf]?|\s[a-zµ/]{1,4}|[-)])?$"
)
BOOLEANS = {"true": "1", "false": "0"}
_OTHER = {".": ",", ",": "."}
_SPACED = r"^[-+]?\d{1,3}([\s'\u2019]\d{3})+([.,]\d*)?$"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def _with_fraction(decimal: str) -> str:
    """The pattern of a number with this decimal mark, such as 1234.5."""
    return rf"^[-+]?[\d\s']*[{decimal}]\d+([eE][-+]?\d+)?$"


def _grouped(decimal: str) -> str:
    """The pattern of a number whose thousands are separated by the other mark, such as 1,234.5."""
    gap = _OTHER[decimal]
    return rf"^[-+]?[1-9]\d{{0,2}}([{gap}]\d{{2,3}})*[{gap}]\d{{3}}([{decimal}]\d*)?$"


@dataclass
class Numerals:
    """One source's decimal mark, and whether it is known to separate thousands with the other.

    Where `wary` (a file with semicolons), even 1.234 has two readings until the mark is known.
    """

    decimal: str | None = None
    grouping: bool = False
    wary: bool = False

    def learn(self, text: pl.Series) -> None:
        """Settle what these values prove."""
        if self.grouping:
            return
        if self.decimal == "." and not text.str.contains(",", literal=True).any():
            return
        telling = text.filter(~text.str.contains(_EITHER))
        grouped = {mark: int(telling.str.contains(_grouped(mark)).sum()) for mark in _OTHER}
        if self.decimal is None:
            votes = {
                mark: grouped[mark] + int(telling.str.contains(_with_fraction(mark)).sum())
                for mark in _OTHER
            }
            if any(votes.values()):
                self.decimal = max(votes, key=votes.__getitem__)
        self.grouping = self.decimal is not None and grouped[self.decimal] > 0

    def read(self, text: pl.Series) -> pl.Series:
        """The values as numbers, null where they are not surely one."""
        is_point_decimal = self.decimal == "." or (self.decimal is None and not self.wary)
        if is_point_decimal:
            numbers = text.cast(pl.Float64, strict=False)
            if numbers.null_count() == text.null_count():
                return numbers
        cell = pl.col("cell")
        steps = [
            cell.str.to_lowercase().replace(BOOLEANS).str.replace("\u2212", "-", literal=True),
            pl.when(cell.str.contains(_SPACED))
            .then(cell.str.replace_all(r"[\s'\u2019]", ""))
            .otherwise(cell),
        ]
        if self.grouping and self.decimal:
            bare = cell.str.replace_all(_OTHER[self.decimal], "", literal=True)
            steps.append(
                pl.when(cell.str.contains(_grouped(self.decimal))).then(bare).otherwise(cell)
            )
        if not is_point_decimal:
            steps.append(pl.when(~cell.str.contains(".", literal=True)).then(cell))
        if self.decimal == ",":
            steps.append(cell.str.replace(",", ".", literal=True))
        frame = text.to_frame("cell").lazy()
        for step in steps:
            frame = frame.select(cell=step)
        return frame.collect().to_series().cast(pl.Float64, strict=False).alias(text.name)

    @staticmethod
    def have_two_readings(text: pl.Series) -> pl.Series:
        """Which values could have either a fraction or thousands, as 1,234 could."""
        return text.str.contains(_EITHER)
