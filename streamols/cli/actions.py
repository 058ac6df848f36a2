"""What each command does with its flags. Those that read sources return an exit status."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import TYPE_CHECKING

import click

from streamols.analyses.by_method import solve_by_method
from streamols.cli.destination import Destination
from streamols.cli.report import Report, has_room_for_tests
from streamols.cli.signals import StopSignals
from streamols.cli.terminal import tell
from streamols.data.method import Method
from streamols.errors import listing
from streamols.fitting.fit_run import CHECKPOINT_SECONDS, open_fit_run
from streamols.fitting.progress import Display
from streamols.fitting.saved_method import for_sub_model, without_report, without_tests
from streamols.fitting.state_files import merge_state_files
from streamols.flags import FlagValues, description_from_flags, given_fields, method_options, spell
from streamols.inference.compatibility import check_method, description_for, overridden
from streamols.models.grouped import Grouped
from streamols.models.model import Model, load
from streamols.models.single import SingleModel
from streamols.results.fit import Fit
from streamols.results.group_fits import GroupFits
from streamols.sources.feed import any_is_live, total_size
from streamols.sources.files.local import STDIN
from streamols.sources.locate import find_sources
from streamols.sources.settings import Settings
from streamols.sources.source import Source
from streamols.sources.source_columns import as_text

if TYPE_CHECKING:
    from streamols.fitting.row_results import RowResults


def fit(names: Sequence[str], values: FlagValues) -> int:
    description = description_from_flags(values)
    method = description.method
    check_method(method, description, spell)
    report = Report(method, _destination(values, [*names, values["state"]]), values["plot"])
    report.check(grouped=_gives_a_fit_for_each_key(bool(description.keys), method))
    has_several_targets = len(description.targets) > 1
    if has_several_targets and (values["output"] or values["plot"]):
        raise ValueError("-o and --plot take one target; pass --state, and then use `show -y`")

    settings = _settings(values)
    sources = _sources(names, settings)
    live = any_is_live(sources)
    interval = CHECKPOINT_SECONDS if values["checkpoint"] is None else values["checkpoint"]
    description = description_for(method, description)
    with open_fit_run(description, sources, settings, tell, values["state"], interval) as run:
        live_table = (lambda: report.preview(run.model)) if live else None
        with StopSignals() as signals, Display(total_size(sources), live_table) as display:
            model = run.read(signals.was_received, display.advance)

    status = signals.exit_status(live=live)
    if status:
        tell("Stopped before the end: this is the fit of the rows so far.")
    for target in as_text(model.targets):
        report.give(model, solve_by_method(model, method, target=target, spell=spell))
    return status


def show(names: Sequence[str], values: FlagValues) -> None:
    from streamols.cli.side_by_side import ShownState, give_side_by_side

    destination = _destination(values, names)
    if len(names) > 1 and values["plot"]:
        raise ValueError("--plot draws one state, so name only one")
    states = []
    for name in names:
        model = load(name)
        try:
            method = _method_to_show(model, values, destination)
            solved = _solve(model, method, values)
        except ValueError as error:
            if len(names) == 1:
                raise
            raise ValueError(f"{name}: {error}") from error
        states.append(ShownState(name, model, solved, Report(method, destination, values["plot"])))
    if len(states) == 1:
        states[0].report.give(states[0].model, states[0].solved)
    else:
        give_side_by_side(states, destination)


def _method_to_show(model: Model, values: FlagValues, destination: Destination) -> Method:
    given = method_options(values)
    saved = _saved_method(model, values)
    method = overridden(saved, given)
    if _gives_a_fit_for_each_key(isinstance(model, Grouped), method) and not has_room_for_tests(
        destination
    ):
        method = overridden(without_tests(saved), given)
    return method


def merge(states: Sequence[str], output: str) -> None:
    total = merge_state_files(states, output, spell)
    noun = "state" if len(states) == 1 else "states"
    tell(f"{output}: {total.nobs:,.0f} rows from {len(states)} {noun}")


def predict(state: str, names: Sequence[str], values: FlagValues) -> int:
    from streamols.fitting.predictions import Predictions

    destination = _destination(values, [state, *names])
    settings = _settings(values)
    model = load(state)
    if len(model.targets) > 1 and not values["target"]:
        raise ValueError(
            f"the state has several targets; choose one of {listing(model.targets)} with -y"
        )
    method = overridden(without_report(_saved_method(model, values)), method_options(values))
    predictions = Predictions(
        model,
        method,
        _solve(model, method, values),
        settings,
        tell,
        mean=bool(values["mean"]),
        weight=values["weight"],
        keep=values["keep"] or (),
    )
    return _write_rows(predictions, _sources(names, settings), destination)


def rolling(names: Sequence[str], values: FlagValues) -> int:
    from streamols.fitting.paths import RollingFits

    destination = _destination(values, names)
    settings = _settings(values)
    sample = None
    if values["plot"]:
        from streamols.cli.path_sample import PathSample

        sample = PathSample(values["by"] or ())
    description = description_from_flags(values)
    fits = RollingFits(
        description,
        settings,
        tell,
        window=values["window"],
        min_rows=values["min_rows"],
        keep=values["keep"] or (),
        on_path=None if sample is None else sample.add,
    )
    only_draws = sample is not None and not (destination.output or destination.as_json)
    status = _write_rows(fits, _sources(names, settings), None if only_draws else destination)
    for name, level in fits.unseen_references.items():
        tell(f"No row had {name} = {level}, so the first level was the reference.")
    if sample is not None:
        sample.draw(values["plot"], str(description.targets[0]))
    return status


def _write_rows(
    results: RowResults, sources: Sequence[Source], destination: Destination | None
) -> int:
    if destination is not None and destination.output and destination.as_json:
        raise ValueError("pass --json or -o, not both")
    live = any_is_live(sources)
    rows_fill_the_screen = destination is not None and destination.is_terminal
    with (
        StopSignals() as signals,
        Display(total_size(sources), hidden=rows_fill_the_screen) as display,
        closing(results.read(sources, signals.was_received, display.advance)) as tables,
    ):
        if destination is None:
            for _ in tables:
                pass
        else:
            first = list(islice(tables, 1))  # only then is it known what the columns hold
            destination.write(chain(first, tables), live=live, varying=results.may_gain_columns)
    if results.n_bad:
        tell(f"Bad rows skipped: {results.n_bad:,}.")
    status = signals.exit_status(live=live)
    if status:
        tell("Stopped before the end: the output has only the rows so far.")
    return status


def _saved_method(model: Model, values: FlagValues) -> Method:
    if values["plain"]:
        return Method()
    return for_sub_model(model.description.method, model, values["target"], values["features"])


def _solve(model: SingleModel | Grouped, method: Method, values: FlagValues) -> Fit | GroupFits:
    return solve_by_method(
        model, method, target=values["target"], features=values["features"], spell=spell
    )


def _gives_a_fit_for_each_key(has_keys: bool, method: Method) -> bool:
    return has_keys and not (method.cluster or method.absorb)


def _destination(values: FlagValues, inputs: Iterable[str | None]) -> Destination:
    destination = Destination(**given_fields(Destination, values))
    destination.refuse_to_overwrite(inputs)
    return destination


def _settings(values: FlagValues) -> Settings:
    try:
        return Settings(**given_fields(Settings, values), spell=spell)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _sources(names: Sequence[str], settings: Settings) -> list[Source]:
    if not names and sys.stdin.isatty():
        raise ValueError("name a source, or pipe rows in")
    return find_sources(names or [STDIN], settings, tell)
