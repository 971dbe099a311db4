"""Builds and downloads, side by side, what the drills would otherwise wait for in turn."""

from concurrent.futures import ThreadPoolExecutor

from infra.release import upstream
from infra.release.support import SUPPORTED
from sandbox.amis import DEBIAN
from sandbox.registry.images import add_stand_ins
from sandbox.registry.store import Store
from sandbox.toolchain import builds, mirror
from sandbox.toolchain.binaries import install
from sandbox.toolchain.images import debian_tree, host_image


def report(line: str) -> None:
    print(line, flush=True)


def build() -> None:
    binaries = (
        *upstream.api_binaries(SUPPORTED[-1]),
        *upstream.node_binaries(SUPPORTED[-1]),
        *upstream.etcd_binaries(upstream.ETCD_VERSION),
        *upstream.monitor_binaries(),
    )
    mirror.publish(binaries, report)


def build_pulumi() -> None:
    for each in (builds.PULUMI, builds.KUBERNETES_PROVIDER):
        each.make(report)


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        # Two at once, since a build leaves a core idle while it fetches and while it links.
        running = [pool.submit(build), pool.submit(build_pulumi)]
        install(with_images=True, report=report)
        debian_tree(host_image(DEBIAN[max(DEBIAN)]), report)
        add_stand_ins(Store(), report)
        for each in running:
            each.result()
