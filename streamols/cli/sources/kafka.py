"""A Kafka topic of JSON events.

Offsets live in the state and are never committed to the broker: a commit and a checkpoint could
not be made one atomic step.
"""

from __future__ import annotations

import logging
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import missing_extra, suggestion
from ...reading.batch import Batch
from ...reading.cells import Cells
from ...reading.columns import Columns
from ...reading.json_lines import JsonLines
from ..terminal import tell
from .ledger import Ledger
from .partitions import PartitionMark
from .settings import Settings

with missing_extra("kafka"):
    import confluent_kafka as kafka
    from confluent_kafka.admin import AdminClient

_ADDRESS = re.compile(r"kafka://([^/@?\s]+)/([\w.-]+)(?:\?partitions=(\d+(?:,\d+)*))?")
_SECRET = re.compile(r"password|passphrase|secret|token|jaas|\.key|\.pem|oauthbearer|username")
_DEFAULTS = {"group.id": "streamols", "queued.max.messages.kbytes": "32768"}
_FIXED = {
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "enable.partition.eof": "true",
    "auto.offset.reset": "error",
}
_TIMEOUT_SECONDS, _METADATA_SECONDS, _EVENTS_AT_ONCE = 10.0, 10.0, 10_000


def client_settings(settings: Settings) -> dict[str, str]:
    lines = []
    if settings.kafka_config:
        lines = Path(settings.kafka_config).read_text("utf-8-sig").splitlines()
    found = {}
    for line in [*lines, *settings.kafka]:
        if line.strip() and not line.lstrip().startswith("#"):
            key, equals, value = (part.strip() for part in line.partition("="))
            if not equals:
                raise ValueError("each Kafka setting must be KEY=VALUE")
            if key in _FIXED:
                raise ValueError(f"{key} cannot be set: counting each event once depends on it")
            found[key] = value
    return found


class Topic:
    """Every partition, or those named, from the earliest offset that the state lacks."""

    live, size = True, None

    def __init__(self, address: str, settings: Settings) -> None:
        if not (parts := _ADDRESS.fullmatch(address)):
            raise ValueError(  # not echoed, since it may hold a password
                "a topic is kafka://host:port/topic, with ?partitions=0,1 for some of it; "
                "credentials go in --kafka-config"
            )
        servers, self._topic, chosen = parts.groups()
        self.name, self._settings = f"kafka://{servers}/{self._topic}", settings
        self._chosen = set(map(int, chosen.split(","))) if chosen else None
        self._given = client_settings(settings)
        self._client = {"bootstrap.servers": servers} | self._given
        self._saved: dict[str, PartitionMark] = {}
        self._marks: dict[int, PartitionMark] = {}
        self._trouble = ""

    def resume(self, ledger: Ledger) -> None:
        self._saved = dict(ledger.partitions)

    def _redacted(self, text: str) -> str:
        for key, value in self._given.items():
            if value and _SECRET.search(key):
                text = text.replace(value, "***")
        return text

    def _note(self, error: Any) -> None:
        """The client retries by itself, so its trouble is told once and is not an error."""
        if self._marks and not self._trouble:
            tell(f"{self.name}: {self._redacted(error.str())}; retrying")
        if error.code() != kafka.KafkaError._ALL_BROKERS_DOWN or not self._trouble:
            self._trouble = error.str()

    @contextmanager
    def _consumer(self) -> Iterator[Any]:
        silent = logging.Logger("kafka", logging.CRITICAL + 1)  # its log may quote settings
        self._hooks: dict[str, Any] = {"logger": silent, "error_cb": self._note}
        consumer = None
        try:
            consumer = kafka.Consumer(_DEFAULTS | self._client | _FIXED | self._hooks)
            yield consumer
        except kafka.KafkaException as error:
            if consumer is not None and not self._marks:
                consumer.poll(0)  # delivers the reason why it could not connect
            cause = error.args[0].str() + (f" ({self._trouble})" if self._trouble else "")
            raise ValueError(self._redacted(cause)) from None
        finally:
            if consumer is not None:
                consumer.close()

    def _topic_id(self) -> str:
        """What tells a topic from an earlier one of the same name; empty on an old broker."""
        admin = AdminClient(self._client | self._hooks)
        asked = admin.describe_topics(
            kafka.TopicCollection([self._topic]), request_timeout=_TIMEOUT_SECONDS
        )
        return str(asked[self._topic].result().topic_id).strip("A")

    def _assign(self, consumer: Any) -> None:
        """Start on the partitions that are not being read yet."""
        cluster = consumer.list_topics(timeout=_TIMEOUT_SECONDS)
        if self._topic not in cluster.topics:
            raise ValueError(f"there is no such topic{suggestion(self._topic, cluster.topics)}")
        present = set(cluster.topics[self._topic].partitions)
        if self._chosen and self._chosen - present:
            raise ValueError(f"there is no partition {min(self._chosen - present)}")
        if not (new := sorted((self._chosen or present) - self._marks.keys())):
            return
        has_controller = cluster.controller_id in cluster.brokers  # the request goes to it
        topic_id, marks = self._topic_id() if has_controller else "", {}
        for number in new:
            partition = kafka.TopicPartition(self._topic, number)
            low, high = consumer.get_watermark_offsets(partition, timeout=_TIMEOUT_SECONDS)
            key, path = f"{cluster.cluster_id}/{self._topic}/{number}", f"{self.name} [{number}]"
            mark = self._saved.get(key, PartitionMark(key, path, low, low, topic_id))
            if len({mark.topic_id, topic_id} - {""}) > 1 or mark.stop > high:
                raise ValueError("the topic was deleted or cut short after the state read it")
            if mark.stop < low:
                gap = f"offsets {mark.stop} to {low - 1} of partition {number} expired unread"
                if not self._settings.allow_gaps:
                    raise ValueError(f"{gap}; --allow-gaps goes on without them")
                tell(f"{self.name}: {gap}")
            marks[number] = replace(mark, stop=max(mark.stop, low))
        self._marks |= marks
        consumer.incremental_assign(
            [kafka.TopicPartition(self._topic, number, marks[number].stop) for number in new]
        )

    def batches(self, columns: Columns) -> Iterator[Batch | None]:
        events = JsonLines(Cells(columns, self._settings), partial(tell, about=self.name))
        with self._consumer() as consumer:
            self._assign(consumer)
            finished: set[int] = set()
            due = time.monotonic() + _METADATA_SECONDS
            while self._settings.follow is not False or len(finished) < len(self._marks):
                messages = consumer.consume(_EVENTS_AT_ONCE, 0.2)
                for number, found in self._by_partition(messages, finished).items():
                    offsets = np.array([message.offset() for message in found])
                    batch = events.parse_each([m.value() or b"" for m in found], offsets)
                    mark = replace(self._marks[number], stop=int(offsets[-1]) + 1)
                    self._marks[number], self._trouble = mark, ""
                    yield replace(batch, unit=f"partition {number}, offset", mark=mark)
                if not messages:
                    yield None
                if time.monotonic() > due and not self._trouble:
                    try:
                        self._assign(consumer)
                    except kafka.KafkaException as error:
                        self._note(error.args[0])
                    due = time.monotonic() + _METADATA_SECONDS
        events.check_keys()

    def _by_partition(self, messages: list[Any], finished: set[int]) -> dict[int, list[Any]]:
        found = defaultdict(list)
        for message in messages:
            if not (error := message.error()):
                found[message.partition()].append(message)
            elif error.code() == kafka.KafkaError._PARTITION_EOF:
                finished.add(message.partition())
            elif error.retriable():
                self._note(error)
            else:
                raise kafka.KafkaException(error)
        return found
