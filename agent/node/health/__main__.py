"""Watches this node's health, and tests it."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from agent.daemon import flags, run_daemon
from agent.node.api import connect_by
from agent.node.health import checks
from agent.node.health.checks import Check, Reader
from agent.node.health.daemon import Health
from agent.node.health.gpus import Gpus
from agent.node.health.trial import run_test
from infra.protocol.health import TEST_FILE
from infra.protocol.node import HEALTH_UNIT


async def main(options: Namespace) -> None:
    root: Path = options.root
    readers: list[Reader] = [
        *([Gpus(options.gpus).check] if options.gpus else []),
        *([partial(checks.efa, root / "dev/infiniband", options.efa)] if options.efa else []),
    ]
    devices = [Check(read=read, lasting=True) for read in readers]
    services = [
        partial(checks.containerd, root / "run/containerd/containerd.sock"),
        *([partial(checks.kubelet, options.kubelet_port)] if options.kubelet_port else []),
    ]
    disks = (partial(checks.disk, root / each) for each in ("var/tmp", "var/lib/kubelet"))
    polled = [
        *devices,
        *(Check(read=read, seconds=options.threshold, once_well=True) for read in services),
        *(Check(read=read, seconds=options.threshold) for read in disks),
        Check(read=checks.notices, reads=1),
    ]
    test = partial(run_test, devices, root / TEST_FILE.lstrip("/"), options.interval)
    boot = (root / "proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
    async with connect_by(options.kubeconfig, HEALTH_UNIT) as api:
        health = Health(api, options.node, boot, root / "run/kubespoke/health.json")
        await health.run(root / "dev/kmsg", polled, test, options.interval)


_NUMBERS = dict.fromkeys(("gpus", "efa", "kubelet_port", "interval", "threshold"), int)
parser = flags(__doc__, kubeconfig=Path, root=Path, **_NUMBERS)
parser.add_argument("node")
run_daemon(main, parser)
