"""An issuer, a node and their channels, for tests of `kubespoke certs`."""

import json
import ssl
from types import SimpleNamespace

import pytest

from agent.api.shared_keys import install_shared_keys
from agent.boot import joining
from kubespoke.operations.certs import distribute
from kubespoke.operations.clients.hosts import cluster_hosts
from tests.component.instances import ISSUER, joiner, role_keys, start_issuer
from tests.component.loopback import request
from tests.component.people import sign_in
from tests.component.supervised import Supervised, certs

CA = "kubernetes-ca"


@pytest.fixture(scope="module")
def plane(new_cluster, tmp_path_factory):
    cluster = new_cluster(programs=False)
    server = start_issuer(cluster)
    install_shared_keys(server.host)
    node = joiner(cluster, server)
    keys = role_keys(cluster, cluster.plan.names.role("node"), node.host.instance_id)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(joining, "JITTER_SECONDS", 0)
        sign_in(patch, tmp_path_factory.mktemp("home"), keys)
        node.install()
        supervised = Supervised(node, [], None)
    api = Supervised(server, [ISSUER], server.start_daemon)
    return SimpleNamespace(cluster=cluster, api=api, node=supervised, node_keys=keys)


def issuer_answers(plane, bundle):
    tls = ssl.create_default_context(cadata=bundle)
    tls.verify_flags |= ssl.VERIFY_X509_STRICT
    return request(f"https://{plane.api.host.address}:8443/healthz", tls=tls)[0] == 200


def listing(plane, exit_code=0):
    return json.loads(certs(plane.cluster, "alpha", "--json", exit_code=exit_code))["clusters"][
        "alpha"
    ]


def hosts(plane, role):
    return cluster_hosts(plane.cluster.account, plane.cluster.plan.names, [role])


@pytest.fixture(autouse=True)
def unready(monkeypatch):
    """What the NLB holds against API hosts. On loopback there is none."""
    said = {}

    def group(account, names, role):
        servers = (
            SimpleNamespace(id=id_, target=target, ready=False) for id_, target in said.items()
        )
        return SimpleNamespace(servers=list(servers))

    monkeypatch.setattr(distribute, "host_group", group)
    monkeypatch.setattr(distribute, "RETRY_SECONDS", 0.1)
    return said
