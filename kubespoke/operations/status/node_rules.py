"""What is wrong with the pools. Like causes make one finding, however many nodes have them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from infra.plan.timers import TIMERS
from infra.protocol.capacity_blocks import WARNING_SECONDS, shown_time
from infra.protocol.pools import Node, PoolGroup, outdated
from infra.protocol.repair import REQUESTED, State
from kubespoke.operations.phrases import counted, some
from kubespoke.operations.status.asking import Unknown
from kubespoke.operations.status.finding import Finding
from kubespoke.operations.status.snapshot import Snapshot, UnjoinedInstance

TOLERATED = 0.1
"""The share of a pool that may be not ready. Among thousands of nodes, some always are."""


def findings(seen: Snapshot) -> Iterator[Finding]:
    name, pools = seen.plan.name, seen.pools
    for pool, group in pools.groups.items():
        if isinstance(group, Unknown):
            yield Finding("problem", "nodes", "unknown", f"pool {pool} is unknown: {group.why}")
        elif group is None:
            message = f"pool {pool} is only in the fleet file"
            yield Finding("notice", "nodes", "pool-missing", message, f"pulumi up -s {name}")
        else:
            yield from _group(seen, group)
            yield from _block(seen, group)
            if not isinstance(pools.nodes, Unknown):
                yield from _nodes(seen, group, pools.nodes)
    yield from _unjoined(seen)


def outdated_nodes(seen: Snapshot, group: PoolGroup) -> list[str]:
    nodes = {} if isinstance(seen.pools.nodes, Unknown) else seen.pools.nodes
    return [each.id for each in outdated(group, nodes)]


def why_not_joined(unjoined: UnjoinedInstance) -> tuple[str, str]:
    """A word for the kind of cause, and the cause."""
    failures = unjoined.failures
    if unjoined.refusal:
        return unjoined.refusal[0], f"the issuer refused it: {unjoined.refusal[1]}"
    if isinstance(failures, tuple) and failures:
        worst = min(failures, key=lambda each: each.running)
        return worst.unit, str(worst)
    if isinstance(failures, tuple):
        return "unregistered", "its units run, but its kubelet has not registered"
    if unjoined.granted:
        silent = f", but cannot be asked: {failures.why}" if failures else ""
        return "granted", f"it got its certificates{silent}"
    return "unheard", "it has not reached the issuer: it is booting, or its image or network fails"


def _group(seen: Snapshot, group: PoolGroup) -> Iterator[Finding]:
    if failure := seen.pools.launch_failures.get(group.pool):
        message = f"pool {group.pool} has {len(group.instances)} of {group.desired} instances"
        yield Finding("problem", "nodes", "launch-failing", f"{message}: {failure}")
    if old := outdated_nodes(seen, group):
        message = f"pool {group.pool} has {counted(len(old), 'node')} out of date: {some(old)}"
        fix = f"kubespoke scale {seen.plan.name} {group.pool} --refresh"
        yield Finding("notice", "nodes", "nodes-outdated", message, fix)


def _block(seen: Snapshot, group: PoolGroup) -> Iterator[Finding]:
    if (block := group.block) is None:
        return
    subject, now = f"the Capacity Block {block.id} of pool {group.pool}", seen.time.timestamp()
    fix = f"extend it, or edit `capacity_block` and run `pulumi up -s {seen.plan.name}`"
    if not block.end:
        yield Finding("notice", "nodes", "block-unknown", f"EC2 does not list {subject}", fix)
    elif now > block.reclaim:
        yield Finding("notice", "nodes", "block-ended", f"{subject} is over", fix)
    elif now > block.reclaim - WARNING_SECONDS and block.state == "active":
        message = f"{subject} is ending: AWS takes its nodes from {shown_time(block.reclaim)}"
        yield Finding("notice", "nodes", "block-ending", message, fix)
    elif block.state not in ("active", "scheduled", "payment-pending"):
        yield Finding("problem", "nodes", "block-failed", f"{subject} is {block.state}", fix)


def _nodes(seen: Snapshot, group: PoolGroup, nodes: Mapping[str, Node]) -> Iterator[Finding]:
    joined = [nodes[each.id] for each in group.instances if each.id in nodes]
    if unready := [node.name for node in joined if not node.ready]:
        told = seen.pools.why_unready
        why = next((f". {name}: {told[name]}" for name in unready if name in told), "")
        many = len(unready) > TOLERATED * len(joined)
        message = f"pool {group.pool} has {counted(len(unready), 'node')} not ready"
        message += f": {some(unready)}{why}"
        yield Finding("problem" if many else "notice", "nodes", "nodes-unready", message)
    yield from _faults(seen, group, joined)
    if held := [node.name for node in joined if node.cordoned_until is not None]:
        message = f"`kubespoke scale` has cordoned {some(held)}, for a few minutes at most"
        yield Finding("notice", "nodes", "nodes-cordoned", message)


def _faults(seen: Snapshot, group: PoolGroup, joined: list[Node]) -> Iterator[Finding]:
    """A fault that repair has in hand is routine, and one that waits for a person is not."""
    fix = f"kubespoke node list {seen.plan.name}"
    faulty = {node.name: node for node in joined if node.fault}
    if faulty:
        first = max(faulty.values(), key=lambda node: node.state == State.FAULTY)
        message = f"pool {group.pool} has {counted(len(faulty), 'node')} out of service: "
        message += f"{some(faulty)}. {first.name} is {first.state}, for {first.fault}"
        unasked = [n for n in faulty.values() if n.fault and n.fault.reason != REQUESTED]
        grave = first.state == State.FAULTY or len(unasked) > TOLERATED * len(joined)
        yield Finding("problem" if grave else "notice", "nodes", "nodes-faulty", message, fix)
    wanted = next(pool.spares for pool in seen.plan.pools if pool.name == group.pool)
    if joined and (spares := sum(node.state == State.SPARE for node in joined)) < wanted:
        message = f"pool {group.pool} has {spares} of its {counted(wanted, 'spare')}"
        yield Finding("notice", "nodes", "spares-missing", message, fix)


def _unjoined(seen: Snapshot) -> Iterator[Finding]:
    allowed = TIMERS[seen.plan.timers].launch_timeout

    def age(each: UnjoinedInstance) -> float:
        return (seen.time - each.launched).total_seconds() if each.launched else 0

    alike = defaultdict[tuple[str, str], list[UnjoinedInstance]](list)
    for each in seen.pools.unjoined:
        alike[each.pool, why_not_joined(each)[0]].append(each)
    for (pool, kind), unjoined in alike.items():
        oldest, ids = max(unjoined, key=age), [each.id for each in unjoined]
        message = f"pool {pool} has {counted(len(ids), 'instance')} not joined: {some(ids)}. "
        who = f"The oldest, {oldest.id}," if ids[1:] else "It"
        message += f"{who} is {age(oldest) // 60:.0f} min old: {why_not_joined(oldest)[1]}"
        if age(oldest) <= allowed:
            yield Finding("notice", "nodes", "joining", message)
        elif kind == "unheard" or oldest.refusal:  # with no certificate it has no channel
            fix = f"aws ec2 get-console-output --latest --instance-id {oldest.id}"
            yield Finding("problem", "nodes", "not-joined", message, fix)
        else:
            yield Finding("problem", "nodes", "not-joined", message, f"kubespoke logs {oldest.id}")
