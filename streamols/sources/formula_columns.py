"""The columns that a formula and a filter read from files."""

from __future__ import annotations

from collections.abc import Sequence

from streamols.data.description import Description
from streamols.data.formula.parser import parse_formula
from streamols.data.formula.terms import Need
from streamols.sources.selection import ColumnContent, WantedColumns, folded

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

    def resolve(self, names: Sequence[str]) -> None:
        if self.is_resolved:
            return
        names = self._as_typed(names)
        if self.description.formula is not None:
            named = [name.strip() for name in names if name.strip()]
            self.description = self.description.with_dot(named)
            self._choose_features()
        super().resolve(names)
        for name, need in self._needs().items():
            if self.contents.get(name, ColumnContent.KEPT) is ColumnContent.KEPT:
                self.contents[name] = _CONTENT_FOR_A_NEED[need]

    def _needs(self) -> dict[str, Need]:
        needs = {str(name): need for name, need in self.description.column_needs.items()}
        if self.description.formula is not None:
            return needs
        return {name: needs[name] for name in self._filtered}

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
