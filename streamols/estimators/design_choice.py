"""From the names that a user gives to the design of a fit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

import numpy as np

from streamols.data.names import Names, name_list
from streamols.data.schema import INTERCEPT, Schema, Target, label_of
from streamols.data.values import sorted_labels, to_label
from streamols.errors import DataError, listing, suggestion
from streamols.estimators.design import Design, Reference
from streamols.estimators.formula_design import (
    FormulaDesign,
    numeric_feature,
    refuse_instruments,
    term_called,
)
from streamols.state.state import State


def find_target(schema: Schema, target: Hashable) -> Hashable:
    """The schema's name for a target, which may also be a numeric feature."""
    labels = {known.label: known for known in schema.targets}
    if target is None:
        if len(labels) > 1:
            raise ValueError(f"there are several targets; pass target= one of {listing(labels)}")
        return schema.targets[0] if labels else Target()
    if target in labels or target in schema.columns:
        return labels.get(target, target)
    if schema.formula and (feature := numeric_feature(schema, target)):
        return feature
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


def choose_design(
    schema: Schema,
    features: Names | None = None,
    target: Hashable = None,
    *,
    is_stage: bool = False,
) -> Design:
    """The design with every level of every chosen feature.

    Only a stage of two-stage least squares, as `is_stage`, may use a formula with instruments.
    """
    if not is_stage:
        refuse_instruments(schema.description.formula)
    outcome = find_target(schema, target)
    names = None if features is None or not schema.column_types else name_list(features)
    if schema.formula is None:
        design = _design_of_features(schema, names, outcome)
    else:
        design = FormulaDesign.of(schema, names, outcome)
    terms = design.terms
    if len(set(terms)) < len(terms):
        term = Counter(terms).most_common(1)[0][0]
        raise DataError(f"two terms would both be called {term!r}; rename one column")
    return design


def own_names(schema: Schema, names: Names) -> tuple[Hashable, ...]:
    """Some features, or a formula's terms, as a design calls them."""
    if schema.formula is None:
        return name_list(names)
    return tuple(term_called(schema.formula, name).name for name in name_list(names))


def _design_of_features(
    schema: Schema, features: tuple[Hashable, ...] | None, outcome: Hashable
) -> Design:
    if features is None:
        chosen = [name for name in schema.features if name != outcome]
        ordered = sorted(chosen, key=str) if schema.description.sparse else chosen
    else:
        chosen = [_find_feature(schema, name, outcome) for name in features]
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
    return Design(schema, chosen, outcome, np.array(order), names, owners, labels)


def design_of(
    state: State,
    features: Names | None = None,
    target: Hashable = None,
    reference: Reference = None,
    *,
    penalised: bool = False,
    one_of_many: bool = False,
    is_stage: bool = False,
) -> Design:
    """The design for a state of one slot, once the state is seen to be fit to solve.

    A group, as `one_of_many`, falls back to its first level if it lacks the reference.
    """
    state.check_scale()
    state.check_clock()
    design = choose_design(state.schema, features, target, is_stage=is_stage)
    design = design.for_rows(state.sums, penalised=penalised, reference=reference)
    if reference and not one_of_many:
        for name, level in reference.items():
            feature = design.category_called(name)
            label = to_label(level, feature)
            was_passed_over = design.references.get(feature, label) != label
            if (feature, label) not in design.seen or was_passed_over:
                raise ValueError(
                    f"the level {level!r} of {feature!r} has no rows, or next to no weight"
                )
    return design
