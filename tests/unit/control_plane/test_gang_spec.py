import json
import re
from dataclasses import replace

import pulumi
import pytest

from control_plane.api.configs import SCHEDULER
from control_plane.specs import render_specs
from infra.errors import KubespokeError
from infra.fleet import FleetError, load_fleet
from infra.release import go, scheduler
from infra.release.scheduler import MINORS, NATIVE_MINOR, SOURCES, Scheduler, scheduler_for
from kubespoke.operations.init import init_project
from tests.fleets import LARGE, edited, plan_of
from tests.unit.mocks import FakeAccount, Stack, deploy


def api_of(plan):
    specs, objects = render_specs(plan, "012345678901")
    return specs["api"], objects


def test_with_gangs_ours_is_the_only_scheduler_and_naming_it_builds_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBESPOKE_CACHE", str(tmp_path))
    spec, objects = api_of(plan_of("frontier", LARGE))
    assert [key for key in objects if "scheduler" in key] == [spec.programs["kube-scheduler"]]
    assert spec.programs["kube-scheduler"].endswith("/gang-scheduler-1.34")
    [profile] = json.loads(spec.files[SCHEDULER])["profiles"]
    assert profile["schedulerName"] == "default-scheduler"
    assert list(tmp_path.iterdir()) == []


def test_without_gangs_an_api_host_has_nothing_of_them():
    spec, _ = api_of(plan_of("alpha"))
    assert spec.programs["kube-scheduler"].endswith("/kube-scheduler-1.34.3")
    assert "Coscheduling" not in spec.files[SCHEDULER]
    assert "kubespoke-jobs" not in spec.units


@pytest.mark.parametrize(
    ("kubernetes", "minor"),
    [("1.32.3", None), ("1.33.2", 33), ("1.34.3", 34), ("1.35.1", 35), ("1.36.0", 35)],
)
def test_a_scheduler_is_never_newer_than_its_api_server_and_at_most_one_older(kubernetes, minor):
    assert scheduler_for(kubernetes) == (minor and Scheduler(minor))


@pytest.mark.parametrize(("minor", "plugin"), [(33, 33), (34, 34), (35, 34)])
def test_each_minor_pins_its_own_kubernetes_and_a_plugin(minor, plugin):
    sources = Scheduler(minor).sources
    for module in (rf"k8s\.io/kubernetes v1\.{minor}", rf"\S+/scheduler-plugins v0\.{plugin}"):
        assert re.search(rf"(?m)^{module}\.\d+ h1:", sources["go.sum"])
    assert len(list(SOURCES.glob("1.*"))) == len(MINORS)


@pytest.mark.parametrize("minor", range(MINORS[0], NATIVE_MINOR + 3))
def test_every_minor_has_just_one_kind_of_gangs(minor):
    plan = replace(plan_of("alpha"), kubernetes=f"1.{minor}.0", gang_scheduling=True)
    assert plan.native_gangs == (plan.coscheduler is None) == (minor >= 37)


@pytest.mark.parametrize("installed", [None, "go version go1.19.8 darwin/arm64"])
def test_a_missing_go_is_named_before_any_resource_unless_the_bucket_has_the_build(
    tmp_path, monkeypatch, installed
):
    if installed:
        (tmp_path / "go").write_text(f"#!/bin/sh\necho {installed}\n")
        (tmp_path / "go").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("KUBESPOKE_CACHE", str(tmp_path))
    monkeypatch.setattr(go.platform, "system", lambda: "Darwin")
    fleet, stack = edited(tmp_path, {"defaults.gang_scheduling": True}), Stack(FakeAccount(), {})
    with pytest.raises(pulumi.RunError, match=r"Darwin on \S+ needs Go 1.21 or later"):
        deploy("beta", fleet, stack=stack)
    assert stack.all == []
    assert deploy("beta", fleet, account=FakeAccount(prepared=[{Scheduler(34).key: None}])).all


def test_an_edit_of_the_program_gives_it_a_new_key(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "SOURCES", tmp_path)
    keys = set()
    for text in ("package main", "package main // edited"):
        (tmp_path / "main.go").write_text(text)
        keys.add(Scheduler(34).key)
    assert len(keys) == 2


def test_a_failed_build_says_why_and_leaves_nothing_in_the_cache(tmp_path, monkeypatch):
    (broken := tmp_path / "go").write_text("#!/bin/sh\necho no route to the proxy; exit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr(go, "_binary", lambda: broken)
    monkeypatch.setenv("KUBESPOKE_CACHE", str(tmp_path))
    with pytest.raises(KubespokeError, match=r"(?s)no route to the proxy.*gang_scheduling: false"):
        Scheduler(34).build()
    assert not (tmp_path / Scheduler(34).key).exists()


def test_a_version_with_no_scheduler_is_refused_with_both_ways_out(tmp_path):
    old = {"defaults.kubernetes": "1.32.3"}
    with pytest.raises(FleetError) as refusal:
        load_fleet(edited(tmp_path, old | {"defaults.gang_scheduling": None}))
    [problem] = refusal.value.problems
    assert problem.message == (
        "1.32.3 has no gang scheduler; use 1.33 or later, or write `gang_scheduling: false`"
    )
    assert load_fleet(edited(tmp_path, old))


def test_a_new_project_gets_gangs_from_upstreams_own_scheduler(tmp_path):
    init_project(tmp_path)
    spec, _ = api_of(plan_of("alpha", tmp_path / "fleet.yaml"))
    assert spec.programs["kube-scheduler"].endswith("/kube-scheduler-1.37.3")
    for unit in ("kube-apiserver", "kube-controller-manager", "kube-scheduler"):
        assert spec.units[unit].flags["feature-gates"].startswith("GenericWorkload=true")
    assert "Coscheduling" not in spec.files[SCHEDULER]
