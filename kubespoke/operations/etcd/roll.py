"""`etcd roll`: members up to the fleet file, one at a time, and added members joined."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from control_plane.specs import render_specs
from infra.aws.account import PATIENT
from infra.aws.failures import plain_errors
from infra.plan.spec import HostSpec
from infra.protocol.channel import HOST
from infra.release.bucket import Bucket
from kubespoke.operations.etcd.drift import (
    check_version_step,
    instance_is_current,
    volume_is_current,
)
from kubespoke.operations.etcd.members import join, prepare_to_stop
from kubespoke.operations.etcd.quorum import RefusedError, next_of, require_quorum, require_spare
from kubespoke.operations.etcd.session import EtcdSession
from kubespoke.operations.etcd.state import EtcdCluster, Member

ETCD_CLUSTERS = ("events-etcd", "etcd")
"""The one that matters less goes first, and shows whether the change is sound."""


@dataclass(frozen=True)
class Need:
    reason: str
    new_host: bool = False


def roll(session: EtcdSession, *, downtime: bool = False) -> list[str]:
    """The names of the members that it changed."""
    session.require_no_restore()
    specs = _deployed_specs(session)
    needs = {etcd: _survey(session, etcd, specs, downtime) for etcd in ETCD_CLUSTERS}
    lines = [f"  {name}: {need.reason}" for each in needs.values() for name, need in each.items()]
    if not lines:
        return []
    session.announce(f"These members of {session.plan.name} change, one at a time:", *lines)
    for etcd, left in needs.items():
        todo = set(left)
        while todo:
            name = _next(session.read(etcd), todo)
            todo.remove(name)
            _bring_up(session, etcd, name, left[name], specs[name], todo, downtime)
    return [name for each in needs.values() for name in each]


def _deployed_specs(session: EtcdSession) -> dict[str, HostSpec]:
    """A roll updates members alone, so the rights and rules that they need must be there."""
    specs, name = render_specs(session.plan, session.account.id)[0], session.plan.name
    s3 = session.account.session.client("s3", config=PATIENT)
    bucket = Bucket(s3, session.plan.names.bucket(session.account.id))
    members = (member.name for etcd in ETCD_CLUSTERS for member in session.etcd_plan(etcd).members)
    with plain_errors(f"find the specs of {name}"):
        if not all(bucket.has(specs[member].key) for member in members):
            raise RefusedError(
                f"the fleet file or kubespoke has changed since {name} was last deployed; "
                f"run `pulumi up -s {name}` first"
            )
    return specs


def _survey(
    session: EtcdSession, etcd: str, specs: dict[str, HostSpec], downtime: bool
) -> dict[str, Need]:
    seen = session.read(etcd)
    session.require_a_way_in(seen)
    check_version_step(
        [m.status.version for m in seen.members if m.status], session.plan.etcd_version
    )
    if seen.size_bytes > session.etcd_plan(etcd).quota_bytes:
        flag = " --events" if etcd == "events-etcd" else ""
        raise RefusedError(
            f"{etcd} holds {seen.size_bytes / 2**20:,.0f} MiB, and would take no write under this "
            "`etcd_quota_mib`; raise it, or run "
            f"`kubespoke etcd defrag {session.plan.name}{flag}` first"
        )
    # An interrupted roll leaves one member down at the most, so only a lone one has no quorum.
    if len(seen.members) > 1 and seen.voters != 1:
        require_quorum(seen, session.plan.name)
    needs = {m.name: need for m in seen.members if (need := _need(session, seen, m, specs[m.name]))}
    if len(seen.members) == 1 and needs:
        require_spare(seen, seen.members[0].name, session.plan.name, downtime=downtime)
    return needs


def _need(session: EtcdSession, seen: EtcdCluster, member: Member, spec: HostSpec) -> Need | None:
    plan, parts = session.etcd_plan(seen.name), session.instances.parts(seen.name, member.name)
    if parts.volume_gib is None:
        raise RefusedError(
            f"{member.name} has no volume; if it is new, run `pulumi up -s {session.plan.name}`, "
            f"and otherwise {session.replace(member)}"
        )
    if member.host is None:
        return Need("a new host, since it has none that runs", new_host=True)
    member = session.wait_until_reached(seen.name, member.name)[member.name]
    assert member.host is not None
    disk, report = session.run(member, "inspect"), session.channels.to(member.host).ask(HOST)
    _require_data(session, member, disk)
    changes = {
        "image": parts.image != session.plan.image,
        "instance type": parts.instance_type != plan.instance_type,
        "spec": not instance_is_current(spec, report),
        "disk size": (disk["gib"] or parts.volume_gib) < parts.volume_gib,
    }
    if changed := [what for what, differs in changes.items() if differs]:
        return Need(f"a new host, for its {' and '.join(changed)}", new_host=True)
    if member.joining:
        return Need("joins the etcd cluster")
    if not volume_is_current(spec, report):
        return Need("a restart, on its host's spec")
    return None if member.healthy else Need(f"must come back ({member.problem})")


def _require_data(session: EtcdSession, member: Member, disk: Mapping[str, Any]) -> None:
    if disk["content"] != "data" and not member.joining:
        raise RefusedError(f"{member.name} has lost its data; first {session.replace(member)}")


def _next(seen: EtcdCluster, todo: set[str]) -> str:
    """Voters that are down, since etcd joins nobody meanwhile; then new members; then the rest."""
    down = {name for name in todo if seen[name].standing == "voter" and not seen[name].healthy}
    learners = {name for name in todo if seen[name].standing == "learner"}
    return next_of(seen, down or learners or todo)


def _bring_up(
    session: EtcdSession,
    etcd: str,
    name: str,
    need: Need,
    spec: HostSpec,
    todo: set[str],
    downtime: bool,
) -> None:
    if need.new_host:
        prepare_to_stop(session, etcd, name, downtime=downtime, avoid=todo)
        session.renew_host(etcd, name)
    member = session.read(etcd)[name]
    _require_data(session, member, session.run(member, "inspect"))
    assert member.host is not None
    if not volume_is_current(spec, session.channels.to(member.host).ask(HOST)):
        prepare_to_stop(session, etcd, name, downtime=downtime, avoid=todo)
        session.step(f"restarting {name} on its new spec")
        session.run(member, "apply_spec")
    if member.joining:
        join(session, etcd, name)
    session.wait_until_healthy(etcd, name)
