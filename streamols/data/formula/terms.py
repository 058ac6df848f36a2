"""A formula as its terms, each a product of factors: `a * b` is `a + b + a:b`."""

from __future__ import annotations

import enum
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce

from streamols.data.formula.functions import BASES, CALENDAR, arguments_of, basis_of, whole_number
from streamols.data.formula.parser import parse_expression, parse_formula
from streamols.data.formula.syntax import (
    COMPARISON,
    PRECEDENCE,
    Call,
    ColumnName,
    Dot,
    Node,
    NumberLiteral,
    Operation,
    quoted,
)
from streamols.data.formula.translator import Input, MatchInput, Translator
from streamols.data.names import is_unnamed_index
from streamols.errors import suggestion
from streamols.kernels.limits import MOST_COLUMNS

MOST_FACTORS_IN_A_TERM = 8
_MOST_PRODUCTS = 200_000  # that expanding a formula may try, since most can be repeats
_MOST_NAMES = 2 * MOST_COLUMNS  # of factors and their columns; a basis has a name besides theirs


class FactorKind(enum.Enum):
    COLUMN = enum.auto()  # a bare column, whose values say whether it is a number or a category
    LABELS = enum.auto()  # C(column)
    CODES = enum.auto()  # a category of computed numbers, such as hour(t) or C(x > 0)
    NUMBERS = enum.auto()  # one computed column, or the several of a basis


class Need(enum.StrEnum):
    """What a raw column must hold. Where it has several uses, the latest of these counts."""

    EITHER = "either"  # a bare feature, which is a category if it holds text
    LABEL = "label"
    NUMBER = "number"


def inputs_of(expression: Node, time_column: Hashable = None) -> list[Input]:
    """What is read from a raw row to work out an expression."""
    translator = Translator(time_column)
    translator.values(expression)
    return list(translator.inputs)


def _column_uses(expression: Node) -> list[tuple[Hashable, Need]]:
    return [
        (source.column, Need.LABEL if isinstance(source, MatchInput) else Need.NUMBER)
        for source in inputs_of(expression)
    ]


@dataclass(frozen=True)
class FormulaFactor:
    """One thing that a row's values give. `value` is the expression that it is worked out from."""

    name: str
    kind: FactorKind
    value: Node
    suffixes: tuple[str, ...] = field(default=("",), compare=False)

    @classmethod
    def of(cls, node: Node) -> FormulaFactor:
        if isinstance(node, ColumnName):
            return cls(node.name, FactorKind.COLUMN, node)
        if not isinstance(node, Call):
            raise node.error("this is not a term; a term is a column, or a call such as log(x)")
        if not any(node.columns()):
            raise node.error("this names no column")
        name = str(node)
        Translator().values(_calculation_in(node))  # which refuses what cannot be worked out
        if node.bare_function in BASES:
            return cls(name, FactorKind.NUMBERS, node, tuple(basis_of(node).suffixes))
        if node.bare_function in CALENDAR:
            return cls(name, FactorKind.CODES, node)
        if node.bare_function != "C":
            return cls(name, FactorKind.NUMBERS, node)
        inner = _calculation_in(node)
        kind = FactorKind.LABELS if isinstance(inner, ColumnName) else FactorKind.CODES
        return cls(name, kind, inner)

    @property
    def features(self) -> list[str]:
        """Its names among the features of the sums."""
        return [self.name + suffix for suffix in self.suffixes]

    @property
    def columns(self) -> list[str]:
        """The columns of a raw row that it reads."""
        return _names_in(self.value)


def _calculation_in(call: Call) -> Node:
    return arguments_of(call)["x"] if call.bare_function == "C" else call


@dataclass(frozen=True, eq=False)
class Term:
    """A product of factors. `a:b` and `b:a` are the same term."""

    factors: tuple[FormulaFactor, ...]

    @cached_property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors)

    @property
    def text(self) -> str:
        """As a formula must write it, which for an odd column is in backticks."""
        return ":".join(
            quoted(factor.name) if factor.kind is FactorKind.COLUMN else factor.name
            for factor in self.factors
        )

    @cached_property
    def _identity(self) -> frozenset[str]:
        return frozenset(factor.name for factor in self.factors)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __mul__(self, other: Term) -> Term:
        new = (factor for factor in other.factors if factor.name not in self._identity)
        return Term((*self.factors, *new))


_INTERCEPT = Term(())


class _Expander:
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
            return [_INTERCEPT]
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
                raise _too_many_terms(node)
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
            if is_removed and _INTERCEPT in expanded and not start:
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
            raise _too_many_terms(node)

    def _checked(self, terms: list[Term], node: Node) -> list[Term]:
        terms = list(dict.fromkeys(terms))
        if len(terms) > MOST_COLUMNS + 1:
            raise _too_many_terms(node)
        return terms


def _too_many_terms(node: Node) -> ValueError:
    return node.error(f"this expands past the limit of {MOST_COLUMNS:,} columns")


def _name_is_taken(name: str, node: Node) -> ValueError:
    return node.error(f"two terms would both be called {name[:60]!r}; rename the column")


def _check_names(terms: Sequence[Term], targets: Sequence[FormulaFactor]) -> None:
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
        expander = _Expander(dot)
        targets = () if sides.left is None else tuple(_targets(sides.left))
        terms = expander.expand(sides.right, [_INTERCEPT])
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
            raise _too_many_terms(sides.right)
        awaits_columns = expander.has_dot and dot is None
        if not listed and _INTERCEPT not in terms and not awaits_columns:
            raise sides.right.error("there is nothing to fit: no term, and no intercept")
        _check_names(listed, targets)
        return Formula(
            text,
            dot if expander.has_dot else None,
            awaits_columns,
            targets,
            _INTERCEPT in terms,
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
                yield from _column_uses(factor.value)
        for target in self.targets:
            yield from _column_uses(target.value)

    def __repr__(self) -> str:
        return repr(self.text)

    def term_called(self, name: object) -> Term | None:
        """The term or factor that some text means, however it is spaced and ordered."""
        if not isinstance(name, str):
            return None
        if name in self._terms_by_name:
            return self._terms_by_name[name]
        try:
            (term,) = _Expander(None).expand(parse_formula(name).right)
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
        return _column_uses(self.condition)

    def __repr__(self) -> str:
        return repr(self.text)


def _names_in(node: Node) -> list[str]:
    return list(dict.fromkeys(column.name for column in node.columns()))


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
                raise _too_many_terms(node)
            yield target
