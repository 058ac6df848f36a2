"""From the text of a formula or a filter to its nodes.

There are two grammars. Between a formula's terms, `+`, `*` and `:` join terms. Inside a call, and
in a filter, they are arithmetic. Both are read by recursive descent.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from streamols.data.formula.functions import CALENDAR
from streamols.data.formula.syntax import (
    COMPARISON,
    KEYWORDS,
    NAME,
    PRECEDENCE,
    Call,
    ColumnName,
    Dot,
    FormulaError,
    ListLiteral,
    Node,
    NumberLiteral,
    Operation,
    Place,
    TextLiteral,
)

LONGEST_TEXT = 100_000
DEEPEST_NESTING = 50
MOST_TIME_ZONES = 10  # each takes a thirtieth of a second to turn into a table

_TOKEN = re.compile(
    r"(?P<date>[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?![0-9.]))"
    r"|(?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?(?![\w.]))"
    rf"|(?P<name>{NAME})"
    r"|(?P<quoted>`(?:[^`]|``)++`)"
    r"""|(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
    r"|(?P<mark>\*\*|//|[=!<>]=|[-+*/%:^~|&!<>=.,()\[\]{}])"
    r"|(?P<stray>\w+|\S)",
    re.DOTALL,
)
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in")
_ADVICE = {
    "=": "write == to compare",
    "&": "write 'and'",
    "|": "write 'or'",
    "!": "write 'not'",
}


class _Token(NamedTuple):
    kind: str  # a group of _TOKEN, or "end"
    text: str
    place: Place


class Sides(NamedTuple):
    """The parts of `left ~ right | endogenous ~ instruments`."""

    left: Node | None
    right: Node
    endogenous: Node | None = None
    instruments: Node | None = None


def _tokens(text: str) -> list[_Token]:
    if not isinstance(text, str):
        raise TypeError(f"a formula or filter is text, not a {type(text).__name__}")
    if len(text) > LONGEST_TEXT:
        cause = f"the text is over the limit of {LONGEST_TEXT:,} characters"
        raise FormulaError(cause, Place(text[: LONGEST_TEXT + 1], LONGEST_TEXT, LONGEST_TEXT + 1))
    tokens = []
    for match in _TOKEN.finditer(text):
        place = Place(text, *match.span())
        kind = str(match.lastgroup)
        if kind == "date":  # As arithmetic, it would be a moment in 1970.
            raise FormulaError(f"a date goes in quotes, as in '{match[0]}'", place)
        if kind == "stray" and match[0] in "'\"`":
            raise FormulaError("this quote is not closed", place)
        if kind == "stray":
            raise FormulaError(
                "if this is a name or part of one, put the name in `backticks`", place
            )
        tokens.append(_Token("mark" if match[0] in KEYWORDS else kind, match[0], place))
    return [*tokens, _Token("end", "", Place(text, len(text), len(text)))]


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = _tokens(text)
        self._at = 0
        self._depth = 0
        self._zones: set[str] = set()

    @property
    def next(self) -> _Token:
        return self._tokens[self._at]

    def _sees(self, *marks: str, ahead: int = 0) -> bool:
        token = self._tokens[min(self._at + ahead, len(self._tokens) - 1)]
        return token.kind == "mark" and token.text in marks

    def _take(self) -> _Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def accept(self, *marks: str) -> _Token | None:
        return self._take() if self._sees(*marks) else None

    def _since(self, start: Place) -> Place:
        return start.through(self._tokens[self._at - 1].place)

    def _unexpected(self, wanted: str) -> FormulaError:
        token = self.next
        if token.kind == "end":
            return FormulaError(f"{wanted} is missing at the end", token.place)
        cause = f"{wanted} should come here, not {token.text[:40]!r}"
        if token.kind == "mark" and token.text in _ADVICE:
            cause += f"; {_ADVICE[token.text]}"
        elif token.kind == "name" and self._tokens[self._at - 1].kind in ("name", "number"):
            cause += "; a name with a space goes in `backticks`"
        return FormulaError(cause, token.place)

    def _close(self, opening: _Token) -> None:
        closing = {"(": ")", "[": "]", "{": "}"}[opening.text]
        if self.next.kind == "end":
            raise FormulaError("this bracket is not closed", opening.place)
        if not self.accept(closing):
            raise self._unexpected(f"an operator or {closing!r}")

    def finish(self) -> None:
        if self.next.kind != "end":
            raise self._unexpected("an operator")

    def _deepen(self) -> None:
        self._depth += 1
        self._check_depth(self._depth)

    def _check_depth(self, depth: int) -> None:
        """Every later step recurses through the nodes, so their depth is limited here."""
        if depth > DEEPEST_NESTING:
            cause = f"this is nested over the limit of {DEEPEST_NESTING} levels"
            raise FormulaError(cause, self.next.place)

    def terms(self) -> Node:
        """A "+" operation of terms, in which one that is taken away is a "negative"."""
        self._deepen()
        start = self.next.place
        parts: list[Node] = []
        while (sign := self.accept("+", "-")) or not parts:
            part = self._joined("*", lambda: self._joined(":", self._power))
            if sign and sign.text == "-":
                part = Operation(self._since(sign.place), "negative", (part,))
            parts.append(part)
        self._depth -= 1
        if self._sees("/", "%", "//"):
            raise FormulaError("arithmetic between columns goes inside I(...)", self.next.place)
        return Operation(self._since(start), "+", tuple(parts))

    def _joined(self, operator: str, operand: Callable[[], Node]) -> Node:
        start = self.next.place
        parts = [operand()]
        while self.accept(operator):
            parts.append(operand())
        if len(parts) == 1:
            return parts[0]
        return Operation(self._since(start), operator, tuple(parts))

    def _power(self) -> Node:
        base = self._term()
        if not self.accept("**", "^"):
            return base
        if self.next.kind != "number":
            raise self._unexpected("a whole number")
        degree = self._atom()
        return Operation(self._since(base.place), "**", (base, degree))

    def _term(self) -> Node:
        if dot := self.accept("."):
            return Dot(dot.place)
        if self._sees("(") and self._brackets_hold_a_comparison():
            condition = self._atom()
            return Call(condition.place, "I", (condition,))
        if opening := self.accept("("):
            inner = self.terms()
            self._close(opening)
            return inner
        if opening := self.accept("{"):  # formulaic's short form of I(...)
            inner = self.expression()
            self._close(opening)
            return Call(self._since(opening.place), "I", (inner,))
        if self.next.kind not in ("name", "quoted", "number"):
            raise self._unexpected("a term")
        term = self._atom()
        if self._sees(*_COMPARISONS):
            raise FormulaError("a comparison goes inside I(...)", self.next.place)
        return term

    def _brackets_hold_a_comparison(self) -> bool:
        depth = 0
        for at in range(self._at, len(self._tokens)):
            token = self._tokens[at]
            if token.kind == "mark":
                depth += (token.text in "([{") - (token.text in ")]}")
                if depth == 1 and token.text in (*_COMPARISONS, "and", "or", "not"):
                    return True
            if not depth:
                break
        return False

    def expression(self, least_binding: int = 0) -> Node:
        """An expression whose operators all bind more tightly than `least_binding`."""
        self._deepen()
        start = self.next.place
        node = self._prefixed()
        has_compared = False
        while (operator := self._operator()) and PRECEDENCE[operator] > least_binding:
            binding = PRECEDENCE[operator]
            if binding == COMPARISON and has_compared:
                raise FormulaError("join two comparisons with 'and'", self.next.place)
            has_compared = binding == COMPARISON
            self._at += len(operator.split())
            right = self.expression(PRECEDENCE["negative"] if operator == "**" else binding)
            node = Operation(self._since(start), operator, (node, right))
            self._check_depth(node.height)
        self._depth -= 1
        return node

    def _operator(self) -> str | None:
        if self._sees("not") and self._sees("in", ahead=1):
            return "not in"
        if self._sees("^"):
            return "**"
        return self.next.text if self._sees(*PRECEDENCE) and not self._sees("not") else None

    def _prefixed(self) -> Node:
        sign = self.accept("-", "+", "not")
        if sign is None:
            return self._atom()
        operator = "not" if sign.text == "not" else "negative"
        operand = self.expression(PRECEDENCE[operator])
        if sign.text == "+":
            return operand
        return Operation(self._since(sign.place), operator, (operand,))

    def _atom(self) -> Node:
        if truth := self.accept("True", "False"):
            return NumberLiteral(truth.place, float(truth.text == "True"))
        if opening := self.accept("(", "["):
            items, _ = self._arguments(opening, may_be_named=False)
            if opening.text == "(" and len(items) == 1 and not self._sees(",", ahead=-2):
                return items[0]
            return ListLiteral(self._since(opening.place), items)
        if self.next.kind in ("mark", "end"):
            raise self._unexpected("a column or a value")
        kind, text, place = self._take()
        if kind == "number":
            if math.isinf(float(text)):
                raise FormulaError("this number is too large", place)
            return NumberLiteral(place, float(text))
        if kind == "text":
            return TextLiteral(place, re.sub(r"\\(.)", r"\1", text[1:-1], flags=re.DOTALL))
        if kind == "quoted":
            return ColumnName(place, text[1:-1].replace("``", "`"))
        if opening := self.accept("("):
            arguments, keywords = self._arguments(opening, may_be_named=True)
            call = Call(self._since(place), text, arguments, keywords)
            self._count_zones(call)
            return call
        return ColumnName(place, text)

    def _count_zones(self, call: Call) -> None:
        if call.bare_function in CALENDAR:
            self._zones |= {each.value for each in call.children() if isinstance(each, TextLiteral)}
            if len(self._zones) > MOST_TIME_ZONES:
                raise call.error(f"at most {MOST_TIME_ZONES} time zones may be named")

    def _arguments(
        self, opening: _Token, *, may_be_named: bool
    ) -> tuple[tuple[Node, ...], tuple[tuple[str, Node], ...]]:
        arguments = []
        keywords = []
        while not self._sees(")", "]") and self.next.kind != "end":
            if may_be_named and self.next.kind == "name" and self._sees("=", ahead=1):
                name = self._take().text
                self._take()
                keywords.append((name, self.expression()))
            else:
                arguments.append(self.expression())
            if not self.accept(","):
                break
        self._close(opening)
        return tuple(arguments), tuple(keywords)


def parse_expression(text: str) -> Node:
    """Read a filter."""
    parser = _Parser(text)
    node = parser.expression()
    parser.finish()
    return node


def parse_formula(text: str) -> Sides:
    """Read a formula. One with no left side may leave out its `~`."""
    parser = _Parser(text)
    left = None
    has_tilde = parser.accept("~")
    right = parser.terms()
    if not has_tilde and parser.accept("~"):
        left = right
        right = parser.terms()
    sides = Sides(left, right)
    if bar := parser.accept("|"):
        endogenous = parser.terms()
        if not parser.accept("~"):
            raise FormulaError(
                "only 'endogenous ~ instruments' may follow '|'; to absorb one key's effects, "
                "name it in the option absorb",
                bar.place.through(endogenous.place),
            )
        sides = Sides(left, right, endogenous, parser.terms())
    parser.finish()
    return sides
