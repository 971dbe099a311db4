"""Rotation and renewal on a real API server and etcd."""

import base64
import json
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

from infra.errors import KubespokeError
from infra.keys.tokens import key_id, signer_id
from infra.release.oidc import KEY_SET, OidcIssuer
from kubespoke.operations.certs import rotation
from kubespoke.operations.clients.credentials import access
from tests.component.daemons import unready  # noqa: F401
from tests.component.instances import as_instance
from tests.component.supervised import Supervised, age, certs, keyring, renew, rotate
from tests.waiting import eventually

pytestmark = pytest.mark.slow

DEFAULT = "/api/v1/namespaces/default"


@pytest.fixture(scope="module")
def plane(new_cluster):
    cluster = new_cluster(etcd_members=1)
    main, _ = cluster.boot_etcd("etcd-0", "events-etcd-0")
    server = as_instance(cluster, cluster.machine("api"), "api")
    server.boot_api()

    def start_server(unit):
        server.start(
            unit, f"--bind-address={server.host.address}", "--endpoint-reconciler-type=none"
        )
        eventually(lambda: server.probe() == 200, seconds=120)

    main.host = replace(main.host, spec=cluster.specs["etcd-0"])  # with its channel
    main.install()
    member = Supervised(as_instance(cluster, main, "etcd"), ["etcd"], main.start)
    api = Supervised(server, ["kube-apiserver"], start_server)
    return SimpleNamespace(cluster=cluster, member=member, api=api, server=server)


@pytest.fixture(autouse=True)
def _no_balancer(plane, monkeypatch):
    monkeypatch.setattr(access, "balancer_name", lambda *_: f"{plane.server.host.address}:6443")


def create(plane, path, body):
    status, answer = plane.cluster.api(plane.server, f"{DEFAULT}/{path}", body)
    assert status == 201, answer
    return json.loads(answer)


def test_secrets_move_to_the_new_encryption_key_and_a_backups_key_is_kept(plane, monkeypatch):
    secret = {"metadata": {"name": "old"}, "immutable": True, "stringData": {"a": "b"}}
    create(plane, "secrets", secret)
    [old] = keyring(plane.cluster).ring("encryption").ids
    monkeypatch.setattr(rotation, "needed_keys", lambda *_: {"encryption": {old}})
    assert f"Backups still need {old}" in rotate(
        plane.cluster, "encryption", "trust", "use", "drop"
    )
    new, kept = keyring(plane.cluster).ring("encryption").ids
    assert kept == old
    stored = plane.member.machine.etcdctl("get", "/registry/secrets/default/old")
    assert f"k8s:enc:secretbox:v1:{new}:" in stored

    monkeypatch.setattr(rotation, "needed_keys", lambda *_: {})
    rotate(plane.cluster, "encryption", "drop")
    assert old not in plane.api.host.path("/etc/kubespoke/pki/encryption.json").read_text()
    assert '"a":"Yg=="' in plane.cluster.api(plane.server, f"{DEFAULT}/secrets/old")[1]


def test_the_old_service_account_key_stays_while_a_secret_holds_its_token(plane):
    def token():
        return create(plane, "serviceaccounts/robot/token", {"spec": {}})["status"]["token"]

    create(plane, "serviceaccounts", {"metadata": {"name": "robot"}})
    old = token()
    lasting = {
        "metadata": {"name": "ci", "annotations": {"kubernetes.io/service-account.name": "robot"}},
        "type": "kubernetes.io/service-account-token",
        "data": {"token": base64.b64encode(old.encode()).decode()},
    }
    create(plane, "secrets", lasting)
    s3 = plane.cluster.account.session.client("s3")
    bucket = OidcIssuer(plane.cluster.plan.names, plane.cluster.account.id).bucket
    s3.create_bucket(Bucket=bucket)
    rotate(plane.cluster, "service-account", "trust")
    published = json.load(s3.get_object(Bucket=bucket, Key=KEY_SET)["Body"])["keys"]
    rotate(plane.cluster, "service-account", "use")
    new = token()
    assert [key["kid"] for key in published] == [signer_id(each.encode()) for each in (old, new)]
    assert signer_id(new.encode()) == key_id(
        keyring(plane.cluster).keys("service-account")[0].secret
    )
    with pytest.raises(KubespokeError, match="tokens that would stop working: default/ci"):
        rotate(plane.cluster, "service-account", "drop")
    anyone = plane.cluster.tls(signer=None)
    for each in (old, new):
        assert plane.cluster.api(plane.server, "/api", tls=anyone, token=each)[0] == 200


def test_etcd_and_the_api_server_serve_renewed_leaves_without_a_restart(plane, monkeypatch):
    def served(exit_code):
        report = json.loads(certs(plane.cluster, "alpha", "--json", exit_code=exit_code))
        rows = report["clusters"]["alpha"]["certificates"]
        return {row["port"]: row["subject"] for row in rows if row["port"] in (2379, 2380, 6443)}

    restarts = list(plane.api.restarts)
    age(plane.cluster, plane.member.host, "member", timedelta(minutes=-1))
    age(plane.cluster, plane.api.host, "api-server", timedelta(minutes=-1))
    eventually(lambda: served(1) == dict.fromkeys((2379, 2380, 6443), "aged"))
    renew(plane.member, monkeypatch)
    renew(plane.api, monkeypatch)
    eventually(lambda: served(0) == {2379: "etcd-0", 2380: "etcd-0", 6443: "kube-apiserver"})
    assert (plane.member.restarts, plane.api.restarts) == ([], restarts)
