"""How far one Kafka partition has been read."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class PartitionMark:
    """The offsets from `start` up to `stop` have been read.

    Args:
        key: The cluster's id, the topic and the partition's number.
        path: The partition's name in messages.
        start: The first offset read.
        stop: The offset after the last one read, whether or not that one held an event.
        topic_id: What tells the topic from another of the same name. An old broker gives none.
        n_trailing: How many offsets just before `stop` gave no event. The marker that ends a
            transaction takes an offset, and so does each aborted or expired event.
        leader_epoch: The leader epoch in which the last event was written, where it is known.
        checksum: That of the last event, where it is known.
        n_partitions: How many partitions the topic had when this one was first seen, or 0 if that
            is not known.

    Example:
        >>> mark = PartitionMark("cluster/trips/0", "trips [0]", start=0, stop=0)
        >>> mark = mark.after_event(offset=9, leader_epoch=2, checksum=77).passed_to(11)
        >>> mark.events_stop, mark.stop
        (10, 11)
    """

    key: str
    path: str
    start: int
    stop: int
    topic_id: str = ""
    n_trailing: int = 0
    leader_epoch: int | None = None
    checksum: int | None = None
    n_partitions: int = 0

    @property
    def events_stop(self) -> int:
        """The offset after the last event that was read."""
        return self.stop - self.n_trailing

    def after_event(self, offset: int, leader_epoch: int | None, checksum: int) -> PartitionMark:
        """The mark once every event up to this one has been read."""
        return replace(
            self, stop=offset + 1, n_trailing=0, leader_epoch=leader_epoch, checksum=checksum
        )

    def passed_to(self, offset: int) -> PartitionMark:
        """The mark once reading has come to `offset` without finding another event."""
        if offset <= self.stop:
            return self
        return replace(self, stop=offset, n_trailing=offset - self.events_stop)

    def is_of_topic(self, topic_id: str) -> bool:
        return self.topic_id == topic_id or "" in (self.topic_id, topic_id)

    def overlaps(self, other: PartitionMark) -> bool:
        shares_events = max(self.start, other.start) < min(self.events_stop, other.events_stop)
        return shares_events and self.is_of_topic(other.topic_id)

    def has_same_events(self, other: PartitionMark) -> bool:
        is_same_range = (self.start, self.events_stop) == (other.start, other.events_stop)
        return is_same_range and self.is_of_topic(other.topic_id)

    def joined(self, other: PartitionMark) -> PartitionMark:
        """The mark of a state that holds the events of both."""
        if not self.is_of_topic(other.topic_id):
            return other
        later = max(other, self, key=lambda mark: mark.events_stop)
        both = replace(later, start=min(self.start, other.start))
        return both.passed_to(max(self.stop, other.stop))
