"""Every optional add-on on a real API server, and the policy cache beside it. No image runs."""

import json
from contextlib import closing
from http.client import HTTPSConnection
from types import SimpleNamespace

import pytest

from control_plane.daemons import PolicyCache, Pools
from infra.plan import ports
from infra.plan.manifests import manifest
from kubespoke.operations.clients.kubernetes import api_through, path
from spokes.addons import catalog, load_balancers
from tests.component.addons import access_to, apply_all
from tests.component.loopback import request
from tests.fleets import edited, plan_of
from tests.waiting import eventually

KEYS = {
    "defaults.network_policy": True,
    "defaults.addons": {"load_balancer_controller": True},
    "clusters.alpha.pools.work.instance_type": "p5.48xlarge",
    "clusters.alpha.pools.work.image": "ami-0fedcba9876543210",
}
POLICIES = "/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies"


@pytest.fixture(scope="module")
def plane(new_cluster, tmp_path_factory):
    cluster = new_cluster(etcd_members=1)
    plan = plan_of("alpha", edited(tmp_path_factory.mktemp("fleet"), KEYS, cluster.fleet_file))
    cluster.deploy(plan)
    cluster.boot_etcd("etcd-0", "events-etcd-0")
    (machine := cluster.machine("api")).boot_api()
    found = catalog.Found(
        account_id=cluster.account.id,
        partition="aws",
        nlb="api.elb.test",
        vpc_id="vpc-1",
        webhook_certificate=load_balancers.new_certificate(),
    )
    objects = catalog.render(plan, found)
    # Their pods do not run, and they would refuse Services.
    webhooks = [each for each in objects if each["kind"].endswith("WebhookConfiguration")]
    with api_through(access_to(cluster, machine)) as api:
        for each in webhooks:
            where = f"/apis/{each['apiVersion']}/{each['kind'].lower()}s"
            api.call("POST", where, each, dryRun="All", fieldValidation="Strict")
        apply_all(cluster, machine, [each for each in objects if each not in webhooks])
        machine.start_daemon(PolicyCache.name)
        yield SimpleNamespace(cluster=cluster, machine=machine, api=api, objects=objects)


def test_the_guard_rails_admit_each_addon_and_its_pods(plane):
    workloads = [each for each in plane.objects if each["kind"] in ("DaemonSet", "Deployment")]
    assert {each["metadata"]["name"] for each in workloads} > {
        *("metrics-server", "ebs-csi-controller", "ebs-csi-node", "dcgm-exporter"),
        *("aws-load-balancer-controller", "kube-network-policies"),
    }
    plane.api.call(
        "POST", path("serviceaccounts", "kube-system"), {"metadata": {"name": "default"}}
    )
    for each in workloads:
        copy = each | {"metadata": {"name": "copy"}}
        where = f"/apis/apps/v1/namespaces/kube-system/{each['kind'].lower()}s"
        plane.api.call("POST", where, copy, dryRun="All", fieldValidation="Strict")
        pod = manifest("v1", "Pod", "copy", spec=each["spec"]["template"]["spec"])
        plane.api.call("POST", path("pods", "kube-system"), pod, dryRun="All")


def token_of(plane, account):
    where = f"{path('serviceaccounts', 'kube-system', account)}/token"
    return plane.api.call("POST", where, {"spec": {"audiences": ["kubespoke-cache"]}})["status"][
        "token"
    ]


def cached(plane, where, account="kube-network-policies"):
    url = f"https://{plane.machine.host.address}:{ports.POLICY_CACHE}{where}"
    return request(url, tls=plane.cluster.tls(signer=None), token=token_of(plane, account))


def pod(plane, namespace, name, address):
    spec = {"nodeName": "n", "containers": [{"name": "c", "image": "i", "args": ["private"]}]}
    plane.api.call("POST", path("pods", namespace), manifest("v1", "Pod", name, spec=spec))
    status = {"status": {"podIP": address, "podIPs": [{"ip": address}]}}
    plane.api.call("PATCH", f"{path('pods', namespace, name)}/status", status)


def test_nodes_hear_only_of_pods_that_a_policy_concerns_and_only_of_news(plane):
    def listed():
        status, text = cached(plane, "/api/v1/pods")
        assert status == 200, text
        assert "private" not in text
        return json.loads(text)

    def names():
        return {each["metadata"]["name"] for each in listed()["items"]}

    for number, name in enumerate(("guarded", "friends", "others"), 1):
        labels = {"kind": name}
        plane.api.call("POST", path("namespaces"), manifest("v1", "Namespace", name, labels=labels))
        plane.api.call("POST", path("serviceaccounts", name), {"metadata": {"name": "default"}})
        pod(plane, name, name, f"10.0.0.{number}")
    assert eventually(listed)["items"] == []
    assert cached(plane, "/api/v1/pods", "coredns")[0] == 403

    peers = [{"from": [{"namespaceSelector": {"matchLabels": {"kind": "friends"}}}]}]
    policy = {"metadata": {"name": "p"}, "spec": {"podSelector": {}, "ingress": peers}}
    plane.api.call("POST", POLICIES.format("guarded"), policy)
    eventually(lambda: names() == {"guarded", "friends"})

    since, tls = listed()["metadata"]["resourceVersion"], plane.cluster.tls(signer=None)
    with closing(
        HTTPSConnection(plane.machine.host.address, ports.POLICY_CACHE, context=tls, timeout=60)
    ) as link:
        bearer = {"Authorization": f"Bearer {token_of(plane, 'kube-network-policies')}"}
        link.request("GET", f"/api/v1/pods?watch=1&resourceVersion={since}", headers=bearer)
        events, where = link.getresponse(), path("pods", "friends", "friends")
        plane.api.call("PATCH", f"{where}/status", {"status": {"phase": "Running"}})
        plane.api.call("PATCH", where, {"metadata": {"labels": {"new": "label"}}})
        plane.api.call("PATCH", f"{where}/status", {"status": {"phase": "Succeeded"}})
        first, second = (json.loads(events.readline()) for _ in range(2))
        assert (first["object"]["metadata"]["labels"], second["type"]) == (
            {"new": "label"},
            "DELETED",
        )

        plane.api.call(
            "PATCH",
            path("namespaces", name="others"),
            {"metadata": {"labels": {"kind": "friends"}}},
        )
        assert json.loads(events.readline())["object"]["code"] == 410
    assert names() == {"guarded", "others"}


def test_what_waits_for_an_addon_that_is_off_is_told_so(plane):
    plane.api.call("DELETE", "/apis/storage.k8s.io/v1/storageclasses/gp3")
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    service = {"type": "LoadBalancer", "ports": [{"port": 80}]}

    def create(kind, name, spec):
        return plane.api.call(
            "POST", path(kind, "default"), {"metadata": {"name": name}, "spec": spec}
        )

    create("services", "taken", service | {"loadBalancerClass": "example.com/mine"})
    create("services", "web", service)
    create("persistentvolumeclaims", "static", claim | {"storageClassName": ""})
    create("persistentvolumeclaims", "data", claim)
    plane.machine.start_daemon(Pools.name, "--interval=1")

    def told():
        events = plane.api.each(path("events", "default"), fieldSelector="reason=AddonOff")
        found = {each["involvedObject"]["name"]: each["message"] for each in events}
        return found.keys() == {"web", "data"} and found

    messages = eventually(told)
    assert "addons.ebs_csi" in messages["data"]
    assert "addons.load_balancer_controller" in messages["web"]
