"""Options that mean the same in every command."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from infra.durations import is_between, seconds_of
from infra.errors import BadInputError

HOST_HELP = "An instance id, an address or a Name tag."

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
HostArgument = Annotated[str, typer.Argument(help=HOST_HELP)]
ContextOption = Annotated[
    str | None, typer.Option(help="Of your kubeconfig. Default: the cluster's name.")
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]


def parse_duration(option: str, text: str, *, least: str, most: str) -> int:
    """In seconds."""
    if not is_between(text, least, most):
        raise BadInputError(f"{option} {text}: write {least} to {most}, such as 10m or 2h")
    return seconds_of(text)


def parse_since(text: str) -> datetime:
    seconds = parse_duration("--since", text, least="1s", most="3650d")
    return datetime.now(UTC) - timedelta(seconds=seconds)
