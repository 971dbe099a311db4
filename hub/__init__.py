"""The hub: the network through which people reach every cluster."""

import kubespoke.shadowing  # noqa: F401  (first, or `infra` could be the user's own)
from hub.hub import Hub, HubLink

__all__ = ["Hub", "HubLink"]
