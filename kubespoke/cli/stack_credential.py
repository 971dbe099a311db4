import json
from typing import Annotated

import typer

from infra.plan.names import ClusterNames


def stack_credential(
    account: str,
    region: str,
    fleet: str,
    cluster: str,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="An AWS profile.")] = None,
) -> None:
    """Give Pulumi a certificate. The state of an add-ons stack holds the call of this."""
    from kubespoke.operations.clients.credentials import stack

    names = ClusterNames(fleet, cluster, region)
    print(json.dumps(stack.stack_credential(account, names, profile).for_kubectl()))
