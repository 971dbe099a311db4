"""What people expect of any Kubernetes, on the default settings and with the official provider."""

import json
import shutil

import pytest

from infra.plan.manifests import manifest
from infra.release.addons import EBS_CSI
from kubespoke.operations.init import write_program
from sandbox.registry.images import add_built_image
from sandbox.registry.store import Store
from sandbox.toolchain import builds
from spokes.addons.shipped import pod_of
from tests.drills.defaults import write_fleet
from tests.drills.pods import BUSYBOX, PORT, ready_nodes, start_servers, url
from tests.fleets import ROOT
from tests.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def sandbox(empty):
    pod = pod_of("Deployment", EBS_CSI.manifests("deploy/kubernetes/base/controller.yaml", None))
    [provisioner] = (each["image"] for each in pod["containers"] if "provisioner" in each["name"])
    for image, name in ((EBS_CSI.image, "ebs-csi-driver"), (provisioner, "csi-provisioner")):
        add_built_image(Store(), image, builds.addon(name).make(print) / name, f"/bin/{name}")
    write_program(empty.directory, "kubespoke")
    shutil.copytree(ROOT / "examples/own-chart", empty.directory, dirs_exist_ok=True)
    empty.cwd = empty.directory
    empty.run("up", "--build", "-f", write_fleet(empty, {"addons.load_balancer_controller": True}))
    return empty


def test_charts_and_habits_from_eks_work(sandbox):
    a_users_own_chart_runs(sandbox)
    kubectl_top_works(sandbox)
    a_host_port_works_where_an_administrator_allows_it(sandbox)
    coredns_answers_on_port_53_of_its_pods(sandbox)
    a_claim_gets_an_encrypted_volume(sandbox)
    a_service_gets_an_internal_load_balancer_and_no_public_one(sandbox)
    destroy_removes_the_load_balancer_and_names_the_volume(sandbox)


def apply(sandbox, *objects):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    sandbox.kubectl("alpha", "apply", "--validate=false", "-f", "-", stdin=listed)


def get(sandbox, *what):
    return json.loads(sandbox.kubectl("alpha", "get", *what, "-o=json"))


def fetch(sandbox, address):
    return sandbox.operator("curl", "-fsS", "--max-time", "5", url(address))


def a_users_own_chart_runs(sandbox):
    greeting = sandbox.kubectl("alpha", "-n=greeter", "logs", "deployment/greeter")
    assert greeting == "hello from alpha\n"
    sandbox.up("alpha.addons", "--expect-no-changes")


def kubectl_top_works(sandbox):
    def measured():
        printed = sandbox.kubectl("alpha", "top", "nodes", "--no-headers")
        assert "unknown" not in printed
        return {line.split()[0] for line in printed.splitlines()}

    assert eventually(measured, seconds=240, interval=3) == ready_nodes(sandbox, "alpha").keys()


def a_host_port_works_where_an_administrator_allows_it(sandbox):
    serve = f"mkdir /tmp/cgi-bin; cd /tmp; echo reached >page; exec httpd -f -p {PORT}"
    ports = [{"containerPort": PORT, "hostPort": 8099}]
    container = {"name": "web", "image": BUSYBOX, "command": ["sh", "-c", serve], "ports": ports}
    labels = {"pod-security.kubernetes.io/enforce": "privileged"}
    apply(sandbox, manifest("v1", "Namespace", "edge", labels=labels))
    pod = manifest("v1", "Pod", "web", "edge", spec={"containers": [container]})
    eventually(lambda: apply(sandbox, pod) or True)
    sandbox.kubectl("alpha", "-n=edge", "wait", "--for=condition=Ready", "pod/web")
    page = f"http://{get(sandbox, '-n=edge', 'pod', 'web')['status']['hostIP']}:8099/page"
    assert eventually(lambda: sandbox.operator("curl", "-fsS", "-m5", page)) == "reached\n"


def coredns_answers_on_port_53_of_its_pods(sandbox):
    for pod in get(sandbox, "-n=kube-system", "pods", "-l=k8s-app=kube-dns")["items"]:
        ask = (
            "nslookup",
            "-type=a",
            "kubernetes.default.svc.cluster.local",
            pod["status"]["podIP"],
        )
        assert "172.20.0.1" in sandbox.kubectl("alpha", "-n=edge", "exec", "web", "--", *ask)


def a_claim_gets_an_encrypted_volume(sandbox):
    """No node can register the driver here, so a copy of the class does not wait for a pod."""
    default = get(sandbox, "storageclass", "gp3")
    at_once = {key: default[key] for key in ("provisioner", "parameters")}
    zone = {"key": "topology.kubernetes.io/zone", "values": ["us-east-1a"]}
    at_once["allowedTopologies"] = [{"matchLabelExpressions": [zone]}]
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "3Gi"}}}
    apply(
        sandbox,
        manifest("storage.k8s.io/v1", "StorageClass", "now", **at_once),
        manifest("v1", "PersistentVolumeClaim", "plain", spec=claim),
        manifest("v1", "PersistentVolumeClaim", "data", spec=claim | {"storageClassName": "now"}),
    )
    assert get(sandbox, "pvc", "plain")["spec"]["storageClassName"] == "gp3"
    eventually(lambda: get(sandbox, "pvc", "data")["status"]["phase"] == "Bound", seconds=120)
    [volume] = sandbox.tagged("volumes", role="persistent-volume", cluster="alpha")
    assert (volume["Size"], volume["VolumeType"], volume["Encrypted"]) == (3, "gp3", True)
    for pod in get(sandbox, "-n=kube-system", "pods", "-l=app.kubernetes.io/name=ebs-csi-node")[
        "items"
    ]:
        [plugin] = (c for c in pod["status"]["containerStatuses"] if c["name"] == "ebs-plugin")
        assert "Retrieved metadata from IMDS" in sandbox.kubectl(
            "alpha", "-n=kube-system", "logs", pod["metadata"]["name"], "-c", plugin["name"]
        )


def a_service_gets_an_internal_load_balancer_and_no_public_one(sandbox):
    start_servers(sandbox, "alpha", {"one": min(ready_nodes(sandbox, "alpha"))})
    spec = {"type": "LoadBalancer", "selector": {"name": "one"}, "ports": [{"port": PORT}]}
    subnets = ",".join(each["SubnetId"] for each in sandbox.tagged("subnets", Name="*-public-*"))
    public = {
        "service.beta.kubernetes.io/aws-load-balancer-scheme": "internet-facing",
        "service.beta.kubernetes.io/aws-load-balancer-subnets": subnets,
    }
    services = (
        manifest("v1", "Service", "inside", spec=spec),
        manifest("v1", "Service", "outside", annotations=public, spec=spec),
    )
    eventually(lambda: apply(sandbox, *services) or True, seconds=120, interval=2)

    def name():
        return get(sandbox, "service", "inside")["status"]["loadBalancer"].get("ingress")

    [ingress] = eventually(name, seconds=180, interval=2)
    eventually(lambda: fetch(sandbox, ingress["hostname"]).startswith("one "), seconds=180)
    eventually(
        lambda: (
            "elasticloadbalancing:CreateLoadBalancer"
            in sandbox.kubectl("alpha", "describe", "service", "outside")
        )
    )
    balancers = sandbox.aws("elbv2", "describe_load_balancers")["LoadBalancers"]
    assert [each["Scheme"] for each in balancers] == ["internal", "internal"]
    assert sandbox.verify()["ok"]


def destroy_removes_the_load_balancer_and_names_the_volume(sandbox):
    printed = sandbox.operator("kubespoke", "destroy", "alpha", "--confirm=alpha", "--json")
    left = [
        each for each in json.loads(printed)["left"] if each["kind"] not in ("bucket", "secret")
    ]
    assert [each["why"] for each in left] == ["holds the data of the claim default/data"]
    assert sandbox.aws("elbv2", "describe_load_balancers")["LoadBalancers"] == []
    assert sandbox.aws("elbv2", "describe_target_groups")["TargetGroups"] == []
