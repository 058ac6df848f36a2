"""The columns that a formula and a filter read from files."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from streamols.data.description import Description
from streamols.data.faults import Fault
from streamols.data.formula.factors import FactorKind, Need
from streamols.data.formula.parser import parse_formula
from streamols.data.formula.row_filter import EventFilter
from streamols.errors import DataError, OptionSpelling
from streamols.sources.selection import ColumnContent, WantedColumns, folded
from streamols.sources.text.labels import as_keys

_CONTENT_FOR_A_NEED = {
    Need.NUMBER: ColumnContent.MEASURE,
    Need.LABEL: ColumnContent.LABEL,
    Need.EITHER: ColumnContent.OPEN,
}


class FormulaColumns(WantedColumns):
    """The columns of a description with a formula, a filter or both. A header settles any `.`.

    The other arguments are those of `WantedColumns`. With a formula, `features` comes to hold the
    raw columns that may be labels.

    Attributes:
        description: With its `.` settled, once the columns are resolved.
    """

    def __init__(
        self,
        description: Description,
        features: Sequence[str],
        roles: dict[str, ColumnContent],
        categories: Sequence[str],
        kept: Sequence[str],
        weight: str | None,
    ) -> None:
        self.description = description
        self._filtered = []
        if description.where is not None:
            self._filtered = [column.name for column in description.where.condition.columns()]
        if description.formula is not None:
            features = ["*"] if description.awaits_columns else []
        super().__init__(features, roles, categories, kept, weight)

    @property
    def asked(self) -> list[str]:
        """Until a `.` is settled, the columns named beside it tell the header from a title."""
        named = [] if self.is_resolved else list(self._needs())
        return list(dict.fromkeys([*named, *super().asked]))

    def resolve(self, names: Sequence[str]) -> None:
        if self.is_resolved:
            return
        names = self._as_typed(names)
        if self.description.formula is not None:
            named = [name.strip() for name in names if name.strip()]
            self.description = self.description.with_header(named)
            self._choose_features()
        super().resolve(names)
        for name, need in self._needs().items():
            if self.contents.get(name, ColumnContent.KEPT) is ColumnContent.KEPT:
                self.contents[name] = _CONTENT_FOR_A_NEED[need]

    def way_to_declare_a_category(self, spell: OptionSpelling) -> str:
        if self.description.formula is None:
            return super().way_to_declare_a_category(spell)
        return "C(...) in the formula"

    def faults_that_matter(
        self, faults: list[Fault], frame: pl.DataFrame, places: np.ndarray
    ) -> list[Fault]:
        """A row that fails the filter is bad only if the filter could not read it."""
        where = self.description.where
        if where is None or not faults:
            return faults
        is_faulty = np.isin(places, [fault.place for fault in faults])
        rows = frame.filter(is_faulty)
        inputs = {}
        for name, need in where.column_uses():
            holds_codes = need is Need.NUMBER and self.contents[str(name)] is ColumnContent.LABEL
            column = rows[str(name)]
            inputs[name] = list(as_keys(column) if holds_codes else column)

        row_filter = EventFilter(where, self.description)
        failing = set()
        for at, place in enumerate(places[is_faulty].tolist()):
            with suppress(DataError):
                if not row_filter.passes({name: values[at] for name, values in inputs.items()}):
                    failing.add(place)
        return [fault for fault in faults if fault.column in inputs or fault.place not in failing]

    def _needs(self) -> dict[str, Need]:
        needs = {str(name): need for name, need in self.description.column_needs.items()}
        formula = self.description.formula
        if formula is None:
            return {name: needs[name] for name in self._filtered}
        # In `k + C(k):x`, the bare term must still find numbers if the column holds them.
        factors = formula.factors.values()
        bare = {factor.name for factor in factors if factor.kind is FactorKind.COLUMN}
        coded = {factor.columns[0] for factor in factors if factor.kind is FactorKind.LABELS}
        for name in (bare & coded).difference(self.description.categories):
            if needs[name] is Need.LABEL:
                needs[name] = Need.EITHER
        return needs

    def _choose_features(self) -> None:
        needs = {name: need for name, need in self._needs().items() if name not in self.contents}
        self.features = [name for name, need in needs.items() if need is not Need.NUMBER]
        self.categories = [name for name in self.features if needs[name] is Need.LABEL]

    def _as_typed(self, header: Sequence[str]) -> list[str]:
        """A header with each name as the formula or the filter spells it, so that none is twice."""
        typed = [*self.contents, *self._filtered]
        if self.description.formula is not None:
            for side in filter(None, parse_formula(self.description.formula.text)):
                typed += [column.name for column in side.columns()]
        exact = set(header)
        spellings = {folded(name): name for name in typed if name not in exact}
        return [spellings.get(folded(name), name) for name in header]
