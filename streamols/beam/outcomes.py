"""What becomes of a row: it is used, missing or rejected, and Beam's metrics count each."""

import json
import logging
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

REJECTED, NAMESPACE = "rejected", "streamols"


@dataclass(frozen=True)
class Rejected:
    """A dead letter: a row, or a line that could not be parsed, and why it was left out.

    `key` is that of a row that came in a (key, row) pair.
    """

    row: Any
    reason: str
    key: Any = None

    def to_json(self) -> str:
        row = {str(k): v for k, v in self.row.items()} if isinstance(self.row, dict) else self.row
        key = {} if self.key is None else {"key": self.key}
        lenient = json.dumps({"reason": self.reason, "row": row} | key, default=str)
        return json.dumps(json.loads(lenient, parse_constant=str))  # JSON has no bare Infinity


class Outcomes:
    """The counters of one DoFn."""

    def __init__(self) -> None:
        self.used = Metrics.counter(NAMESPACE, "rows_used")
        self.missing = Metrics.counter(NAMESPACE, "rows_missing")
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
