"""Certificate Manager."""

from typing import Any

from moto.acm.models import AWSCertificateManagerBackend

from sandbox.cloud.mending import Original, mend


@mend(AWSCertificateManagerBackend)
def import_certificate(original: Original, acm: Any, *args: Any, **options: Any) -> Any:
    """The chain stays as it was given. moto adds a root of its own, which clients would trust."""
    arn = original(acm, *args, **options)
    acm._certificates[arn].chain = options["chain"] or b""
    return arn
