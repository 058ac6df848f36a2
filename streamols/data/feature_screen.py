"""The screen for rows that are to be predicted, and so have no target."""

from collections.abc import Hashable, Sequence

from streamols.data.description import Description
from streamols.data.draft import first_schema
from streamols.data.faults import Fault
from streamols.data.roles import Roles
from streamols.data.screen import screen
from streamols.data.table import Table, TableLike


def faults_of_features(
    data: TableLike, numbers: Sequence[Hashable], weight: Hashable = None
) -> list[Fault]:
    """The rows whose values a prediction would refuse. No level is a fault, even an unseen one.

    Args:
        data: The rows.
        numbers: The features that hold numbers.
        weight: The column of weights, if there is one.

    >>> [fault.place for fault in faults_of_features({"x": [1.0, float("inf")]}, ["x"])]
    [1]
    """
    table = Table(data, "the table")
    description = Description(tuple(numbers), intercept=False, weight=weight)
    weights = None if weight is None else table.select([weight])
    roles = Roles(table.select(numbers), table.select([]), weights)
    return screen(first_schema(description, numeric=True), roles).faults
