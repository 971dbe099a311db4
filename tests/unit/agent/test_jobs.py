import asyncio
from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

from agent.api.jobs import actions
from agent.api.jobs.controller import Controller
from agent.api.jobs.decision import (
    REGROUP_SECONDS,
    ROLL_CALL_SECONDS,
    START_SECONDS,
    Scene,
    Verdict,
    decide,
    placing_seconds,
)
from agent.api.jobs.signals import MOST_MOVED, next_roster, signal_of
from infra.errors import KubespokeError
from infra.protocol.health import Fault, Remedy
from infra.protocol.jobs import STATUS_ANNOTATION, Job, Member, State, Status
from infra.protocol.members import PROGRESS_CONDITION, Progress

NODE_WAIT = 1200
XID = Fault(reason="Xid79", message="it fell off the bus", remedy=Remedy.REPLACE)
WAITING = Job(
    namespace="n",
    name="j",
    uid="u",
    version="1",
    size=3,
    retries=1,
    status=Status(),
    launcher="mpi",
)
UP = [
    Member(name=f"j-{n}", uid=f"u{n}", rank=n, node=f"i-{n}", bound_at=90, address=f"10.0.0.{n}")
    for n in range(3)
]


def after(job, pods, now=200, **scene):
    return replace(job, status=decide(job, pods, Scene(now=now, node_wait=NODE_WAIT, **scene)))


RUNNING = after(WAITING, UP, 100)
TORCHRUN = replace(RUNNING, launcher="torchrun")
LAST_TRY = replace(RUNNING, retries=0)


def stored(text):
    return Status.read({"metadata": {"annotations": {STATUS_ANNOTATION: text}}})


def but(rank, pods=UP, **changes):
    return [replace(member, **changes) if member.rank == rank else member for member in pods]


def saying(rank=None, pods=UP, **progress):
    """One member, or all."""
    for each in range(3) if rank is None else [rank]:
        pods = but(each, pods, progress=replace(pods[each].progress, attempt=1, **progress))
    return pods


def test_a_job_starts_when_all_of_its_members_are_up_and_no_sooner():
    assert (RUNNING.status.state, RUNNING.status.attempt) == (State.RUNNING, 1)
    for pods in (UP[:2], but(2, address=None), but(2, leaving=True), but(2, round=0)):
        assert after(WAITING, pods, 100) == WAITING


def test_a_nodes_fault_costs_one_pod_and_no_retry():
    stopping = after(LAST_TRY, UP, faults={"i-1": XID})
    assert (stopping.status.state, stopping.status.lost) == (State.RESTARTING, ("u1",))
    assert stopping.status.reason == "j-1 lost its node i-1 (Xid79: it fell off the bus)"
    assert (signal_of(stopping).grace, signal_of(stopping).roll_call) == (5, False)
    # However long its pod takes to go, nothing starts beside it.
    assert after(stopping, but(1, leaving=True), 300, faults={"i-1": XID}) == stopping
    again = after(stopping, but(1, uid="new", node="i-9"), 310).status
    assert (again.state, again.attempt, again.round, again.failures) == (State.RUNNING, 2, 1, 0)
    assert (again.run_time(400), again.started) == (190, 100)


def test_planned_maintenance_leaves_the_whole_grace_period_for_a_checkpoint():
    stopping = after(RUNNING, UP, faults={"i-1": replace(XID, due=900)})
    assert signal_of(stopping).grace == RUNNING.grace


def test_ranks_that_crash_because_a_host_died_cost_no_retry_even_the_last():
    crashed = saying(0, exit_code=1, stopped=True, pods=saying(2, stopped=True))
    calling = after(LAST_TRY, crashed)
    assert signal_of(calling).roll_call
    assert after(calling, crashed, 300) == calling  # j-1 has not answered
    blamed = after(calling, crashed, 310, faults={"i-1": XID}).status
    assert (blamed.state, blamed.failures, blamed.lost) == (State.RESTARTING, 0, ("u1",))


def test_a_jobs_own_crash_costs_a_retry_and_no_pod_and_names_the_rank_that_failed_first():
    calling = after(TORCHRUN, crashed := saying(0, exit_code=1, exited_at=9))
    stopped = saying(2, exit_code=7, exited_at=8, pods=saying(stopped=True, pods=crashed))
    charged = after(calling, stopped)
    assert (charged.status.failures, charged.status.reason) == (1, "j-2 exited with code 7")
    assert after(charged, stopped).status.attempt == 2
    assert after(replace(calling, retries=0), stopped).status.state == State.FAILED


def test_a_member_that_never_answers_is_replaced():
    calling = after(RUNNING, pods := saying(0, exit_code=1, stopped=True))
    late = after(calling, pods, 201 + RUNNING.grace + ROLL_CALL_SECONDS).status
    assert (late.lost, late.failures) == (("u1", "u2"), 1)


@pytest.mark.parametrize(
    ("pods", "reason", "lost"),
    [
        (but(1, exit_code=137, detail="OOMKilled"), "j-1 exited with code 137 (OOMKilled)", 1),
        (but(2, leaving=True), "j-2 was deleted or evicted", 1),
        (but(2, uid="successor"), "one of its pods was deleted", 0),
        ([], "one of its pods was deleted", 0),
    ],
)
def test_a_pods_death_costs_a_retry(pods, reason, lost):
    calling = after(RUNNING, pods)
    assert (calling.status.reason, len(calling.status.lost)) == (reason, lost)
    assert after(calling, pods and saying(stopped=True, pods=pods)).status.failures == 1
    # Its pods take no signals.
    earlier = after(replace(RUNNING, launcher=None), pods).status
    assert (earlier.state, earlier.round, earlier.failures) == (State.WAITING, 2, 1)


def test_a_successor_that_cannot_start_uses_up_the_retries():
    stopping = after(LAST_TRY, UP, faults={"i-1": XID})
    assert after(stopping, but(1, uid="new", exit_code=127)).status.state == State.FAILED


def test_a_job_that_gets_no_node_gives_the_others_back_in_time():
    stopping = after(RUNNING, UP, faults={"i-1": XID})
    pods = but(1, uid="new", node=None, bound_at=None, address=None)
    assert after(stopping, pods, 200 + NODE_WAIT) == stopping
    status = after(stopping, pods, 201 + NODE_WAIT).status
    assert (status.state, status.round, status.failures) == (State.WAITING, 2, 0)
    assert status.reason.endswith("no node came in 20 minutes, so it gave its other 2 back")


def test_success_is_the_first_pods_under_mpi_and_every_pods_under_torchrun():
    assert after(RUNNING, saying(0, exit_code=0)[:2]).status.state == State.SUCCEEDED
    assert after(TORCHRUN, saying(0, exit_code=0)) == TORCHRUN
    assert after(TORCHRUN, saying(exit_code=0)).status.state == State.SUCCEEDED
    earlier = replace(RUNNING, launcher=None)
    assert after(earlier, but(0, exit_code=0)).status.state == State.SUCCEEDED


def test_what_a_member_said_of_an_earlier_attempt_does_not_count():
    second = replace(RUNNING, status=replace(RUNNING.status, attempt=2))
    assert after(second, saying(exit_code=1)) == second


def test_a_job_hangs_only_when_all_of_its_ranks_are_silent():
    watched = replace(TORCHRUN, hang_seconds=60)
    assert after(watched, saying(0, silent=False, pods=saying(silent=True))) == watched
    assert after(watched, saying(silent=True)).status.reason.endswith("anything for 60 s")


def test_max_time_counts_only_running():
    limited = replace(RUNNING, max_seconds=150)
    again = after(after(limited, UP, 200, faults={"i-1": XID}), pods := but(1, uid="new"), 1000)
    assert after(again, pods, 1050) == again
    assert after(again, pods, 1051).status.reason == "it reached its --max-time of 150 s"


def test_a_job_outlives_an_outage_that_makes_its_pods_look_unready():
    assert after(RUNNING, but(1, address=None), 10_000) == RUNNING


def test_a_partly_bound_job_gives_its_nodes_back_at_no_cost_in_retries():
    pods = but(2, node=None, bound_at=None, address=None)
    assert after(WAITING, pods, 90 + REGROUP_SECONDS) == WAITING
    status = after(WAITING, pods, 91 + REGROUP_SECONDS).status
    assert (status.state, status.round, status.failures) == (State.WAITING, 2, 0)


@pytest.mark.parametrize("job", [WAITING, RUNNING])
def test_a_job_leaves_a_block_that_is_ending_at_no_cost_in_retries(job):
    status = after(job, but(1, exit_code=143), reclaims={"i-2": 3600}).status
    assert (status.state, status.round, status.failures) == (State.WAITING, 2, 0)
    assert status.reason.endswith("AWS takes its nodes at 1970-01-01 01:00 UTC")
    assert after(job, UP, reclaims={"i-9": 3600}).status.state == State.RUNNING


def test_a_job_with_no_nodes_waits_for_ever():
    pods = [replace(member, node=None, bound_at=None, address=None) for member in UP]
    assert after(WAITING, pods, 10**9) == WAITING


def test_a_job_whose_image_never_comes_fails_for_good():
    status = after(WAITING, but(1, address=None, detail="ErrImagePull"), 91 + START_SECONDS).status
    assert status.state == State.FAILED
    assert status.reason == "j-1 did not start within 30 minutes (ErrImagePull)"


def test_a_waiting_job_gets_its_keys_once_and_once_more_if_its_pods_do_not_start(monkeypatch):
    async def sweeps(pods):
        for _ in range(5):
            await controller._converge(WAITING, pods)

    monkeypatch.setattr(actions, "create_keys", create := AsyncMock())
    controller = Controller(None, NODE_WAIT)
    asyncio.run(sweeps([]))
    assert create.await_count == 1
    asyncio.run(sweeps([replace(member, address=None) for member in UP]))
    assert create.await_count == 2


def test_a_signal_carries_only_the_addresses_that_have_moved():
    addresses = [f"10.0.{n // 256}.{n % 256}" for n in range(4096)]
    first = next_roster(None, 1, addresses)
    second = next_roster(first, 2, ["10.9.9.9", *addresses[1:]])
    assert (first.base, second.base, second.moved) == (None, 1, {"0": "10.9.9.9"})
    assert next_roster(first, 2, ["10.9.9.9"] * (MOST_MOVED + 1) + addresses[101:]).base is None


@pytest.mark.parametrize(
    ("status", "with_node"),
    [
        (
            {
                "conditions": [
                    {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}
                ]
            },
            True,
        ),
        ({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, True),
        ({"phase": "Failed", "reason": "Evicted"}, False),
        ({"conditions": [{"type": PROGRESS_CONDITION, "status": "True", "message": "[]"}]}, False),
    ],
)
def test_what_kubernetes_says_of_a_pod_tells_whether_its_node_is_to_blame(status, with_node):
    about = {"name": "j-0", "uid": "u", "labels": {}, "creationTimestamp": "2026-01-01T00:00:00Z"}
    member = Member.read({"metadata": about, "spec": {}, "status": {"phase": "Running"} | status})
    assert (member.lost_with_node, member.progress) == (with_node, Progress())


@pytest.mark.parametrize("text", ["", "[]", "7", '{"format": 1}', '{"format": 3}'])
def test_a_status_that_cannot_be_read_is_a_plain_error(text):
    with pytest.raises(KubespokeError, match=STATUS_ANNOTATION):
        stored(text)


def test_a_status_of_format_1_stays_readable():
    text = '{"format":1,"state":"Running","round":3,"failures":2,"reason":"r","members":"m"}'
    status = stored(text)
    known = {"round": 3, "failures": 2, "reason": "r", "members": "m"}
    assert status == Status(state=State.RUNNING, attempt=3, **known)
    assert stored(status.encode()) == status


def judged(job, pods, **verdict):
    return decide(job, pods, Scene(now=200, node_wait=NODE_WAIT), Verdict(**verdict))


def test_a_preempted_job_gives_all_of_its_pods_back_and_spends_no_retry():
    status = judged(LAST_TRY, UP, admitted=False, eviction="it was preempted")
    assert (status.state, status.round, status.failures) == (State.QUEUED, 2, 0)
    queued = replace(LAST_TRY, status=status)
    assert judged(queued, but(0, leaving=True), admitted=False) == status
    assert judged(queued, [], admitted=True).state == State.WAITING


def test_a_job_from_before_its_teams_queue_joins_it_only_if_it_has_no_nodes():
    assert judged(RUNNING, UP, admitted=False) == RUNNING.status
    unbound = [replace(each, node=None, bound_at=None, address=None) for each in UP]
    assert judged(WAITING, unbound, admitted=False).state == State.QUEUED


def test_a_job_whose_place_was_taken_starts_anywhere():
    placed = replace(WAITING, status=Status(placed=True, since=100))
    assert after(placed, [], 100 + placing_seconds(placed)) == placed
    status = after(placed, [], 101 + placing_seconds(placed)).status
    assert (status.placed, status.round, status.failures) == (False, 2, 0)
    assert not after(placed, UP, 101).status.placed
