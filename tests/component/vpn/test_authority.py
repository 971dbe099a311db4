"""The prepare step and the record, against the emulated account."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from cryptography import x509

from infra.errors import KubespokeError
from infra.plan.company import CompanyRules
from infra.vpn.endpoint import Endpoint
from infra.vpn.record import KEY, Certificate

DAY = timedelta(days=1)


def entry(name, serial, left=DAY):
    now = datetime.now(UTC)
    return Certificate(name=name, serial=serial, issued=now - 2 * DAY, expires=now + left)


def before_first(owner, method, interruption):
    """Lets another operator in just before the method's first call."""
    real, waiting = getattr(owner, method), [interruption]

    def interrupted(*arguments, **options):
        while waiting:
            waiting.pop()()
        return real(*arguments, **options)

    return mock.patch.object(owner, method, interrupted)


@pytest.fixture
def authority(account, hub):
    return account.vpn_ca(hub.up().names)


def test_the_endpoints_certificate_is_imported_once_for_each_ca(account, hub):
    assert account.vpn_certificate(hub.names) is None
    arn = account.prepare_vpn(hub.names, CompanyRules())
    assert (account.prepare_vpn(hub.names, CompanyRules()), account.vpn_certificate(hub.names)) == (
        arn,
        arn,
    )
    pem = account.session.client("acm").get_certificate(CertificateArn=arn)["Certificate"]
    server = x509.load_pem_x509_certificate(pem.encode())
    names = server.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == [f"vpn.{hub.names.fleet}.kubespoke.internal"]

    account.session.client("secretsmanager").delete_secret(
        SecretId=f"kubespoke/{hub.names.fleet}/hub/vpn-ca", ForceDeleteWithoutRecovery=True
    )
    renewed = account.prepare_vpn(hub.names, CompanyRules())
    assert arn != renewed == account.prepare_vpn(hub.names, CompanyRules())


def test_the_hubs_bucket_is_made_in_any_region(account, hub):
    elsewhere = type(account).connect("eu-west-1")
    names = replace(hub.names, region="eu-west-1")
    elsewhere.prepare_vpn(names, CompanyRules())
    assert elsewhere.vpn_ca(names).record.read() == []


def test_of_two_operators_who_write_at_once_neither_loses(account, hub, authority):
    ours, theirs = authority.record, account.vpn_ca(hub.names).record
    ours.add(entry("ada", "a"))
    with before_first(ours, "_write", lambda: theirs.revoke("ada")):
        ours.add(entry("bob", "b"))
    assert [(c.name, c.state) for c in ours.read()] == [("ada", "revoked"), ("bob", "valid")]


def test_an_import_that_lands_on_a_newer_one_is_put_right(account, hub, authority):
    for name in "ab":
        authority.record.add(entry(name, name))
    with before_first(Endpoint, "import_revocation_list", lambda: hub.ok("revoke", "b", "-y")):
        authority.record.revoke("a")
        account.enforce_revocations(hub.names, hub.endpoint_id)
    assert authority.enforced(account.vpn_endpoint(hub.names.fleet)).keys() == {0xA, 0xB}


def test_a_full_record_refuses_more_and_expired_certificates_make_room(authority):
    with mock.patch("infra.vpn.record.MAX_CERTIFICATES", 1):
        authority.record.add(entry("gone", "1", left=-DAY))
        authority.record.add(entry("ada", "2"))
        with pytest.raises(KubespokeError, match="is full"):
            authority.record.add(entry("bob", "3"))
    assert [certificate.name for certificate in authority.record.read()] == ["ada"]


def test_format_1_opens_and_a_record_that_does_not_is_never_replaced(account, hub, authority):
    stored = (
        '{"format": 1, "certificates": [{"name": "ada", "serial": "1f", "issued": '
        '"2026-01-01T00:00:00Z", "expires": "2126-01-01T00:00:00Z", "revoked": null}]}'
    )
    hub.s3.put_object(Bucket=hub.bucket, Key=KEY, Body=stored)
    assert [(c.name, c.serial, c.state) for c in authority.record.read()] == [
        ("ada", "1f", "valid")
    ]
    for content, message in [('{"format": 2}', "has format 2"), (stored[:50], "is damaged")]:
        hub.s3.put_object(Bucket=hub.bucket, Key=KEY, Body=content)
        with pytest.raises(KubespokeError, match=message):
            authority.record.add(entry("bob", "b"))
    hub.s3.delete_object(Bucket=hub.bucket, Key=KEY)
    with pytest.raises(KubespokeError, match="which says who is revoked, is gone"):
        account.prepare_vpn(hub.names, CompanyRules())
