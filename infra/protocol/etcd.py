"""What an etcd member tells operators of itself and of its cluster."""

from dataclasses import dataclass, fields
from typing import Any, Self

CLIENT_PORT = 2379
ETCD_STATUS = "/v1/etcd/status"


@dataclass(frozen=True, kw_only=True)
class Peer:
    id: str
    url: str
    learner: bool
    started: bool
    """False from when it is added until its etcd first runs."""


@dataclass(frozen=True, kw_only=True)
class Status:
    id: str
    cluster_id: str
    version: str
    leader: str | None
    reads: bool
    """A quorum read through this member works."""
    revision: int
    raft_index: int
    size_bytes: int
    used_bytes: int
    alarms: tuple[str, ...]
    peers: tuple[Peer, ...]
    """The etcd cluster's members. A learner lists none."""

    @classmethod
    def parse(cls, data: dict[str, Any]) -> Self:
        """A later agent may say more than we know of."""
        peers = tuple(Peer(**_known(Peer, each)) for each in data["peers"])
        return cls(**_known(cls, data | {"alarms": tuple(data["alarms"]), "peers": peers}))


def _known(kind: type, data: dict[str, Any]) -> dict[str, Any]:
    return {each.name: data[each.name] for each in fields(kind)}
