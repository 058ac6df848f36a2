"""Which columns of the sums an interaction has.

The sums cannot know which level will be the reference, since levels arrive late and on any worker.
So they keep a column for every *cell*, a combination of levels that some row has had, and a fit
leaves out those that it does not need.

- An interaction of categories alone is one more category, whose labels are the cells.
- Any other has a numeric feature for each product of its numbers, in each cell. That feature is
  called `(term's name, places, cell)`, where `places` picks one column of each numeric factor.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from streamols.data.formula.factors import FactorKind, FormulaFactor, Term
from streamols.data.formula.terms import Formula
from streamols.data.schema import CATEGORICAL, Cell, ColumnType, ProductName, Schema, Target

Places = tuple[int, ...]


class TypedTerm(NamedTuple):
    """A term whose factors are known to be numbers or categories."""

    term: Term
    numbers: list[FormulaFactor]
    categories: list[FormulaFactor]

    def places(self) -> list[Places]:
        return list(product(*(range(len(factor.suffixes)) for factor in self.numbers)))

    def feature(self, places: Places, cell: Cell) -> Hashable:
        """The name, in the sums, of one of the term's numeric columns."""
        if len(self.term.factors) == 1:
            return self.numbers[0].features[places[0]]
        return ProductName(self.term.name, places, cell)

    def column_name(self, places: Places, cell: Cell) -> str:
        """A column's name in a fit, such as `log(miles):borough[Bronx]`."""
        names = {f.name: f.features[at] for f, at in zip(self.numbers, places, strict=True)}
        for factor, label in zip(self.categories, cell, strict=True):
            names[factor.name] = f"{factor.name}[{label}]"
        return ":".join(names[factor.name] for factor in self.term.factors)


def typed(term: Term, column_types: Mapping[Hashable, ColumnType]) -> TypedTerm:
    """A factor that has only been missing counts as a number."""
    categories = [f for f in term.factors if column_types[f.features[0]] in CATEGORICAL]
    return TypedTerm(term, [f for f in term.factors if f not in categories], categories)


def settled_interactions(
    formula: Formula, column_types: Mapping[Hashable, ColumnType]
) -> Iterator[TypedTerm]:
    """The others have no columns yet, and need none: every row so far has lacked a factor."""
    for term in formula.terms:
        types = [column_types[factor.features[0]] for factor in term.factors]
        if len(types) > 1 and ColumnType.UNKNOWN not in types:
            yield typed(term, column_types)


def numeric_cells(column_types: Mapping[Hashable, ColumnType]) -> dict[str, list[Cell]]:
    """By term, the cells that have numeric features, in order of arrival."""
    cells: dict[str, dict[Cell, None]] = defaultdict(dict)
    for name in column_types:
        if isinstance(name, ProductName):
            cells[name.term][name.cell] = None
    return defaultdict(list, {term: list(found) for term, found in cells.items()})


def suits_formula(schema: Schema) -> bool:
    """Whether a schema that was read from a file is one that its formula could have made."""
    formula = schema.formula
    if formula is None:
        return not schema.column_types
    types = schema.column_types
    if not types.keys() >= formula.features.keys():
        return False
    if formula.targets and schema.targets != [Target(each.name) for each in formula.targets]:
        return False
    expected: set[Hashable] = set(formula.features)
    cells = numeric_cells(types)
    for term in settled_interactions(formula, types):
        name = term.term.name
        own_cells = cells[name] if term.numbers else schema.level_columns.get(name, ())
        for cell in own_cells:
            is_cell = isinstance(cell, tuple) and all(isinstance(label, str) for label in cell)
            if not is_cell or len(cell) != len(term.categories):
                return False
        if term.numbers:
            expected |= {term.feature(at, cell) for cell in own_cells for at in term.places()}
        elif name in schema.level_columns:
            expected.add(name)
    if expected != set(schema.features):
        return False
    if any(isinstance(name, ProductName) for name in schema.level_columns):
        return False
    return all(_suits_factor(schema, name, factor) for name, factor in formula.features.items())


def _suits_factor(schema: Schema, feature: str, factor: FormulaFactor) -> bool:
    labels = schema.level_columns.get(feature)
    if labels is None:
        return factor.kind in (FactorKind.COLUMN, FactorKind.NUMBERS)
    if factor.kind is FactorKind.NUMBERS or not all(isinstance(label, str) for label in labels):
        return False
    return factor.kind is not FactorKind.CODES or all(map(_spells_a_number, labels))


def _spells_a_number(label: str) -> bool:
    try:
        return math.isfinite(float(label))
    except ValueError:
        return False
