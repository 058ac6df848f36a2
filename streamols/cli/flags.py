"""The flags that several commands share, and how their values are read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import click

from streamols.data.spans import read_span
from streamols.sources.arguments import read_encoding, read_separator, split_names

Command = TypeVar("Command", bound=Callable[..., Any])
Record = TypeVar("Record")


def as_flag(option: str, value: object = None) -> str:
    """An option as it is typed on the command line, such as `--date-order dmy`."""
    flag = "--" + option.replace("_", "-")
    return flag if value is None else f"{flag} {value}"


def take(kind: type[Record], flags: dict[str, Any]) -> Record:
    """A dataclass, from the flags that have the names of its fields."""
    return kind(**{f.name: flags.pop(f.name) for f in fields(kind) if f.name in flags})  # type: ignore[arg-type]


def option(*declarations: str, **settings: Any) -> Callable[[Command], Command]:
    """As `click.option`, but a flag with one value refuses a second, where click keeps the last."""
    if settings.get("multiple") or settings.get("is_flag"):
        return click.option(*declarations, **settings)
    default = settings.pop("default", None)

    def only(_: click.Context, __: click.Parameter, given: tuple[object, ...]) -> object:
        if len(set(given)) > 1:
            raise click.BadParameter("it takes one value, but was repeated with another; keep one")
        return given[0] if given else default

    return click.option(*declarations, multiple=True, callback=only, **settings)


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for one in reversed(options):
            command = one(command)
        return command

    return decorate


def names(*declarations: str, help: str, absent: Any = ()) -> Callable[[Command], Command]:
    """A flag that takes names with commas between them, and may be repeated."""

    def split(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
        listed = tuple(dict.fromkeys(name for text in given for name in split_names(text)))
        return listed if given else absent

    return option(*declarations, multiple=True, metavar="A,B", callback=split, help=help)


def span(text: str) -> float | timedelta:
    if not (length := read_span(text)):
        raise ValueError(f"{text!r} is not positive")
    return length


def _refuse_two_values(pairs: tuple[str, ...]) -> None:
    """For flags that are repeated as NAME=VALUE. The values are not shown: some are passwords."""
    values: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if values.setdefault(name.strip(), value) != value:
            raise click.BadParameter(f"it gives {name!r} two values; keep one")


def _levels(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in given):
        raise click.BadParameter("write it as COLUMN=LEVEL")
    _refuse_two_values(given)
    return dict(pair.split("=", 1) for pair in given)


def _settings(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    _refuse_two_values(given)
    return given


def _coverage(text: str) -> float:
    if not 0.5 <= (share := float(text)) < 1:
        raise ValueError(f"it must be at least 0.5 and under 1, not {text}; 0.95 is a 95% interval")
    return share


def _new_file(*suffixes: str) -> Callable[[str], str]:
    def checked(name: str) -> str:
        path = Path(name)
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"the name must end in one of {', '.join(suffixes)}")
        if not path.parent.is_dir() or path.is_dir():
            raise ValueError(f"{name} cannot be made: check its folder")
        return name

    return checked


_PENALTY = click.FloatRange(0)

sources = click.argument("sources", nargs=-1, metavar="SOURCE...")
level = option("--level", type=_coverage, default=0.95, metavar="P", help="Of intervals (0.95).")
keep = names("--keep", help="More columns to copy to the output; patterns work.")
plot = option(
    "--plot",
    type=_new_file(".png", ".svg", ".pdf"),
    metavar="FILE",
    help="Draw the result, as .png, .svg or .pdf.",
)
reference = option(
    "--reference",
    multiple=True,
    callback=_levels,
    metavar="COLUMN=LEVEL",
    help="A category's reference level.",
)
model = together(
    option("-y", "--target", required=True, metavar="COLUMN", help="The column to explain."),
    names("-x", "--features", help="WantedColumns, or patterns such as 'lag_*' (all the others)."),
    names("--categories", help="Features whose numbers are codes, not amounts."),
    names("--by", help="One fit for each value of these columns."),
    option("--weight", metavar="COLUMN", help="Precision weights."),
    option("--frequency", is_flag=True, help="The weights are counts of rows."),
    option(
        "--no-intercept",
        "intercept",
        is_flag=True,
        flag_value=False,
        default=True,
        help="Fit through 0.",
    ),
    option(
        "--half-life", type=span, metavar="SPAN", help="Forget: 500 (rows), or 12h with --time."
    ),
    option("--time", metavar="COLUMN", help="Each row's date or time."),
    option(
        "--time-unit",
        type=click.Choice(["s", "ms", "us", "ns"]),
        help="Of times that are numbers since 1970.",
    ),
)
reading = together(
    option("--follow/--no-follow", default=None, help="Wait for more rows (on for Kafka)."),
    option("--skip-bad", is_flag=True, help="Report and count a file's bad rows, and go on."),
    option("--sep", type=read_separator, metavar="CHAR", help="If not , ; | or tab."),
    option("--decimal", type=click.Choice([".", ","]), metavar="CHAR", help="The decimal mark."),
    option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read 01/02/2024."),
    option("--encoding", type=read_encoding, metavar="NAME", help="If not UTF-8."),
    names("--missing", help="Words or numbers for no value, in place of NA and such.", absent=None),
    option(
        "--kafka",
        multiple=True,
        callback=_settings,
        metavar="KEY=VALUE",
        help="A Kafka client setting.",
    ),
    option("--kafka-config", metavar="FILE", help="Such settings, one on each line."),
    option("--allow-gaps", is_flag=True, help="Go on though Kafka events expired unread."),
)
solving = together(
    reference,
    option("--ridge", type=_PENALTY, default=0.0, metavar="ALPHA", help="A ridge penalty."),
    option("--alpha", type=_PENALTY, metavar="ALPHA", help="An elastic-net penalty."),
    option("--l1-ratio", type=click.FloatRange(0, 1), metavar="R", help="Its lasso share (0.5)."),
    option("--standardize", is_flag=True, help="Apply --alpha to standardised features."),
    option(
        "--cov",
        type=click.Choice(["classical", "HC0", "HC1"], case_sensitive=False),
        metavar="KIND",
        help="Errors: classical, HC0 or HC1.",
    ),
    option("--cluster", metavar="KEY", help="Errors clustered by this column."),
    option("--absorb", metavar="KEY", help="Fixed effects for this column."),
    names("--endogenous", help="Features to instrument, by two-stage least squares."),
    names("--instruments", help="Their instruments."),
    level,
)
inference = together(
    option("--test", "tests", multiple=True, metavar="TEXT", help="Test, say, 'a = b, c = 1'."),
    option("--anova", is_flag=True, help="Add the analysis of variance."),
    option("--vif", is_flag=True, help="Add variance inflation factors."),
    option("--sequential", is_flag=True, help="Intervals and p-values that allow peeking."),
)
output = together(
    option("--json", "as_json", is_flag=True, help="Print JSON, one object on each line."),
    option(
        "-o",
        "--output",
        type=_new_file(".csv", ".tsv", ".parquet"),
        metavar="FILE",
        help="Write a .csv, .tsv or .parquet table.",
    ),
)
