from dataclasses import replace
from itertools import product

import pytest

from agent.api.healer.decision import LONGEST_BACKOFF, Memory, View, decide
from infra.protocol.host_group import Group, Server

THRESHOLD, STEP = 60, 10
READY = {}
UNREADY = {"target": "unhealthy"}
PENDING = {"lifecycle": "Pending:Wait", "target": "unused"}
OLD = {"current": False}


def view(*, me="a", size=3, serving=True, etcd=True, maintenance=False, **hosts):
    well = {"lifecycle": "InService", "condemned": False, "current": True, "target": "healthy"}
    hosts = dict.fromkeys("abc"[:size], READY) | hosts
    servers = tuple(Server(id=k, **well | v) for k, v in hosts.items() if v is not None)
    group = Group(size=size, servers=servers)
    return View(
        time=0,
        me=me,
        group=group,
        serving=serving,
        etcd=etcd,
        maintenance=maintenance,
    )


class Healer:
    def __init__(self):
        self.memory, self.time = Memory(), 1000

    def watch(self, seen, seconds=10 * THRESHOLD):
        """Its first verdict to replace a host, or else its last."""
        for _ in range(seconds // STEP):
            self.time += STEP
            verdict, self.memory = decide(replace(seen, time=self.time), self.memory, THRESHOLD)
            if verdict.state == "replacing":
                break
        return verdict.state, verdict.reason, verdict.host

    def patience(self, seen):
        """Seconds from its first look at this to a replacement."""
        first = self.time + STEP
        assert self.watch(seen)[0] == "replacing"
        return self.time - first


@pytest.mark.parametrize(
    ("seen", "verdict"),
    [
        (view(a=PENDING), ("admitting", "ready", "a")),
        (view(a=PENDING, serving=False), ("waiting", "starting", None)),
        (view(a=PENDING, serving=False, etcd=False), ("extending", "etcd-down", "a")),
        (view(a=PENDING, serving=False, maintenance=True), ("extending", "maintenance", "a")),
        (view(a={"lifecycle": "Pending"}), ("waiting", "not-in-service", None)),
        (view(a={"lifecycle": "Standby"}, b=UNREADY), ("waiting", "not-in-service", None)),
        (view(a=None, b=UNREADY), ("waiting", "not-in-service", None)),
    ],
)
def test_a_new_host_is_admitted_once_it_serves_and_gets_more_time_only_for_etcd(seen, verdict):
    assert Healer().watch(seen) == verdict


@pytest.mark.parametrize("target", ["unhealthy", "unhealthy.draining"])
def test_a_host_is_replaced_when_it_has_been_unready_for_the_threshold(target):
    assert Healer().patience(view(b={"target": target})) == THRESHOLD
    assert Healer().watch(view(b={"target": target})) == ("replacing", "unready", "b")


@pytest.mark.parametrize("target", ["healthy", "unused", "unavailable"])
def test_a_host_whose_probes_do_not_fail_is_left_alone(target):
    assert Healer().watch(view(b={"target": target})) == ("watching", "well", None)


@pytest.mark.parametrize(
    ("seen", "reason"),
    [
        (view(b=UNREADY, etcd=False), "etcd-down"),
        (view(a=OLD, b=OLD | UNREADY, c=OLD), "template-unproven"),
        (view(a=OLD, b=OLD | UNREADY, c=OLD, d=PENDING), "template-unproven"),
        (view(a=OLD, b=OLD, c=OLD, d={"lifecycle": "Terminating"}), "template-unproven"),
        (view(a=UNREADY, b=UNREADY, c=UNREADY, serving=False), "none-ready"),
        (view(size=1, a=UNREADY, serving=False, etcd=False), "etcd-down"),
        (view(size=1, a=OLD | UNREADY, serving=False), "template-unproven"),
    ],
)
def test_healing_is_held_with_a_reason_when_a_successor_would_do_no_better(seen, reason):
    assert Healer().watch(seen) == ("held", reason, None)


def test_one_admitted_host_proves_a_template():
    assert Healer().watch(view(a=OLD, b=OLD | UNREADY)) == ("replacing", "unready", "b")


@pytest.mark.parametrize(
    "other",
    [
        None,
        PENDING,
        UNREADY | {"condemned": True},
        {"lifecycle": "Terminating"},
        {"target": "initial"},
        {"target": "draining"},
    ],
)
def test_a_second_host_waits_until_the_first_has_been_replaced(other):
    healer = Healer()
    assert healer.watch(view(b=other, c=UNREADY)) == ("watching", "in-transit", None)
    assert healer.patience(view(c=UNREADY)) == 0


def test_a_host_that_a_lost_zone_cannot_terminate_holds_up_nothing_once_it_has_a_successor():
    stuck = {"lifecycle": "Terminating", "condemned": True, "target": "draining"}
    assert Healer().watch(view(b=stuck, c=UNREADY, d=READY)) == ("replacing", "unready", "c")


def test_healers_that_started_at_different_times_never_name_different_hosts():
    for broken_first, seconds in product("bc", range(STEP, THRESHOLD, STEP)):
        healer = Healer()
        healer.watch(view(**{broken_first: UNREADY}), seconds)
        assert healer.watch(view(b=UNREADY, c=UNREADY)) == ("replacing", "unready", "b")


def test_an_unready_host_judges_nobody_while_it_has_peers():
    assert Healer().watch(view(a=UNREADY, serving=False)) == ("watching", "unready", "a")


def test_a_group_of_one_replaces_itself_only_if_it_agrees_with_the_nlb():
    assert Healer().patience(view(size=1, a=UNREADY, serving=False)) == THRESHOLD
    assert Healer().watch(view(size=1, a=UNREADY))[0] == "watching"
    assert Healer().watch(view(size=1, serving=False))[0] == "watching"


@pytest.mark.parametrize(
    "between", [view(), view(a=UNREADY, b=UNREADY, c=UNREADY), view(b=UNREADY, etcd=False)]
)
def test_a_moment_of_readiness_or_of_a_shared_fault_restarts_the_clock(between):
    healer = Healer()
    healer.watch(view(b=UNREADY), THRESHOLD - STEP)
    healer.watch(between, STEP)
    assert healer.patience(view(b=UNREADY)) == THRESHOLD


def test_time_in_which_a_healer_saw_nothing_counts_against_nobody():
    healer = Healer()
    healer.watch(view(b=UNREADY), THRESHOLD - STEP)
    healer.time += THRESHOLD
    assert healer.patience(view(b=UNREADY)) == THRESHOLD


@pytest.mark.parametrize(("outage", "grace"), [(100, 100), (3600, LONGEST_BACKOFF)])
def test_after_an_outage_slower_servers_get_time_to_dial_again(outage, grace):
    healer = Healer()
    healer.watch(view(a=UNREADY, b=UNREADY, c=UNREADY, etcd=False), outage + STEP)
    assert healer.watch(view(b=UNREADY), STEP) == ("held", "recovering", None)
    assert healer.patience(view(b=UNREADY)) == pytest.approx(grace + THRESHOLD - STEP, abs=STEP)


def test_a_restore_holds_healing_and_its_end_gives_servers_time():
    healer, stopped = Healer(), view(size=1, a=UNREADY, serving=False)
    assert healer.watch(replace(stopped, maintenance=True)) == ("held", "maintenance", None)
    assert healer.patience(stopped) > THRESHOLD
