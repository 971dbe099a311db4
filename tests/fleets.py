"""The sample fleets, and edited copies of them."""

from copy import deepcopy
from pathlib import Path

from ruamel.yaml import YAML

from infra.fleet import load_fleet
from infra.plan.cluster import plan_cluster

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "fleet.yaml"
LARGE = ROOT / "examples/7500-nodes.yaml"
TEAMS = ROOT / "examples/teams.yaml"
LAB = ROOT / "examples/lab.yaml"


def edited(directory, edits, source=DEMO):
    """Writes a copy of a fleet file. `edits` maps dotted paths to values, or to None to delete."""
    yaml = YAML(typ="safe", pure=True)
    fleet = yaml.load(source)
    for path, value in edits.items():
        *parents, key = path.split(".")
        node = fleet
        for parent in parents:
            node = node.setdefault(parent, {})
        if value is None:
            del node[key]
        else:
            node[key] = deepcopy(value)  # or a later edit below it would change the caller's
    target = directory / "fleet.yaml"
    yaml.dump(fleet, target)
    return target


def plan_of(cluster, fleet=DEMO):
    return plan_cluster(load_fleet(fleet), cluster)


EVERY_POOL_OPTION = {
    "instance_type": "p5.48xlarge",
    "image": "ami-0fedcba9876543210",
    "zone": "us-east-1b",
    "cidr": "10.65.32.0/22",
    "min": 1,
    "max": 2,
    "prefixes": 2,
    "labels": {"example.com/team": "Vision"},
    "taints": ["nvidia.com/gpu:NoSchedule", "team=vision:NoExecute"],
    "root_disk_gib": 500,
    "capacity_reservation": "cr-0123456789abcdef0",
    "placement_group": True,
    "efa_interfaces": 3,
    "preload": ["docker.io/library/busybox:1.37.0"],
    "mounts": {"/mnt/data": "fs-0123456789abcdef0", "/mnt/home": "filer.example.com:/home"},
    "architecture": "amd64",
    "root_disk_throughput": 1000,
    "instance_store": "raid0",
    "security_groups": ["sg-0123456789abcdef0"],
    "kubelet": {"cpuManagerPolicy": "static"},
    "boot_script": "echo booting",
    "tags": {"Team": "vision"},
}
"""For the demo's `beta`. It lacks `spot` and `capacity_block`, which rule out a reservation."""
