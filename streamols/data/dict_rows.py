"""Raw rows that come as dicts, turned into a table for the screen.

Nothing is judged here. A kernel copies the plain numbers, and a column that holds anything else is
passed on as it is, so the screen sees the values that the rows had.
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from streamols.data.description import Description
from streamols.data.formula.factors import Need
from streamols.kernels.pyobjects.fields import EventField, FieldReader

# A row's cells by the name of their column.
RawRow = dict[Any, Any]


def absent_cells(description: Description) -> dict[Hashable, float]:
    """What a row is taken to hold in each column that it may lack without counting as missing."""
    if not description.sparse:
        return {}
    required = {
        *description.categories,
        *description.targets,
        *description.keys,
        description.weight,
        description.time,
    }
    return {name: 0.0 for name in description.features or () if name not in required}


def cells_of(row: RawRow, columns: Iterable[Hashable]) -> RawRow:
    """The row with only some of its columns. One that it lacks stays absent."""
    return {name: row[name] for name in columns if name in row}


def table_of_dicts(
    description: Description, rows: Iterable[Mapping[Any, Any]]
) -> dict[Hashable, np.ndarray]:
    """An array for each of `description.columns`.

    >>> description = Description.checked(["x"]).with_columns("y")
    >>> table_of_dicts(description, [{"x": 1, "y": "two", "note": "unused"}, {"y": 4}])
    {'x': array([ 1., nan]), 'y': array(['two', 4], dtype=object)}
    """
    dicts = [row if type(row) is dict else dict(row) for row in rows]  # the kernel reads no other
    absent = absent_cells(description)
    # Levels and keys are never read as floats, which would round long integers.
    kept_as_given = {name for name, need in description.column_needs.items() if need is Need.LABEL}
    kept_as_given |= {*description.keys, *description.categories}
    if description.formula:
        kept_as_given |= set(description.formula.label_columns)
    numeric = [name for name in description.columns if name not in kept_as_given]

    def note_other_value(name: Hashable, value: object) -> float:
        if value is not None:
            kept_as_given.add(name)
        return math.nan

    fields = FieldReader(
        EventField(name, note_other_value, absent.get(name, math.nan)) for name in numeric
    )
    table = dict(zip(numeric, fields.read(dicts).T, strict=True))
    for name in kept_as_given:
        default = absent.get(name)
        table[name] = np.fromiter([row.get(name, default) for row in dicts], object, len(dicts))
    return {name: table[name] for name in description.columns}
