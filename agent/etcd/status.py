"""What a member says of itself and of its store."""

import re
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, Self

from agent.etcd.client import Etcd, EtcdError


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
    """The store's members. A learner lists none."""

    @classmethod
    def parse(cls, data: dict[str, Any]) -> Self:
        """A later agent may say more than we know of."""
        peers = tuple(Peer(**_known(Peer, each)) for each in data["peers"])
        return cls(**_known(cls, data | {"alarms": tuple(data["alarms"]), "peers": peers}))


def read_status(etcd: Etcd, seconds: float) -> Status:
    status = etcd.call("maintenance/status", seconds=seconds)
    reads, peers = False, []
    if not status.get("isLearner"):
        peers = etcd.call("cluster/member/list", seconds=seconds)["members"]
        with suppress(EtcdError):
            # Not /health, which also fails for an alarm.
            reads = "leader" in status and bool(etcd.call("kv/range", seconds=seconds, key="AA=="))
    return Status(
        id=_hex(status["header"]["member_id"]),
        cluster_id=_hex(status["header"]["cluster_id"]),
        version=status["version"],
        leader=_hex(status["leader"]) if "leader" in status else None,
        reads=reads,
        revision=int(status["header"]["revision"]),
        raft_index=int(status.get("raftAppliedIndex", 0)),
        size_bytes=int(status["dbSize"]),
        used_bytes=int(status["dbSizeInUse"]),
        alarms=tuple(sorted(set(re.findall(r"alarm:(\w+)", " ".join(status.get("errors", [])))))),
        peers=tuple(map(peer, peers)),
    )


def peer(member: dict[str, Any]) -> Peer:
    return Peer(
        id=_hex(member["ID"]),
        url=member["peerURLs"][0],
        learner=member.get("isLearner", False),
        started=bool(member.get("name")),
    )


def _hex(number: str) -> str:
    """As etcdctl and etcd's log show an id."""
    return f"{int(number):x}"


def _known(kind: type, data: dict[str, Any]) -> dict[str, Any]:
    return {each.name: data[each.name] for each in fields(kind)}
