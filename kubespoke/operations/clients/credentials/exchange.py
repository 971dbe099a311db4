"""Trading an AWS signature for a certificate, at a cluster's issuer."""

import ssl
from dataclasses import asdict

import boto3
from cryptography import x509

from infra.aws.failures import credentials_of, plain_errors
from infra.client_tls import trusting
from infra.errors import KubespokeError
from infra.keys.certificates import certificate_request, key_pem, new_key
from infra.keys.proof import FORMAT, PATH, prove, region_of
from infra.plan.spec import read_versioned
from kubespoke.operations.clients.credentials.credential import Credential, Source, damaged
from kubespoke.operations.clients.https import UnavailableError, call

# With these, the identity follows from the files and variables that name a slot of the cache.
_EVIDENT = (
    "env",
    "shared-credentials-file",
    "config-file",
    "assume-role",
    "assume-role-with-web-identity",
    "sso",
    "login",
)


class Exchange:
    def __init__(self, source: Source, session: boto3.Session | None = None) -> None:
        self._source = source
        with plain_errors("sign in to AWS"):
            session = session or boto3.Session(
                profile_name=source.profile, region_name=region_of(source.cluster)
            )
            self._credentials = credentials_of(session)
        evident = (found := session.get_credentials()) and found.method in _EVIDENT
        self.access_key = None if evident else self._credentials.access_key

    def fetch(self) -> Credential:
        source, key = self._source, new_key()
        try:
            tls = trusting(source.bundle)
        except (ssl.SSLError, ValueError):
            raise damaged("--trust") from None
        with plain_errors("sign the request"):
            proof = prove(self._credentials, source.cluster, certificate_request(key))
        body = {"format": FORMAT, **asdict(proof)}
        certificate = self._granted(*call(source.host, source.port, tls, PATH, body))
        return Credential(
            certificate=certificate,
            key=key_pem(key),
            expires=x509.load_pem_x509_certificate(certificate.encode()).not_valid_after_utc,
            access_key=self.access_key,
        )

    def _granted(self, status: int, content: bytes) -> str:
        issuer = f"the issuer of {self._source.cluster.rpartition('/')[2]}"
        try:
            answer = read_versioned(content, FORMAT, f"the answer of {issuer}")
        except ValueError:
            raise UnavailableError(
                f"{issuer} failed with HTTP {status}; `kubespoke logs` on an API host shows why"
            ) from None
        if status == 200:
            return str(answer["certificate"])
        kind = UnavailableError if status in (408, 429, 503) else KubespokeError
        raise kind(f"{issuer} gave no certificate ({answer['reason']}): {answer['message']}")
