"""Who is calling, decided without asking the API server, and how much each may watch."""

import ssl
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import jwt

from agent.serving import subject_of
from agent.watch_cache.query import RefusalError
from infra.keys.joining import KUBE_PROXY_USER
from infra.keys.tokens import signer_id

_CLOCK_SKEW_SECONDS = 60
_GROUPS = {"system:nodes", "system:masters"}


class TokenKeys:
    """The public keys that the cluster signs service-account tokens with."""

    def __init__(self, audience: str) -> None:
        self.audience = audience
        self.keys: dict[str | None, jwt.PyJWK] = {}

    def trust(self, jwks: Mapping[str, Any]) -> None:
        self.keys = {key["kid"]: jwt.PyJWK(key) for key in jwks["keys"] if key["kty"] == "RSA"}

    def bearer_of(self, token: str) -> str:
        try:
            claims = jwt.decode(
                token,
                self.keys[signer_id(token.encode())],
                algorithms=["RS256"],
                leeway=_CLOCK_SKEW_SECONDS,
                # PyJWT would accept a second audience, and apply the leeway to the expiry too.
                options={"require": ["exp", "nbf"], "verify_aud": False, "verify_exp": False},
            )
        except jwt.ImmatureSignatureError:
            raise self.refusal("the token is not valid yet") from None
        except (jwt.InvalidTokenError, KeyError, UnicodeError):
            raise self.refusal("the token is not one of this cluster's") from None
        # With a second audience it could be one that the API server takes too.
        if claims.get("aud") != [self.audience]:
            raise self.refusal("the token is meant for another audience")
        if claims["exp"] <= time.time():
            raise self.refusal("the token has expired")
        return f"{claims['sub']}/{claims['kubernetes.io'].get('pod', {}).get('uid', '')}"

    def refusal(self, cause: str) -> RefusalError:
        fix = f"a projected service-account token with the audience {self.audience}"
        return RefusalError(401, f"{cause}; show a node's certificate, or {fix}")


def identify(certificate: Mapping[str, Any] | None, authorization: str, keys: TokenKeys) -> str:
    """A name that differs for each node and each pod."""
    if certificate:
        subject = subject_of(certificate)
        user = dict(subject).get("commonName", "")
        groups = {value for name, value in subject if name == "organizationName"}
        if ssl.cert_time_to_seconds(certificate["notAfter"]) < time.time():
            raise keys.refusal("the certificate has expired")
        if user != KUBE_PROXY_USER and groups.isdisjoint(_GROUPS):
            raise RefusalError(403, f"the cache serves nodes and pods; {user} should ask the API")
        # Every node's kube-proxy has the same name.
        return f"{user}/{certificate['serialNumber']}"
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() != "bearer":
        raise keys.refusal("the request has no credentials")
    return keys.bearer_of(token.strip())


class Seats:
    """Counts the watches and lists that are under way."""

    def __init__(self, *, total: int, per_caller: int) -> None:
        self._total, self._per_caller = total, per_caller
        self._held: Counter[str] = Counter()
        self.taken = 0

    @contextmanager
    def taken_by(self, caller: str) -> Iterator[None]:
        if self._held[caller] >= self._per_caller:
            raise RefusalError(
                429, f"one caller may hold {self._per_caller} watches and lists; close some"
            )
        if self.taken >= self._total:
            raise RefusalError(
                429, f"a replica holds {self._total} watches and lists; raise `cache.replicas`"
            )
        self._held[caller] += 1
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1
            self._held[caller] -= 1
            if not self._held[caller]:
                del self._held[caller]
