"""The scheduler's settings for gangs."""

from typing import Any

from infra.plan.cluster import ClusterPlan
from infra.plan.gangs import BACKOFF_SECONDS, wait_seconds
from infra.release.scheduler import scheduler_for

_RESOURCE_WEIGHTS = {"nvidia.com/gpu": 10, "cpu": 1, "memory": 1}


def gang_settings(plan: ClusterPlan) -> dict[str, Any]:
    coscheduling = {
        "permitWaitingTimeSeconds": wait_seconds(plan.max_nodes),
        "podGroupBackoffSeconds": BACKOFF_SECONDS,
    }
    if (scheduler := scheduler_for(plan.kubernetes)) and scheduler.minor >= 34:
        # By default, a gang within 10% of complete sits on its nodes for the whole wait.
        coscheduling["podGroupRejectPercentage"] = 0
    resources = [{"name": name, "weight": weight} for name, weight in _RESOURCE_WEIGHTS.items()]
    # Small pods are packed together, which leaves whole nodes for jobs.
    packing = {"scoringStrategy": {"type": "MostAllocated", "resources": resources}}
    return {
        # Coscheduling counts a pod that another scheduler bound only in its first list. A standby
        # with a warm cache would so never finish a gang that the last leader left half bound.
        "delayCacheUntilActive": True,
        # One profile, under the default name: two schedulers would book the same GPU.
        "profiles": [
            {
                "schedulerName": "default-scheduler",
                "plugins": {
                    "multiPoint": {"enabled": [{"name": "Coscheduling"}]},
                    "queueSort": {
                        "enabled": [{"name": "Coscheduling"}],
                        "disabled": [{"name": "*"}],
                    },
                    "score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]},
                },
                "pluginConfig": [
                    {"name": "Coscheduling", "args": coscheduling},
                    {"name": "NodeResourcesFit", "args": packing},
                    # By default, a workload's pods are spread, and that outweighs the packing.
                    {"name": "PodTopologySpread", "args": {"defaultingType": "List"}},
                ],
            }
        ],
    }
