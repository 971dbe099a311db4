"""The pools' settings for the repair controller."""

from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest, manifest
from infra.plan.pool import PoolPlan
from infra.protocol.config_maps import NAMESPACE
from infra.protocol.health import Remedy
from infra.protocol.repair import POLICIES, Policy

# The two lasting ones of node-problem-detector's default configuration.
_CONDITIONS = {"KernelDeadlock": "reboot", "ReadonlyFilesystem": "replace"}


def objects(plan: ClusterPlan) -> list[Manifest]:
    data = {pool.name: policy_of(pool).encode() for pool in plan.pools}
    return [manifest("v1", "ConfigMap", POLICIES, NAMESPACE, data=data)] if data else []


def policy_of(pool: PoolPlan) -> Policy:
    conditions = {**_CONDITIONS, **pool.repair.conditions}
    return Policy(
        automatic=pool.repair.automatic,
        at_once=pool.repair.at_once,
        spares=pool.spares,
        retest_seconds=3600 * pool.repair.retest_hours if pool.is_tested else 0,
        conditions={k: Remedy(v) for k, v in sorted(conditions.items()) if v != "ignore"},
        taints=tuple(taint.key for taint in pool.taints),
    )
