"""What becomes of a row: it is used, missing, filtered out or rejected. Beam counts each."""

import json
import logging
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

REJECTED = "rejected"
NAMESPACE = "streamols"


@dataclass(frozen=True)
class Rejected:
    """A dead letter: a row that was left out, and why.

    Args:
        row: The row, or the text of a line that could not be parsed.
        reason: What is wrong with it.
        key: The key of a row that came in a (key, row) pair.
        file: The file that held the row, if it was rejected while that was being read.
        line: Its line in that file, or its row in Parquet or Arrow. Both count from 1.

    Example:
        >>> Rejected("ten,3", "it is not a number", file="a.csv", line=7).to_json()
        '{"reason": "it is not a number", "row": "ten,3", "file": "a.csv", "line": 7}'
    """

    row: Any
    reason: str
    key: Any = None
    file: str | None = None
    line: int | None = None

    def to_json(self) -> str:
        """One line of JSON, without the fields that are None."""
        row = self.row
        if isinstance(row, dict):
            row = {str(name): value for name, value in row.items()}
        fields = {"reason": self.reason, "row": row}
        optional = {"key": self.key, "file": self.file, "line": self.line}
        fields |= {name: value for name, value in optional.items() if value is not None}
        lenient = json.dumps(fields, default=str)
        return json.dumps(json.loads(lenient, parse_constant=str))  # JSON has no bare Infinity.


class Outcomes:
    """The counters of one DoFn."""

    def __init__(self) -> None:
        self.used = Metrics.counter(NAMESPACE, "rows_used")
        self.missing = Metrics.counter(NAMESPACE, "rows_missing")
        self.filtered = Metrics.counter(NAMESPACE, "rows_filtered")
        self._rejected = Metrics.counter(NAMESPACE, "rows_rejected")
        self._has_warned = False

    def reject(self, letter: Rejected) -> beam.pvalue.TaggedOutput:
        self._rejected.inc()
        if not self._has_warned:  # in case nothing reads the dead letters
            logging.getLogger(__package__).warning("rejected a row: %s", letter.reason)
            self._has_warned = True
        return beam.pvalue.TaggedOutput(REJECTED, letter)


def with_rejected(results: Any, rejected: Any) -> Any:
    """The results, which chain like any PCollection, with the dead letters as an attribute."""
    results.rejected = rejected
    return results
