from datetime import timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from infra.keys.certificates import create_ca, issue, load_key

CA = create_ca("test")


def parsed(pair):
    return x509.load_pem_x509_certificate(pair.certificate.encode())


def certificate(name="test", ca=CA, **options):
    return parsed(issue(ca, name, lifetime=timedelta(days=1), **options))


def strictly():
    return PolicyBuilder().store(Store([parsed(CA)]))


@pytest.mark.parametrize("name", [x509.DNSName("api.test"), x509.IPAddress(ip_address("10.0.0.1"))])
def test_a_strict_client_accepts_a_server_under_each_of_its_names(name):
    server = certificate(serves=["api.test", "10.0.0.1"])
    assert strictly().build_server_verifier(name).verify(server, []) == [server, parsed(CA)]


def test_a_client_certificate_cannot_serve():
    usages = (
        certificate(client=True).extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    )
    assert list(usages) == [x509.ExtendedKeyUsageOID.CLIENT_AUTH]


def test_another_cas_certificate_is_refused():
    stranger = certificate(ca=create_ca("test"), serves=["api.test"])
    with pytest.raises(VerificationError):
        strictly().build_server_verifier(x509.DNSName("api.test")).verify(stranger, [])


def test_groups_become_organizations_and_a_long_name_is_cut_to_the_legal_length():
    subject = certificate("n" * 80, groups=["system:masters"], client=True).subject
    assert subject.rfc4514_string() == f"CN={'n' * 64},O=system:masters"


def test_a_key_does_not_show_in_a_log_or_traceback():
    assert "PRIVATE" not in f"{CA!r} {CA}"


@pytest.mark.parametrize(("rsa_key", "bits"), [(True, 2048), (False, 256)])
def test_only_an_rsa_certificate_may_encipher_keys(rsa_key, bits):
    ca = create_ca("ca", rsa_key=rsa_key)
    pair = issue(ca, "leaf", lifetime=timedelta(hours=1), client=True, rsa_key=rsa_key)
    issued = x509.load_pem_x509_certificate(pair.certificate.encode())
    assert (load_key(ca.key).key_size, issued.public_key().key_size) == (bits, bits)
    assert (
        issued.extensions.get_extension_for_class(x509.KeyUsage).value.key_encipherment is rsa_key
    )
