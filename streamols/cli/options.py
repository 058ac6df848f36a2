"""click's options, built from the table of flags."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import click

from streamols.flags import Flag, only_value

Command = TypeVar("Command", bound=Callable[..., object])


def with_hyphens(word: str) -> str:
    """Lets --half_life mean --half-life, with only one of them in the help."""
    return word.replace("_", "-")


def options(*flags: Flag) -> Callable[[Command], Command]:
    """Gives a command some flags. The value of one that was not given is None."""

    def decorate(command: Command) -> Command:
        for flag in reversed(flags):
            command = _option(flag)(command)
        return command

    return decorate


def _option(flag: Flag) -> Callable[[Command], Command]:
    spellings = list(dict.fromkeys(map(with_hyphens, flag.spellings)))
    if flag.has_opposite:
        spellings = [f"{spelling}/--no-{spelling[2:]}" for spelling in spellings]
    elif flag.metavar is None:
        return click.option(*spellings, flag.name, is_flag=True, default=None, help=flag.help)
    return click.option(
        *spellings,
        flag.name,
        multiple=True,  # or click would silently keep only the last value
        default=None,
        callback=partial(_value, flag),
        metavar=flag.metavar,
        required=flag.required,
        help=flag.help,
    )


def _value(flag: Flag, _: click.Context, __: click.Parameter, given: Sequence[str]) -> object:
    if not given:
        return None
    try:
        return only_value(given) if flag.has_opposite else flag.value_of(given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
