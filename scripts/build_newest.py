"""Builds what `kubespoke sandbox up --build` needs for the newest Kubernetes."""

from concurrent.futures import ThreadPoolExecutor

from infra.release import upstream
from infra.release.support import SUPPORTED
from sandbox.toolchain import builds, mirror


def build_for_hosts() -> None:
    binaries = (
        *upstream.api_programs(SUPPORTED[-1]),
        *upstream.node_programs(SUPPORTED[-1]),
        *upstream.etcd_programs(upstream.ETCD_VERSION),
        *upstream.monitor_programs(),
    )
    mirror.publish(binaries, print)


if __name__ == "__main__":
    # Two at once, since a build leaves a core idle while it fetches and while it links.
    with ThreadPoolExecutor() as pool:
        for_hosts = pool.submit(build_for_hosts)
        for each in (builds.PULUMI, builds.KUBERNETES_PROVIDER):
            each.make(print)
        for_hosts.result()
