"""How each instance's latest request to an issuer ended."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime

from infra.aws.account import LiveAccount
from infra.errors import KubespokeError
from infra.keys.joining import GRANTED, JOINS
from kubespoke.operations.channel import Channels
from kubespoke.operations.hosts import FleetHost


@dataclass(frozen=True, kw_only=True)
class Join:
    time: datetime
    reason: str
    message: str

    @property
    def granted(self) -> bool:
        return self.reason == GRANTED


def latest_joins(
    account: LiveAccount,
    api_hosts: Iterable[FleetHost],
    *,
    channels: Channels | None = None,
    seconds: float = 3,
) -> dict[str, Join]:
    """By instance id, the newest word of all the hosts that answer."""
    known = channels or Channels(account)

    def ask(host: FleetHost) -> list[tuple[str, Join]]:
        try:
            answer = known.to(host).ask(JOINS, seconds=seconds)["joins"]
        except KubespokeError:
            return []
        return [
            (instance, Join(**each | {"time": datetime.fromisoformat(each["time"])}))
            for instance, each in answer.items()
        ]

    with ThreadPoolExecutor() as pool:
        heard = [pair for pairs in pool.map(ask, api_hosts) for pair in pairs]
    return dict(sorted(heard, key=lambda pair: pair[1].time))
