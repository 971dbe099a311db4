"""`kubespoke plan`: what would a change disrupt?"""

import json
from typing import Annotated

import typer

from kubespoke.cli.options import FleetOption, JsonOption


def plan(
    stack: Annotated[
        str, typer.Argument(metavar="STACK", help="hub, a cluster, or CLUSTER.addons.")
    ],
    refresh: Annotated[
        bool, typer.Option(help="Read the account first, to show drift. It changes no state.")
    ] = True,
    file: FleetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what the next update of a stack would do to hosts, data and access."""
    from rich.console import Console

    from infra.fleet import find_fleet_file, load_fleet

    fleet = load_fleet(file)
    with Console(stderr=True).status("previewing"):
        from kubespoke.operations.changes.preview import plan_stack

        changes = plan_stack(fleet, find_fleet_file(file), stack, refresh=refresh)
    if as_json:
        print(json.dumps(changes.as_json(), indent=2))
    else:
        print("\n  ".join([f"An update of {stack}:", *changes.lines()]))
