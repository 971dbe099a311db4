"""kubespoke: very large Kubernetes clusters for ML training on AWS, with Pulumi."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kubespoke.shadowing import own_name

if TYPE_CHECKING:
    from hub import Hub, HubLink
    from infra.aws.provider import connect
    from infra.fleet import load_fleet
    from infra.fleet.file import FleetSource
    from infra.plan.cluster import plan_cluster
    from infra.plan.hub import plan_hub
    from kubespoke.program import Stack
    from spokes import Spoke, TrainingJob
    from spokes.addons.pod_roles import with_pod_role

__all__ = [
    "Hub",
    "HubLink",
    "Spoke",
    "TrainingJob",
    "connect",
    "deploy",
    "load_fleet",
    "plan_cluster",
    "plan_hub",
    "with_pod_role",
]

_MODULES = {
    "Hub": "hub",
    "HubLink": "hub",
    "Spoke": "spokes",
    "TrainingJob": "spokes",
    "connect": "infra.aws.provider",
    "load_fleet": "infra.fleet",
    "plan_cluster": "infra.plan.cluster",
    "plan_hub": "infra.plan.hub",
    "with_pod_role": "spokes.addons.pod_roles",
}


def deploy(fleet: "FleetSource | None" = None) -> "Stack":
    """Builds the part of the fleet that the stack's name picks.

    `fleet` is a fleet file's path, or a mapping with the same keys. $KUBESPOKE_FLEET overrides it.
    Call this before you register a resource of your own, so that a refused edit changes nothing.
    """
    # Imported here, so that the command line does not pay for Pulumi.
    from kubespoke.program import run

    return run(fleet)


def __getattr__(name: str) -> Any:
    """Imports an export on first use, for the same reason."""
    if name not in _MODULES:
        raise AttributeError(f"module 'kubespoke' has no attribute {name!r}")
    return getattr(import_module(own_name(_MODULES[name])), name)
