"""What is wrong with the API servers."""

from collections import defaultdict
from collections.abc import Iterator

from infra.protocol.host_group import Server
from kubespoke.operations.status.asking import Unknown
from kubespoke.operations.status.finding import Finding, some
from kubespoke.operations.status.snapshot import Refresh, Snapshot


def servers(seen: Snapshot) -> tuple[Server, ...]:
    return () if isinstance(seen.group, Unknown) else seen.group.servers


def outdated(seen: Snapshot) -> list[str]:
    return [server.id for server in servers(seen) if server.in_service and not server.current]


def by_aws(seen: Snapshot) -> Iterator[Finding]:
    if isinstance(seen.group, Unknown):
        yield Finding("problem", "api", "unknown", f"the API group is unknown: {seen.group.why}")
        return
    up = f"pulumi up -s {seen.plan.name}"
    if (ready := sum(server.ready for server in seen.group.servers)) < seen.group.size:
        message = f"{ready} of {seen.group.size} API servers are ready"
        yield Finding("problem", "api", "too-few-servers", message)
    if seen.group.size != seen.plan.api.servers:
        message = f"the group's size is {seen.group.size}, and the file's {seen.plan.api.servers}"
        yield Finding("notice", "api", "behind-spec", message, up)
    if isinstance(seen.refresh, Unknown):
        yield Finding("problem", "api", "unknown", f"the refresh is unknown: {seen.refresh.why}")
    elif seen.refresh and (finding := _refresh(seen.refresh, bool(outdated(seen)), up)):
        yield finding
    elif old := outdated(seen):
        message = f"no refresh is replacing the older template on {some(old)}"
        fix = f"aws autoscaling start-instance-refresh --auto-scaling-group-name {_group(seen)}"
        yield Finding("notice", "api", "outdated-template", message, fix)


def _refresh(refresh: Refresh, any_outdated: bool, up: str) -> Finding | None:
    undo = f"mend the fleet file or put it back, then `{up}`; the old servers serve meanwhile"
    cause = refresh.last_words or refresh.failed_launch
    if refresh.status == "Failed" and any_outdated:
        message = " ".join(filter(None, ("the refresh failed.", refresh.reason, cause)))
        return Finding("problem", "api", "refresh-failed", message, undo)
    if refresh.status == "InProgress" and cause:
        message = f"the refresh's new hosts do not come into service. {cause}"
        return Finding("problem", "api", "refresh-failing", message, undo)
    if refresh.status in ("Pending", "InProgress", "Baking", "Cancelling", "RollbackInProgress"):
        message = f"a refresh is {refresh.status}, at {refresh.percent}%. {refresh.reason}"
        return Finding("notice", "api", "refreshing", message.strip())
    return None


def by_hosts(seen: Snapshot) -> Iterator[Finding]:
    if isinstance(nodes := seen.pools.nodes, Unknown):
        message = f"the API does not work through its load balancer: {nodes.why}"
        yield Finding("problem", "api", "api-down", message)
    for server in servers(seen):
        if finding := _server(seen, server):
            yield finding
    yield from _healing(seen)


def _server(seen: Snapshot, server: Server) -> Finding | None:
    host, logs = seen.api_hosts.get(server.id), f"kubespoke logs {server.id}"
    troubles = host.troubles if host else Unknown("EC2 does not list it as running")
    if isinstance(troubles, Unknown):
        why = f": {troubles.why}"
    else:
        # Restarts are history, but for those of a server that is not ready.
        looping = () if server.ready else ("kube-apiserver",)
        telling = [each for each in troubles if not each.running or each.unit in looping]
        why = f": {telling[0]}" if telling else ""

    if server.lifecycle.startswith("Pending") or server.target == "initial":
        return Finding("notice", "api", "server-starting", f"{server.id} is starting{why}")
    if not server.in_service:
        return Finding("notice", "api", "server-leaving", f"{server.id} is {server.lifecycle}")
    if not server.ready:
        fate = ", and is being replaced" if server.condemned else ""
        message = f"{server.id} is not ready{fate}{why}"
        return Finding("problem", "api", "server-unready", message, logs)
    if isinstance(troubles, Unknown):
        return Finding("problem", "api", "host-silent", f"{server.id} cannot be asked{why}")
    return Finding("problem", "api", "unit-down", f"on {server.id}{why}", logs) if why else None


def _healing(seen: Snapshot) -> Iterator[Finding]:
    holders, messages = defaultdict[str, list[str]](list), dict[str, str]()
    for name, host in seen.api_hosts.items():
        if host.healer and host.healer.state == "held":
            holders[host.healer.reason].append(name)
            messages[host.healer.reason] = host.healer.message
    for reason, names in holders.items():
        where = "" if len(names) == len(seen.api_hosts) else f" on {some(names)}"
        message = f"healing is held{where} ({reason}): {messages[reason]}"
        # Any other reason is a problem's effect, or passes as a refresh goes on.
        yield Finding(
            "problem" if reason == "aws-error" else "notice", "api", "healing-held", message
        )


def _group(seen: Snapshot) -> str:
    return seen.plan.names.group("api")
