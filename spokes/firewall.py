"""A spoke's security groups, made from its flows."""

from typing import Any

import pulumi
import pulumi_aws as aws

from control_plane import SecurityGroup
from infra.aws.component import Component
from infra.plan.cluster import ClusterPlan
from infra.plan.roles import NODE
from spokes.addon_policies import node_group_tag
from spokes.flows import Flow, flows, groups, ranges


class Firewall(Component):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        vpc_id: pulumi.Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("Firewall", name, opts)
        names = plan.names
        self._ranges = ranges(plan)
        self.groups: dict[str, SecurityGroup] = {}
        controlled = plan.addons.load_balancer_controller
        for_controller = node_group_tag(names.for_addons) if controlled else {}
        for group in groups(plan):
            # Rules are standalone, since inline ones erase all others. The description is
            # fixed, since a new one replaces the group.
            resource = aws.ec2.SecurityGroup(
                f"{name}-{group}",
                name=names.group(group),
                description="Managed by kubespoke",
                vpc_id=vpc_id,
                tags=names.tags(group) | (for_controller if group == NODE.name else {}),
                opts=self.child(),
            )
            self.groups[group] = SecurityGroup(id=resource.id, rules=[])

        for flow in flows(plan):
            rule = f"{name}-{flow.source}-to-{flow.target}-{flow.port or 'all'}"
            if source := self.groups.get(flow.source):
                arguments = self._rule(flow, source, flow.target)
                source.rules.append(aws.vpc.SecurityGroupEgressRule(rule, **arguments))
            if target := self.groups.get(flow.target):
                arguments = self._rule(flow, target, flow.source)
                target.rules.append(aws.vpc.SecurityGroupIngressRule(rule, **arguments))
        self.register_outputs({role: group.id for role, group in self.groups.items()})

    def _rule(self, flow: Flow, group: SecurityGroup, other_end: str) -> dict[str, Any]:
        peer: dict[str, pulumi.Input[str]]
        if other_end in self.groups:
            peer = {"referenced_security_group_id": self.groups[other_end].id}
        else:
            peer = {"cidr_ipv4": str(self._ranges[other_end])}
        return {
            "security_group_id": group.id,
            "ip_protocol": "tcp" if flow.port else "-1",
            "from_port": flow.port,
            "to_port": flow.last_port or flow.port,
            "description": flow.purpose,
            "opts": self.child(),
            **peer,
        }
