"""Bringing every host to a key's present stage, without costing a quorum or the API."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from infra.aws.account import LiveAccount
from infra.errors import KubespokeError
from infra.keys.ring import Ring
from infra.plan.cluster import ClusterPlan
from infra.plan.names import ClusterNames
from infra.plan.roles import ROLES
from infra.protocol.channel import CERTIFICATES, TAKE_UP_KEYS
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.host_groups import host_group
from kubespoke.operations.clients.hosts import FleetHost, cluster_hosts, stopped_hosts
from kubespoke.operations.clients.lock import Lock
from kubespoke.operations.etcd.state import read_etcd
from kubespoke.operations.reporter import Reporter

NODES_AT_ONCE = 32
TIMEOUT_SECONDS = 300.0
"""How long no host may get any further before we give up."""
RETRY_SECONDS = 2.0
_BATCH = 8 * NODES_AT_ONCE
_SHOWN = 10

Problems = dict[str, str]
"""By instance id."""


def behind(survey: Mapping[str, Any], name: str, ids: Sequence[str]) -> str | None:
    """Why a host is not at the stage in which the secret `name` lists these keys."""
    for trusted in survey["trusted"].get(name, ()):
        if trusted != list(ids):
            return f"it has the keys {', '.join(trusted) or 'none'}, and not {', '.join(ids)}"
    if survey["stale"]:
        return f"it has yet to restart {', '.join(survey['stale'])}"
    for certificate in (*survey["served"], *survey["files"]):
        if certificate["expires"] is None:
            return f"{certificate['name']} has no certificate, or does not answer"
        if certificate["authority"] == name and certificate["key"] != ids[0]:
            return (
                f"{certificate['name']} still has a certificate from the key {certificate['key']}"
            )
    return None


@dataclass(frozen=True, kw_only=True)
class Distribution:
    account: LiveAccount
    plan: ClusterPlan
    lock: Lock
    reporter: Reporter
    channels: Channels

    def bring(self, role: str, name: str, ring: Ring, goal: str) -> None:
        def lag(host: FleetHost) -> str | None:
            return behind(self.channels.to(host).ask(CERTIFICATES), name, ring.ids)

        def catch_up(host: FleetHost) -> str | None:
            if not lag(host):
                return None
            self.channels.run(host, TAKE_UP_KEYS)
            return lag(host)

        if role == "node":
            self.on_nodes(catch_up, goal)
        else:
            self._until_done(role, goal, lambda hosts: self._in_turn(role, hosts, lag, catch_up))

    def on_nodes(self, step: Callable[[FleetHost], str | None], goal: str) -> None:
        def attempt(hosts: list[FleetHost]) -> Problems:
            problems: Problems = {}
            with ThreadPoolExecutor(NODES_AT_ONCE) as pool:
                for start in range(0, len(hosts), _BATCH):
                    self.lock.check()
                    self.reporter.progress(f"nodes: {len(hosts) - start + len(problems)} to go")
                    batch = hosts[start : start + _BATCH]
                    found = pool.map(lambda host: _tried(step, host), batch)
                    failed = {host.id: why for host, why in zip(batch, found, strict=True) if why}
                    problems |= failed
                    # If it is the stage that breaks them, the others must be left alone.
                    if len(failed) == _BATCH:
                        return problems | {h.id: "not asked yet" for h in hosts[start + _BATCH :]}
            return problems

        self._until_done("node", goal, attempt)

    def _in_turn(
        self,
        role: str,
        hosts: list[FleetHost],
        lag: Callable[[FleetHost], str | None],
        catch_up: Callable[[FleetHost], str | None],
    ) -> Problems:
        """A host restarts only while all others are well, or if it is itself of no use."""
        problems: Problems = {}
        for host in hosts:
            self.lock.check()
            if why := _tried(lag, host):
                unhealthy = unhealthy_hosts(self.account, self.plan, role, self.channels)
                if unhealthy and host.id not in unhealthy:
                    why = f"it waits for {_listed(unhealthy, '; ')}"
                else:
                    self.reporter.progress(f"{role} {host.id}: taking up its keys")
                    why = _tried(catch_up, host)
            if why := why or unhealthy_hosts(self.account, self.plan, role, self.channels).get(
                host.id
            ):
                problems[host.id] = why
        return problems

    def _until_done(
        self, role: str, goal: str, attempt: Callable[[list[FleetHost]], Problems]
    ) -> None:
        """A host that launches after this first listing reads the present keys as it boots."""
        pending = cluster_hosts(self.account, self.plan.names, [role])
        count, advanced = len(pending), time.monotonic()
        while pending and (problems := attempt(pending)):
            running = {host.id for host in cluster_hosts(self.account, self.plan.names, [role])}
            left = [host for host in pending if host.id in problems and host.id in running]
            if len(left) < len(pending):
                advanced = time.monotonic()
            elif time.monotonic() - advanced >= TIMEOUT_SECONDS:
                raise KubespokeError(
                    f"{len(left)} of {count} {role} hosts are not {goal}:\n  "
                    + _listed(problems, "\n  ")
                    + "\nMend or terminate them and run this again, or go back a stage"
                )
            pending = left
            self.reporter.progress(f"{role} " + _listed(problems, "\n").partition("\n")[0])
            time.sleep(RETRY_SECONDS)
        if count:
            self.reporter.done(f"every {role} host ({count}) is {goal}")


def _tried(step: Callable[[FleetHost], str | None], host: FleetHost) -> str | None:
    try:
        return step(host)
    except KubespokeError as error:
        return str(error).removeprefix(f"{host.id}: ")


def _listed(problems: Problems, separator: str) -> str:
    lines = [f"{host}: {why}" for host, why in problems.items()][:_SHOWN]
    more = [f"and {len(problems) - _SHOWN} more"] if len(problems) > _SHOWN else []
    return separator.join([*lines, *more])


def unhealthy_hosts(
    account: LiveAccount, plan: ClusterPlan, role: str, channels: Channels
) -> dict[str, str]:
    """What is wrong with the hosts of a role that stand in for each other, by instance id."""
    if ROLES[role].nlb:
        # By the NLB's word: a host that is ready gets no request until that agrees.
        hosts = host_group(account, plan.names, role).servers
        return {each.id: f"the NLB calls it {each.target}" for each in hosts if not each.ready}
    for etcd in (plan.etcd, plan.events_etcd):
        if role == etcd.name:
            state = read_etcd(channels, etcd, cluster_hosts(account, plan.names, [role]))
            return {
                member.host.id if member.host else member.name: member.problem
                for member in state.members
                if member.problem and member.standing != "outside"
            }
    return {}


def refuse_stopped_hosts(account: LiveAccount, names: ClusterNames) -> None:
    """One that starts after a rotation would trust none of the cluster, nor be trusted."""
    if stopped := [host.id for host in stopped_hosts(account, names)]:
        raise KubespokeError(
            f"a stopped host would miss this stage; start or terminate {', '.join(stopped)}"
        )
