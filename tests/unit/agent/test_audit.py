import json
from datetime import UTC, datetime, timedelta

import pytest

from agent.api import audit
from agent.channel.routes import Asked
from infra.errors import BadInputError

NOW = datetime.now(UTC)


def event(user, code=429, age=0, **more):
    said = {
        "verb": "list",
        "user": {"username": user},
        "userAgent": "agent/1 (linux)",
        "requestURI": "/apis?timeout=1s",
        "responseStatus": {"code": code},
        "stageTimestamp": (NOW - timedelta(seconds=age)).isoformat(),
    }
    return json.dumps(said | more, separators=(",", ":")) + "\n"


def counts(tmp_path, *lines):
    (log := tmp_path / "audit.log").write_text("".join(lines))
    clients = audit.throttled_clients(log, NOW - timedelta(seconds=60))
    return [(each["user"], each["request"], each["count"]) for each in clients]


def test_only_recent_429s_count_and_all_nodes_are_one_client(tmp_path):
    pods = {"objectRef": {"resource": "pods", "subresource": "status"}}
    assert counts(
        tmp_path,
        event("old", age=61),
        event("ada"),
        event("served", code=200, userAgent='"code":429'),
        event("system:node:i-1", **pods),
        event("system:node:i-2", **pods),
        event("half-written")[:-9],
    ) == [("system:node:*", "list pods/status", 2), ("ada", "list /apis", 1)]


def test_the_work_is_bounded_by_bytes_and_by_requests(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "MAX_BYTES", int(3.9 * len(event("ada"))))
    assert counts(tmp_path, event("ada") * 10) == [("ada", "list /apis", 3)]
    monkeypatch.setattr(audit, "MAX_REQUESTS", 2)
    assert counts(tmp_path, event("ada") * 10) == [("ada", "list /apis", 2)]


def test_a_host_with_no_log_has_no_clients_and_a_bad_window_is_refused(tmp_path):
    def ask(seconds):
        return audit.answer_throttled(Asked(root=tmp_path, address="", data={"seconds": seconds}))

    assert ask("60") == {"clients": []}
    with pytest.raises(BadInputError, match="seconds is no number"):
        ask("-1")
