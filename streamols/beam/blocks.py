"""Many rows at once, on their way to the screen, and the dead letters for those that it refuses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import narwhals as nw
import numpy as np
import pyarrow as pa
from narwhals.typing import IntoDataFrame

from streamols.beam.model_arguments import STAMP, needs_time_column
from streamols.beam.outcomes import Rejected
from streamols.data.description import Description
from streamols.data.dict_rows import RawRow, table_of_dicts
from streamols.data.faults import Fault
from streamols.data.roles import Roles, key_table

ROWS_AT_ONCE = 2048


class Block(NamedTuple):
    """Rows as the screen takes them.

    Attributes:
        source: The dicts or the table that they came as.
        pair_keys: The key of each row, if they came in (key, value) pairs.
    """

    roles: Roles
    source: list[RawRow] | IntoDataFrame
    pair_keys: Sequence[object] | None = None

    @classmethod
    def of_rows(cls, description: Description, rows: list[RawRow]) -> Block:
        return cls(Roles.of_raw_rows(description, table_of_dicts(description, rows)), rows)

    @classmethod
    def of_table(cls, description: Description, table: IntoDataFrame) -> Block:
        if description.time == STAMP:
            raise needs_time_column("a block has only one timestamp")
        if isinstance(table, pa.RecordBatch):
            table = pa.table(table)
        return cls(Roles.of_raw_rows(description, table), table)

    def with_pair_keys(self, keys: Sequence[object]) -> Block:
        column = key_table(np.fromiter(keys, object, len(keys)), self.roles.length)
        return Block(self.roles._replace(keys=column), self.source, keys)

    def dead_letters(self, faults: list[Fault]) -> list[Rejected]:
        letters = []
        for fault, row in zip(faults, self._rows_at([f.place for f in faults]), strict=True):
            key = None if self.pair_keys is None else self.pair_keys[fault.place]
            letters.append(Rejected(row, str(fault.error()), key=key))
        return letters

    def _rows_at(self, places: list[int]) -> list[RawRow]:
        if not places:
            return []
        if isinstance(self.source, list):
            return [self.source[place] for place in places]
        return nw.from_native(self.source, eager_only=True)[places].rows(named=True)
