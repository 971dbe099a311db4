import json
import sys
from typing import Annotated

import typer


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
