"""How a model was asked to be solved and reported."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Method:
    """Choices that need no other sums, so they never stand in the way of a merge or a resume.

    A state keeps them as its defaults. The first group chooses the estimator and its errors, and
    the second what a report shows.
    """

    reference: Mapping[Hashable, object] = field(default_factory=dict)
    ridge: float = 0.0
    alpha: float | None = None
    l1_ratio: float | None = None
    standardize: bool = False
    cov: str | None = None
    cluster: str | None = None
    absorb: str | None = None
    endogenous: tuple[Any, ...] = ()
    instruments: tuple[Any, ...] = ()

    level: float = 0.95
    tests: tuple[str, ...] = ()
    anova: bool = False
    vif: bool = False
    sequential: bool = False
