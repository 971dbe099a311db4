"""Cache replicas beside a loopback API server, with the permissions that the add-ons give."""

import http.client
import json
from dataclasses import replace
from urllib.parse import urlencode

from benchmarks.loadtest.cluster import without_issuer
from control_plane.daemons import Cache
from control_plane.specs import render_specs
from infra.plan.cache import CachePlan
from infra.plan.manifests import manifest
from tests.component.addons import apply_all
from tests.component.loopback import request
from tests.waiting import eventually


class Rig:
    def __init__(self, cluster, resources, namespaces=(), **changes):
        self.cluster = cluster
        self.etcd, _ = cluster.boot_etcd("etcd-0", "events-etcd-0")
        self.api = cluster.machine("api")
        self.api.boot_api()
        self.admin = cluster.tls()
        self.node = self.signed("system:node:n1", "system:nodes")
        plan = CachePlan(replicas=1, instance_type="m7i.large", resources=resources)
        plan = replace(cluster.plan, cache=plan, **changes)
        made = [manifest("v1", "Namespace", name) for name in namespaces]
        apply_all(cluster, self.api, [*made, *Cache(plan).rbac()])
        spec = render_specs(plan, cluster.account.id)[0]["cache"]
        cluster.specs["cache"] = without_issuer(spec)

    def replica(self, *flags, ready=True):
        machine = self.cluster.machine("cache")
        machine.boot_cache(self.api, *flags)
        if ready:
            eventually(lambda: self.health(machine, "/readyz")[0] == 200)
        return machine

    def address(self, machine):
        if address := getattr(machine, "address", None):
            return address
        return f"{machine.host.address}:{6443 if machine is self.api else 8444}"

    def health(self, machine, path):
        return request(f"http://{machine.host.address}:9441{path}")

    def metric(self, machine, name):
        lines = (line.split() for line in self.health(machine, "/metrics")[1].splitlines())
        return next(float(line[1]) for line in lines if line[0] == f"kubespoke_cache_{name}")

    def leaf(self, user, *groups):
        leaf = self.cluster.certificate(user, *groups)
        (pair := self.cluster.directory / f"{user}.pem").write_text(leaf.certificate + leaf.key)
        return pair

    def signed(self, user, *groups):
        tls = self.cluster.tls(signer=None)
        tls.load_cert_chain(self.leaf(user, *groups))
        return tls

    def open(self, machine, path, *, method="GET", body=None, tls=None, headers=None, **query):
        """The response, unread. The API server is asked as an administrator, a cache as a node."""
        tls = tls or (self.admin if machine is self.api else self.node)
        connection = http.client.HTTPSConnection(self.address(machine), context=tls, timeout=60)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": kind, "Connection": "close"} | (headers or {})
        target = f"{path}?{urlencode(query)}"
        connection.request(method, target, body and json.dumps(body), headers)
        return connection.getresponse()

    def ask(self, machine, path, **options):
        with self.open(machine, path, **options) as response:
            return response.status, json.load(response)

    def write(self, method, path, body=None):
        status, answer = self.ask(self.api, path, method=method, body=body)
        assert status < 300, answer
        return answer
