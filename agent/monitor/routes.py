"""Silences. Alertmanager listens on loopback, so only operators can set them, by the channel."""

import json
import urllib.request
from datetime import UTC, datetime, timedelta
from typing import Any

from agent.channel.routes import Asked, Route
from infra.errors import KubespokeError
from infra.protocol.monitor import ALERTMANAGER_PORT, SILENCES

ALERTMANAGER = f"http://127.0.0.1:{ALERTMANAGER_PORT}/api/v2"


def list_silences(_: Asked) -> dict[str, Any]:
    return {"silences": [{k: v for k, v in each.items() if k != "id"} for each in _active()]}


def set_silence(asked: Asked) -> dict[str, Any]:
    """It takes the place of any with the same labels. For no seconds, it only ends those."""
    labels, seconds, now = asked.data["labels"], asked.data["seconds"], datetime.now(UTC)
    former = [each for each in _active() if each["labels"] == labels]
    if seconds:
        silence = {
            "matchers": [{"name": k, "value": v, "isRegex": False} for k, v in labels.items()],
            "startsAt": now.isoformat(),
            "endsAt": (now + timedelta(seconds=seconds)).isoformat(),
            "createdBy": asked.data["by"],
            "comment": asked.data["why"],
        }
        _call("POST", "silences", silence)
    for each in former:
        _call("DELETE", f"silence/{each['id']}")
    return list_silences(asked)


def _active() -> list[dict[str, Any]]:
    return [
        {
            "id": each["id"],
            "labels": {matcher["name"]: matcher["value"] for matcher in each["matchers"]},
            "until": each["endsAt"],
            "by": each["createdBy"],
            "why": each["comment"],
        }
        for each in json.loads(_call("GET", "silences"))
        if each["status"]["state"] != "expired"
    ]


def _call(method: str, path: str, body: object = None) -> bytes:
    content = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{ALERTMANAGER}/{path}", content, headers, method=method)
    try:
        with urllib.request.urlopen(request, timeout=10) as response:
            return bytes(response.read())
    except OSError as error:
        raise KubespokeError(f"Alertmanager fails ({error}); see `kubespoke logs`") from error


ROUTES = [Route("GET", SILENCES, list_silences), Route("POST", SILENCES, set_silence)]
