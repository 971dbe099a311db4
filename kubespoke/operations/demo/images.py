"""The images that a fleet's add-ons pull in the sandbox: builds of their source, and stand-ins."""

from collections.abc import Callable, Sequence

from infra.plan.cluster import ClusterPlan
from infra.protocol.objects import GPU
from infra.release import addons
from infra.release.binaries import addons_of
from sandbox.registry.images import add_built_image, add_device_plugin
from sandbox.registry.store import Store
from sandbox.toolchain import builds
from spokes.addons.device_plugins import NVIDIA_IMAGE, efa_image
from spokes.jobs.plan import EFA

_BUILT = {
    addons.KUEUE: (builds.kueue(addons.KUEUE.version), "/manager"),
    addons.METRICS_SERVER: (builds.addon("metrics-server"), "/metrics-server"),
    addons.NETWORK_POLICIES: (builds.addon("netpol"), "/bin/netpol"),
    addons.LOAD_BALANCER_CONTROLLER: (builds.addon("load-balancer-controller"), "/controller"),
}
"""The DCGM exporter needs NVIDIA's library, and the EBS CSI driver sidecars that are no modules."""


def add_images(plans: Sequence[ClusterPlan], report: Callable[[str], None]) -> None:
    store, pools = Store(), [pool for plan in plans for pool in plan.pools]
    if any(pool.gpu for pool in pools):
        add_device_plugin(store, NVIDIA_IMAGE, GPU, report)
    if any(pool.efa_cards for pool in pools):
        add_device_plugin(store, efa_image(plans[0].region), EFA, report)
    for release, (build, path) in _BUILT.items():
        if any(release in addons_of(plan) for plan in plans):
            binary, as_command = build.make(report) / build.name, release is addons.NETWORK_POLICIES
            add_built_image(store, release.image, binary, path, as_command=as_command)
