"""Between a description and the sources: which columns to read, and handing them to a model."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from streamols.data.description import Description
from streamols.data.formula.factors import Need
from streamols.data.keys import plain_key
from streamols.data.schema import Schema
from streamols.data.screen import Screened
from streamols.sources.formula_columns import FormulaColumns
from streamols.sources.selection import ColumnContent, WantedColumns, folded, level_key
from streamols.sources.text.labels import as_keys

NamedColumns = dict[str, np.ndarray | pl.Series]

_FEW_ROWS = 50_000  # below this, importing narwhals takes longer than numbering labels in Python


def as_text(names: Iterable[Hashable] | None) -> list[str]:
    """Names as a source has them. None stands for a role that no column has."""
    return [str(name) for name in names or () if name is not None]


def check_roles(description: Description) -> None:
    """Refuse a column with two jobs that exclude each other."""
    features = {folded(name) for name in as_text(description.features)}
    for target in as_text(description.targets):
        if description.formula is None and folded(target) in features:
            raise ValueError(f"{target!r} cannot be both a feature and the target")
    for key in description.keys:
        if key in (*description.targets, description.weight, description.time):
            raise ValueError(f"{key!r} cannot be both a key and a number")


def columns_to_read(description: Description, kept: Sequence[str] = ()) -> WantedColumns:
    """The description's columns, and those `kept` for the output. Any may still be a pattern."""
    keys = as_text(description.keys)
    features = as_text(description.features)
    roles = dict.fromkeys(keys, ColumnContent.LABEL)
    targets = description.targets if description.formula is None else ()
    roles |= dict.fromkeys(as_text([*targets, description.time]), ColumnContent.MEASURE)
    weight = None
    if description.weight is not None:
        weight = str(description.weight)
        roles[weight] = ColumnContent.NUMBER
    categories = as_text(description.categories) + [key for key in keys if key in features]
    if description.formula is None and description.where is None:
        return WantedColumns(features, roles, categories, kept, weight)
    return FormulaColumns(description, features, roles, categories, kept, weight)


def with_patterns_settled(description: Description, columns: WantedColumns) -> Description:
    """The description with the features and categories that the first source gave its patterns."""
    if description.formula is not None:
        assert isinstance(columns, FormulaColumns)
        return columns.description
    return replace(
        description, features=tuple(columns.features), categories=tuple(columns.categories)
    )


def recall_contents(
    columns: WantedColumns, schema: Schema, known: Mapping[str, ColumnContent], *, has_rows: bool
) -> None:
    """Tell the readers what a model's earlier rows showed. Its ledger has the `known` contents."""
    used = [name for name, held in columns.contents.items() if held is not ColumnContent.KEPT]
    for name in [*used, *columns.features]:
        if name in known:
            columns.contents[name] = known[name]
        holds_numbers = has_rows and name not in schema.level_columns
        if holds_numbers and columns.contents.get(name) is ColumnContent.OPEN:
            # Python filled it, so the ledger does not know it. A word must not make it text.
            columns.contents[name] = ColumnContent.MEASURE
    for owner, level in schema.levels:
        if isinstance(level, str):  # and not the cell of an interaction
            columns.spellings.setdefault(str(owner), {})[level_key(level)] = level


def holds_labels(schema: Schema, column: Hashable) -> bool:
    """Whether a model reads a raw column as labels, and not as numbers or dates."""
    formula = schema.description.formula
    if formula is None:
        return column in schema.level_columns
    needs = {need for name, need in formula.column_uses() if name == column}
    if Need.NUMBER in needs:
        return False
    return needs == {Need.LABEL} or column in schema.level_columns


def value_columns(frame: pl.DataFrame, names: Iterable[str]) -> NamedColumns:
    """Numbers and levels, each in the form that a model reads fastest."""
    columns: NamedColumns = {}
    for name in names:
        column = frame[name]
        if column.dtype == pl.Enum or (column.dtype == pl.String and len(frame) >= _FEW_ROWS):
            columns[name] = column
        else:
            columns[name] = column.to_numpy()
    return columns


def key_columns(frame: pl.DataFrame, names: Iterable[str]) -> NamedColumns:
    return {name: as_keys(frame[name]) for name in names}


def feature_columns(frame: pl.DataFrame, columns: WantedColumns) -> NamedColumns:
    """The features. One that is a category by its type in the source stays one by its type."""
    features = value_columns(frame, columns.features)
    for name in columns.features:
        is_typed = columns.contents[name] is ColumnContent.LABEL and name not in columns.categories
        if is_typed and frame[name].dtype != pl.Enum:
            features[name] = frame[name].cast(pl.Categorical)
    return features


def raw_rows(frame: pl.DataFrame, description: Description, columns: WantedColumns) -> NamedColumns:
    """A batch's rows as the screen takes them. A key that is also a feature stays text."""
    table = feature_columns(frame, columns)
    if description.where is not None:  # which may compare the codes of a category as numbers
        needs = description.column_needs
        codes = [name for name in columns.categories if needs.get(name) is Need.NUMBER]
        table |= key_columns(frame, codes)
    table |= key_columns(frame, [key for key in as_text(description.keys) if key not in table])
    used = [name for name, content in columns.contents.items() if content is not ColumnContent.KEPT]
    return table | value_columns(frame, [name for name in used if name not in table])


def with_typed_keys(screened: Screened) -> Screened:
    """Gives the keys that `raw_rows` left as text their types, so that "7" is 7."""
    description = screened.schema.description
    if screened.keys is None or set(description.keys).isdisjoint(description.features or ()):
        return screened
    keys = screened.keys.values
    if len(description.keys) == 1:
        typed = _typed(keys)
    else:
        typed = list(zip(*map(_typed, zip(*keys, strict=True)), strict=True))
    return screened._replace(keys=screened.keys.spelt_as(typed))


def _typed(parts: Iterable[Hashable]) -> list[Hashable]:
    return list(map(plain_key, as_keys(pl.Series(list(map(str, parts)), dtype=pl.String))))


def with_input_columns(
    results: Mapping[str, np.ndarray | pl.Series],
    rows: pl.DataFrame,
    names: Sequence[str],
    columns: WantedColumns,
) -> pl.DataFrame:
    """Some of the columns that were read, with dates as dates again, and then the results."""
    inputs = {}
    for name in names:
        column = rows[name]
        if column.dtype == pl.Enum:  # Another file may have other levels.
            column = column.cast(pl.String)
        if columns.contents[name] is ColumnContent.DATE:
            column = (column * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
        inputs[f"input_{name}" if name in results else name] = column
    return pl.DataFrame({**inputs, **results})


def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The rows of several frames, which may differ in their columns and types."""
    return pl.concat([frame for frame in frames if frame.width], how="diagonal_relaxed")
