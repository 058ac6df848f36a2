"""Cross-validation from one set of sums for each fold."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from streamols.analyses.model_state import snapshot_of
from streamols.data.names import Names, name_list
from streamols.data.table import new_frame
from streamols.estimators.design_choice import design_of
from streamols.estimators.estimate import Estimate
from streamols.estimators.least_squares import least_squares
from streamols.estimators.net_problem import NetProblem
from streamols.inference.compatibility import check_penalty, refuse_decay
from streamols.models.grouped import Grouped
from streamols.state.state import State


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
    groups: Grouped,
    *,
    ridge: Sequence[float] | float | None = None,
    alpha: Sequence[float] | float | None = None,
    l1_ratio: float = 1.0,
    standardize: bool = False,
    features: Iterable[Names] | None = None,
    target: Hashable = None,
) -> CrossValidation:
    """Hold out each group in turn, and score every candidate on it exactly, with no second pass.

    The candidates are each set of `features` with each `ridge` penalty, or with each elastic-net
    `alpha`. A level that only the held-out group has counts as 0.

    Args:
        groups: A `Grouped` whose keys are the folds.
        ridge, alpha: The penalties to try, of one kind or the other.
        l1_ratio, standardize: As for `elastic_net`, with `alpha`.
        features: The sets of features to try; by default, only the whole set.
        target: As for `Accumulator.solve`.

    >>> import streamols as so
    >>> folds = so.Grouped()
    >>> folds.update_many([0, 1, 2, 0, 1, 2], [1, 2, 3, 4, 5, 6], [2, 4, 6, 8, 10, 12])
    >>> so.cross_validate(folds, ridge=[0.0, 10.0]).best
    {'ridge': 0.0}
    """
    groups = snapshot_of(groups)
    state = groups.state()
    refuse_decay(groups.description, "cross-validation")
    if ridge is not None and alpha is not None:
        raise ValueError("pass ridge= or alpha=, not both")
    if standardize and alpha is None:
        raise ValueError("standardize goes with alpha=; for a ridge penalty add l1_ratio=0")
    option = "ridge" if alpha is None else "alpha"
    given = ridge if alpha is None else alpha
    listed = [0.0] if given is None else np.atleast_1d(given).tolist()
    penalties = [check_penalty(value, option) for value in listed]
    feature_sets: list[list[Hashable] | None] = [None]
    if features is not None:
        feature_sets = [list(name_list(names)) for names in features]
    slots = np.flatnonzero(state.sums.counts.rows).tolist()
    if len(slots) < 2 or not penalties or not feature_sets:
        raise ValueError("cross-validation needs a candidate, and two or more groups with rows")

    def estimates(training: State) -> Iterator[Estimate]:
        for names in feature_sets:
            if alpha is None:
                for penalty in penalties:
                    design = design_of(training, names, target, penalised=penalty > 0)
                    yield least_squares(design, training, penalty)
            else:
                design = design_of(training, names, target, penalised=True)
                yield from NetProblem(training, design, l1_ratio, standardize).estimates(penalties)

    candidates: list[dict[str, Any]] = []
    for names, penalty in product(feature_sets, penalties):
        chosen = {} if names is None else {"features": names}
        candidates.append({**chosen, option: penalty})

    folds = [State(state.schema, state.sums.take([slot])) for slot in slots]
    squares = np.empty((len(candidates), len(folds)))
    for at, training in enumerate(_training_states(folds, State.empty(state.schema))):
        held_out = folds[at].sums.slot_gram()
        for candidate, estimate in enumerate(estimates(training)):
            squares[candidate, at] = estimate.regression.residual_squares(held_out).rounded()
    squares = squares.clip(0.0)
    keys = list(groups.keys())
    weights = state.sums.diagonal[slots, 0]
    return CrossValidation(
        candidates,
        folds=[keys[slot] for slot in slots],
        fold_mse=squares / weights,
        mse=squares.sum(axis=1) / weights.sum(),
    )
