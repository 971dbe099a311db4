"""A cluster as an OpenID Connect issuer: what STS reads to check a service account's token."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from jwt.algorithms import RSAAlgorithm

from infra.keys.certificates import load_key
from infra.keys.keyring import Keyring
from infra.keys.names import SERVICE_ACCOUNT_KEY
from infra.keys.tokens import key_id
from infra.plan.names import ClusterNames, aws_name

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

AUDIENCE = "sts.amazonaws.com"
DISCOVERY = ".well-known/openid-configuration"
KEY_SET = "openid/v1/jwks"


@dataclass(frozen=True)
class OidcIssuer:
    names: ClusterNames
    account: str

    @property
    def bucket(self) -> str:
        """Of its own, since the world reads it, and must never read the cluster's other buckets."""
        scope = f"{self.account}/{self.names.region}"
        return aws_name("bucket", self.names.fleet, self.names.cluster, "oidc", scope=scope)

    @property
    def host(self) -> str:
        return f"{self.bucket}.s3.{self.names.region}.amazonaws.com"

    @property
    def url(self) -> str:
        return f"https://{self.host}"

    def publish(self, s3: S3Client, keyring: Keyring, url: str | None) -> None:
        """The keys. With the URL at which the bucket is served, also the discovery document."""
        keys = [_web_key(key.secret) for key in keyring.keys(SERVICE_ACCOUNT_KEY)]
        documents = {KEY_SET: {"keys": keys}} | ({DISCOVERY: _discovery(url)} if url else {})
        with suppress(s3.exceptions.NoSuchBucket):  # a cluster without pod roles has none
            for path, content in documents.items():
                s3.put_object(
                    Bucket=self.bucket,
                    Key=path,
                    Body=json.dumps(content).encode(),
                    ContentType="application/json",
                    # The name is no secret, and someone else may have taken it while it was free.
                    ExpectedBucketOwner=self.account,
                )


def _discovery(url: str) -> dict[str, Any]:
    return {
        "issuer": url,
        "jwks_uri": f"{url}/{KEY_SET}",
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "claims_supported": ["aud", "exp", "iat", "iss", "sub"],
    }


def _web_key(private_pem: str) -> dict[str, str]:
    public = load_key(private_pem).public_key()
    assert isinstance(public, RSAPublicKey)
    jwk = RSAAlgorithm.to_jwk(public, as_dict=True)
    # The fields that Kubernetes publishes. PyJWT's `key_ops` must not stand beside `use`.
    about = {"use": "sig", "kty": "RSA", "alg": "RS256", "kid": key_id(private_pem)}
    return about | {"n": jwk["n"], "e": jwk["e"]}
