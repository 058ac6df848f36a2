"""Running the jobs in pipelines/, and doing so safely on the embedded runner."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.runner import PipelineResult

from streamols.data.formula.syntax import FormulaError
from streamols.text import printable

EMBEDDED = "FnApiRunner"


@contextmanager
def listening_on_loopback() -> Iterator[None]:
    """Within this, gRPC servers that ask for every interface get only localhost.

    With worker processes or threads, `FnApiRunner` opens unauthenticated ports that serve the
    job's data and any local file. It binds them to `[::]`, and has no option for it.

    Example:
        >>> with listening_on_loopback(), beam.Pipeline("FnApiRunner") as pipeline:
        ...     _ = pipeline | beam.Create([1])
    """
    create = grpc.server

    def on_loopback(*args: Any, **kwargs: Any) -> grpc.Server:
        server = create(*args, **kwargs)
        bind = server.add_insecure_port
        server.add_insecure_port = lambda address: bind(address.replace("[::]:", "localhost:"))
        return server

    grpc.server = on_loopback
    try:
        yield
    finally:
        grpc.server = create


def print_line(text: str, *, error: bool = False) -> None:
    """One write, so that the lines of several workers do not mix."""
    print(f"{text}\n", end="", file=sys.stderr if error else sys.stdout, flush=True)


def run(
    build: Callable[[beam.Pipeline], object], flags: list[str], *, live: bool = False
) -> PipelineResult:
    """Build a pipeline and run it to its end. A mistake of the user's exits with one message.

    Args:
        build: Adds the job's steps to a pipeline.
        flags: Beam's own command-line options.
        live: Whether the source has no end.
    """
    options = PipelineOptions(flags)
    standard = options.view_as(StandardOptions)
    standard.runner = standard.runner or EMBEDDED  # Beam's default downloads a program
    if standard.runner == EMBEDDED:  # other runners have options that Python does not know
        _refuse_unknown_options(options, flags)
    else:
        standard.streaming = standard.streaming or live
    try:
        pipeline = beam.Pipeline(options=options)
        build(pipeline)
        with listening_on_loopback():
            result = pipeline.run()
            result.wait_until_finish()
    except FormulaError as error:  # It has made its text safe, and points at it from a new line.
        sys.exit(f"error: {error}")
    except (ValueError, OSError) as error:
        sys.exit(f"error: {printable(str(error))}")
    return result


def _refuse_unknown_options(options: PipelineOptions, flags: list[str]) -> None:
    given = {flag[2:].partition("=")[0] for flag in flags if flag.startswith("--")}
    retained = set(options.get_all_options(retain_unknown_options=True))
    unknown = (given & retained) - set(options.get_all_options())
    if unknown:
        sys.exit(f"error: there is no option --{min(unknown)}")
