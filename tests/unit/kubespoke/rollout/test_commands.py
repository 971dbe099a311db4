"""The commands from their arguments on, with the engine, the account and the hosts replaced."""

import json
import signal
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from infra.aws.account import LiveAccount
from infra.errors import BadInputError, KubespokeError
from infra.fleet import load_fleet
from infra.fleet.settings import settings_of
from infra.plan.names import FLEET_TAG
from kubespoke.cli import app
from kubespoke.operations import destroy
from kubespoke.operations.changes.explain import explain
from kubespoke.operations.changes.steps import Step
from kubespoke.operations.clients.pulumi import Saved
from kubespoke.operations.rollout import live, live_cluster, live_stacks
from kubespoke.operations.rollout.record import Record
from kubespoke.operations.smoke.trial import Check, SmokeReport
from tests.fleets import DEMO, edited
from tests.unit.kubespoke.status.snapshots import snapshot
from tests.unit.mocks import FakeAccount


@pytest.fixture
def seen(monkeypatch):
    stacks = ("hub", "alpha", "alpha.addons", "beta", "beta.addons")
    seen = SimpleNamespace(sizes=dict.fromkeys(stacks, 9), log=[], records={}, smoke="passed")

    class Engine:
        def __init__(self, file, name):
            self.name, self.file = name, file

        def use(self, file):
            self.file = file

        def sizes(self):
            return dict(seen.sizes)

        def saved(self):
            cluster = self.name.partition(".")[0]
            return Saved(
                settings=None if cluster == "hub" else settings_of(DEMO.read_text(), cluster)
            )

        def preview(self, refresh):
            seen.log.append((self.name, list(load_fleet(self.file).clusters)))
            return []

        def destroy(self, watch):
            seen.log.append(f"destroy {self.name}")

        def forget(self):
            seen.log.append(f"forget {self.name}")

    def smoke(account, plans, required):
        return [SmokeReport(cluster="", checks=(Check("dns", seen.smoke, "no answer"),))]

    def lock(*_):
        return nullcontext(SimpleNamespace(check=lambda: None))

    records = SimpleNamespace(
        read=lambda name: seen.records.get(name, Record()),
        write=seen.records.__setitem__,
        remove=lambda name: seen.records.pop(name, None),
    )
    account = FakeAccount()
    account.session = SimpleNamespace(client=lambda *_, **__: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(LiveAccount, "of", lambda _: account)
    for module in (live, destroy):
        monkeypatch.setattr(module, "fleet_lock", lock)
        monkeypatch.setattr(module, "Records", lambda *_: records)
    for module in (live_stacks, destroy):
        monkeypatch.setattr(module, "Engine", Engine)
    monkeypatch.setattr(live_cluster, "operator_lock", lock)
    monkeypatch.setattr(live_cluster, "gather", lambda *_: snapshot())
    monkeypatch.setattr(live_cluster, "smoke_test_all", smoke)
    monkeypatch.setattr(destroy, "etcd_session", lock)
    for name in ("summary", "remove_load_balancers"):
        monkeypatch.setattr(destroy.addon_resources, name, lambda *_: [])
    monkeypatch.setattr(destroy, "back_up", lambda _: SimpleNamespace(name="last"))
    for name in ("cluster_hosts", "left_of_cluster", "reachable_kubeconfig"):
        monkeypatch.setattr(destroy, name, lambda *_, **__: [])
    return seen


def run(arguments, typed=""):
    argv = [*arguments.split(), "-f", str(DEMO)]
    return CliRunner().invoke(app, argv, input=typed, catch_exceptions=False)


def test_each_stack_runs_on_its_own_copy_of_the_settings_and_passing_records_them(seen):
    result = run("rollout --soak 0")
    assert result.exit_code == 0
    assert result.stdout.endswith("hub: unchanged, beta: unchanged, alpha: unchanged\n")
    assert dict(seen.log)["beta.addons"] == ["beta"]
    assert seen.records["alpha"].good.cluster == settings_of(DEMO.read_text(), "alpha")


def test_a_failure_is_exit_1_and_every_line_of_json_is_an_event(seen):
    seen.smoke = "failed"
    result = run("rollout --soak 0 --json")
    *_, last = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, last["event"], last["ok"]) == (1, "result", False)
    assert last["stacks"][1]["faults"] == [{"gate": "smoke", "message": "dns: no answer"}]


@pytest.mark.parametrize(("typed", "alpha"), [("y\n", "unchanged"), ("", "untouched")])
def test_yes_does_not_answer_for_an_approval(seen, typed, alpha):
    assert run("rollout --soak 0 --approve --yes", typed).stdout.endswith(f"alpha: {alpha}\n")


def test_a_missing_stack_in_a_later_wave_is_refused_before_the_first(seen):
    seen.sizes["alpha"] = 0
    with pytest.raises(BadInputError, match=r"nothing deployed as alpha; .* --create"):
        run("rollout")
    assert seen.log == []


@pytest.mark.parametrize("arguments", ["", "--only alpha", "--rollback alpha"])
def test_a_renamed_fleet_is_refused_before_any_preview_or_record(seen, monkeypatch, arguments):
    state = {
        "urn:pulumi:hub::p::kubespoke:index:Vpc$aws:ec2/vpc:Vpc::hub": {"tags": {FLEET_TAG: "old"}},
        "urn:pulumi:hub::p::pulumi:providers:aws::aws": {"region": "us-east-1"},
    }
    monkeypatch.setattr(live_stacks.Engine, "saved", lambda _: Saved(inputs=state))
    with pytest.raises(BadInputError, match="put back old"):
        run(f"rollout {arguments}")
    assert (seen.log, seen.records) == ([], {})


def test_destroy_goes_in_order_and_only_once_the_name_is_typed(seen):
    for typed in ("", "y\n"):
        with pytest.raises(BadInputError, match="nothing was removed"):
            run("destroy beta", typed)
    assert seen.log == []
    assert "Took a last backup" in run("destroy beta", "beta\n").stderr
    assert seen.log == ["destroy beta.addons", "destroy beta"]


def test_add_ons_that_cannot_be_reached_are_forgotten_only_when_asked_and_last(seen, monkeypatch):
    def unreachable(*_, **__):
        raise KubespokeError("the API of beta cannot be used")

    monkeypatch.setattr(destroy, "reachable_kubeconfig", unreachable)
    with pytest.raises(KubespokeError, match="--without-api"):
        run("destroy beta --confirm beta")
    run("destroy beta --confirm beta --without-api")
    assert seen.log == ["destroy beta", "forget beta.addons"]


def test_a_typed_credential_is_stored_before_the_update_and_enters_no_record(
    seen, tmp_path, monkeypatch
):
    def up(engine, watch, refresh):
        seen.log.append(list(LiveAccount.of(None).credentials.values()))

    step = Step(op="update", urn="urn:pulumi:alpha::p::kubespoke:index:Release::alpha")
    monkeypatch.setattr(live_stacks.Engine, "up", up, raising=False)
    monkeypatch.setattr(live_stacks, "preview", lambda _, e, *a, **k: explain(e.name, [step]))
    monkeypatch.setattr(live_cluster.LiveCluster, "back_up", lambda *_: "backup")
    monkeypatch.setattr(live_cluster, "roll", lambda *_, **__: [])
    pager = [{"routing_key": "hunter2"}]
    fleet = edited(tmp_path, {"clusters.alpha.monitor.receivers.a.pagerduty_configs": pager})
    argv = ["rollout", "--soak", "0", "--yes", "-f", str(fleet)]
    result = CliRunner().invoke(app, argv, catch_exceptions=False)
    assert (result.exit_code, seen.log[-1]) == (0, ["hunter2"]), result.output
    assert "hunter2" not in result.output + repr(seen.records)
