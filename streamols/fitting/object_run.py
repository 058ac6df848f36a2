"""One pass that feeds a Python object's tables to a new model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from streamols.data.description import Description
from streamols.errors import DataError
from streamols.fitting.fit_run import new_model
from streamols.fitting.usable_rows import causes_of_no_use, no_row_is_usable
from streamols.models.accumulator import Accumulator
from streamols.models.grouped import Grouped
from streamols.sources.any_source import tables_of
from streamols.sources.objects.object_source import ObjectSource
from streamols.sources.settings import Settings


def model_of_object(
    description: Description,
    source: ObjectSource,
    settings: Settings,
    on_progress: Callable[[int, int], None],
) -> Accumulator | Grouped:
    """The model of all the rows. `on_progress` is given each table's rows, also as its size."""
    description = description.with_header(source.header)
    model = new_model(description)
    n_rows = 0
    first_fault = ""
    for part in tables_of(source, description):
        with part.naming_errors():
            if settings.skip_bad:
                screened = model.screen(part.table)
                n_bad = model.ledger.n_bad + len(screened.faults)
                model.add(screened, replace(model.ledger, n_bad=n_bad))
                if screened.faults and not first_fault:
                    first_fault = str(screened.faults[0].error())
            else:
                model.update_many(part.table)
        n_rows += part.length
        on_progress(part.length, part.length)
    if not model.nobs:
        n_bad = model.ledger.n_bad
        causes = causes_of_no_use(model, {}, n_rows - n_bad, n_bad, first_fault)
        raise DataError(no_row_is_usable(causes, has_state=False))
    return model
