"""What is wrong with the Auto Scaling groups behind the NLB: the API servers, and the cache."""

from collections import defaultdict
from collections.abc import Iterator

from infra.plan.cluster import ClusterPlan
from infra.plan.roles import control_plane
from infra.protocol.host_group import Server
from kubespoke.operations.phrases import some
from kubespoke.operations.status.asking import Unknown
from kubespoke.operations.status.finding import Finding
from kubespoke.operations.status.snapshot import HostGroup, Refresh, Snapshot


def by_aws(plan: ClusterPlan, seen: HostGroup) -> Iterator[Finding]:
    part, noun, up = seen.role.name, seen.role.noun, f"pulumi up -s {plan.name}"
    if isinstance(seen.group, Unknown):
        message = f"the Auto Scaling group of {noun}s is unknown: {seen.group.why}"
        yield Finding("problem", part, "unknown", message)
        return
    size, planned = seen.group.size, control_plane(plan)[seen.role].count
    if (ready := sum(server.ready for server in seen.servers)) < size:
        yield Finding("problem", part, "too-few-servers", f"{ready} of {size} {noun}s are ready")
    if size != planned:
        message = f"the Auto Scaling group has {size} {noun}s, and the fleet file {planned}"
        yield Finding("notice", part, "behind-spec", message, up)
    if isinstance(seen.refresh, Unknown):
        message = f"the instance refresh of {noun}s is unknown: {seen.refresh.why}"
        yield Finding("problem", part, "unknown", message)
    elif seen.refresh and (finding := _refresh(seen, seen.refresh, up)):
        yield finding
    elif seen.outdated:
        message = f"no refresh is replacing the older launch template on {some(seen.outdated)}"
        name = plan.names.group(part)
        fix = f"aws autoscaling start-instance-refresh --auto-scaling-group-name {name}"
        yield Finding("notice", part, "outdated-template", message, fix)


def _refresh(seen: HostGroup, refresh: Refresh, up: str) -> Finding | None:
    undo = f"fix the fleet file or put it back, then `{up}`; the old hosts serve meanwhile"
    part, what = seen.role.name, f"the refresh of {seen.role.noun}s"
    cause = refresh.last_words or refresh.failed_launch
    if refresh.status == "Failed" and seen.outdated:
        message = " ".join(filter(None, (f"{what} failed.", refresh.reason, cause)))
        return Finding("problem", part, "refresh-failed", message, undo)
    if refresh.status == "InProgress" and cause:
        message = f"the refresh's new hosts do not come into service. {cause}"
        return Finding("problem", part, "refresh-failing", message, undo)
    if refresh.status in ("Pending", "InProgress", "Baking", "Cancelling", "RollbackInProgress"):
        message = f"{what} is {refresh.status}, at {refresh.percent}%. {refresh.reason}"
        return Finding("notice", part, "refreshing", message.strip())
    return None


def by_hosts(seen: Snapshot) -> Iterator[Finding]:
    if isinstance(nodes := seen.pools.nodes, Unknown):
        message = f"the API does not work through its NLB: {nodes.why}"
        yield Finding("problem", "api", "api-down", message)
    for group in seen.groups.values():
        yield from filter(None, (_server(group, server) for server in group.servers))
    yield from _healing(seen.api)


def _server(seen: HostGroup, server: Server) -> Finding | None:
    part, host, logs = seen.role.name, seen.hosts.get(server.id), f"kubespoke logs {server.id}"
    failures = host.failures if host else Unknown("EC2 does not list it as running")
    if isinstance(failures, Unknown):
        why = f": {failures.why}"
    else:
        # Restarts are history, but for those of a server that is not ready.
        looping = () if server.ready else ("kube-apiserver",)
        telling = [each for each in failures if not each.running or each.unit in looping]
        why = f": {telling[0]}" if telling else ""

    if server.lifecycle.startswith("Pending") or server.target == "initial":
        return Finding("notice", part, "server-starting", f"{server.id} is starting{why}")
    if not server.in_service:
        return Finding("notice", part, "server-leaving", f"{server.id} is {server.lifecycle}")
    if not server.ready:
        fate = ", and is being replaced" if server.condemned else ""
        message = f"{server.id} is not ready{fate}{why}"
        return Finding("problem", part, "server-unready", message, logs)
    if isinstance(failures, Unknown):
        return Finding("problem", part, "host-silent", f"{server.id} cannot be asked{why}")
    return Finding("problem", part, "unit-down", f"on {server.id}{why}", logs) if why else None


def _healing(seen: HostGroup) -> Iterator[Finding]:
    holders, messages = defaultdict[str, list[str]](list), dict[str, str]()
    for name, host in seen.hosts.items():
        if host.healer and host.healer.state == "held":
            holders[host.healer.reason].append(name)
            messages[host.healer.reason] = host.healer.message
    for reason, names in holders.items():
        where = "" if len(names) == len(seen.hosts) else f" on {some(names)}"
        message = f"healing is held{where} ({reason}): {messages[reason]}"
        # Any other reason is a problem's effect, or passes as a refresh goes on.
        yield Finding(
            "problem" if reason == "aws-error" else "notice", "api", "healing-held", message
        )
