import socket
import ssl
import threading
from types import SimpleNamespace
from unittest import mock

import pytest

from kubespoke.operations.clients import https
from kubespoke.operations.clients.https import HubUnreachableError, UnavailableError, connect
from kubespoke.operations.status.asking import Inquiry

TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def test_a_socket_that_never_answers_is_an_unreachable_hub(monkeypatch):
    monkeypatch.setattr(https, "CONNECT_SECONDS", 0.1)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(HubUnreachableError, match=r"the hub is unreachable: .* connect the VPN"),
    ):
        connect(*silent.getsockname(), TLS)


def test_every_zones_address_is_tried_within_one_allowance(monkeypatch):
    waited = {}

    def vanish(address, timeout):
        waited[address[0]] = timeout
        raise TimeoutError

    zones = [f"127.0.0.{zone}" for zone in range(1, 7)]
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (z, 1)) for z in zones]
    )
    monkeypatch.setattr(socket, "create_connection", vanish)
    monkeypatch.setattr(https, "time", SimpleNamespace(monotonic=lambda: sum(waited.values())))
    with pytest.raises(HubUnreachableError):
        connect("api.elb.test", 1, TLS)
    assert waited == pytest.approx(dict.fromkeys(zones, 5 / 6))


def test_a_resolver_that_hangs_is_not_waited_for(monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(https, "CONNECT_SECONDS", 0.05)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: over.wait(30))
    with pytest.raises(HubUnreachableError, match="does not resolve"):
        connect("api.elb.test", 1, TLS)
    over.set()


def test_a_refused_connection_does_not_blame_the_hub():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match=r"^nothing serves at"):
            connect(*closed.getsockname(), TLS)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (socket.gaierror(socket.EAI_NONAME, "unknown"), "gives no address"),
        (socket.gaierror(socket.EAI_AGAIN, "try again"), "check that you are online"),
        ([[(0, 0, 0, "", ("0.0.0.0", 1)), (0, 0, 0, "", ("::", 1))]], "gives no address"),
    ],
)
def test_a_name_that_the_resolver_drops_does_not_blame_the_vpn(monkeypatch, answer, cause):
    monkeypatch.setattr(socket, "getaddrinfo", mock.Mock(side_effect=answer))
    monkeypatch.setattr(socket, "create_connection", lambda *_: pytest.fail("it connected"))
    shown = Inquiry(60).ask(connect, "alpha-1.elb.us-east-1.amazonaws.com", 1, TLS).get().why
    assert cause in shown
    assert "blocks DNS rebinding drops; allow elb.us-east-1.amazonaws.com there" in shown
    assert "VPN" not in shown
