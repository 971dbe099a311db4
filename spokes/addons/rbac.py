"""What our own hosts and the fleet file's groups may do."""

from collections import defaultdict

from infra.plan.addons import AddonsPlan
from infra.plan.manifests import READ, Manifest, binding, cluster_role, group, rule, user
from infra.protocol.cluster_info import CLUSTER_INFO
from infra.protocol.occupancy import OCCUPANCY
from infra.protocol.queues import BOARD
from infra.protocol.shortages import SHORTAGES

_OBSERVER = "kubespoke:observer"
_PUBLISHED = [OCCUPANCY.name, CLUSTER_INFO, BOARD.name, SHORTAGES.name]


def objects(plan: AddonsPlan) -> list[Manifest]:
    return [*_hosts(), *_people(plan)]


def _hosts() -> list[Manifest]:
    """Kubernetes binds kubelets, kube-proxy and the monitor's group by itself."""
    # For `logs`, `exec` and `port-forward`.
    client = user("kube-apiserver-kubelet-client")
    return [binding("kubespoke:kubelet-client", "system:kubelet-api-admin", [client])]


def _people(plan: AddonsPlan) -> list[Manifest]:
    if not plan.groups:
        return []
    holders: dict[tuple[str, str], list[Manifest]] = defaultdict(list)
    for each in plan.groups:
        for namespace in each.namespaces:
            holders[namespace, each.role].append(group(each.name))
    return [
        # Enough to see which nodes are free, and who holds the rest. Not pods, which show their
        # commands and variables.
        cluster_role(
            _OBSERVER,
            rule("", ["namespaces", "nodes"], READ),
            rule("", ["configmaps"], ["get"]) | {"resourceNames": _PUBLISHED},
            rule("scheduling.k8s.io", ["podgroups", "priorityclasses"], READ),
            rule("scheduling.x-k8s.io", ["podgroups"], READ),
        ),
        binding(_OBSERVER, _OBSERVER, [group(each.name) for each in plan.groups]),
        *(
            binding(f"kubespoke:{role}", role, subjects, namespace)
            for (namespace, role), subjects in holders.items()
        ),
    ]
