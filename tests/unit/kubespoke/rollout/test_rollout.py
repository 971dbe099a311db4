import threading

import pytest

from infra.errors import KubespokeError
from kubespoke.operations.clients.lock import LockedError
from kubespoke.operations.rollout.health import Fault
from tests.unit.kubespoke.rollout.world import (
    FAULTS,
    PATIENCE,
    REFRESH_SECONDS,
    FakeFleet,
    KilledError,
    settings,
)

ALL_DONE = {"hub": "unchanged", "beta": "done", "alpha": "done"}
STOPPED_AT_BETA = {"hub": "unchanged", "beta": "failed", "alpha": "untouched"}


@pytest.fixture
def fleet():
    return FakeFleet()


def raising(error):
    def hook():
        raise error

    return hook


def during(fleet, start, end, **seen):
    fleet.clusters["beta"].trouble = lambda: seen if start <= fleet.time < end else {}


def test_the_hub_goes_first_and_each_cluster_is_finished_before_the_next_wave(fleet):
    assert set(fleet.run("new-image", hub="new").values()) == {"done"}
    turn = ["backup {}", "up {}", "roll {}", "up {}.addons", "smoke {}", "smoke {}"]
    assert fleet.log == ["up hub", *(s.format(name) for name in ("beta", "alpha") for s in turn)]
    assert fleet.time == 2 * (REFRESH_SECONDS + PATIENCE.soak)
    assert fleet.records["beta"].good == settings("new-image")


def test_with_nothing_to_change_the_gate_is_checked_and_soaked_until_it_has_passed_once(fleet):
    assert set(fleet.run("old").values()) == {"unchanged"}
    assert fleet.time == 2 * PATIENCE.soak
    fleet.run("old")
    assert (fleet.log, fleet.time) == (["smoke beta", "smoke alpha"], 2 * PATIENCE.soak)
    fleet.clusters["beta"].smoke = lambda: "dns: no answer"
    assert fleet.run("old") == STOPPED_AT_BETA
    assert "smoke: dns: no answer\nNothing was changed" in fleet.outcomes["beta"].message


@pytest.mark.parametrize("word", FAULTS)
def test_a_bad_change_stops_at_the_canary_is_taken_back_and_fails_the_same_way_again(fleet, word):
    before, messages = dict(fleet.state), []
    for _ in range(2):
        assert fleet.run(word, soak=0) == STOPPED_AT_BETA
        assert fleet.state == before
        assert not any("alpha" in line for line in fleet.log)
        messages.append(fleet.outcomes["beta"].message)
    assert messages[0] == messages[1]
    assert f"failed the {FAULTS[word].gate} gate" in messages[0]
    assert FAULTS[word].message in messages[0]
    assert "back on its last good settings" in messages[0]
    assert "alpha" not in fleet.records


@pytest.mark.parametrize("added", ["pool", "role"])
def test_a_failure_takes_the_bad_flag_back_but_not_what_came_with_it_even_with_yes(fleet, added):
    fleet.answer = True
    assert fleet.run(f"errors+{added}") == STOPPED_AT_BETA
    assert (fleet.state["beta"], fleet.questions) == (f"old+{added}", [])
    assert "healthy, but keeps the edits" in fleet.outcomes["beta"].message
    assert fleet.records["beta"].good == settings("old")


def test_a_failed_change_whose_every_part_would_hurt_to_undo_is_kept(fleet):
    fleet.clusters["beta"].smoke = lambda: "dns: no answer"
    assert fleet.run("old+role") == STOPPED_AT_BETA
    assert (fleet.state["beta"], fleet.log.count("up beta")) == ("old+role", 1)
    assert "It keeps the new settings, since going back" in fleet.outcomes["beta"].message


def test_a_groups_rights_are_taken_back_only_by_a_person_who_agrees(fleet):
    beta = fleet.clusters["beta"]
    beta.smoke = lambda: "dns: no answer" if "new" in beta.running else None
    assert fleet.run("new+group") == STOPPED_AT_BETA
    assert (fleet.state["beta"], fleet.state["beta.addons"]) == ("old", "old+group")
    assert fleet.roll_back("beta").state == "failed"
    assert fleet.questions == ["The change of beta.addons cuts access. Go on?"]
    assert fleet.state["beta.addons"] == "old+group"
    fleet.answer = True
    assert fleet.roll_back("beta").state == "rolled-back"
    assert fleet.state["beta.addons"] == "old"


def test_errors_stop_a_refresh_before_it_has_replaced_every_server(fleet):
    assert fleet.run("errors", keep=True) == STOPPED_AT_BETA
    assert fleet.time == PATIENCE.rates < REFRESH_SECONDS


def test_a_cluster_that_is_unhealthy_before_is_left_alone(fleet):
    during(fleet, 0, 1000, problems=(Fault("etcd", "etcd-1 is down"),))
    assert fleet.run() == STOPPED_AT_BETA
    assert (fleet.log, fleet.records) == ([], {})
    assert "etcd: etcd-1 is down" in fleet.outcomes["beta"].message


@pytest.mark.parametrize(
    ("start", "end", "seen", "gate"),
    [
        (20, 80, {"problems": (FAULTS["errors"],)}, None),
        (20, 200, {"problems": (FAULTS["blind"],)}, None),
        (150, 152, {"problems": (Fault("servers", "no answer"),)}, None),
        (0, 9999, {"alerts": {"EtcdQuotaFilling": "as before"}}, None),
        (150, 170, {"problems": (Fault("429", "9.0% of requests"),)}, "429"),
        (150, 170, {"problems": (FAULTS["blind"],)}, "data"),
        (150, 170, {"alerts": {"SchedulerNoLeader": "new"}}, "alerts"),
        (20, 700, {"moving": (Fault("servers", "a refresh is InProgress"),)}, "servers"),
    ],
    ids=[
        "burst",
        "new monitor",
        "one late answer",
        "old alert",
        "429",
        "no data",
        "alert",
        "stuck",
    ],
)
def test_the_gate_waits_out_what_a_change_causes_and_then_holds(fleet, start, end, seen, gate):
    during(fleet, start, end, **seen)
    assert fleet.run() == (STOPPED_AT_BETA if gate else ALL_DONE)
    assert [fault.gate for fault in fleet.outcomes["beta"].faults] == ([gate] if gate else [])


def test_faults_that_take_turns_do_not_keep_it_waiting_for_ever(fleet):
    faults = (FAULTS["errors"], FAULTS["blind"])
    beta = fleet.clusters["beta"]
    beta.trouble = lambda: {"problems": (faults[fleet.time // 5 % 2],)} if fleet.time else {}
    assert fleet.run() == STOPPED_AT_BETA
    assert "Going back to its last good settings failed too" in fleet.outcomes["beta"].message


def test_a_kept_failure_fails_again_with_an_empty_preview_until_it_is_rolled_back(fleet):
    for _ in range(2):
        assert fleet.run("errors", keep=True) == STOPPED_AT_BETA
    assert (fleet.state["beta"], fleet.clusters["beta"].refreshes) == ("errors", 1)
    assert fleet.roll_back("beta").state == "rolled-back"
    assert (fleet.state["beta"], fleet.records["beta"].attempt) == ("old", None)


def test_a_mended_file_goes_out_to_a_cluster_that_the_last_run_broke(fleet):
    fleet.run("errors", keep=True)
    fleet.state["beta"] = "api-down"
    assert fleet.run("new") == ALL_DONE


def test_a_rollback_undoes_a_plain_up_and_needs_no_api_to_start(fleet):
    assert "no rollout has seen it healthy" in fleet.roll_back("beta").message
    fleet.run("new")
    fleet.state["beta"] = "api-down"
    assert fleet.roll_back("beta", dry_run=True).state == "planned"
    assert fleet.roll_back("beta").state == "rolled-back"
    assert fleet.state["beta"] == "new"


def test_a_sound_plain_up_becomes_what_a_later_failure_goes_back_to(fleet):
    fleet.run("new")
    fleet.state |= {"beta": "by-hand", "beta.addons": "add-ons-by-hand"}
    fleet.run("errors")
    assert (fleet.state["beta"], fleet.state["beta.addons"]) == ("by-hand", "add-ons-by-hand")


def test_etcd_members_that_were_rolled_are_rolled_back(fleet):
    beta = fleet.clusters["beta"]
    beta.smoke = lambda: "pod: it did not start" if "image" in beta.running else None
    assert fleet.run("new-image") == STOPPED_AT_BETA
    assert (fleet.log.count("roll beta"), beta.etcd) == (2, "old")


@pytest.mark.parametrize(
    ("wanted", "why"),
    [
        (settings("1.34-errors"), "from Kubernetes 1.34.3 to 1.33.4 is unsafe"),
        (settings("errors", etcd="3.6.4"), "from etcd 3.6.4 to 3.5.16 is unsafe"),
    ],
)
def test_a_version_step_is_never_taken_back(fleet, wanted, why):
    assert fleet.run(wanted) == STOPPED_AT_BETA
    assert why in fleet.outcomes["beta"].message
    assert why in fleet.roll_back("beta").message
    assert fleet.state["beta"] == wanted.cluster


def test_an_update_that_fails_is_taken_back_but_not_one_that_met_another(fleet):
    fleet.hooks["up beta"] = raising(KubespokeError("AWS refused"))
    assert fleet.run() == STOPPED_AT_BETA
    assert fleet.state["beta"] == "old"
    fleet.hooks["up beta"] = raising(LockedError("another update of beta is under way"))
    assert fleet.run() == STOPPED_AT_BETA
    assert fleet.log == ["backup beta", "up beta"]


@pytest.mark.parametrize(
    "at", ["backup alpha", "up alpha", "roll alpha", "up alpha.addons", "smoke alpha"]
)
def test_a_run_that_is_killed_in_wave_2_is_finished_by_the_next(fleet, at):
    fleet.hooks[at] = raising(KilledError())
    with pytest.raises(KilledError):
        fleet.run("new-image")
    assert fleet.run("new-image") == ALL_DONE | {"beta": "unchanged"}
    assert [cluster.refreshes for cluster in fleet.clusters.values()] == [1, 1]
    assert fleet.state["alpha.addons"] == fleet.clusters["alpha"].etcd == "new-image"
    assert not fleet.stale_locks
    assert fleet.records["alpha"] == fleet.records["beta"]


def test_a_kill_does_not_make_a_bad_change_the_last_good_one(fleet):
    fleet.hooks["up beta"] = raising(KilledError())
    with pytest.raises(KilledError):
        fleet.run("errors")
    assert fleet.run("errors") == STOPPED_AT_BETA
    assert fleet.state["beta"] == "old"
    assert any("it was creating nat" in event.message for event in fleet.events)


def test_ctrl_c_takes_nothing_back_even_though_it_makes_pulumi_fail(fleet):
    def interrupt():
        fleet.stop.set()
        raise KubespokeError("update canceled")

    fleet.hooks["up beta"] = interrupt
    assert fleet.run() == STOPPED_AT_BETA | {"beta": "stopped"}
    assert fleet.log == ["backup beta", "up beta"]
    assert fleet.run() == ALL_DONE


def test_a_dry_run_plans_every_stack_and_does_nothing(fleet):
    del fleet.state["alpha"]
    assert set(fleet.run(hub="new", dry_run=True, approve=True).values()) == {"planned"}
    assert (fleet.log, fleet.records, fleet.questions) == ([], {}, [])


def test_a_missing_cluster_is_founded_with_no_health_check_or_backup(fleet):
    del fleet.state["beta"], fleet.state["beta.addons"]
    assert fleet.run("old", create=True, soak=0) == ALL_DONE | {"alpha": "unchanged"}
    assert fleet.log[:4] == ["create beta", "create beta.addons", "up beta", "up beta.addons"]


def test_a_dangerous_change_and_with_approval_the_next_wave_need_a_yes(fleet):
    assert fleet.run("shrunk") == STOPPED_AT_BETA
    assert (fleet.log, fleet.questions) == ([], ["The change of beta ends pods. Go on?"])
    assert fleet.run(approve=True) == ALL_DONE | {"alpha": "untouched"}
    assert fleet.questions[1:] == ["Go on to wave 2 (alpha)?"]
    fleet.answer = True
    assert fleet.run("shrunk", approve=True) == ALL_DONE


def test_a_stores_only_member_is_not_restarted_unasked(fleet):
    fleet.clusters["beta"].lone = frozenset({"etcd-0"})
    assert fleet.run("new-image") == STOPPED_AT_BETA
    assert fleet.log == []
    assert fleet.run("new-image", downtime=True) == ALL_DONE


def test_a_failed_hub_leaves_every_cluster_untouched(fleet):
    fleet.hooks["up hub"] = raising(KubespokeError("AWS refused"))
    assert fleet.run(hub="new") == {"hub": "failed", "beta": "untouched", "alpha": "untouched"}


def test_a_wave_runs_side_by_side_and_starts_no_more_after_a_failure():
    fleet, both = FakeFleet({1: ["a", "b"], 2: ["c"]}), threading.Barrier(2, timeout=60)
    fleet.hooks = {"up a": both.wait, "up b": both.wait}
    assert set(fleet.run(hub="new", parallel=2).values()) == {"done"}
    states = fleet.run("errors", hub="new")
    assert [states[name] for name in "abc"] == ["failed", "untouched", "untouched"]
