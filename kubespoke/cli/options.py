"""Options that mean the same in every command."""

import re
from pathlib import Path
from typing import Annotated

import typer

from infra.errors import BadInputError

FleetOption = Annotated[
    Path | None,
    typer.Option(
        "--file",
        "-f",
        metavar="FILE",
        help="The fleet file. Default: $KUBESPOKE_FLEET, or fleet.yaml beside Pulumi.yaml.",
    ),
]
ClusterArgument = Annotated[str, typer.Argument(help="A cluster of the fleet file.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(option: str, text: str, *, least: str, most: str) -> int:
    """In seconds."""
    seconds = _seconds(text)
    if seconds is None or not (_seconds(least) or 0) <= seconds <= (_seconds(most) or 0):
        raise BadInputError(f"{option} {text}: write {least} to {most}, such as 10m or 2h")
    return seconds


def _seconds(text: str) -> int | None:
    found = re.fullmatch(r"([0-9]{1,6})([smhd])", "0s" if text == "0" else text)
    return int(found[1]) * _SECONDS[found[2]] if found else None
