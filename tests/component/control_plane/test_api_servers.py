"""Two API servers on a main and an events etcd."""

import base64
import json
import signal
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from infra.errors import KubespokeError
from infra.release.downloads import unpack
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.clients.kubernetes import api_errors, api_through
from sandbox.toolchain.binaries import KUBECTL
from tests.component.addons import access_to
from tests.component.loopback import request
from tests.component.people import ACCESS, KUBECONFIG, assume, sign_in, write_kubeconfig
from tests.waiting import eventually

DEFAULT = "/api/v1/namespaces/default"


@pytest.fixture(scope="module")
def plane(new_cluster):
    cluster = new_cluster(etcd_members=1, access=ACCESS)
    main, events = cluster.boot_etcd("etcd-0", "events-etcd-0")
    first, second = cluster.machine("api"), cluster.machine("api")
    first.boot_api("kube-controller-manager", "kube-scheduler")
    second.boot_api()
    eventually(lambda: cluster.api(first, f"{DEFAULT}/serviceaccounts/default")[0] == 200)
    return SimpleNamespace(cluster=cluster, main=main, events=events, first=first, second=second)


def create(plane, path, body):
    status, answer = plane.cluster.api(plane.first, path, body)
    assert status == 201, answer
    return json.loads(answer)


@contextmanager
def hung(plane, store):
    store.processes["etcd"].send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        store.processes["etcd"].send_signal(signal.SIGCONT)
        for server in (plane.first, plane.second):
            eventually(lambda server=server: plane.cluster.api(server, "/readyz")[0] == 200)


def test_events_of_both_apis_go_to_the_events_etcd_alone(plane):
    about = {"kind": "Pod", "namespace": "default", "name": "p"}
    create(plane, f"{DEFAULT}/events", {"metadata": {"name": "old"}, "involvedObject": about})
    new = {
        "metadata": {"name": "new"},
        "regarding": about,
        "eventTime": "2026-01-01T00:00:00.000000Z",
        **dict.fromkeys(("action", "reason", "reportingController", "reportingInstance"), "test"),
        "type": "Normal",
    }
    create(plane, "/apis/events.k8s.io/v1/namespaces/default/events", new)
    everything = ("get", "/", "--prefix", "--keys-only")
    in_events = plane.events.etcdctl(*everything).split()
    assert {"/registry/events/default/old", "/registry/events/default/new"} <= set(in_events)
    assert all(key.startswith("/registry/events/") for key in in_events)
    assert "/registry/events" not in plane.main.etcdctl(*everything)


def test_a_secret_is_encrypted_at_rest_audited_without_its_value_and_read_by_every_server(plane):
    value = "the-plain-value"
    encoded = base64.b64encode(value.encode()).decode()
    create(plane, f"{DEFAULT}/secrets", {"metadata": {"name": "s"}, "data": {"k": encoded}})

    stored = plane.main.etcdctl("get", "/registry/secrets/default/s")
    assert "k8s:enc:secretbox:v1:" in stored
    assert value not in stored
    assert encoded in plane.cluster.api(plane.second, f"{DEFAULT}/secrets/s")[1]

    log = plane.first.host.path("/var/log/kubernetes/audit.log")
    record = eventually(lambda: [r for r in log.read_text().splitlines() if '"name":"s"' in r])[0]
    assert json.loads(record)["user"]["username"] == "tester"
    assert encoded not in log.read_text()


def test_kubectl_with_a_mapped_role_gets_exactly_its_groups(plane, tmp_path, monkeypatch):
    plane.first.start_daemon("kubespoke-issuer")
    sign_in(monkeypatch, tmp_path, assume(plane.cluster.account, "Researcher", "ada", KUBECONFIG))
    address = plane.first.host.address
    config = write_kubeconfig(monkeypatch, plane.cluster, address, tmp_path / "config")

    kubectl = [unpack(KUBECTL) / "bin/kubectl", f"--kubeconfig={config}", "--context=alpha"]
    review = [*kubectl, f"--server=https://{address}:6443", "auth", "whoami", "-o", "json"]
    user = json.loads(subprocess.check_output(review, cwd="/"))["status"]["userInfo"]
    assert user["username"] == "aws:123456789012:Researcher/ada"
    assert sorted(user["groups"]) == ["ml", "researchers", "system:authenticated"]


def test_a_token_from_one_server_works_on_the_other(plane):
    issued = create(plane, f"{DEFAULT}/serviceaccounts/default/token", {"spec": {}})
    token, tls = issued["status"]["token"], plane.cluster.tls(signer=None)
    eventually(lambda: plane.cluster.api(plane.second, "/api", tls=tls, token=token)[0] == 200)


@pytest.mark.parametrize(
    ("path", "status"), [("/readyz", 200), ("/livez", 200), ("/version", 401), ("/api", 401)]
)
def test_anonymous_callers_get_the_health_paths_alone(plane, path, status):
    assert plane.cluster.api(plane.first, path, tls=plane.cluster.tls(signer=None))[0] == status


@pytest.mark.parametrize("signer", ["etcd-ca", "front-proxy-ca"])
def test_no_other_authority_makes_an_administrator(plane, signer):
    assert plane.cluster.api(plane.first, "/api", tls=plane.cluster.tls(signer=signer))[0] == 401


@pytest.mark.parametrize("name", ["api.elb.test", "172.20.0.1", "kubernetes.default.svc"])
def test_a_strict_client_accepts_the_server_under_each_of_its_names(plane, name):
    with (
        socket.create_connection((plane.first.host.address, 6443)) as connection,
        plane.cluster.tls().wrap_socket(connection, server_hostname=name) as secured,
    ):
        assert name in dict(map(reversed, secured.getpeercert()["subjectAltName"]))


@pytest.mark.parametrize("port", [2379, 2380])
def test_the_main_etcd_takes_only_its_own_authoritys_certificates(plane, port):
    url = f"https://{plane.main.host.address}:{port}/version"
    assert request(url, tls=plane.cluster.tls("etcd-ca", "etcd-ca"))[0] == 200
    for signer in (None, "kubernetes-ca", "events-etcd-ca"):
        with pytest.raises(OSError, match=r"(?i)alert|reset|eof|broken pipe"):
            request(url, tls=plane.cluster.tls("etcd-ca", signer))


@pytest.mark.parametrize("name", ["kube-controller-manager", "kube-scheduler"])
def test_local_components_take_their_lease(plane, name):
    lease = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{name}"
    eventually(lambda: "holderIdentity" in plane.cluster.api(plane.first, lease)[1])


def test_a_server_stays_in_the_balancer_while_the_events_etcd_is_down(plane):
    with hung(plane, plane.events):
        eventually(lambda: plane.cluster.api(plane.first, "/readyz")[0] == 500)
        assert plane.first.probe() == 200
        pod = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
        create(plane, f"{DEFAULT}/pods", pod)


def test_a_server_leaves_the_balancer_while_the_main_etcd_is_down(plane):
    with hung(plane, plane.main):
        eventually(lambda: plane.first.probe() == 503)


def administrator(cluster, server):
    return replace(access_to(cluster, server, "a"), context="alpha", entry="alpha")


def test_the_clis_client_works_and_words_a_refusal_plainly(plane):
    with api_through(administrator(plane.cluster, plane.first)) as client:
        assert client.call("GET", "/api/v1/namespaces/kube-system")["kind"] == "Namespace"
        with pytest.raises(KubespokeError, match=r'look: namespaces "x" not'), api_errors("look"):
            client.call("GET", "/api/v1/namespaces/x")


def test_a_stopping_server_fails_its_probe_while_it_serves_and_clients_then_say_it_is_gone(plane):
    leaving = plane.cluster.machine("api")
    leaving.boot_api()
    leaving.processes["kube-apiserver"].terminate()
    eventually(lambda: leaving.probe() == 503)
    assert plane.cluster.api(leaving, DEFAULT)[0] == 200

    access = administrator(plane.cluster, leaving)
    with api_through(access) as client:
        leaving.stop()
        with pytest.raises(UnavailableError, match="gave no answer"), api_errors("look"):
            client.call("GET", DEFAULT)
    with pytest.raises(UnavailableError, match="nothing serves"), api_through(access):
        pass
