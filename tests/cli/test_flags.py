"""No flag is dropped, and a span's unit must suit the times."""

import datetime as dt
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import polars as pl
import pytest

import streamols as so
from streamols.cli import run
from streamols.cli.commands import streamols

MODEL = "a.csv -y y -x x --time t"
DAYS = np.arange(20)
SECONDS = 1_700_000_000 + 86_400 * DAYS
DATES = [dt.date(2024, 1, 1) + dt.timedelta(days=int(day)) for day in DAYS]


def write_rows(times, name="a.csv"):
    pl.DataFrame({"t": times, "x": DAYS % 7, "y": DAYS**2, "g": DAYS % 4}).write_csv(name)


@pytest.mark.parametrize(
    "flags",
    [
        "--absorb a --absorb b",
        "--cluster a --cluster b",
        "--target z",
        "--weight a --weight b",
        "--time a --time b",
        "-o a.csv -o b.csv",
        "--half-life 7 --half-life 7s",
        "--follow --no-follow",
        "--reference g=a --reference g=b",
        "--kafka acks=1 --kafka acks=0",
    ],
)
def test_a_second_value_is_refused(cli, flags):
    assert "keep one" in cli.error(f"fit absent.csv -y y {flags}")


def test_no_flag_of_any_command_keeps_only_its_last_value():
    for command in streamols.commands.values():
        for flag in command.params:
            if isinstance(flag, click.Option):
                assert flag.multiple or (flag.is_flag and not flag.secondary_opts), flag


def test_summaries_and_json_name_their_keys(cli):
    write_rows(DAYS)
    command = "fit a.csv -y y -x x"
    assert "Fixed effects: g. Clustered by: g." in cli.ok(f"{command} --absorb g --cluster g")
    printed = cli.json(f"{command} --absorb g")
    assert printed["absorb"] == "g" and "cluster" not in printed
    assert cli.json(f"{command} --cluster g")["cluster"] == "g"
    assert "One fit for each g" in cli.ok(f"{command} --by g")
    assert cli.lines(f"{command} --by g")[0]["key"] == {"g": 0}


def test_the_spellings_of_the_beam_jobs_work_too(cli):
    write_rows(SECONDS * 1000)
    command = f"fit {MODEL} --weight g"
    usual = cli.ok(f"{command} --frequency --no-intercept --half-life 7d --time-unit ms")
    other = cli.ok(f"{command} --weights frequency --no_intercept --half_life=7d --time_unit ms")
    assert usual == other != cli.ok(f"{command} --no-intercept --half-life 7d --time-unit ms")
    assert "--weights precision" in cli.error(f"{command} --frequency --weights precision")


def test_a_value_may_be_repeated(cli):
    write_rows(DAYS)
    assert cli.json(f"fit {MODEL} -y y --level 0.9 --level .90 --json")["nobs"] == 20


@pytest.mark.parametrize("command", ["fit absent.csv -y y", "show absent", "predict absent a"])
def test_a_level_under_one_half_is_refused_before_reading(cli, command):
    assert "0.95 is a 95% interval" in cli.error(f"{command} --level 0.05")


def test_patterns_reach_the_command_unexpanded_on_windows(cli, monkeypatch, capfd):
    write_rows(DAYS)
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["streamols", "fit", "a.csv", "-y", "y", "-x", "*"])
    assert run() == 0, capfd.readouterr().err


SPANS = pytest.mark.parametrize(
    "command", ["fit --half-life", "rolling --half-life", "rolling --duration"]
)


@SPANS
def test_a_span_of_dates_needs_a_unit(cli, command):
    write_rows(DATES)
    assert f"{command.split()[1]} needs a unit" in cli.error(f"{command} 7 {MODEL} --skip-bad")


@SPANS
@pytest.mark.parametrize(("unit", "per_second"), [("ms", 10**3), ("ns", 10**9)])
def test_a_span_with_a_unit_needs_to_know_that_of_the_times(cli, command, unit, per_second):
    write_rows(SECONDS)
    expected = cli.lines(f"{command} 7d {MODEL}")[-1]
    write_rows(SECONDS * per_second)
    message = cli.error(f"{command} 7d {MODEL} --skip-bad")
    assert "--time-unit" in message and "Skipped" not in message
    found = cli.lines(f"{command} 7d {MODEL} --time-unit {unit}")[-1]
    assert found | {"t": None} == expected | {"t": None}


@SPANS
def test_milliseconds_on_a_live_source_are_one_error(cli, command):
    write_rows(SECONDS * 1000)
    message = cli.error(f"{command} 7d {MODEL} --follow")
    assert "--time-unit" in message and "Skipped" not in message


def test_a_state_that_did_not_record_its_unit_continues_in_seconds(cli):
    write_rows(DATES)
    cli.ok(f"fit {MODEL} --half-life 7d --state s")
    model = so.load("s")
    model.describe_as(model.description.in_any_unit())
    model.save("s")
    Path("a.csv").write_text(Path("a.csv").read_text() + "2024-01-21,1,2,0\n")
    assert cli.json(f"fit {MODEL} --half-life 604800 --state s")["nobs"] == 21
    assert so.load("s").description.half_life == 604_800
