"""The autoscaler, with a real API server and the emulator's Auto Scaling. Tests play kubelet."""

import secrets
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from benchmarks.gang_plane import WHOLE_NODE
from infra.plan import ports
from infra.plan.names import POOL_LABEL, POOL_TAG
from infra.protocol.cluster_info import CLUSTER_INFO, Autoscale
from infra.protocol.config_maps import NAMESPACE
from kubespoke.operations.clients.kubernetes import path
from sandbox.nodes import objects
from sandbox.stand_ins import StandIns
from tests.component.gangs import gang_plane
from tests.component.groups import Group
from tests.component.loopback import request
from tests.drills.loopback.test_jobs import job, submit, why
from tests.waiting import eventually

DAEMON = "kubespoke-autoscaler"


@pytest.fixture(scope="module")
def running(account, tmp_path_factory):
    keys = {"clusters.alpha.pools.gpu.autoscale": {}}
    directory = tmp_path_factory.mktemp("autoscaler")
    with gang_plane(account, directory, keys=keys) as plane, plane.scheduler():
        plane.api.start("kubespoke-jobs")
        plane.api.start_daemon(DAEMON, "--interval=1")
        yield plane


class Pool(Group):
    """The fleet file's pool `gpu`, on a group of its own."""

    def __init__(self, plane, size, idle=2, launch=600, data=None, **changes):
        self.plane, info = plane, plane.plan.info
        timers = Autoscale(idle_seconds=idle, launch_seconds=launch)
        info = replace(info, pools=(replace(info.pool("gpu"), autoscale=timers, **changes),))
        where = path("configmaps", NAMESPACE, CLUSTER_INFO)
        plane.objects.call("PATCH", where, {"data": info.as_data()})
        super().__init__(plane.cluster, f"g{secrets.token_hex(3)}", "node", size, data=data)
        self._tags = plane.cluster.plan.names.own_tags | {POOL_TAG: "gpu"}

    def hand_over(self):
        own = {"ResourceId": self.name, "ResourceType": "auto-scaling-group"}
        tags = [
            own | {"Key": k, "Value": v, "PropagateAtLaunch": False} for k, v in self._tags.items()
        ]
        self.scaling.create_or_update_tags(Tags=tags)

    def nodes(self):
        listed = self.plane.objects.each(path("nodes"), labelSelector=f"{POOL_LABEL}=gpu")
        return {node["metadata"]["name"] for node in listed}

    def join(self):
        """Gives the instances. Their Nodes stay ready for as long as a test takes."""
        for name in set(ids := self.ids()) - self.nodes():
            node = self.plane.objects.call("POST", path("nodes"), objects.node(name, "gpu"))
            lease = objects.lease(name, node["metadata"]["uid"], None, 10)
            self.plane.objects.call("POST", LEASES, lease)
        return ids


LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


@pytest.fixture
def new_pool(running, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(running.researcher))
    monkeypatch.setenv("KUBESPOKE_FLEET", str(running.fleet))
    pools = []

    def make(size, **options):
        pools.append(Pool(running, size, **options))
        return pools[-1]

    yield make
    for pool in pools:
        pool.scaling.delete_auto_scaling_group(AutoScalingGroupName=pool.name, ForceDelete=True)
    running.clear()
    running.objects.raw("DELETE", path("nodes"))
    assert "Traceback" not in running.api.journal(DAEMON)


def metrics(plane):
    return request(f"http://{plane.api.host.address}:{ports.AUTOSCALER_METRICS}/metrics")[1]


def test_a_pool_grows_from_zero_by_whole_gangs_and_only_its_idle_nodes_go(new_pool):
    (pool := new_pool(0)).hand_over()
    plane = pool.plane
    submit("too-much", 9)  # the group's own maximum is 8
    submit("train", 3)
    plane.pod("gated", None, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    eventually(lambda: pool.desired == 3)
    why("train", "growing")
    pool.at_rest()
    pool.join()
    eventually(lambda: len(plane.pods(fieldSelector="spec.nodeName!=")) == 3)
    busy = pool.ids()[0]
    plane.pod("notebook", None, nodeName=busy, containers=[{"name": "c", "image": "i"}])
    job("delete", "train", "--yes")
    plane.objects.raw(
        "DELETE",
        path("pods", "default"),
        {"gracePeriodSeconds": 0},
        labelSelector="kubespoke.io/job=train",
    )
    eventually(lambda: (pool.ids(), pool.desired) == ([busy], 1))


def test_an_outdated_node_is_replaced_once_it_is_idle_and_a_prepaid_one_stays(new_pool):
    pool = new_pool(2, prepaid=True)
    pool.at_rest()
    idle, busy = pool.join()
    pool.plane.pod("work", None, nodeName=busy, **WHOLE_NODE)
    pool.new_template()
    pool.hand_over()
    eventually(lambda: idle not in pool.ids() and len(pool.ids()) == 2)
    successors = pool.join()
    time.sleep(8)  # four times as long as a node may be idle
    assert (busy in successors, pool.ids()) == (True, successors)


def test_a_pool_whose_nodes_have_vanished_from_the_api_is_left_alone(new_pool):
    pool = new_pool(4, idle=600)
    before = pool.at_rest()
    pool.join()
    pool.hand_over()
    eventually(lambda: 'autoscaler_target_nodes{pool="gpu"} 0' in metrics(pool.plane))
    time.sleep(3)
    pool.plane.objects.raw("DELETE", path("nodes"))
    eventually(lambda: 'kubespoke_autoscaler_halted{pool="gpu"} 1' in metrics(pool.plane))
    time.sleep(5)
    assert (pool.ids(), pool.desired) == (before, 4)


def test_a_launch_that_is_filled_in_part_is_given_back_and_the_job_is_told_why(new_pool):
    held = {
        "CapacityReservationId": (reservation := "cr-0123456789abcdef0"),
        "InstanceType": "m7i.large",
        "AvailabilityZone": "us-east-1a",
        "StartDate": 0,
        "TotalInstanceCount": 2,
    }
    _, *arguments = StandIns(region="us-east-1", reservations=[held]).command()
    subprocess.run([sys.executable, *arguments], check=True)
    target = {"CapacityReservationTarget": {"CapacityReservationId": reservation}}
    pool = new_pool(0, idle=600, launch=20, data={"CapacityReservationSpecification": target})
    pool.hand_over()
    submit("train", 3)
    eventually(lambda: len(pool.join()) == 2)
    said = why("train", "no-capacity")[0]
    assert "pool gpu got 2 of 3 nodes (" in said
    assert "capacity" in said.partition("(")[2].lower()
    eventually(lambda: pool.desired == 0)
    eventually(lambda: pool.desired == 3)  # it tries again
