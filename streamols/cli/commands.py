"""The commands and their help. The work is imported only when one runs, so --help is quick."""

from __future__ import annotations

import click

from streamols import __version__, flags
from streamols.cli.options import options, with_hyphens

_TERMS = (flags.TARGET, flags.FEATURES, flags.FORMULA, flags.WHERE)
_MODEL = (*_TERMS, flags.TIME, flags.HALF_LIFE, *flags.MODEL)

_sources = click.argument("sources", nargs=-1, metavar="SOURCE...")


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  streamols {line}" for line in lines)


@click.group(
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "token_normalize_func": with_hyphens,
    },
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


@streamols.command(
    epilog=_examples(
        "fit weather.csv -y humid -x temp,dewp,origin",
        "fit trips/ --formula 'log(fare) ~ log(miles) * borough' --where 'miles > 0'",
        "fit 'sales/*.parquet' -y units -x price --by store -o fits.csv",
        "fit panel.csv -y invest -x value,capital --absorb firm --cluster firm",
        "fit app.jsonl --follow -y latency -x size --time ts --half-life 1h",
        "fit kafka://localhost:9092/trips -y fare -x miles --state trips.ols",
    )
)
@_sources
@options(*_MODEL, flags.ROBUST, *flags.CHECKPOINTS)
@options(*flags.ESTIMATOR, flags.LEVEL, *flags.INFERENCE, *flags.REPORT, flags.PLOT, *flags.SOURCES)
def fit(sources: tuple[str, ...], **values: object) -> int:
    """Fit a model in one pass over the sources.

    With --state, the same command can be run again after any interruption, and every row counts
    exactly once. Ctrl-C saves and prints the fit so far.
    """
    from streamols.cli import actions

    return actions.fit(sources, values)


@streamols.command(
    epilog=_examples(
        "show model.ols",
        "show small.ols large.ols -o table.tex",
        "show model.ols -x temp,origin --reference origin=JFK --json",
        "show model.ols --test 'temp + dewp = 0' --plot coefficients.png",
    )
)
@click.argument("states", nargs=-1, required=True, metavar="STATE...")
@options(*flags.SAVED_STATE, flags.ROBUST, *flags.ESTIMATOR, flags.LEVEL, *flags.INFERENCE)
@options(*flags.REPORT, flags.PLOT)
def show(states: tuple[str, ...], **values: object) -> None:
    """Print what fit printed for a saved state, or solve it in another way.

    Several states are set side by side in one table.
    """
    from streamols.cli import actions

    actions.show(states, values)


@streamols.command(epilog=_examples("merge january.ols february.ols -o winter.ols"))
@click.argument("states", nargs=-1, required=True, metavar="STATE...")
@options(flags.MERGED_STATE)
def merge(states: tuple[str, ...], output: str) -> None:
    """Add up states that were fitted on different rows."""
    from streamols.cli import actions

    actions.merge(states, output)


@streamols.command(
    epilog=_examples(
        "predict model.ols new.csv --keep id -o predictions.parquet",
        "predict model.ols events.jsonl --follow --json --level 0.8",
    )
)
@click.argument("state")
@_sources
@options(*flags.SAVED_STATE, *flags.PREDICTION, flags.KEEP, *flags.ESTIMATOR, flags.LEVEL)
@options(*flags.OUTPUT, *flags.SOURCES)
def predict(state: str, sources: tuple[str, ...], **values: object) -> int:
    """Predict each row of the sources, with an interval."""
    from streamols.cli import actions

    return actions.predict(state, sources, values)


@streamols.command(
    epilog=_examples(
        "rolling returns.csv -y stock -x market --window 250 -o betas.parquet",
        "rolling weather.csv -y humid -x temp --by origin --time ts --duration 7d --plot p.png",
    )
)
@_sources
@options(*flags.WINDOW, *_MODEL, flags.REFERENCE)
@options(flags.KEEP, *flags.OUTPUT, flags.PLOT, *flags.SOURCES)
def rolling(sources: tuple[str, ...], **values: object) -> int:
    """Give the fit after every row, and its forecast from earlier rows."""
    from streamols.cli import actions

    return actions.rolling(sources, values)
