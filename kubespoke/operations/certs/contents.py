"""What in the cluster's own data still depends on a key that is about to go."""

import base64
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kubernetes.client import ApiClient, ApiException, CoreV1Api

from infra.errors import KubespokeError
from infra.keys.tokens import signer_id
from kubespoke.operations.clients.kubernetes import api_errors

_PAGE = 200
_AT_ONCE = 8


def rewrite_secrets(client: ApiClient, progress: Callable[[str], None]) -> int:
    """An API server stores a Secret anew, even unchanged, if it was not under its first key."""
    core: Any = CoreV1Api(client)  # its types do not cover answers that are left unparsed

    def rewrite(place: tuple[str, str]) -> None:
        try:
            core.patch_namespaced_secret(*place, {}, _preload_content=False).read()
        except ApiException as error:
            if error.status != 404:
                raise

    with api_errors("rewrite the Secrets"), ThreadPoolExecutor(_AT_ONCE) as pool:
        # All names first: a list's next page expires after five minutes.
        places = [(s["metadata"]["name"], s["metadata"]["namespace"]) for s in _secrets(core)]
        for count, _ in enumerate(pool.map(rewrite, places), start=1):
            progress(f"rewrote {count} of {len(places)} Secrets")
    return len(places)


def refuse_lasting_tokens(client: ApiClient, leaving: str) -> None:
    """A token in a Secret is never renewed, and someone has copied it out of the cluster."""
    with api_errors("look for tokens in Secrets"):
        signed = [
            "{namespace}/{name}".format(**secret["metadata"])
            for secret in _secrets(CoreV1Api(client), "type=kubernetes.io/service-account-token")
            if signer_id(base64.b64decode(secret.get("data", {}).get("token", ""))) == leaving
        ]
    if signed:
        raise KubespokeError(
            f"these Secrets hold tokens that would stop working: {', '.join(signed)}; "
            "make each anew, give its users the new token, and run this again"
        )


def _secrets(core: Any, selector: str = "") -> Iterator[dict[str, Any]]:
    following = ""
    while True:
        answer = core.list_secret_for_all_namespaces(
            field_selector=selector, limit=_PAGE, _continue=following, _preload_content=False
        )
        page = json.loads(answer.read())
        yield from page["items"]
        if not (following := page["metadata"].get("continue")):
            return
