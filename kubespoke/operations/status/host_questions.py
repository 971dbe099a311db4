"""What is asked of single hosts, through their agents."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from infra.protocol.api_host import THROTTLED, Verdict
from infra.protocol.channel import LOGS, LogQuery
from infra.protocol.unit_failures import UnitFailure, failed_units
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.hosts import FleetHost
from kubespoke.operations.status.asking import Inquiry
from kubespoke.operations.status.snapshot import Client

_HEALER = LogQuery(lines=10, unit="kubespoke-healer")


@dataclass(frozen=True)
class HostQuestions:
    channels: Channels
    inquiry: Inquiry

    def ask(self, host: FleetHost, path: str, **parameters: str) -> dict[str, Any]:
        return self.channels.to(host).ask(path, parameters, seconds=self.inquiry.for_one)

    def failures(self, host: FleetHost) -> tuple[UnitFailure, ...]:
        return failed_units(lambda query: self.ask(host, LOGS, **query.parameters()))

    def healer(self, host: FleetHost) -> Verdict | None:
        """Its last line of JSON is its state."""
        for entry in reversed(self.ask(host, LOGS, **_HEALER.parameters())["journal"]):
            if entry["message"].startswith('{"event": "healing"'):
                said = json.loads(entry["message"])
                return Verdict(said["state"], said["reason"], said["message"], said["host"])
        return None

    def throttled(self, host: FleetHost, seconds: int) -> tuple[Client, ...]:
        return tuple(
            Client(user=e["user"], agent=e["agent"], request=e["request"], count=e["count"])
            for e in self.ask(host, THROTTLED, seconds=str(seconds))["clients"]
        )


def merged(of_hosts: Iterable[Iterable[Client]]) -> tuple[Client, ...]:
    """The worst first."""
    counts = Counter[Client]()
    for clients in of_hosts:
        counts.update({replace(client, count=0): client.count for client in clients})
    return tuple(replace(client, count=count) for client, count in counts.most_common())
