"""The add-ons on real nodes."""

import base64
import json
import secrets
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import pytest

from infra.keys.certificates import create_ca, issue
from infra.plan.manifests import binding, manifest, service_account
from tests.drills.pods import BUSYBOX, ready_nodes
from tests.waiting import eventually

PYTHON = "example.com/python:3"


@pytest.fixture(scope="module")
def _python_image(demo):
    demo.run("image", PYTHON, "--package", "python3")


@contextmanager
def existing(demo, *objects):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    try:
        demo.kubectl("alpha", "create", "--validate=false", "-f", "-", stdin=listed)
        yield
    finally:
        demo.kubectl("alpha", "delete", "--ignore-not-found", "-f", "-", stdin=listed)


def running(script, **spec):
    """The spec of a pod that runs a script from this folder."""
    command = ["python3", "-c", Path(__file__).with_name(script).read_text()]
    container = {"name": "main", "image": PYTHON, "command": command, **spec.pop("container", {})}
    return {"containers": [container], "terminationGracePeriodSeconds": 0, **spec}


def listed(demo, *what):
    return json.loads(demo.kubectl("alpha", "get", *what, "-o=json"))["items"]


def test_the_tour_shows_nodes_and_a_pod_and_leaves_nothing(demo):
    assert "$ pulumi up -s alpha.addons" in demo.tour
    assert "alpha: 2 nodes are Ready" in demo.tour.partition("Checked just now")[2]
    assert "a pod on another node reaches it by that address, and by a Service's name" in demo.tour
    assert listed(demo, "pods,services", "-n=kubespoke-smoke") == []


def test_a_pod_looks_up_a_service_at_the_tenth_address(demo):
    lookup = ("nslookup", "-type=a", "kubernetes.default.svc.cluster.local")
    run = ("run", "lookup", f"--image={BUSYBOX}", "--restart=Never", "--command", "--", *lookup)
    demo.kubectl("alpha", *run)
    try:
        answer = eventually(lambda: demo.kubectl("alpha", "logs", "-f", "lookup"))
    finally:
        demo.kubectl("alpha", "delete", "pod", "lookup", "--now")
    assert "172.20.0.10:53" in answer
    assert "Address: 172.20.0.1\n" in answer


@pytest.mark.usefixtures("_python_image")
def test_the_api_calls_a_webhook_behind_a_service(demo):
    authority, labels = create_ca("drill"), {"drill": "webhook"}
    leaf = issue(authority, "hook", lifetime=timedelta(hours=1), serves=["hook.default.svc"])
    server = running(
        "webhook.py",
        container={"volumeMounts": [{"name": "files", "mountPath": "/files"}]},
        volumes=[{"name": "files", "secret": {"secretName": "hook"}}],
    )
    writes = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    hook = {
        "name": "hook.example.com",
        "clientConfig": {
            "service": {"namespace": "default", "name": "hook"},
            "caBundle": base64.b64encode(authority.certificate.encode()).decode(),
        },
        "rules": [writes | {"operations": ["CREATE"]}],
        "objectSelector": {"matchLabels": labels},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    service = {"selector": labels, "ports": [{"port": 443, "targetPort": 8443}]}
    admission = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
    trial = json.dumps(manifest("v1", "ConfigMap", "trial", labels=labels))
    create = ("create", "--validate=false", "--dry-run=server", "-f", "-")
    with existing(
        demo,
        manifest("v1", "Secret", "hook", stringData={"pair.pem": leaf.certificate + leaf.key}),
        manifest("v1", "Pod", "hook", labels=labels, spec=server),
        manifest("v1", "Service", "hook", spec=service),
        manifest(*admission, "hook", webhooks=[hook]),
    ):

        def refused():
            answer = demo.kubectl("alpha", *create, stdin=trial, succeeds=False)
            assert "the drill refuses trial" in answer, answer
            return True

        eventually(refused, seconds=180, interval=1)


@contextmanager
def exempted(demo):
    try:
        with demo.editing(
            {"clusters.alpha.guard_rails.exempt_daemonsets": {"default/flood": "flood"}}
        ):
            demo.up("alpha.addons")
        yield
    finally:
        demo.up("alpha.addons")


@pytest.mark.slow
@pytest.mark.usefixtures("_python_image")
def test_a_daemonsets_flood_gets_429s_while_nodes_stay_ready(demo):
    def ready_since():
        return {
            name: condition["lastTransitionTime"]
            for name, node in ready_nodes(demo, "alpha").items()
            for condition in node["status"]["conditions"]
            if condition["type"] == "Ready"
        }

    def heartbeats():
        leases = listed(demo, "leases", "-n=kube-node-lease")
        return {each["spec"]["renewTime"] for each in leases if each["metadata"]["name"] in before}

    def refusals():
        lines = demo.kubectl("alpha", "logs", "-l=drill=flood", "--tail=1").splitlines()
        answers = list(map(json.loads, lines))
        assert len(answers) == len(before), answers
        assert all("200" in each and "429" in each for each in answers), answers
        return sum(each["429"] for each in answers)

    labels, before = {"drill": "flood"}, ready_since()
    pods = {"metadata": {"labels": labels}, "spec": running("flood.py", serviceAccountName="flood")}
    spec = {"selector": {"matchLabels": labels}, "template": pods}
    flood = manifest("apps/v1", "DaemonSet", "flood", spec=spec)
    create = ("create", "--validate=false", "--dry-run=server", "-f", "-")
    refusal = demo.kubectl("alpha", *create, stdin=json.dumps(flood), succeeds=False)
    assert "add `default/flood: flood`" in refusal

    with exempted(demo):
        eventually(lambda: demo.kubectl("alpha", *create, stdin=json.dumps(flood)))
        with existing(
            demo,
            manifest("v1", "ServiceAccount", "flood"),
            binding("flood", "view", [service_account("default", "flood")], "default"),
            manifest("v1", "ConfigMap", "bulky", data={"text": secrets.token_hex(250_000)}),
            flood,
        ):
            early, beats = eventually(refusals, seconds=180, interval=1), heartbeats()
            # A node goes NotReady only when its heartbeats stop, and then most of a minute later.
            eventually(lambda: beats.isdisjoint(heartbeats()), seconds=40, interval=2)
            assert refusals() > early
    assert ready_since() == before


def test_a_second_up_changes_nothing(demo):
    assert " unchanged" in demo.up("beta.addons", "--refresh", "--expect-no-changes")


@pytest.mark.slow
def test_with_the_api_down_the_stack_fails_plainly_and_keeps_its_state(demo):
    [api], before = demo.hosts(cluster="beta", role="api"), demo.resources("beta.addons")
    demo.on(api["id"], "systemctl", "stop", "kube-apiserver")
    try:
        assert "the API of beta cannot be used" in demo.up("beta.addons", succeeds=False)
        assert "cluster is unreachable" in demo.up("beta.addons", "--refresh", succeeds=False)
        assert "failed   api" in demo.operator("kubespoke", "verify", "beta", succeeds=False)
    finally:
        demo.on(api["id"], "systemctl", "start", "kube-apiserver")
    assert demo.resources("beta.addons") == before
    demo.wait_until_serving("beta")
    demo.settled("beta")


@pytest.mark.slow
def test_the_smoke_test_finds_broken_dns_and_still_cleans_up(demo):
    demo.kubectl("beta", "delete", "-n=kube-system", "service/kube-dns")
    try:
        output = demo.operator("kubespoke", "verify", "beta", "--json", succeeds=None)
    finally:
        demo.up("beta.addons", "--refresh")
    checks = json.loads(output)["smoke"]["beta"]["checks"]
    assert [each["name"] for each in checks if each["verdict"] != "passed"] == ["dns"]
    assert demo.kubectl("beta", "get", "pods,services", "-n=kubespoke-smoke", "-o=name") == ""
    demo.operator("kubespoke", "verify", "beta", "--smoke")
