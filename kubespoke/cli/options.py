"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

from infra.durations import is_between, seconds_of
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
