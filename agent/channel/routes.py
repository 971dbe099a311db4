"""Questions that a host answers at once and without privileges. A role adds its own."""

import hashlib
import importlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from agent.channel.journal import read_logs
from infra.plan.spec import SPEC_FILE
from infra.protocol.channel import APPLIED_SPEC_FILE, CERTIFICATES, HOST, LOGS, LogQuery


@dataclass(frozen=True, kw_only=True)
class Asked:
    root: Path
    address: str
    data: dict[str, Any]
    """The query of a GET, or the body of a POST."""

    def path(self, absolute: str) -> Path:
        return self.root / absolute.lstrip("/")


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST"]
    path: str
    answer: Callable[[Asked], dict[str, Any]]


def routes_of(role: str, units: Sequence[str]) -> list[Route]:
    """Those of every host, and the `ROUTES` of `agent/<role>/routes.py`."""

    def logs(asked: Asked) -> dict[str, Any]:
        return read_logs(units, LogQuery.parse(asked.data))

    def host(asked: Asked) -> dict[str, Any]:
        running, applied = (_sha256(asked.path(each)) for each in (SPEC_FILE, APPLIED_SPEC_FILE))
        return {"role": role, "running": running, "applied": applied}

    def certificates(asked: Asked) -> dict[str, Any]:
        # They bring in boto3, which would double the channel's memory from its start.
        from agent.boot.host import Host
        from agent.boot.survey import survey

        return survey(Host.on_disk(asked.root, asked.address))

    module = f"agent.{role}.routes"
    own = importlib.import_module(module).ROUTES if importlib.util.find_spec(module) else []
    return [
        Route("GET", LOGS, logs),
        Route("GET", HOST, host),
        Route("GET", CERTIFICATES, certificates),
        *own,
    ]


def _sha256(file: Path) -> str | None:
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest()
    except OSError:
        return None  # a failed disk must not keep the host from saying the rest
