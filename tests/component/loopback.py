"""The benchmark's control plane on loopback, from the demo's fleet, with what tests ask of it."""

import json
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request

from benchmarks.built import from_built
from benchmarks.loadtest import cluster, machine
from infra.client_tls import present
from infra.release.catalog import PACKAGED_KUBERNETES
from tests.fleets import edited, plan_of


class Machine(machine.Machine):
    def etcdctl(self, *arguments):
        argv = [self.host.path("/usr/local/bin/etcdctl-local"), *arguments]
        result = subprocess.run(argv, capture_output=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode(errors="replace")

    def probe(self):
        return request(f"http://{self.host.address}:6080/readyz")[0]


class Cluster(cluster.Cluster):
    machine_type = Machine

    def __init__(self, account, directory, edits, **options):
        self.directory, self._name = directory, f"t{secrets.token_hex(4)}"
        self._first_version = edits.get("kubernetes", "1.34.3")
        super().__init__(account, directory, self._plan(edits), **options)

    def update(self, **edits):
        self.deploy(self._plan(edits))

    def _plan(self, edits):
        kubernetes = edits.get("kubernetes", self._first_version)
        packaged = kubernetes in PACKAGED_KUBERNETES
        version = {"defaults.kubernetes": kubernetes if packaged else "1.34.3", "name": self._name}
        access = {"clusters.alpha.access": edits.get("access", {})}
        sizes = {
            f"clusters.alpha.control_plane.{k}": v
            for k, v in edits.items()
            if k not in ("kubernetes", "access")
        }
        self.fleet_file = edited(self.directory, version | access | sizes)
        plan = plan_of("alpha", self.fleet_file)
        return plan if packaged else from_built(plan, kubernetes)

    def tls(self, trust="kubernetes-ca", signer="kubernetes-ca"):
        """A strict client, with an administrator's certificate from `signer` if there is one."""
        context = ssl.create_default_context(cadata=self.keyring.bundle(trust))
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        if signer:
            present(context, self.certificate("tester", "system:masters", signer=signer))
        return context

    def api(self, machine, path, body=None, *, tls=None, token=None):
        url = f"https://{machine.host.address}:6443{path}"
        return request(url, body, tls=tls or self.tls(), token=token)


def request(url, body=None, *, tls=None, token=None):
    headers = {"Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    try:
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        with opener.open(urllib.request.Request(url, data, headers), timeout=20) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
