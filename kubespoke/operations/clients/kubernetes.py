"""A cluster's Kubernetes API. The official client signs in; importing it takes over a second.

Objects are plain JSON, since that client's typed models take minutes for 7,500 nodes.
"""

import json
import logging
import os
import ssl
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from urllib.parse import urlsplit

from kubernetes.client import ApiClient, ApiException, Configuration
from kubernetes.config import ConfigException, load_kube_config, load_kube_config_from_dict
from urllib3.exceptions import HTTPError

from infra.aws.account import LiveAccount
from infra.errors import BadInputError, KubespokeError
from infra.plan.names import ClusterNames
from infra.protocol.gangs import COSCHEDULING_API, NATIVE_API
from infra.protocol.kubeconfig import kubeconfig_for
from infra.protocol.objects import Object
from kubespoke.operations.clients.credentials.access import break_glass_access
from kubespoke.operations.clients.credentials.kubeconfig import Access, listed_files
from kubespoke.operations.clients.https import (
    ANSWER_SECONDS,
    CONNECT_SECONDS,
    UnavailableError,
    connect,
)

NATIVE_GROUPS = "podgroups.scheduling.k8s.io"

_PREFIXES = {
    **dict.fromkeys(("deployments", "statefulsets"), "/apis/apps/v1"),
    "podgroups": f"/apis/{COSCHEDULING_API}",
    NATIVE_GROUPS: f"/apis/{NATIVE_API}",
}
_JSON = "application/json, */*"
_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"


def path(kind: str, namespace: str | None = None, name: str = "") -> str:
    within = f"/namespaces/{namespace}" if namespace else ""
    plural = kind.partition(".")[0]
    return f"{_PREFIXES.get(kind, '/api/v1')}{within}/{plural}/{name}".rstrip("/")


@dataclass(frozen=True)
class Kubernetes:
    """A refusal is an `ApiException`, which `api_errors` turns into a message."""

    client: ApiClient

    def raw(
        self, method: str, where: str, body: Object | None = None, accept: str = _JSON, **query: str
    ) -> bytes:
        sent = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Accept": accept, "Accept-Encoding": "gzip", "Content-Type": sent}
        request = self.client.param_serialize(
            method, where, None, list(query.items()), headers, body, auth_settings=["BearerToken"]
        )
        answer = self.client.call_api(*request, _request_timeout=(CONNECT_SECONDS, ANSWER_SECONDS))
        content: bytes = answer.read()
        if answer.status >= 300:
            raise ApiException(answer.status, answer.reason, body=content.decode(errors="replace"))
        return content

    def call(self, method: str, where: str, body: Object | None = None, **query: str) -> Object:
        return dict(json.loads(self.raw(method, where, body, **query)))

    def if_there(
        self, method: str, where: str, body: Object | None = None, *, also: Iterable[int] = ()
    ) -> Object | None:
        """None for a 404, and for the statuses of `also`."""
        with unless(404, *also):
            return self.call(method, where, body)
        return None

    def each(self, where: str, **query: str) -> Iterator[Object]:
        for page in self._pages(where, _JSON, {"limit": "500"} | query):
            yield from page["items"]

    def rows(self, where: str, **query: str) -> Iterator[Object]:
        """kubectl's columns by their headings, and `metadata`: a small part of whole objects."""
        for table in self._pages(where, _TABLE, {"limit": "2000"} | query):
            headings = [column["name"] for column in table["columnDefinitions"]]
            for row in table["rows"] or ():
                yield dict(zip(headings, row["cells"], strict=False)) | (row.get("object") or {})

    def _pages(self, where: str, accept: str, query: dict[str, str]) -> Iterator[Object]:
        while True:
            yield (page := json.loads(self.raw("GET", where, None, accept, **query)))
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token


@contextmanager
def operator_api(account: LiveAccount, names: ClusterNames) -> Iterator[Kubernetes]:
    """As an administrator, for someone who may read the key of the cluster's CA."""
    with api_through(break_glass_access(account, names, names.cluster)) as api:
        yield api


@contextmanager
def api_through(access: Access) -> Iterator[Kubernetes]:
    name, settings = access.context, _direct()
    config = kubeconfig_for(name, access.cluster, access.user)
    # The client reads keys only from files.
    with tempfile.TemporaryDirectory() as private:
        load_kube_config_from_dict(config, name, settings, False, private)
        with _connected(settings) as client:
            yield Kubernetes(client)


@contextmanager
def context_api(context: str) -> Iterator[Kubernetes]:
    """As whoever a context of the user's kubeconfig signs in as."""
    # When a credential plugin fails, the client only logs that, and goes on as nobody.
    settings, complaints = _direct(), BufferingHandler(capacity=100)
    complaints.setLevel(logging.ERROR)
    logging.root.addHandler(complaints)
    # Unlike kubectl, the client refuses the whole list for one empty file.
    files = [str(path) for path in listed_files() if path.is_file() and path.stat().st_size]
    try:
        load_kube_config(os.pathsep.join(files), context, settings, False)
    except ConfigException as error:
        raise BadInputError(
            f"your kubeconfig has no usable context {context}; run `kubespoke kubeconfig "
            f"{context}`, or with a file from your operator, `kubespoke kubeconfig --from FILE`"
        ) from error
    finally:
        logging.root.removeHandler(complaints)
    for complaint in complaints.buffer:
        # On a terminal, the plugin has said why by itself.
        why = complaint.getMessage().partition("exec: process returned ")[2].partition(". ")[2]
        raise KubespokeError(why or f"the context {context} gave no credentials")
    with _connected(settings) as client:
        yield Kubernetes(client)


@contextmanager
def api_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except ApiException as error:
        passing = not error.status or error.status == 429 or error.status >= 500
        kind = UnavailableError if passing else KubespokeError
        raise kind(f"cannot {doing}: {_message(error)}") from error
    except (HTTPError, TimeoutError) as error:
        raise UnavailableError(
            f"cannot {doing}: the API gave no answer ({type(error).__name__}); "
            "`kubespoke status` shows why"
        ) from error


@contextmanager
def unless(*harmless: int) -> Iterator[None]:
    """Suppresses a refusal with one of these statuses."""
    try:
        yield
    except ApiException as error:
        if error.status not in harmless:
            raise


def _direct() -> Configuration:
    """Deaf to HTTPS_PROXY, as `https.py` is. A kubeconfig's own `proxy-url` still counts."""
    return Configuration(proxy="", no_proxy="")


def _connected(settings: Configuration) -> ApiClient:
    # With no way in, the client would try each address of the NLB, several times over.
    server = urlsplit(settings.host)
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    connect(server.hostname or "", server.port or 443, tls).close()
    settings.retries = 1
    return ApiClient(settings)


def _message(error: ApiException) -> str:
    try:
        return str(json.loads(error.body or "")["message"])
    except (ValueError, LookupError, TypeError):
        return f"the API answered {error.status} {error.reason}"
