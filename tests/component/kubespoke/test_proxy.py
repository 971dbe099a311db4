"""Every client under HTTPS_PROXY, with a proxy and a stand-in for the API on loopback."""

import base64
import json
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from infra.client_tls import present, trusting
from infra.errors import KubespokeError
from infra.keys.certificates import create_ca, issue
from infra.plan import ports
from infra.plan.names import ClusterNames
from infra.release.downloads import unpack
from kubespoke.cli.credential import credential
from kubespoke.operations.clients.credentials import stack
from kubespoke.operations.clients.credentials.cache import Slot
from kubespoke.operations.clients.credentials.credential import Credential, Source
from kubespoke.operations.clients.credentials.kubeconfig import Access, merge
from kubespoke.operations.clients.https import call
from kubespoke.operations.clients.kubernetes import api_through, context_api
from kubespoke.operations.clients.proxy import bypasses_proxy, proxy_fault
from sandbox.toolchain.binaries import KUBECTL

CA, NLB = create_ca("kubernetes"), "alpha.elb.test"
NAMES = ClusterNames("demo", "alpha", "us-east-1")


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Api(Quiet):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", "13")
        self.end_headers()
        self.wfile.write(b'{"items": []}')


class Tunnel(Quiet):
    """Leads to the server's `port` on loopback, or refuses while that is None."""

    def do_CONNECT(self):
        self.server.asked.append(self.headers["Proxy-Authorization"])
        if self.server.port is None:
            self.send_error(403)
            return
        with socket.create_connection(("127.0.0.1", self.server.port)) as api, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {api: self.connection, self.connection: api}
            while ready := select.select(list(other), [], [], 10)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    break
                other[ready[0]].sendall(data)


@contextmanager
def serving(handler, ca=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if ca:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            present(tls, issue(ca, "api", lifetime=timedelta(hours=1), serves=[NLB]))
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def port(monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: real("127.0.0.1", *a, **k))
    with serving(Api, CA) as api:
        monkeypatch.setattr(ports, "API_BALANCER", api.server_port)
        yield api.server_port


@pytest.fixture(autouse=True)
def proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with serving(Tunnel) as server:
        server.asked, server.port = [], None
        monkeypatch.setenv("HTTPS_PROXY", f"http://ada:pass%21@127.0.0.1:{server.server_port}")
        yield server


def access_to(server, **cluster):
    trust = base64.b64encode(CA.certificate.encode()).decode()
    cluster |= {"server": f"https://{server}", "certificate-authority-data": trust}
    return Access(context="alpha", entry="alpha", cluster=cluster, user={"token": "made-up"})


def test_our_own_clients_all_go_past_the_proxy(port, proxy, tmp_path, monkeypatch):
    merge(config := tmp_path / "config", [access := access_to(f"{NLB}:{port}")])
    monkeypatch.setenv("KUBECONFIG", str(config))
    assert call(NLB, port, trusting(CA.certificate), "/readyz")[0] == 200
    for way_in in (api_through(access), context_api("alpha")):
        with way_in as client:
            assert client.call("GET", "/api/v1/nodes")["items"] == []
    assert proxy.asked == []


def test_a_contexts_own_proxy_is_used_and_an_empty_file_is_no_fault(
    port, proxy, tmp_path, monkeypatch
):
    own, proxy.port = {"proxy-url": f"http://127.0.0.1:{proxy.server_port}"}, port
    merge(config := tmp_path / "config", [access_to(f"{NLB}:{port}", **own)])
    (empty := tmp_path / "empty").touch()
    monkeypatch.setenv("KUBECONFIG", f"{empty}{os.pathsep}{config}")
    with context_api("alpha") as client:
        client.call("GET", "/api/v1/nodes")
    assert proxy.asked == [None]


@pytest.mark.parametrize("listed", [{}, {"no_proxy": "a.test"}, {"NO_PROXY": "a", "no_proxy": NLB}])
def test_a_proxy_that_refuses_is_named_with_a_command_that_mends_it(port, monkeypatch, listed):
    for name, value in listed.items():
        monkeypatch.setenv(name, value)
    fault = proxy_fault(NLB, port, CA.certificate)
    assert "HTTPS_PROXY sends kubectl and Pulumi to the proxy http://127.0.0.1:" in fault
    assert "403" in fault
    assert "pass" not in fault
    name = next(iter(listed), "NO_PROXY")
    script = f'{fault.split("`")[1]}; printf %s "${name}"'
    mended = subprocess.check_output(["sh", "-c", script], text=True)
    assert mended.startswith(listed.get(name, ""))
    monkeypatch.setenv(name, mended)
    assert proxy_fault(NLB, port, CA.certificate) is None


def test_a_proxy_that_inspects_tls_is_named(port, proxy):
    with serving(Api, create_ca("company")) as inspector:
        proxy.port = inspector.server_port
        assert "CERTIFICATE_VERIFY_FAILED" in proxy_fault(NLB, port, CA.certificate)


def test_a_proxy_that_gets_through_is_no_fault(port, proxy):
    proxy.port = port
    assert proxy_fault(NLB, port, CA.certificate) is None
    assert proxy.asked == ["Basic " + base64.b64encode(b"ada:pass!").decode()]


def test_the_proxy_is_not_blamed_for_an_api_that_is_down(port):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert proxy_fault(NLB, closed.getsockname()[1], CA.certificate) is None


def test_the_add_ons_stack_names_the_proxy_with_its_program_or_without(port, monkeypatch):
    account = SimpleNamespace(id="012345678901")
    monkeypatch.setattr(stack, "balancer_name", lambda *_: NLB)
    monkeypatch.setattr(stack, "published_bundle", lambda *_: CA.certificate)
    monkeypatch.setattr(stack.LiveAccount, "connect", lambda *_: account)
    with pytest.raises(KubespokeError, match=f'export NO_PROXY="{NLB}"'):
        stack.reachable_kubeconfig(account, NAMES, None)
    with pytest.raises(KubespokeError, match=f'export NO_PROXY="{NLB}"'):
        stack.stack_credential(account.id, NAMES, None)


def test_a_cache_hit_names_the_proxy_and_loads_no_sdk(port, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    source = Source(cluster="012345678901/r/demo/alpha", host=NLB, port=1, bundle=CA.certificate)
    expires = datetime.now(UTC) + timedelta(hours=1)
    Slot(source).write(Credential(certificate="cached", key="key", expires=expires))
    script = f"""
import socket, sys, typer
sys.modules.update(boto3=None, botocore=None, cryptography=None, kubernetes=None)
real = socket.getaddrinfo
socket.getaddrinfo = lambda _, *a, **k: real("127.0.0.1", *a, **k)
from infra.plan import ports
ports.API_BALANCER = {port}
from {credential.__module__} import credential
typer.run(credential)
"""
    command = [sys.executable, "-c", script, *source.arguments()]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(ended.stdout)["status"]["clientCertificateData"] == "cached"
    assert f'export NO_PROXY="{NLB}"' in ended.stderr


# The label is too long for DNS, so a kubectl that goes direct fails without sending a query.
UNKNOWN = f"{'a' * 64}.elb.test"


@pytest.mark.parametrize(
    "entry",
    [
        *("", "*", "a.test, *", UNKNOWN, f".{UNKNOWN}", "elb.test", ".ELB.test", "*.elb.test"),
        *("lb.test", "*elb.test", "elb.test:443", "elb.test:8443", "10.64.0.0/10"),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(entry, proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", entry)
    merge(config := tmp_path / "config", [access_to(UNKNOWN)])
    kubectl = [unpack(KUBECTL) / "bin/kubectl", f"--kubeconfig={config}", "--context=alpha"]
    ended = subprocess.run([*kubectl, "get", "--raw=/livez"], capture_output=True, text=True)
    assert ("no such host" in ended.stderr) is (proxy.asked == []), ended.stderr
    assert bypasses_proxy(UNKNOWN, 443) is (proxy.asked == [])
