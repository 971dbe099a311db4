"""A spoke: one cluster's network around its control plane, and what runs in the cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spokes.jobs.component import TrainingJob
    from spokes.spoke import Spoke

__all__ = ["Spoke", "TrainingJob"]

_HOMES = {"Spoke": "spokes.spoke", "TrainingJob": "spokes.jobs.component"}


def __getattr__(name: str) -> Any:
    """On first use, so that commands which only render manifests do not pay for Pulumi."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name]), name)
