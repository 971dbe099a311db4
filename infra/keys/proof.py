"""What a caller shows the issuer: a certificate request, and a signature that only STS can check.

The signature is of a GetCallerIdentity call that the caller never sends. Its headers name the
cluster and the certificate request, so whoever sees it can get nothing else with it.
"""

import hashlib
from dataclasses import dataclass, replace

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import ReadOnlyCredentials

FORMAT = 1
PATH = "/v1/certificates"
STS_CALL = b"Action=GetCallerIdentity&Version=2011-06-15"


@dataclass(frozen=True, kw_only=True, repr=False)
class Proof:
    certificate_request: str
    request_sha256: str
    cluster: str
    date: str = ""
    session_token: str = ""
    authorization: str = ""

    def headers(self) -> dict[str, str]:
        """Those of the STS call that must be signed, but for the endpoint's `host`."""
        headers = {
            "content-type": "application/x-www-form-urlencoded; charset=utf-8",
            "x-amz-date": self.date,
            "x-amz-security-token": self.session_token,
            "x-kubespoke-cluster": self.cluster,
            "x-kubespoke-request-sha256": self.request_sha256,
        }
        return {name: value for name, value in headers.items() if value}


def cluster_id(account: str, region: str, fleet: str, name: str) -> str:
    return f"{account}/{region}/{fleet}/{name}"


def region_of(cluster: str) -> str:
    return cluster.split("/")[1]


def digest(certificate_request: str) -> str:
    return hashlib.sha256(certificate_request.encode()).hexdigest()


def sts_endpoint(region: str) -> str:
    """The host is signed, so caller and issuer both pass over a liking for FIPS or global STS."""
    session = botocore.session.Session()
    session.set_config_variable("sts_regional_endpoints", "regional")
    plain = Config(
        signature_version=botocore.UNSIGNED, use_fips_endpoint=False, use_dualstack_endpoint=False
    )
    return session.create_client("sts", region, config=plain).meta.endpoint_url.rstrip("/") + "/"


def prove(
    credentials: ReadOnlyCredentials, cluster: str, certificate_request: str, endpoint: str = ""
) -> Proof:
    proof = Proof(
        certificate_request=certificate_request,
        request_sha256=digest(certificate_request),
        cluster=cluster,
        session_token=credentials.token or "",
    )
    region = region_of(cluster)
    call = AWSRequest("POST", endpoint or sts_endpoint(region), proof.headers(), STS_CALL)
    SigV4Auth(credentials, "sts", region).add_auth(call)
    return replace(
        proof, date=call.headers["X-Amz-Date"], authorization=call.headers["Authorization"]
    )
