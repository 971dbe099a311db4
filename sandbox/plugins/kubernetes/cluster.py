"""A cluster's objects, of any kind that it serves."""

import json
import threading
from concurrent.futures import Future
from typing import Any
from urllib.parse import quote

import urllib3

from infra.errors import KubespokeError
from sandbox.plugins.kubernetes.kubeconfig import Login, log_in
from sandbox.plugins.properties import Properties
from sandbox.plugins.serving import WORKERS
from sandbox.waiting import wait_for

MANAGER = "pulumi-kubernetes"

_TIMEOUT = urllib3.Timeout(connect=3, read=30)
_RETRIES = urllib3.Retry(
    total=5, connect=0, read=1, status_forcelist=[429], allowed_methods=None, raise_on_status=False
)


class Cluster:
    """It connects at its first request, which a plain preview never makes."""

    def __init__(self, settings: Properties) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._connection: Future[tuple[Login, urllib3.PoolManager]] = Future()
        self._kinds: dict[tuple[str, str], Properties] = {}

    def get(self, wanted: Properties) -> Properties | None:
        path = self._path(wanted)
        return self._request("GET", path) if path else None

    def apply(self, wanted: Properties, *, force: bool) -> Properties:
        query = f"?fieldManager={MANAGER}&fieldValidation=Strict&force={str(force).lower()}"

        # Its namespace or its kind may be the work of a step that runs beside this one.
        def applied() -> Properties | None:
            path = self._path(wanted)
            return self._request("PATCH", path + query, wanted) if path else None

        return wait_for(f"the namespace and kind of {describe(wanted)} to exist", applied)

    def delete(self, wanted: Properties) -> None:
        if path := self._path(wanted):
            self._request("DELETE", f"{path}?propagationPolicy=Background")

    def _path(self, wanted: Properties) -> str | None:
        version, metadata = wanted["apiVersion"], wanted["metadata"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (version, wanted["kind"]) not in self._kinds:
            for each in (self._request("GET", root) or {}).get("resources", ()):
                if "/" not in each["name"]:
                    self._kinds[version, each["kind"]] = each
        if not (kind := self._kinds.get((version, wanted["kind"]))):
            return None
        if kind["namespaced"]:
            root += f"/namespaces/{metadata.get('namespace') or self._connect()[0].namespace}"
        return f"{root}/{kind['name']}/{quote(metadata['name'], safe='')}"

    def _request(self, method: str, path: str, body: Properties | None = None) -> Any:
        login, pool = self._connect()
        response = _send(login, pool, method, path, body)
        if response.status == 404:
            return None
        if response.status >= 300:
            is_status = response.headers.get("Content-Type") == "application/json"
            raise KubespokeError(
                response.json()["message"] if is_status else response.data.decode()
            )
        return response.json()

    def _connect(self) -> tuple[Login, urllib3.PoolManager]:
        """Once, so that no step waits again for a cluster that was unreachable."""
        with self._lock:
            if not self._connection.done():
                try:
                    login = log_in(self._settings)
                    pool = urllib3.PoolManager(ssl_context=login.tls, maxsize=WORKERS)
                    _send(login, pool, "GET", "/version", None)
                    self._connection.set_result((login, pool))
                except (KubespokeError, OSError) as error:
                    self._connection.set_exception(KubespokeError(str(error)))
        return self._connection.result()


def describe(wanted: Properties) -> str:
    return f"{wanted['kind']} {wanted['metadata']['name']}"


def _send(
    login: Login, pool: urllib3.PoolManager, method: str, path: str, body: Properties | None
) -> urllib3.BaseHTTPResponse:
    headers = {"Content-Type": "application/apply-patch+yaml"} if body else {}
    if login.token:
        headers["Authorization"] = f"Bearer {login.token}"
    try:
        return pool.request(
            method,
            login.server + path,
            body=json.dumps(body) if body else None,
            headers=headers,
            timeout=_TIMEOUT,
            retries=_RETRIES,
        )
    except urllib3.exceptions.HTTPError as error:
        cause = type(getattr(error, "reason", error)).__name__
        raise KubespokeError(
            f"configured Kubernetes cluster is unreachable: {login.server} ({cause})"
        ) from error
