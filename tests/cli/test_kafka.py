"""Kafka, on the client's mock cluster and, marked `services`, on a real broker."""

import ctypes
import json
import os
import random
import signal
import socket
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition, cimpl
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewPartitions,
    NewTopic,
    OffsetSpec,
    ResourcePatternType,
    ResourceType,
)

from streamols.sources.kafka import client
from streamols.sources.kafka.partition_mark import PartitionMark

MODEL = "-y y -x x,z,g"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def done(futures):
    return [future.result() for future in futures.values()]


class Topic:
    """A new topic of four partitions, on these servers or on a mock cluster of its own."""

    def __init__(self, servers=None, mock=False):
        self.name = f"t{uuid.uuid4().hex}"
        if not servers:
            self._cluster = Producer({"test.mock.num.brokers": 1, "log_level": 0})
            (broker,) = self._cluster.list_topics(self.name, timeout=10).brokers.values()
            servers = f"{broker.host}:{broker.port}"
        elif not mock:
            self.admin = AdminClient({"bootstrap.servers": servers, "log_level": 0})
            self.create()
        self._client = {"bootstrap.servers": servers, "enable.idempotence": True, "log_level": 0}
        self.address = f"kafka://{servers}/{self.name}"

    def create(self):
        done(self.admin.create_topics([NewTopic(self.name, 4)]))
        wait_until(self.is_served)

    def is_served(self, partition=3):
        try:
            self.admin.list_topics(self.name, timeout=5)  # Or it goes by the leaders that it knew.
            return self.end(partition) >= 0
        except KafkaException:
            return False

    def end(self, partition):
        asked = {TopicPartition(self.name, partition): OffsetSpec.latest()}
        return done(self.admin.list_offsets(asked, request_timeout=5))[0].offset

    def send(self, events, partitions=4, first=0):
        producer = Producer(self._client)
        for at, event in enumerate(events):
            producer.produce(self.name, event, partition=first + at % partitions)
        assert producer.flush(30) == 0

    def begin(self, events):
        """The producer of an open transaction, which has put these events in partition 0."""
        producer = Producer(self._client | {"transactional.id": uuid.uuid4().hex})
        producer.init_transactions(60)
        producer.begin_transaction()
        for event in events:
            producer.produce(self.name, event, partition=0)
        assert producer.flush(30) == 0
        return producer

    def transact(self, events, commit):
        end = self.end(0) + len(events) + 1  # The marker takes an offset, and is written later.
        producer = self.begin(events)
        if commit:
            producer.commit_transaction(30)
        else:
            producer.abort_transaction(30)
        wait_until(lambda: self.end(0) == end)

    def expire(self, partition, before):
        """Move the start of the log, as retention does."""
        done(self.admin.delete_records([TopicPartition(self.name, partition, before)]))

    def deny(self, kind, name, operation):
        """Deny one operation to everyone. Others stay allowed, unless it is ALL."""
        resource = (kind, name, ResourcePatternType.LITERAL, "User:*", "*")
        rules = [
            AclBinding(*resource, operation, AclPermissionType.DENY),
            AclBinding(*resource, AclOperation.ALL, AclPermissionType.ALLOW),
        ]
        done(self.admin.create_acls(rules))
        time.sleep(0.5)  # The broker learns of them from the controller.


@contextmanager
def paused(process):
    process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(1)  # A fetch that was waiting at the broker has had its answer by then.
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def following(cli, topic, rows, flags=""):
    """A run that has counted these rows of partition 0, and waits for more."""
    topic.send(events(rows), partitions=1)
    child = cli.start(f"fit {topic.address} {MODEL} --state s --checkpoint 0 --json {flags}")
    cli.wait_for("s", len(rows))
    return child


def ending(child):
    """The fit and the notices of a run that is told to stop."""
    child.send_signal(signal.SIGTERM)
    out, err = child.communicate(timeout=60)
    assert child.returncode == 0, err
    return json.loads(out), err.decode()


def failure(child):
    err = child.communicate(timeout=60)[1].decode()
    assert child.returncode == 1 and "Traceback" not in err
    return err


def events(rows):
    return rows.write_ndjson().splitlines()


@pytest.fixture
def real_topic():
    if "STREAMOLS_KAFKA" not in os.environ:
        pytest.skip("STREAMOLS_KAFKA is not set; see tests/services/run.py")
    return Topic(os.environ["STREAMOLS_KAFKA"])


@pytest.fixture(params=["mock", pytest.param("real", marks=pytest.mark.services)])
def topic(request):
    return Topic() if request.param == "mock" else request.getfixturevalue("real_topic")


def test_killed_at_random_moments(cli, topic, sample, agrees):
    rows, rng, behind = sample(10_000), random.Random(2), []
    command = f"fit {topic.address} {MODEL} --state s --checkpoint 0 --json"
    for sent in (3000, 6000, 9000):  # so that each run has work, however far the last one got
        topic.send(events(rows[sent - 3000 : sent]))
        goal = cli.saved_rows("s") + rng.randint(1, 1000)
        child = cli.start(command, small=True)
        cli.wait_for("s", goal)
        time.sleep(rng.random() * 0.02)
        child.kill()
        child.wait()
        behind.append(sent - cli.saved_rows("s"))
    assert max(behind) > 0
    child = cli.start(command)
    cli.wait_for("s", 9000)
    topic.send(events(rows[9000:]))
    cli.wait_for("s", len(rows))
    child.send_signal(signal.SIGTERM)
    agrees(json.loads(child.communicate()[0]), rows)
    agrees(json.loads(cli.ok(f"{command} --no-follow")), rows)


def test_bad_events_are_counted_and_the_stream_goes_on(cli, topic, sample, agrees):
    rows = sample(50)
    indented = [json.dumps(row, indent=1) for row in rows[40:].to_dicts()]
    topic.send([*events(rows[:40]), b"\xff", "{", '{"x": "?"}', None, *indented], partitions=1)
    status, out, err = cli(f"fit {topic.address} {MODEL} --no-follow --json")
    agrees(json.loads(out), rows)
    assert (status, json.loads(out)["n_bad"]) == (
        0,
        3,
    ) and "partition 0, offset 42, column 'x'" in err


def test_partitions_merge_only_if_they_differ(cli, topic, sample, agrees):
    rows = sample(100)
    topic.send(events(rows))
    for part in ("0,1", "2,3", "1"):
        cli.ok(f"fit {topic.address}?partitions={part} {MODEL} --no-follow --state {part}")
    cli.ok("merge 0,1 2,3 -o s")
    agrees(cli.json(f"fit {topic.address} {MODEL} --no-follow --state s"), rows)
    assert "the same rows" in cli.error("merge 0,1 1 -o s")
    assert "did you mean 'z'" in cli.error(f"fit {topic.address} -y y -x zz --no-follow")
    assert "no such topic; did you mean" in cli.error(f"fit {topic.address}x {MODEL}")


def test_secrets_are_never_saved_or_printed(cli, sample, monkeypatch):
    topic = Topic()
    topic.send(events(sample(20)))
    Path("client").write_text("# ours\nsasl.password = hunter2\n")
    outcomes = [cli(f"fit {topic.address} {MODEL} --no-follow --state s --kafka-config client")]
    assert outcomes[0].status == 0 and b"hunter2" not in Path("s").read_bytes()
    monkeypatch.setattr(client, "_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for source, message in [
            (topic.address.replace("//", "//me:hunter2@"), "--kafka-config"),
            (f"{topic.address} --kafka hunter2", "KEY=VALUE"),
            (f"{topic.address} --kafka sasl.pasword=hunter2", "sasl.pasword"),
            (f"{topic.address} --kafka sasl.oauthbearer.method=hunter2", "***"),
            (f"{topic.address} --kafka auto.offset.reset=latest", "cannot be set"),
            (f"{topic.address} --kafka isolation.level=read_uncommitted", "cannot be set"),
            (f"kafka://127.0.0.1:{deaf.getsockname()[1]}/t --kafka-config client", "Connect"),
        ]:
            outcomes.append(cli(f"fit {source} {MODEL}"))
            assert outcomes[-1].status == 1 and message in outcomes[-1].err
    assert "hunter2" not in repr(outcomes)


@pytest.mark.services
def test_expired_events_and_a_new_topic_of_the_same_name(cli, real_topic, sample):
    topic, rows = real_topic, sample(30)
    command = f"fit {topic.address} {MODEL} --no-follow --state s"
    topic.send(events(rows[:10]), partitions=1)
    cli.ok(command)
    topic.send(events(rows[10:]), partitions=1)
    topic.expire(0, before=15)
    assert "offsets 10 to 14 of partition 0 expired" in cli.error(command)
    assert cli.json(f"{command} --allow-gaps")["nobs"] == 25
    topic.admin.delete_topics([topic.name])[topic.name].result()
    topic.create()
    topic.send(events(sample(50)), partitions=1)
    assert "deleted" in cli.error(command)


@pytest.mark.services
@pytest.mark.parametrize("partition", [3, 4], ids=["empty", "added since"])
def test_expiry_from_a_partition_that_gave_no_event(cli, real_topic, sample, agrees, partition):
    topic, rows = real_topic, sample(40)
    command = f"fit {topic.address} {MODEL} --no-follow --state s"
    topic.send(events(rows[:20]), partitions=1)
    cli.ok(command)
    done(topic.admin.create_partitions([NewPartitions(topic.name, 5)]))
    wait_until(lambda: topic.is_served(4))
    topic.send(events(rows[20:]), partitions=1, first=partition)
    topic.expire(partition, before=5)
    assert f"offsets 0 to 4 of partition {partition} expired unread" in cli.error(command)
    agrees(cli.json(f"{command} --allow-gaps"), rows[:20].vstack(rows[25:]))
    assert cli.json(command)["nobs"] == 35


@pytest.mark.services
def test_a_gap_with_no_event_after_it_is_allowed_once(cli, real_topic, sample):
    topic, rows = real_topic, sample(30)
    command = f"fit {topic.address} {MODEL} --no-follow --state s"
    topic.send(events(rows[:20]), partitions=1)
    cli.ok(command)
    topic.send(events(rows[20:]), partitions=1)
    topic.expire(0, before=30)
    assert "offsets 20 to 29" in cli(f"{command} --allow-gaps").err
    assert cli.json(command)["nobs"] == 20


@pytest.mark.services
def test_only_committed_events_count_and_markers_may_expire(cli, real_topic, sample, agrees):
    topic, rows = real_topic, sample(60)
    command = f"fit {topic.address} {MODEL} --no-follow --state s"
    topic.transact(events(sample(7, seed=1)), commit=False)
    topic.transact(events(rows[:20]), commit=True)
    agrees(cli.json(f"{command} --kafka isolation.level=read_committed"), rows[:20])
    topic.transact(events(sample(7, seed=2)), commit=False)
    agrees(cli.json(command), rows[:20])
    topic.expire(0, before=topic.end(0) - 3)  # in the middle of the aborted events
    agrees(cli.json(command), rows[:20])
    topic.transact(events(rows[20:40]), commit=True)
    agrees(cli.json(command), rows[:40])
    topic.expire(0, before=topic.end(0))
    assert cli(command)[::2] == (0, "")
    topic.transact(events(rows[40:]), commit=True)
    agrees(cli.json(command), rows)


@pytest.mark.services
@pytest.mark.parametrize("commit", [True, False])
def test_an_open_transaction_is_waited_for(cli, real_topic, sample, agrees, commit):
    topic, rows = real_topic, sample(60)
    topic.send(events(rows[:20]), partitions=1)
    producer = topic.begin(events(rows[40:]))
    topic.send(events(rows[20:40]), partitions=1)
    child = cli.start(f"fit {topic.address} {MODEL} --no-follow --json")
    assert b"waiting for an open transaction in partition 0" in child.stderr.readline()
    if commit:
        producer.commit_transaction(30)
    else:
        producer.abort_transaction(30)
    agrees(json.loads(child.communicate(timeout=60)[0]), rows if commit else rows[:40])


@pytest.mark.services
@pytest.mark.parametrize("flags", ["--allow-gaps", ""])
def test_expiry_during_a_run(cli, real_topic, sample, agrees, flags):
    topic, rows = real_topic, sample(50)
    child = following(cli, topic, rows[:20], flags)
    with paused(child):
        topic.send(events(rows[20:]), partitions=1)
        topic.expire(0, before=30)
    if flags:
        cli.wait_for("s", 40)
        fit, err = ending(child)
        agrees(fit, rows[:20].vstack(rows[30:]))
    else:
        err = failure(child)
        assert "--allow-gaps goes on" in err and cli.saved_rows("s") == 20
    assert err.count("offsets 20 to 29 of partition 0 expired unread") == 1


@pytest.mark.services
def test_the_group_may_be_denied(cli, real_topic, sample, agrees):
    topic, rows = real_topic, sample(40)
    topic.deny(ResourceType.GROUP, topic.name, AclOperation.ALL)
    child = following(cli, topic, rows[:20], f"--kafka group.id={topic.name}")
    topic.send(events(rows[20:]))
    cli.wait_for("s", 40)
    fit, err = ending(child)
    agrees(fit, rows)
    assert not err


@pytest.mark.services
@pytest.mark.parametrize("operation", [AclOperation.READ, AclOperation.ALL], ids=["read", "all"])
def test_a_denied_topic_ends_the_run(cli, real_topic, sample, operation):
    topic = real_topic
    child = following(cli, topic, sample(20))
    topic.deny(ResourceType.TOPIC, topic.name, operation)
    assert "needs an ACL to read it" in failure(child)
    assert "needs an ACL to read it" in cli.error(f"fit {topic.address} {MODEL} --no-follow")


@pytest.mark.services
@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_topic_deleted_during_a_run_ends_it(cli, real_topic, sample, is_made_again):
    topic = real_topic
    child = following(cli, topic, sample(20), "--allow-gaps")
    with paused(child):
        done(topic.admin.delete_topics([topic.name]))
        if is_made_again:
            topic.create()
            topic.send(events(sample(50)), partitions=1)
    assert "the topic was deleted" in failure(child)
    assert cli.saved_rows("s") == 20


@pytest.fixture
def faulty_topic():
    """A topic on a mock cluster, and a function that makes its next fetch fail with a code.

    A real broker cannot be made to give most codes, and only the C library can tell a mock to.
    """
    if sys.platform == "win32":
        pytest.skip("the extension module does not expose librdkafka's symbols")
    library, pointer = ctypes.CDLL(cimpl.__file__), ctypes.c_void_p
    library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = pointer
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    owner = pointer(library.rd_kafka_new(0, None, None, ctypes.c_size_t(0)))
    cluster = pointer(library.rd_kafka_mock_cluster_new(owner, 1))

    def fail_next_fetch(code):
        fetch, codes = 1, (ctypes.c_int * 1)(code)
        library.rd_kafka_mock_push_request_errors_array(cluster, fetch, ctypes.c_size_t(1), codes)

    servers = library.rd_kafka_mock_cluster_bootstraps(cluster).decode()
    yield Topic(servers, mock=True), fail_next_fetch
    library.rd_kafka_mock_cluster_destroy(cluster)
    library.rd_kafka_destroy(owner)


def test_a_failed_fetch_ends_the_run_only_if_it_cannot_heal(cli, faulty_topic, sample, agrees):
    (topic, fail_next_fetch), rows = faulty_topic, sample(20)
    topic.send(events(rows), partitions=1)
    quick = "--kafka fetch.error.backoff.ms=10"
    command = f"fit {topic.address}?partitions=0 {MODEL} --no-follow --json {quick}"
    fail_next_fetch(KafkaError.REQUEST_TIMED_OUT)
    status, out, err = cli(command)
    assert status == 0 and "timed out; retrying" in err
    agrees(json.loads(out), rows)
    fail_next_fetch(KafkaError.TOPIC_AUTHORIZATION_FAILED)
    assert "needs an ACL to read it" in cli.error(command)


def test_marks_overlap_and_join_by_their_events():
    saved = {"key": "c/t/0", "path": "t [0]", "start": 0, "stop": 10, "topic_id": "id"}
    released = PartitionMark(**saved)
    assert (released.events_stop, released.leader_epoch) == (10, None)
    only_markers = PartitionMark(**saved | {"stop": 0}).passed_to(4)
    assert not only_markers.overlaps(only_markers) and released.overlaps(released)
    later = PartitionMark(**saved | {"start": 10}).after_event(14, 3, checksum=7).passed_to(16)
    for both in (released.joined(later), later.joined(released)):
        assert (both.start, both.events_stop, both.stop, both.leader_epoch) == (0, 15, 16, 3)
