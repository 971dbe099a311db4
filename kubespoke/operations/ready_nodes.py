"""Whether each pool has its fewest nodes."""

import json
from collections import Counter

from infra.errors import KubespokeError
from infra.plan.cluster import ClusterPlan
from infra.plan.names import POOL_LABEL
from kubespoke.operations.shell import Shell


def ready_nodes(plan: ClusterPlan, shell: Shell) -> str:
    listed = shell.kubectl(plan.name, "get", "nodes", f"--selector={POOL_LABEL}", "--output=json")
    ready = Counter(
        node["metadata"]["labels"][POOL_LABEL]
        for node in json.loads(listed)["items"]
        for condition in node["status"].get("conditions", ())
        if (condition["type"], condition["status"]) == ("Ready", "True")
    )
    for pool in plan.pools:
        if ready[pool.name] < pool.min:
            raise KubespokeError(
                f"{plan.name}: {ready[pool.name]} of {pool.min} nodes of {pool.name} are Ready"
            )
    return f"{plan.name}: {ready.total()} {'node is' if ready.total() == 1 else 'nodes are'} Ready"
