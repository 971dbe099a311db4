"""The cache, from its rendered spec, in front of a real API server."""

import json
import subprocess
from contextlib import contextmanager

import pytest
from kubernetes.client import ApiClient, Configuration, CoreV1Api
from kubernetes.watch import Watch
from prometheus_client.parser import text_string_to_metric_families

from agent.watch_cache.server import STALE_HEADER
from control_plane.daemons import Cache
from infra.release.downloads import unpack
from sandbox.toolchain.binaries import KUBECTL
from tests.built import NEWEST
from tests.component.cache import Rig
from tests.waiting import eventually

MAPS = "/api/v1/namespaces/shared/configmaps"
RESOURCES = {"configmaps": ("shared",), "endpointslices.discovery.k8s.io": None, "nodes": None}


@pytest.fixture(scope="module")
def rig(new_cluster):
    return Rig(new_cluster(etcd_members=1, kubernetes=NEWEST), RESOURCES, ["shared"])


@pytest.fixture(scope="module")
def cache(rig):
    return rig.replica("--readers=3", "--readers-per-caller=2", "--stall-seconds=1")


def put(rig, name, **data):
    return rig.write("POST", MAPS, {"metadata": {"name": name}, "data": data})


def token(rig, *audiences):
    accounts = "/api/v1/namespaces/shared/serviceaccounts"
    rig.ask(rig.api, accounts, method="POST", body={"metadata": {"name": "agent"}})
    wanted = {"spec": {"audiences": audiences}}
    bearer = rig.write("POST", f"{accounts}/agent/token", wanted)["status"]["token"]
    return {"tls": rig.cluster.tls(signer=None), "headers": {"Authorization": f"Bearer {bearer}"}}


@contextmanager
def no_readers_after(rig, cache):
    yield
    eventually(lambda: rig.metric(cache, "readers") == 0)


def test_kubectl_and_the_python_client_list_and_watch_unchanged(rig, cache, tmp_path):
    put(rig, "first")
    (trust := tmp_path / "ca.crt").write_text(rig.cluster.keyring.bundle("kubernetes-ca"))
    pair, server = str(rig.leaf("system:node:n2", "system:nodes")), f"https://{rig.address(cache)}"
    argv = [
        *(unpack(KUBECTL) / "bin/kubectl", "--kubeconfig=/dev/null", f"--cache-dir={tmp_path}"),
        *(f"--server={server}", f"--certificate-authority={trust}"),
        *(f"--client-certificate={pair}", f"--client-key={pair}"),
        *("get", "cm", "--namespace=shared", "--watch", "--no-headers", "--request-timeout=60s"),
    ]
    settings = Configuration(server, ssl_ca_cert=str(trust), cert_file=pair, key_file=pair)
    listing = CoreV1Api(ApiClient(settings)).list_namespaced_config_map
    with no_readers_after(rig, cache), subprocess.Popen(argv, stdout=subprocess.PIPE) as kubectl:
        try:
            assert kubectl.stdout.readline().split()[0] == b"first"
            version = listing("shared").metadata.resource_version
            put(rig, "second", key="value")
            assert kubectl.stdout.readline().split()[0] == b"second"
        finally:
            kubectl.kill()
        [seen] = Watch().stream(listing, "shared", resource_version=version, timeout_seconds=1)
    assert (seen["type"], seen["object"].data) == ("ADDED", {"key": "value"})


def test_an_object_is_as_the_api_server_has_it(rig, cache):
    put(rig, "same", text='é \u2028 "quoted"\n')
    eventually(lambda: rig.ask(cache, f"{MAPS}/same") == rig.ask(rig.api, f"{MAPS}/same"))


@pytest.mark.parametrize(
    "query",
    [
        {"labelSelector": text}
        for text in ("a", "!a", "a=", "a==1", "a!=1", "a in (1, 2)", "a notin (2),b", "a>1", "a<2")
    ]
    + [{"labelSelector": text} for text in ("a in (", "a=b=c", "a,,b", "-a", "a>x", "a=é", "a b")]
    + [{"fieldSelector": f"metadata.name{text}"} for text in ("=n1", "!=n1", r"=n\,1", "", "=a=b")]
    + [{"fieldSelector": text} for text in ("spec.unschedulable=false", "spec.other=1")]
    + [{"limit": "many"}, {"continue": "?"}, {"resourceVersionMatch": "Exact"}]
    + [{"watch": "1", "sendInitialEvents": "true"}],
    ids=str,
)
def test_a_query_gets_the_api_servers_own_answer(rig, cache, nodes, query):
    def answer(machine):
        status, content = rig.ask(machine, "/api/v1/nodes", **query)
        return status, content["kind"], [n["metadata"]["name"] for n in content.get("items", ())]

    assert answer(cache) == answer(rig.api)


@pytest.fixture(scope="module")
def nodes(rig, cache):
    for name, labels in {"n0": {}, "n1": {"a": "1", "b": "x"}, "n2": {"a": "2"}}.items():
        rig.write("POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": labels}})
    last = {"metadata": {"name": "n3", "labels": {"a": ""}}, "spec": {"unschedulable": True}}
    rig.write("POST", "/api/v1/nodes", last)
    eventually(lambda: rig.ask(cache, "/api/v1/nodes/n3")[0] == 200)


@pytest.mark.parametrize(
    ("path", "options", "code"),
    [
        (MAPS, {"method": "POST", "body": {"metadata": {"name": "x"}}}, 405),
        (f"{MAPS}/first", {"method": "DELETE"}, 405),
        ("/api/v1/namespaces/shared/secrets", {}, 404),
        ("/api/v1/namespaces/kube-system/configmaps", {}, 403),
        ("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication", {}, 403),
        ("/api/v1/configmaps", {}, 403),
        (f"{MAPS}/absent", {}, 404),
        ("/api/v1/nodes/n1/proxy/logs", {}, 404),
        (MAPS, {"headers": {"Accept": "application/vnd.kubernetes.protobuf"}}, 406),
        (MAPS, {"labelSelector": "a," * 2000}, 400),
        (MAPS, {"resourceVersion": "1", "resourceVersionMatch": "Exact"}, 410),
    ],
)
def test_what_is_not_served_gets_a_status(rig, cache, path, options, code):
    status, answer = rig.ask(cache, path, **options)
    assert (status, answer["kind"], answer["code"]) == (code, "Status", code)


def test_only_nodes_and_tokens_for_the_cache_get_in_and_the_api_refuses_those_tokens(rig, cache):
    ours = token(rig, "kubespoke-cache")
    assert rig.ask(cache, MAPS, **ours)[0] == 200
    assert rig.ask(rig.api, MAPS, **ours)[0] == 401
    head, _, signature = ours["headers"]["Authorization"].split(".")
    claims = token(rig, "other")["headers"]["Authorization"].split(".")[1]
    forged = ours | {"headers": {"Authorization": f"{head}.{claims}.{signature}"}}
    strangers = (token(rig), token(rig, "kubespoke-cache", "other"), forged, {"tls": ours["tls"]})
    assert [rig.ask(cache, MAPS, **each)[0] for each in strangers] == [401] * 4
    assert rig.ask(cache, MAPS, tls=rig.signed("someone", "researchers"))[0] == 403


def test_watchers_are_limited_for_each_caller_and_in_all(rig, cache):
    others = [rig.signed("system:kube-proxy") for _ in range(2)]
    with no_readers_after(rig, cache):
        opened = [rig.open(cache, MAPS, watch=1, tls=tls) for tls in [rig.node] * 3 + others]
        assert [each.status for each in opened] == [200, 200, 429, 200, 429]
        assert "one caller" in json.load(opened[2])["message"]
        assert opened[4].headers["Retry-After"] == "5"
        for each in opened:
            each.close()


def test_a_reader_that_stops_is_dropped_and_the_others_miss_nothing(rig, cache):
    only = {"watch": 1, "fieldSelector": "metadata.name=large"}
    with (
        no_readers_after(rig, cache),
        rig.open(cache, MAPS, **only),
        rig.open(cache, MAPS, **only) as reading,
    ):
        written = put(rig, "large")
        for n in range(25):  # more than the kernel's buffers hold
            assert json.loads(reading.readline())["object"]["metadata"] == written["metadata"]
            written = rig.write("PATCH", f"{MAPS}/large", {"data": {"a": f"{n:900000}"}})
        eventually(lambda: rig.metric(cache, "dropped_readers_total") == 1)
        assert json.loads(reading.readline())["object"]["data"] == written["data"]


def test_it_serves_each_metric_that_the_monitor_keeps(rig, cache):
    lines = rig.health(cache, "/metrics")[1]
    families = text_string_to_metric_families(lines)
    assert {sample.name for family in families for sample in family.samples} >= set(
        Cache.metrics.series
    )


def test_with_the_api_down_it_serves_on_and_says_so_and_a_new_replica_waits(rig, cache):
    bearer = token(rig, "kubespoke-cache")
    rig.api.stop()
    new = rig.replica(ready=False)

    def staleness():
        with rig.open(cache, MAPS, limit=1, **bearer) as response:
            assert response.status == 200
            return int(response.headers[STALE_HEADER])

    eventually(staleness)
    assert rig.health(cache, "/readyz")[0] == 200
    assert (rig.health(new, "/readyz")[0], rig.ask(new, MAPS)[0]) == (503, 503)
    rig.api.boot_api()
    eventually(lambda: staleness() == 0 and rig.health(new, "/readyz")[0] == 200)
