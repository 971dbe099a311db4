"""One cluster's share of a fleet file, as a fleet file of its own.

A cluster's stacks export it, so that a rollout can put back what even a plain `pulumi up` applied.
It is printed and stored, so it names the receivers' credentials and does not hold them.
"""

import json

from infra.fleet.document import parse
from infra.fleet.model import FORMAT
from infra.fleet.receivers.credentials import without_credentials
from infra.plan.names import ClusterNames

OUTPUT = "settings"


def settings_of(fleet_text: str, cluster: str) -> str:
    """No edit of another cluster, of a comment or of a cluster's wave changes it."""
    fleet = parse(fleet_text)[0].plain()
    own = {key: value for key, value in (fleet["clusters"][cluster] or {}).items() if key != "wave"}
    names = ClusterNames(fleet=fleet["name"], cluster=cluster, region=fleet["region"])
    for section in (own, fleet.get("defaults") or {}):
        receivers = (section.get("monitor") or {}).get("receivers") or {}
        for name, receiver in receivers.items():
            receivers[name] = without_credentials(receiver, names)
    settings = {"format": str(FORMAT), **fleet, "clusters": {cluster: own}}
    return json.dumps(settings, ensure_ascii=False)
