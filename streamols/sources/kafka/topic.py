"""A Kafka topic of JSON events, each of which is read once.

Offsets live in the state and are never committed to the broker: a commit and a checkpoint could
not be made one atomic step.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from streamols.sources.batch import SourceBatch
from streamols.sources.kafka.client import Client, Fetched, Layout, checksum, connected
from streamols.sources.kafka.client_settings import ClientSettings
from streamols.sources.kafka.partition_mark import PartitionMark
from streamols.sources.selection import WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.source import Notify
from streamols.sources.text.cells import Cells
from streamols.sources.text.json_lines import JsonLines

_ADDRESS = re.compile(r"kafka://([^/@?\s]+)/([\w.-]+)(?:\?partitions=(\d+(?:,\d+)*))?")
_REFRESH_SECONDS = 10.0
_CONFIRM_SECONDS = 1.0
_EVENTS_AT_ONCE = 10_000


class Topic:
    """Every partition, or those named, from the earliest offset that the state lacks.

    Args:
        address: `kafka://host:port/topic`, with `?partitions=0,1` for some of it.
        settings: How to read it.
        notify: Takes each notice for the user, such as one of an outage.

    Example:
        >>> Topic("kafka://localhost:9092/trips?partitions=0,1", Settings(), print).name
        'kafka://localhost:9092/trips'
    """

    live = True
    size: int | None = None
    can_be_read_again = False

    def __init__(self, address: str, settings: Settings, notify: Notify) -> None:
        if not (parts := _ADDRESS.fullmatch(address)):
            raise ValueError(  # The address is not echoed, since it may hold a password.
                "a topic is kafka://host:port/topic, with ?partitions=0,1 for some of it; "
                f"credentials go in {settings.spell('kafka_config')}"
            )
        servers, self._topic, chosen = parts.groups()
        self.name = f"kafka://{servers}/{self._topic}"
        self._settings = settings
        self._follows = settings.follow is not False
        self._client_settings = ClientSettings(
            servers, settings.kafka_config, settings.kafka, self._follows, settings.spell
        )
        self._notify = lambda notice: notify(f"{self.name}: {notice}")
        self._chosen = set(map(int, chosen.split(","))) if chosen else set()
        self._saved: dict[str, PartitionMark] = {}
        self._marks: dict[int, PartitionMark] = {}
        self._lost: set[int] = set()  # partitions whose next offset the broker no longer has
        self._goals: dict[int, int] = {}  # where each partition ends, if it is not followed
        self._told_of_waiting = False
        self._topic_id = ""
        self._confirmed_at = 0.0  # when the topic last had that id

    def resume(self, marks: Mapping[str, PartitionMark]) -> None:
        """Go on from a state's marks, by their keys."""
        self._saved = dict(marks)

    def batches(self, columns: WantedColumns) -> Iterator[SourceBatch | None]:
        """Events, marks that have moved without any, and None while there is neither."""
        parser = JsonLines(Cells(columns, self._settings), self._notify)
        with connected(self._topic, self._client_settings, self._notify) as client:
            yield from self._refresh(client)
            due = time.monotonic() + _REFRESH_SECONDS
            while not self._is_finished():
                fetched = client.poll(_EVENTS_AT_ONCE)
                if fetched.events:
                    yield from self._confirm_topic(client)
                yield from self._events(fetched, parser)
                yield from self._advances(fetched)
                if not self._follows:
                    self._set_goals(fetched, client)
                if not fetched.events:
                    yield None
                self._lost.update(fetched.lost)
                if fetched.lost or time.monotonic() > due:
                    with client.tolerating_outage():
                        yield from self._refresh(client)
                    due = time.monotonic() + _REFRESH_SECONDS
        parser.check_keys()

    def _confirm_topic(self, client: Client) -> Iterator[None]:
        """Wait until it is known that the events just fetched are of the same topic.

        If a topic is deleted and made again, the client carries on in the new one without a word.
        """
        while self._topic_id and time.monotonic() > self._confirmed_at + _CONFIRM_SECONDS:
            with client.tolerating_outage():
                self._check_identity(client.topic_id(), self._marks.values())
                return
            yield None

    def _check_identity(self, topic_id: str, marks: Iterable[PartitionMark]) -> None:
        if not all(mark.is_of_topic(topic_id) for mark in marks):
            raise ValueError(
                "the topic was deleted and made again after the state read it; start a new state"
            )
        self._topic_id = topic_id or self._topic_id
        self._confirmed_at = time.monotonic()

    def _events(self, fetched: Fetched, parser: JsonLines) -> Iterator[SourceBatch]:
        for number, messages in fetched.events.items():
            offsets = np.array([message.offset() for message in messages])
            batch = parser.parse_each([message.value() or b"" for message in messages], offsets)
            last = messages[-1]
            mark = self._marks[number]
            mark = mark.after_event(int(offsets[-1]), last.leader_epoch(), checksum(last))
            self._marks[number] = mark
            yield replace(batch, unit=f"partition {number}, offset", mark=mark)

    def _advances(self, fetched: Fetched) -> Iterator[SourceBatch]:
        """Record the offsets that held no event, so that their expiry is not taken for a loss."""
        for number, offset in [*fetched.ends.items(), *fetched.lost.items()]:
            if offset > self._marks[number].stop:
                self._marks[number] = self._marks[number].passed_to(offset)
                yield replace(SourceBatch.empty(), mark=self._marks[number])

    def _set_goals(self, fetched: Fetched, client: Client) -> None:
        """The client reports an end at an open transaction too, with committed events behind it."""
        for number in fetched.ends.keys() - self._goals.keys():
            self._goals[number] = client.high_watermark(number)
        if fetched.events or fetched.ends or self._told_of_waiting:
            return
        if held := [n for n, goal in self._goals.items() if self._marks[n].stop < goal]:
            self._notify(f"waiting for an open transaction in partition {min(held)} to end")
            self._told_of_waiting = True

    def _is_finished(self) -> bool:
        if self._lost or len(self._goals) < len(self._marks):
            return False
        return all(self._marks[number].stop >= goal for number, goal in self._goals.items())

    def _refresh(self, client: Client) -> Iterator[SourceBatch]:
        """Check that the topic is the same one, and start on the partitions not being read.

        Each one's mark is given at once, so that the state knows even of an empty partition.
        """
        layout = client.layout()
        if absent := self._chosen - layout.partitions:
            raise ValueError(f"there is no partition {min(absent)}")
        prefix = f"{layout.cluster_id}/{self._topic}/"
        known = [mark for key, mark in self._saved.items() if key.startswith(prefix)]
        known += self._marks.values()
        self._check_identity(layout.topic_id, known)
        n_earlier = max((mark.n_partitions for mark in known), default=0)

        new = (self._chosen or layout.partitions) - self._marks.keys()
        starts: dict[int, PartitionMark] = {}
        lows: dict[int, int] = {}
        for number in sorted(new | self._lost):
            low, high = client.offsets(number)
            mark = self._marks.get(number) or self._saved.get(f"{prefix}{number}")
            if mark is None:
                # A partition that was added since the state began is owed from its first offset.
                first = 0 if 0 < n_earlier <= number else low
                mark = PartitionMark(f"{prefix}{number}", f"{self.name} [{number}]", first, first)
            self._check_continuity(number, mark, low, high)
            starts[number] = _completed(mark, layout).passed_to(low)
            lows[number] = low
        _check_last_events(client, {n: m for n, m in starts.items() if m.events_stop > lows[n]})

        for number, mark in starts.items():
            if mark.events_stop >= lows[number]:
                # The epoch vouches for the log only up to the last event, so reading starts there.
                client.start(number, mark.events_stop, mark.leader_epoch)
            else:
                client.start(number, lows[number], None)
            self._marks[number] = mark
            self._lost.discard(number)
        for mark in starts.values():
            yield replace(SourceBatch.empty(), mark=mark)

    def _check_continuity(self, number: int, mark: PartitionMark, low: int, high: int) -> None:
        """Refuse a partition that, holding offsets `low` to `high`, does not go on from a mark."""
        is_lost_without_expiry = number in self._lost and mark.events_stop >= low
        if mark.events_stop > high or is_lost_without_expiry:
            raise _cut_short(number, mark)
        if mark.stop < low:
            gap = f"offsets {mark.stop} to {low - 1} of partition {number} expired unread"
            if not self._settings.allow_gaps:
                allow_gaps = self._settings.spell("allow_gaps")
                raise ValueError(f"{gap}; {allow_gaps} goes on without them")
            self._notify(gap)


def _check_last_events(client: Client, marks: dict[int, PartitionMark]) -> None:
    """Refuse a partition in which another event stands where the last one read did.

    A cluster restored whole from a backup uses its leader epochs again, so they cannot show it.
    """
    offsets = {n: mark.events_stop - 1 for n, mark in marks.items() if mark.checksum is not None}
    for number, found in client.checksums_at(offsets).items():
        if found != marks[number].checksum:
            raise _cut_short(number, marks[number])


def _cut_short(number: int, mark: PartitionMark) -> ValueError:
    return ValueError(
        f"partition {number} was cut short after it was read to offset {mark.events_stop - 1}, so "
        "some events that were counted are no longer in the topic; start a new state"
    )


def _completed(mark: PartitionMark, layout: Layout) -> PartitionMark:
    """The mark, with what it does not yet know of its topic."""
    return replace(
        mark,
        topic_id=mark.topic_id or layout.topic_id,
        n_partitions=mark.n_partitions or len(layout.partitions),
    )
