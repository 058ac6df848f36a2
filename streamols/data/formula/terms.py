"""A formula, and a filter, that have been read and checked."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from streamols.data.formula.expansion import Expander, check_names, too_many_terms
from streamols.data.formula.factors import (
    INTERCEPT_TERM,
    FactorKind,
    FormulaFactor,
    Need,
    Term,
    uses_of_columns,
)
from streamols.data.formula.parser import parse_expression, parse_formula
from streamols.data.formula.syntax import (
    COMPARISON,
    PRECEDENCE,
    Call,
    ColumnName,
    Node,
    Operation,
    quoted,
)
from streamols.data.formula.translator import Translator
from streamols.data.names import is_unnamed_index
from streamols.errors import suggestion
from streamols.kernels.limits import MOST_COLUMNS


@dataclass(frozen=True)
class Formula:
    """A formula that has been read. Two are equal if they describe the same model.

    Attributes:
        text: The formula as it was written.
        dot: The columns that `.` stands for, or None until the first rows have shown them.
        targets: The left side, which may be empty.
        terms: Every term but the intercept, those of fewer factors first.
        endogenous, instruments: Those of `terms` that came after a `|`.
    """

    text: str = field(compare=False)
    dot: tuple[str, ...] | None = field(compare=False)
    awaits_columns: bool
    targets: tuple[FormulaFactor, ...]
    intercept: bool
    terms: tuple[Term, ...] = field(compare=False)
    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]
    _term_texts: frozenset[str]  # the order of the terms is no part of the sums

    @staticmethod
    @lru_cache(64)
    def parse(text: str, dot: tuple[str, ...] | None = None) -> Formula:
        sides = parse_formula(text)
        expander = Expander(dot)
        targets = () if sides.left is None else tuple(_targets(sides.left))
        terms = expander.expand(sides.right, [INTERCEPT_TERM])
        endogenous: tuple[Term, ...] = ()
        instruments: tuple[Term, ...] = ()
        if sides.endogenous and sides.instruments:
            endogenous = _without_intercept(expander.expand(sides.endogenous))
            instruments = _without_intercept(expander.expand(sides.instruments))
            if not endogenous or not instruments or set(instruments) & {*terms, *endogenous}:
                cause = "name endogenous terms, and instruments that are not otherwise in the model"
                raise sides.instruments.error(cause)
        listed = _without_intercept(dict.fromkeys([*terms, *endogenous, *instruments]))
        if sum(math.prod(len(f.suffixes) for f in term.factors) for term in listed) > MOST_COLUMNS:
            raise too_many_terms(sides.right)
        awaits_columns = expander.has_dot and dot is None
        if not listed and INTERCEPT_TERM not in terms and not awaits_columns:
            raise sides.right.error("there is nothing to fit: no term, and no intercept")
        check_names(listed, targets)
        return Formula(
            text,
            dot if expander.has_dot else None,
            awaits_columns,
            targets,
            INTERCEPT_TERM in terms,
            tuple(sorted(listed, key=lambda term: len(term.factors))),
            endogenous,
            instruments,
            frozenset(term.text for term in listed),
        )

    def with_dot(self, columns: Iterable[Hashable], taken: Iterable[Hashable]) -> Formula:
        """With `.` standing for the `columns` that are not `taken` and that no target reads."""
        skipped = {*taken, *(name for target in self.targets for name in target.columns)}
        skipped |= {factor.name for term in self.instruments for factor in term.factors}
        dot = (name for name in columns if name not in skipped and not is_unnamed_index(name))
        return Formula.parse(self.text, tuple(map(str, dot)))

    def check_removed_columns(self, header: Sequence[Hashable]) -> None:
        """Refuse to take away a column that is not there. No reader would ever look for it."""
        known = {*map(str, header), *self.columns}
        for column in parse_formula(self.text).right.columns():
            if column.name not in known:
                raise column.error(f"there is no such column{suggestion(column.name, header)}")

    @property
    def right_side(self) -> str:
        """The text, less any left side."""
        start = max((target.value.place.stop for target in self.targets), default=0)
        return self.text[start:].partition("~")[2].strip() if self.targets else self.text

    def text_of_model(self, target: str, term_names: Sequence[str]) -> str:
        """The formula of one target on some terms. That of the whole model is as it was written."""
        own = {term.name for term in self.terms if term not in self.instruments}
        if set(term_names) == own and [each.name for each in self.targets] in ([], [target]):
            return self.text
        known = {each.name: Term((each,)) for each in self.targets} | self._terms_by_name
        left = known[target].text if target in known else quoted(target)
        parts = [known[name].text for name in term_names if known[name] not in self.endogenous]
        if not self.intercept:
            parts.insert(0, "0")
        text = f"{left} ~ {' + '.join(parts) or '1'}"
        if self.instruments:
            text += f" | {_written(self.endogenous)} ~ {_written(self.instruments)}"
        return text

    @cached_property
    def factors(self) -> dict[str, FormulaFactor]:
        """Every factor of the terms, by name."""
        return {factor.name: factor for term in self.terms for factor in term.factors}

    @cached_property
    def features(self) -> dict[str, FormulaFactor]:
        """The features of the sums that the factors give, whether or not they are terms."""
        return {name: factor for factor in self.factors.values() for name in factor.features}

    @cached_property
    def columns(self) -> list[str]:
        """The columns of a raw row that the terms and the targets read."""
        factors = [*self.factors.values(), *self.targets]
        return list(dict.fromkeys(name for factor in factors for name in factor.columns))

    @cached_property
    def label_columns(self) -> list[Hashable]:
        """The raw columns that some term reads as labels, whatever else reads them."""
        return [name for name, need in self.column_uses() if need is Need.LABEL]

    def column_uses(self) -> Iterator[tuple[Hashable, Need]]:
        for factor in self.factors.values():
            if factor.kind is FactorKind.COLUMN:
                yield factor.name, Need.EITHER
            elif factor.kind is FactorKind.LABELS:
                yield factor.columns[0], Need.LABEL
            else:
                yield from uses_of_columns(factor.value)
        for target in self.targets:
            yield from uses_of_columns(target.value)

    def __repr__(self) -> str:
        return repr(self.text)

    def term_called(self, name: object) -> Term | None:
        """The term or factor that some text means, however it is spaced and ordered."""
        if not isinstance(name, str):
            return None
        if name in self._terms_by_name:
            return self._terms_by_name[name]
        try:
            (term,) = Expander(None).expand(parse_formula(name).right)
        except ValueError:
            return None
        return next((own for own in self._terms_by_name.values() if own == term), None)

    @cached_property
    def _terms_by_name(self) -> dict[str, Term]:
        alone = [Term((factor,)) for factor in self.factors.values()]
        return {term.name: term for term in [*alone, *self.terms]}


@dataclass(frozen=True)
class Filter:
    """A condition on raw rows, such as `month > 6 and origin != 'EWR'`."""

    text: str = field(compare=False)
    condition: Node

    @staticmethod
    @lru_cache(64)
    def parse(text: str) -> Filter:
        condition = parse_expression(text)
        is_test = isinstance(condition, Operation) and PRECEDENCE[condition.operator] <= COMPARISON
        if not (is_test or isinstance(condition, ColumnName)) or not any(condition.columns()):
            raise condition.error("a filter must compare a column with something, as in x > 0")
        Translator().value(condition)  # which refuses what cannot be worked out
        return Filter(text, condition)

    def column_uses(self) -> list[tuple[Hashable, Need]]:
        return uses_of_columns(self.condition)

    def __repr__(self) -> str:
        return repr(self.text)


def _written(terms: Iterable[Term]) -> str:
    return " + ".join(term.text for term in terms)


def _without_intercept(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(term for term in terms if term.factors)


def _targets(left: Node) -> Iterator[FormulaFactor]:
    """The left side: one target, or several as `a + b`, `c(a, b)` or `cbind(a, b)`."""
    seen = set()
    for part in left.children():
        is_list = isinstance(part, Call) and part.function in ("c", "cbind")
        if is_list and not part.children():
            raise part.error("this names no target")
        for node in part.children() if is_list else [part]:
            if isinstance(node, Operation):
                raise node.error("arithmetic on the left side goes inside I(...)")
            target = FormulaFactor.of(node)
            if target.kind in (FactorKind.LABELS, FactorKind.CODES) or target.suffixes != ("",):
                raise node.error("a target must be one column of numbers")
            if target.name in seen:
                raise node.error("this target is named twice")
            seen.add(target.name)
            if len(seen) > MOST_COLUMNS:
                raise too_many_terms(node)
            yield target
