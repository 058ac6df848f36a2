"""Cross-validation from one set of sums for each fold."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from streamols.data.names import name_list
from streamols.data.table import new_frame
from streamols.estimators.elastic_net import NetProblem
from streamols.estimators.estimate import (
    Estimate,
    check_penalty,
    least_squares,
    products,
    residual_combination,
)
from streamols.kernels.gram.tally import COUNT
from streamols.state.state import State, state_of


@dataclass(frozen=True)
class CrossValidation:
    """Out-of-fold errors. `fold_mse` has a row for each candidate and a column for each fold.

    `mse` is over all rows, so a larger fold counts for more. The `best` candidate has the least.
    """

    candidates: list[dict[str, Any]]
    folds: list[Hashable]
    fold_mse: np.ndarray
    mse: np.ndarray

    @property
    def best(self) -> dict[str, Any]:
        return self.candidates[int(np.argmin(self.mse))]

    def to_frame(self, library: str = "polars") -> Any:
        columns = {name: [each[name] for each in self.candidates] for name in self.candidates[0]}
        if "features" in columns:
            columns["features"] = [", ".join(map(str, names)) for names in columns["features"]]
        return new_frame({**columns, "mse": self.mse}, library)


def _training_states(folds: list[State], rest: State) -> Iterator[State]:
    """For each fold, `rest` plus all the other folds, by additions only."""
    if len(folds) == 1:
        yield rest
        return
    half = len(folds) // 2
    for held, added in [(folds[:half], folds[half:]), (folds[half:], folds[:half])]:
        training = rest
        for fold in added:
            training = training.merged(fold)
        yield from _training_states(held, training)


def cross_validate(
    groups: Any,
    *,
    ridge: Sequence[float] | float | None = None,
    alpha: Sequence[float] | float | None = None,
    l1_ratio: float = 1.0,
    standardize: bool = False,
    features: Iterable[Iterable[Hashable]] | None = None,
    target: Hashable = None,
) -> CrossValidation:
    """Hold out each group in turn, and score every candidate on it exactly, with no second pass.

    The candidates are each set of `features` with each `ridge` penalty, or with each elastic-net
    `alpha`. A level that only the held-out group has counts as 0.

    >>> import streamols as so
    >>> folds = so.Grouped()
    >>> folds.update_many([0, 1, 2, 0, 1, 2], [1, 2, 3, 4, 5, 6], [2, 4, 6, 8, 10, 12])
    >>> so.cross_validate(folds, ridge=[0.0, 10.0]).best
    {'ridge': 0.0}
    """
    state = state_of(groups, grouped=True)
    state.refuse_decay("cross-validation")
    if ridge is not None and alpha is not None:
        raise ValueError("pass ridge= or alpha=, not both")
    if standardize and alpha is None:
        raise ValueError("standardize goes with alpha=; for a ridge penalty add l1_ratio=0")
    name, given = (
        ("alpha", alpha) if alpha is not None else ("ridge", 0.0 if ridge is None else ridge)
    )
    penalties = [check_penalty(value, name) for value in np.atleast_1d(given).tolist()]
    sets: list[Any] = [None] if features is None else [list(name_list(names)) for names in features]
    slots = np.flatnonzero(state.sums.tally[:, COUNT]).tolist()
    if len(slots) < 2 or not penalties or not sets:
        raise ValueError("cross-validation needs a candidate, and two or more groups with rows")

    def estimates(training: State, names: Any) -> Iterable[Estimate]:
        if alpha is not None:
            design = training.design(names, target, penalised=True)
            return NetProblem(training, design, l1_ratio, standardize).estimates(penalties)
        designs = (training.design(names, target, penalised=value > 0) for value in penalties)
        return (
            least_squares(d, training.sums, value)
            for d, value in zip(designs, penalties, strict=True)
        )

    folds, k = (
        [State(state.schema, state.sums.take([slot])) for slot in slots],
        state.sums.shape.columns,
    )
    squares = np.array(
        [
            [
                products(residual_combination(each.slopes), fold.sums.gram[0], k, each.design.order)
                .rounded()
                .item()
                for names in sets
                for each in estimates(training, names)
            ]
            for fold, training in zip(
                folds, _training_states(folds, State.empty(state.schema)), strict=True
            )
        ]
    ).T.clip(0.0)
    candidates = [
        ({} if names is None else {"features": names}) | {name: value}
        for names, value in product(sets, penalties)
    ]
    keys, weights = list(groups.keys()), state.sums.diagonal[slots, 0]
    return CrossValidation(
        candidates,
        [keys[slot] for slot in slots],
        squares / weights,
        squares.sum(axis=1) / weights.sum(),
    )
