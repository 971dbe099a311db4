"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

FleetOption = Annotated[
    Path | None,
    typer.Option(
        "--file",
        "-f",
        metavar="FILE",
        help="The fleet file. Default: $KUBESPOKE_FLEET, or fleet.yaml beside Pulumi.yaml.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
