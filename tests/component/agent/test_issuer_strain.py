"""The real issuer, with an STS that misbehaves on cue."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from botocore.credentials import ReadOnlyCredentials

from infra.keys.certificates import certificate_request, new_key
from infra.keys.proof import PATH, STS_CALL, prove
from tests.component.loopback import request
from tests.waiting import eventually


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append((self.path, body))
        self.server.open.wait(30)
        status, code = self.server.answer
        if status:
            self.send_response_only(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            error = f"<Error><Code>{code}</Code><Message>the-token</Message></Error>"
            self.wfile.write(f"<ErrorResponse>{error}</ErrorResponse>".encode())


@pytest.fixture(scope="module")
def sts():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.open = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def _afresh(sts):
    sts.calls, sts.answer = [], (403, "InvalidClientTokenId")
    sts.open.set()


@pytest.fixture(scope="module")
def post(new_cluster, sts):
    cluster = new_cluster(programs=False)
    machine = cluster.machine("api")
    machine.install()
    endpoint = f"http://127.0.0.1:{sts.server_port}"
    limits = ("--concurrency=2", "--rate-per-key=3")
    machine.start_daemon("kubespoke-issuer", *limits, AWS_ENDPOINT_URL_STS=endpoint)
    keys = ReadOnlyCredentials("KEY", "made-up", "the-token")
    proof = asdict(prove(keys, cluster.id, certificate_request(new_key())))
    tls = cluster.tls(signer=None)

    def send(key):
        body = {"format": 1, **proof, "authorization": proof["authorization"].replace("KEY", key)}
        status, answer = request(f"https://{machine.host.address}:8443{PATH}", body, tls=tls)
        assert "the-token" not in answer + machine.journal("kubespoke-issuer")
        return status, json.loads(answer)["reason"]

    return send


@pytest.mark.parametrize(
    "answer",
    [(None, "Gone"), (500, "InternalFailure"), (400, "Throttling"), (307, "Moved"), (200, "Odd")],
)
def test_no_verdict_from_sts_is_no_refusal_and_no_redirect_is_followed(post, sts, answer):
    sts.answer = answer
    assert post(answer[1]) == (503, "sts-unavailable")
    assert sts.calls == [("/", STS_CALL)]


def test_expired_credentials_have_their_own_reason(post, sts):
    sts.answer = (403, "ExpiredToken")
    assert post("old") == (401, "expired-credentials")


def test_one_request_too_many_is_told_so_while_the_others_still_wait(post, sts):
    sts.open.clear()
    with ThreadPoolExecutor() as pool:
        waiting = pool.map(post, ["first", "second"])
        eventually(lambda: len(sts.calls) == 2, interval=0.01)
        assert post("third") == (429, "busy")
        sts.open.set()
        assert list(waiting) == [(401, "bad-signature")] * 2
    assert post("third") == (401, "bad-signature")


def test_a_runaway_caller_is_slowed_and_others_are_not(post):
    assert (429, "rate-limited") in [post("runaway") for _ in range(8)]
    assert post("bystander") == (401, "bad-signature")
