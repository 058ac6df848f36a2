"""Reading linear hypotheses, as text, mappings or a matrix."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamols.errors import listing, suggestion
from streamols.estimators.design import Design

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

Hypothesis = str | Mapping[str, float] | Sequence[Any] | np.ndarray
# The multiple of each term, and the right-hand side if one was written.
Equation = tuple[Mapping[str, float], float | None]


def _tokens(text: str, terms: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Terms are matched first and longest first, so they may hold spaces, signs or commas."""
    names = "|".join(map(re.escape, sorted(terms, key=len, reverse=True)))
    term = rf"(?P<term>{names})(?![\w\[.])"
    pattern = rf"{term}|(?P<number>{_NUMBER})|(?P<mark>[-+*=,])|(?P<other>[^\s=,*+-]+)"
    for match in re.finditer(pattern, text):
        if match["other"]:
            raise ValueError(f"unknown term {match['other']!r}{suggestion(match['other'], terms)}")
        yield str(match.lastgroup), match[str(match.lastgroup)]


def _parse(text: str, terms: tuple[str, ...]) -> Iterator[Equation]:
    """Equations between commas, each a sum of `number * term` on either side of one `=`."""
    multiples: dict[str, float] = {}
    constant = 0.0
    side = 1.0  # -1 once past the '='
    scale = 1.0  # the product of the signs and numbers in the summand being read
    term = None  # that summand's term, if it has one
    expects_operand = True
    for kind, token in [*_tokens(text, terms), ("mark", ",")]:
        is_operand = kind != "mark"
        is_sign = kind == "mark" and token in "+-"
        if (is_operand != expects_operand and not is_sign) or (kind == "term" and term is not None):
            raise ValueError(
                f"cannot read {text!r} at {token!r}; write it like 'a - 2*b = 1, c = 0'"
            )
        if kind == "term":
            term = token
        elif kind == "number":
            scale *= float(token)
        elif expects_operand:
            if token == "-":
                scale = -scale
        elif token != "*":  # the summand has ended
            if term is None:
                constant -= side * scale
            else:
                multiples[term] = multiples.get(term, 0.0) + side * scale
            term = None
            scale = -1.0 if token == "-" else 1.0
            if token == "=":
                if side < 0:
                    raise ValueError(
                        f"{text!r} has two '=' in one equation; part them with a comma"
                    )
                side = -1.0
            elif token == ",":
                has_value = side < 0 or constant != 0
                yield multiples, constant if has_value else None
                multiples = {}
                constant = 0.0
                side = 1.0
        expects_operand = not is_operand


def _equations(design: Design, kept: np.ndarray, hypothesis: Any) -> Iterator[Equation]:
    feature = design.feature_called(hypothesis) if isinstance(hypothesis, str) else None
    span = design.span(feature)
    if feature is not None and design.names[span] != [feature]:
        for name, is_kept in zip(design.names[span], kept[span], strict=True):
            if is_kept:
                yield {name: 1.0}, None
    elif feature is not None:
        yield {str(feature): 1.0}, None
    elif isinstance(hypothesis, str):
        for feature, level in design.references.items():
            name = f"{feature}[{level}]"
            if name in hypothesis and name not in "".join(design.terms):
                raise ValueError(f"{name} is the reference level; write 0 in its place")
        yield from _parse(hypothesis, design.terms)
    elif isinstance(hypothesis, Mapping):
        yield hypothesis, None
    elif len(hypothesis) and isinstance(hypothesis[0], int | float | np.number):
        if len(hypothesis) != len(design.terms):
            raise ValueError(f"a contrast needs a number for each of {listing(design.terms)}")
        yield dict(zip(design.terms, hypothesis, strict=True)), None
    else:
        for part in hypothesis:
            yield from _equations(design, kept, part)


def read_hypotheses(
    design: Design, kept: np.ndarray, hypothesis: Hypothesis, value: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """A matrix over `design.names`, and the values that its rows are held to have."""
    equations = list(_equations(design, kept, hypothesis))
    places = {name: at for at, name in enumerate(design.names) if at or design.intercept}
    contrasts = np.zeros((len(equations), len(design.names)))
    if np.size(value) not in (1, len(equations)):
        raise ValueError(f"there are {len(equations)} hypotheses but {np.size(value)} values")
    values = np.array(np.broadcast_to(value, len(equations)), np.float64)
    for row, (multiples, constant) in enumerate(equations):
        if constant is not None:
            values[row] = constant
        for term, multiple in multiples.items():
            if term not in places:
                raise ValueError(f"unknown term {term!r}{suggestion(term, design.terms)}")
            if multiple and not kept[places[term]]:
                raise ValueError(f"{term!r} is aliased, so the data cannot test it")
            contrasts[row, places[term]] = multiple
    if not (np.isfinite(contrasts).all() and np.isfinite(values).all()):
        raise ValueError("a hypothesis has a number that is not finite")
    sizes = np.abs(contrasts).max(axis=0, initial=0.0)
    scaled = contrasts / np.where(sizes, sizes, 1.0)
    if not equations or np.linalg.matrix_rank(scaled) < len(equations):
        raise ValueError(
            "the hypotheses must each name a term, and none may follow from the others"
        )
    return contrasts, values
