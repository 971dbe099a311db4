"""Pulumi is killed between AWS making a resource and the state recording it. No host boots.

The tests share one account, and go in order.
"""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest

from benchmarks.loadtest.account import emulated_account
from infra.errors import KubespokeError
from kubespoke.operations.clients.pulumi import Engine
from kubespoke.operations.etcd.instances import Instances
from sandbox.toolchain import builds
from tests.drills.driver import KUBESPOKE
from tests.drills.loopback.test_plan_and_destroy import OURS, Project
from tests.engine import new_project
from tests.fleets import plan_of
from tests.waiting import eventually

pytestmark = pytest.mark.slow

UP = ("pulumi", "up", "-s", "beta", "--yes", "--skip-preview")
INSTANCE, INTERFACE, VOLUME = "Instance", "NetworkInterface", "Volume"
HOSTS = ("etcd-0", "events-etcd-0", "monitor")


class Beta(Project):
    def state(self):
        return json.loads(self.run("pulumi", "stack", "export", "-s", "beta"))

    def live(self, host):
        filters = [*OURS, {"Name": "tag:Name", "Values": [f"demo-beta-{host}"]}]
        interfaces = self.ec2.describe_network_interfaces(Filters=filters)["NetworkInterfaces"]
        volumes = self.ec2.describe_volumes(Filters=filters)["Volumes"]
        return {
            INSTANCE: sorted(self.hosts(host.removesuffix("-0"))),
            INTERFACE: [each["NetworkInterfaceId"] for each in interfaces],
            VOLUME: [each["VolumeId"] for each in volumes],
        }

    def resources(self, host):
        resources = self.state()["deployment"]["resources"]
        return [r for r in resources if r["urn"].endswith(f"::beta-{host}") and r["custom"]]

    def recorded(self, host):
        found = {INSTANCE: [], INTERFACE: [], VOLUME: []}
        for each in self.resources(host):
            found.get(each["type"].rpartition(":")[2], []).append(each["id"])
        return found

    def unrecord(self, host, *kinds):
        """Leaves the state as a kill would that came just before these were recorded."""
        gone = [r for r in self.resources(host) if r["type"].rpartition(":")[2] in kinds]
        state = self.state()
        latest = state["deployment"]
        latest["resources"] = [each for each in latest["resources"] if each not in gone]
        self.run("pulumi", "stack", "import", "-s", "beta", stdin=json.dumps(state))

    def kill_while_it_launches(self, prepare):
        """`prepare` gives the flags of an update that launches a host for etcd-0."""
        for _ in range(5):
            old, argv = self.hosts("etcd"), [*UP, *prepare()]
            with subprocess.Popen(argv, stdout=subprocess.DEVNULL, start_new_session=True) as up:
                try:
                    # With no pause, since the provider needs only a few more calls to finish.
                    new = eventually(lambda o=old: self.hosts("etcd") - o, seconds=900, interval=0)
                finally:
                    kill_session(up.pid)
            if new.isdisjoint(self.recorded("etcd-0")[INSTANCE]):
                return
            self.run("pulumi", "cancel", "-s", "beta", "--yes")
        pytest.fail("each kill came after Pulumi had recorded the host")

    def lose_the_host(self):
        self.ec2.terminate_instances(InstanceIds=list(self.hosts("etcd")))
        ids = self.live("etcd-0")[INTERFACE]
        eventually(lambda: "Attachment" not in interface(self, ids))
        return ["--refresh", "--target", "**::beta-etcd-0"]

    def unprotect_the_host(self):
        [urn] = (r["urn"] for r in self.resources("etcd-0") if r["type"].endswith(INSTANCE))
        self.run("pulumi", "state", "unprotect", urn, "-s", "beta", "--yes")
        return ["--replace", urn, "--target", urn]

    def renew(self):
        plan = plan_of("beta", self.fleet)
        instances = Instances(account=self.account, plan=plan, fleet_file=self.fleet)
        instances.renew("etcd-0", print)

    def assert_in_order(self):
        for host in HOSTS:
            assert self.recorded(host) == self.live(host)
            assert list(map(len, self.live(host).values())) == [1, 1, 1]
        assert all(each["protect"] for each in self.resources("etcd-0"))


def kill_session(pid):
    """As a lost machine would. Pulumi gives each of its plugins a process group of its own."""
    for each in (pid, *(int(entry.name) for entry in Path("/proc").glob("[0-9]*"))):
        with suppress(ProcessLookupError):
            if os.getsid(each) == pid:
                os.kill(each, signal.SIGKILL)


@pytest.fixture(scope="module", params=["packaged", "built"])
def beta(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    with (
        emulated_account() as account,
        mock.patch.dict(os.environ, account | new_project(directory)),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.chdir(directory)
        if request.param == "built":  # the current Pulumi imports in another way
            patch.setenv("PATH", str(builds.PULUMI.make(print)), prepend=os.pathsep)
        beta = Beta(directory)
        for stack in ("hub", "beta"):
            Engine(beta.fleet, stack).create()
            beta.up(stack)
        yield beta


def test_an_up_that_is_killed_goes_on_with_the_host_that_it_launched(beta):
    beta.kill_while_it_launches(beta.lose_the_host)
    left = beta.live("etcd-0")
    beta.run("pulumi", "cancel", "-s", "beta", "--yes")
    beta.run(*UP)
    assert beta.live("etcd-0") == left
    beta.assert_in_order()
    assert beta.up("beta") == set()


def test_unrecorded_volumes_interfaces_and_hosts_are_planned_and_adopted(beta):
    before = {host: beta.live(host) for host in HOSTS}
    for host in ("events-etcd-0", "monitor"):
        beta.unrecord(host, INSTANCE, INTERFACE, VOLUME)
    plan = json.loads(beta.run(KUBESPOKE, "plan", "beta", "--json"))
    assert {effect["code"] for effect in plan["effects"]} == {"adopted", "nodes-kept"}
    beta.run(*UP)
    assert {op for op, _ in beta.up("beta")} <= {"update"}
    assert {host: beta.live(host) for host in HOSTS} == before
    beta.assert_in_order()


def test_a_launch_template_that_was_created_beside_the_hosts_does_not_block_the_next_up(beta):
    before, pool = beta.hosts("api"), plan_of("beta", beta.fleet).names.pool_group("work")
    beta.unrecord("work", "LaunchTemplate", "Group")
    scaling = beta.account.session.client("autoscaling")
    scaling.delete_auto_scaling_group(AutoScalingGroupName=pool, ForceDelete=True)
    eventually(lambda: pool not in str(scaling.describe_auto_scaling_groups()))
    assert "unrecorded and unused" in beta.run(*UP)
    assert (beta.up("beta"), beta.hosts("api")) == (set(), before)


def test_a_plain_up_keeps_the_host_of_a_killed_replacement(beta):
    beta.kill_while_it_launches(beta.unprotect_the_host)
    left = beta.live("etcd-0")
    beta.run("pulumi", "cancel", "-s", "beta", "--yes")
    beta.run(*UP)
    assert beta.live("etcd-0") == left
    Engine(beta.fleet, "beta").up(print)  # Pulumi 3.125 still lists the old host until then
    assert beta.live("etcd-0") == left
    beta.assert_in_order()


def test_a_replacement_that_is_killed_is_simply_run_again(beta):
    beta.kill_while_it_launches(beta.unprotect_the_host)
    left = beta.live("etcd-0")
    beta.renew()
    assert beta.live("etcd-0")[INSTANCE] != left[INSTANCE]
    assert beta.live("etcd-0")[VOLUME] == left[VOLUME]
    beta.assert_in_order()


def test_an_adopted_monitor_ends_as_the_fleet_file_has_it(beta):
    before = beta.live("monitor")
    beta.unrecord("monitor", INSTANCE)
    beta.edit({"defaults.image": "ami-0fedcba9876543210"})
    Engine(beta.fleet, "beta").up(print)
    [host] = beta.live("monitor")[INSTANCE]
    [batch] = beta.ec2.describe_instances(InstanceIds=[host])["Reservations"]
    assert batch["Instances"][0]["ImageId"] == "ami-0fedcba9876543210"
    assert beta.live("monitor")[VOLUME] == before[VOLUME]
    beta.assert_in_order()


def test_a_failure_names_its_cause_and_a_strangers_host_is_left_alone(beta):
    left = beta.live("etcd-0")
    beta.lose_the_host()
    primary = [{"DeviceIndex": 0, "NetworkInterfaceId": left[INTERFACE][0]}]
    launch = {"ImageId": "ami-0fedcba9876543210", "MinCount": 1, "MaxCount": 1}
    [stranger] = beta.ec2.run_instances(**launch, NetworkInterfaces=primary)["Instances"]
    with pytest.raises(KubespokeError, match=r"InvalidNetworkInterface\.InUse") as failure:
        beta.renew()
    assert "settings" not in str(failure.value)
    assert interface(beta, left[INTERFACE])["Attachment"]["InstanceId"] == stranger["InstanceId"]

    beta.ec2.terminate_instances(InstanceIds=[stranger["InstanceId"]])
    eventually(lambda: "Attachment" not in interface(beta, left[INTERFACE]))
    beta.renew()
    assert beta.live("etcd-0")[VOLUME] == left[VOLUME]
    beta.assert_in_order()


def interface(beta, ids):
    return beta.ec2.describe_network_interfaces(NetworkInterfaceIds=ids)["NetworkInterfaces"][0]


def test_destroy_removes_orphans_that_block_it_and_lists_their_volume(beta):
    [volume] = beta.live("etcd-0")[VOLUME]
    beta.unrecord("etcd-0", INSTANCE, INTERFACE, VOLUME)
    report = json.loads(beta.run(KUBESPOKE, "destroy", "beta", "--json", "--confirm", "beta"))
    assert beta.ec2.describe_vpcs(Filters=OURS)["Vpcs"] == []
    assert beta.live("etcd-0") == {INSTANCE: [], INTERFACE: [], VOLUME: [volume]}
    assert volume in {each["name"] for each in report["left"]}
