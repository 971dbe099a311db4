"""A cluster's real specs, keys and prepare step. Each host gets a loopback address of its own."""

import json
import re
import secrets
import shutil
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import cache
from http.client import HTTPConnection
from ipaddress import IPv4Address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agent.boot.host import Host
from benchmarks.loadtest.machine import Machine
from control_plane.daemons import Cache
from control_plane.specs import render_specs
from infra.aws.account import LiveAccount
from infra.files import write_file
from infra.keys.certificates import KeyPair, issue
from infra.keys.joining import CACHE, CACHE_GROUP
from infra.keys.names import KUBERNETES_CA
from infra.keys.proof import cluster_id
from infra.plan import ports
from infra.plan.cluster import ClusterPlan, EtcdPlan
from infra.plan.spec import HostSpec, References
from infra.protocol import access
from sandbox.plugins.kubernetes.cluster import Cluster as PluginClient
from sandbox.plugins.kubernetes.readiness import wait_until_ready
from sandbox.waiting import wait_for
from spokes.addons import catalog

ADMIN = ("bench", "system:masters")

Objects = Mapping[str, Callable[[], bytes]]

_CALLERS = ("WebhookConfiguration", "APIService", "CustomResourceDefinition")


@cache
def _shared_opt() -> TemporaryDirectory[str]:
    """Removed when the process ends."""
    return TemporaryDirectory(prefix="kubespoke-binaries-")


class Cluster:
    """Binaries are hundreds of megabytes, so all hosts find them in one `/opt`. Only with
    `uploading` do they pass through the bucket. The agent's own daemons need no `programs`."""

    machine_type = Machine

    def __init__(
        self,
        account: LiveAccount,
        directory: Path,
        plan: ClusterPlan,
        *,
        programs: bool = True,
        uploading: bool = False,
    ) -> None:
        self._programs, self._uploading = programs, uploading
        self.account, self.directory, self.machines = account, directory, list[Machine]()
        self._network = IPv4Address(f"127.{secrets.randbelow(200) + 20}.{secrets.randbelow(256)}.0")
        self.id = cluster_id(account.id, plan.region, plan.fleet, plan.name)
        self.bucket = plan.names.bucket(account.id)
        account.session.client("s3").create_bucket(Bucket=self.bucket)
        self.keyring = account.keyring(plan.names.secret_prefix)
        self.deploy(plan)

    def deploy(self, plan: ClusterPlan) -> None:
        """What a `pulumi up` does for hosts that launch later."""
        self.plan = self.on_loopback(plan)
        self.specs, objects = render_specs(self.plan, self.account.id)
        if not self._programs:
            self.specs = {name: replace(spec, programs={}) for name, spec in self.specs.items()}
            objects = {}
        self.objects = self.prepare(self.specs.values(), objects)
        s3 = self.account.session.client("s3")
        s3.put_object(Bucket=self.bucket, Key=access.KEY, Body=access.encode(plan.access))

    def prepare(self, specs: Iterable[HostSpec], objects: Objects) -> Objects:
        """Gives the objects that are in the bucket."""
        shared = set[str]()
        if not self._uploading:
            shared = {key for spec in specs for key in spec.programs.values()}
        for key in shared:
            if not (binary := Path(_shared_opt().name, "kubespoke", key)).exists():
                write_file(binary, objects[key](), 0o755)
        uploaded = {key: content for key, content in objects.items() if key not in shared}
        self.account.prepare(self.plan.names, uploaded, self.plan.rules)
        return uploaded

    def on_loopback(self, plan: ClusterPlan) -> ClusterPlan:
        def moved(etcd: EtcdPlan, first: int) -> EtcdPlan:
            numbered = enumerate(etcd.members, first)
            members = (replace(each, address=self._network + i) for i, each in numbered)
            return replace(etcd, members=tuple(members))

        return replace(plan, etcd=moved(plan.etcd, 10), events_etcd=moved(plan.events_etcd, 20))

    def machine(self, name: str) -> Machine:
        """A new host with blank disks."""
        members = {
            m.name: m.address for m in (*self.plan.etcd.members, *self.plan.events_etcd.members)
        }
        spec, number = self.specs[name], len(self.machines)
        references = References(
            region=self.plan.region,
            bucket=self.bucket,
            spec=spec.key,
            spec_sha256=spec.sha256,
            balancer="api.elb.test",
        )
        host = Host(
            references=references,
            spec=spec,
            instance_id=f"i-{number}",
            address=str(members.get(name, self._network + 100 + number)),
            root=self.directory / f"{name}-{number}",
        )
        if not self._uploading:
            host.root.mkdir()
            host.path("opt").symlink_to(_shared_opt().name)
        self.machines.append(self.machine_type(host))
        return self.machines[-1]

    def boot_etcd(self, *names: str) -> list[Machine]:
        machines = [self.machine(name) for name in names]
        for machine in machines:
            machine.boot_etcd()
        return machines

    def boot_cache(self, api: Machine, watchers: int) -> Machine:
        """A replica that has read everything. Its watchers may all show one certificate."""

        def is_current() -> bool:
            server = HTTPConnection(replica.host.address, ports.AGENT_METRICS, timeout=20)
            server.request("GET", "/metrics", headers={"Connection": "close"})
            with server.getresponse() as answer:
                stale = re.findall(rb"kubespoke_cache_stale_seconds\{.*\} (.*)", answer.read())
            return not any(map(float, stale))

        self.specs["cache"] = without_issuer(self.specs["cache"])
        replica = self.machine("cache")
        replica.boot_cache(api, f"--readers-per-caller={2 * watchers}")
        replica.await_ready(Cache.name, ports.AGENT_METRICS)
        wait_for("the cache to follow the API", is_current, 120, interval=0.25)
        return replica

    def certificate(self, user: str, *groups: str, signer: str = KUBERNETES_CA) -> KeyPair:
        ca = self.keyring.ca(signer)
        return issue(ca, user, groups=groups, lifetime=timedelta(days=1), client=True)

    def close(self) -> None:
        for machine in self.machines:
            machine.stop()
        # Binaries and preallocated logs are large. The hosts' own logs stay, for reading.
        for machine in self.machines:
            for bulky in ("opt", "var/lib"):
                shutil.rmtree(machine.host.path(bulky), ignore_errors=True)


def without_issuer(spec: HostSpec) -> HostSpec:
    """A cache host that signs its own certificates, as the issuer would."""
    certificates = {
        name: replace(each, profile=None, groups=[CACHE_GROUP] * (name == CACHE))
        for name, each in spec.certificates.items()
    }
    return replace(spec, certificates=certificates)


def url_of(api: Machine) -> str:
    return f"https://{api.host.address}:{ports.API_SERVER}"


def server_entry(cluster: Cluster, api: Machine) -> dict[str, str]:
    trust = cluster.keyring.bundle(KUBERNETES_CA)
    return {"server": url_of(api), "certificate-authority-data": _encoded(trust)}


def user_entry(pair: KeyPair) -> dict[str, str]:
    return {
        "client-certificate-data": _encoded(pair.certificate),
        "client-key-data": _encoded(pair.key),
    }


def provider_settings(server: dict[str, str], user: dict[str, str]) -> dict[str, str]:
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    return {"kubeconfig": json.dumps(kubeconfig), "context": "test"}


def _called_on_loopback(manifests: Iterable[Any]) -> Iterator[Any]:
    """The API server would dial a webhook or an aggregated API at a simulated pod's address, which
    is not this machine's. So such a Service becomes a name for loopback."""
    listed = list(manifests)
    called = json.dumps([each for each in listed if each["kind"].endswith(_CALLERS)])
    for each in listed:
        if each["kind"] == "Service" and f'"{each["metadata"]["name"]}"' in called:
            local = {"type": "ExternalName", "externalName": "127.0.0.1"}
            yield each | {"spec": each["spec"] | local}
        else:
            yield each


def apply_manifests(objects: PluginClient, manifests: Iterable[Any]) -> None:
    """Through the sandbox's plugin. An API server enforces a new policy about a second later."""
    for manifest in _called_on_loopback(manifests):
        live = objects.apply(manifest, force=True)
        if live["kind"] == "CustomResourceDefinition":
            wait_until_ready(objects, live)


def apply_addons(cluster: Cluster, api: Machine, plan: ClusterPlan) -> None:
    admin = user_entry(cluster.certificate(*ADMIN))
    client = PluginClient(provider_settings(server_entry(cluster, api), admin))
    found = catalog.Found(account_id=cluster.account.id, partition="aws", nlb="localhost")
    apply_manifests(client, catalog.render(plan, found))


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()
