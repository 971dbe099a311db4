from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from infra.errors import BadInputError, KubespokeError
from kubespoke.cli.options import FleetOption

if TYPE_CHECKING:
    from kubespoke.operations.clients.credentials.kubeconfig import Access

_FOR_OTHERS = (
    "you need no rights in AWS with `kubespoke kubeconfig --from FILE`, "
    "and your operator gets that file from `kubespoke onboard`"
)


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
    invitation: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="FILE", help="One from `kubespoke onboard`, in place of a fleet file."
        ),
    ] = None,
) -> None:
    """Add a context for each cluster to your kubeconfig, which signs in with your AWS identity."""
    from kubespoke.operations.clients.credentials.access import invited_access
    from kubespoke.operations.clients.credentials.invitation import Invitation
    from kubespoke.operations.clients.credentials.kubeconfig import merge

    if invitation and (clusters or file or break_glass):
        raise BadInputError("--from names its cluster; drop CLUSTER, --file and --break-glass")
    if invitation:
        invited = Invitation.load(invitation)
        accesses = [invited_access(invited, context or invited.names.cluster)]
    else:
        accesses = _of_fleet(file, clusters, context, break_glass=break_glass)
    for name, path in merge(output, accesses).items():
        print(f"Wrote the context {name} to {path}")


def _of_fleet(
    file: Path | None, clusters: list[str] | None, context: str | None, *, break_glass: bool
) -> "list[Access]":
    from infra.aws.account import LiveAccount
    from infra.aws.failures import FOR_OPERATORS
    from infra.fleet import load_fleet
    from infra.plan.cluster import plan_cluster
    from kubespoke.operations.clients.credentials.access import break_glass_access, issued_access

    fleet = load_fleet(file)
    plans = [plan_cluster(fleet, name) for name in clusters or fleet.clusters]
    if context and len(plans) != 1:
        raise BadInputError("--context names one context; give exactly one cluster with it")
    account = LiveAccount.of(fleet)
    accesses = []
    for plan in plans:
        name = context or plan.name
        try:
            if break_glass:
                accesses.append(break_glass_access(account, plan.names, name))
            else:
                accesses.append(issued_access(account, plan.names, name, plan.addons.groups))
        except KubespokeError as error:
            if FOR_OPERATORS in str(error) and not break_glass:
                raise KubespokeError(str(error).replace(FOR_OPERATORS, _FOR_OTHERS)) from error
            if not accesses:
                raise
            working = " ".join(access.context for access in accesses)
            raise KubespokeError(
                f"{error}\nNothing was written; `kubespoke kubeconfig {working}` leaves it out"
            ) from error
    return accesses
