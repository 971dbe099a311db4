"""What is particular to Kubernetes' own gangs: both ways to write one, and the way there."""

import pytest
from kubernetes.client import ApiException

from agent.api.gangs.decision import LARGE_GANG
from benchmarks.gang_plane import WHOLE_NODE
from control_plane.daemons import Gangs, Jobs
from infra.plan import ports
from infra.protocol.gangs import GANG_LABEL, JOB_LABEL
from infra.protocol.occupancy import OCCUPANCY
from kubespoke.operations.clients.kubernetes import NATIVE_GROUPS, path
from kubespoke.operations.jobs.lifecycle import find_job, submit
from kubespoke.operations.jobs.why import why
from spokes.jobs.plan import JobSpec, plan_job
from tests.built import NEWEST
from tests.component.gangs import gang_plane
from tests.component.loopback import request
from tests.waiting import eventually


@pytest.fixture(scope="module")
def running(account, tmp_path_factory):
    with gang_plane(account, tmp_path_factory.mktemp("native")) as plane, plane.scheduler():
        plane.nodes(4)
        plane.api.start(Jobs.name)  # it tells `why` who holds the nodes
        occupancy = OCCUPANCY.path
        eventually(lambda: plane.cluster.api(plane.api, occupancy)[0] == 200)
        yield plane


@pytest.fixture
def plane(running):
    yield running
    running.clear()
    assert "Traceback" not in running.api.journal(Gangs.name)


def native_group(plane, name, policy):
    plane.create(NATIVE_GROUPS, {"metadata": {"name": name}, "spec": {"schedulingPolicy": policy}})


def metrics(plane):
    return request(f"http://{plane.api.host.address}:{ports.GANG_METRICS}/metrics")[1]


def test_a_gang_written_for_kubernetes_starts_whole_and_why_answers_for_it(plane):
    def cause():
        return why(plane.objects, plane.plan.info, "default", "own").cause

    labels = {"app": "own"}
    pod = WHOLE_NODE | {"schedulingGroup": {"podGroupName": "own"}}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": 5, "podManagementPolicy": "Parallel", "selector": {"matchLabels": labels}}
    plane.create(
        "statefulsets", {"metadata": {"name": "own"}, "spec": spec | {"template": template}}
    )
    assert cause() == "missing-group"
    native_group(plane, "own", {"gang": {"minCount": 5}})
    eventually(lambda: cause() == "pool-too-small")
    eventually(lambda: all(pod["status"].get("conditions") for pod in plane.pods()))
    assert plane.bound() == {}
    assert 'kubespoke_gang_pending_pods{gang="own",namespace="default"} 5.0' in metrics(plane)
    plane.nodes(5)
    eventually(lambda: cause() == "running")
    plane.nodes(4)


def test_a_pod_of_a_native_group_may_not_preempt_whatever_the_groups_name(plane):
    group = {"podGroupName": f"{'a' * 62}-{'b' * 30}"}
    plane.pod("long", None, schedulingGroup=group)
    assert plane.get("pods", "long")["metadata"]["labels"] == {GANG_LABEL: "a" * 62}
    with pytest.raises(ApiException, match="may not preempt"):
        plane.pod("p", None, schedulingGroup=group, priorityClassName="system-cluster-critical")


def test_a_group_that_is_no_gang_is_not_reported_as_one(plane):
    native_group(plane, "loose", {"basic": {}})
    plane.pod("loose", None, schedulingGroup={"podGroupName": "loose"})
    plane.pod("lone", "gang")
    eventually(lambda: 'gang="gang"' in (seen := metrics(plane)) and "loose" not in seen)


def test_the_native_group_follows_the_size_and_priority_and_goes_with_the_gang(plane):
    def native():
        spec = (plane.get(NATIVE_GROUPS, "mine") or {}).get("spec")
        return spec and (spec["schedulingPolicy"]["gang"]["minCount"], spec["priorityClassName"])

    plane.gang("mine", 5, priorityClassName="low")
    eventually(lambda: native() == (5, "low"))
    plane.delete("podgroups", "mine")
    plane.group("mine", 4)
    eventually(lambda: plane.bound() == {"mine": 4})

    plane.delete("statefulsets", "mine")
    plane.stateful_set("mine", 4, priorityClassName="high")
    eventually(lambda: native() == (4, "high") and plane.bound() == {"mine": 4})
    plane.delete("statefulsets", "mine")
    eventually(lambda: native() is None)


def test_a_large_gangs_group_waits_for_its_pods_and_then_has_its_size(plane):
    def min_count():
        group = plane.get(NATIVE_GROUPS, "large")
        return group and group["spec"]["schedulingPolicy"]["gang"]["minCount"]

    small = {"containers": [{"name": "c", "image": "i"}], "nodeSelector": {"no": "node"}}
    plane.group("large", LARGE_GANG)
    for rank in range(LARGE_GANG - 1):
        plane.pod(f"large-{rank}", "large", **small)
    eventually(lambda: f'gang="large",namespace="default"}} {LARGE_GANG - 1}.0' in metrics(plane))
    assert min_count() is None
    plane.pod("large-last", "large", **small)
    eventually(lambda: min_count() == LARGE_GANG)
    eventually(lambda: plane.get("pods", "large-last")["status"].get("conditions"))


def test_only_a_jobs_pods_get_the_quick_profile_and_lose_their_managed_fields(plane):
    def created(labels):
        pod = {"metadata": {"name": "trial", "labels": labels}, "spec": WHOLE_NODE}
        pod = plane.objects.call("POST", path("pods", "default"), pod, dryRun="All")
        return pod["spec"]["schedulerName"], "managedFields" in pod["metadata"]

    assert created({JOB_LABEL: "llm"}) == ("kubespoke-jobs", False)
    assert created({}) == ("default-scheduler", True)


@pytest.mark.parametrize(
    "fields",
    [
        {"spec": {"minMember": 3, "scheduleTimeoutSeconds": 0}},
        {"spec": {"minResources": {"cpu": ".5", "memory": "1e9", "pods": 3}}, "status": {}},
        {},
    ],
)
def test_what_coschedulings_own_schema_accepts_is_accepted(plane, fields):
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", **fields}
    group["metadata"] = {"name": "trio"}
    where = path("podgroups", "default")
    assert plane.objects.call("POST", where, group, fieldValidation="Strict")["spec"]["minMember"]


@pytest.mark.slow
def test_an_upgrade_from_coscheduling_keeps_running_and_waiting_gangs(account, tmp_path):
    def job(name, nodes):
        spec = JobSpec(name=name, image="i", command=["train"], nodes=nodes, gpus=8)
        submit(plane.objects, plan_job(plane.plan.info, spec), "alpha")

    def status(name):
        return find_job(plane.objects, "default", name).status

    def uids(gang):
        return {pod["metadata"]["uid"] for pod in plane.pods(labelSelector=f"{GANG_LABEL}={gang}")}

    def all_waiting_are_refused():
        waiting = plane.pods(fieldSelector="spec.nodeName=,status.phase=Pending")
        return len(waiting) == 10 and all(pod["status"].get("conditions") for pod in waiting)

    with gang_plane(account, tmp_path, kubernetes="1.36.8") as plane:
        old = plane.api
        old.start(Jobs.name)
        old.start("kube-scheduler")
        plane.nodes(7)
        job("running", 2)
        plane.gang("steady", 2)
        eventually(lambda: status("running").state == "Running" and len(plane.bound()) == 2)
        job("waiting", 5)
        plane.gang("mine", 5)
        eventually(all_waiting_are_refused)
        plane.pod("bare", "nobody")
        before, leader = (uids("running"), uids("steady"), status("running")), plane.leader()

        plane.cluster.update(etcd_members=1, kubernetes=NEWEST)
        new = plane.cluster.machine("api")
        new.boot_api("kube-controller-manager", "kube-scheduler", Gangs.name, Jobs.name)
        eventually(lambda: '"waiting"' in new.journal("kube-scheduler"))
        job("meanwhile", 1)
        eventually(lambda: status("meanwhile").state == "Running")
        assert plane.leader() == leader

        old.stop()
        plane.use(new)
        plane.nodes(7)
        eventually(lambda: plane.leader() != leader, seconds=120)
        eventually(lambda: all_waiting_are_refused() and len(uids("waiting") | uids("mine")) == 10)
        assert plane.bound() == {"running": 2, "steady": 2, "meanwhile": 1}
        assert (uids("running"), uids("steady"), status("running")) == before
        assert "Create it again" in plane.get("pods", "bare")["status"]["message"]

        # One of a gang's pods is replaced beside its older members, and a job restarts whole.
        plane.delete("pods", "steady-0")
        eventually(lambda: uids("steady") != before[1] and plane.bound().get("steady") == 2)
        plane.delete("pods", "running-1")
        eventually(lambda: (status("running").failures, status("running").state) == (1, "Running"))

        plane.nodes(15)
        eventually(lambda: status("waiting").state == "Running" and plane.bound().get("mine") == 5)
        assert status("waiting").failures == 0
