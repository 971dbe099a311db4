"""One cluster's share of a fleet file, as a fleet file of its own.

A cluster's stacks export it, so that a rollout can put back what even a plain `pulumi up` applied.
"""

import json

from infra.fleet.document import parse
from infra.fleet.model import FORMAT

OUTPUT = "settings"


def settings_of(fleet_text: str, cluster: str) -> str:
    """No edit of another cluster, of a comment or of a cluster's wave changes it."""
    fleet = parse(fleet_text)[0].plain()
    own = {key: value for key, value in (fleet["clusters"][cluster] or {}).items() if key != "wave"}
    settings = {"format": str(FORMAT), **fleet, "clusters": {cluster: own}}
    return json.dumps(settings, ensure_ascii=False)
