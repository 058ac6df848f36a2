"""The flags of the jobs in pipelines/, and the arguments of the transforms that they stand for."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from streamols import flags
from streamols.beam.job_runner import EMBEDDED
from streamols.beam.reader import FileReader
from streamols.data.description import Description
from streamols.data.formula.factors import Need
from streamols.data.spans import read_span
from streamols.data.values import to_number
from streamols.flags import Flag, description_from_flags, given_fields, only_value, spellings_of
from streamols.sources.selection import HeaderIndex
from streamols.sources.settings import Notation
from streamols.sources.source_columns import as_text
from streamols.sources.time_units import check_time_column
from streamols.state.ledger import Ledger


def duration(text: str) -> float:
    """Seconds, from text such as 90, 15m, 6h, 7d or inf."""
    if text.lower() == "inf":
        return math.inf
    try:
        return to_number(read_span(text), None)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


class _Gather(argparse.Action):
    """Makes one value of every use of a flag, where argparse would keep only the last."""

    def __init__(
        self, value_of: Callable[[Sequence[Any]], object] = only_value, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self._value_of = value_of

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        uses = vars(namespace).setdefault("uses_by_flag", {}).setdefault(self.dest, [])
        uses.append(values)
        try:
            setattr(namespace, self.dest, self._value_of(uses))
        except ValueError as error:
            raise argparse.ArgumentError(self, str(error)) from None


def add_flag(parser: argparse.ArgumentParser, flag: Flag) -> None:
    """Add a flag of the shared table. Its value is None if it is not given."""
    add = partial(parser.add_argument, *flag.spellings, dest=flag.name, help=flag.help)
    if flag.metavar is None:
        add(action="store_true", default=None)
    else:
        add(action=_Gather, value_of=flag.value_of, metavar=flag.metavar, required=flag.required)


def job_parser(description: str | None, *, events: bool = False) -> argparse.ArgumentParser:
    """The flags of a model and its input. With `events`, the input is for `ReadEvents`."""
    parser = argparse.ArgumentParser(
        description=description,
        epilog=f"Other options go to Beam. The runner is {EMBEDDED} unless --runner names one.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.register("action", None, _Gather)  # for every flag that names no action
    add_input = partial(parser.add_argument, "--input", required=True, help="The rows.")
    if events:
        add_input(metavar="FILE")
        _add_flags_for_following(parser)
    else:
        add_input(metavar="FILE", nargs="+", action="extend")

    # A worker sees no header and only some rows, so it can settle neither a pattern nor an order.
    features = replace(flags.FEATURES, help="The columns that explain it.")
    time = replace(flags.TIME, required=events)
    half_life = replace(flags.HALF_LIFE, help="Forget old rows by --time, such as 6h.")
    terms = (flags.TARGET, features, flags.FORMULA, flags.WHERE)
    model = (*terms, time, half_life, *flags.MODEL, flags.ROBUST)
    for flag in (*model, *flags.NOTATION):
        add_flag(parser, flag)
    return parser


def _add_flags_for_following(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, type=duration)
    add("--follow", metavar="IDLE", help="Read on until the file is idle so long, or inf.")
    add(*spellings_of("max_delay"), default=60.0, help="How late a followed row may be (60s).")


def _description(job: argparse.Namespace) -> Description:
    """The model of the flags. It is kept beside them, since it may take a look at a file."""
    if "description" not in job:
        job.description = _with_formula(job) if job.formula is not None else _with_features(job)
    return job.description


def _with_features(job: argparse.Namespace) -> Description:
    description = description_from_flags(vars(job))
    if not job.features:
        raise ValueError("name the features with -x, or pass --formula")
    categories = HeaderIndex(job.features).resolve_names(as_text(description.categories))
    return replace(description, categories=tuple(categories))


def _with_formula(job: argparse.Namespace) -> Description:
    description = description_from_flags(vars(job))
    if len(description.targets) > 1:
        raise ValueError("a job reports on one target; for several, use FitGlobally")
    if not description.awaits_columns:
        return description
    return FileReader((), **_notation(job)).with_dot_explained(_patterns(job), description)


def _patterns(job: argparse.Namespace) -> list[str]:
    return [job.input] if isinstance(job.input, str) else job.input


def _spell_beside_formula(option: str, value: object = None) -> str:
    """A formula declares its own categories."""
    return "C(...) in the formula" if option == "categories" else flags.spell(option, value)


def _notation(job: argparse.Namespace) -> dict[str, Any]:
    spell = flags.spell if job.formula is None else _spell_beside_formula
    return given_fields(Notation, vars(job)) | {"spell": spell}


def model_arguments(job: argparse.Namespace) -> dict[str, Any]:
    """For `FitGlobally`, `FitPerKey` and `PredictThenLearn`."""
    description = _description(job)
    names = ("categories", "intercept", "weight", "weights", "time", "time_unit", "robust")
    arguments = {name: getattr(description, name) for name in names}
    arguments |= {"where": job.where, "half_life": job.half_life}
    if description.formula:
        return arguments | {"formula": description.formula}
    return arguments | {"target": job.target, "features": description.features}


def _text_columns(description: Description) -> list[Hashable]:
    """Those to read as labels. A filter can still compare such a category or key with a number."""
    needs = replace(description, keys=()).column_needs
    labels = [name for name, need in needs.items() if need is Need.LABEL]
    # A key that is also a numeric feature has to be read as a number.
    in_the_model = replace(description, keys=(), where=None).columns
    keys = [name for name in description.keys if name not in in_the_model]
    return list(dict.fromkeys([*description.categories, *labels, *keys]))


def reader_arguments(job: argparse.Namespace) -> dict[str, Any]:
    """For `ReadBlocks`, or for `ReadEvents` if the parser was for events."""
    description = _description(job)
    arguments = {"columns": list(description.columns), "text": _text_columns(description)}
    arguments |= _notation(job)
    if "follow" in job:
        for name in ("time", "time_unit", "follow", "max_delay"):
            arguments[name] = getattr(job, name)
    return arguments


def check_times(job: argparse.Namespace, saved_half_life: float | None = None) -> None:
    """Refuse at launch a half-life or a time unit that does not suit the first file's times.

    Args:
        job: The flags.
        saved_half_life: That of a state which the job continues. As a bare number, it keeps the
            meaning that it had there.
    """
    if not job.time or not (job.half_life or job.time_unit):
        return
    description = _description(job)
    if job.half_life == saved_half_life:
        description = description.in_any_unit()
    reader = FileReader([job.time], **_notation(job))
    content, times = reader.first_values(_patterns(job), job.time)
    check_time_column(description, content, times, flags.spell)


def check_not_read(job: argparse.Namespace, ledger: Ledger) -> None:
    """Refuse at launch an input that the command line has already read into the state.

    Args:
        job: The flags.
        ledger: That of the state which the job continues.
    """
    reader = FileReader((), **_notation(job))
    if file := reader.first_already_read(job.input, ledger):
        raise ValueError(
            f"the state already holds rows of {file.name}, which would count twice; leave that "
            "file out, or add only its new rows with streamols fit --state"
        )
