"""Kafka, on a real broker of these tests' own, which they freeze, restart and restore."""

import os
import shutil
import time

import pytest
from confluent_kafka.admin import (
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from streamols.sources.kafka.client import Client
from tests.cli.test_kafka import (
    MODEL,
    Topic,
    done,
    ending,
    events,
    failure,
    following,
    paused,
    wait_until,
)
from tests.services.run import Broker

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    if "STREAMOLS_KAFKA" not in os.environ:
        pytest.skip("STREAMOLS_KAFKA is not set; see tests/services/run.py")
    broker = Broker(tmp_path_factory.mktemp("broker"))
    broker.start()
    yield broker
    broker.stop()


def test_a_fetch_that_times_out_is_tried_again(cli, broker, sample, agrees):
    topic, rows = Topic(broker.address), sample(40)
    impatient = "--kafka socket.timeout.ms=1100 --kafka fetch.wait.max.ms=100"
    child = following(cli, topic, rows[:20], impatient)
    with paused(broker.process):
        notice = child.stderr.readline().decode()
    assert notice.endswith("; retrying\n")
    wait_until(topic.is_served)
    topic.send(events(rows[20:]))
    cli.wait_for("s", 40)
    agrees(ending(child)[0], rows)


def test_a_refused_login_ends_the_run(cli, broker, sample):
    topic = Topic(broker.address)

    def set_password(password):
        method = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
        change = UserScramCredentialUpsertion("reader", method, password)
        done(topic.admin.alter_user_scram_credentials([change]))
        time.sleep(0.5)  # The broker learns of it from the controller.

    set_password(b"hunter2")
    topic.address = topic.address.replace(broker.address, broker.login_address)
    login = (
        "--kafka security.protocol=SASL_PLAINTEXT --kafka sasl.mechanism=SCRAM-SHA-256 "
        "--kafka sasl.username=reader --kafka sasl.password=hunter2"
    )
    child = following(cli, topic, sample(20), login)
    set_password(b"changed")
    broker.stop()  # A connection that is already open is not asked to log in again.
    broker.start()
    for err in (failure(child), cli.error(f"fit {topic.address} {MODEL} {login}")):
        assert "refused the login" in err and "hunter2" not in err


def test_a_log_cut_short_and_regrown_is_refused(cli, broker, sample, agrees, tmp_path, monkeypatch):
    """One partition is restored from a backup, and the restart begins a new leader epoch."""
    cut, whole, emptied = (Topic(broker.address) for _ in range(3))
    rows = sample(60)

    def command(topic):
        return f"fit {topic.address} {MODEL} --no-follow --state {topic.name}"

    cut.send(events(rows[:10]), partitions=1)
    log = broker.data / f"{cut.name}-0"
    shutil.copytree(log, tmp_path / "backup", ignore=shutil.ignore_patterns("*index"))
    cut.send(events(rows[10:20]), partitions=1)
    for topic in (whole, emptied):
        topic.send(events(rows[:20]), partitions=1)
    for topic in (cut, whole, emptied):
        agrees(cli.json(command(topic)), rows[:20])
    child = following(cli, whole, rows[:0])
    cli.wait_for("s", 20)

    broker.stop()
    shutil.rmtree(log)
    shutil.copytree(tmp_path / "backup", log)
    broker.start()
    for topic in (cut, whole, emptied):
        wait_until(topic.is_served)
        topic.send(events(rows[20:]), partitions=1)
    emptied.expire(0, before=20)
    # As if compaction had removed the last event that was read, so that only the epoch tells.
    monkeypatch.setattr(Client, "checksums_at", lambda *_: {})

    assert cut.end(0) == 50  # The offsets alone show nothing wrong.
    for flags in ("", "--allow-gaps"):
        assert "partition 0 was cut short" in cli.error(f"{command(cut)} {flags}")
    assert cli.saved_rows(cut.name) == 20
    # A new epoch is no reason to refuse a log that lost nothing, between runs or during one.
    agrees(cli.json(command(whole)), rows)
    agrees(cli.json(command(emptied)), rows)
    cli.wait_for("s", 60)
    agrees(ending(child)[0], rows)


def test_a_cluster_restored_whole_and_regrown_is_refused(cli, broker, sample, tmp_path):
    """Both starts from the backup begin the same leader epoch."""
    topic, rows = Topic(broker.address), sample(60)
    command = f"fit {topic.address} {MODEL} --no-follow --state s"

    def start_from_backup():
        shutil.rmtree(broker.data)
        shutil.copytree(tmp_path / "backup", broker.data)
        broker.start()
        wait_until(topic.is_served)

    broker.stop()
    shutil.copytree(broker.data, tmp_path / "backup", ignore=shutil.ignore_patterns("*index"))
    start_from_backup()
    topic.send(events(rows[:20]), partitions=1)
    cli.ok(command)
    broker.stop()
    start_from_backup()
    topic.send(events(rows[20:]), partitions=1)
    assert "partition 0 was cut short" in cli.error(command)
