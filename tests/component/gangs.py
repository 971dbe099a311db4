"""A control plane on loopback with its add-ons and simulated nodes, for gangs and jobs."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from control_plane.api.configs import SCHEDULER, kubeconfig_file
from control_plane.daemons import Gangs
from infra.files import write_file
from infra.protocol.gangs import COSCHEDULING_API, GANG_LABEL
from infra.release.programs import programs_of
from kubespoke.operations.clients.credentials.kubeconfig import merge
from kubespoke.operations.clients.kubernetes import NATIVE_GROUPS, api_through, path
from spokes.addons import catalog
from tests.built import NEWEST
from tests.component.addons import access_to, apply_all
from tests.component.loopback import Cluster
from tests.fleets import edited, plan_of
from tests.waiting import eventually

GPU_POOL = {
    "instance_type": "p5.48xlarge",
    "zone": "us-east-1a",
    "cidr": "10.64.64.0/18",
    "max": 12,
    "mounts": {"/mnt/shared": "fs-0123456789abcdef0"},
}
FLEET = {
    "defaults.gang_scheduling": True,
    "clusters.alpha.max_nodes": 500,
    "clusters.alpha.pools.gpu": GPU_POOL,
    "clusters.alpha.access": {
        "arn:aws:iam::123456789012:role/Researcher": ["researchers", "vision", "auditors"]
    },
    "clusters.alpha.groups": {"vision": {"namespaces": ["vision"]}, "auditors": {"role": "view"}},
}


class _GangCluster(Cluster):
    def _plan(self, edits):
        return replace(super()._plan(edits), gang_scheduling=True)


@contextmanager
def gang_plane(account, directory, *, kubernetes=NEWEST):
    """No scheduler runs yet."""
    (directory / "project").mkdir()
    version = {"defaults.kubernetes": kubernetes, "defaults.binaries": "upstream"}
    fleet = edited(directory / "project", FLEET | version)
    edits = {"etcd_members": 1, "kubernetes": kubernetes}
    with ExitStack() as stack:
        cluster = _GangCluster(account, directory, edits)
        stack.callback(cluster.close)
        yield Plane(cluster, fleet, stack)


class Plane:
    def __init__(self, cluster, fleet, stack):
        self.cluster, self.fleet, self.plan = cluster, fleet, plan_of("alpha", fleet)
        cluster.boot_etcd("etcd-0", "events-etcd-0")
        self.api = cluster.machine("api")
        self.api.boot_api("kube-controller-manager")
        apply_all(cluster, self.api, catalog.render(self.plan, cluster.account.id, "aws"))
        if self.plan.native_gangs:
            self.api.start_daemon(Gangs.name)
        self._stack, self._simulation = stack, None
        self.use(self.api)
        stack.callback(self._stop_nodes)
        eventually(lambda: self.get("serviceaccounts", "default"))

    def use(self, api):
        """From now on, tests and new nodes call this host."""
        self.api = api
        self.objects = self._stack.enter_context(api_through(access_to(self.cluster, api)))
        self.admin = self.kubeconfig("admin", "system:masters")
        self.researcher = self.kubeconfig("ada", "researchers")

    def kubeconfig(self, name, group):
        access = replace(access_to(self.cluster, self.api, name, [group]), context="alpha")
        merge(file := self.cluster.directory / f"{name}.kubeconfig", [access])
        return file

    @contextmanager
    def scheduler(self, *flags, **connection):
        """Ours, as its spec has it but for these flags and `clientConnection` settings."""
        config = json.loads(self.api.host.path(SCHEDULER).read_text())
        config["clientConnection"] |= connection
        file = self.api.host.path(f"scheduler-{len(self.api.processes)}.json")
        file.write_text(json.dumps(config))
        process = self.api.start("kube-scheduler", f"--config={file}", *flags)
        self.api.processes[file.stem] = process
        with self._leading(process):
            yield process

    @contextmanager
    def stock_scheduler(self):
        """At its defaults."""
        plan, binary = self.cluster.plan, self.api.host.path("stock-scheduler")
        [stock] = [each for each in programs_of(plan).api if each.name == "kube-scheduler"]
        write_file(binary, stock.read(plan.download_mirror), 0o755)
        kubeconfig = self.api.host.path(kubeconfig_file("scheduler"))
        argv = [binary, f"--kubeconfig={kubeconfig}", "--secure-port=0"]
        with self.api.host.path("stock-scheduler.log").open("a") as log:
            process = subprocess.Popen(argv, stdout=log, stderr=log)
        with self._leading(process):
            yield process

    @contextmanager
    def _leading(self, scheduler):
        try:
            eventually(self.leader)
            yield
        finally:
            scheduler.kill()
            scheduler.wait()
            # Or the next one would wait for this one's lease to run out.
            self.objects.if_there("DELETE", LEADER_LEASE)

    def leader(self):
        lease = self.objects.if_there("GET", LEADER_LEASE)
        return lease and lease["spec"].get("holderIdentity")

    def nodes(self, count):
        """Returns once there are just this many, and all take pods."""
        self._stop_nodes()
        argv = [sys.executable, "-m", "sandbox.nodes", "alpha", str(count), "--pool=gpu"]
        environment = os.environ | {"KUBECONFIG": str(self.admin)}
        self._simulation = subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE)
        assert count in map(int, self._simulation.stdout)

        def untainted():
            nodes = list(self.objects.each(path("nodes")))
            return len(nodes) == count and not any(node["spec"].get("taints") for node in nodes)

        eventually(untainted, seconds=120)

    def _stop_nodes(self):
        if self._simulation:
            self._simulation.kill()
            self._simulation.communicate()

    def get(self, kind, name):
        return self.objects.if_there("GET", path(kind, "default", name))

    def create(self, kind, body):
        return self.objects.call("POST", path(kind, "default"), body)

    def delete(self, kind, name):
        self.objects.call("DELETE", path(kind, "default", name))

    def pods(self, **selectors):
        return list(self.objects.each(path("pods", "default"), **selectors))

    def bound(self):
        """How many pods of each set have a node."""
        pods = self.pods(fieldSelector="spec.nodeName!=")
        return dict(Counter(pod["metadata"]["labels"][GANG_LABEL] for pod in pods))

    def group(self, name, size):
        kind = {"apiVersion": COSCHEDULING_API, "kind": "PodGroup"}
        self.create("podgroups", kind | {"metadata": {"name": name}, "spec": {"minMember": size}})

    def pod(self, name, gang, **spec):
        about = {"name": name, "labels": {GANG_LABEL: gang} if gang else {}}
        self.create("pods", {"metadata": about, "spec": WHOLE_NODE | spec})

    def stateful_set(self, name, size, **pod):
        template = {"metadata": {"labels": {GANG_LABEL: name}}, "spec": WHOLE_NODE | pod}
        spec = {
            "replicas": size,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": {GANG_LABEL: name}},
            "template": template,
        }
        self.create("statefulsets", {"metadata": {"name": name}, "spec": spec})

    def gang(self, name, size, **pod):
        self.group(name, size)
        self.stateful_set(name, size, **pod)

    def clear(self):
        def empty():
            self.objects.raw("DELETE", path("pods", "default"), {"gracePeriodSeconds": 0})
            return not self.pods()

        for kind in ("statefulsets", "podgroups"):
            self.objects.raw("DELETE", path(kind, "default"))
        eventually(empty)
        self.objects.if_there("DELETE", path(NATIVE_GROUPS, "default"))


LEADER_LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"
WHOLE_NODE = {
    "containers": [{"name": "c", "image": "i", "resources": {"limits": {"nvidia.com/gpu": 8}}}]
}
