"""Moving sums and stored rows from one schema to another."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from streamols.data.schema import ProductName, Schema


def places_in(schema: Schema, other: Schema) -> tuple[np.ndarray, np.ndarray]:
    """Where a schema's inputs, and its columns of the sums, sit in a schema that contains it.

    A column that has turned out to be a category has no place among the sums, and gets -1.
    """
    renamed: dict[Hashable, Hashable] = {}
    if len(schema.targets) == 1:  # an unnamed target may have gained a name
        renamed[schema.targets[0]] = other.targets[0]
    order = {name: at for at, name in enumerate(other.inputs)}
    inputs = [order[renamed.get(name, name)] for name in schema.inputs]
    inputs += [len(order), len(order) + 1]  # the weight and the time
    columns = [0]  # the constant
    columns += [other.columns.get(renamed.get(name, name), -1) for name in schema.numbers]
    columns += [len(other.numbers) + other.levels[level] for level in schema.levels]
    return np.array(inputs), np.array(columns)


def widened(schema: Schema, matrix: np.ndarray, older: Schema) -> np.ndarray:
    """Rows of an older schema's inputs, and any columns after them, laid out for a newer one."""
    if older.inputs == schema.inputs:
        return matrix
    places, _ = places_in(older, schema)
    added = len(schema.inputs) - len(older.inputs)
    wider = np.zeros((len(matrix), matrix.shape[1] + added))
    wider[:, places] = matrix[:, : len(places)]
    wider[:, len(places) + added :] = matrix[:, len(places) :]
    return wider


def narrowed(schema: Schema, matrix: np.ndarray) -> tuple[Schema, np.ndarray]:
    """The schema of only the levels, cells and sparse features that some rows have; the rows."""
    codes = matrix[:, len(schema.numbers) : len(schema.inputs)]
    has_level = codes > 0
    old_codes = np.union1d(codes[has_level], [0])
    codes[has_level] = np.searchsorted(old_codes, codes[has_level])
    new_codes = {old: new for new, old in enumerate(old_codes.tolist())}
    levels = {level: new_codes[code] for level, code in schema.levels.items() if code in new_codes}

    description = schema.description
    may_go = set(schema.features if description.sparse and description.features is None else ())
    labels = {label for _, label in levels}
    is_kept = np.ones(matrix.shape[1], bool)
    for at, name in enumerate(schema.inputs):
        if isinstance(name, ProductName):
            is_kept[at] = labels.issuperset(name.cell)
        elif name in may_go:
            is_kept[at] = matrix[:, at].any()
    kept = {name for name, keep in zip(schema.inputs, is_kept, strict=False) if keep}
    column_types = {name: held for name, held in schema.column_types.items() if name in kept}
    return replace(schema, column_types=column_types, levels=levels), matrix[:, is_kept]
