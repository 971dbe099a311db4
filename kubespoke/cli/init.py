"""`kubespoke init`: start a project."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Created if it is missing.")],
) -> None:
    """Write a fleet file, its schema and a Pulumi project. Your files are kept."""
    from kubespoke.operations.init import init_project

    written = init_project(directory)
    for name, is_new in written.items():
        print(f"{'wrote' if is_new else 'kept '} {directory / name}")
    if written["fleet.yaml"]:
        print(
            "\nReview the region, CIDRs and image in fleet.yaml, then:\n"
            f"  cd {shlex.quote(str(directory))}\n"
            "  kubespoke check && kubespoke preflight\n"
            "  pulumi stack init hub && pulumi up -s hub\n"
            "  pulumi stack init alpha && pulumi up -s alpha"
        )
