"""Hands a pool's subnets on to the pool that takes its range, as after a rename.

A subnet's URN holds its pool's name. Without an alias Pulumi would create the new subnet before it
deletes the old one, and AWS refuses the overlap.
"""

import re

import pulumi

from infra.aws.deployed import Deployed

_TYPES = ("aws:ec2/subnet:Subnet", "aws:ec2/routeTableAssociation:RouteTableAssociation")


def handing_on_subnets(cluster: str, deployed: Deployed) -> pulumi.ResourceOptions:
    """Options for a Spoke."""

    def place(name: str) -> str | None:
        """The address and zone with which the name ends."""
        found = re.fullmatch(rf"{cluster}-pool-[^.]+-([0-9]+\..+)", name)
        return found[1] if found else None

    old = {(kind, place(name)): name for kind in _TYPES for name in deployed.of(f":Vpc${kind}")}

    def alias(new: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        was = old.get((new.type_, at)) if (at := place(new.name)) else None
        if was in (None, new.name):
            return None
        aliased = pulumi.ResourceOptions(aliases=[pulumi.Alias(name=was)])
        return pulumi.ResourceTransformationResult(new.props, new.opts.merge(aliased))

    return pulumi.ResourceOptions(transformations=[alias])
