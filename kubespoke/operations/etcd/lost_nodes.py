"""The nodes that a restored etcd does not know, since they joined after the backup.

A node registers again by itself. One from a release without that unit takes no order to restart
its kubelet, but a running kubelet carries on as soon as a Node of its name exists.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from infra.errors import KubespokeError
from infra.plan.pool import PoolPlan
from infra.protocol.channel import LOGS, LogQuery
from infra.protocol.node import REGISTRATION_UNIT
from infra.protocol.objects import Object
from infra.waiting import retry
from kubespoke.operations.clients.hosts import FleetHost
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.clients.kubernetes import api_errors, operator_api, path
from kubespoke.operations.etcd.session import ASK_SECONDS, EtcdSession
from kubespoke.operations.pools.groups import Groups
from kubespoke.operations.pools.nodes import Nodes

API_TIMEOUT_SECONDS = 120
"""The NLB takes a few health checks to route to servers that have just become ready."""
_AT_ONCE = 32
_SHOWN = 5


def register_lost_nodes(session: EtcdSession, hosts: list[FleetHost]) -> None:
    session.step("finding the nodes that joined after the backup")
    groups = Groups(session.account, session.plan.names)
    # A group leaves out the instances that it is terminating.
    pools = {
        instance.id: pool
        for pool in session.plan.pools
        if (group := groups.describe(pool.name))
        for instance in group.instances
    }
    known = _node_names(session)
    lost = [host for host in hosts if host.id in pools and host.id not in known]
    failed: dict[str, str] = {}

    def register(host: FleetHost) -> None:
        try:
            if _needs_its_node(session, host):
                with api_errors("create its Node"):
                    # A conflict means that its kubelet has registered meanwhile.
                    api.if_there("POST", path("nodes"), _node(host.id, pools[host.id]), also=(409,))
        except KubespokeError as error:
            failed[host.id] = str(error)

    with (
        operator_api(session.account, session.plan.names) as api,
        ThreadPoolExecutor(_AT_ONCE) as run,
    ):
        list(run.map(register, lost))
    if failed:
        causes = "".join(f"\n  {name}: {failed[name]}" for name in sorted(failed)[:_SHOWN])
        raise KubespokeError(f"{len(failed)} of its nodes may not register again:{causes}")


def _node(name: str, pool: PoolPlan) -> Object:
    """What a kubelet sets only as it registers. It fills in the rest with its next status."""
    return {
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, **pool.labels},
            "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        },
        "spec": {
            "providerID": f"aws:///{pool.zone}/{name}",
            "taints": [asdict(taint) for taint in pool.taints],
        },
    }


def _node_names(session: EtcdSession) -> set[str]:
    def names() -> set[str]:
        with operator_api(session.account, session.plan.names) as api:
            return set(Nodes(api).nodes())

    return retry(names, UnavailableError, API_TIMEOUT_SECONDS, interval=2)


def _needs_its_node(session: EtcdSession, host: FleetHost) -> bool:
    """A node that is still booting has no kubelet yet, and registers when it has."""
    query = LogQuery(lines=0).parameters()
    units = session.channels.to(host).ask(LOGS, query, seconds=ASK_SECONDS)["units"]
    active = {unit["name"] for unit in units if unit["state"] == "active"}
    return "kubelet" in active and REGISTRATION_UNIT not in active
