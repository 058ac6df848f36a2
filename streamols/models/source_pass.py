"""What `update_many` reads when it is given a source, and not one table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace

from streamols.data.description import Description
from streamols.data.schema import Schema
from streamols.sources.any_source import open_data, tables_of
from streamols.sources.locate import resume
from streamols.sources.objects.companions import Companions
from streamols.sources.objects.object_source import ObjectSource
from streamols.sources.objects.recognition import DataLike
from streamols.sources.source_columns import columns_to_read, recall_contents
from streamols.state.ledger import Ledger


def pass_over(
    data: DataLike,
    given: Mapping[str, object],
    learn: Callable[..., None],
    schema: Schema,
    ledger: Ledger,
    *,
    has_rows: bool,
) -> Ledger:
    """Call `learn` with each table that a model has yet to see, and return its new ledger.

    Args:
        data: Any source. Files are read from where the ledger has left them.
        given: The arguments `y`, `w`, `t` and `keys`, to pass to `learn` with each table.
        learn: The `update_many` of a copy of the model.
        schema, ledger, has_rows: Those of the model before the pass.
    """
    source = open_data(data)
    companions = Companions(source.header if isinstance(source, ObjectSource) else None, **given)
    wanted = _with_named_columns(schema.description, companions)
    columns = None
    if not isinstance(source, ObjectSource):
        if wanted.features is None:
            wanted = replace(wanted, features=tuple(schema.features) or ("*",))
        columns = columns_to_read(wanted)
        recall_contents(columns, schema, ledger.contents, has_rows=has_rows)
        ledger = replace(ledger, files=resume(source, ledger.files, ledger.partitions))

    n_rows = 0
    with closing(tables_of(source, wanted, columns)) as parts:
        for part in parts:
            if part.length:
                with part.naming_errors():
                    learn(part.table, **companions.of_rows(part.start, part.length))
            if part.batch is not None and columns is not None:
                ledger = ledger.with_batch(part.batch, columns.contents)
            n_rows += part.length
    companions.check_length(n_rows)
    return ledger


def _with_named_columns(description: Description, companions: Companions) -> Description:
    """The model's description, with the columns that this one call names."""
    return replace(
        description,
        targets=companions.columns_for("y", description.targets),
        weight=companions.column_for("w", description.weight),
        time=companions.column_for("t", description.time),
        keys=companions.columns_for("keys", description.keys),
    )
