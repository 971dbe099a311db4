"""An operator's side of repair: nodes' states, their history, and requests to the controller."""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from infra.errors import BadInputError, KubespokeError
from infra.keys.joining import INSTANCE_ID
from infra.plan.names import POOL_LABEL
from infra.protocol.objects import Object
from infra.protocol.repair import (
    HISTORY,
    IN_SERVICE,
    REQUEST_ANNOTATION,
    REQUESTED,
    Request,
    State,
    decode_history,
    record_of,
)
from infra.waiting import poll
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.clients.kubernetes import Kubernetes, api_errors, path

PICK_UP_SECONDS = 60
"""Enough for another API host to take the controller over."""


def listing(api: Kubernetes, pool: str | None, node: str | None) -> list[dict[str, Any]]:
    chosen = {"labelSelector": f"{POOL_LABEL}={pool}" if pool else POOL_LABEL}
    if node:
        chosen["fieldSelector"] = f"metadata.name={find(api, node)['metadata']['name']}"
    with api_errors("list the nodes"):
        rows = list(api.rows(path("nodes"), **chosen))
    return sorted(map(_entry, rows), key=lambda each: (each["pool"], each["id"]))


def _entry(row: Object) -> dict[str, Any]:
    record, said = record_of(row["metadata"]), row["Status"].split(",")
    state = str(record.state)
    if record.state in IN_SERVICE and said != ["Ready"]:
        state = "cordoned" if "Ready" in said else "not-ready"
    return {
        "id": row["Name"],
        "pool": row["metadata"]["labels"][POOL_LABEL],
        "state": state,
        "reason": str(record.fault or ""),
        "since": _shown(record.since) if record.since else None,
    }


def history(api: Kubernetes, node: str | None) -> Iterator[dict[str, Any]]:
    with api_errors("read the history of repairs"):
        found = api.if_there("GET", HISTORY.path)
    for event in decode_history(found) if found else ():
        if node in (None, event.node):
            yield asdict(event) | {"time": _shown(event.time)}


def find(api: Kubernetes, node: str) -> Object:
    with api_errors(f"read node {node}"):
        if re.fullmatch(r"[a-z0-9-]+", node) and (found := api.if_there("GET", _path(node))):
            return found
    raise BadInputError(f"there is no node {node}; `kubespoke node list` shows them")


def request(api: Kubernetes, node: str, asked: Request) -> None:
    """Returns once the controller has taken it up. From then on it needs this command no more."""
    if asked in (Request.REBOOT, Request.REPLACE) and not INSTANCE_ID.fullmatch(node):
        raise BadInputError(f"{node} is no EC2 instance, so it can only be drained and tested")
    if (state := record_of(find(api, node)["metadata"]).state) in (State.REPLACING, State.GONE):
        raise KubespokeError(f"{node} is {state} already; its pool launches another")

    def annotate(value: str | None) -> None:
        api.call("PATCH", _path(node), {"metadata": {"annotations": {REQUEST_ANNOTATION: value}}})

    with api_errors(f"{asked} {node}"):
        annotate(asked)
        for _ in poll(PICK_UP_SECONDS, 0.5):
            found = api.if_there("GET", _path(node))
            if not found or REQUEST_ANNOTATION not in found["metadata"].get("annotations", {}):
                return
        annotate(None)  # or it would be carried out when nobody expects it any more
    raise KubespokeError(
        f"no repair controller took the request in {PICK_UP_SECONDS} s, so it was taken back; "
        "apply the cluster's add-ons, or see `kubespoke logs HOST -u kubespoke-repair`"
    )


def follow(api: Kubernetes, node: str, seconds: float, note: Callable[[str], None]) -> None:
    """Until it is at rest. Raises if that is with a fault."""
    shown = None
    for _ in poll(seconds):
        try:
            with api_errors(f"read node {node}"):
                found = api.if_there("GET", _path(node))
        except UnavailableError:
            continue
        record = record_of(found["metadata"]) if found else None
        # A node under test still shows the fault that it went out of service for.
        fault = record and record.state != State.TESTING and record.fault
        if record and fault and fault.reason != REQUESTED:
            raise KubespokeError(f"{node} is {record.state}, for {fault}")
        if (state := record.state if record else State.GONE) != shown:
            note(f"{node}: {(shown := state)}")
        if state in (*IN_SERVICE, State.DRAINED, State.GONE):
            return
    raise KubespokeError(f"{node} is still {shown}; `kubespoke node list` shows how it goes on")


def _path(node: str) -> str:
    return path("nodes", name=node)


def _shown(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
