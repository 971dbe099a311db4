"""The real agent at the real issuer, with the emulator's STS and EC2."""

import http.client
import json
from dataclasses import asdict, replace
from datetime import timedelta

import pytest
from cryptography import x509

from agent.boot import joining
from agent.boot.certificates import read_certificate
from agent.boot.install import install
from infra.errors import KubespokeError
from infra.keys.certificates import certificate_request, issue, new_key
from infra.keys.joining import JOINS, PATH, Claim, audience
from infra.keys.proof import prove
from infra.plan.names import KUBERNETES_TAG
from infra.plan.spec import certificate_file, key_file
from tests.component.instances import joiner, launch, role_keys, start_issuer
from tests.component.loopback import request
from tests.component.people import sign_in

CLIENT, SERVER = x509.ExtendedKeyUsageOID.CLIENT_AUTH, x509.ExtendedKeyUsageOID.SERVER_AUTH


@pytest.fixture(scope="module")
def cluster(new_cluster):
    return new_cluster(programs=False)


@pytest.fixture(scope="module")
def issuer(cluster):
    launch(cluster, "api", tags={KUBERNETES_TAG: "1.33.4"})
    return start_issuer(cluster)


@pytest.fixture(scope="module")
def node(cluster, issuer):
    return joiner(cluster, issuer).host


@pytest.fixture
def join(cluster, monkeypatch, tmp_path):
    monkeypatch.setattr(joining, "JITTER_SECONDS", 0)
    monkeypatch.setattr(joining, "ATTEMPTS", 1)

    def run(host, role=None, session=None):
        role = role or cluster.plan.names.role(host.spec.role)
        sign_in(monkeypatch, tmp_path, role_keys(cluster, role, session or host.instance_id))
        install(replace(host))

    return run


def described(host, name):
    issued = read_certificate(host, name)
    extensions = {type(each.value): each.value for each in issued.extensions}
    names = [str(each.value) for each in extensions.get(x509.SubjectAlternativeName, ())]
    return issued.subject.rfc4514_string(), list(extensions[x509.ExtendedKeyUsage]), names


def latest_joins(cluster, issuer, source):
    connection = http.client.HTTPSConnection(
        issuer.host.address, 8443, source_address=(source, 0), context=cluster.tls(signer=None)
    )
    connection.request("GET", JOINS)
    return json.load(connection.getresponse())


def test_a_node_gets_its_own_name_and_address_and_the_oldest_servers_release(node, join):
    join(node)
    me = node.instance_id
    assert described(node, "node") == (f"CN=system:node:{me},O=system:nodes", [CLIENT], [])
    assert described(node, "kube-proxy") == ("CN=system:kube-proxy", [CLIENT], [])
    for name in ("serving", "kubespoke-channel"):
        assert described(node, name) == (f"CN={me}", [SERVER], [node.address, me])
    assert joining.allowed_release(node) == "1.33.4"


def test_a_monitor_gets_the_monitoring_group(cluster, issuer, join):
    host = joiner(cluster, issuer, "monitor").host
    join(host)
    subject = f"CN=kubespoke:monitor:{host.instance_id},O=system:monitoring"
    assert described(host, "monitor") == (subject, [CLIENT], [])


def test_only_an_expired_or_mismatched_certificate_is_fetched_again(cluster, node, join):
    join(node)
    kept = read_certificate(node, "serving")
    ca = cluster.keyring.ca("kubernetes-ca")
    expired = issue(ca, "old", lifetime=timedelta(minutes=-1), client=True)
    node.write(certificate_file("node"), expired.certificate)
    node.write(key_file("node"), expired.key)
    node.write(key_file("kube-proxy"), expired.key)
    join(node)
    assert "system:node:" in described(node, "node")[0]
    assert read_certificate(node, "kube-proxy")
    assert read_certificate(node, "serving") == kept


@pytest.mark.parametrize(
    ("reason", "edit", "signer"),
    [
        ("other-role", {}, {"role": "Researcher"}),
        ("other-name", {}, {"session": "i-0123456789abcdef0"}),
        ("other-address", {"address": "10.0.0.9"}, {}),
    ],
)
def test_a_host_that_is_not_what_it_claims_is_refused_and_the_reason_kept(
    cluster, issuer, node, join, tmp_path, reason, edit, signer
):
    host = replace(node, root=tmp_path / "blank", **edit)
    with pytest.raises(KubespokeError, match=rf"gave no certificate \({reason}\)"):
        join(host, **signer)
    assert read_certificate(host, "node") is None
    joins = latest_joins(cluster, issuer, issuer.host.address)["joins"]
    assert joins[node.instance_id]["reason"] == reason


def test_the_monitors_role_gets_no_nodes_certificate(cluster, node, join, tmp_path):
    with pytest.raises(KubespokeError, match=r"\(other-profile\): a monitor may have"):
        join(replace(node, root=tmp_path / "blank"), role=cluster.plan.names.role("monitor"))


def test_an_instance_with_another_clusters_tag_is_refused(cluster, issuer, join):
    host = joiner(cluster, issuer, tags={"kubespoke:cluster": "beta"}).host
    with pytest.raises(KubespokeError, match=r"\(other-cluster\).* 'beta' for the tag"):
        join(host)


@pytest.mark.parametrize(
    ("reason", "bucket", "count"),
    [("other-cluster", "elsewhere", 1), ("malformed", None, 9), ("malformed", None, 0)],
)
def test_a_proof_for_another_cluster_or_with_no_sound_claim_is_refused(
    cluster, issuer, node, reason, bucket, count
):
    claim = Claim(instance_id=node.instance_id, address=node.address, profile="node")
    requests = claim.request(new_key()) * count or certificate_request(new_key())
    keys = role_keys(cluster, cluster.plan.names.role("node"), node.instance_id)
    proof = prove(keys, audience(bucket or cluster.bucket, "us-east-1"), requests)
    url = f"https://{issuer.host.address}:8443{PATH}"
    _, answer = request(url, {"format": 1, **asdict(proof)}, tls=cluster.tls(signer=None))
    assert json.loads(answer)["reason"] == reason


def test_refusals_are_shown_to_the_issuers_own_host_alone(cluster, issuer, node):
    assert latest_joins(cluster, issuer, node.address)["reason"] == "not-local"
