"""How far one Kafka partition has been read."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class PartitionMark:
    """The offsets from `start` up to `stop` have been read. An old broker gives no `topic_id`."""

    key: str
    path: str
    start: int
    stop: int
    topic_id: str = ""

    def is_of_same_topic(self, other: PartitionMark) -> bool:
        return self.topic_id == other.topic_id or "" in (self.topic_id, other.topic_id)

    def overlaps(self, other: PartitionMark) -> bool:
        shares_offsets = max(self.start, other.start) < min(self.stop, other.stop)
        return shares_offsets and self.is_of_same_topic(other)

    def joined(self, other: PartitionMark) -> PartitionMark:
        """The mark of a state that holds the events of both."""
        if not self.is_of_same_topic(other):
            return other
        return replace(other, start=min(self.start, other.start), stop=max(self.stop, other.stop))
