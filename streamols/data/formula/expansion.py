"""From the operators between terms to a list of terms: `a * b` is `a + b + a:b`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from streamols.data.formula.factors import (
    INTERCEPT_TERM,
    FormulaFactor,
    Term,
)
from streamols.data.formula.functions import whole_number
from streamols.data.formula.syntax import (
    ColumnName,
    Dot,
    Node,
    NumberLiteral,
    Operation,
)
from streamols.kernels.limits import MOST_COLUMNS

MOST_FACTORS_IN_A_TERM = 8
_MOST_PRODUCTS = 200_000  # that expanding a formula may try, since most can be repeats
_MOST_NAMES = 2 * MOST_COLUMNS  # of factors and their columns; a basis has a name besides theirs


class Expander:
    """Expands the operators between terms. Lists of terms keep their order, and hold no repeats."""

    def __init__(self, dot: tuple[str, ...] | None) -> None:
        self._dot = dot
        self._products = 0
        self._factors: dict[Node, FormulaFactor] = {}
        self._features: dict[str, FormulaFactor] = {}
        self.has_dot = False

    def expand(self, node: Node, start: Sequence[Term] = ()) -> list[Term]:
        if isinstance(node, Dot):
            self.has_dot = True
            columns = [ColumnName(node.place, name) for name in self._dot or ()]
            return self._checked([self._term(column) for column in columns], node)
        if isinstance(node, NumberLiteral):
            if node.value != 1:
                raise node.error("the only numbers among terms are 1 and 0, for the intercept")
            return [INTERCEPT_TERM]
        if not isinstance(node, Operation):
            return [self._term(node)]
        if node.operator == "+":
            return self._sum(node, start)
        if node.operator == "**":
            return self._power(node)
        parts = [self.expand(operand) for operand in node.operands]
        if node.operator == ":":
            return reduce(lambda left, right: self._product(left, right, node), parts)
        return reduce(lambda left, right: self._crossed(left, right, node), parts)

    def _term(self, node: Node) -> Term:
        if node not in self._factors:
            factor = self._factors[node] = FormulaFactor.of(node)
            for name in (factor.name, *factor.features):
                if self._features.setdefault(name, factor) != factor:
                    raise _name_is_taken(name, node)
            if len(self._features) > _MOST_NAMES:
                raise too_many_terms(node)
        return Term((self._factors[node],))

    def _sum(self, node: Operation, start: Sequence[Term]) -> list[Term]:
        terms = dict.fromkeys(start)
        for part in node.operands:
            is_removed = isinstance(part, Operation) and part.operator == "negative"
            if is_removed:
                (part,) = part.children()
            if isinstance(part, NumberLiteral) and part.value == 0:  # which is the same as -1
                is_removed = not is_removed
                part = NumberLiteral(part.place, 1.0)
            expanded = self.expand(part)
            self._count(len(expanded), part)
            if is_removed and INTERCEPT_TERM in expanded and not start:
                raise part.error("take the intercept away outside any brackets")
            for term in expanded:
                if is_removed:
                    terms.pop(term, None)
                else:
                    terms.setdefault(term)
        return self._checked(list(terms), node)

    def _power(self, node: Operation) -> list[Term]:
        base_node, degree = node.operands
        base = self.expand(base_node)
        if len(base) == 1 and not self.has_dot:  # R would quietly leave the term as it is
            raise node.error("a power of a term goes inside I(...), as in I(x ** 2)")
        terms = base
        for _ in range(whole_number(degree, 1, MOST_FACTORS_IN_A_TERM) - 1):
            terms = self._crossed(terms, base, node)
        return terms

    def _crossed(self, left: list[Term], right: list[Term], node: Node) -> list[Term]:
        return self._checked([*left, *right, *self._product(left, right, node)], node)

    def _product(self, left: list[Term], right: list[Term], node: Node) -> list[Term]:
        self._count(len(left) * len(right), node)
        terms = self._checked([one * other for one in left for other in right], node)
        if any(len(term.factors) > MOST_FACTORS_IN_A_TERM for term in terms):
            raise node.error(f"a term may have at most {MOST_FACTORS_IN_A_TERM} factors")
        return terms

    def _count(self, products: int, node: Node) -> None:
        self._products += products
        if self._products > _MOST_PRODUCTS:
            raise too_many_terms(node)

    def _checked(self, terms: list[Term], node: Node) -> list[Term]:
        terms = list(dict.fromkeys(terms))
        if len(terms) > MOST_COLUMNS + 1:
            raise too_many_terms(node)
        return terms


def too_many_terms(node: Node) -> ValueError:
    return node.error(f"this expands past the limit of {MOST_COLUMNS:,} columns")


def _name_is_taken(name: str, node: Node) -> ValueError:
    return node.error(f"two terms would both be called {name[:60]!r}; rename the column")


def check_names(terms: Sequence[Term], targets: Sequence[FormulaFactor]) -> None:
    """Terms are known by name, so a column called "a:b" cannot stand beside that interaction."""
    target_names = {target.name for target in targets}
    factors = [*targets, *(factor for term in terms for factor in term.factors)]
    owners: dict[str, tuple[FormulaFactor, ...]] = {}
    for term in [*(Term((factor,)) for factor in factors), *terms]:
        if owners.setdefault(term.name, term.factors) != term.factors:
            raise _name_is_taken(term.name, term.factors[0].value)
    for term in terms:
        if term.name in target_names:
            raise term.factors[0].value.error("this cannot be both a term and the target")
