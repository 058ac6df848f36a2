"""Whether a column of times suits a description. If it does not, no one row is to blame."""

import numpy as np

from streamols.data.description import Description
from streamols.data.spans import Unit
from streamols.data.values import latest_live_time
from streamols.errors import OptionSpelling
from streamols.sources.batch import SourceBatch
from streamols.sources.epochs import are_past_any_date
from streamols.sources.selection import ColumnContent, WantedColumns


def in_seconds(description: Description, times: np.ndarray) -> np.ndarray:
    """The times as a model counts them. With no `time_unit`, they stay as they are."""
    if description.time_unit is None:
        return times
    return times / description.ticks_per_second


def check_time_column(
    description: Description, content: ColumnContent, times: np.ndarray, spell: OptionSpelling
) -> None:
    """Refuse dates where a span has no unit, and numbers that cannot be the seconds it needs."""
    if content is ColumnContent.DATE:
        _check_dates(description, spell)
    elif Unit.SECONDS in description.time_units:
        refuse_unless_seconds(description, in_seconds(description, times), spell)


def _check_dates(description: Description, spell: OptionSpelling) -> None:
    name = description.time
    if description.time_unit:
        raise ValueError(f"{spell('time_unit')} is for numbers, but {name!r} holds dates")
    if Unit.OWN in description.time_units:
        spans = {"half_life": description.half_life, "duration": description.duration}
        options = " or ".join(spell(option) for option, length in spans.items() if length)
        raise ValueError(f"{name!r} holds dates, so {options} needs a unit, such as 7d, 12h or 30s")


def refuse_unless_seconds(
    description: Description, seconds: np.ndarray, spell: OptionSpelling
) -> None:
    if are_past_any_date(seconds):
        raise ValueError(
            f"the times in {description.time!r} are too large to be seconds since 1970; "
            f"name their unit with {spell('time_unit', 'ms')}, us or ns"
        )


class TimeUnitCheck:
    """Checks the times of each batch, before the screen judges its rows one by one.

    A live source's times must be seconds, since they are compared with the clock. Its batch may be
    a single event, so once any time has been in range, a wild one is left to the screen.

    Args:
        has_seen_times: Whether the model has rows already.
    """

    def __init__(
        self,
        description: Description,
        columns: WantedColumns,
        spell: OptionSpelling,
        *,
        has_seen_times: bool = False,
    ) -> None:
        self._description = description
        self._columns = columns
        self._spell = spell
        self._has_seen_times = has_seen_times

    def check(self, batch: SourceBatch) -> None:
        if self._description.time is None:
            return
        try:
            self._check(batch, str(self._description.time))
        except ValueError as error:
            raise ValueError(f"{batch.source}: {error}") from None

    def _check(self, batch: SourceBatch, name: str) -> None:
        description = self._description
        content = self._columns.contents[name]
        times = batch.frame[name].to_numpy()
        if content is ColumnContent.DATE or not batch.live:
            check_time_column(description, content, times, self._spell)
        elif not self._has_seen_times:
            seconds = in_seconds(description, times)
            refuse_unless_seconds(description, seconds, self._spell)
            self._has_seen_times = bool((seconds <= latest_live_time()).any())
