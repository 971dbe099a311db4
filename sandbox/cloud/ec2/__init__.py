"""EC2 has too many gaps for one file, so it has one for each kind of thing."""

from sandbox.cloud.ec2 import (
    images,
    instances,
    interfaces,
    launch_templates,
    transit_gateways,
    volumes,
    vpcs,
)

__all__ = [
    "images",
    "instances",
    "interfaces",
    "launch_templates",
    "transit_gateways",
    "volumes",
    "vpcs",
]
