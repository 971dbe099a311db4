"""How the everyday commands grow with the fleet."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measuring import ROOT, Figure, seconds

KUBESPOKE = Path(sys.executable).with_name("kubespoke")

_FLEET = """\
name: wide
region: us-east-1
zones: [us-east-1a, us-east-1b, us-east-1c]
hub: {cidr: 10.0.0.0/20, vpn_cidr: 10.2.0.0/22}
spokes_cidr: 10.128.0.0/9
defaults: {kubernetes: "1.34.3", image: ami-0123456789abcdef0, binaries: packaged}
clusters:
"""
_CLUSTER = """\
  c{n}:
    cidr: 10.{n}.0.0/16
    max_nodes: 500
    pools:
      system: {{instance_type: m7i.xlarge, zone: us-east-1a, cidr: 10.{n}.16.0/22, max: 20}}
      gpu: {{instance_type: p5.48xlarge, zone: us-east-1b, cidr: 10.{n}.128.0/18, max: 480}}
"""


def wide_fleet(directory: Path, clusters: int) -> Path:
    path = directory / "fleet.yaml"
    path.write_text(_FLEET + "".join(_CLUSTER.format(n=128 + n) for n in range(clusters)))
    return path


def check(scratch: Path) -> Iterator[Figure]:
    fleet = wide_fleet(scratch, 100)
    value = median(seconds(KUBESPOKE, "check", "-f", fleet) for _ in range(5))
    yield Figure(name="check of 100 clusters", value=value, target=2, unit="s")


def preview(scratch: Path) -> Iterator[Figure]:
    with _sandbox(scratch, "--no-hosts", "-f", ROOT / "examples/7500-nodes.yaml") as timed:
        # In turns, so that a slow spell of the machine falls on both.
        rounds = [
            [timed("pulumi", "preview", "-s", stack) for stack in ("frontier", "canary")]
            for _ in range(3)
        ]
    large, small = map(median, zip(*rounds, strict=True))
    name = f"preview of frontier ({large:.1f} s) against canary ({small:.1f} s)"
    yield Figure(name=name, value=large / small, target=1.3, unit="times")


def unreachable(scratch: Path) -> Iterator[Figure]:
    fleet = wide_fleet(scratch, 1)
    small = "    control_plane: {api_servers: 1, etcd_members: 1, events_etcd_members: 1}\n"
    fleet.write_text(fleet.read_text().replace("vpn_cidr: 10.2.0.0/22", "vpn: false") + small)
    with _sandbox(scratch, "-f", fleet) as timed:
        for command in (("kubeconfig", "c128"), ("logs", "wide-c128-etcd-0")):
            value = timed("kubespoke", *command, refusal="the hub is unreachable")
            yield Figure(name=f"{command[0]} with the VPN off", value=value, target=10, unit="s")


@contextmanager
def _sandbox(scratch: Path, *options: str | Path) -> Iterator[Callable[..., float]]:
    """Gives a function that times a command on the operator's machine."""
    env = os.environ | {"KUBESPOKE_SANDBOX": str(scratch / "sandbox")}
    try:
        seconds(KUBESPOKE, "sandbox", "up", *options, env=env)
        yield partial(seconds, KUBESPOKE, "sandbox", "exec", "--", env=env)
    finally:
        seconds(KUBESPOKE, "sandbox", "down", env=env)
