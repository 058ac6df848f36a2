"""The commands and their help. Each imports what it needs only when it runs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from streamols import __version__
from streamols.cli import flags
from streamols.cli.flags import option, take


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  streamols {line}" for line in lines)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=_examples(
        "fit weather.csv -y humid -x temp,dewp,origin",
        "fit logs/ -y latency -x 'size_*' --state model.ols",
        "predict model.ols new.parquet -o predictions.csv",
    ),
)
@click.version_option(__version__, prog_name="streamols")
def streamols() -> None:
    """Exact least squares on data of any size, or data that never end.

    A SOURCE is a CSV, TSV or JSON Lines file (plain, gzip, bzip2 or zstd), a Parquet or Arrow
    file, a folder, a glob, - for standard input, or kafka://host:port/topic.
    """


def _spec(given: dict[str, Any]) -> Any:
    from streamols.cli.spec import Spec

    given["features"] = given["features"] or ("*",)
    return Spec.from_flags(**{k: given.pop(k) for k in Spec.__dataclass_fields__ if k in given})


@streamols.command(
    epilog=_examples(
        "fit weather.csv -y humid -x temp,dewp,origin",
        "fit 'sales/*.parquet' -y units -x price --by store -o fits.csv",
        "fit panel.csv -y invest -x value,capital --absorb firm --cluster firm",
        "fit app.jsonl --follow -y latency -x size --time ts --half-life 1h",
        "fit kafka://localhost:9092/trips -y fare -x miles --state trips.ols",
    )
)
@flags.sources
@flags.model
@option("--robust", is_flag=True, help="Heteroskedasticity-robust errors (HC1).")
@option("--state", metavar="PATH", help="Continue from this state, and checkpoint to it.")
@option(
    "--checkpoint",
    type=click.FloatRange(0),
    default=2.0,
    metavar="SECONDS",
    help="Time between checkpoints (2).",
)
@flags.solving
@flags.inference
@flags.output
@flags.plot
@flags.reading
def fit(sources: tuple[str, ...], state: str | None, checkpoint: float, **given: Any) -> int:
    """Fit a model in one pass over the sources.

    With --state, the same command can be run again after any interruption, and every row counts
    exactly once. Ctrl-C saves and prints the fit so far.
    """
    from streamols.cli.learning import learn
    from streamols.cli.report import Report
    from streamols.cli.solving import Method
    from streamols.sources.settings import Settings

    method, report, settings = (
        take(Method, given),
        take(Report, given),
        replace(take(Settings, given), spell=flags.as_flag),
    )
    report.check(
        method, grouped=bool(given["by"]) and not method.key, decays=bool(given["half_life"])
    )
    report.refuse_to_overwrite([*sources, state])
    spec = method.prepared(_spec(given))
    saved, status = learn(
        sources, spec, settings, state, checkpoint, lambda saved: report.preview(saved, method)
    )
    report.give(saved, method)
    return status


@streamols.command(
    epilog=_examples(
        "show model.ols",
        "show model.ols -x temp,origin --reference origin=JFK --json",
        "show model.ols --test 'temp + dewp = 0' --plot coefficients.png",
    )
)
@click.argument("state")
@option("-y", "--target", metavar="COLUMN", help="Another column as the target.")
@flags.names("-x", "--features", help="A sub-model's features, or patterns.")
@option("--robust", is_flag=True, help="Insist on robust errors (HC1).")
@flags.solving
@flags.inference
@flags.output
@flags.plot
def show(state: str, **given: Any) -> None:
    """Solve a saved state, or a sub-model of it."""
    from streamols.cli.report import Report
    from streamols.cli.solving import Method
    from streamols.cli.states import Saved

    report = take(Report, given)
    report.refuse_to_overwrite([state])
    report.give(Saved.open(state), Method.for_state(given))


@streamols.command(epilog=_examples("merge january.ols february.ols -o winter.ols"))
@click.argument("states", nargs=-1, required=True, metavar="STATE...")
@option("-o", "--output", required=True, metavar="PATH", help="Where to save the merged state.")
def merge(states: tuple[str, ...], output: str) -> None:
    """Add up states that were fitted on different rows."""
    from streamols.cli.states import merge_states
    from streamols.cli.terminal import tell

    rows = merge_states(states, output).model.nobs
    tell(f"{output}: {rows:,.0f} rows from {len(states)} state{'s' * (len(states) > 1)}")


@streamols.command(
    epilog=_examples(
        "predict model.ols new.csv --keep id -o predictions.parquet",
        "predict model.ols events.jsonl --follow --json --level 0.8",
    )
)
@click.argument("state")
@flags.sources
@option("-y", "--target", metavar="COLUMN", help="Another column as the target.")
@flags.names("-x", "--features", help="A sub-model's features, or patterns.")
@option("--mean", is_flag=True, help="Intervals for the mean, not for a new outcome.")
@option("--weight", metavar="COLUMN", help="The new rows' precision weights.")
@flags.keep
@flags.solving
@flags.output
@flags.reading
def predict(state: str, sources: tuple[str, ...], **given: Any) -> int:
    """Predict each row of the sources, with an interval."""
    from streamols.cli.predicting import predict
    from streamols.cli.solving import Method
    from streamols.cli.states import Saved
    from streamols.cli.tables import Destination
    from streamols.sources.settings import Settings

    settings, destination = (
        replace(take(Settings, given), spell=flags.as_flag),
        take(Destination, given),
    )
    destination.refuse_to_overwrite([state, *sources])
    return predict(
        Saved.open(state), sources, Method.for_state(given), settings, destination, **given
    )


@streamols.command(
    epilog=_examples(
        "rolling returns.csv -y stock -x market --window 250 -o betas.parquet",
        "rolling weather.csv -y humid -x temp --by origin --time ts --duration 7d --plot p.png",
    )
)
@flags.sources
@option("--window", type=click.IntRange(1), metavar="N", help="Use the last N rows.")
@option("--duration", type=flags.span, metavar="SPAN", help="Use the last 7d, say, of --time.")
@option("--min-rows", type=click.IntRange(0), metavar="N", help="The rows that a fit needs.")
@flags.model
@flags.reference
@flags.keep
@flags.output
@flags.plot
@flags.reading
def rolling(sources: tuple[str, ...], **given: Any) -> int:
    """Give the fit after every row, and its forecast from earlier rows."""
    from streamols.cli.rolling import Rolling
    from streamols.cli.tables import Destination
    from streamols.sources.settings import Settings

    settings, destination = (
        replace(take(Settings, given), spell=flags.as_flag),
        take(Destination, given),
    )
    destination.refuse_to_overwrite(sources)
    return Rolling(_spec(given), **given).run(sources, settings, destination)
