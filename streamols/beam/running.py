"""What the jobs in pipelines/ share: their options, and running on the embedded runner safely."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from datetime import timedelta
from functools import partial
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from streamols.beam.reader import FileReader
from streamols.data.spans import read_span
from streamols.data.values import to_number
from streamols.sources.arguments import split_names
from streamols.sources.epochs import are_past_any_date
from streamols.sources.selection import ColumnContent, HeaderIndex
from streamols.sources.settings import Notation
from streamols.text import printable

EMBEDDED = "FnApiRunner"


@contextmanager
def listening_on_loopback() -> Iterator[None]:
    """Within this, gRPC servers that ask for every interface get only localhost.

    With worker processes or threads, `FnApiRunner` opens unauthenticated ports that serve the
    job's data and any local file. It binds them to `[::]`, and has no option for it.
    """
    create = grpc.server

    def on_loopback(*args: Any, **kwargs: Any) -> Any:
        server = create(*args, **kwargs)
        bind = server.add_insecure_port
        server.add_insecure_port = lambda address: bind(address.replace("[::]:", "localhost:"))
        return server

    grpc.server = on_loopback
    try:
        yield
    finally:
        grpc.server = create


def span(text: str) -> float | timedelta:
    """A timedelta from text with a unit, such as 15m, 6h or 7d, and else a number."""
    try:
        return read_span(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def duration(text: str) -> float:
    """Seconds, from text such as 90, 15m, 6h, 7d or inf."""
    return math.inf if text.lower() == "inf" else to_number(span(text), None)


class _StoreOnce(argparse.Action):
    """Refuses a second value for a flag, where argparse would keep the last."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        given = vars(namespace).setdefault("_given", {})
        if given.setdefault(self.dest, values) != values:
            cause = "it takes one value, but was repeated with another; keep one"
            raise argparse.ArgumentError(self, cause)
        setattr(namespace, self.dest, values)


def job_parser(description: str | None, *, events: bool = False) -> argparse.ArgumentParser:
    """The options of a model and its input. With `events`, the input is for `ReadEvents`."""
    parser = argparse.ArgumentParser(
        description=description,
        epilog=f"Other options go to Beam. The runner is {EMBEDDED} unless --runner names one.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.register("action", None, _StoreOnce)  # for every flag that names no action
    add = parser.add_argument
    add_names = partial(add, type=split_names, action="extend")
    add_input = add if events else partial(add, nargs="+", action="extend")
    add_input("--input", required=True, help="Parquet, CSV or JSON Lines")
    add("--sep", help="the separator, if not , ; | or tab")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="the decimal mark")
    add("--date-order", "--date_order", choices=["dmy", "mdy"], help="how to read 01/02/2024")
    add("--encoding", help="if not UTF-8")
    add_names("--missing", help="the words or numbers for no value")
    add("-y", "--target", required=True)
    add_names("-x", "--features", required=True, help="separated by commas")
    add_names("--categories", default=[], help="the features that are not numbers")
    add_names("--by", default=[], help="fit each value of these columns")
    add("--weight", help="the column of weights")
    add("--weights", choices=["precision", "frequency"], default="precision")
    add("--time", required=events, help="the column of event times")
    add("--half_life", type=span, help="forget old rows, such as 6h")
    add("--no_intercept", action="store_true")
    add("--robust", action="store_true", help="heteroskedasticity-robust errors")
    if events:
        add("--follow", type=duration, metavar="IDLE", help="read on until idle so long, or inf")
        add("--max_delay", type=duration, default=60.0, help="of a followed row; default: 60s")
    return parser


def model_arguments(job: argparse.Namespace) -> dict[str, Any]:
    """For `FitGlobally`, `FitPerKey` and `PredictThenLearn`."""
    shared = "target", "features", "weight", "weights", "time", "half_life", "robust"
    categories = HeaderIndex(job.features).spelt(job.categories)
    derived = {"categories": categories, "intercept": not job.no_intercept}
    return {name: getattr(job, name) for name in shared} | derived


def reader_arguments(job: argparse.Namespace) -> dict[str, Any]:
    """For `ReadBlocks`, or for `ReadEvents` if the parser was for events."""
    columns = dict.fromkeys(filter(None, [job.target, *job.features, job.weight, job.time]))
    # A key that is also a numeric feature has to be read as a number.
    keys = [name for name in job.by if name not in columns]
    text = dict.fromkeys([*model_arguments(job)["categories"], *keys])
    arguments = {"columns": list(columns), "text": list(text)}
    arguments |= _notation(job)
    if "follow" in job:
        arguments |= {"time": job.time, "follow": job.follow, "max_delay": job.max_delay}
    return arguments


def _notation(job: argparse.Namespace) -> dict[str, Any]:
    return {field.name: getattr(job, field.name) for field in fields(Notation)}


def check_half_life(job: argparse.Namespace, saved: float | None = None) -> None:
    """Refuse at launch a half-life whose unit is not that of the first file's times.

    `saved` is the half-life of a state that the job continues, which keeps its meaning.
    """
    if not (job.half_life and job.time):
        return
    patterns = [job.input] if isinstance(job.input, str) else job.input
    kind, times = FileReader([job.time], **_notation(job)).first_values(patterns, job.time)
    has_unit = isinstance(job.half_life, timedelta)
    if kind is ColumnContent.DATE and not has_unit and job.half_life != saved:
        raise ValueError(
            f"{job.time!r} holds dates, so --half_life needs a unit, such as 7d, 12h or 30s"
        )
    if has_unit and are_past_any_date(times):
        remedy = "convert them to seconds"
        if "follow" not in job:  # only a batch job takes times in any unit
            remedy += ", or give --half_life as a bare number in their own unit"
        raise ValueError(
            f"--half_life has a unit, but the times in {job.time!r} are too large to be seconds "
            f"since 1970; {remedy}"
        )


def print_line(text: str, *, error: bool = False) -> None:
    """One write, so that the lines of several workers do not mix."""
    print(f"{text}\n", end="", file=sys.stderr if error else sys.stdout, flush=True)


def run(build: Callable[[beam.Pipeline], object], flags: list[str], *, live: bool = False) -> Any:
    """Build a pipeline under Beam's command-line options, and run it to its end."""
    options = PipelineOptions(flags)
    standard = options.view_as(StandardOptions)
    standard.runner = standard.runner or EMBEDDED  # Beam's default downloads a program
    if standard.runner == EMBEDDED:  # other runners have options that Python does not know
        given = {flag[2:].partition("=")[0] for flag in flags if flag.startswith("--")}
        unknown = given & set(options.get_all_options(retain_unknown_options=True))
        if unknown := unknown - set(options.get_all_options()):
            sys.exit(f"error: there is no option --{min(unknown)}")
    else:
        standard.streaming = standard.streaming or live
    try:
        pipeline = beam.Pipeline(options=options)
        build(pipeline)
        with listening_on_loopback():
            result = pipeline.run()
            result.wait_until_finish()
    except (ValueError, OSError) as error:
        sys.exit(f"error: {printable(str(error))}")
    return result
