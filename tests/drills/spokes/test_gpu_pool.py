"""A Capacity Block of stand-in GPUs, from before its start until the pool is in the next one."""

import json

import pytest

from infra.release.binaries import binaries_of
from sandbox.toolchain import mirror
from tests.arm64 import emulator
from tests.drills.alerts import firing
from tests.drills.jobs import job, jobs, pods_of, state
from tests.drills.pods import BUSYBOX, ready_nodes
from tests.fleets import LAB, ROOT, edited, plan_of
from tests.waiting import eventually

pytestmark = pytest.mark.slow

BLOCK, NEXT, IMAGE = "cr-0123456789abcdef0", "cr-0fedcba9876543210", "example.com/mpi:1"
GPU, EFA = "nvidia.com/gpu", "vpc.amazonaws.com/efa"
ALPHA = "clusters.alpha"
FLEET = {
    f"{ALPHA}.kubernetes": "1.37.3",
    f"{ALPHA}.binaries": "upstream",
    f"{ALPHA}.pools.work.min": 1,
    f"{ALPHA}.pools.gpu.capacity_block": BLOCK,
    # Repair would take the reboot below for a fault, and evict the pod whose files are to stay.
    f"{ALPHA}.pools.gpu.repair": {"automatic": False},
    "tags": {"CostCenter": "1"},
    "iam": {"path": "/ml/"},
}
# Each rank takes ten seconds over its checkpoint, and mpirun alone would allow it one.
TRAIN = """
trap 'sleep 10; echo "rank $OMPI_COMM_WORLD_RANK has saved"; exec sleep 3600' TERM
echo "it has $(ls /dev/nvidia? | wc -l) GPUs, $(ls /dev/infiniband | wc -l) EFA"
while :; do sleep 1; done
"""


@pytest.fixture
def sandbox(empty):
    edited(empty.directory, FLEET, ROOT / "examples/training.yaml")
    empty.run("up", "--build", "--no-deploy", "-f", empty.fleet)
    blocked = {"PublicAccessBlockConfiguration": {"BlockPublicPolicy": True}}
    empty.aws("s3control", "put_public_access_block", AccountId="123456789012", **blocked)
    empty.run("block", BLOCK, "--start=3600")
    empty.run("image", IMAGE, "--package=openmpi-bin", "--package=openssh-server")
    empty.run("up", "-f", empty.fleet)
    return empty


def test_a_pool_lives_through_its_block(sandbox):
    launches_nothing_before_the_start(sandbox)
    a_pod_role_works_through_cloudfront(sandbox)
    sandbox.run("block", BLOCK, "--lasts=36000")
    node, _ = eventually(lambda: offering_devices(sandbox), seconds=300, interval=2)
    a_pod_has_just_its_own_gpus_and_keeps_its_scratch(sandbox, node)
    the_job_is_signalled_before_aws_takes_its_nodes(sandbox)
    the_job_goes_on_in_the_next_block(sandbox)
    the_arm64_kubelet_serves_a_node(sandbox)


def block_of(sandbox):
    report = json.loads(sandbox.operator("kubespoke", "status", "alpha", "--json", succeeds=None))
    return report["clusters"]["alpha"]["pools"]["gpu"]


def launches_nothing_before_the_start(sandbox):
    pool = block_of(sandbox)
    assert (pool["desired"], pool["capacity_block"]["state"]) == (0, "scheduled")
    assert "starts at" in sandbox.operator(
        "kubespoke", "scale", "alpha", "gpu", "1", succeeds=False
    )


def a_pod_role_works_through_cloudfront(sandbox):
    told = ("get", "configmap", "aws-role-trainer", "-o=jsonpath={.data.AWS_ROLE_ARN}")
    token = sandbox.kubectl("alpha", "create", "token", "trainer", "--audience=sts.amazonaws.com")
    given = {"RoleArn": sandbox.kubectl("alpha", *told), "WebIdentityToken": token.strip()}
    answer = sandbox.aws("sts", "assume_role_with_web_identity", RoleSessionName="pod", **given)
    assert answer["Credentials"]["SessionToken"]
    assert "cloudfront.net" in sandbox.operator(
        "pulumi", "stack", "output", "oidc_issuer", "-s=alpha"
    )


def offering_devices(sandbox):
    nodes = {
        n: v for n, v in ready_nodes(sandbox, "alpha").items() if GPU in v["status"]["allocatable"]
    }
    assert len(nodes) == 2
    for node in nodes.values():
        assert [node["status"]["allocatable"].get(each) for each in (GPU, EFA)] == ["8", "32"]
        assert node["metadata"]["labels"]["topology.k8s.aws/network-node-layer-3"]
    return list(nodes)


def a_pod_has_just_its_own_gpus_and_keeps_its_scratch(sandbox, node):
    def inside(pod, script):
        return sandbox.kubectl("alpha", "exec", pod, "--", "sh", "-c", script).strip()

    for name, gpus in (("none", 0), ("two", 2)):
        container = {
            "name": name,
            "image": BUSYBOX,
            "command": ["sleep", "3600"],
            "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}],
            "resources": {"limits": {GPU: gpus} if gpus else {}},
            "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
        }
        spec = {"nodeName": node, "containers": [container], "terminationGracePeriodSeconds": 1}
        spec["volumes"] = [{"name": "scratch", "emptyDir": {}}]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        sandbox.kubectl("alpha", "create", "-f", "-", stdin=json.dumps(pod))
    eventually(lambda: inside("none", "echo kept >/scratch/file; echo written"), seconds=120)
    sandbox.on(node, "systemctl", "daemon-reload")
    count = "for gpu in /dev/nvidia?; do cat $gpu 2>/dev/null && echo; done | wc -l"
    eventually(lambda: [inside(pod, count) for pod in ("none", "two")] == ["0", "2"])
    sandbox.kubectl("alpha", "delete", "pod", "two")

    def on_the_local_disk():
        [disk] = sandbox.on(node, "sh", "-c", "realpath /dev/disk/by-id/*Instance_Storage*").split()
        return inside("none", "cat /scratch/file; stat -c %d /scratch").split() == [
            "kept",
            sandbox.on(node, "stat", "-c", "%r", disk).strip(),
        ]

    assert on_the_local_disk()
    sandbox.on(node, "touch", "/run/before")
    sandbox.run("fault", "reboot", node)
    eventually(lambda: "before" not in sandbox.on(node, "ls", "/run").split(), seconds=120)
    eventually(on_the_local_disk, seconds=240, interval=2)
    sandbox.kubectl("alpha", "delete", "pod", "none")
    eventually(lambda: offering_devices(sandbox), seconds=180, interval=2)


def the_job_is_signalled_before_aws_takes_its_nodes(sandbox):
    def said():
        return sandbox.kubectl("alpha", "logs", "llm-0")

    # A node here has this machine's processors and memory, and no huge pages.
    small = ("--resource=cpu=1", "--resource=memory=1Gi", "--resource=hugepages-2Mi=0")
    launcher = ("mpirun", "--bind-to", "none", "--map-by", "ppr:1:node")
    options = (f"--image={IMAGE}", "--nodes=2", "--gpus=8", *small)
    job(sandbox, "submit", "llm", *options, "--", *launcher, "sh", "-c", TRAIN)
    eventually(lambda: said().count("has 8 GPUs, 32 EFA") == 2, seconds=240, interval=2)
    eventually(lambda: ("CapacityBlockEnding", None) in firing(sandbox, "alpha"), seconds=120)

    # With fast timers the notice is 30 s, and AWS takes the nodes 30 minutes before the end.
    sandbox.run("block", BLOCK, f"--lasts={1800 + 45}")
    eventually(lambda: said().count("has saved") == 2, seconds=60, interval=1)
    eventually(lambda: not sandbox.tagged("instances", pool="gpu"), seconds=120, interval=2)
    eventually(lambda: block_of(sandbox)["desired"] == 0, seconds=120, interval=2)
    assert (state(sandbox, "llm"), jobs(sandbox)["llm"]["failures"]) == ("Waiting", 0)
    assert "Capacity Block ends" in jobs(sandbox)["llm"]["reason"]


def the_job_goes_on_in_the_next_block(sandbox):
    api = sandbox.hosts(role="api")
    edited(sandbox.directory, {f"{ALPHA}.pools.gpu.capacity_block": NEXT}, sandbox.fleet)
    sandbox.run("up", "-f", sandbox.fleet)
    eventually(lambda: state(sandbox, "llm") == "Running", seconds=420, interval=3)
    assert (len(pods_of(sandbox, "llm")), sandbox.hosts(role="api")) == (2, api)
    job(sandbox, "delete", "llm", "--yes")


def the_arm64_kubelet_serves_a_node(sandbox):
    kubelet, _ = binaries = binaries_of(plan_of("train", LAB), "arm64").kubelet
    mirror.publish(binaries, print)
    [node] = (each["InstanceId"] for each in sandbox.tagged("instances", pool="work"))
    for name, file in (("qemu", emulator()), ("arm64", kubelet.fetch(mirror.mirror_url()))):
        with file.open("rb") as content:
            copy = ("install", "/dev/stdin", f"/usr/local/bin/{name}")
            assert sandbox.start("exec", "--on", node, "--", *copy, stdin=content).wait() == 0
    script = '#!/bin/sh\nexec /usr/local/bin/qemu /usr/local/bin/arm64 "$@"\n'
    sandbox.on(node, "install", "/dev/stdin", "/usr/local/bin/kubelet", stdin=script)
    sandbox.on(node, "systemctl", "restart", "kubelet")

    def architecture():
        return ready_nodes(sandbox, "alpha")[node]["status"]["nodeInfo"]["architecture"]

    eventually(lambda: architecture() == "arm64", seconds=300, interval=3)
