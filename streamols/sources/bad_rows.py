"""What a bad row does: it stops the pass, or it is counted and reported."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from streamols.data.faults import Fault
from streamols.errors import DataError, OptionSpelling
from streamols.sources.batch import SourceBatch
from streamols.sources.source import Notify

_MOST_REPORTS = 10  # in all, and then in each second on a live source


class BadRows:
    """Deals with the faults of each batch. Those of a live source never stop the pass.

    Args:
        skip: Whether those of other sources are skipped too.
        notify: Takes the report of a skipped row.
        spell: How a message writes an option.
    """

    def __init__(self, skip: bool, notify: Notify, spell: OptionSpelling) -> None:
        self.count = 0
        self._skip = skip
        self._notify = notify
        self._spell = spell
        self._report_times: deque[float] = deque(maxlen=_MOST_REPORTS)

    def account_for(self, batch: SourceBatch) -> None:
        """Call it once for each batch, when all of its faults are known."""
        faults = sorted(batch.faults, key=lambda fault: fault.place)
        if not batch.live:
            self._stop_unless_skippable(batch, faults)
        for fault in faults[:_MOST_REPORTS]:
            self._report(batch, fault)
        self.count += len(faults)

    def _stop_unless_skippable(self, batch: SourceBatch, faults: list[Fault]) -> None:
        for fault in faults:
            if fault.ambiguous:
                raise DataError(batch.describe(fault))
            if not self._skip:
                remedy = f"{self._spell('skip_bad', True)} skips such rows"
                raise DataError(f"{batch.describe(fault)}; {remedy}")

    def _report(self, batch: SourceBatch, fault: Fault) -> None:
        now = time.monotonic()
        times = self._report_times
        if len(times) < _MOST_REPORTS or (batch.live and now > times[0] + 1):
            times.append(now)
            self._notify(f"Skipped {batch.describe(fault)}")


def set_aside(batch: SourceBatch, faults: Sequence[Fault]) -> None:
    """Take rows out of a batch. The faults give their numbers in its frame, as the screen does."""
    batch.reject([fault._replace(place=int(batch.places[fault.place])) for fault in faults])


@contextmanager
def naming_the_source(batch: SourceBatch) -> Iterator[None]:
    """Around work on a batch, whose errors know a row only by its number in the frame."""
    try:
        yield
    except DataError as error:
        if error.row is None:
            raise DataError(f"{batch.source}: {error}") from None
        fault = Fault(int(batch.places[error.row]), error.cause, error.column)
        raise DataError(batch.describe(fault)) from None
