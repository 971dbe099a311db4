"""What a host asks of the issuer: several certificates with one proof, so one STS call a join.

Each certificate request says who the host claims to be and which profile it wants. The proof
covers them all, and the issuer checks every claim.
"""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import NameOID

from infra.keys.certificates import PrivateKey

PATH = "/v1/hosts/certificates"
JOINS = "/v1/joins"
GRANTED = "granted"

NODE, KUBE_PROXY, MONITOR, SERVING = "node", "kube-proxy", "monitor", "serving"
CACHE, CACHE_SERVING = "cache", "cache-serving"
PROFILES = {
    "node": (NODE, KUBE_PROXY, SERVING),
    "monitor": (MONITOR, SERVING),
    "cache": (CACHE, CACHE_SERVING, SERVING),
}
"""By role, the certificates that a host may have. Hosts of other roles sign their own."""

KUBE_PROXY_USER = "system:kube-proxy"
CACHE_GROUP = "kubespoke:cache"
CACHE_SERVICE = CACHE_AUDIENCE = "kubespoke-cache"
CACHE_NAME = f"{CACHE_SERVICE}.kube-system.svc"
POLICY_ACCOUNT = "kube-network-policies"
"""In kube-system. It alone may read the policy cache."""

INSTANCE_ID = re.compile(r"i-[0-9a-f]{8,17}")


def audience(bucket: str, region: str) -> str:
    """What a host calls its cluster in a proof. It knows no account id, but no two clusters of any
    accounts share a bucket."""
    return f"{bucket}/{region}"


@dataclass(frozen=True, kw_only=True)
class Claim:
    instance_id: str
    address: str
    profile: str

    def request(self, key: PrivateKey) -> str:
        subject = [
            x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, self.profile),
            x509.NameAttribute(NameOID.COMMON_NAME, self.instance_id),
        ]
        address = x509.SubjectAlternativeName([x509.IPAddress(IPv4Address(self.address))])
        builder = x509.CertificateSigningRequestBuilder(x509.Name(subject))
        request = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
        return request.public_bytes(serialization.Encoding.PEM).decode()

    @classmethod
    def read(cls, request: str) -> Self | None:
        """None unless it names just one instance, one address and one profile."""
        try:
            parsed = x509.load_pem_x509_csr(request.encode())
            [name] = parsed.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
            [profile] = parsed.subject.get_attributes_for_oid(NameOID.ORGANIZATIONAL_UNIT_NAME)
            [address] = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except (
            ValueError,
            x509.DuplicateExtension,
            x509.ExtensionNotFound,
            x509.InvalidVersion,
            x509.UnsupportedGeneralNameType,
        ):
            return None
        if not isinstance(address, x509.IPAddress) or not INSTANCE_ID.fullmatch(str(name.value)):
            return None
        return cls(
            instance_id=str(name.value), address=str(address.value), profile=str(profile.value)
        )


def split_requests(text: str) -> list[str]:
    return re.findall(r"-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----\n?", text)
