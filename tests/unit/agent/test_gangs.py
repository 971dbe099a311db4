import asyncio
import itertools

import pytest

from agent.api.gangs import handover
from agent.api.gangs.decision import LARGE_GANG, Group, Pod, first_min_count, wanted_groups
from agent.kubernetes import ApiError
from infra.protocol.gangs import GANG_LABEL


def pod(group="g", **more):
    return Pod(namespace="n", gang="g", group=group, **more)


def test_a_gang_gets_a_group_only_with_both_its_pods_and_its_size():
    assert wanted_groups([pod()], {("n", "g"): 3}) == {("n", "g"): Group(min_count=3)}
    assert wanted_groups([pod()], {("other", "g"): 3}) == wanted_groups([], {("n", "g"): 3}) == {}


def test_members_from_before_the_upgrade_count_only_while_they_stay_and_for_their_own_round():
    old = [pod(None, bound=True), pod(None, bound=True), pod(None, bound=True, leaving=True)]
    wanted = wanted_groups([*old, pod(), pod("g-2", round="2")], {("n", "g"): 4})
    assert {name: group.min_count for (_, name), group in wanted.items()} == {"g": 2, "g-2": 4}


@pytest.mark.parametrize(
    ("size", "pods", "first"),
    [(3, 1, 3), (LARGE_GANG, LARGE_GANG - 1, None), (LARGE_GANG, LARGE_GANG + 5, LARGE_GANG + 6)],
)
def test_a_large_gangs_group_comes_after_its_pods_and_out_of_their_reach(size, pods, first):
    assert first_min_count(Group(min_count=size), pods) == first


class Api:
    """Answers each read of the lease with the next of these, and then with the last."""

    def __init__(self, *leases):
        self.leases = itertools.chain(leases, itertools.repeat(leases[-1]))
        self.reads, self.writes = 0, []

    async def call(self, method, path):
        self.reads += 1
        if isinstance(answer := next(self.leases), ApiError):
            raise answer
        return {"metadata": dict(answer)}

    async def read_all(self, path, selectors):
        def waiting(name, **spec):
            about = {"namespace": "n", "name": name, "resourceVersion": "1"}
            return {"metadata": about | {"labels": {GANG_LABEL: "g"}}, "spec": spec}

        return [waiting("old"), waiting("new", schedulingGroup={})], "1"

    async def raw(self, method, path, body):
        self.writes.append((method, path.removesuffix("/status").rpartition("/")[2]))


def hand_over(monkeypatch, *leases):
    """On a clock that moves by a second at each read."""
    api = Api(*leases)
    monkeypatch.setattr(handover, "POLL_SECONDS", 0)
    monkeypatch.setattr(handover, "monotonic", lambda: api.reads)
    asyncio.run(handover.hand_over(api, quiet_seconds=10))
    return api


def test_the_scheduler_waits_while_an_old_one_leads_and_anew_after_an_outage(monkeypatch):
    renewed = [{"resourceVersion": str(each // 5)} for each in range(30)]
    api = hand_over(monkeypatch, *renewed, ApiError(503, "etcd is down"), renewed[-1])
    assert api.reads == 43
    assert api.writes == [("PATCH", "old"), ("PUT", "kube-scheduler")]


@pytest.mark.parametrize(
    ("lease", "marking"),
    [({"annotations": {handover.MARK: "true"}}, []), (ApiError(404, ""), [("POST", "leases")])],
    ids=["handed over", "a new cluster"],
)
def test_otherwise_it_starts_at_once(monkeypatch, lease, marking):
    api = hand_over(monkeypatch, lease)
    assert (api.reads, api.writes[1:]) == (1, marking)
