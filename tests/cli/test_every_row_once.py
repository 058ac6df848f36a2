"""Whatever is done to files, each of their rows counts once. Every row has a y of its own."""

import os
import random
import shutil
import sys
from itertools import count, islice
from pathlib import Path

import pytest

import streamols as so
from streamols.sources.files import passes
from streamols.sources.kafka.partition_mark import PartitionMark
from streamols.state.ledger import Ledger
from streamols.state.saved.codec import encode_ledger
from tests.cli.reader import Reader

pytestmark = pytest.mark.skipif(os.name != "posix", reason="renames open files, and makes links")
FIT = "-y y -x x --state s"
SEEDS = int(os.environ.get("STREAMOLS_FILE_SEEDS", "3"))


def lines(ids):
    return "".join(f"{n % 7},{n}\n" for n in ids)


def write(name, ids):
    Path(name).write_text("x,y\n" + lines(ids))


def append(name, text):
    with Path(name).open("a") as file:
        file.write(text)


def publish(name, ids):
    write("draft", ids)
    Path("draft").replace(name)


def link(name, target):
    Path("draft").symlink_to(target)
    Path("draft").replace(name)


def tally(*runs):
    return sum(map(len, runs)), sum(map(sum, runs))


@pytest.fixture
def pipe(cli, monkeypatch):
    def run(text, command=cli.json):
        Path("piped").write_text(text)
        with Path("piped").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return command(f"fit - {FIT}")

    return run


@pytest.fixture
def no_inodes(monkeypatch):
    def without_inode(stat):
        def call(*arguments, **options):
            fields, more = stat(*arguments, **options).__reduce__()[1]
            return os.stat_result((fields[0], 0, *fields[2:]), more)

        return call

    for name in ("stat", "lstat", "fstat"):
        monkeypatch.setattr(os, name, without_inode(getattr(os, name)))


@pytest.mark.parametrize("state", ["s", None])
@pytest.mark.parametrize("size", [100, 5000])
def test_a_republished_file(cli, size, state):
    write("a", range(size))
    reader = Reader("a", state=state)
    for rows in (size, size + 10, size + 20):
        publish("a", range(rows))
        assert reader.catch_up() == tally(range(rows))


def test_a_file_that_is_republished_slowly_or_with_an_edit(cli):
    write("a", range(100))
    reader = Reader("a")
    reader.catch_up()
    publish("a", range(50))
    assert reader.catch_up() == tally(range(100))
    append("a", lines(range(50, 110)))
    assert reader.catch_up() == tally(range(110))
    publish("a", [*range(30), *range(31, 120)])
    with pytest.raises(ValueError, match="rewritten"):
        reader.catch_up()


def test_a_link_that_is_pointed_elsewhere_and_back(cli):
    write("a", range(10))
    write("b", range(10, 30))
    link("current", "a")
    reader = Reader("current")
    assert reader.catch_up() == tally(range(10))
    for target in "bab":
        link("current", target)
        assert reader.catch_up() == tally(range(30))


def test_a_writer_that_goes_on_after_a_rotation(cli, monkeypatch):
    write("a", range(10))
    reader = Reader("a")
    reader.catch_up()
    append("a", "3,1")
    Path("a").rename("a.1")
    write("a", range(20, 30))
    assert reader.catch_up() == tally(range(10), range(20, 30))
    append("a.1", "0\n4,11")
    assert reader.catch_up() == tally(range(11), range(20, 30))
    monkeypatch.setattr(passes, "_QUIET_SECONDS", 0)
    assert reader.catch_up() == tally(range(12), range(20, 30))
    append("a.1", "\n" + lines(range(12, 20)))
    assert reader.catch_up() == tally(range(30))


def test_a_rotation_of_files_with_a_very_long_header(cli):
    header = f"x,y,{'n' * 20_000}\n"
    Path("a").write_text(header + "1,1,\n2,2,\n")
    reader = Reader("a")
    reader.catch_up()
    Path("a").rename("a.1")
    Path("a").write_text(header + "3,3,\n")
    assert reader.catch_up() == (3, 6)


def test_a_rotation_hands_a_file_from_one_followed_name_to_another(cli):
    write("a.1", range(10))
    write("a", range(10, 20))
    reader = Reader("a.1", "a")
    reader.catch_up()
    Path("a.1").rename("a.2")
    Path("a").rename("a.1")
    write("a", range(20, 30))
    append("a.1", lines([30]))
    assert reader.catch_up() == tally(range(31))


@pytest.mark.parametrize("size", [1, 100, 3000])
@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_pipe_of_an_earlier_version(pipe, size, form):
    def text(rows):
        if form == "csv":
            return "x,y\n" + lines(range(rows))
        return "".join(f'{{"x": 1, "y": {n}}}\n' for n in range(rows))

    counts = [pipe(text(rows * size))["nobs"] for rows in (1, 3, 5, 3, 1, 6)]
    assert counts == [rows * size for rows in (1, 3, 5, 5, 5, 6)]


def test_a_pipe_that_cannot_be_checked_is_refused(cli, pipe):
    pipe("x,y\n" + lines(range(500)))
    for ids in (range(400), [*range(499), 777, 778]):
        assert "differs from it or ends sooner" in pipe("x,y\n" + lines(ids), cli.error)
    assert pipe("x,y\n" + lines([0, 600, 601]))["nobs"] == 503


def test_a_file_whose_longer_version_was_piped(cli, pipe):
    write("a", range(30))
    cli.ok(f"fit a {FIT}")
    assert pipe("x,y\n" + lines(range(50)))["nobs"] == 50
    assert cli.json(f"fit a {FIT}")["nobs"] == 50


@pytest.mark.parametrize("size", [20, 5000])
def test_a_file_that_starts_with_another(cli, size):
    write("mon", range(size))
    write("tue", range(size + 9))
    cli.ok(f"fit mon {FIT}")
    cli.ok("fit tue -y y -x x --state t")
    assert "the same rows" in cli.error("merge s t -o m")
    shutil.copy("s", "before")
    assert "as a second file" in cli(f"fit tue {FIT}").err
    assert cli.json(f"fit mon tue {FIT}")["nobs"] == 2 * size + 9
    Path("mon").unlink()
    assert cli.json("fit tue -y y -x x --state before")["nobs"] == size + 9


def test_small_shards_that_share_only_a_first_row_merge(cli):
    for state, ids in [("s", range(20)), ("t", [0, *range(100, 130)])]:
        write("shard", ids)
        cli.ok(f"fit shard -y y -x x --state {state}")
    cli.ok("merge s t -o m")
    assert cli.saved_rows("m") == 51


def test_a_copied_folder_goes_on(cli):
    Path("here").mkdir()
    write("here/a", range(20))
    cli.ok(f"fit here/a {FIT}")
    shutil.copytree("here", "there")
    append("there/a", lines(range(20, 25)))
    assert cli.json(f"fit there/a {FIT}")["nobs"] == 25
    assert cli.json(f"fit here/a {FIT}")["nobs"] == 25


def test_a_file_system_with_no_inode_numbers(cli, no_inodes):
    for at, name in enumerate("abc"):
        write(name, range(10 * at, 10 * at + 10))
    assert Path("a").stat().st_ino == 0
    assert cli.json("fit a b c ./a -y y -x x")["nobs"] == 30
    reader = Reader("a")
    reader.catch_up()
    Path("a").rename("a.1")
    Path("b").rename("a")
    assert reader.catch_up() == tally(range(20))


def test_a_ledger_of_the_first_release(cli, pipe):
    """It read two files, since moved here, and a pipe."""
    shutil.copy(Path(__file__).parent / "saved" / "ledger.ols", "s")
    write("small.csv", range(25))
    write("large.csv", range(100, 4105))
    for _ in range(2):
        assert cli.json(f"fit small.csv large.csv {FIT}")["nobs"] == 4060
    assert "ends sooner" in pipe("x,y\n" + lines(range(5000, 5020)), cli.error)
    for stop in (5030, 5040, 5030):
        printed = pipe("x,y\n" + lines(range(5000, stop)))
    assert printed["nobs"] == 4070


def test_a_mark_stays_small(cli):
    write("a", range(5000))
    for n in range(30):
        append("a", lines([n]))
        cli.ok(f"fit a {FIT}")
    assert len(str(encode_ledger(so.load("s").ledger))) < 1500


class World:
    """Files that change at random, and every row that should count. `current` is the live name."""

    def __init__(self, rng, pipe, follow):
        self._rng, self._pipe, self._follow = rng, pipe, follow
        self._ids, self._numbers = count(), count()
        self.rows, self.old, self._piped = [], [], []
        write("current", self._fresh())

    def _fresh(self):
        ids = list(islice(self._ids, self._rng.choice([1, 2, 30, 300, 2500])))
        self.rows += ids
        return ids

    def _name(self):
        return f"file{next(self._numbers)}"

    @staticmethod
    def _ids_in(name):
        return [int(line.split(",")[1]) for line in Path(name).read_text().split()[1:]]

    def append(self):
        append(self._rng.choice(["current", *self.old[-3:]]), lines(self._fresh()))

    def _retire(self):
        self.old.append(self._name())
        Path("current").resolve().rename(self.old[-1])
        Path("current").unlink(missing_ok=True)

    def rotate(self):
        self._retire()
        write("current", self._fresh())

    def republish(self):
        publish(Path("current").resolve(), self._ids_in("current") + self._fresh())

    def link_to_a_new_file(self):
        if Path("current").is_symlink():
            self.old.append(str(Path("current").readlink()))
        else:
            self._retire()
        write(target := self._name(), self._fresh())
        link("current", target)

    def link_to_a_longer_version(self):
        write(target := self._name(), self._ids_in("current") + self._fresh())
        link("current", target)

    def move(self):
        if self.old:
            at, name = self._rng.randrange(len(self.old)), self._name()
            Path(self.old[at]).rename(name)
            self.old[at] = name

    def copy(self):
        if self.old and not self._follow:
            copied = self._ids_in(self._rng.choice(self.old))
            self.rows += copied
            self.old.append(self._name())
            write(self.old[-1], copied + self._fresh())

    def pipe(self):
        rng, piped = self._rng, self._piped
        if not piped or rng.random() < 0.5:
            piped.append(rng.choice([[], *piped[-1:]]) + self._fresh())
        for ids in (piped[-1], rng.choice(piped)):
            self._pipe("x,y\n" + lines(ids))


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_things_done_to_files(cli, pipe, monkeypatch, request, seed, follow):
    rng = random.Random(seed)
    monkeypatch.setattr(passes, "BLOCK", 9000)
    monkeypatch.setattr(passes, "_FIRST_BLOCK", 5000)
    if seed % 3 == 2:
        request.getfixturevalue("no_inodes")
    world = World(rng, pipe, follow)
    actions = [world.append, world.append, world.rotate, world.republish, world.move, world.copy]
    actions += [world.link_to_a_new_file, world.link_to_a_longer_version, world.pipe]

    def start():
        return Reader("current", *([] if follow else world.old), follow=follow)

    reader, history = start(), []
    for action in rng.choices(actions, k=14):
        assert reader.catch_up() == tally(world.rows), history
        reader.save()
        history.append(action.__name__)
        is_down = not follow or action == world.pipe or rng.random() < 0.3
        if is_down:
            reader.kill()
        action()
        if is_down:
            reader = start()
        if rng.random() < 0.4:
            for _ in range(rng.randrange(5)):
                reader.step()
                if rng.random() < 0.5:
                    reader.save()
            reader.kill()
            reader = start()
    assert reader.catch_up() == tally(world.rows), history


@pytest.mark.parametrize("subtracted", ["b", "b_again"])
def test_a_file_that_was_subtracted_is_read_again(cli, subtracted):
    write("a.csv", range(30))
    write("b.csv", range(30, 50))
    for name, state in [("a", "a"), ("b", "b"), ("b", "b_again")]:
        cli.ok(f"fit {name}.csv -y y -x x --state {state}")
    left = so.load("a") + so.load("b") - so.load(subtracted)
    assert left.ledger == so.load("a").ledger
    left.save("s")
    assert cli.json(f"fit a.csv b.csv {FIT}")["nobs"] == 50


def test_a_part_of_a_file_cannot_be_subtracted(cli):
    write("a.csv", range(30))
    cli.ok("fit a.csv -y y -x x --state start")
    append("a.csv", lines(range(30, 50)))
    cli.ok(f"fit a.csv {FIT}")
    with pytest.raises(so.StateError, match=r"different parts of .*a\.csv"):
        so.load("s") - so.load("start")


def test_only_the_same_events_of_a_partition_can_be_subtracted():
    def having_read(stop):
        return Ledger().with_mark(PartitionMark("cluster/trips/0", "trips [0]", 0, stop))

    assert having_read(9).without(having_read(9)) == Ledger()
    with pytest.raises(so.StateError, match="different parts of trips"):
        having_read(9).without(having_read(5))
