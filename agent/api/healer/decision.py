"""What to do about a view. It is pure: all that lasts between polls is in `Memory`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from infra.protocol.api_host import Verdict
from infra.protocol.host_group import Group

# The longer etcd was down, the longer a server's gRPC client sleeps before it dials again:
# never longer than the outage itself, and at most 120 s and a fifth.
LONGEST_BACKOFF = 144


@dataclass(frozen=True, kw_only=True)
class View:
    time: float
    me: str
    group: Group
    serving: bool
    """This host's API server is ready and its issuer answers, by this host's own asking."""
    etcd: bool
    """The main etcd has a quorum, as far as this host can tell. Servers need no other."""
    maintenance: bool = False
    """etcd is being restored, and every API server is stopped on purpose."""


@dataclass(frozen=True, kw_only=True)
class Memory:
    last_poll: float = 0
    outage_since: float | None = None
    recovering_until: float = 0
    unready_since: Mapping[str, float] = field(default_factory=dict)


def decide(view: View, memory: Memory, threshold: float) -> tuple[Verdict, Memory]:
    # Time in which we saw nothing counts against nobody: etcd may have been away.
    since = memory.unready_since if view.time - memory.last_poll < threshold else {}
    memory = _note_outage(view, replace(memory, last_poll=view.time, unready_since={}))
    if verdict := _admission(view) or _hold(view, memory):
        return verdict, memory  # with every clock back at zero
    since = {host: since.get(host, view.time) for host in _unready(view)}
    return _healing(view, since, threshold), replace(memory, unready_since=since)


def _note_outage(view: View, memory: Memory) -> Memory:
    if not _outage(view):
        return replace(memory, outage_since=None)
    began = view.time if memory.outage_since is None else memory.outage_since
    until = view.time + min(view.time - began, LONGEST_BACKOFF)
    return replace(memory, outage_since=began, recovering_until=max(until, memory.recovering_until))


def _admission(view: View) -> Verdict | None:
    """A host that is not in service speaks only for itself."""
    lifecycle = next((s.lifecycle for s in view.group.servers if s.id == view.me), None)
    if lifecycle == "InService":
        return None
    if lifecycle != "Pending:Wait":
        return Verdict("waiting", "not-in-service", f"this host is {lifecycle or 'in no group'}")
    if view.serving:
        return Verdict("admitting", "ready", "this host is ready, and joins the group", view.me)
    if outage := _outage(view):
        # Its successor would do no better.
        return replace(outage, state="extending", host=view.me)
    return Verdict("waiting", "starting", "this host's API server or issuer is not ready yet")


def _outage(view: View) -> Verdict | None:
    if view.maintenance:
        return Verdict("held", "maintenance", "a restore of etcd has stopped every API server")
    if not view.etcd:
        return Verdict("held", "etcd-down", "etcd has no quorum, so no server can be ready")
    return None


def _hold(view: View, memory: Memory) -> Verdict | None:
    servers = view.group.servers
    if outage := _outage(view):
        return outage
    # Only a host that was ready gets past the launch hook, so being in service is the proof.
    if not any(server.current and server.in_service for server in servers):
        message = "no host of the group's current launch template has become ready"
        return Verdict("held", "template-unproven", message)
    if not _unready(view):
        return None
    if view.time < memory.recovering_until:
        return Verdict("held", "recovering", "servers may still be finding their way back to etcd")
    if view.group.size > 1 and not any(server.ready for server in servers):
        return Verdict("held", "none-ready", "no server is ready, so the fault is no one host's")
    return None


def _unready(view: View) -> list[str]:
    """A host that knows itself to be serving does not take the NLB's word against it."""
    unready = {server.id for server in view.group.servers if server.unready}
    return sorted(unready - {view.me} if view.serving and view.group.size == 1 else unready)


def _healing(view: View, since: Mapping[str, float], threshold: float) -> Verdict:
    # A host in a lost zone may take hours to terminate. Once it has a successor, nothing waits.
    servers = [each for each in view.group.servers if not each.lifecycle.startswith("Terminating")]
    if len(servers) < view.group.size or any(server.in_transit for server in servers):
        return Verdict("watching", "in-transit", "a host is coming or going, so the next must wait")
    if not since:
        return Verdict("watching", "well", "no server is unready")
    # Chosen by id, not by anyone's clock. All healers then name the same host, and need no leader.
    host = min(since)
    may_judge = view.group.size == 1 or any(s.ready for s in servers if s.id == view.me)
    if not may_judge or view.time - since[host] < threshold:
        return Verdict("watching", "unready", f"{host} is unready", host)
    return Verdict("replacing", "unready", f"{host} has been unready for {threshold} s", host)
