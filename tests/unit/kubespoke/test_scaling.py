"""The pure parts of `kubespoke scale`, and its bad input."""

from dataclasses import replace

import pytest

from infra.errors import BadInputError, KubespokeError
from infra.protocol.pools import Instance, Node, Pod, PoolGroup
from infra.protocol.scaling import PoolSnapshot, next_size, to_remove, to_replace
from kubespoke.cli.scale import scale
from kubespoke.operations.clients.https import HubUnreachableError, UnavailableError
from kubespoke.operations.pools import pacing
from kubespoke.operations.pools.pacing import Step, pursue
from tests.fleets import DEMO


def look(*names, desired=None, excused=()):
    """Each instance's name says what it is: old, absent (from the API), unready, and so on."""
    instances = tuple(Instance(id=name, current="old" not in name) for name in names)
    group = PoolGroup(
        pool="work",
        name="g",
        least=0,
        most=9999,
        desired=desired or len(names),
        instances=instances,
    )
    nodes = {
        name: Node(
            name=name, ready="unready" not in name, cordoned="cordoned" in name, lags="lags" in name
        )
        for name in names
        if "absent" not in name
    }
    return PoolSnapshot(group=group, nodes=nodes, excused=frozenset(excused))


def pods(*nodes, movable=False):
    return [Pod(namespace="n", name="p", uid="u", node=node, movable=movable) for node in nodes]


def ids(candidates):
    return [each.id for each in candidates]


@pytest.mark.parametrize(
    ("seen", "size"),
    [
        (look(), 3),
        (look("a", "b"), 5),
        (look("a", "absent", "unready"), 4),
        (look("a", "absent", desired=4), 4),
        (look("a", "b", "unready", excused=["unready"]), 6),
        (look(*"abcdefghi"), 10),
    ],
)
def test_growth_keeps_at_most_a_step_of_nodes_joining(seen, size):
    assert next_size(seen, target=10, step=3) == size


def test_shrinking_takes_what_costs_least_first():
    seen = look("two", "one", "dns", "idle", "old", "cordoned", "absent")
    running = pods("two", "two", "one") + pods("dns", movable=True)
    order = ["absent", "cordoned", "old", "idle", "dns", "one", "two"]
    assert ids(to_remove(seen, running, 0)) == order
    assert ids(to_remove(seen, running, 5)) == order[:2]
    assert to_remove(seen, running, 8) == []


@pytest.mark.parametrize(
    ("seen", "replaced"),
    [
        (look("old1", "old2", "old-busy"), ["old1"]),
        (look("old1", "old2", "absent"), []),
        (look("old1", "old2", "unready", excused=["unready"]), []),
        (look("lags1", "lags2", excused=["lags1"]), ["lags1"]),
        (look("old-absent", "old1"), ["old-absent"]),
        (look("old-busy", "old1", "old2", "old3", "new"), ["old1", "old2"]),
        (look("old1", "old2", "new", "absent"), ["old1"]),
    ],
)
def test_a_refresh_takes_idle_nodes_and_only_one_until_the_template_has_worked(seen, replaced):
    assert ids(to_replace(seen, pods("old-busy"), step=2)) == replaced


def test_a_dead_node_goes_before_a_healthy_one_although_a_pod_is_stuck_on_it():
    stuck = [replace(pod, ending=True) for pod in pods("unready")]
    [chosen] = to_remove(look("idle", "unready"), stuck, 1)
    assert (chosen.id, chosen.work) == ("unready", ())


def goal(*turns):
    left = list(turns)

    def take():
        if isinstance(turn := left.pop(0), Exception):
            raise turn
        return turn

    return take


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(pacing, "time", Clock())


def test_patience_is_spent_only_while_no_node_becomes_ready(clock):
    slow = [Step("stalled", "joining", ready // 2) for ready in range(20)]
    busy = [Step("busy", "pods")] * 20
    said = []
    pursue(
        [goal(*slow, *busy, UnavailableError("away"), Step("done", "ok"))], said.append, timeout=40
    )
    assert said[-3:] == ["pods", "paused: away", "ok"]
    with pytest.raises(KubespokeError, match="gave up after 40 s without progress: no capacity"):
        pursue([goal(*[Step("stalled", "no capacity")] * 20)], said.append, timeout=40)


def test_with_the_vpn_off_it_fails_at_once(clock):
    with pytest.raises(HubUnreachableError):
        pursue([goal(HubUnreachableError("nothing"))], print, timeout=600)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "give CLUSTER POOL N"),
        ({"cluster": "alpha", "pool": "work"}, "give CLUSTER POOL N"),
        ({"cluster": "alpha", "pool": "work", "nodes": 3, "refresh": True}, "drop N"),
        ({"cluster": "gamma", "refresh": True}, "no cluster gamma; choose from alpha, beta"),
        ({"cluster": "alpha", "pool": "gpu", "nodes": 3}, "no pool gpu; choose from work"),
        ({"cluster": "alpha", "pool": "work", "nodes": 9}, "change clusters.alpha.pools.work.max"),
        ({"cluster": "alpha", "pool": "work", "nodes": 1}, "takes 2 to 8 nodes, not 1"),
    ],
)
def test_bad_input_is_refused_before_aws_is_asked(given, message):
    with pytest.raises(BadInputError, match=message):
        scale(**given, file=DEMO)
