"""Kafka, on the client's mock cluster and, marked `services`, on a real broker."""

import json
import os
import random
import signal
import socket
import time
import uuid
from pathlib import Path

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from streamols.cli.sources import kafka

MODEL = "-y y -x x,z,g"


class Topic:
    def __init__(self, servers=None):
        self.name = f"t{uuid.uuid4().hex}"
        if servers:
            self.admin = AdminClient({"bootstrap.servers": servers})
            self.create()
        else:
            self._cluster = Producer({"test.mock.num.brokers": 1, "log_level": 0})
            (broker,) = self._cluster.list_topics(self.name, timeout=10).brokers.values()
            servers = f"{broker.host}:{broker.port}"
        self._servers, self.address = servers, f"kafka://{servers}/{self.name}"

    def create(self):
        self.admin.create_topics([NewTopic(self.name, 4)])[self.name].result()

    def send(self, events, partitions=4):
        producer = Producer(
            {"bootstrap.servers": self._servers, "enable.idempotence": True, "log_level": 0}
        )
        for at, event in enumerate(events):
            producer.produce(self.name, event, partition=at % partitions)
        assert producer.flush(30) == 0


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
    monkeypatch.setattr(kafka, "_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for source, message in [
            (topic.address.replace("//", "//me:hunter2@"), "--kafka-config"),
            (f"{topic.address} --kafka hunter2", "KEY=VALUE"),
            (f"{topic.address} --kafka sasl.pasword=hunter2", "sasl.pasword"),
            (f"{topic.address} --kafka sasl.oauthbearer.method=hunter2", "***"),
            (f"{topic.address} --kafka auto.offset.reset=latest", "cannot be set"),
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
    for done in topic.admin.delete_records([TopicPartition(topic.name, 0, 15)]).values():
        done.result()
    assert "offsets 10 to 14 of partition 0 expired" in cli.error(command)
    assert cli.json(f"{command} --allow-gaps")["nobs"] == 25
    topic.admin.delete_topics([topic.name])[topic.name].result()
    topic.create()
    topic.send(events(sample(50)), partitions=1)
    assert "deleted" in cli.error(command)
