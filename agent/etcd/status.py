"""What a member says of itself and of its etcd cluster."""

import re
from contextlib import suppress
from typing import Any

from agent.etcd.client import Etcd, EtcdError
from infra.protocol.etcd import Peer, Status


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
