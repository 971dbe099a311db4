"""Refuses a Kubernetes version that cannot run beside what runs now.

The comparison is with the tags of the live hosts, so it needs no API.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from infra.aws.account import Account
from infra.aws.deployed import refuse
from infra.plan.cluster import ClusterPlan
from infra.plan.names import FLEET_TAG, KUBERNETES_TAG, POOL_TAG, ROLE_TAG
from infra.release.support import minor_of

NODE_LAG = 2
"""Kubernetes allows 3 minors, but a node that joined during an upgrade runs one behind its tag."""

Tags = Mapping[str, str]


def guard_versions(plan: ClusterPlan, account: Account) -> None:
    """Call it before any resource is registered, so that a refusal changes nothing."""
    servers = {minor_of(tags[KUBERNETES_TAG]) for tags in _hosts(plan, account, "api")}
    wanted = minor_of(plan.kubernetes)
    # Only a change of minor is worth listing thousands of nodes.
    nodes = [] if wanted in servers else _hosts(plan, account, "node")
    reasons = [*_steps(plan.name, wanted, servers)] or [*_skews(plan.name, wanted, nodes)]
    refuse(f"clusters.{plan.name}.kubernetes: {plan.kubernetes} {reason}" for reason in reasons)


def _hosts(plan: ClusterPlan, account: Account, role: str) -> list[dict[str, str]]:
    live = account.live_tags(plan.name, having=ROLE_TAG, value=role)
    return [tags for tags in live if tags.get(FLEET_TAG) == plan.fleet and KUBERNETES_TAG in tags]


def _steps(cluster: str, wanted: int, servers: set[int]) -> Iterator[str]:
    """An upgrade can be taken back for as long as one of the old servers runs."""
    oldest = min(servers, default=wanted)
    if wanted < oldest:
        yield (
            f"is older than the API servers, which run 1.{oldest} and may have stored what "
            f"1.{wanted} cannot read; stay on 1.{oldest}"
        )
    elif wanted > oldest + 1 and len(servers) > 1:
        yield (
            f"cannot run beside the API servers that are still on 1.{oldest}; finish the upgrade "
            f"to 1.{oldest + 1} first (`kubespoke status {cluster}` shows it)"
        )
    elif wanted > oldest + 1:
        yield f"skips a minor version: the API servers run 1.{oldest}; go to 1.{oldest + 1} first"


def _skews(cluster: str, wanted: int, nodes: Sequence[Tags]) -> Iterator[str]:
    counts = Counter((tags[POOL_TAG], minor_of(tags[KUBERNETES_TAG])) for tags in nodes)
    for (pool, minor), count in sorted(counts.items()):
        those = f"{count} {'node' if count == 1 else 'nodes'} of pool {pool}, on 1.{minor}"
        if minor > wanted:
            yield f"is older than {those}; use 1.{minor}"
        elif minor < wanted - NODE_LAG:
            yield (
                f"is over {NODE_LAG} minor versions ahead of {those}; replace them first, "
                f"with `kubespoke scale {cluster} {pool} --refresh`"
            )
