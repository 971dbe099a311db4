"""A spoke: one cluster's network around its control plane, and what runs in the cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import kubespoke.shadowing  # noqa: F401  (first, or `infra` could be the user's own)

if TYPE_CHECKING:
    from spokes.jobs.component import TrainingJob
    from spokes.spoke import Spoke

__all__ = ["Spoke", "TrainingJob"]

_HOMES = {"Spoke": ".spoke", "TrainingJob": ".jobs.component"}


def __getattr__(name: str) -> Any:
    """On first use, so that commands which only render manifests do not pay for Pulumi."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name], __name__), name)
