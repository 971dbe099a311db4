"""`etcd roll`: members up to the fleet file, one at a time, and added members joined."""

from dataclasses import dataclass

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
from kubespoke.operations.etcd.state import Member, Store

STORES = ("events-etcd", "etcd")
"""The one that matters less goes first, and shows whether the change is sound."""


@dataclass(frozen=True)
class Need:
    reason: str
    new_host: bool = False


def roll(care: EtcdSession, *, downtime: bool = False) -> list[str]:
    """The names of the members that it changed."""
    care.require_no_restore()
    specs = _deployed_specs(care)
    needs = {store: _survey(care, store, specs, downtime) for store in STORES}
    lines = [f"  {name}: {need.reason}" for each in needs.values() for name, need in each.items()]
    if not lines:
        return []
    care.announce(f"These members of {care.plan.name} change, one at a time:", *lines)
    for store, left in needs.items():
        todo = set(left)
        while todo:
            name = _next(care.look(store), todo)
            todo.remove(name)
            _bring_up(care, store, name, left[name], specs[name], todo, downtime)
    return [name for each in needs.values() for name in each]


def _deployed_specs(care: EtcdSession) -> dict[str, HostSpec]:
    """A roll updates members alone, so the rights and rules that they need must be there."""
    specs, name = render_specs(care.plan, care.account.id)[0], care.plan.name
    s3 = care.account.session.client("s3", config=PATIENT)
    bucket = Bucket(s3, care.plan.names.bucket(care.account.id))
    members = (member.name for store in STORES for member in care.store_plan(store).members)
    with plain_errors(f"look for the specs of {name}"):
        if not all(bucket.has(specs[member].key) for member in members):
            raise RefusedError(
                f"the fleet file or kubespoke has changed since {name} was last deployed; "
                f"run `pulumi up -s {name}` first"
            )
    return specs


def _survey(
    care: EtcdSession, store: str, specs: dict[str, HostSpec], downtime: bool
) -> dict[str, Need]:
    seen = care.look(store)
    care.require_a_way_in(seen)
    check_version_step([m.status.version for m in seen.members if m.status], care.plan.etcd_version)
    if seen.size_bytes > care.store_plan(store).quota_bytes:
        raise RefusedError(
            f"{store} holds {seen.size_bytes / 2**20:,.0f} MiB, and would take no write under this "
            f"`etcd_quota_mib`; raise it, or run `kubespoke etcd defrag {care.plan.name}` first"
        )
    # An interrupted roll leaves one member down at the most, so only a lone one has no quorum.
    if len(seen.members) > 1 and seen.voters != 1:
        require_quorum(seen, care.plan.name)
    needs = {m.name: need for m in seen.members if (need := _need(care, seen, m, specs[m.name]))}
    if len(seen.members) == 1 and needs:
        require_spare(seen, seen.members[0].name, care.plan.name, downtime=downtime)
    return needs


def _need(care: EtcdSession, seen: Store, member: Member, spec: HostSpec) -> Need | None:
    plan, parts = care.store_plan(seen.name), care.hardware.parts(seen.name, member.name)
    if parts.volume_gib is None:
        raise RefusedError(
            f"{member.name} has no volume; if it is new, run `pulumi up -s {care.plan.name}`, "
            f"and otherwise {care.replace(member)}"
        )
    if member.host is None:
        return Need("a new host, since it has none that runs", new_host=True)
    member = care.wait_until_reached(seen.name, member.name)[member.name]
    assert member.host is not None
    disk, report = care.run(member, "inspect"), care.channels.to(member.host).ask(HOST)
    joining = member.standing in ("outside", "learner")
    if disk["content"] != "data" and not joining:
        raise RefusedError(f"{member.name} has lost its data; first {care.replace(member)}")
    changes = {
        "image": parts.image != care.plan.image,
        "instance type": parts.instance_type != plan.instance_type,
        "spec": not instance_is_current(spec, report),
        "disk size": (disk["gib"] or parts.volume_gib) < parts.volume_gib,
    }
    if changed := [what for what, differs in changes.items() if differs]:
        return Need(f"a new host, for its {' and '.join(changed)}", new_host=True)
    if joining:
        return Need("joins the store")
    if not volume_is_current(spec, report):
        return Need("a restart, on its host's spec")
    return None if member.healthy else Need(f"must come back ({member.problem})")


def _next(seen: Store, todo: set[str]) -> str:
    """Voters that are down, since etcd joins nobody meanwhile; then new members; then the rest."""
    down = {name for name in todo if seen[name].standing == "voter" and not seen[name].healthy}
    learners = {name for name in todo if seen[name].standing == "learner"}
    return next_of(seen, down or learners or todo)


def _bring_up(
    care: EtcdSession,
    store: str,
    name: str,
    need: Need,
    spec: HostSpec,
    todo: set[str],
    downtime: bool,
) -> None:
    if need.new_host:
        prepare_to_stop(care, store, name, downtime=downtime, avoid=todo)
        care.renew_host(store, name)
    member = care.look(store)[name]
    content = care.run(member, "inspect")["content"]
    assert member.host is not None
    joining = member.standing in ("outside", "learner")
    if content != "data" and not joining:
        raise RefusedError(f"{name} has lost its data; first {care.replace(member)}")
    if not volume_is_current(spec, care.channels.to(member.host).ask(HOST)):
        prepare_to_stop(care, store, name, downtime=downtime, avoid=todo)
        care.step(f"restarting {name} on its new spec")
        care.run(member, "apply_spec")
    if joining:
        join(care, store, name)
    care.wait_until_healthy(store, name)
