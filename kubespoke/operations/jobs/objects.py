"""Kubernetes objects as plain JSON. The client's typed models take minutes for 7,500 nodes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from kubernetes.client import ApiClient, ApiException

from infra.protocol.gangs import COSCHEDULING_API, NATIVE_API
from infra.protocol.objects import Object

NATIVE_GROUPS = "podgroups.scheduling.k8s.io"

_PREFIXES = {
    "statefulsets": "/apis/apps/v1",
    "podgroups": f"/apis/{COSCHEDULING_API}",
    NATIVE_GROUPS: f"/apis/{NATIVE_API}",
}


def path(kind: str, namespace: str | None = None, name: str = "") -> str:
    within = f"/namespaces/{namespace}" if namespace else ""
    plural = kind.partition(".")[0]
    return f"{_PREFIXES.get(kind, '/api/v1')}{within}/{plural}/{name}".rstrip("/")


@dataclass(frozen=True)
class Objects:
    client: ApiClient

    def raw(self, method: str, where: str, body: Object | None = None, **query: str) -> bytes:
        headers = {"Accept": "application/json, */*", "Content-Type": "application/json"}
        request = self.client.param_serialize(
            method, where, None, list(query.items()), headers, body, auth_settings=["BearerToken"]
        )
        answer = self.client.call_api(*request)
        content: bytes = answer.read()
        if answer.status >= 400:
            raise ApiException(answer.status, answer.reason, body=content.decode(errors="replace"))
        return content

    def call(self, method: str, where: str, body: Object | None = None, **query: str) -> Object:
        found: Object = json.loads(self.raw(method, where, body, **query))
        return found

    def if_there(self, method: str, where: str) -> Object | None:
        try:
            return self.call(method, where)
        except ApiException as error:
            if error.status == 404:
                return None
            raise

    def each(self, where: str, **selectors: str) -> Iterator[Object]:
        page = self.call("GET", where, None, limit="500", **selectors)
        yield from page["items"]
        while token := page["metadata"].get("continue"):
            page = self.call("GET", where, None, limit="500", **selectors, **{"continue": token})
            yield from page["items"]
