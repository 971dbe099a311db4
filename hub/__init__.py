"""The hub: the network through which people reach every cluster."""

from hub.hub import Hub, HubLink

__all__ = ["Hub", "HubLink"]
