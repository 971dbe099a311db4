"""Nodes and their pods, from the Kubernetes API.

Lists are asked for as tables: whole, 7,500 Nodes are tens of megabytes, and take the client's
models a minute to decode.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urljoin

from kubernetes.client import ApiClient, ApiException

from infra.aws.account import LiveAccount
from infra.plan.names import POOL_LABEL, ClusterNames
from infra.protocol.pools import CORDON_LABEL, LIFTED, Node, Pod
from kubespoke.operations.clients.kubernetes import api_errors, operator_api

_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_PAGE = 2000


class Objects:
    def __init__(self, client: ApiClient) -> None:
        self._client = client

    def nodes(self, pool: str | None = None) -> dict[str, Node]:
        chosen = [f"{POOL_LABEL}={pool}"] if pool else []
        with api_errors("list the nodes"):
            marked = self._rows("nodes", labelSelector=",".join([*chosen, CORDON_LABEL]))
            until: dict[str, str] = {
                row["Name"]: row["metadata"]["labels"][CORDON_LABEL] for row in marked
            }
            rows = list(self._rows("nodes", labelSelector=",".join(chosen), includeObject="None"))
            served = _version(self._call("GET", "/version")["gitVersion"])

        def node(row: Mapping[str, Any]) -> Node:
            state, mark = row["Status"].split(","), until.get(row["Name"], "")
            return Node(
                name=row["Name"],
                ready="Ready" in state,
                lags=() < _version(row["Version"]) < served,
                cordoned="SchedulingDisabled" in state,
                cordoned_until=int(mark) if mark.isdecimal() else None,
            )

        return {row["Name"]: node(row) for row in rows}

    def why_unready(self, node: str) -> str:
        with api_errors(f"read node {node}"):
            status = self._call("GET", f"nodes/{node}", unless=(404,)).get("status", {})
        said = {each["type"]: each.get("message") for each in status.get("conditions", ())}
        return str(said.get("Ready") or "its kubelet has not said why")

    def pods(self, node: str | None = None) -> list[Pod]:
        """Of one node, exactly. Of all, as a first look that is cheap and may miss one."""
        # DaemonSets' pods, which are most of a large cluster's, have this label. Others could.
        chosen = {"fieldSelector": _UNFINISHED, "labelSelector": "!pod-template-generation"}
        if node:
            chosen = {"fieldSelector": f"{_UNFINISHED},spec.nodeName={node}"}
        with api_errors("list the pods"):
            return [pod for row in self._rows("pods", **chosen) if (pod := _pod(row))]

    def cordon(self, node: str, until: int) -> None:
        """The cordon and the label that ends it are one write."""
        patch = {"metadata": {"labels": {CORDON_LABEL: str(until)}}}
        with api_errors(f"cordon {node}"):
            self._call("PATCH", f"nodes/{node}", patch | {"spec": {"unschedulable": True}}, (404,))

    def uncordon(self, node: str) -> None:
        with api_errors(f"uncordon {node}"):
            self._call("PATCH", f"nodes/{node}", LIFTED, (404,))

    def evict(self, pod: Pod) -> None:
        """It does nothing while the pod's disruption budget forbids it."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        with api_errors(f"evict {pod.namespace}/{pod.name}"):
            self._call("POST", f"{_path(pod)}/eviction", eviction, (404, 409, 429))

    def delete(self, pod: Pod) -> None:
        with api_errors(f"delete {pod.namespace}/{pod.name}"):
            self._call("DELETE", _path(pod), {"preconditions": {"uid": pod.uid}}, (404, 409))

    def _rows(self, resource: str, **query: str) -> Iterator[dict[str, Any]]:
        """Each row's cells by their headings, and its `metadata`."""
        query |= {"limit": str(_PAGE)}
        while True:
            table = self._call("GET", resource, query=query, accept=_TABLE)
            headings = [column["name"] for column in table["columnDefinitions"]]
            for row in table["rows"] or ():
                yield dict(zip(headings, row["cells"], strict=False)) | (row.get("object") or {})
            if not (more := table["metadata"].get("continue")):
                return
            query["continue"] = more

    def _call(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        unless: tuple[int, ...] = (),
        query: Mapping[str, str] | None = None,
        accept: str = "application/json",
    ) -> dict[str, Any]:
        """Raises for any failure but those of `unless`, which give an empty answer."""
        sent = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = self._client.param_serialize(
            method,
            urljoin("/api/v1/", path),
            query_params=list((query or {}).items()),
            header_params={"Accept": accept, "Accept-Encoding": "gzip", "Content-Type": sent},
            body=body,
            auth_settings=["BearerToken"],
        )
        response = self._client.call_api(*request)
        content = response.read()
        if response.status in unless:
            return {}
        if response.status >= 300:
            raise ApiException(http_resp=response)
        return dict(json.loads(content))


@contextmanager
def cluster_objects(account: LiveAccount, names: ClusterNames) -> Iterator[Objects]:
    with operator_api(account, names) as client:
        yield Objects(client)


def _pod(row: Mapping[str, Any]) -> Pod | None:
    about = row["metadata"]
    owners = {each["kind"] for each in about.get("ownerReferences", ())}
    if row["Node"] == "<none>" or owners & {"DaemonSet", "Node"}:
        return None
    return Pod(
        namespace=about["namespace"],
        name=about["name"],
        uid=about["uid"],
        node=row["Node"],
        movable=about["namespace"] == "kube-system" and "ReplicaSet" in owners,
        ending="deletionTimestamp" in about,
    )


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", text)[:3]))


def _path(pod: Pod) -> str:
    return f"namespaces/{pod.namespace}/pods/{pod.name}"
