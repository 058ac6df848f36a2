"""Predictions for the rows of a source, which is read a table at a time."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Hashable
from contextlib import closing
from typing import Any

import numpy as np

from streamols.data.description import Description
from streamols.data.schema import label_of
from streamols.estimators.design import Design
from streamols.sources.objects.companions import Companions
from streamols.sources.objects.object_source import ObjectSource
from streamols.sources.objects.recognition import DataLike, is_streamed


def is_source(X: Any, design: Design) -> bool:
    """Whether `X` is a source, and not one table or one row.

    Where a fit has a category, text may be a level too. It is a location only if it is not a known
    level, and is a URL or leads to a file.
    """
    if not is_streamed(X):
        return False
    words = [X] if isinstance(X, str) else X
    if not design.schema.levels or not isinstance(words, list | tuple):
        return True
    if any(not isinstance(word, str) for word in words):
        return True
    levels = {level for _, level in design.schema.levels}
    return all(word not in levels and _leads_somewhere(word) for word in words)


def _leads_somewhere(name: str) -> bool:
    return "://" in name or os.path.lexists(name) or any(glob.iglob(name, recursive=True))  # noqa: PTH207


def over_source(
    figures_of: Callable[..., Any],
    data: DataLike,
    design: Design,
    key_names: tuple[Hashable, ...],
    *,
    n_figures: int = 1,
    **given: object,
) -> Any:
    """What `figures_of` gives for each table of a source, joined into an array for each figure.

    Args:
        figures_of: A fit's `predict`, `forecast` or the like.
        data: Any source.
        design: That of the fit.
        key_names: The columns that choose a row's fit or its fixed effect.
        n_figures: The number of arrays that `figures_of` gives.
        **given: Its arguments `y`, `w` and `keys`. Each may name a column.
    """
    # The reader of files imports polars, which a prediction for one row does not need.
    from streamols.sources.any_source import open_data, tables_of
    from streamols.sources.source_columns import columns_to_read, holds_labels, recall_contents

    source = open_data(data)
    header = source.header if isinstance(source, ObjectSource) else None
    companions = Companions(header, **given)
    if header is not None and not set(key_names) <= set(header):
        key_names = ()  # The fit says what a row with no key gets.

    schema = design.schema
    features = list(design.columns)
    if "y" in given and given["y"] is None:
        features += _columns_of_target(design)
    labels = tuple(name for name in features if holds_labels(schema, name))
    keys = companions.columns_for("keys", key_names)
    if header and not features and not keys:  # Some column must show how many rows there are.
        keys = (header[0],)
    wanted = Description(
        # A key comes with its type, so it serves as a number too.
        features=tuple(dict.fromkeys(n for n in features if n in labels or n not in keys)),
        categories=labels,
        sparse=schema.description.sparse,
        targets=companions.columns_for("y", ()),
        weight=companions.column_for("w"),
        keys=keys,
    )
    columns = None
    if header is None:
        columns = columns_to_read(wanted, kept=() if wanted.columns else ["*"])
        recall_contents(columns, schema, {}, has_rows=True)

    found = [np.empty((n_figures, 0))]
    with closing(tables_of(source, wanted, columns)) as parts:
        for part in parts:
            if not part.length:
                continue
            table: Any = part.table
            arguments = companions.of_rows(part.start, part.length)
            for what, names in companions.names.items():
                arguments[what] = {name: table[name] for name in names}
            with part.naming_errors():
                found.append(np.atleast_2d(figures_of(table, **arguments)))
    joined = np.concatenate(found, axis=1)
    companions.check_length(joined.shape[1])
    return joined[0] if n_figures == 1 else tuple(joined)


def _columns_of_target(design: Design) -> list[Hashable]:
    formula = design.schema.description.formula
    label = label_of(design.target)
    for target in formula.targets if formula is not None else ():
        if target.name == label:
            return list(target.columns)
    return [label]
