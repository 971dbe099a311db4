"""A steady client on the operator's machine, and what came of its requests."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.waiting import eventually

VIEWER = {
    "apiVersion": "rbac.authorization.k8s.io/v1",
    "kind": "RoleBinding",
    "metadata": {"name": "steady-client"},
    "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
    "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": "default"}],
}


class Traffic:
    def __init__(self, log):
        self.log = log

    def requests(self, kind="read"):
        ended = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [request for request in ended if request["kind"] == kind]

    def failures(self, kind="read"):
        return [request for request in self.requests(kind) if request["outcome"] != 200]

    def wait_until_served_by(self, hosts):
        """Until 30 new requests in a row succeed, and are spread over just these hosts."""
        start, addresses = len(self.requests()), {host["address"] for host in hosts}

        def spread():
            latest = self.requests()[start:][-30:]
            assert [request["outcome"] for request in latest] == [200] * 30, latest
            assert {request["server"] for request in latest} == addresses, latest
            return True

        eventually(spread, seconds=120)


@contextmanager
def steady_client(driver, cluster):
    def kubectl(*argv, **options):
        return eventually(lambda: driver.kubectl(cluster, *argv, **options), interval=1)

    kubectl("apply", "--validate=false", "-f", "-", stdin=json.dumps(VIEWER))
    kubectl("auth", "can-i", "get", "configmaps", "--as=system:serviceaccount:default:default")
    settings = [
        kubectl("config", "view", "--minify", "-o=jsonpath={..server}").removeprefix("https://"),
        kubectl("get", "configmap", "kube-root-ca.crt", r"-o=jsonpath={.data.ca\.crt}"),
        kubectl("create", "token", "default").strip(),
    ]
    script = Path(__file__).with_name("steady_client.py")
    traffic = Traffic(driver.directory / f"{cluster}.requests")
    with (
        traffic.log.open("w") as log,
        driver.start("exec", "--", "python", script, stdin=subprocess.PIPE, stdout=log) as client,
    ):
        print(json.dumps(settings), file=client.stdin, flush=True)
        eventually(traffic.requests)
        yield traffic
        assert client.poll() is None
