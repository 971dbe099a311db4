"""The state machine alone, on a clock that the tests move."""

from dataclasses import replace

import pytest

from sandbox.cloud.autoscaling.group import Group
from sandbox.cloud.autoscaling.model import (
    LAUNCHING,
    TERMINATING,
    Hook,
    LaunchError,
    Percentages,
    Settings,
    Template,
)
from sandbox.cloud.autoscaling.refresh import REFRESH_RETRY_SECONDS, Refresh

OLD, NEW = Template("lt-1", "api", "1"), Template("lt-1", "api", "2")
READY = Hook(name="ready", transition=LAUNCHING, timeout=30, default_result="ABANDON")
LEAVE = Hook(name="leave", transition=TERMINATING, timeout=30, default_result="CONTINUE")
LAUNCH_FIRST = Percentages(100, 200)
DRAIN = 10


class World:
    """Starts with instances 0 to `desired` - 1 in service."""

    def __init__(self, desired=2, **settings):
        self.group, self.now, self.launched, self.full = Group(), 1, 0, False
        self.running, self.impaired, self.targets, self.drained_at = set(), set(), {}, {}
        self.settings = Settings(desired=desired, template=OLD)
        self.run(2)
        self.change(**settings)

    def change(self, **settings):
        self.settings = replace(self.settings, **settings)

    def run(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.group.step(self.now, self.settings, self)
        return {member.id: member.state for member in self.group.members}

    def member(self, id_):
        return next(member for member in self.group.members if member.id == id_)

    def refresh(self, percentages=LAUNCH_FIRST, warmup=5, **options):
        self.group.refreshes.append(Refresh(percentages=percentages, warmup=warmup, **options))
        return self.group.refresh

    def launch(self, template):
        if self.full:
            raise LaunchError("the subnet is full")
        self.running.add(id_ := self.launched)
        self.launched += 1
        return id_, "a"

    def terminate(self, id_):
        self.running.discard(id_)

    def is_running(self, id_):
        return id_ in self.running

    def is_impaired(self, id_):
        return id_ in self.impaired

    def register(self, id_):
        self.targets[id_] = "healthy"

    def deregister(self, id_):
        if self.targets.pop(id_, None):
            self.drained_at[id_] = self.now + DRAIN

    def target_states(self, id_):
        draining = self.now < self.drained_at.get(id_, 0)
        return {"draining" if draining else self.targets.get(id_)} - {None}

    def adopt(self, template):
        self.change(template=template)


def test_a_hook_keeps_an_instance_from_the_balancer_until_it_is_completed():
    world = World(0, hooks=(READY,))
    world.change(desired=1)
    assert world.run(1) == {0: "Pending"}
    assert (world.run(20), world.targets) == ({0: "Pending:Wait"}, {})
    world.member(0).complete("ready", "CONTINUE", world.now)
    assert (world.run(1), world.targets) == ({0: "InService"}, {0: "healthy"})


@pytest.mark.parametrize(
    ("result", "then"), [("ABANDON", {1: "Pending"}), ("CONTINUE", {0: "InService"})]
)
def test_the_default_result_applies_a_timeout_after_the_last_heartbeat(result, then):
    world = World(0, hooks=(replace(READY, default_result=result),))
    world.change(desired=1)
    world.run(20)
    world.member(0).waits["ready"].heartbeat = world.now
    assert world.run(29) == {0: "Pending:Wait"}
    assert world.run(1) == then


def test_an_instance_drains_then_waits_for_its_hook_and_only_then_is_terminated():
    world = World(1, hooks=(LEAVE,))
    world.change(desired=0)
    assert world.run(1 + DRAIN) == {0: "Terminating"}
    assert (world.run(30), world.running) == ({0: "Terminating:Wait"}, {0})
    assert (world.run(1), world.running) == ({}, set())


def test_a_launch_that_is_scaled_in_waits_for_no_hook():
    world = World(0, hooks=(READY, LEAVE))
    world.change(desired=1)
    world.run(5)
    world.change(desired=0)
    assert world.run(2) == {}


@pytest.mark.parametrize(
    ("checks_balancer", "state"), [(True, "Terminating"), (False, "InService")]
)
def test_failed_probes_count_only_with_elb_checks_and_after_the_grace(checks_balancer, state):
    world = World(checks_balancer=checks_balancer, grace_period=20)
    world.targets[0] = "unhealthy"
    assert world.run(19)[0] == "InService"
    assert world.run(1)[0] == state


def test_a_stopped_instance_is_replaced_whatever_the_grace_and_the_policy():
    world = World(grace_period=300, policy=LAUNCH_FIRST)
    world.running.remove(0)
    assert world.run(1) == {0: "Terminating", 1: "InService", 2: "Pending"}


def test_under_a_policy_an_impaired_instance_stays_until_its_replacement_is_warm():
    world = World(policy=LAUNCH_FIRST, warmup=10)
    world.run(10)
    world.impaired.add(0)
    assert world.run(11) == {0: "InService", 1: "InService", 2: "InService"}
    assert world.run(1)[0] == "Terminating"
    assert world.group.activities[0].cause.endswith("an EC2 instance status checks failure")


@pytest.mark.parametrize(
    ("least", "most", "fewest", "largest"),
    [(100, 200, 4, 8), (100, 110, 4, 5), (100, 100, 4, 5), (90, 100, 3, 4), (50, 100, 2, 4)],
)
def test_a_refresh_replaces_every_instance_within_its_percentages(least, most, fewest, largest):
    world = World(4)
    world.run(5)
    refresh, warm, sizes = world.refresh(Percentages(least, most), template=NEW), [], []
    for _ in range(60):
        world.run(1)
        warm.append(sum(member.has_served(5, world.now) for member in world.group.staying))
        sizes.append(len(world.group.staying))
    assert (min(warm), max(sizes)) == (fewest, largest)
    assert (refresh.status, refresh.percentage, world.running) == ("Successful", 100, {4, 5, 6, 7})
    assert world.settings.template == NEW


def test_a_refresh_can_skip_what_matches():
    world = World()
    refresh = world.refresh(skip_matching=True, warmup=0)
    world.run(1)
    assert (refresh.status, world.launched) == ("Successful", 2)


def test_a_refresh_whose_instances_never_serve_fails_and_leaves_the_old_ones():
    world = World(hooks=(READY,))
    refresh = world.refresh(template=NEW)
    world.run(READY.timeout + REFRESH_RETRY_SECONDS)
    assert refresh.status == "InProgress"
    assert world.run(5) == {0: "InService", 1: "InService"}
    assert (refresh.status, refresh.percentage, world.settings.template) == ("Failed", 0, OLD)
    assert "launch hook ready being abandoned: Heartbeat Timeout" in refresh.reason


def test_a_launch_that_ec2_refuses_is_recorded_and_tried_again():
    world = World(0)
    world.full = True
    world.change(desired=1)
    assert world.run(3) == {}
    assert [(it.status, it.message) for it in world.group.activities] == [
        ("Failed", "the subnet is full")
    ]
    world.full = False
    assert world.run(5) == {0: "InService"}


def test_unhealthy_instances_do_not_count_against_the_ceiling():
    world = World(policy=Percentages(100, 150))
    world.impaired |= {0, 1}
    assert world.run(1) == {0: "InService", 1: "InService", 2: "Pending", 3: "Pending"}
