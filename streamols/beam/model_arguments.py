"""From the arguments that the CombineFn and the transforms share to a `Description`."""

from dataclasses import replace
from typing import TypedDict

from streamols.data.description import Description
from streamols.data.draft import first_schema
from streamols.data.names import Names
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
    target: Names,
    features: Names,
    options: ModelOptions,
    *,
    weight: str | None,
    time: str | None,
    time_unit: str | None,
    by: Names | None = None,
) -> Description:
    description = Description.checked(features, **options).with_columns(
        target, weight=weight, time=time, time_unit=time_unit, keys=() if by is None else by
    )
    first_schema(description)  # refuses too many columns before the job starts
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
