"""Which columns of the sums a fit uses, in what order, and under what names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from streamols.data.names import Names, name_list
from streamols.data.schema import INTERCEPT, Schema, Target, label_of
from streamols.data.values import sorted_labels, to_label
from streamols.errors import DataError, listing, suggestion
from streamols.kernels.ldl.one_solve import Factor
from streamols.kernels.limits import SMALLEST_SUM
from streamols.state.gram import Gram
from streamols.state.state import State
from streamols.state.sums import Sums

Reference = Mapping[Hashable, object] | None

_SLIGHT = 2.0**-40


@dataclass(frozen=True)
class Design:
    """The terms of one fit. `choose_design` lists every level, and `for_rows` narrows them.

    Attributes:
        order: The columns of the sums: the constant's, the terms', and the target's.
        names, owners: The name and the feature of each of those but the target. The constant is
            always there, but is a term only with an intercept.
        labels: Every level of each category.
        references: The level that each category leaves out.
        seen: The levels that have rows, which are those that a prediction may have.
        complete: The categories that no row lacks.
    """

    schema: Schema
    features: list[Hashable]
    target: Hashable
    order: np.ndarray
    names: list[str]
    owners: list[Hashable]
    labels: dict[Hashable, list[str]]
    references: dict[Hashable, str] = field(default_factory=dict)
    seen: frozenset[tuple[Hashable, str]] = frozenset()
    complete: frozenset[Hashable] = frozenset()

    @property
    def intercept(self) -> bool:
        return self.schema.description.intercept

    @property
    def shown(self) -> slice:
        """The part of `names` that are terms."""
        return slice(0 if self.intercept else 1, len(self.names))

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(self.names[self.shown])

    def span(self, feature: Hashable) -> slice:
        """Where a feature's terms sit in `names`."""
        count = self.owners.count(feature)
        start = self.owners.index(feature) if count else 0
        return slice(start, start + count)

    def factor(self, gram: Gram, ridge: float = 0.0) -> Factor:
        """The factor of the terms and the target."""
        return gram.factor(self.order, intercept=self.intercept, ridge=ridge)

    def unused_levels(
        self,
        filled: np.ndarray,
        weights: np.ndarray,
        *,
        penalised: bool,
        reference: Reference = None,
    ) -> np.ndarray:
        """For each row of counts and of weights by column, which of `names` to leave out.

        These are the levels with no rows, and each category's reference. A category that some
        sparse rows lack needs no reference: those rows are it. A level with next to no weight is
        passed over as the reference, since the other levels would then add up to the constant.
        """
        counts = filled[:, self.order[:-1]]
        weights = weights[:, self.order[:-1]]
        out = np.zeros(counts.shape, bool)
        slots = np.arange(len(counts))
        has_constant = np.full(len(counts), self.intercept)
        chosen = self._reference_places(reference)
        for feature, labels in self.labels.items():
            span = self.span(feature)
            empty = (counts[:, span] <= 0.0) | (weights[:, span] <= SMALLEST_SUM)
            out[:, span] = empty
            is_slight = empty | (weights[:, span] < _SLIGHT * weights[:, :1])
            if labels and not penalised:
                complete = self._is_complete(span, counts, weights)
                first = np.argmin(is_slight, axis=1)
                if feature in chosen:
                    first = np.where(is_slight[:, chosen[feature]], first, chosen[feature])
                out[slots, span.start + first] |= complete & has_constant
                has_constant |= complete
        return out

    def _is_complete(self, span: slice, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Whether all rows, or all but a slight weight of them, have one of a category's levels."""
        complete = counts[:, span].sum(axis=1) >= counts[:, 0] * (1 - 1e-12)
        complete |= not self.schema.description.sparse
        return complete | (weights[:, 0] - weights[:, span].sum(axis=1) < _SLIGHT * weights[:, 0])

    def _reference_places(self, reference: Reference) -> dict[Hashable, int]:
        places = {}
        for feature, level in (reference or {}).items():
            if feature not in self.labels:
                hint = suggestion(feature, self.labels)
                raise ValueError(f"reference names {feature!r}, not a category of this fit{hint}")
            label = to_label(level, feature)
            labels = self.labels[feature]
            if label not in labels:
                raise ValueError(f"{feature!r} has no level {label!r}{suggestion(label, labels)}")
            places[feature] = labels.index(label)
        return places

    def for_rows(
        self, sums: Sums, *, penalised: bool = False, reference: Reference = None
    ) -> Design:
        """The design for one slot's rows: only the levels they have, less the references."""
        if not self.labels and not reference:
            return self
        weights = sums.diagonal
        unused = self.unused_levels(sums.filled, weights, penalised=penalised, reference=reference)
        counts = sums.filled[:, self.order[:-1]]
        weights = weights[:, self.order[:-1]]
        keep = ~unused[0]
        present = (counts[0] > 0.0) & (weights[0] > SMALLEST_SUM)
        complete = [
            feature
            for feature in self.labels
            if self._is_complete(self.span(feature), counts, weights)[0]
        ]
        seen = set()
        references = {}
        for feature, labels in self.labels.items():
            for at, label in enumerate(labels, self.span(feature).start):
                if present[at]:
                    seen.add((feature, label))
                    if not keep[at]:
                        references[feature] = label
        return replace(
            self,
            order=self.order[np.append(keep, True)],
            names=[name for name, kept in zip(self.names, keep, strict=True) if kept],
            owners=[owner for owner, kept in zip(self.owners, keep, strict=True) if kept],
            references=references,
            seen=frozenset(seen),
            complete=frozenset(complete),
        )


def find_target(schema: Schema, target: Hashable) -> Hashable:
    """The schema's name for a target, which may also be a numeric feature."""
    labels = {known.label: known for known in schema.targets}
    if target is None:
        if len(labels) > 1:
            raise ValueError(f"there are several targets; pass target= one of {listing(labels)}")
        return schema.targets[0] if labels else Target()
    if target in labels or target in schema.columns:
        return labels.get(target, target)
    if target in schema.column_types:
        raise ValueError(f"{target!r} is a category, so it cannot be the target")
    if not labels:
        return Target(target)
    raise ValueError(
        f"unknown target {target!r}{suggestion(target, map(label_of, schema.numbers))}"
    )


def _find_feature(schema: Schema, name: Hashable, target: Hashable) -> Hashable:
    found = name if name in schema.column_types else Target(name)
    if found not in schema.column_types:
        raise ValueError(f"unknown feature {name!r}{suggestion(name, schema.features)}")
    if found == target:
        raise ValueError(f"{name!r} cannot be both a feature and the target")
    return found


def choose_design(schema: Schema, features: Names | None = None, target: Hashable = None) -> Design:
    """The design with every level of every chosen feature."""
    outcome = find_target(schema, target)
    if features is None or not schema.column_types:
        chosen = [name for name in schema.features if name != outcome]
        ordered = sorted(chosen, key=str) if schema.description.sparse else chosen
    else:
        chosen = [_find_feature(schema, name, outcome) for name in name_list(features)]
        ordered = chosen
    order = [0]
    names = [INTERCEPT]
    labels = {}
    owners: list[Hashable] = [None]
    for name in ordered:
        if name in schema.columns:
            order.append(schema.columns[name])
            names.append(str(label_of(name)))
            owners.append(name)
        else:
            labels[name] = sorted_labels(list(schema.level_columns[name]))
            order += [schema.level_columns[name][label] for label in labels[name]]
            names += [f"{name}[{label}]" for label in labels[name]]
            owners += [name] * len(labels[name])
    order.append(schema.columns.get(outcome, 0))  # with no rows yet, there is no target
    design = Design(schema, chosen, outcome, np.array(order), names, owners, labels)
    terms = design.terms
    if len(set(terms)) < len(terms):
        term = Counter(terms).most_common(1)[0][0]
        raise DataError(f"two terms would both be called {term!r}; rename one column")
    return design


def design_of(
    state: State,
    features: Names | None = None,
    target: Hashable = None,
    reference: Reference = None,
    *,
    penalised: bool = False,
    one_of_many: bool = False,
) -> Design:
    """The design for a state of one slot, once the state is seen to be fit to solve.

    A group, as `one_of_many`, falls back to its first level if it lacks the reference.
    """
    state.check_scale()
    state.check_clock()
    design = choose_design(state.schema, features, target)
    design = design.for_rows(state.sums, penalised=penalised, reference=reference)
    if reference and not one_of_many:
        for feature, level in reference.items():
            label = to_label(level, feature)
            was_passed_over = design.references.get(feature, label) != label
            if (feature, label) not in design.seen or was_passed_over:
                raise ValueError(
                    f"the level {level!r} of {feature!r} has no rows, or next to no weight"
                )
    return design
