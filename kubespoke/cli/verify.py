"""`kubespoke verify`: who can reach whom, in the account as it is now?"""

import json
from typing import Annotated

import typer

from kubespoke.cli.options import FleetOption, JsonOption


def verify(
    cluster: Annotated[
        str | None, typer.Argument(metavar="[CLUSTER]", help="Default: every cluster.")
    ] = None,
    file: FleetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Prove from the live account that the hub reaches each cluster, and no cluster another."""
    from rich.console import Console

    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.operations.isolation.analysis import Promise, analyse
    from kubespoke.operations.isolation.reader import read_account
    from kubespoke.operations.isolation.text import render

    fleet = load_fleet(file)
    only = None if cluster is None else plan_cluster(fleet, cluster).name
    with Console(stderr=True).status(f"Reading the network of {fleet.region}"):
        snapshot = read_account(LiveAccount.connect(fleet.region).session)
    report = analyse(snapshot, Promise.of(fleet), only)
    print(json.dumps(report.as_json(), indent=2) if as_json else render(report))
    raise typer.Exit(0 if report.ok else 1)
