import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import pytest
from botocore.exceptions import EndpointConnectionError
from cryptography import x509

from infra.vpn.endpoint import Endpoint


def certificate(profile):
    return x509.load_pem_x509_certificate(Path(profile).read_bytes().split(b"<cert>")[1])


def revoked(hub):
    return {entry.serial_number for entry in x509.load_pem_x509_crl(hub.revocation_list().encode())}


def states(hub):
    report = json.loads(hub.run("list", "--json").stdout)
    return [(row["name"], row["state"]) for row in report["certificates"]]


def test_a_profile_is_private_and_valid_for_as_long_as_it_says(hub):
    said = hub.up().ok("issue", "Ada@example.com", "--days", "30")
    profile = Path("ada@example.com.ovpn")
    issued = certificate(profile)
    assert profile.stat().st_mode & 0o777 == 0o600
    assert f"remote {hub.endpoint_id}." in profile.read_text()
    assert (issued.subject.rfc4514_string(), issued.public_key().key_size) == (
        "CN=ada@example.com",
        2048,
    )
    left = issued.not_valid_after_utc - datetime.now(UTC)
    assert timedelta(days=29) < left <= timedelta(days=30)
    assert f"valid until {issued.not_valid_after_utc:%F %R} UTC" in said
    name, state, _, expires, serial = hub.ok("list").splitlines()[1].split()
    assert (name, state, int(serial, 16)) == ("ada@example.com", "valid", issued.serial_number)
    assert expires == f"{issued.not_valid_after_utc:%F}"


def test_bad_input_overwrites_nothing_and_issues_nothing(hub):
    hub.up()
    Path("ada.ovpn").write_text("mine")
    for arguments, message in [
        (["ada"], "ada.ovpn exists"),
        (["ada", "-o", ".", "--force"], ". is not a plain file"),
        (["ada", "-o", "ada.ovpn/inside"], "cannot write ada.ovpn/inside"),
        (["../ada"], "../ada is not a name"),
        (["a" * 65], "is not a name"),
        (["bob", "--days", "3650"], "the VPN's CA expires in 3649 days"),
    ]:
        code, said = hub.refusal("issue", *arguments)
        assert (code, message in said) == (2, True), said
    assert (Path("ada.ovpn").read_text(), states(hub)) == ("mine", [])
    assert sorted(path.name for path in Path().iterdir()) == ["ada.ovpn", "fleet.yaml"]
    hub.ok("issue", "ada", "--force")
    assert certificate("ada.ovpn").subject.rfc4514_string() == "CN=ada"


def test_revoking_asks_and_then_covers_all_of_one_persons_certificates(hub):
    hub.up().ok("issue", "ada")
    hub.ok("issue", "ada", "-o", "laptop.ovpn")
    hub.ok("issue", "bob")
    assert hub.refusal("revoke", "adda") == (2, "adda has no VPN certificate; did you mean ada?")
    assert (hub.run("revoke", "ada", input="n\n").exit_code, hub.revocation_list()) == (1, None)
    assert "Revoked 2 certificates of ada" in hub.run("revoke", "ADA", input="y\n").stdout
    assert revoked(hub) == {certificate(f).serial_number for f in ("ada.ovpn", "laptop.ovpn")}
    assert states(hub) == [("ada", "revoked"), ("ada", "revoked"), ("bob", "valid")]
    authority = x509.load_pem_x509_certificate(Path("bob.ovpn").read_bytes())
    signed = x509.load_pem_x509_crl(hub.revocation_list().encode())
    assert signed.next_update_utc == authority.not_valid_after_utc


def test_only_that_persons_live_sessions_end_and_only_once_the_list_is_active(hub):
    """Nobody connects to the emulator, and its lists are never pending, so those are scripted."""
    hub.up().ok("issue", "ada")
    connections = [
        {"ConnectionId": id_, "CommonName": name, "Status": {"Code": code}}
        for id_, name, code in [
            ("1", "ada", "active"),
            ("2", "bob", "active"),
            ("3", "ada", "terminated"),
            ("4", "ada", "active"),
        ]
    ]
    pending, ended = ["pending"], []

    def answer(parsed, model, **_):
        if model.name == "DescribeClientVpnConnections":
            parsed["Connections"] = connections
        elif "CertificateRevocationList" in parsed and pending:
            parsed["Status"]["Code"] = pending[0]

    hub.ec2.meta.events.register("after-call", answer)
    hub.ec2.meta.events.register(
        "provide-client-params.ec2.TerminateClientVpnConnections",
        lambda params, **_: ended.append((params["ConnectionId"], list(pending))),
    )
    with mock.patch("infra.vpn.endpoint.time", sleep=lambda _: pending.clear()):
        assert "ended 2 sessions" in hub.ok("revoke", "ada", "--yes")
    assert ended == [("1", []), ("4", [])]


def test_an_interrupted_revocation_shows_and_running_it_again_finishes_it(hub):
    hub.up().ok("issue", "ada")
    lost = EndpointConnectionError(endpoint_url="ec2")
    with mock.patch.object(Endpoint, "import_revocation_list", side_effect=lost):
        assert "safe to try again" in hub.refusal("revoke", "ada", "--yes")[1]
    assert states(hub) == [("ada", "revoking")]
    assert hub.refusal("list")[1].startswith("the VPN still lets in ada")
    hub.ok("revoke", "ada", "--yes")
    assert revoked(hub) == {certificate("ada.ovpn").serial_number}


def test_whoever_was_revoked_before_or_while_the_vpn_was_off_stays_out(hub):
    hub.up().ok("issue", "ada")
    hub.ok("issue", "bob")
    hub.ok("revoke", "ada", "--yes")
    hub.down()
    hub.edit({"hub.vpn": False})
    assert "is off; set `hub.vpn: true`" in hub.run("revoke", "bob", "--yes").stderr
    assert revoked(hub.up()) == {certificate(f).serial_number for f in ("ada.ovpn", "bob.ovpn")}


def test_with_saml_the_profile_holds_no_key_and_revoking_is_the_providers(hub):
    provider = hub.account.session.client("iam").create_saml_provider(
        Name=hub.names.fleet, SAMLMetadataDocument="x" * 1000
    )
    federated = {"SAMLProviderArn": provider["SAMLProviderArn"]}
    hub.up({"Type": "federated-authentication", "FederatedAuthentication": federated})
    hub.ok("issue", "ada")
    profile = Path("ada.ovpn").read_text()
    assert ("auth-federate" in profile, "<key>" in profile, states(hub)) == (True, False, [])
    assert "your identity provider" in hub.refusal("revoke", "ada", "--yes")[1]
    assert hub.account.has_saml_vpn(hub.names.fleet)


@pytest.mark.parametrize("command", [["issue", "ada"], ["revoke", "ada", "--yes"], ["list"]])
def test_without_a_vpn_each_command_says_why(hub, command):
    fleet = hub.names.fleet
    assert hub.refusal(*command)[1].startswith(f"the hub of {fleet} is not up in us-east-1")
    hub.ec2.create_transit_gateway(**hub.tagged("transit-gateway"))
    assert hub.refusal(*command)[1].startswith(f"the VPN of {fleet} is not up in us-east-1")
    hub.edit({"hub.vpn": False})
    message = f"the VPN of {fleet} is off; set `hub.vpn: true` and run `pulumi up -s hub`"
    assert hub.refusal(*command) == (1, message)
