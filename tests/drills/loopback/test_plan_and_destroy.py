"""`plan`, `destroy` and recovery from a kill, with the real engine and provider and no hosts.

The tests share one account, and go in order.
"""

import json
import os
import signal
import subprocess
from unittest import mock

import pytest

from benchmarks.loadtest.account import emulated_account
from infra.aws.account import LiveAccount
from infra.fleet import load_fleet
from kubespoke.operations.clients.pulumi import Engine
from kubespoke.operations.rollout.live import fleet_lock
from tests.drills.driver import KUBESPOKE
from tests.engine import new_project
from tests.fleets import edited, plan_of
from tests.waiting import eventually

pytestmark = pytest.mark.slow

SMALL = {
    "zones": ["us-east-1a", "us-east-1b"],
    "hub.vpn": False,
    "clusters.alpha": None,
    "defaults.kubernetes": "1.32.3",
}
WORK = "clusters.beta.pools.work"
ELSEWHERE = {"region": "us-west-2", "zones": ["us-west-2a"], f"{WORK}.zone": "us-west-2a"}
OURS = [{"Name": "tag:kubespoke:cluster", "Values": ["beta"]}]


class Project:
    def __init__(self, directory):
        self.directory, self.fleet = directory, edited(directory, SMALL)
        self.account = LiveAccount.connect("us-east-1")
        self.ec2 = self.account.session.client("ec2")

    def edit(self, edits):
        edited(self.directory, edits, self.fleet)

    def run(self, *argv, code=0, stdin=""):
        result = subprocess.run(
            argv, cwd=self.directory, input=stdin, capture_output=True, text=True, timeout=900
        )
        output = result.stdout + result.stderr
        assert (result.returncode, "Traceback" in output) == (code, False), output[-4000:]
        return output if code else result.stdout

    def up(self, stack, *flags):
        """What it did to real resources."""
        printed = self.run("pulumi", "up", "-s", stack, "--yes", "--skip-preview", "--json", *flags)
        done, decoder, at = set(), json.JSONDecoder(), 0
        while (at := printed.find("{", at)) >= 0:
            event, at = decoder.raw_decode(printed, at)
            step = event.get("resourcePreEvent", {}).get("metadata", {})
            if step.get("op") in ("create", "update", "replace", "delete"):
                done.add((step["op"], step["urn"]))
        return {step for step in done if "$aws:" in step[1]}

    def plan_and_up(self):
        """The plan's messages by code, once `up` has taken just the steps that it named."""
        state = self.directory / ".pulumi/stacks/test/beta.json"
        before = state.read_bytes()
        plan = json.loads(self.run(KUBESPOKE, "plan", "beta", "--json"))
        assert state.read_bytes() == before
        steps = {(step["op"], step["urn"]) for step in plan["steps"] if "$aws:" in step["urn"]}
        assert self.up("beta", "--refresh") == steps
        return {effect["code"]: effect["message"] for effect in plan["effects"]}

    def hosts(self, role):
        filters = [*OURS, {"Name": "tag:kubespoke:role", "Values": [role]}]
        filters.append({"Name": "instance-state-name", "Values": ["pending", "running"]})
        batches = self.ec2.describe_instances(Filters=filters)["Reservations"]
        return {each["InstanceId"] for batch in batches for each in batch["Instances"]}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    with (
        emulated_account() as account,
        mock.patch.dict(os.environ, account | new_project(directory)),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.chdir(directory)
        project = Project(directory)
        assert "pass --create" in project.run(KUBESPOKE, "rollout", code=2)
        for stack in ("hub", "beta"):
            Engine(project.fleet, stack).create()
            project.run("pulumi", "preview", "-s", stack)  # of a stack that has no state yet
            project.up(stack)
        yield project


def test_skipping_a_minor_is_refused_by_every_way_in(project):
    eventually(lambda: project.hosts("api"))
    project.edit({"defaults.kubernetes": "1.34.3"})
    try:
        assert "go to 1.33 first" in project.run(KUBESPOKE, "plan", "beta", code=2)
        assert "go to 1.33 first" in project.run(KUBESPOKE, "rollout", code=2)
        assert "go to 1.33 first" in project.run("pulumi", "up", "-s", "beta", "--yes", code=255)
    finally:
        project.edit({"defaults.kubernetes": "1.32.3"})


def test_a_flag_a_pool_size_and_a_deleted_rule_go_as_planned(project):
    rules = project.ec2.describe_security_group_rules()["SecurityGroupRules"]
    rule = next(r for r in rules if r.get("FromPort") == 2379 and not r["IsEgress"])
    project.ec2.revoke_security_group_ingress(
        GroupId=rule["GroupId"], SecurityGroupRuleIds=[rule["SecurityGroupRuleId"]]
    )
    project.edit({"clusters.beta.control_plane.api_server_flags": {"event-ttl": "2h"}})
    project.edit({"clusters.beta.pools.work.min": 2})
    said = project.plan_and_up()
    assert said.keys() == {"drift", "api-replaced", "pool-grown", "nodes-kept"}
    assert "one at a time (flag event-ttl: unset → 2h)" in said["api-replaced"]
    assert "2379" in said["drift"]
    assert len(project.ec2.describe_security_group_rules()["SecurityGroupRules"]) == len(rules)
    eventually(lambda: len(project.hosts("node")) == 2)


def test_an_image_goes_as_planned(project):
    kept, monitor = (project.hosts("etcd"), project.hosts("node")), project.hosts("monitor")
    project.edit({"defaults.image": "ami-0fedcba9876543210"})
    said = project.plan_and_up()
    codes = {"api-replaced", "monitor-restarted", "etcd-behind", "pool-template", "nodes-kept"}
    assert said.keys() == codes
    assert (project.hosts("etcd"), project.hosts("node")) == kept
    assert project.hosts("monitor").isdisjoint(monitor)


@pytest.mark.parametrize(
    ("stack", "edits", "reason"),
    [
        ("beta", {"clusters.beta.pools": {}}, "would end its 2 nodes"),
        ("beta", {f"{WORK}.min": 1, f"{WORK}.max": 1}, "`kubespoke scale beta work 1`"),
        ("beta", {"clusters.beta.service_cidr": "172.21.0.0/16"}, "put back 172.20.0.0/16"),
        ("hub", {"name": "renamed"}, "put back demo"),
        ("hub", ELSEWHERE, "put back us-east-1"),
        ("beta", ELSEWHERE, "put back us-east-1"),
    ],
    ids=["pool", "max", "services", "name", "hub's region", "cluster's region"],
)
def test_a_harmful_edit_is_refused_by_every_way_in(project, stack, edits, reason):
    file, before = project.fleet.read_bytes(), Engine(project.fleet, stack).saved()
    project.edit(edits)
    try:
        assert reason in project.run(KUBESPOKE, "plan", stack, code=2)
        assert reason in project.run(KUBESPOKE, "rollout", code=2)
        assert reason in project.run("pulumi", "up", "-s", stack, "--yes", "-f", code=255)
    finally:
        project.fleet.write_bytes(file)
    assert Engine(project.fleet, stack).saved() == before


def test_an_emptied_pool_is_renamed_on_its_own_subnet_and_then_removed_as_planned(project):
    def subnets():
        own = [{"Name": "cidr-block", "Values": ["10.65.16.0/22"]}]
        return [each["SubnetId"] for each in project.ec2.describe_subnets(Filters=own)["Subnets"]]

    project.edit({f"{WORK}.min": 0})
    project.up("beta")
    group = plan_of("beta", project.fleet).names.pool_group("work")
    scaling = project.account.session.client("autoscaling")
    scaling.set_desired_capacity(AutoScalingGroupName=group, DesiredCapacity=0)
    eventually(lambda: not project.account.group_size(group))
    [subnet] = subnets()

    pool = {"instance_type": "m7i.xlarge", "zone": "us-east-1b", "cidr": "10.65.16.0/22", "max": 4}
    project.edit({"clusters.beta.pools": {"gpu": pool}})
    assert project.plan_and_up().keys() >= {"pool-added", "pool-removed", "nodes-kept"}
    assert subnets() == [subnet]
    project.edit({"clusters.beta.pools": {}})
    assert project.plan_and_up()["pool-removed"] == "pool gpu is removed, which ends 0 nodes"
    assert subnets() == []


def test_a_second_rollout_is_refused_naming_the_first(project):
    with fleet_lock(project.account, load_fleet(project.fleet), "rollout"):
        refusal = project.run(KUBESPOKE, "rollout", "--create", code=1)
    assert f"process {os.getpid()}" in refusal


def test_the_lock_of_a_killed_engine_is_lifted(project):
    locks = project.directory / ".pulumi/locks"
    up = ["pulumi", "up", "-s", "hub", "--yes", "--skip-preview"]
    with subprocess.Popen(up, stdout=subprocess.DEVNULL, start_new_session=True) as engine:
        eventually(lambda: any(f.stat().st_size for f in locks.rglob("*.json")), interval=0.05)
        os.killpg(engine.pid, signal.SIGKILL)
    assert "currently locked" in project.run(*up, code=255)
    assert Engine(project.fleet, "hub").recover(pytest.fail) == ()
    assert project.up("hub") == set()


def test_destroy_leaves_just_what_it_lists(project):
    assert "kubespoke destroy beta" in project.run(KUBESPOKE, "destroy", "hub", code=1)
    assert "nothing was removed" in project.run(KUBESPOKE, "destroy", "beta", stdin="y\n", code=2)
    assert "--confirm beta" in project.run(KUBESPOKE, "destroy", "beta", code=2)
    tags = [
        {"Key": "kubespoke:fleet", "Value": "demo"},
        {"Key": OURS[0]["Name"][4:], "Value": "beta"},
    ]
    stray = project.ec2.create_volume(
        AvailabilityZone="us-east-1a",
        Size=1,
        TagSpecifications=[{"ResourceType": "volume", "Tags": tags}],
    )["VolumeId"]

    report = json.loads(project.run(KUBESPOKE, "destroy", "beta", "--json", stdin="beta\n"))
    client = project.account.session.client
    named = [
        *(each["Name"] for each in client("s3").list_buckets()["Buckets"]),
        *(each["Name"] for each in client("secretsmanager").list_secrets()["SecretList"]),
        *(each["RoleName"] for each in client("iam").list_roles()["Roles"]),
        *(each["TopicArn"] for each in client("sns").list_topics()["Topics"]),
        *(each["GroupName"] for each in project.ec2.describe_security_groups()["SecurityGroups"]),
    ]
    volumes = project.ec2.describe_volumes(Filters=OURS)["Volumes"]
    held = {name for name in named if "beta" in name} | {each["VolumeId"] for each in volumes}
    assert {each["name"] for each in report["left"]} == held
    assert {stray, "kubespoke/demo/beta/encryption"} < held
    assert project.ec2.describe_vpcs(Filters=OURS)["Vpcs"] == []
    assert client("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"] == []
    assert client("elbv2").describe_load_balancers()["LoadBalancers"] == []

    assert "hub is gone" in project.run(KUBESPOKE, "destroy", "hub", "--confirm", "hub")
