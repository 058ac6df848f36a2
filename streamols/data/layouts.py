"""Moving sums and stored rows from one schema to another."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamols.data.schema import Schema


def places_in(schema: Schema, other: Schema) -> tuple[np.ndarray, np.ndarray]:
    """Where a schema's inputs and columns sit in one that contains them; -1 for nowhere."""
    renamed: dict[Hashable, Hashable] = {}
    if len(schema.targets) == 1:  # an unnamed target may have gained a name
        renamed[schema.targets[0]] = other.targets[0]
    order = {name: at for at, name in enumerate(other.inputs)}
    inputs = [order[renamed.get(name, name)] for name in schema.inputs]
    columns = [other.columns.get(renamed.get(name, name), -1) for name in schema.numbers]
    columns += [len(other.numbers) + other.levels[level] for level in schema.levels]
    return np.array([*inputs, len(order), len(order) + 1]), np.array([0, *columns])


def widened(schema: Schema, matrix: np.ndarray, older: Schema) -> np.ndarray:
    """Rows of an older schema's inputs, and any columns after them, laid out for a newer one."""
    if older.inputs == schema.inputs:
        return matrix
    places, added = places_in(older, schema)[0], len(schema.inputs) - len(older.inputs)
    out = np.zeros((len(matrix), matrix.shape[1] + added))
    out[:, places], out[:, len(places) + added :] = (
        matrix[:, : len(places)],
        matrix[:, len(places) :],
    )
    return out


def narrowed(schema: Schema, matrix: np.ndarray) -> tuple[Schema, np.ndarray]:
    """The schema of just the levels and sparse features that some rows have, and those rows."""
    is_used: Any = matrix.any(axis=0) | (
        not schema.description.sparse or schema.description.features is not None
    )
    is_used[len(schema.inputs) :] = True
    is_used[[schema.inputs.index(target) for target in schema.targets]] = True
    names = {name for name, used in zip(schema.inputs, is_used, strict=False) if used}
    codes = matrix[:, len(schema.numbers) : len(schema.inputs)]
    present = np.union1d(codes[codes > 0], [0])
    codes[codes > 0] = np.searchsorted(present, codes[codes > 0])
    renumbered = dict(zip(present.tolist(), range(len(present)), strict=True))
    levels = {
        level: renumbered[code] for level, code in schema.levels.items() if code in renumbered
    }
    kinds = {name: kind for name, kind in schema.column_types.items() if name in names}
    return Schema(schema.description, kinds, levels, schema.timed), matrix[:, is_used]
