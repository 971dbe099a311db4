"""Help in the usual Unix form: `CLUSTER [POOL]`, and no type beside a flag.

Typer would write `{cluster}` and `<bool>`, and has no setting for either.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from typer.core import TyperGroup


class PlainHelp(TyperGroup):
    """For the root, which is built after all of its commands."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for command in commands_of(self):
            command.get_params = partial(_plain_parameters, command.get_params)


def commands_of(command: Any) -> Iterator[Any]:
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from commands_of(each)


def _plain_parameters(get_params: Callable[[Any], list[Any]], context: Any) -> list[Any]:
    """Not `params`, which lacks `--help`."""
    for parameter in (parameters := get_params(context)):
        _make_plain(parameter)
    return parameters


def _make_plain(parameter: Any) -> None:
    if parameter.param_type_name == "argument":
        name = parameter.metavar = parameter.metavar or parameter.name.upper()
        usage = (name if parameter.required else f"[{name}]") + "..." * (parameter.nargs != 1)
        parameter.get_usage_pieces = lambda ctx: [usage]
        value = None
    else:
        value = None if parameter.is_flag else parameter.metavar or _last_word(parameter.opts[0])
    parameter.display_type_rich = lambda ctx: value


def _last_word(option: str) -> str:
    """`--hold-seconds` takes SECONDS."""
    return option.rpartition("-")[2].upper()
