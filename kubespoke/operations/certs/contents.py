"""What in the cluster's own data still depends on a key that is about to go."""

import base64
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from infra.errors import KubespokeError
from infra.keys.tokens import signer_id
from kubespoke.operations.clients.kubernetes import Kubernetes, api_errors, path

_TOKENS = "type=kubernetes.io/service-account-token"
_AT_ONCE = 8


def rewrite_secrets(api: Kubernetes, progress: Callable[[str], None]) -> int:
    """An API server stores a Secret anew, even unchanged, if it was not under its first key."""

    def rewrite(secret: str) -> None:
        api.if_there("PATCH", secret, {})

    with api_errors("rewrite the Secrets"), ThreadPoolExecutor(_AT_ONCE) as pool:
        # All names first: a list's next page expires after five minutes.
        listed = (row["metadata"] for row in api.rows(path("secrets")))
        places = [path("secrets", each["namespace"], each["name"]) for each in listed]
        for count, _ in enumerate(pool.map(rewrite, places), start=1):
            progress(f"rewrote {count} of {len(places)} Secrets")
    return len(places)


def refuse_lasting_tokens(api: Kubernetes, leaving: str) -> None:
    """A token in a Secret is never renewed, and someone has copied it out of the cluster."""
    with api_errors("search for tokens in Secrets"):
        signed = [
            "{namespace}/{name}".format(**secret["metadata"])
            for secret in api.each(path("secrets"), fieldSelector=_TOKENS)
            if signer_id(base64.b64decode(secret.get("data", {}).get("token", ""))) == leaving
        ]
    if signed:
        raise KubespokeError(
            f"these Secrets hold tokens that would stop working: {', '.join(signed)}; "
            "make each anew, give its users the new token, and run this again"
        )
