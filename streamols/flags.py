"""The one table of flags, from which the command line and the Beam jobs build their parsers.

A flag has the name of the option that it sets, so `half_life` is `--half-life`, and `--half_life`
works too. A parser only collects the text of each flag, and `Flag.value_of` reads it.
"""

from __future__ import annotations

import csv
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from streamols.data.description import TICKS_PER_SECOND, Description
from streamols.data.method import Method
from streamols.data.spans import read_span
from streamols.inference.robust_kinds import COVARIANCE_KINDS

# The value of each flag, by name. One that was not given is absent or None.
FlagValues = Mapping[str, Any]


def only_value(values: Sequence[object]) -> object:
    """The value of a flag that takes one. It may be repeated, but not contradicted."""
    if len(set(values)) > 1:
        raise ValueError("it takes one value, but was repeated with another; keep one")
    return values[0]


def _all_names(lists: Sequence[str]) -> list[str]:
    """Names with commas between them. One that has a comma goes in double quotes."""
    names = []
    for text in lists:
        names += [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]
    return [name for name in dict.fromkeys(names) if name]


def _distinct_settings(pairs: Sequence[str]) -> tuple[str, ...]:
    """For a flag that is repeated as NAME=VALUE. No value is shown, since some are passwords."""
    values: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if values.setdefault(name.strip(), value) != value:
            raise ValueError(f"it gives {name!r} two values; keep one")
    return tuple(pairs)


def _level_of_each_column(pairs: Sequence[str]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise ValueError("write it as COLUMN=LEVEL")
    return dict(pair.split("=", 1) for pair in _distinct_settings(pairs))


def _span(text: str) -> float | timedelta:
    length = read_span(text)
    if not length:
        raise ValueError(f"{text!r} is not positive")
    return length


def _coverage(text: str) -> float:
    share = float(text)
    if not 0.5 <= share < 1:
        raise ValueError(f"it must be at least 0.5 and under 1, not {text}; 0.95 is a 95% interval")
    return share


def _number(kind: type[float], least: int, most: float = math.inf) -> Callable[[str], float]:
    def read(text: str) -> float:
        wanted = "a whole number" if kind is int else "a number"
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            raise ValueError(f"{text!r} is not {wanted} {limits}")
        return value

    return read


def _one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise ValueError(f"{text!r} is not one of {', '.join(map(repr, choices))}")

    return read


def _new_file(*suffixes: str) -> Callable[[str], str]:
    def read(name: str) -> str:
        path = Path(name)
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"the name must end in one of {', '.join(suffixes)}")
        if not path.parent.is_dir() or path.is_dir():
            raise ValueError(f"{name} cannot be made: check its folder")
        return name

    return read


def spellings_of(name: str) -> list[str]:
    """The long flag for an option, with hyphens and with underscores."""
    return list(dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"]))


@dataclass(frozen=True)
class Flag:
    """One row of the table.

    Attributes:
        name: The option that it sets.
        metavar: Stands for its value in the help. A flag with none is a switch.
        read: Turns one text into a value, or raises `ValueError`.
        gather: Makes one value of all those that were given.
        short: Its one-letter form.
        long: Its long form, where that is not its name.
        has_opposite: Whether it is a switch that `--no-NAME` turns off.
    """

    name: str
    metavar: str | None
    help: str
    read: Callable[[str], object] = str
    gather: Callable[[Sequence[Any]], object] = only_value
    short: str | None = None
    long: str | None = None
    required: bool = False
    has_opposite: bool = False

    @property
    def spellings(self) -> list[str]:
        """Every way to type it. The first is the one for messages."""
        long_forms = spellings_of(self.long or self.name)
        return [self.short, *long_forms] if self.short else long_forms

    def value_of(self, texts: Sequence[str]) -> object:
        """The value of a flag that was given one or more times."""
        return self.gather([self.read(text) for text in texts])


def _switch(name: str, help: str) -> Flag:
    return Flag(name, None, help)


def _names(name: str, help: str, short: str | None = None) -> Flag:
    return Flag(name, "A,B", help, gather=_all_names, short=short)


TARGET = Flag("target", "COLUMN", "The column to explain.", short="-y")
FORMULA = Flag("formula", "TEXT", "In place of -y and -x, such as 'log(y) ~ a * b + C(hour)'.")
WHERE = Flag("where", "TEXT", "Use only these rows, such as 'year >= 2020'.")
FEATURES = _names("features", "Columns, or patterns such as 'lag_*' (all the others).", "-x")
TIME = Flag("time", "COLUMN", "Each row's date or time.")
HALF_LIFE = Flag("half_life", "SPAN", "Forget: 500 (rows), or 12h with --time.", _span)
MODEL = (
    _names("categories", "Features whose numbers are codes, not amounts."),
    _names("by", "One fit for each value of these columns."),
    Flag("weight", "COLUMN", "Each row's weight."),
    Flag(
        "weights",
        "KIND",
        "precision (the default) or frequency.",
        _one_of("precision", "frequency"),
    ),
    _switch("frequency", "The weights are counts of rows."),
    _switch("no_intercept", "Fit through 0."),
    Flag(
        "time_unit",
        "UNIT",
        "Of times that are numbers: s, ms, us or ns.",
        _one_of(*TICKS_PER_SECOND),
    ),
)
ROBUST = _switch("robust", "Heteroskedasticity-robust errors (HC1).")

NOTATION = (
    Flag("sep", "CHAR", "The separator, if not , ; | or tab."),
    Flag("decimal", "CHAR", "The decimal mark.", _one_of(".", ",")),
    Flag(
        "date_order",
        "ORDER",
        "How to read 01/02/03: dmy, mdy or ymd.",
        _one_of("dmy", "mdy", "ymd"),
    ),
    Flag("encoding", "NAME", "The encoding, if not UTF-8."),
    _names("missing", "Words or numbers for no value, in place of NA and such."),
    _names("names", "The columns of a file with no header, or one too short."),
    Flag("comment", "CHAR", "Skip lines that start with this; '' skips none."),
    Flag("tables", "WHICH", "Of a file with several: first or all.", _one_of("first", "all")),
    Flag("sheet", "NAME", "The sheet of a workbook, if several have the columns."),
)
SOURCES = (
    Flag("follow", None, "Wait for more rows (on for Kafka).", has_opposite=True),
    _switch("skip_bad", "Report and count a file's bad rows, and go on."),
    *NOTATION,
    Flag("kafka", "KEY=VALUE", "A Kafka client setting.", gather=_distinct_settings),
    Flag("kafka_config", "FILE", "Such settings, one on each line."),
    _switch("allow_gaps", "Go on though Kafka events expired unread."),
)
CHECKPOINTS = (
    Flag("state", "PATH", "Continue from this state, and checkpoint to it."),
    Flag("checkpoint", "SECONDS", "Time between checkpoints (2).", _number(float, 0)),
)

REFERENCE = Flag(
    "reference", "COLUMN=LEVEL", "A category's reference level.", gather=_level_of_each_column
)
ESTIMATOR = (
    REFERENCE,
    Flag("ridge", "ALPHA", "A ridge penalty.", _number(float, 0)),
    Flag("alpha", "ALPHA", "An elastic-net penalty.", _number(float, 0)),
    Flag("l1_ratio", "R", "Its lasso share (0.5).", _number(float, 0, 1)),
    _switch("standardize", "Apply --alpha to standardised features."),
    Flag("cov", "KIND", f"Errors: {', '.join(COVARIANCE_KINDS)}.", _one_of(*COVARIANCE_KINDS)),
    Flag("cluster", "KEY", "Errors clustered by this column."),
    Flag("absorb", "KEY", "Fixed effects for this column."),
    _names("endogenous", "Features to instrument, by two-stage least squares."),
    _names("instruments", "Their instruments."),
)
LEVEL = Flag("level", "P", "The coverage of intervals (0.95).", _coverage)
INFERENCE = (
    Flag("tests", "TEXT", "Test, say, 'a = b, c = 1'.", gather=tuple, long="test"),
    _switch("anova", "Add the analysis of variance."),
    _switch("vif", "Add variance inflation factors."),
    _switch("sequential", "Intervals and p-values that allow peeking."),
)
SAVED_STATE = (
    Flag("target", "COLUMN", "Another column as the target.", short="-y"),
    _names("features", "A sub-model's features, or patterns.", "-x"),
    _switch("plain", "Ignore how the state was solved when it was fitted."),
)
PREDICTION = (
    _switch("mean", "Intervals for the mean, not for a new outcome."),
    Flag("weight", "COLUMN", "The new rows' precision weights."),
)
WINDOW = (
    Flag("window", "N", "Use the last N rows.", _number(int, 1)),
    Flag("duration", "SPAN", "Use the last 7d, say, of --time.", _span),
    Flag("min_rows", "N", "The rows that a fit needs.", _number(int, 0)),
)

KEEP = _names("keep", "More columns to copy to the output; patterns work.")
_DATA_SUFFIXES = (".csv", ".tsv", ".parquet")
DOCUMENT_SUFFIXES = (".md", ".tex", ".html", ".txt")
_JSON = Flag("as_json", None, "Print JSON, one object on each line.", long="json")
OUTPUT = (
    _JSON,
    Flag(
        "output",
        "FILE",
        "Write a .csv, .tsv or .parquet table.",
        _new_file(*_DATA_SUFFIXES),
        short="-o",
    ),
)
REPORT = (
    _JSON,
    Flag(
        "output",
        "FILE",
        "Write a table: .csv, .tsv, .parquet, .md, .tex, .html or .txt.",
        _new_file(*_DATA_SUFFIXES, *DOCUMENT_SUFFIXES),
        short="-o",
    ),
)
PLOT = Flag(
    "plot", "FILE", "Draw the result, as .png, .svg or .pdf.", _new_file(".png", ".svg", ".pdf")
)
MERGED_STATE = Flag("output", "PATH", "Where to save the merged state.", short="-o", required=True)

_SAID_BY_A_FORMULA = {
    "target": "y ~ a + b",
    "features": "y ~ a + b",
    "categories": "y ~ C(a)",
    "no_intercept": "y ~ 0 + a",
    "endogenous": "y ~ a | price ~ tax",
    "instruments": "y ~ a | price ~ tax",
}

# The options whose flag is not simply their name.
_IRREGULAR = {
    "target": "-y",
    "targets": "-y",
    "features": "-x",
    "keys": "--by",
    "intercept": "--no-intercept",
    "tests": "--test",
    "as_json": "--json",
    "output": "-o",
}


def spell(option: str, value: object = None) -> str:
    """An option as it is typed on a command line.

    Args:
        option: Its name in Python.
        value: What it is set to, if the message should show that.

    >>> spell("date_order", "dmy"), spell("skip_bad", True), spell("intercept", False)
    ('--date-order dmy', '--skip-bad', '--no-intercept')
    """
    flag = _IRREGULAR.get(option) or spellings_of(option)[0]
    if value is None or isinstance(value, bool):
        return flag
    if isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    if value in ("", "#"):  # A shell would drop these.
        value = f"'{value}'"
    return f"{flag} {value}"


def given_fields(record: type, values: FlagValues) -> dict[str, Any]:
    """The flags that were given and are named like the fields of a dataclass."""
    given = {}
    for field in fields(record):
        value = values.get(field.name)
        if value is not None:
            given[field.name] = tuple(value) if isinstance(value, list) else value
    return given


def method_options(values: FlagValues) -> dict[str, Any]:
    """The fields of a `Method` that the flags for a saved state override."""
    options = given_fields(Method, values)
    if values.get("robust") and options.setdefault("cov", "HC1") == "classical":
        raise ValueError("--robust cannot be combined with --cov classical")
    return options


def description_from_flags(values: FlagValues) -> Description:
    """The model that some flags ask for. Its features and categories may still be patterns.

    Args:
        values: The value of each flag, by name.

    >>> description_from_flags({"target": "y", "features": ["x"], "by": ["shop"]}).columns
    ('x', 'y', 'shop')
    """
    _check_model_flags(values)
    options: dict[str, Any] = {
        "where": values.get("where"),
        "weights": "frequency" if _has_frequency_weights(values) else "precision",
        "half_life": values.get("half_life"),
        "robust": bool(values.get("robust")),
    }
    roles: dict[str, Any] = {name: values.get(name) for name in ("weight", "time", "time_unit")}
    keys = values.get("by") or ()
    if values.get("formula") is not None:
        description = Description.checked(formula=values["formula"], **roles, **options)
        if not description.targets:
            raise ValueError("--formula needs a target, as in 'y ~ x'")
        description = description.with_keys(keys)
    else:
        features = values.get("features") or ["*"]
        description = Description.checked(
            features, intercept=not values.get("no_intercept"), **options
        )
        description = description.with_columns(values["target"], keys=keys, **roles)
        # The categories can be checked against the features only once a header has settled both.
        description = replace(description, categories=tuple(values.get("categories") or ()))
    method = replace(description.method, **given_fields(Method, values))
    return replace(description.with_duration(values.get("duration")), method=method)


def _has_frequency_weights(values: FlagValues) -> bool:
    return bool(values.get("frequency")) or values.get("weights") == "frequency"


def _check_formula_flags(values: FlagValues) -> None:
    if values.get("formula") is None:
        if not values.get("target"):
            raise ValueError("name the target with -y, or pass --formula")
        return
    for option, example in _SAID_BY_A_FORMULA.items():
        if values.get(option):
            raise ValueError(
                f"{spell(option)} cannot be combined with --formula; "
                f"say it in the formula, as in '{example}'"
            )


def _check_model_flags(values: FlagValues) -> None:
    _check_formula_flags(values)
    if values.get("frequency") and values.get("weights") == "precision":
        raise ValueError("--frequency cannot be combined with --weights precision")
    if _has_frequency_weights(values) and not values.get("weight"):
        raise ValueError("--frequency needs --weight")
    if values.get("time"):
        return
    if isinstance(values.get("half_life"), timedelta):
        raise ValueError("a --half-life with a unit needs --time")
    for option in ("time_unit", "duration"):
        if values.get(option):
            raise ValueError(f"{spell(option)} needs --time")
