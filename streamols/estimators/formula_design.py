"""The design of a formula's fit, in which a term may have many columns.

The sums have a column for every level and cell, and R's rule says which to leave out: a category
in a term loses its reference level if the rest of that term is within an earlier one. So `a * b`
has no column for the first level of either, while `a:x` alone has a slope for every level of `a`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamols.data.formula.factors import Term
from streamols.data.formula.interactions import TypedTerm, numeric_cells, typed
from streamols.data.formula.terms import Formula
from streamols.data.schema import INTERCEPT, Cell, Schema, label_of
from streamols.data.values import sorted_labels
from streamols.errors import suggestion
from streamols.estimators.design import Design, Reference, are_empty, reference_among
from streamols.state.sums import Sums


class _TermColumn(NamedTuple):
    column: int
    name: str
    levels: list[int]  # the place of its level among the labels of each of the term's categories


class _Block(NamedTuple):
    """The columns of one term that has categories, and what it must leave out.

    Attributes:
        levels: For each column, its `_TermColumn.levels`.
        reduced: The categories that lose their reference level.
        loses_a_cell: Whether none does, though the cells add up to an earlier term.
    """

    term: TypedTerm
    levels: np.ndarray
    reduced: list[str]
    loses_a_cell: bool


@dataclass(frozen=True)
class FormulaDesign(Design):
    """`features` and `owners` are the names of terms, and `labels` goes by the name of a factor."""

    chosen: tuple[TypedTerm, ...] = ()
    blocks: tuple[_Block, ...] = ()

    @classmethod
    def of(
        cls, schema: Schema, features: Sequence[Hashable] | None, target: Hashable
    ) -> FormulaDesign:
        """With every level and cell of the terms called `features`, or of all of them."""
        terms = [typed(term, schema.column_types) for term in _chosen(schema, features, target)]
        labels: dict[Hashable, list[str]] = {
            factor.name: _ordered_labels(schema, factor.name)
            for term in terms
            for factor in term.categories
        }
        cells = numeric_cells(schema.column_types)
        order = [0]
        names = [INTERCEPT]
        owners: list[Hashable] = [None]
        blocks = []
        for at, term in enumerate(terms):
            columns = list(_columns_of(term, schema, labels, cells[term.term.name]))
            order += [each.column for each in columns]
            names += [each.name for each in columns]
            owners += [term.term.name] * len(columns)
            if columns and term.categories:
                levels = np.array([each.levels for each in columns])
                blocks.append(_Block(term, levels, *_coding(term, terms[:at], schema)))
        order.append(schema.columns.get(target, 0))
        term_names: list[Hashable] = [term.term.name for term in terms]
        parts = schema, term_names, target, np.array(order), names, owners, labels
        return cls(*parts, chosen=tuple(terms), blocks=tuple(blocks))

    @property
    def columns(self) -> list[Hashable]:
        factors = [factor for term in self.chosen for factor in term.term.factors]
        return list(dict.fromkeys(name for factor in factors for name in factor.columns))

    @property
    def categories(self) -> list[Hashable]:
        crossed = [name for name in self.features if name in self.schema.level_columns]
        return list(dict.fromkeys([*self.labels, *crossed]))

    def feature_called(self, name: Hashable) -> Hashable:
        assert self.schema.formula is not None
        term = self.schema.formula.term_called(name)
        return term.name if term and term.name in self.features else None

    def category_called(self, name: Hashable) -> Hashable:
        """A factor goes by its own name, as `C(hour)`, or by that of its column."""
        formula = self.schema.formula
        assert formula is not None
        if (term := formula.term_called(name)) and term.name in self.labels:
            return term.name
        readers = [each for each in self.labels if formula.factors[str(each)].columns == [name]]
        return super().category_called(readers[0] if len(readers) == 1 else name)

    def _level_columns(self, category: Hashable) -> list[int]:
        return [self.schema.level_columns[category][label] for label in self.labels[category]]

    def _references(
        self, filled: np.ndarray, weights: np.ndarray, reference: Reference
    ) -> dict[Hashable, np.ndarray]:
        chosen = self._reference_places(reference)
        return {
            name: reference_among(filled, weights, self._level_columns(name), chosen.get(name))
            for name, labels in self.labels.items()
            if labels
        }

    def unused_levels(
        self,
        filled: np.ndarray,
        weights: np.ndarray,
        *,
        penalised: bool,
        reference: Reference = None,
    ) -> np.ndarray:
        out = np.zeros((len(filled), len(self.names)), bool)
        references = self._references(filled, weights, reference)
        for block in self.blocks:
            span = self.span(block.term.term.name)
            unused = out[:, span]
            if not block.term.numbers:
                unused |= are_empty(filled, weights, self.order[span].tolist())
            for factor, levels in zip(block.term.categories, block.levels.T, strict=True):
                unused |= are_empty(filled, weights, self._level_columns(factor.name))[:, levels]
                if factor.name in block.reduced and not penalised:
                    unused |= references[factor.name][:, None] == levels
            if block.loses_a_cell and not penalised:
                first = block.levels[np.argmin(unused, axis=1)]
                unused |= (first[:, None] == block.levels).all(axis=2)
        return out

    def for_rows(
        self, sums: Sums, *, penalised: bool = False, reference: Reference = None
    ) -> FormulaDesign:
        if not self.schema.levels and not reference:
            return self
        filled = sums.filled
        weights = sums.diagonal
        unused = self.unused_levels(filled, weights, penalised=penalised, reference=reference)
        is_empty = are_empty(filled, weights, slice(1 + len(self.schema.numbers), None))[0]
        seen = [level for level, code in self.schema.levels.items() if not is_empty[code - 1]]
        reduced = {name for block in self.blocks for name in block.reduced if not penalised}
        references: dict[Hashable, str] = {
            name: self.labels[name][places[0]]
            for name, places in self._references(filled, weights, reference).items()
            if name in reduced and (name, self.labels[name][places[0]]) in seen
        }
        return replace(
            self.keeping(~unused[0]),
            references=references,
            seen=frozenset(seen),
            complete=frozenset(self.schema.level_columns),
        )


def refuse_instruments(formula: Formula | None) -> None:
    """For anything but two-stage least squares, which would take endogenous terms at face value."""
    if formula is not None and formula.instruments:
        raise ValueError(
            "the formula has instruments, so only two-stage least squares can fit it: use "
            "solve() on an Accumulator or a Window"
        )


def term_called(formula: Formula, name: Hashable) -> Term:
    if term := formula.term_called(name):
        return term
    raise ValueError(f"unknown term {name!r}{suggestion(name, [t.name for t in formula.terms])}")


def numeric_feature(schema: Schema, name: Hashable) -> Hashable:
    """The feature of the sums behind a term that is one column of numbers; else None."""
    assert schema.formula is not None
    if (term := schema.formula.term_called(name)) is None:
        return None
    parts = typed(term, schema.column_types)
    if parts.categories or len(parts.places()) > 1:
        return None
    feature = parts.feature(parts.places()[0], ())
    return feature if feature in schema.columns else None


def _chosen(schema: Schema, features: Sequence[Hashable] | None, target: Hashable) -> list[Term]:
    formula = schema.formula
    assert formula is not None
    if features is None:
        return [term for term in formula.terms if term.name != label_of(target)]
    terms = list(dict.fromkeys(term_called(formula, name) for name in features))
    if any(term.name == label_of(target) for term in terms):
        raise ValueError(f"{label_of(target)!r} cannot be both a term and the target")
    return terms


def _ordered_labels(schema: Schema, category: str) -> list[str]:
    labels = schema.level_columns[category]
    listed = [label for label in schema.level_orders.get(category, ()) if label in labels]
    return list(dict.fromkeys([*listed, *sorted_labels(list(labels))]))


def _columns_of(
    term: TypedTerm, schema: Schema, labels: dict[Hashable, list[str]], cells: list[Cell]
) -> Iterator[_TermColumn]:
    """A term's columns in R's order, in which the first factor varies fastest."""
    is_alone = len(term.term.factors) == 1
    columns = {}
    if term.numbers:
        for cell in [()] if is_alone else cells:
            for places in term.places():
                columns[places, cell] = schema.columns[term.feature(places, cell)]
    else:
        for label, column in schema.level_columns.get(term.term.name, {}).items():
            columns[(), (label,) if is_alone else label] = column

    ranks = [{label: at for at, label in enumerate(labels[f.name])} for f in term.categories]
    found = []
    for (places, cell), column in columns.items():
        levels = [rank.get(label, -1) for rank, label in zip(ranks, cell, strict=True)]
        if -1 not in levels:  # a level may have left a window
            position = dict(zip([*term.numbers, *term.categories], [*places, *levels], strict=True))
            key = [position[factor] for factor in reversed(term.term.factors)]
            found.append((key, _TermColumn(column, term.column_name(places, cell), levels)))
    return (column for _, column in sorted(found))


def _coding(term: TypedTerm, earlier: list[TypedTerm], schema: Schema) -> tuple[list[str], bool]:
    """`_Block.reduced` and `_Block.loses_a_cell`."""
    numbers = set(term.numbers)
    spanned = [set(other.categories) for other in earlier if set(other.numbers) == numbers]
    if schema.description.intercept and not numbers:
        spanned.append(set())
    reduced = [
        factor.name
        for factor in term.categories
        if any(set(term.categories) - {factor} <= other for other in spanned)
    ]
    return reduced, bool(spanned) and not reduced
