"""Certificate Manager."""

from typing import Any

from moto.acm.models import AWSCertificateManagerBackend
from moto.core.exceptions import ServiceException
from moto.ec2.models import ec2_backends

from sandbox.cloud.ec2.client_vpn.model import endpoints
from sandbox.cloud.mending import Original, mend


@mend(AWSCertificateManagerBackend)
def import_certificate(original: Original, acm: Any, *args: Any, **options: Any) -> Any:
    """The chain stays as it was given. moto adds a root of its own, which clients would trust."""
    arn = original(acm, *args, **options)
    acm._certificates[arn].chain = options["chain"] or b""
    return arn


@mend(AWSCertificateManagerBackend)
def delete_certificate(original: Original, acm: Any, arn: str) -> None:
    """A certificate cannot be deleted while a VPN endpoint uses it."""
    for endpoint in endpoints(ec2_backends[acm.account_id][acm.region_name]).values():
        if arn in endpoint.certificates:
            raise ServiceException("ResourceInUseException", f"{endpoint.id} uses {arn}")
    original(acm, arn)
