from pathlib import Path
from typing import Annotated

import typer

from infra.errors import BadInputError, KubespokeError
from kubespoke.cli.options import FleetOption


def kubeconfig(
    clusters: Annotated[
        list[str] | None, typer.Argument(metavar="CLUSTER", help="Default: every cluster.")
    ] = None,
    file: FleetOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: the file that kubectl uses."),
    ] = None,
    context: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the cluster's name.")
    ] = None,
    break_glass: Annotated[
        bool,
        typer.Option(
            "--break-glass",
            help="Sign a 12-hour administrator's certificate with the CA's own key.",
        ),
    ] = False,
) -> None:
    """Add a context for each cluster to your kubeconfig, which signs in with your AWS identity."""
    from infra.aws.account import LiveAccount
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.operations.clients.credentials.access import break_glass_access, issued_access
    from kubespoke.operations.clients.credentials.kubeconfig import merge

    fleet = load_fleet(file)
    plans = [plan_cluster(fleet, name) for name in clusters or fleet.clusters]
    if context and len(plans) != 1:
        raise BadInputError("--context names one context; give exactly one cluster with it")
    account = LiveAccount.of(fleet)
    way_in = break_glass_access if break_glass else issued_access
    accesses = []
    for plan in plans:
        try:
            accesses.append(way_in(account, plan.names, context or plan.name))
        except KubespokeError as error:
            if not accesses:
                raise
            working = " ".join(access.context for access in accesses)
            raise KubespokeError(
                f"{error}\nNothing was written; `kubespoke kubeconfig {working}` leaves it out"
            ) from error
    for name, path in merge(output, accesses).items():
        print(f"Wrote the context {name} to {path}")
