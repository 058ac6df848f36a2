"""The functions that a formula may call, and the checks of their arguments."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from streamols.data.formula.syntax import (
    Call,
    FormulaError,
    ListLiteral,
    Node,
    NumberLiteral,
    Operation,
    TextLiteral,
)
from streamols.data.spans import positive_span
from streamols.errors import listing, suggestion

ELEMENTWISE = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos", "floor", "I")
CALENDAR = ("hour", "weekday", "month")
BASES = ("poly", "bs", "fourier")  # each gives several columns

_PARAMETERS = {
    **dict.fromkeys([*ELEMENTWISE, "C"], ("x",)),
    **dict.fromkeys(CALENDAR, ("t", "tz")),
    "poly": ("x", "degree", "center", "raw"),
    "bs": ("x", "knots", "degree", "lower_bound", "upper_bound", "include_intercept"),
    "fourier": ("t", "period", "terms"),
}
_LEARNT = "would be learnt from the data, so workers could disagree and states could not merge"
_SPLINE = "write bs(x, knots=[2, 5], lower_bound=0, upper_bound=10), with values that suit x"
_REFUSED = {
    **dict.fromkeys(
        ["scale", "standardize", "center"],
        f"its mean {_LEARNT}; write I((x - 50) / 10), with values that suit x",
    ),
    **dict.fromkeys(["ns", "cr", "cc", "cs", "s", "te"], f"its knots {_LEARNT}; {_SPLINE}"),
    **dict.fromkeys(["factor", "as.factor"], "write C(x) for a category"),
    "Q": "write the name in `backticks`",
    "lag": "a term may depend on its own row alone; add the lag to the data as a column",
}
# A zone's parts start with capitals. That keeps out paths, and each machine's "localtime".
_ZONE = re.compile(r"[A-Z][\w+-]*(/[A-Z][\w+-]*){0,2}", re.ASCII)
_HIGHEST_DEGREE = 20
_MOST_FOURIER_TERMS = 100
_MOST_KNOTS = 500


class Polynomial(NamedTuple):
    """The powers 1 to `degree` of x - center."""

    x: Node
    degree: int
    center: float

    @property
    def suffixes(self) -> list[str]:
        return [f"[{power}]" for power in range(1, self.degree + 1)]


class Spline(NamedTuple):
    """The B-splines on `knots`, which repeat each bound. Without `has_first`, all but the first."""

    x: Node
    degree: int
    knots: tuple[float, ...]
    has_first: bool

    @property
    def suffixes(self) -> list[str]:
        count = len(self.knots) - self.degree - 1
        return [f"[{at}]" for at in range(0 if self.has_first else 1, count)]


class Fourier(NamedTuple):
    """The sine and the cosine of x at 1 to `terms` turns in each `period`."""

    x: Node
    period: float
    terms: int
    is_in_seconds: bool

    @property
    def suffixes(self) -> list[str]:
        return [f"[{wave}{n}]" for n in range(1, self.terms + 1) for wave in ("sin", "cos")]


Basis = Polynomial | Spline | Fourier


def arguments_of(call: Call) -> dict[str, Node]:
    """A call's arguments by the names of its function's parameters."""
    function = call.bare_function
    if function not in _PARAMETERS:
        cause = f"there is no function {call.function!r}{suggestion(function, _PARAMETERS)}"
        place = call.place._replace(stop=call.place.start + len(call.function))
        raise FormulaError(_REFUSED.get(function, cause), place)
    parameters = _PARAMETERS[function]
    if function == "C" and len(call.children()) > 1:
        raise call.error("C takes one column; choose its reference level when solving")
    if function == "bs" and len(call.arguments) > 1:
        raise call.arguments[1].error(f"the knots {_LEARNT}; {_SPLINE}")
    if not 1 <= len(call.arguments) <= len(parameters):
        raise call.error(f"{function} takes {listing(parameters)}")
    found = dict(zip(parameters, call.arguments, strict=False))
    for name, value in call.keywords:
        if function == "bs" and name == "df":
            raise value.error(f"with df, the knots {_LEARNT}; {_SPLINE}")
        if name not in parameters:
            raise value.error(f"{function} has no argument {name!r}{suggestion(name, parameters)}")
        if name in found:
            raise value.error(f"{name} is given twice")
        found[name] = value
    return found


def number_in(node: Node) -> float | None:
    """The value of a number that is written out, with or without a sign."""
    if isinstance(node, NumberLiteral):
        return node.value
    if isinstance(node, Operation) and node.operator == "negative":
        value = number_in(node.operands[0])
        return None if value is None else -value
    return None


def _number(node: Node) -> float:
    value = number_in(node)
    if value is None:
        raise node.error("this must be a number that is written out")
    return value


def whole_number(node: Node, least: int, most: int) -> int:
    value = _number(node)
    if not value.is_integer() or not least <= value <= most:
        raise node.error(f"this must be a whole number from {least} to {most}")
    return int(value)


def zone_of(arguments: Mapping[str, Node]) -> str | None:
    """The checked name of a calendar function's time zone, or None for UTC."""
    node = arguments.get("tz")
    if node is None:
        return None
    if isinstance(node, TextLiteral) and _ZONE.fullmatch(node.value):
        try:
            return ZoneInfo(node.value).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            pass
    raise node.error("this is not the name of a time zone, such as 'America/New_York'")


def basis_of(call: Call) -> Basis:
    arguments = arguments_of(call)
    if call.bare_function == "poly":
        return _polynomial(call, arguments)
    if call.bare_function == "bs":
        return _spline(call, arguments)
    return _fourier(call, arguments)


def _polynomial(call: Call, arguments: Mapping[str, Node]) -> Polynomial:
    if "degree" not in arguments:
        raise call.error("poly needs a degree, as in poly(x, 3)")
    if "raw" in arguments and not _number(arguments["raw"]):
        raise arguments["raw"].error(f"orthogonal polynomials {_LEARNT}; leave out raw")
    center = _number(arguments["center"]) if "center" in arguments else 0.0
    return Polynomial(arguments["x"], whole_number(arguments["degree"], 1, _HIGHEST_DEGREE), center)


def _spline(call: Call, arguments: Mapping[str, Node]) -> Spline:
    if not arguments.keys() >= {"knots", "lower_bound", "upper_bound"}:
        raise call.error(f"knots or bounds that are left out {_LEARNT}; {_SPLINE}")
    listed = arguments["knots"]
    if not isinstance(listed, ListLiteral) or len(listed.items) > _MOST_KNOTS:
        raise listed.error(f"knots must be a list of at most {_MOST_KNOTS} numbers, such as [2, 5]")
    inner = sorted(map(_number, listed.items))
    lower = _number(arguments["lower_bound"])
    upper = _number(arguments["upper_bound"])
    if not lower < upper or not all(lower < knot < upper for knot in inner):
        raise call.error("lower_bound must be under every knot, and upper_bound over every knot")
    degree = whole_number(arguments["degree"], 0, _HIGHEST_DEGREE) if "degree" in arguments else 3
    has_first = "include_intercept" in arguments and bool(_number(arguments["include_intercept"]))
    if not (degree or inner or has_first):
        raise call.error("a spline of degree 0 needs a knot")
    knots = (*[lower] * (degree + 1), *inner, *[upper] * (degree + 1))
    return Spline(arguments["x"], degree, knots, has_first)


def _fourier(call: Call, arguments: Mapping[str, Node]) -> Fourier:
    if "period" not in arguments:
        raise call.error("fourier needs a period, as in fourier(t, period='1d', terms=3)")
    given = arguments["period"]
    span = given.value if isinstance(given, TextLiteral) else _number(given)
    try:
        period = positive_span(span, "period")
    except ValueError:
        raise given.error("a period is a positive number, or text such as '1d'") from None
    terms = whole_number(arguments["terms"], 1, _MOST_FOURIER_TERMS) if "terms" in arguments else 1
    return Fourier(arguments["t"], period, terms, isinstance(span, str))
