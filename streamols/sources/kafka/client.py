"""The connection to a Kafka cluster: what it knows of one topic, and which of its errors heal."""

from __future__ import annotations

import logging
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from streamols.errors import missing_extra, suggestion
from streamols.sources.kafka.client_settings import ClientSettings

with missing_extra("kafka"):
    from confluent_kafka import (
        Consumer,
        KafkaError,
        KafkaException,
        Message,
        TopicCollection,
        TopicPartition,
    )
    from confluent_kafka.admin import AdminClient

_TIMEOUT_SECONDS = 10.0
_POLL_SECONDS = 0.2

# librdkafka sets `retriable()` only for a transactional producer, so errors are known by code.
# After these it fetches the same offset again. An error that is not listed ends the run, because
# after some, such as a batch that cannot be decompressed, it would go on without the events.
_HEALING = {
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._RESOLVE,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError.BROKER_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.KAFKA_STORAGE_ERROR,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NETWORK_EXCEPTION,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.REPLICA_NOT_AVAILABLE,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.UNKNOWN_LEADER_EPOCH,
}
# The client looks for its group's coordinator, which reading from given offsets never needs.
_ABOUT_THE_GROUP = {
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.NOT_COORDINATOR,
}
_NO_EVENT_THERE = {KafkaError._AUTO_OFFSET_RESET, KafkaError._PARTITION_EOF}
_NO_SUCH_TOPIC = {
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError.UNKNOWN_TOPIC_ID,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
}


class Layout(NamedTuple):
    """A topic as it is now. An old broker gives no `topic_id`."""

    cluster_id: str
    topic_id: str
    partitions: set[int]


@dataclass
class Fetched:
    """What one poll gave, by partition.

    `ends` holds the offset at which a partition had no more to give. `lost` holds the offset that
    the broker no longer has, where that is known; nothing more comes until `start` is called.
    """

    events: dict[int, list[Message]] = field(default_factory=lambda: defaultdict(list))
    ends: dict[int, int] = field(default_factory=dict)
    lost: dict[int, int] = field(default_factory=dict)


def checksum(event: Message) -> int:
    """What tells an event from another that was later written at the same offset."""
    return zlib.crc32(event.value() or b"", zlib.crc32(str(event.timestamp()[1]).encode()))


def _is_refused_login(error: KafkaError) -> bool:
    """A connection that drops during a login has the same code, but its cause is a "Local" one."""
    text = error.str()
    is_about_login = error.code() == KafkaError._AUTHENTICATION and "authentication error" in text
    return is_about_login and "Local: " not in text


class Client:
    """Reads one topic from given offsets. Make one with `connected`."""

    def __init__(self, topic: str, settings: ClientSettings, notify: Callable[[str], None]) -> None:
        self._topic = topic
        self._settings = settings
        self._notify = notify
        self._started: set[int] = set()
        self._trouble = ""  # why the cluster is out of reach, while it is
        self._failure: KafkaError | None = None
        silent = logging.Logger("kafka", logging.CRITICAL + 1)  # Its log may quote settings.
        self._hooks: dict[str, Any] = {"logger": silent, "error_cb": self._on_connection_error}
        self._consumer = Consumer(settings.for_consumer | self._hooks)

    def close(self) -> None:
        self._consumer.close()
        self.__dict__.pop("_admin", None)  # It has no `close`, and disconnects once dropped.

    @cached_property
    def _admin(self) -> AdminClient:
        return AdminClient(self._settings.for_admin | self._hooks)

    def layout(self) -> Layout:
        """Ask the cluster about the topic."""
        cluster = self._consumer.list_topics(self._topic, timeout=_TIMEOUT_SECONDS)
        topic = cluster.topics[self._topic]
        if topic.error is not None:
            raise KafkaException(topic.error)
        topic_id = ""
        if cluster.controller_id in cluster.brokers:  # The request for the id goes to it.
            topic_id = self.topic_id()
        self._trouble = ""
        return Layout(str(cluster.cluster_id), topic_id, set(topic.partitions))

    def topic_id(self) -> str:
        """Ask the cluster what tells this topic from any other of the same name."""
        self._admin.poll(0)  # Its log and its errors pile up unless they are collected.
        topics = TopicCollection([self._topic])
        asked = self._admin.describe_topics(topics, request_timeout=_TIMEOUT_SECONDS)
        return str(asked[self._topic].result().topic_id).strip("A")  # An id of zeros is none.

    def offsets(self, number: int) -> tuple[int, int]:
        """A partition's earliest offset, and the one up to which every transaction has ended."""
        partition = TopicPartition(self._topic, number)
        offsets = self._consumer.get_watermark_offsets(partition, timeout=_TIMEOUT_SECONDS)
        if offsets is None:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        return offsets

    def high_watermark(self, number: int) -> int:
        """A partition's end at the last fetch, open transactions included."""
        partition = TopicPartition(self._topic, number)
        return self._consumer.get_watermark_offsets(partition, cached=True)[1]

    def checksums_at(self, offsets: dict[int, int]) -> dict[int, int]:
        """The checksum of the event at an offset of each partition, where there is still one."""
        if not offsets:
            return {}
        found = {}
        waiting = dict(offsets)
        # A consumer of its own leaves the position of the main one alone.
        with closing(Consumer(self._settings.for_consumer | self._hooks)) as consumer:
            consumer.assign([TopicPartition(self._topic, *place) for place in offsets.items()])
            while waiting:
                message: Any = consumer.poll(_TIMEOUT_SECONDS)
                if message is None:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                error = message.error()
                if error is not None and error.code() in _HEALING | _ABOUT_THE_GROUP:
                    continue
                if error is not None and error.code() not in _NO_EVENT_THERE:
                    raise KafkaException(error)
                number = message.partition()
                if waiting.pop(number, None) == message.offset() and error is None:
                    found[number] = checksum(message)
                consumer.pause([TopicPartition(self._topic, number)])
        return found

    def start(self, number: int, offset: int, leader_epoch: int | None) -> None:
        """Read a partition from an offset.

        With the `leader_epoch` of the event before it, the broker is first asked whether that
        epoch still reaches so far (KIP-320). If it does not, a poll gives the partition as lost.
        """
        partition = TopicPartition(self._topic, number, offset)
        if number in self._started:
            self._consumer.incremental_unassign([partition])
        self._consumer.incremental_assign([partition])
        self._started.add(number)
        if leader_epoch is not None:  # librdkafka checks the epoch of a seek, not of an assignment.
            self._consumer.seek(
                TopicPartition(self._topic, number, offset, leader_epoch=leader_epoch)
            )

    def poll(self, most_events: int) -> Fetched:
        """What has come so far. The events before a failure are given, and the next poll raises."""
        if self._failure is not None:
            raise KafkaException(self._failure)
        fetched = Fetched()
        message: Any  # Its partition and offset are optional only for a producer.
        for message in self._consumer.consume(most_events, _POLL_SECONDS):
            error = message.error()
            if error is None:
                fetched.events[message.partition()].append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                fetched.ends[message.partition()] = message.offset()
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                fetched.lost[message.partition()] = message.offset() or 0
            elif error.code() in _HEALING:
                self._note(error)
            elif error.code() not in _ABOUT_THE_GROUP:
                self._failure = error
                break
        if fetched.events:
            self._trouble = ""
        return fetched

    @contextmanager
    def tolerating_outage(self) -> Iterator[None]:
        """Give up on some requests, with a notice, if they fail for a reason that can heal."""
        try:
            yield
        except KafkaException as exception:
            if exception.args[0].code() not in _HEALING or self._failure is not None:
                raise
            self._note(exception.args[0])

    def _on_connection_error(self, error: KafkaError) -> None:
        if error.fatal() or _is_refused_login(error):
            self._failure = error
        elif error.code() not in _ABOUT_THE_GROUP:
            self._note(error)

    def _note(self, error: KafkaError) -> None:
        """The client retries by itself, so its trouble is told once and is not an error."""
        if self._started and not self._trouble and self._failure is None:
            self._notify(f"{self._settings.redacted(error.str())}; retrying")
        if error.code() != KafkaError._ALL_BROKERS_DOWN or not self._trouble:
            self._trouble = error.str()

    def explain(self, error: KafkaError) -> str:
        """The cause of an error that ends the run, and its remedy where there is one."""
        if not self._started:
            self._consumer.poll(0)  # This delivers the reason why it could not connect.
        error = self._failure or error
        if _is_refused_login(error):
            option = self._settings.spell("kafka_config")
            return f"the broker refused the login ({error.str()}); check {option}"
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return "the broker denies access to the topic; this user needs an ACL to read it"
        if error.code() in _NO_SUCH_TOPIC and self._started:
            return "the topic was deleted while it was being read"
        if error.code() in _NO_SUCH_TOPIC:
            topics = self._consumer.list_topics(timeout=_TIMEOUT_SECONDS).topics
            return f"there is no such topic{suggestion(self._topic, topics)}"
        if self._trouble:
            return f"{error.str()} ({self._trouble})"
        return error.str()


@contextmanager
def connected(
    topic: str, settings: ClientSettings, notify: Callable[[str], None]
) -> Iterator[Client]:
    """A client whose errors leave the block as `ValueError`, with no secret in them."""
    try:
        with closing(Client(topic, settings, notify)) as client:
            try:
                yield client
            except KafkaException as exception:
                raise ValueError(settings.redacted(client.explain(exception.args[0]))) from None
    except KafkaException as exception:  # such as a setting that librdkafka does not know
        raise ValueError(settings.redacted(exception.args[0].str())) from None
