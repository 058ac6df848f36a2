"""From the arguments that the CombineFn and the transforms share to a `Description`."""

from dataclasses import replace
from typing import TypedDict

from streamols.data.description import Description
from streamols.data.names import Names
from streamols.data.row_screen import settled_schema
from streamols.data.spans import Span, has_unit

# Inside a transform, each row gains a column of this name if it decays by its timestamp.
STAMP = "the element's timestamp"


class ModelOptions(TypedDict, total=False):
    """The options of `Accumulator`."""

    intercept: bool
    categories: Names
    sparse: bool
    weights: str
    half_life: Span | None
    robust: bool


def describe(
    target: Names | None,
    features: Names | None,
    options: ModelOptions,
    *,
    formula: str | None,
    where: str | None,
    weight: str | None,
    time: str | None,
    time_unit: str | None,
    by: Names | None = None,
) -> Description:
    if formula is None and (target is None or features is None):
        raise ValueError("name a target and its features, or write the model as formula='y ~ x'")
    description = Description.checked(features, formula=formula, where=where, **options)
    description = description.with_columns(
        description.targets if target is None else target,
        weight=weight,
        time=time,
        time_unit=time_unit,
        keys=() if by is None else by,
    )
    settled_schema(with_stamp_column(description))  # refuses a `.` or too many columns at launch
    if has_unit(options.get("half_life")):
        return description
    return description.in_any_unit()  # in Beam, a bare number beside datetimes means seconds


def with_stamp_column(description: Description) -> Description:
    """The description that a transform works with, in which whatever decays has a time column."""
    if description.half_life and description.time is None:
        return replace(description, time=STAMP)
    return description


def without_stamp_column(description: Description) -> Description:
    """The description that a result has, which names only the user's own columns."""
    if description.time == STAMP:
        return replace(description, time=None)
    return description


def needs_time_column(reason: str) -> ValueError:
    return ValueError(
        f"half_life decays by event time, and {reason}: name the column that holds it with time="
    )
