"""Builds and downloads, side by side, what the drills would otherwise wait for in turn."""

from concurrent.futures import ThreadPoolExecutor

from infra.release import upstream
from infra.release.addons import KUEUE
from infra.release.support import SUPPORTED
from sandbox.amis import DEBIAN
from sandbox.registry.images import add_stand_ins
from sandbox.registry.store import Store
from sandbox.toolchain import builds, mirror
from sandbox.toolchain.binaries import install
from sandbox.toolchain.images import debian_tree, host_image


def report(line: str) -> None:
    print(line, flush=True)


if __name__ == "__main__":
    version = SUPPORTED[-1]
    with ThreadPoolExecutor() as pool:
        # Two at once, since a build leaves a core idle while it fetches and while it links.
        others = (*upstream.etcd_binaries(upstream.ETCD_VERSION), *upstream.monitor_binaries())
        running = [
            pool.submit(mirror.publish, binaries, report)
            for binaries in (upstream.api_binaries(version), others)
        ]
        install(with_images=True, report=report)
        debian_tree(host_image(DEBIAN[max(DEBIAN)]), report)
        add_stand_ins(Store(), report)
        for each in running:
            each.result()
        # Beside the nodes' binaries, for the same reason.
        queues = pool.submit(builds.kueue(KUEUE.version).make, report)
        mirror.publish(upstream.node_binaries(version), report)
        for name in ("metrics-server", "netpol"):
            builds.addon(name).make(report)
        queues.result()
