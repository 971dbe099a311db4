from typing import Annotated

import typer

from kubespoke.cli.options import FleetOption, HostArgument


def shell(
    host: HostArgument,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- CMD", help="Default: a login shell.")
    ] = None,
    file: FleetOption = None,
) -> None:
    """Open a root shell on any host, also with the API down. The audit trail records it."""
    from infra.fleet import load_fleet
    from kubespoke.operations.shell import open_shell

    raise typer.Exit(open_shell(load_fleet(file), host, command or []))
