"""Growing files, pipes, signals and terminals, with the real process."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and pseudo-terminals")
MODEL = "-y y -x x,z,g --state s --checkpoint 0 --json"


def stopped(child, number=signal.SIGINT):
    child.send_signal(number)
    child.wait(30)
    return json.loads(child.stdout.read()), child.stderr.read().decode()


def test_following_a_file(cli, sample, agrees):
    rows = sample(90)
    more = rows[30:60].write_csv(include_header=False)
    with Path("a.csv").open("w", buffering=1) as file:
        file.write(rows[:30].write_csv() + more[:9])
        child = cli.start(f"fit a.csv --follow {MODEL}")
        cli.wait_for("s", 30)
        assert "another streamols" in cli.error(f"fit a.csv {MODEL}")
        assert "another streamols" in cli.error("merge s -o s")
        file.write(more[9:] + "oops,1,a,1\n")
    Path("a.csv").rename("a.csv.1")
    rows[60:].write_csv("a.csv")
    cli.wait_for("s", 90)
    printed, err = stopped(child, signal.SIGTERM)
    agrees(printed, rows)
    assert child.returncode == 0 and printed["n_bad"] == 1 and "line 62, column 'x'" in err
    agrees(json.loads(cli.ok(f"fit a.csv a.csv.1 {MODEL}")), rows)


def test_a_followed_file_that_is_cut_short(cli, sample):
    sample(30).write_csv("a.csv")
    child = cli.start(f"fit a.csv --follow {MODEL}")
    cli.wait_for("s", 30)
    sample(60, seed=1).write_csv("a.csv")
    assert b"cut short or rewritten" in child.communicate(timeout=30)[1]
    assert child.returncode == 1 and cli.saved_rows("s") == 30


def test_ctrl_c_saves_and_prints_while_a_pipe_is_silent(cli, sample, agrees):
    rows, child = sample(30), cli.start(f"fit {MODEL}")
    child.stdin.write(rows.write_csv().encode() + b"1,1,a,1")
    child.stdin.flush()
    cli.wait_for("s", 30)
    printed, err = stopped(child)
    agrees(printed, rows)
    assert child.returncode == 130 and "rows so far" in err


def test_a_row_from_the_future_is_bad_only_on_a_live_source(cli):
    now = time.time() * 1000
    times = [now - 2000, now - 1000, now + 2 * 86_400_000, now + 3_600_000]
    Path("a.csv").write_text("t,x,y\n" + "".join(f"{t},{n},{n}\n" for n, t in enumerate(times)))
    command = "fit a.csv -y y -x x --time t --time-unit ms --half-life 1d"
    assert cli.json(command)["nobs"] == 4
    child = cli.start(f"{command} --follow --state s --checkpoint 0 --json")
    cli.wait_for("s", 3)
    printed, err = stopped(child)
    assert (printed["nobs"], printed["n_bad"]) == (3, 1)
    assert "line 4, column 't': the time is more than a day ahead" in err


def test_predictions_come_as_rows_arrive(cli):
    Path("a.csv").write_text("x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n")
    cli.ok("fit a.csv -y y --state s")
    child = cli.start("predict s - --follow --json")
    for event, expected in [(b'{"x": 10}\n', 8.2), (b'no\n{"x": 0}\n', 2.2)]:
        child.stdin.write(event)
        child.stdin.flush()
        assert json.loads(child.stdout.readline())["prediction"] == pytest.approx(expected)
    assert b"Bad rows skipped: 1" in child.communicate()[1]


@pytest.mark.parametrize(("flags", "shown"), [("--follow", b"g[\\x1b[31m]"), ("", b"30 rows")])
def test_a_terminal_shows_the_work(cli, sample, monkeypatch, flags, shown):
    import pty

    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    child = cli.start(f"fit - -y y -x x,g --reference g=a {flags}", stderr=theirs)
    os.close(theirs)
    child.stdin.write(sample(30).write_csv().replace("c", "\x1b[31m").encode())
    child.stdin.flush()
    screen, deadline = b"", time.monotonic() + 60
    while shown not in screen:
        screen += os.read(ours, 4096)
        assert time.monotonic() < deadline
    out, _ = child.communicate()
    os.close(ours)
    assert b"\x1b[31m" not in screen and b"Intercept" in out
