"""Who is being told to slow down. Metrics do not name clients, and the audit log does."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from agent.channel.routes import Asked
from infra.errors import BadInputError

AUDIT_LOG = "/var/log/kubernetes/audit.log"
# A host is asked while it is overloaded, so the answer must cost little.
MAX_BYTES = 32 << 20
MAX_REQUESTS = 10_000
MAX_CLIENTS = 20

_MARK = b'"code":429'
_NODE = "system:node:"


def answer_throttled(asked: Asked) -> dict[str, Any]:
    if not re.fullmatch(r"[0-9]{1,5}", seconds := asked.data.get("seconds", "")):
        raise BadInputError("seconds is no number; ask for 0 to 99999")
    since = datetime.now(UTC) - timedelta(seconds=int(seconds))
    return {"clients": throttled_clients(asked.path(AUDIT_LOG), since)}


def throttled_clients(log: Path, since: datetime) -> list[dict[str, Any]]:
    """Those that got most of the latest 429s."""
    counts = Counter[tuple[str, str, str]]()
    for event in islice(_throttled_newest_first(log), MAX_REQUESTS):
        if datetime.fromisoformat(event["stageTimestamp"]) < since:
            break
        user = (event.get("impersonatedUser") or event["user"]).get("username", "")
        target = event.get("objectRef", {})
        what = "/".join(target[part] for part in ("resource", "subresource") if part in target)
        request = f"{event['verb']} {what or event['requestURI'].partition('?')[0]}"
        agent = event.get("userAgent", "").partition(" ")[0]
        # Thousands of kubelets are one culprit.
        counts[f"{_NODE}*" if user.startswith(_NODE) else user, agent, request] += 1
    return [
        {"user": user[:200], "agent": agent[:80], "request": request[:80], "count": count}
        for (user, agent, request), count in counts.most_common(MAX_CLIENTS)
    ]


def _throttled_newest_first(log: Path) -> Iterator[dict[str, Any]]:
    try:
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - MAX_BYTES, 0))
            tail = file.read(MAX_BYTES)
    except FileNotFoundError:
        return  # the server has never started
    end = len(tail)
    while (found := tail.rfind(_MARK, 0, end)) >= 0:
        end = tail.rfind(b"\n", 0, found) + 1
        with suppress(ValueError):  # the first and last lines may be cut
            yield json.loads(tail[end : tail.find(b"\n", found)])
