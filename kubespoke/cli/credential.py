"""The hidden commands that give kubectl and Pulumi a certificate."""

import json
import sys
from typing import Annotated

import typer

from infra.plan.names import ClusterNames


def credential(
    cluster: Annotated[str, typer.Option(metavar="ACCOUNT/REGION/FLEET/NAME")],
    issuer: Annotated[str, typer.Option(metavar="HOST:PORT")],
    trust: Annotated[str, typer.Option(metavar="BASE64", help="The Kubernetes CA's bundle.")],
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="An AWS profile.")] = None,
) -> None:
    """Give kubectl a certificate. `kubespoke kubeconfig` writes the context that runs this."""
    from infra.plan import ports
    from kubespoke.operations.clients.credentials.credential import Source
    from kubespoke.operations.clients.credentials.plugin import current_credential
    from kubespoke.operations.clients.proxy import proxy_fault

    source = Source.parse(cluster, issuer, trust, profile)
    print(json.dumps(current_credential(source).for_kubectl()))
    # No error, since `kubespoke job` and a context with its own `proxy-url` work regardless.
    if fault := proxy_fault(source.host, ports.API_BALANCER, source.bundle):
        print(fault, file=sys.stderr)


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
