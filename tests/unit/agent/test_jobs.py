from dataclasses import replace

import pytest

from agent.api.jobs.decision import REGROUP_SECONDS, START_SECONDS, decide
from infra.errors import KubespokeError
from infra.protocol.jobs import STATUS_ANNOTATION, Job, Member, State, Status

WAITING = Job(namespace="n", name="j", uid="u", version="1", size=3, retries=1, status=Status())
UP = [
    Member(name=f"j-{n}", uid=f"u{n}", rank=n, node=f"i-{n}", bound_at=100, address=f"10.0.0.{n}")
    for n in range(3)
]
RUNNING = replace(WAITING, status=decide(WAITING, UP, 100, {}))


def but(rank, **changes):
    return [replace(member, **changes) if member.rank == rank else member for member in UP]


def test_a_job_starts_when_all_of_its_members_are_up_and_no_sooner():
    assert RUNNING.status.state == State.RUNNING
    for pods in (UP[:2], but(2, address=None), but(2, leaving=True), but(2, round=0)):
        assert decide(WAITING, pods, 100, {}) == WAITING.status


@pytest.mark.parametrize(
    ("pods", "reason"),
    [
        (but(0, exit_code=3), "j-0 exited with code 3"),
        (but(1, exit_code=137, detail="OOMKilled"), "j-1 exited with code 137 (OOMKilled)"),
        (but(1, exit_code=0), "j-1 exited with code 0"),
        (but(2, leaving=True), "j-2 was deleted or evicted"),
        (but(2, uid="successor"), "one of its pods was deleted, or lost with its node"),
        ([], "one of its pods was deleted, or lost with its node"),
    ],
)
def test_any_death_restarts_the_whole_job_until_its_retries_are_spent(pods, reason):
    assert decide(RUNNING, pods, 200, {}) == Status(round=2, failures=1, reason=reason)
    last = replace(RUNNING, status=replace(RUNNING.status, failures=1))
    assert decide(last, pods, 200, {}).state == State.FAILED


def test_the_commands_success_counts_whatever_became_of_the_other_pods():
    assert decide(RUNNING, but(0, exit_code=0)[:2], 200, {}).state == State.SUCCEEDED


def test_a_job_outlives_an_outage_that_makes_its_pods_look_unready():
    assert decide(RUNNING, but(1, address=None), 10_000, {}) == RUNNING.status


def test_a_partly_bound_job_gives_its_nodes_back_at_no_cost_in_retries():
    pods = but(2, bound_at=None, address=None)
    assert decide(WAITING, pods, 100 + REGROUP_SECONDS, {}) == WAITING.status
    after = decide(WAITING, pods, 101 + REGROUP_SECONDS, {})
    assert (after.state, after.round, after.failures) == (State.WAITING, 2, 0)


@pytest.mark.parametrize("job", [WAITING, RUNNING])
def test_a_job_leaves_a_block_that_is_ending_at_no_cost_in_retries(job):
    after = decide(job, but(1, exit_code=143), 200, {"i-2": 3600})
    assert (after.state, after.round, after.failures) == (State.WAITING, 2, 0)
    assert after.reason.endswith("AWS takes its nodes at 1970-01-01 01:00 UTC")
    assert decide(job, UP, 200, {"i-9": 3600}) == RUNNING.status


def test_a_job_with_no_nodes_waits_for_ever():
    pods = [replace(member, bound_at=None, address=None) for member in UP]
    assert decide(WAITING, pods, 10**9, {}) == WAITING.status


def test_a_job_whose_image_never_comes_fails_for_good():
    after = decide(WAITING, but(1, address=None, detail="ErrImagePull"), 101 + START_SECONDS, {})
    assert after.state == State.FAILED
    assert after.reason == "j-1 did not start within 30 minutes (ErrImagePull)"


@pytest.mark.parametrize("text", ["", "[]", "7", '{"format": 1}', '{"format": 2}'])
def test_a_status_that_cannot_be_read_is_a_plain_error(text):
    with pytest.raises(KubespokeError, match=STATUS_ANNOTATION):
        Status.read({STATUS_ANNOTATION: text})


def test_a_status_of_format_1_stays_readable():
    text = '{"format":1,"state":"Failed","round":3,"failures":2,"reason":"r","members":""}'
    status = Status.read({STATUS_ANNOTATION: text})
    assert status == Status(state=State.FAILED, round=3, failures=2, reason="r")
    assert Status.read({STATUS_ANNOTATION: status.encode()}) == status
