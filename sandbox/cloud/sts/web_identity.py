"""Judges an OpenID Connect token as STS does: by the keys that its issuer shows to the world."""

import base64
import json
import re
from datetime import datetime
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from moto.cloudfront.models import cloudfront_backends

from sandbox.cloud.clients import ACCOUNT_ID
from sandbox.cloud.iam.conditions import listed
from sandbox.cloud.iam.keys import iam
from sandbox.cloud.iam.needs import trust_need
from sandbox.cloud.iam.policy import ANONYMOUS, Caller, why_denied
from sandbox.cloud.iam.refusal import RefusedError
from sandbox.cloud.iam.s3_needs import object_need
from sandbox.cloud.s3 import find_bucket

ACTION = "sts:AssumeRoleWithWebIdentity"

_IN_S3 = re.compile(r"([a-z0-9-]+)\.s3\.([a-z0-9-]+)\.amazonaws\.com")
_CLOUDFRONT = Caller(name="CloudFront", principals=[("Service", "cloudfront.amazonaws.com")])


def admit_token(role: str, token: str, now: datetime) -> None:
    try:
        header, claims = (json.loads(_decode(part)) for part in token.split(".")[:2])
        issuer = claims["iss"].removeprefix("https://")
        arn = f"arn:aws:iam::{ACCOUNT_ID}:oidc-provider/{issuer}"
        if not (provider := iam().open_id_providers.get(arn)):
            raise _invalid(f"No OpenIDConnect provider found in your account for {claims['iss']}")
        _verify(token, header, claims["iss"])
        audience = next((a for a in listed(claims["aud"]) if a in provider.client_id_list), None)
        if not audience:
            raise _invalid("Incorrect token audience")
        if now.timestamp() >= claims["exp"]:
            raise RefusedError("ExpiredTokenException", "Token expired", 400)
        context = {f"{issuer.lower()}:aud": audience, f"{issuer.lower()}:sub": claims["sub"]}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise _invalid("The token, or a document of its issuer, is malformed") from None
    caller = Caller(name=claims["sub"], principals=[("Federated", arn)], context=context)
    if reason := why_denied(caller, trust_need(ACTION, role, {})):
        message = f"Not authorized to perform {ACTION}: {caller.name} as {role} {reason}"
        raise RefusedError("AccessDenied", message)


def _verify(token: str, header: dict[str, str], issuer: str) -> None:
    discovery = _fetch(f"{issuer}/.well-known/openid-configuration")
    keys = {key["kid"]: key for key in _fetch(discovery["jwks_uri"])["keys"]}
    if discovery["issuer"] != issuer or header["alg"] != "RS256" or header["kid"] not in keys:
        raise _invalid("Couldn't retrieve verification key from your identity provider")
    exponent, modulus = (int.from_bytes(_decode(keys[header["kid"]][name])) for name in "en")
    signed, _, signature = token.rpartition(".")
    try:
        key = rsa.RSAPublicNumbers(exponent, modulus).public_key()
        key.verify(_decode(signature), signed.encode(), padding.PKCS1v15(), SHA256())
    except InvalidSignature:
        raise _invalid("Token signature invalid") from None


def _fetch(url: str) -> Any:
    """The only part of the internet that the sandbox has is its buckets and distributions."""
    reader, context, (host, _, key) = ANONYMOUS, {}, url.removeprefix("https://").partition("/")
    distribution: Any
    for distribution in cloudfront_backends[ACCOUNT_ID]["aws"].distributions.values():
        if distribution.domain_name == host and distribution.distribution_config.Enabled:
            [origin] = distribution.distribution_config.Origins["Items"]
            host = origin.domain_name
            if origin.origin_access_control_id:
                reader, context = _CLOUDFRONT, {"aws:sourcearn": distribution.arn}
    if match := _IN_S3.fullmatch(host):
        name, region = match.groups()
        bucket, need = find_bucket(name), object_need("GetObject", name, key, context)
        there = bucket and bucket.region_name == region and key in bucket.keys
        if there and not why_denied(reader, need):
            return json.loads(bucket.keys[key].value)
    raise _invalid(f"Couldn't retrieve verification key from your identity provider: {url}")


def _decode(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "==")


def _invalid(message: str) -> RefusedError:
    return RefusedError("InvalidIdentityToken", message, 400)
