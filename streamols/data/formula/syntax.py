"""The nodes that a formula or a filter is read into, and the error that points at one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from streamols.text import printable, width

NAME = r"[^\W\d][\w.]*"
KEYWORDS = ("and", "or", "not", "in", "True", "False")

# How tightly each operator of an expression binds. They are Python's rules, which are also R's.
PRECEDENCE = {
    "or": 1,
    "and": 2,
    "not": 3,
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">=", "in", "not in"], 4),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/", "%", "//"], 6),
    "negative": 7,
    "**": 8,
}
COMPARISON = PRECEDENCE["=="]
_SHOWN_ON_EACH_SIDE = 60


class Place(NamedTuple):
    """Some characters of a formula's or filter's text."""

    text: str
    start: int
    stop: int

    def through(self, later: Place) -> Place:
        return Place(self.text, self.start, later.stop)


class FormulaError(ValueError):
    """A mistake in a formula or a filter. Its message shows the text and points at the mistake.

    Example:
        >>> print(FormulaError("there is no function 'lg'", Place("y ~ lg(x)", 4, 6)))
        there is no function 'lg'
            y ~ lg(x)
                ^^
    """

    def __init__(self, cause: str, place: Place) -> None:
        super().__init__(cause, place)
        self.cause = cause
        self.place = place

    def __str__(self) -> str:
        text, start, stop = self.place
        text = re.sub(r"\s", " ", text)
        stop = min(stop, start + _SHOWN_ON_EACH_SIDE)
        before = printable(text[max(start - _SHOWN_ON_EACH_SIDE, 0) : start])
        mistake = printable(text[start:stop])
        after = printable(text[stop : stop + _SHOWN_ON_EACH_SIDE])
        pointer = " " * width(before) + "^" * max(width(mistake), 1)
        return f"{self.cause}\n    {before}{mistake}{after}\n    {pointer}"


@dataclass(frozen=True)
class Node:
    """Two nodes are equal if they say the same, wherever they stand. `str` writes one out."""

    place: Place = field(compare=False, repr=False)

    def children(self) -> tuple[Node, ...]:
        return ()

    @cached_property
    def height(self) -> int:
        return 1 + max((child.height for child in self.children()), default=0)

    def columns(self) -> Iterator[ColumnName]:
        """Each mention of a column in this node."""
        for child in self.children():
            yield from child.columns()

    def error(self, cause: str) -> FormulaError:
        return FormulaError(cause, self.place)


@dataclass(frozen=True)
class ColumnName(Node):
    name: str

    def columns(self) -> Iterator[ColumnName]:
        yield self

    def __str__(self) -> str:
        return quoted(self.name)


def quoted(name: str) -> str:
    """A column's name as a formula must write it."""
    if re.fullmatch(NAME, name) and name not in KEYWORDS:
        return name
    return "`" + name.replace("`", "``") + "`"


@dataclass(frozen=True)
class NumberLiteral(Node):
    value: float

    def __str__(self) -> str:
        return repr(self.value).removesuffix(".0")


@dataclass(frozen=True)
class TextLiteral(Node):
    value: str

    def __str__(self) -> str:
        return "'" + self.value.replace("\\", "\\\\").replace("'", "\\'") + "'"


@dataclass(frozen=True)
class ListLiteral(Node):
    items: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.items

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.items))}]"


@dataclass(frozen=True)
class Dot(Node):
    """The `.` of a formula, which stands for every column that has no other job."""

    def __str__(self) -> str:
        return "."


@dataclass(frozen=True)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()

    @property
    def bare_function(self) -> str:
        return self.function.removeprefix("np.").removeprefix("numpy.")

    def children(self) -> tuple[Node, ...]:
        return (*self.arguments, *(value for _, value in self.keywords))

    def __str__(self) -> str:
        parts = [*map(str, self.arguments), *(f"{name}={value}" for name, value in self.keywords)]
        return f"{self.function}({', '.join(parts)})"


@dataclass(frozen=True)
class Operation(Node):
    """An operator of `PRECEDENCE` with one operand or two, or a formula's own `:`."""

    operator: str
    operands: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.operands

    def __str__(self) -> str:
        binding = PRECEDENCE.get(self.operator, 0)
        if len(self.operands) == 1:
            sign = "-" if self.operator == "negative" else "not "
            return sign + _in_brackets_below(binding, self.operands[0])
        left, right = self.operands
        groups_from_left = self.operator != "**" and binding != COMPARISON
        left_text = _in_brackets_below(binding if groups_from_left else binding + 1, left)
        return f"{left_text} {self.operator} {_in_brackets_below(binding + 1, right)}"


def _in_brackets_below(binding: int, node: Node) -> str:
    if isinstance(node, Operation) and PRECEDENCE.get(node.operator, 0) < binding:
        return f"({node})"
    return str(node)
