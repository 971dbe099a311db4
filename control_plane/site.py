"""The network that a control plane is built in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pulumi


@dataclass(frozen=True, kw_only=True)
class SecurityGroup:
    id: pulumi.Input[str]
    rules: list[pulumi.Resource]


@dataclass(frozen=True, kw_only=True)
class Site:
    vpc_id: pulumi.Input[str]
    control_subnet_ids: Mapping[str, pulumi.Input[str]]
    """By zone."""
    etcd_subnet_ids: Mapping[str, pulumi.Input[str]]
    """By zone."""
    security_groups: Mapping[str, SecurityGroup]
    """For `balancer`, `api`, `etcd`, `events-etcd`, `monitor`, and `cache` if there is one."""
    routes: Sequence[pulumi.Resource]
    """The routes that hosts need."""
    root_device: str = "/dev/xvda"
    """As the cluster's image names it. The default is Debian's."""
    oidc_host: pulumi.Input[str] | None = None
    """Where the service-account keys are served, if not by their bucket."""

    def needs_of(self, group: str) -> list[pulumi.Resource]:
        return [*self.routes, *self.security_groups[group].rules]
