import re
from pathlib import Path

import pytest

from tests.component.vpn.openvpn import free_port, running
from tests.waiting import eventually

CONNECTED = "Initialization Sequence Completed"


@pytest.fixture
def imported(account):
    """What ACM is given, since it never gives a key back."""
    seen = {}

    def keep(params, **_):
        seen.update(params)

    event = "provide-client-params.acm.ImportCertificate"
    account.session.events.register(event, keep)
    yield seen
    account.session.events.unregister(event, keep)


def on_loopback(profile, port):
    """The issued profile, changed only in where the endpoint is."""
    text = Path(profile).read_text().replace("remote-random-hostname\n", "")
    text, moved = re.subn(r"(?m)^remote .*$", f"remote 127.0.0.1 {port}", text)
    assert moved == 1
    Path(profile).write_text(text)
    return Path(profile)


def test_openvpn_accepts_an_issued_profile_and_refuses_a_revoked_one(imported, hub):
    hub.up()
    hub.ok("issue", "ada")
    hub.ok("issue", "bob")
    hub.ok("revoke", "bob", "--yes")
    port, server = free_port(), Path("server.conf")
    server.write_text(
        f"mode server\ntls-server\ndev-type tun\nlocal 127.0.0.1\nport {port}\ndh none\n"
        "remote-cert-tls client\n"
        f"<ca>\n{imported['CertificateChain'].decode()}</ca>\n"
        f"<cert>\n{imported['Certificate'].decode()}</cert>\n"
        f"<key>\n{imported['PrivateKey'].decode()}</key>\n"
        f"<crl-verify>\n{hub.revocation_list()}</crl-verify>\n"
    )

    def logs(log, text):
        def probe():
            assert text in log(), log()
            return True

        eventually(probe, seconds=30, interval=0.05)

    with running(server) as endpoint:
        logs(endpoint, CONNECTED)
        with running(on_loopback("bob.ovpn", port)) as bob:
            logs(endpoint, "certificate revoked: CN=bob")
            with running(on_loopback("ada.ovpn", port)) as ada:
                logs(ada, CONNECTED)
            assert CONNECTED not in bob()
        assert re.findall(r"\[(\w+)\] Peer Connection Initiated", endpoint()) == ["ada"]
