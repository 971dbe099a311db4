"""An etcd cluster's members, leader and size, from each member's own agent."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

from control_plane.etcd.spec import peer_url
from infra.errors import KubespokeError
from infra.plan.cluster import EtcdPlan, MemberPlan
from infra.protocol.etcd import ETCD_STATUS, Peer, Status
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.hosts import FleetHost

Standing = Literal["voter", "learner", "outside", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Member:
    name: str
    url: str
    """Its peer URL, by which the etcd cluster knows it."""
    host: FleetHost | None
    reached: bool = False
    """Its agent answered."""
    status: Status | None = None
    problem: str | None = None
    standing: Standing = "unknown"
    peer: Peer | None = None

    @property
    def healthy(self) -> bool:
        return self.problem is None

    @property
    def joining(self) -> bool:
        """It has yet to become a voter, so its own data does not count."""
        return self.standing in ("outside", "learner")


@dataclass(frozen=True, kw_only=True)
class EtcdCluster:
    name: str
    members: tuple[Member, ...]
    """As planned. `voters` counts those that the etcd cluster itself lists."""
    voters: int
    leader: str | None
    cluster_id: str | None

    def __getitem__(self, name: str) -> Member:
        return next(member for member in self.members if member.name == name)

    @property
    def healthy(self) -> list[Member]:
        return [member for member in self.members if member.healthy]

    @property
    def has_quorum(self) -> bool:
        return bool(self.healthy)

    @property
    def size_bytes(self) -> int:
        return max((m.status.size_bytes for m in self.members if m.status), default=0)

    @property
    def alarms(self) -> list[str]:
        return sorted({alarm for m in self.members if m.status for alarm in m.status.alarms})


def read_etcd(
    channels: Channels, plan: EtcdPlan, hosts: Iterable[FleetHost], seconds: float = 3
) -> EtcdCluster:
    """Takes about `seconds` at the most. A member that cannot be asked has a `problem`."""
    by_address = {host.address: host for host in hosts if host.role == plan.name}

    def ask(planned: MemberPlan) -> Member:
        host = by_address.get(str(planned.address))
        member = Member(name=planned.name, url=peer_url(planned), host=host)
        if host is None:
            return replace(member, problem="it has no running host")
        channel, timeout = channels.to(host), {"milliseconds": str(int(seconds * 500))}
        try:
            answer = channel.ask(ETCD_STATUS, timeout, seconds=seconds)
        except KubespokeError as error:
            return replace(member, problem=str(error))
        status = answer["status"] and Status.parse(answer["status"])
        return replace(member, reached=True, status=status, problem=answer.get("problem"))

    with ThreadPoolExecutor(len(plan.members)) as pool:
        return assemble(plan.name, list(pool.map(ask, plan.members)))


def assemble(name: str, members: Sequence[Member]) -> EtcdCluster:
    """Members may disagree. The word of one with a quorum counts, and then of the most advanced."""
    views = [member.status for member in members if member.status and member.status.peers]
    view = max(views, key=lambda status: (status.reads, status.raft_index), default=None)
    if view is None:
        lost = (replace(m, problem=m.problem or "it knows no voter") for m in members)
        return EtcdCluster(name=name, members=tuple(lost), voters=0, leader=None, cluster_id=None)
    placed = tuple(_place(member, view) for member in members)
    return EtcdCluster(
        name=name,
        members=placed,
        voters=sum(not peer.learner for peer in view.peers),
        leader=next((m.name for m in placed if m.peer and m.peer.id == view.leader), None),
        cluster_id=view.cluster_id,
    )


def _place(member: Member, view: Status) -> Member:
    peer = next((peer for peer in view.peers if peer.url == member.url), None)
    standing: Standing = "outside" if peer is None else "learner" if peer.learner else "voter"
    problem = member.problem
    if peer is None:
        problem = "it has not been joined to the etcd cluster" if member.reached else problem
    elif member.status and (member.status.cluster_id, member.status.id) != (
        view.cluster_id,
        peer.id,
    ):
        problem = "it runs on data that is no longer the etcd cluster's"
    elif member.status and not member.status.reads:
        problem = "it is still a learner" if peer.learner else "it reaches no quorum"
    return replace(member, standing=standing, peer=peer, problem=problem)
