"""The real issuer, with the emulator's STS."""

import base64
import json
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from infra.keys.certificates import certificate_request, new_key
from infra.keys.proof import PATH, Proof, digest, prove
from tests.component.loopback import request
from tests.component.people import ACCESS, assume

ISSUER = "kubespoke-issuer"
OTHER_REQUEST = certificate_request(new_key())


@pytest.fixture(scope="module")
def cluster(new_cluster):
    return new_cluster(programs=False, access=ACCESS)


@pytest.fixture(scope="module")
def issuer(cluster):
    machine = cluster.machine("api")
    machine.install()
    machine.start_daemon(ISSUER)
    return machine


@pytest.fixture(scope="module")
def keys(account):
    return assume(account, "Researcher", "ada")


@pytest.fixture(scope="module")
def proof(cluster, keys):
    def signed(pem=None, keys=keys, to=cluster.id):
        return {"format": 1, **asdict(prove(keys, to, pem or certificate_request(new_key())))}

    return signed


@pytest.fixture
def post(cluster, issuer):
    def send(body):
        url = f"https://{issuer.host.address}:8443{PATH}"
        status, answer = request(url, body, tls=cluster.tls(signer=None))
        return status, json.loads(answer)

    return send


def refusal(answer):
    status, body = answer
    assert "certificate" not in body
    return status, body["reason"]


def subject(answer):
    assert answer[0] == 200, answer
    issued = x509.load_pem_x509_certificate(answer[1]["certificate"].encode())
    return issued, sorted(f"{part.rfc4514_attribute_name}={part.value}" for part in issued.subject)


@pytest.mark.parametrize("rsa_key", [False, True])
def test_only_the_key_is_taken_from_a_request_that_asks_for_more(post, proof, rsa_key):
    key = new_key(rsa_key=rsa_key)
    greedy = (
        x509.CertificateSigningRequestBuilder()
        .subject_name(x509.Name.from_rfc4514_string("CN=system:node:x,O=system:masters"))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("kubernetes")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    issued, names = subject(post(proof(greedy.public_bytes(serialization.Encoding.PEM).decode())))
    assert names[0] == "1.3.6.1.4.1.57683.2=arn:aws:iam::123456789012:role/Researcher"
    assert names[1:] == ["CN=aws:123456789012:Researcher/ada", "O=ml", "O=researchers"]
    assert issued.public_key() == key.public_key()
    extensions = {type(each.value): each.value for each in issued.extensions}
    assert not extensions[x509.BasicConstraints].ca
    assert list(extensions[x509.ExtendedKeyUsage]) == [x509.ExtendedKeyUsageOID.CLIENT_AUTH]
    assert x509.SubjectAlternativeName not in extensions
    assert issued.not_valid_after_utc - issued.not_valid_before_utc == timedelta(minutes=65)


def test_a_mapped_user_needs_no_session(account, post, proof):
    _, names = subject(post(proof(keys=account.session.get_credentials().get_frozen_credentials())))
    assert names[1:] == ["CN=aws:123456789012:sandbox-operator", "O=system:masters"]


def test_an_unmapped_role_is_told_what_to_map(account, post, proof):
    answer = post(proof(keys=assume(account, "Intern", "Researcher")))
    assert refusal(answer) == (403, "unmapped")
    assert "arn:aws:iam::123456789012:role/Intern is not mapped" in answer[1]["message"]


@pytest.mark.parametrize(("minutes", "reason"), [(-6, "expired"), (6, "future-dated")])
def test_a_request_that_sts_would_still_take_is_too_old_or_new(
    post, proof, monkeypatch, minutes, reason
):
    then = datetime.now(UTC) + timedelta(minutes=minutes)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: then)
    assert refusal(post(proof())) == (401, reason)


@pytest.mark.parametrize("part", range(4), ids=["account", "region", "fleet", "name"])
def test_a_request_for_another_cluster_is_refused_even_when_relabelled(cluster, post, proof, part):
    parts = cluster.id.split("/")
    parts[part] = ("210987654321", "eu-west-1", "other", "beta")[part]
    foreign = proof(to="/".join(parts))
    assert refusal(post(foreign)) == (401, "other-cluster")
    assert refusal(post(foreign | {"cluster": cluster.id})) == (401, "bad-signature")


def test_a_swapped_certificate_request_is_refused_even_with_its_own_hash(post, proof):
    swapped = proof() | {"certificate_request": OTHER_REQUEST}
    assert refusal(post(swapped)) == (401, "swapped")
    rehashed = swapped | {"request_sha256": digest(OTHER_REQUEST)}
    assert refusal(post(rehashed)) == (401, "bad-signature")


@pytest.mark.parametrize("header", ["x-kubespoke-cluster", "x-kubespoke-request-sha256"])
def test_a_true_signature_that_leaves_out_a_binding_is_refused(post, proof, monkeypatch, header):
    every = Proof.headers
    monkeypatch.setattr(
        Proof, "headers", lambda self: {k: v for k, v in every(self).items() if k != header}
    )
    body = proof()
    assert refusal(post(body)) == (401, "unsigned-header")
    body["authorization"] += f", SignedHeaders={header}"
    assert refusal(post(body)) == (400, "malformed")


@pytest.mark.parametrize(
    "edit",
    [
        {"format": 2},
        {"url": "http://127.0.0.1:9/"},
        {"session_token": "a\r\nHost: 127.0.0.1:9"},
        {"authorization": "Bearer x"},
        {"date": "20261399T000000Z"},
        {"cluster": ["a"]},
        {"certificate_request": "\ud800"},
    ],
    ids=lambda edit: next(iter(edit)),
)
def test_a_field_that_is_unknown_or_ill_formed_is_refused(post, proof, edit):
    assert refusal(post(proof() | edit)) == (400, "malformed")


@pytest.mark.parametrize("body", [b"\xff", b"[]", b'{"format": 1}', b"[" * 9000], ids=len)
def test_a_body_that_is_no_proof_is_refused(post, body):
    assert refusal(post(body)) == (400, "malformed")


def test_a_certificate_request_must_be_whole_and_signed_by_its_key(post, proof):
    head, *lines, tail = OTHER_REQUEST.splitlines()
    der = base64.b64decode("".join(lines))
    for damaged in (der[:-9], der[:-1] + bytes([der[-1] ^ 1])):
        pem = f"{head}\n{base64.b64encode(damaged).decode()}\n{tail}\n"
        assert refusal(post(proof(pem))) == (400, "malformed")


@pytest.mark.parametrize(
    ("key", "hashing"),
    [
        (rsa.generate_private_key(65537, 1024), hashes.SHA256()),
        (rsa.generate_private_key(3, 2048), hashes.SHA256()),
        (ec.generate_private_key(ec.SECP256K1()), hashes.SHA256()),
        (ed25519.Ed25519PrivateKey.generate(), None),
    ],
    ids=["short", "exponent", "curve", "kind"],
)
def test_an_unsound_key_is_refused(post, proof, key, hashing):
    asked = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key, hashing)
    pem = asked.public_bytes(serialization.Encoding.PEM).decode()
    assert refusal(post(proof(pem))) == (400, "unsound-key")


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_request_is_refused_whether_or_not_it_says_its_length(post, chunked):
    body = b" " * (16 * 1024 + 1)
    assert refusal(post(iter([body]) if chunked else body)) == (413, "oversized")


def test_grants_and_refusals_are_logged_without_credentials(issuer, post, proof, keys):
    body = proof()
    post(body)
    post(body | {"session_token": keys.token + "x"})
    journal = issuer.journal(ISSUER)
    granted, refused = map(json.loads, journal.splitlines()[-2:])
    assert granted["caller"] == "arn:aws:sts::123456789012:assumed-role/Researcher/ada"
    assert (refused["event"], refused["reason"]) == ("refused", "bad-signature")
    assert keys.token not in journal
    assert body["authorization"][-64:] not in journal


def test_it_answers_the_nlbs_probe(cluster, issuer):
    url = f"https://{issuer.host.address}:8443/healthz"
    assert request(url, tls=cluster.tls(signer=None)) == (200, "ok")
