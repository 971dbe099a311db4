"""A distribution shows only the settings that it was given. moto makes up others."""

from typing import Any

from moto.cloudfront.models import DefaultCacheBehaviour, ViewerCertificate

from sandbox.cloud.mending import Original, mend


@mend(DefaultCacheBehaviour, "__init__")
def _cache_behavior(original: Original, behavior: Any, config: dict[str, Any]) -> None:
    original(behavior, config)
    if "ForwardedValues" not in config:
        behavior.forwarded_values = None


@mend(ViewerCertificate, "__init__")
def _viewer_certificate(original: Original, certificate: Any, config: dict[str, Any]) -> None:
    original(certificate, config)
    certificate.iam_certificate_id = config.get("IAMCertificateId")
    certificate.acm_certificate_arn = config.get("ACMCertificateArn")
