"""Programs that pass their own fleet, or that use Hub and Spoke themselves."""

import runpy
from functools import partial
from unittest import mock

import pulumi
import pytest
from ruamel.yaml import YAML

import kubespoke
from infra.aws import deployed
from tests.fleets import DEMO, ROOT, edited, plan_of
from tests.unit.mocks import FakeAccount, Stack, deploy

WORK = "clusters.alpha.pools.work"
EFS = "fs-0123456789abcdef0"
EXTRAS = {f"{WORK}.placement_group": True, f"{WORK}.mounts": {"/mnt/a": EFS}}
BUSY = {plan_of("alpha").names.pool_group("work"): 4}


def inputs(stack):
    return {each.urn: each.inputs for each in stack.all}


@pytest.mark.parametrize(
    "fleet", [YAML(typ="safe", pure=True).load(DEMO), str(DEMO)], ids=["mapping", "path"]
)
def test_a_given_fleet_has_the_files_resources_and_settings(hub, alpha, fleet):
    stack = deploy("alpha", None, hub=hub, main=partial(kubespoke.deploy, fleet=fleet))
    assert (inputs(stack), stack.outputs) == (inputs(alpha), alpha.outputs)


def test_the_file_that_a_command_names_overrides_the_programs_fleet(hub, tmp_path):
    other = edited(tmp_path, {"hub.vpn": False})
    with mock.patch.object(pulumi, "warn") as warn:
        stack = deploy("hub", DEMO, main=partial(kubespoke.deploy, fleet=other))
    assert inputs(stack) == inputs(hub)
    assert f"so {DEMO} is deployed" in warn.call_args.args[0]


def test_deploy_reads_the_state_once_and_runs_the_guards_once():
    account = FakeAccount()
    account.cluster_cidrs = mock.Mock(return_value=[])
    with mock.patch.object(deployed, "_ask_engine", wraps=deployed._ask_engine) as ask:
        deploy("alpha", account=account)
    assert (ask.call_count, account.cluster_cidrs.call_count) == (1, 1)


def test_the_example_has_the_whole_fleet_in_one_stack_and_is_updated(tmp_path):
    def update(edits, before):
        stack = Stack(FakeAccount(sizes=BUSY), {}, before)
        main = partial(runpy.run_path, ROOT / "examples/own-program/__main__.py")
        with mock.patch.object(kubespoke, "connect", return_value=stack.account):
            return deploy("all", edited(tmp_path, edits), stack=stack, main=main)

    # Alpha's CIDR and larger disk must not count against beta, nor the other way round.
    own = {"clusters.alpha.service_cidr": "172.21.0.0/16", "clusters.alpha.monitor.disk_gib": 200}
    first = update(own, None)
    assert first.outputs.keys() == {"alpha", "beta"}
    assert inputs(update(own, first)) == inputs(first)


def bare_spoke(fleet, before=None, *, sizes=BUSY, named=None):
    """With the default provider, a name of its own, and an output called `settings`."""
    stack = Stack(FakeAccount(sizes=sizes), {}, before)

    def main():
        link = kubespoke.HubLink(**dict.fromkeys(kubespoke.HubLink.__annotations__, "made-up"))
        kubespoke.Spoke("mine", plan_of("alpha", fleet), link, stack.account)
        pulumi.export("settings", "my own")

    try:
        return deploy("prod", named, stack=stack, main=main)
    except pulumi.RunError:
        assert stack.all == []
        raise


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    return bare_spoke(edited(tmp_path_factory.mktemp("running"), EXTRAS))


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        (EXTRAS | {f"{WORK}.max": 3}, "work.max: 3 would have AWS end 1"),
        (EXTRAS | {f"{WORK}.zone": "us-east-1b"}, "work.zone: this would take the subnet"),
        (EXTRAS | {"name": "renamed"}, "put back demo"),
        (EXTRAS | {"account": "999999999999"}, "credentials are for account 012345678901"),
        ({}, f"(?s)take the placement group.*the mount target of {EFS}"),
    ],
)
def test_a_bare_spoke_is_guarded(tmp_path, running, edits, reason):
    with pytest.raises(pulumi.RunError, match=reason):
        bare_spoke(edited(tmp_path, edits), running)


def test_a_bare_spoke_hands_on_a_renamed_pools_subnet(tmp_path, running):
    pools = {"gpu": YAML(typ="safe", pure=True).load(DEMO)["clusters"]["alpha"]["pools"]["work"]}
    after = bare_spoke(edited(tmp_path, {"clusters.alpha.pools": pools}), running, sizes={})
    subnet = after.one("ec2.Subnet", "mine-pool-gpu-10.64.16.0-us-east-1a")
    assert "mine-pool-work-10.64.16.0-us-east-1a" in subnet.aliases


def test_a_bare_spoke_deploys_no_other_plan_than_a_command_names(tmp_path):
    with pytest.raises(pulumi.RunError, match="the program plans alpha differently"):
        bare_spoke(edited(tmp_path, EXTRAS), named=DEMO)
