"""Where a certificate comes from, and what kubectl is given."""

import base64
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from infra.errors import BadInputError

API_VERSION = "client.authentication.k8s.io/v1"
# The API server's clock may be ahead of ours by as much as the issuer lets pass.
_CLOCK_SKEW = timedelta(minutes=5)
_RENEWAL = timedelta(minutes=10)


@dataclass(frozen=True, kw_only=True)
class Source:
    """An issuer, and the AWS profile that signs for it. A kubeconfig holds it as arguments."""

    cluster: str
    host: str
    port: int
    bundle: str
    profile: str | None = None

    def arguments(self) -> list[str]:
        return [
            f"--cluster={self.cluster}",
            f"--issuer={self.host}:{self.port}",
            f"--trust={base64.b64encode(self.bundle.encode()).decode()}",
            *([f"--profile={self.profile}"] if self.profile else []),
        ]

    @classmethod
    def parse(cls, cluster: str, issuer: str, trust: str, profile: str | None) -> Self:
        if not re.fullmatch(r"[0-9]{12}(/[a-z0-9-]+){3}", cluster):
            raise damaged("--cluster")
        address = re.fullmatch(r"([A-Za-z0-9.-]+):([0-9]{1,5})", issuer)
        if not address or int(address[2]) > 65535:
            raise damaged("--issuer")
        try:
            bundle = base64.b64decode(trust, validate=True).decode("ascii")
        except ValueError:
            raise damaged("--trust") from None
        host, port = address.groups()
        return cls(cluster=cluster, host=host, port=int(port), bundle=bundle, profile=profile)


def damaged(option: str) -> BadInputError:
    return BadInputError(
        f"{option} in your kubeconfig is damaged; run `kubespoke kubeconfig` again"
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class Credential:
    certificate: str
    key: str
    expires: datetime
    access_key: str | None = None
    """The AWS key that got it, when that can change while every file and variable stays."""

    @property
    def usable(self) -> bool:
        return datetime.now(UTC) < self.expires - _CLOCK_SKEW

    @property
    def due(self) -> bool:
        return datetime.now(UTC) >= self.expires - _CLOCK_SKEW - _RENEWAL

    def for_kubectl(self) -> dict[str, Any]:
        return {
            "apiVersion": API_VERSION,
            "kind": "ExecCredential",
            "status": {
                "clientCertificateData": self.certificate,
                "clientKeyData": self.key,
                "expirationTimestamp": f"{self.expires - _CLOCK_SKEW:%Y-%m-%dT%H:%M:%SZ}",
            },
        }
