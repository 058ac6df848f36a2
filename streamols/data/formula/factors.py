"""The parts of a formula: factors, which a row gives values, and terms, which multiply them."""

from __future__ import annotations

import enum
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

from streamols.data.formula.functions import BASES, CALENDAR, arguments_of, basis_of
from streamols.data.formula.syntax import (
    Call,
    ColumnName,
    Node,
    quoted,
)
from streamols.data.formula.translator import Input, MatchInput, Translator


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


def uses_of_columns(expression: Node) -> list[tuple[Hashable, Need]]:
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


INTERCEPT_TERM = Term(())


def _names_in(node: Node) -> list[str]:
    return list(dict.fromkeys(column.name for column in node.columns()))
