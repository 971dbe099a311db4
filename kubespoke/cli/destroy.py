"""`kubespoke destroy`: a cluster or the hub, for good."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from infra.errors import BadInputError
from kubespoke.cli.options import FleetOption, JsonOption
from kubespoke.cli.table import table

_COLUMNS = {"KIND": "{kind}", "NAME": "{name}", "WHY": "{why}"}


def destroy(
    name: Annotated[str, typer.Argument(metavar="CLUSTER", help="Or `hub`, after the last.")],
    confirm: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name again, in place of typing it.")
    ] = None,
    without_api: Annotated[
        bool, typer.Option("--without-api", help="For a cluster whose API cannot be reached.")
    ] = False,
    file: FleetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove a cluster and its add-ons. Its backups and keys stay."""

    def require(typed: str) -> None:
        if typed.strip() != name:
            raise BadInputError(f"{typed!r} is not {name}, so nothing was removed")

    if confirm is not None:
        require(confirm)

    from kubespoke.cli.console import reporting
    from kubespoke.operations.destroy import destroy

    def ask() -> None:
        if confirm is None:
            try:
                with reporter.paused() as console:
                    require(console.input(f"Type {name} to go on: ", markup=False))
            except EOFError:
                raise BadInputError(
                    f"nothing was removed; with nobody to type, pass --confirm {name}"
                ) from None

    with reporting("checking", stderr=True) as reporter:
        left = destroy(file, name, reporter, ask, without_api=without_api)
    if as_json:
        print(json.dumps({"destroyed": name, "left": list(map(asdict, left))}, indent=2))
    elif left:
        print(f"{name} is gone. The account still holds:\n{table(_COLUMNS, map(asdict, left))}")
    else:
        print(f"{name} is gone, and nothing of it is left.")
