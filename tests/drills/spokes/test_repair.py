"""Real torchrun on real kubelets, while their stand-in GPUs and their hosts fail."""

import json
import re
import time

import pytest

from tests.drills.alerts import firing
from tests.drills.defaults import use_built_mirror
from tests.drills.jobs import job, jobs, pods_of, state
from tests.fleets import ROOT, edited
from tests.waiting import eventually

pytestmark = pytest.mark.slow

IMAGE = "example.com/torch:1"
PLACE = {"zone": "us-east-1a", "min": 1, "max": 2}
POOLS = {
    "system": PLACE | {"instance_type": "m7i.xlarge", "cidr": "10.64.16.0/22", "prefixes": 2},
    "gpu": PLACE
    | {"instance_type": "p5.48xlarge", "cidr": "10.64.32.0/22", "min": 3, "max": 4, "spares": 1}
    | {"image": "ami-0fedcba9876543210", "repair": {"test": "test ! -e /etc/broken"}},
}
FLEET = {
    "clusters.alpha.kubernetes": "1.37.3",
    "clusters.alpha.binaries": "upstream",
    "clusters.alpha.max_nodes": 50,
    "clusters.alpha.pools": POOLS,
}
# A node here has this machine's processors and memory, and no huge pages.
SMALL = ("--resource=cpu=1", "--resource=memory=1Gi", "--resource=hugepages-2Mi=0")
# Debian builds PyTorch 2.6 without libuv, and these two places do not heed USE_LIBUV.
WITHOUT_LIBUV = """
cd /usr/lib/python3/dist-packages/torch/distributed
sed -i 's/multi_tenant=True,$/& use_libuv=False/' elastic/rendezvous/static_tcp_rendezvous.py
sed -i 's/is_master=False,$/& use_libuv=False,/' rendezvous.py
cd / && exec "$@"
"""
RESULT = re.compile(r"(?m)^result: .*")


@pytest.fixture
def sandbox(empty):
    edited(empty.directory, FLEET, ROOT / "examples/training.yaml")
    use_built_mirror(empty, empty.fleet)
    packages = ("--package=python3-torch", "--package=python3-boto3")
    program = f"--copy={ROOT}/examples/training/train_torch.py:/train.py"
    empty.run("image", IMAGE, "--debian=13", *packages, program)
    empty.run("up", "-f", empty.fleet)
    empty.aws("s3", "create_bucket", Bucket="example-checkpoints")
    return empty


def test_a_job_outlives_its_nodes_and_the_pool_mends_itself(sandbox):
    at_rest(sandbox)
    a_job_resumes_on_the_spare_after_each_fault(sandbox)
    a_reboot_cures_xid_48_and_xid_31_changes_nothing(sandbox)
    a_hung_job_is_restarted(sandbox)
    an_outage_of_the_api_ends_no_node(sandbox)
    a_fault_of_most_nodes_halts_repair(sandbox)
    a_node_that_fails_its_test_gets_no_job(sandbox)


def node(sandbox, verb, *arguments, **options):
    return sandbox.operator("kubespoke", "node", verb, "alpha", *arguments, **options)


def nodes(sandbox):
    listed = json.loads(node(sandbox, "list", "--pool=gpu", "--json"))
    return {each["id"]: each["state"] for each in listed if each["state"] != "gone"}


def history(sandbox, name):
    return [each["state"] for each in json.loads(node(sandbox, "history", name, "--json"))]


def at_rest(sandbox):
    """Gives the spare."""

    def spare():
        states = nodes(sandbox)
        assert sorted(states.values()) == ["ready", "ready", "spare"], states
        return next(name for name in states if states[name] == "spare")

    return eventually(spare, seconds=420, interval=3)


def submit(sandbox, name, *arguments, nodes=2):
    options = (f"--image={IMAGE}", f"--nodes={nodes}", "--gpus=1", "--launcher=torchrun", *SMALL)
    job(sandbox, "submit", name, *options, *arguments)


def train(sandbox, name, pause):
    endpoint = sandbox.operator("printenv", "AWS_ENDPOINT_URL").strip()
    submit(
        sandbox,
        name,
        *("--service-account=trainer", f"--checkpoint=s3://example-checkpoints/runs/{name}"),
        *(f"--env=AWS_ENDPOINT_URL={endpoint}", "--env=AWS_EC2_METADATA_DISABLED=true"),
        *("--retries=0", "--env=USE_LIBUV=0", "--", "sh", "-c", WITHOUT_LIBUV, "-"),
        *("torchrun", "/train.py", "--steps=400", f"--pause={pause}"),
    )


def output(sandbox, command):
    """torchrun answers SIGTERM with a traceback, which the driver would take for one of ours."""
    return sandbox.operator("sh", "-c", f"{command} 2>&1 | sed /Traceback/d")


def a_job_resumes_on_the_spare_after_each_fault(sandbox):
    def saves_in(attempt):
        def since_its_start():
            log = output(sandbox, "kubectl --context alpha logs hit-0")
            return "saved step" in log.partition(f"[kubespoke: attempt {attempt}]")[2]

        eventually(since_its_start, seconds=300, interval=1)

    def members():
        """Each one's node and container."""
        return [
            (pod["spec"]["nodeName"], pod["status"]["containerStatuses"][0]["containerID"])
            for pod in pods_of(sandbox, "hit")
        ]

    train(sandbox, "calm", 0)
    eventually(lambda: state(sandbox, "calm") == "Succeeded", seconds=420, interval=3)
    [undisturbed] = RESULT.findall(job(sandbox, "logs", "calm"))

    faults = (
        (1, "Xid79", lambda host: sandbox.run("fault", "xid", host, "--code=79")),
        (0, "KubeletHung", lambda host: sandbox.on(host, "systemctl", "stop", "kubelet")),
        (1, "InstanceEnded", lambda host: sandbox.run("fault", "kill", host)),
    )
    train(sandbox, "hit", 1)
    saves_in(1)
    peer = ("exec", "hit", "--rank=1", "--", "getent", "hosts", "hit-0")
    assert job(sandbox, *peer).split()[0] == pods_of(sandbox, "hit")[0]["status"]["podIP"]
    for attempt, (rank, reason, fault) in enumerate(faults, 2):
        spare, before = at_rest(sandbox), members()
        journal = ("journalctl", "-u", "kubespoke-health")
        eventually(
            lambda s=spare, j=journal: f"pulled {IMAGE}" in sandbox.on(s, *j),
            seconds=300,
            interval=3,
        )
        began = time.time()
        fault(before[rank][0])
        saves_in(attempt)
        print(f"after {reason} it saved again in {time.time() - began:.0f} s")
        after = members()
        assert (after[rank][0], after[1 - rank]) == (spare, before[1 - rank])
        assert f"lost its node {before[rank][0]} ({reason}" in job(sandbox, "why", "hit")

    eventually(lambda: state(sandbox, "hit") == "Succeeded", seconds=420, interval=3)
    log = output(sandbox, "kubespoke job logs alpha hit")
    assert RESULT.findall(log) == [undisturbed]
    both = log + output(sandbox, "kubespoke job logs alpha hit --rank=1")
    starts = re.findall(r"starts at step (\d+)", both)
    assert len(set(starts)) == 4, starts
    assert (jobs(sandbox)["hit"]["restarts"], jobs(sandbox)["hit"]["failures"]) == (3, 0)
    at_rest(sandbox)


def a_reboot_cures_xid_48_and_xid_31_changes_nothing(sandbox):
    harmless, broken = [name for name in nodes(sandbox) if not history(sandbox, name)][:2]
    sandbox.run("fault", "xid", harmless, "--code=31")
    sandbox.run("fault", "xid", broken, "--code=48")
    steps = ["draining", "rebooting", "testing"]
    eventually(lambda: history(sandbox, broken)[:-1] == steps, seconds=300, interval=3)
    assert nodes(sandbox)[broken] in ("ready", "spare")
    assert "harmless-xid" in sandbox.on(harmless, "journalctl", "-u", "kubespoke-health")
    assert history(sandbox, harmless) == []


def a_hung_job_is_restarted(sandbox):
    script = "echo attempt $KUBESPOKE_ATTEMPT; [ $KUBESPOKE_ATTEMPT = 2 ] || sleep 3600"
    submit(sandbox, "hung", "--hang-timeout=10s", "--", "sh", "-c", script)
    assert job(sandbox, "logs", "hung", "--rank=1", "--follow") == "attempt 1\nattempt 2\n"
    assert (state(sandbox, "hung"), jobs(sandbox)["hung"]["failures"]) == ("Succeeded", 1)


def an_outage_of_the_api_ends_no_node(sandbox):
    before, [etcd] = node(sandbox, "history"), sandbox.hosts(role="etcd")
    sandbox.run("fault", "freeze", etcd["id"])
    time.sleep(3 * 20 + 50)  # three thresholds, beyond the time after which a node is not ready
    sandbox.run("fault", "thaw", etcd["id"])
    sandbox.wait_until_serving("alpha")
    time.sleep(3 * 20)
    at_rest(sandbox)
    assert node(sandbox, "history") == before


def a_fault_of_most_nodes_halts_repair(sandbox):
    first, second, _ = nodes(sandbox)
    for name in (first, second):
        sandbox.run("fault", "xid", name, "--code=119")
    eventually(lambda: ("RepairHalted", None) in firing(sandbox, "alpha"), seconds=120, interval=3)
    assert "Xid119" in sandbox.operator("kubespoke", "status", "alpha", succeeds=False)
    assert history(sandbox, second)[-1] == "faulty"
    assert "rebooting" in node(sandbox, "reboot", second)
    at_rest(sandbox)


def a_node_that_fails_its_test_gets_no_job(sandbox):
    broken = next(name for name, state in nodes(sandbox).items() if state == "ready")
    sandbox.on(broken, "touch", "/etc/broken")
    assert "the pool's test ended with code 1" in node(sandbox, "test", broken, succeeds=False)
    submit(sandbox, "picky", "--", "sleep", "3600")
    eventually(lambda: state(sandbox, "picky") == "Running", seconds=600, interval=3)
    assert broken not in [pod["spec"]["nodeName"] for pod in pods_of(sandbox, "picky")]
