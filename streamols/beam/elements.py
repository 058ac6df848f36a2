"""Telling apart the elements that a PCollection may hold: rows, tables and timestamps."""

from collections.abc import Mapping

from apache_beam.utils.timestamp import Timestamp

from streamols.data.column import library_of
from streamols.data.dict_rows import RawRow
from streamols.data.values import ForeignTime
from streamols.errors import DataError

ForeignTime.register(Timestamp)


def as_row(element: object) -> RawRow | None:
    """A mapping, `beam.Row` or NamedTuple as a dict; None for anything else."""
    if type(element) is dict:
        return element
    if isinstance(element, Mapping):
        return dict(element)
    as_dict = getattr(type(element), "_asdict", None)
    return None if as_dict is None else as_dict(element)


def is_table(element: object) -> bool:
    has_columns = hasattr(type(element), "columns")
    return has_columns and library_of(element) in ("pandas", "polars", "pyarrow")


def not_a_row(element: object) -> DataError:
    return DataError(f"a {type(element).__name__} is not a row: pass a dict, Row or NamedTuple")


def is_stamped(timestamp: Timestamp) -> bool:
    """Whether a timestamp is real. Files and `Create` give Beam's least, a combine its greatest."""
    return abs(timestamp.micros) < 9e18
