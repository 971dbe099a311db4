"""API Priority and Fairness. Kubernetes' own levels, which have 245 shares in all, stay."""

from collections.abc import Iterable

from infra.plan.addons import AddonsPlan
from infra.plan.manifests import Manifest, manifest

HEARTBEATS = "kubespoke-heartbeats"
LEADERS = "kubespoke-leaders"
DAEMONSETS = "kubespoke-daemonsets"

_API = "flowcontrol.apiserver.k8s.io/v1"
_LEASES = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"]}


def objects(plan: AddonsPlan) -> list[Manifest]:
    return [*_heartbeats(), *_leaders(), *_daemonsets(plan)]


def _heartbeats() -> list[Manifest]:
    """By default they share a level with nodes' large status writes, and lend out a quarter."""
    rule = {
        "subjects": [{"kind": "Group", "group": {"name": "system:nodes"}}],
        "resourceRules": [_LEASES | {"namespaces": ["kube-node-lease"]}],
    }
    return [_level(HEARTBEATS, 30, queues=64, hand=6, length=50), _schema(HEARTBEATS, 60, rule)]


def _leaders() -> list[Manifest]:
    """By default they share a level with the leases of every pod in kube-system."""
    users = ("system:kube-controller-manager", "system:kube-scheduler")
    rule = {
        "subjects": [{"kind": "User", "user": {"name": name}} for name in users],
        "resourceRules": [_LEASES | {"namespaces": ["kube-system"]}],
    }
    return [_level(LEADERS, 5, queues=16, hand=4, length=50), _schema(LEADERS, 70, rule)]


def _daemonsets(plan: AddonsPlan) -> list[Manifest]:
    """Queues are short, since a 429 makes clients back off and a long wait does not."""
    level = _level(DAEMONSETS, 5, queues=16, hand=2, length=10, borrowingLimitPercent=0)
    accounts = sorted({(each.namespace, each.service_account) for each in plan.exemptions})
    if not accounts:
        return [level]
    everything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}
    rule = {
        "subjects": _service_accounts(accounts),
        "resourceRules": [everything | {"clusterScope": True}],
        "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
    }
    # Ahead of Kubernetes' own schemas, which would give one in kube-system a system level.
    return [level, _schema(DAEMONSETS, 50, rule)]


def _service_accounts(accounts: Iterable[tuple[str, str]]) -> list[Manifest]:
    return [
        {"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": name}}
        for namespace, name in accounts
    ]


def _level(name: str, shares: int, *, queues: int, hand: int, length: int, **more: int) -> Manifest:
    queuing = {"queues": queues, "handSize": hand, "queueLengthLimit": length}
    limited = {
        "nominalConcurrencyShares": shares,
        "lendablePercent": 0,
        "limitResponse": {"type": "Queue", "queuing": queuing},
        **more,
    }
    spec = {"type": "Limited", "limited": limited}
    return manifest(_API, "PriorityLevelConfiguration", name, spec=spec)


def _schema(name: str, precedence: int, rule: Manifest) -> Manifest:
    spec = {
        "priorityLevelConfiguration": {"name": name},
        "matchingPrecedence": precedence,
        "distinguisherMethod": {"type": "ByUser"},
        "rules": [rule],
    }
    return manifest(_API, "FlowSchema", name, spec=spec)
