"""A control plane on loopback with its add-ons and simulated nodes, for gangs and jobs."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace

from benchmarks.gang_plane import WHOLE_NODE, GangPlane
from infra.protocol.gangs import GANG_LABEL
from kubespoke.operations.clients.kubernetes import path
from tests.built import NEWEST
from tests.component.loopback import Cluster
from tests.fleets import edited, plan_of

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
    def __init__(self, account, directory, edits, wanted):
        self._wanted = wanted
        super().__init__(account, directory, edits)

    def _plan(self, edits):
        """With the daemons that the add-ons' fleet file calls for."""
        own = {"addons": self._wanted.addons, "pools": self._wanted.pools}
        return replace(super()._plan(edits), gang_scheduling=True, **own)


@contextmanager
def gang_plane(account, directory, *, kubernetes=NEWEST, keys=None):
    """No scheduler runs yet. `keys` are further edits of the fleet file."""
    (directory / "project").mkdir()
    version = {"defaults.kubernetes": kubernetes, "defaults.binaries": "upstream"}
    fleet = edited(directory / "project", FLEET | version | (keys or {}))
    edits = {"etcd_members": 1, "kubernetes": kubernetes}
    with ExitStack() as stack:
        cluster = _GangCluster(account, directory, edits, plan_of("alpha", fleet))
        stack.callback(cluster.close)
        yield Plane(cluster, fleet, stack)


class Plane(GangPlane):
    def __init__(self, cluster, fleet, stack):
        self.fleet = fleet
        super().__init__(cluster, plan_of("alpha", fleet), stack)

    def use(self, api):
        super().use(api)
        self.researcher = self.kubeconfig("ada", "researchers")

    def delete(self, kind, name):
        self.objects.call("DELETE", path(kind, "default", name))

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
