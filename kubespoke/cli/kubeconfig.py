from pathlib import Path
from typing import Annotated

import typer

from infra.errors import BadInputError
from kubespoke.cli.options import FleetOption


def kubeconfig(
    clusters: Annotated[
        list[str] | None, typer.Argument(metavar="[CLUSTER]...", help="Default: every cluster.")
    ] = None,
    file: FleetOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: the file that kubectl uses."),
    ] = None,
    context: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the cluster's name.")
    ] = None,
) -> None:
    """Add an administrator's context for each cluster to your kubeconfig, valid for 12 hours."""
    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.operations.kubeconfig import admin_access, default_path, merge

    fleet = load_fleet(file)
    plans = [plan_cluster(fleet, name) for name in clusters or fleet.clusters]
    if context and len(plans) != 1:
        raise BadInputError("--context names one context; give exactly one cluster with it")
    account = LiveAccount.connect(fleet.region)
    accesses = [admin_access(account, plan.names, context or plan.name) for plan in plans]
    path = output or default_path()
    merge(path, accesses)
    for access in accesses:
        print(f"Wrote the context {access.context} to {path}")
