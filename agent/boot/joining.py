"""Certificates from the issuer, for hosts that may read no CA's key."""

import http.client
import json
import random
import ssl
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from typing import Any

from agent.boot.host import Host
from infra.client_tls import trusting
from infra.errors import KubespokeError
from infra.keys.certificates import KeyPair, key_pem, new_key
from infra.keys.joining import NODE, PATH, Claim, audience
from infra.keys.names import KUBERNETES_CA
from infra.keys.proof import FORMAT, prove
from infra.plan.spec import CONFIG_DIRECTORY, read_versioned
from infra.release.bucket import bundle_key

# EC2 launches up to 1,000 hosts at once, and each issuer takes 1,000 requests in 10 s.
JITTER_SECONDS = 5.0
ATTEMPTS = 4
_RELEASE_FILE = f"{CONFIG_DIRECTORY}/allowed-release"


def allowed_release(host: Host) -> str:
    """The version of the oldest API server when this host first joined."""
    return host.path(_RELEASE_FILE).read_text(encoding="utf-8")


def forget_release(host: Host) -> None:
    host.path(_RELEASE_FILE).unlink()


def fetch_certificates(host: Host, profiles: Mapping[str, str]) -> dict[str, KeyPair]:
    """By name. It shows no certificate of its own, so it works after they have all expired."""
    first = not host.path(_RELEASE_FILE).exists()
    if first and NODE in profiles.values():
        time.sleep(random.uniform(0, JITTER_SECONDS))
    keys = {name: new_key() for name in profiles}
    requests = (
        Claim(instance_id=host.instance_id, address=host.address, profile=profile).request(
            keys[name]
        )
        for name, profile in profiles.items()
    )
    answer = _ask(host, "".join(requests))
    if first:
        host.write(_RELEASE_FILE, answer["kubernetes"])
    return {
        name: KeyPair(certificate=certificate, key=key_pem(keys[name]))
        for name, certificate in zip(keys, answer["certificates"], strict=True)
    }


def _ask(host: Host, requests: str) -> dict[str, Any]:
    # The published bundle, as the one on disk may be from before a rotation.
    tls = trusting(host.bucket.read(bundle_key(KUBERNETES_CA)).decode())
    attempts = ATTEMPTS
    while True:
        response, answer = _post(host, tls, _proof(host, requests))
        if response.status == 200:
            return answer
        attempts -= 1
        if not attempts or not (wait := response.getheader("Retry-After")):
            raise KubespokeError(
                f"the issuer gave no certificate ({answer['reason']}): {answer['message']}"
            )
        # At random, or all who were turned away together would come back together.
        time.sleep(int(wait) * random.uniform(1, 2))


def _proof(host: Host, requests: str) -> bytes:
    credentials = host.session.get_credentials()
    assert credentials
    cluster = audience(host.references.bucket, host.references.region)
    proof = prove(credentials.get_frozen_credentials(), cluster, requests)
    return json.dumps({"format": FORMAT, **asdict(proof)}).encode()


def _post(
    host: Host, tls: ssl.SSLContext, body: bytes
) -> tuple[http.client.HTTPResponse, dict[str, Any]]:
    if not (balancer := host.references.balancer):
        raise KubespokeError("user data names no NLB, so this host cannot join")
    port = host.spec.issuer_port
    try:
        connection = http.client.HTTPSConnection(balancer, port, timeout=30, context=tls)
        with closing(connection):
            connection.request("POST", PATH, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response, read_versioned(response.read(), FORMAT, "the issuer's answer")
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise KubespokeError(
            f"no answer from the issuer at {balancer}:{port} ({error}); "
            "the API hosts may still be booting, and `kubespoke status` shows their state"
        ) from error
