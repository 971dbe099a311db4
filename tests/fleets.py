"""The sample fleets, and edited copies of them."""

from pathlib import Path

from ruamel.yaml import YAML

from infra.fleet import load_fleet
from infra.plan.cluster import plan_cluster

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "fleet.yaml"
LARGE = ROOT / "examples/7500-nodes.yaml"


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
            node[key] = value
    target = directory / "fleet.yaml"
    yaml.dump(fleet, target)
    return target


def plan_of(cluster, fleet=DEMO):
    return plan_cluster(load_fleet(fleet), cluster)
