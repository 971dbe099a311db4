import json
from typing import Annotated

import typer


def credential(
    cluster: Annotated[str, typer.Option(metavar="ACCOUNT/REGION/FLEET/NAME")],
    issuer: Annotated[str, typer.Option(metavar="HOST:PORT")],
    trust: Annotated[str, typer.Option(metavar="BASE64", help="The Kubernetes CA's bundle.")],
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="An AWS profile.")] = None,
) -> None:
    """Give kubectl a certificate. `kubespoke kubeconfig` writes the context that runs this."""
    from kubespoke.operations.credentials.credential import Source
    from kubespoke.operations.credentials.plugin import current_credential

    source = Source.parse(cluster, issuer, trust, profile)
    print(json.dumps(current_credential(source).for_kubectl()))
