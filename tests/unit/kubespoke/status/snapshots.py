"""A healthy `alpha`, for tests to break."""

from dataclasses import replace
from datetime import UTC, datetime

from infra.plan.cache import CachePlan
from infra.plan.roles import API, CACHE
from infra.protocol.api_host import Verdict
from infra.protocol.etcd import Status
from infra.protocol.host_group import Group, Server
from infra.protocol.pools import Instance, Node, PoolGroup
from kubespoke.operations.clients.hosts import FleetHost
from kubespoke.operations.clients.prometheus import ErrorRates
from kubespoke.operations.etcd.state import EtcdCluster, Member
from kubespoke.operations.status.snapshot import GroupHost, HostGroup, Pools, Signals, Snapshot
from tests.fleets import plan_of

NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)
PLAN = plan_of("alpha")
ADDRESSES = {"i-a0": "10.64.0.9", "i-a1": "10.64.1.14", "i-a2": "10.64.2.7"}
SERVERS = tuple(ADDRESSES)
CALM = ErrorRates(requests=40, throttled=0, failed=0)
WELL = GroupHost(failures=(), healer=Verdict("watching", "well", "no server is unready"))


def host(id_, role, name):
    address = ADDRESSES.get(id_, "")
    return FleetHost(id=id_, address=address, name=name, role=role, names=PLAN.names)


def server(id_, **changes):
    well = Server(id=id_, lifecycle="InService", condemned=False, current=True, target="healthy")
    return replace(well, **changes)


def group(*others, **changes):
    return Group(size=3, servers=(*(server(id_, **changes) for id_ in SERVERS), *others))


def store(planned, down=(), **changes):
    status = Status(
        id="1",
        cluster_id="c",
        version="3.5.16",
        leader="1",
        reads=True,
        revision=1,
        raft_index=1,
        size_bytes=3 << 20,
        used_bytes=1 << 20,
        alarms=(),
        peers=(),
    )
    well = {"reached": True, "status": replace(status, **changes)}
    members = tuple(
        Member(
            name=each.name,
            url="",
            host=host(f"i-{each.name}", planned.name, f"demo-alpha-{each.name}"),
            standing="voter",
            **({"problem": "the hub is unreachable"} if each.name in down else well),
        )
        for each in planned.members
    )
    leader = next((member.name for member in members if member.healthy), None)
    return EtcdCluster(name=planned.name, members=members, voters=3, leader=leader, cluster_id="c")


def stores(down=(), **changes):
    return {s.name: store(s, down, **changes) for s in (PLAN.etcd, PLAN.events_etcd)}


def signals(**changes):
    calm = Signals(rates=CALM, by_server=dict.fromkeys(SERVERS, CALM), rejections=(), alerts=())
    return replace(calm, **changes)


def pools(size=2, *, unready=0, current=True, unjoined=(), **changes):
    ids = [f"i-n{number}" for number in range(size)]
    instances = [Instance(id=id_, current=current) for id_ in (*ids, *(s.id for s in unjoined))]
    work = PoolGroup(
        pool="work", name="g", least=2, most=8, desired=len(instances), instances=tuple(instances)
    )
    seen = Pools(
        groups={"work": work},
        launch_failures={},
        nodes={id_: Node(name=id_, ready=number >= unready) for number, id_ in enumerate(ids)},
        why_unready={"i-n0": "Kubelet stopped posting node status."},
        unjoined=tuple(unjoined),
    )
    return replace(seen, **changes)


def cache(*, target="healthy", failures=(), refresh=None):
    """The changes that give the cluster a cache of one replica."""
    plan = replace(PLAN, cache=CachePlan(replicas=1, instance_type="m7i.large", resources={}))
    replicas = Group(size=1, servers=(server("i-c0", target=target),))
    hosts = {"i-c0": GroupHost(failures=failures)}
    seen = HostGroup(role=CACHE, group=replicas, refresh=refresh, hosts=hosts)
    return {"plan": plan, "groups": {"cache": seen}}


def snapshot(**changes):
    api = HostGroup(
        role=API,
        group=changes.pop("group", group()),
        refresh=changes.pop("refresh", None),
        hosts=changes.pop("api_hosts", dict.fromkeys(SERVERS, WELL)),
    )
    members = [member.host for each in stores().values() for member in each.members]
    healthy = Snapshot(
        plan=PLAN,
        time=NOW,
        hosts=(*(host(id_, "api", "demo-alpha-api") for id_ in SERVERS), *members),
        behind=frozenset(),
        groups={"api": api, **changes.pop("groups", {})},
        stores=stores(),
        restoring=False,
        signals=signals(),
        throttled=(),
        pools=pools(),
    )
    return replace(healthy, **changes)
