"""The real health daemon for one simulated node, with a directory as its host. Tests use it too."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gang_plane import GangPlane
from benchmarks.loadtest.cluster import Cluster, url_of
from benchmarks.loadtest.machine import Machine
from infra.files import write_file
from infra.keys.names import KUBERNETES_CA
from infra.plan import ports
from sandbox.processes import python
from sandbox.waiting import wait_for


@dataclass(frozen=True)
class HealthHost:
    root: Path

    def log(self, message: str) -> None:
        with (self.root / "dev/kmsg").open("a") as log:
            log.write(f"4,0,0,-;{message}\n")

    @property
    def journal(self) -> str:
        return (self.root / "journal").read_text()


def node_kubeconfig(
    api: Machine, cluster: Cluster, root: Path, *subject: str, cache: Machine | None = None
) -> Path:
    """As the agent writes one, with a certificate for this user and these groups."""
    pair, trust = cluster.certificate(*subject), cluster.keyring.bundle(KUBERNETES_CA)
    servers = [{"server": url_of(api), "certificate-authority": f"{root}/trust"}]
    if cache:
        address = cache.host.address
        servers.append({"server": f"https://{address}:{ports.CACHE}", "tls-server-name": address})
    user = {"client-certificate": f"{root}/crt", "client-key": f"{root}/key"}
    config = json.dumps({"clusters": [{"cluster": s} for s in servers], "users": [{"user": user}]})
    for name, text in {
        "crt": pair.certificate,
        "key": pair.key,
        "trust": trust,
        "kubeconfig": config,
    }.items():
        write_file(root / name, text.encode(), 0o600)
    return root / "kubeconfig"


@contextmanager
def health_daemon(plane: GangPlane, node: str, root: Path) -> Iterator[HealthHost]:
    """It has reported once by the time that this gives its host."""
    write_file(root / "proc/sys/kernel/random/boot_id", b"first\n", 0o644)
    write_file(root / "dev/kmsg", b"", 0o644)
    numbers = {"gpus": 0, "efa": 0, "kubelet-port": 0, "interval": 10, "threshold": 60}
    kubelet = (f"system:node:{node}", "system:nodes")
    kubeconfig = node_kubeconfig(plane.api, plane.cluster, root, *kubelet)
    given = numbers | {"root": root, "kubeconfig": kubeconfig}
    argv = python("agent.node.health", *(f"--{k}={v}" for k, v in given.items()), node)
    environment, host = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}, HealthHost(root)
    with (
        (root / "journal").open("w") as journal,
        subprocess.Popen(argv, env=environment, stdout=journal, stderr=journal) as daemon,
    ):
        try:
            wait_for("the daemon's first report", lambda: '"reported"' in host.journal, 60)
            yield host
        finally:
            daemon.kill()
