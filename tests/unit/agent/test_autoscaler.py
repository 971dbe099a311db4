from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import pytest

from agent.api.autoscaler.decision import Clocks, Seen, decide
from agent.api.autoscaler.demand import Pending, Wish, wishes
from infra.protocol.cluster_info import Autoscale, PoolInfo
from infra.protocol.objects import GPU
from infra.protocol.pools import Instance, Node, Pod, PoolGroup
from infra.protocol.repair import State
from infra.protocol.scaling import STEP
from infra.protocol.shortages import Shortage

IDLE, LAUNCH = 600, 1800
POOL = PoolInfo(
    name="gpu", max=1000, gpu=True, gpus=8, vcpus=192, memory_mib=2 << 20, labels={"pool": "gpu"}
)
SMALL = PoolInfo(name="cpu", max=9, vcpus=4, memory_mib=16384, labels={"pool": "cpu"})


def seen(size, *asked, busy=0, joined=None, desired=None, most=1000, old=0, now=0, **more):
    """The first `busy` have work, the first `joined` a Node, and the first `old` are outdated."""
    ids = [f"i-{number:03}" for number in range(size)]
    instances = tuple(Instance(id=id_, current=at >= old) for at, id_ in enumerate(ids))
    desired = size if desired is None else desired
    group = PoolGroup(
        pool="gpu", name="g", least=0, most=most, desired=desired, instances=instances
    )
    given = {
        "pool": POOL,
        "nodes": {id_: Node(name=id_, ready=True) for id_ in ids[:joined]},
        "pods": [Pod(namespace="n", name=id_, uid=id_, node=id_) for id_ in ids[:busy]],
        "wishes": [Wish(nodes=Fraction(each)) for each in asked],
    }
    timers = Autoscale(idle_seconds=IDLE, launch_seconds=LAUNCH)
    return Seen(now=now, timers=timers, group=group, **given | more)


def last(*steps):
    clocks = Clocks()
    return [decide(each, clocks) for each in steps][-1]


def later(scene, seconds):
    return last(scene, replace(scene, now=scene.now + seconds))


def test_it_grows_by_whole_gangs_and_its_spares_at_scales_pace():
    spared = replace(POOL, spares=2)
    assert last(seen(0, pool=spared)).resize == 2
    assert last(seen(4, 3, 7, 1, busy=4, most=10, pool=spared)).resize == 10
    assert last(seen(0, 500)).resize == STEP
    assert last(seen(0, 500), seen(STEP, 500, joined=30)).resize == STEP + 30
    lost_rank = [Wish(nodes=Fraction(1), urgent=True)]
    assert last(seen(9, busy=9, most=10, pool=spared, wishes=lost_rank)).resize == 10


def test_it_ends_only_nodes_that_have_been_idle_for_long_and_few_at_a_time():
    assert not later(seen(40, busy=10), IDLE - 1).remove
    plan = later(seen(40, busy=10), IDLE)
    assert (plan.remove, plan.decrements) == (["i-010", "i-011", "i-012", "i-013"], 30)
    assert not last(seen(2), seen(2, busy=2, now=500), seen(2, now=IDLE)).remove
    assert not later(seen(4, 4), IDLE).remove


@pytest.mark.parametrize(
    "node",
    [{"state": State.SPARE}, {"state": State.REBOOTING}, {"cordoned": True}, {"ready": False}],
)
def test_it_leaves_a_node_that_is_repairs_or_an_operators(node):
    nodes = {"i-000": replace(Node(name="i-000", ready=True), **node)}
    assert not last(seen(1), seen(1, nodes=nodes, now=IDLE)).remove


def test_it_keeps_prepaid_nodes():
    assert not later(seen(2, pool=replace(POOL, prepaid=True)), IDLE).remove
    assert later(seen(2, prepaid={"i-000"}), IDLE).remove == ["i-001"]


def test_it_does_nothing_to_a_pool_that_the_api_has_lost_sight_of():
    for steps in ([seen(20, busy=20), seen(20, joined=10, now=LAUNCH)], [seen(20, joined=0)] * 2):
        plan = last(steps[0], replace(steps[1], now=LAUNCH))
        assert (plan.halted, plan.remove, plan.resize) == (True, (), None)


def test_an_instance_without_a_node_is_ended_only_if_it_was_seen_to_launch():
    short = seen(3, 3, joined=2)
    assert last(seen(0, 3), short, replace(short, now=LAUNCH / 2 + 1)).remove == ["i-002"]
    plan = later(short, LAUNCH / 2 + 1)
    assert (plan.remove, plan.resize) == ((), 4)


def test_a_launch_that_is_filled_in_part_is_given_back_but_smaller_work_still_runs():
    partly = seen(5, 8, desired=8)
    assert later(partly, LAUNCH - 1).shortage is None
    assert later(partly, LAUNCH).shortage == (short := Shortage(asked=8, got=5, until=2 * LAUNCH))
    assert last(replace(partly, shortage=short)).resize == 5
    assert last(seen(5, 8, shortage=short)).remove == ["i-000"]
    assert last(seen(0, 8, 2, shortage=short)).resize == 2


def test_a_pool_that_keeps_getting_its_nodes_has_no_shortage():
    steps = [seen(n, 2, busy=n, desired=n + 2, now=n * LAUNCH / 4) for n in range(12)]
    clocks = Clocks()
    assert not any(decide(each, clocks).shortage for each in steps)


def test_it_replaces_idle_outdated_nodes_but_not_while_work_waits_for_them():
    prepaid = replace(POOL, prepaid=True)
    plan = last(seen(3, busy=1, old=2, pool=prepaid))
    assert (plan.remove, plan.decrements) == (["i-001"], 0)
    assert not last(seen(3, 2, busy=1, old=2, pool=prepaid)).remove


def asked(*pods, bound=0, size=0, now=100):
    found = wishes([POOL, SMALL], pods, {("n", "g"): bound}, {("n", "g"): size}, now)
    return {pool: sum(each.nodes for each in own) for pool, own in found.items()}


def pod(gpus=0, cpu=0, **more):
    return Pending(requests={GPU: Decimal(gpus), "cpu": Decimal(cpu)}, **more)


def test_pods_ask_the_smallest_pool_that_could_run_them_for_their_share_of_a_node():
    assert asked(pod(2), pod(3), pod(cpu=1)) == {"gpu": Fraction(3, 4), "cpu": Fraction(1, 3)}
    assert asked(pod(1, whole_node=True)) == {"gpu": 1}
    assert asked(pod(cpu=50, selector={"pool": "gpu"})) == {"gpu": Fraction(1, 3)}
    others = [{"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": ["gpu"]}]}]
    assert asked(pod(9), pod(cpu=50), pod(1, selector={"a": "b"}), pod(1, terms=others)) == {}
    tainted = replace(POOL, taints=({"key": "k", "value": "", "effect": "NoSchedule"},))
    assert pod(8).share_of(tainted) is None
    assert pod(8, tolerations=[{"key": "k"}]).share_of(tainted) == 1


def test_a_gang_counts_once_all_of_its_pods_exist():
    pods = [pod(8, gang=("n", "g"))] * 2
    assert (asked(*pods, size=3), asked(*pods, size=2, now=1)) == ({}, {})
    assert asked(*pods, size=3, bound=1) == {"gpu": 2}
