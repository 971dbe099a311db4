from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from infra.protocol.etcd import Peer, Status
from kubespoke.operations.etcd import roll
from kubespoke.operations.etcd.drift import check_version_step
from kubespoke.operations.etcd.quorum import RefusedError, next_of, require_spare
from kubespoke.operations.etcd.state import Member, assemble


def store(states):
    """A letter a member: Leader, well, down, silent but running, learner, or of an old store."""
    peers = tuple(
        Peer(id=str(n), url=f"url-{n}", learner=state == "l", started=True)
        for n, state in enumerate(states)
    )

    def member(n, state):
        status = Status(
            id=str(n),
            cluster_id="old" if state == "o" else "ours",
            version="3.5.16",
            leader=str(states.index("L")) if "L" in states else None,
            reads=state in "Lw" and "L" in states,
            revision=1,
            raft_index=1,
            size_bytes=1,
            used_bytes=1,
            alarms=(),
            peers=() if state == "l" else peers,
        )
        seen = {"problem": "no answer"} if state in "ds" else {"status": status}
        return Member(name=f"m{n}", url=f"url-{n}", host=None, **seen)

    return assemble("etcd", [member(n, state) for n, state in enumerate(states)])


@pytest.mark.parametrize("states", ["Lww", "dLw", "wLwwd", "dLwwd", "wdd", "lLww"])
def test_the_first_member_may_stop(states):
    require_spare(store(states), "m0", "alpha")


@pytest.mark.parametrize("states", ["Lwd", "wLwdd", "Lw", "Lwl", "Lwo", "sLd"])
def test_the_first_member_is_needed_even_if_its_agent_is_silent(states):
    with pytest.raises(RefusedError, match="its quorum"):
        require_spare(store(states), "m0", "alpha", downtime=True)


def test_the_unwell_go_first_and_the_leader_last():
    assert next_of(store("Lwd"), ["m0", "m1", "m2"]) == "m2"
    assert next_of(store("Lwd"), ["m0", "m1"]) == "m1"


@pytest.mark.parametrize(
    ("wanted", "refusal"),
    [("3.5.9", None), ("3.6.0", None), ("3.7.1", "has etcd 3.6"), ("3.4.30", "cannot go back")],
)
def test_etcd_moves_one_minor_version_at_a_time(wanted, refusal):
    with pytest.raises(RefusedError, match=refusal) if refusal else nullcontext():
        check_version_step(["3.5.32"], wanted)


def test_etcd_goes_to_3_6_only_from_a_late_patch():
    with pytest.raises(RefusedError, match="32 or later"):
        check_version_step(["3.5.37", "3.5.16"], "3.6.18")


@pytest.mark.parametrize(
    ("full", "command"), [("etcd", "defrag alpha`"), ("events-etcd", "defrag alpha --events`")]
)
def test_a_roll_names_the_defrag_of_the_etcd_cluster_that_is_over_its_quota(
    monkeypatch, full, command
):
    monkeypatch.setattr(roll, "_deployed_specs", lambda _: dict.fromkeys(["m0", "m1", "m2"]))
    monkeypatch.setattr(roll, "_need", lambda *_: None)
    session = Mock(
        read=lambda _: store("Lww"),
        etcd_plan=lambda etcd: Mock(quota_bytes=0 if etcd == full else 100),
    )
    session.plan.configure_mock(name="alpha", etcd_version="3.5.16")
    with pytest.raises(RefusedError, match=f"^{full} holds .* `kubespoke etcd {command}"):
        roll.roll(session)
