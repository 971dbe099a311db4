import base64
from datetime import timedelta

import pytest
from kubernetes.client import CoreV1Api

from infra.errors import BadInputError, KubespokeError
from infra.keys.certificates import issue
from kubespoke.operations.api import api_errors, api_through, context_api
from kubespoke.operations.kubeconfig import Access
from kubespoke.operations.reach import UnavailableError


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def test_the_client_works_and_its_failures_are_plain(new_cluster):
    cluster = new_cluster(etcd_members=1)
    cluster.boot_etcd("etcd-0", "events-etcd-0")
    (server := cluster.machine("api")).boot_api()
    authority = cluster.keyring.authority("kubernetes-ca")
    leaf = issue(authority, "a", groups=["system:masters"], lifetime=timedelta(1), client=True)
    access = Access(
        context="alpha",
        entry="alpha",
        cluster={
            "server": f"https://{server.host.address}:6443",
            "certificate-authority-data": encoded(cluster.keyring.bundle("kubernetes-ca")),
        },
        user={
            "client-certificate-data": encoded(leaf.certificate),
            "client-key-data": encoded(leaf.key),
        },
    )
    with api_through(access) as client:
        read = CoreV1Api(client).read_namespace
        assert read("kube-system").metadata.name == "kube-system"
        with pytest.raises(KubespokeError, match=r'look: namespaces "x" not'), api_errors("look"):
            read("x")
        server.stop()
        with pytest.raises(UnavailableError, match="gave no answer"), api_errors("look"):
            read("kube-system")
    with pytest.raises(UnavailableError, match="nothing serves"), api_through(access):
        pass


def test_a_missing_context_names_the_command_that_writes_it(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    with pytest.raises(BadInputError, match="kubespoke kubeconfig alpha"), context_api("alpha"):
        pass
