"""With --state, every row counts exactly once."""

import errno
import gzip
import json
import os
import random
import shutil
import time
from pathlib import Path

import polars as pl
import pytest

import streamols as so

MODEL = "-y y -x x,z,g --state s"
FIT = f"fit a.csv {MODEL}"


def append(path, text):
    with Path(path).open("a") as file:
        file.write(text)


def refused(cli, command):
    before = Path("s").read_bytes()
    message = cli.error(command)
    assert Path("s").read_bytes() == before
    return message


def test_killed_at_random_moments(cli, sample, agrees):
    rows, rng, stops = sample(60_000), random.Random(1), []
    rows[:15_000].write_csv("a.csv")
    Path("b.gz").write_bytes(gzip.compress(rows[15_000:22_000].write_ndjson().encode()))
    rows[22_000:].write_parquet("c.parquet")
    command = f"fit a.csv b.gz c.parquet {MODEL}"
    cli.ok("fit a.csv -y y --state warm")  # the first load is too slow to catch a run midway
    assert cli.saved_rows("warm") == 15_000
    for low in (1, 7_000, 15_500, 23_000):
        child = cli.start(f"{command} --checkpoint 0", small=True)
        cli.wait_for("s", low + rng.randrange(3000))
        time.sleep(rng.random() * 0.02)
        child.kill()
        child.wait()
        stops.append(cli.saved_rows("s"))
    assert stops[0] < stops[2] < len(rows)
    agrees(cli.json(command), rows)
    assert not list(Path().glob(".*.tmp"))


def test_a_full_disk(cli, sample, agrees, small_blocks, monkeypatch):
    rows, sync, calls = sample(2000), os.fsync, iter(range(4))
    rows.write_csv("a.csv")

    def until_full(file):
        if next(calls, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(file)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", until_full)
        assert "s: No space left" in cli.error(f"{FIT} --checkpoint 0")
    assert 0 < cli.saved_rows("s") < len(rows)
    agrees(cli.json(FIT), rows)


@pytest.mark.parametrize("count", [20, 3000])
def test_a_file_that_grows_moves_and_is_joined(cli, sample, agrees, small_blocks, count):
    rows = sample(3 * count)
    Path("a.csv").write_text(rows[:count].write_csv().rstrip())
    cli.ok(FIT)
    append("a.csv", "\n" + rows[count : 2 * count].write_csv(include_header=False))
    agrees(cli.json(FIT), rows[: 2 * count])
    Path("a.csv").rename("old.csv")
    rows[2 * count :].write_csv("a.csv")
    for _ in range(2):
        agrees(cli.json(f"fit a.csv old.csv {MODEL}"), rows)
    shutil.copy("old.csv", "copy.csv")
    agrees(cli.json(f"fit a.csv old.csv copy.csv {MODEL}"), rows.vstack(rows[: 2 * count]))


def test_a_bad_row_can_be_mended_and_the_run_resumed(cli, sample, agrees, small_blocks):
    rows = sample(300)
    Path("a.csv").write_text(rows[:200].write_csv() + "oops,1,a,1\n")
    for _ in range(2):
        assert "line 202" in cli.error(FIT)
    assert 0 < cli.saved_rows("s") <= 200
    rows.write_csv("a.csv")
    agrees(cli.json(FIT), rows)


@pytest.mark.parametrize("change", ["one digit", "shorter", "other rows"])
def test_a_rewritten_file_is_refused(cli, sample, change):
    rows = sample(5000)
    rows.write_csv("a.csv")
    sample(9, seed=2).write_csv("0.csv")
    cli.ok(FIT)
    text = rows.write_csv()
    Path("a.csv").write_text(
        {
            "one digit": text[:60_000] + text[60_000:].replace("1", "2", 1),
            "shorter": rows[:4000].write_csv(),
            "other rows": sample(6000, seed=1).write_csv(),
        }[change]
    )
    assert "a.csv was rewritten" in refused(cli, f"fit 0.csv a.csv {MODEL}")


def test_a_rewritten_parquet_file_is_refused(cli, sample):
    sample(50).write_parquet("a.parquet")
    cli.ok(f"fit a.parquet {MODEL}")
    sample(50, seed=1).write_parquet("a.parquet")
    assert "rewritten" in refused(cli, f"fit a.parquet {MODEL}")


def test_a_line_that_was_counted_unfinished_is_refused(cli):
    Path("a.csv").write_text("x,z,g,y\n1,2,a,1")
    cli.ok(FIT)
    append("a.csv", "5\n")
    assert "line 2 was counted before it was finished" in refused(cli, FIT)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("-y y -x x", "-x"),
        ("-y w -x x,z", "-y"),
        ("-y y -x x,z --weight w", "--weight"),
        ("-y y -x x,z --by g", "--by"),
        ("-y y -x x,z --no-intercept", "--no-intercept"),
        ("-y y -x x,z --half-life 9", "--half-life"),
        ("-y y -x x,z --categories z", "--categories"),
    ],
)
def test_other_options_are_refused(cli, sample, flags, named):
    sample(20).with_columns(w=1).write_csv("a.csv")
    sample(20, seed=1).with_columns(w=1).write_csv("b.csv")
    cli.ok("fit a.csv -y y -x x,z --state s")
    assert f"differ in {named}" in refused(cli, f"fit a.csv {flags} --state s")
    cli.ok(f"fit b.csv {flags} --state t")
    assert f"differ in {named}" in refused(cli, "merge s t -o s")


def test_patterns_keep_their_first_meaning(cli, sample, agrees):
    rows = sample(40)
    rows[:20].write_csv("a.csv")
    rows[20:].with_columns(new=1).write_csv("b.csv")
    cli.ok("fit a.csv -y y --state s")
    agrees(cli.json("fit b.csv -y y --state s"), rows)


@pytest.mark.parametrize("count", [20, 3000])
def test_merge_refuses_the_same_rows(cli, sample, count):
    rows = sample(2 * count)
    rows[:count].write_csv("a.csv")
    shutil.copy("a.csv", "copy.csv")
    cli.ok(FIT)
    rows.write_csv("a.csv")
    for source in ("a.csv", "copy.csv"):
        cli.ok(f"fit {source} -y y -x x,z,g --state {source}.ols")
        assert "the same rows" in cli.error(f"merge s {source}.ols -o m")
    assert not Path("m").exists()
    sample(count, seed=1).write_csv("a.csv")  # as another machine might name its own shard
    cli.ok("fit a.csv -y y -x x,z,g --state other")
    cli.ok("merge s other -o m")
    assert cli.json("fit a.csv -y y -x x,z,g --state m")["nobs"] == 2 * count
    assert "the same rows" in cli.error("merge m other -o m")


def test_states_from_different_formats_merge(cli, sample, agrees):
    rows = sample(60)
    rows[:30].write_csv("a.csv")
    rows[30:].cast({"g": pl.Categorical}).write_parquet("b.parquet")
    cli.ok(FIT)
    cli.ok("fit b.parquet -y y -x g,z,x --state t")
    cli.ok("merge s t -o m")
    agrees(cli.json("show m"), rows)


def test_states_from_python(cli, sample, agrees):
    rows, acc = sample(90), so.Accumulator(["x", "z", "g"])
    acc.update_many(rows[:30], rows["y"][:30])
    acc.save("p")
    rows[30:60].write_csv("a.csv")
    rows[60:].write_csv("b.csv")
    cli.ok(FIT)
    cli.ok("merge p s -o s")
    agrees(cli.json(f"fit a.csv b.csv {MODEL}"), rows)
    assert "the same rows" in cli.error("merge s p -o m")
    agrees(cli.json("fit a.csv b.csv -y y -x x,z,g --state p"), rows)


def test_standard_input_is_known_by_its_content(cli, sample, agrees):
    rows = sample(6000)
    for piped, total in [(rows[:2000], 2000), (rows[:4000], 4000), (rows[4000:], 6000)]:
        out, _ = cli.start(f"fit - {MODEL} --json").communicate(
            gzip.compress(piped.write_csv().encode())
        )
        agrees(json.loads(out), rows[:total])
