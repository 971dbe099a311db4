"""Stateless hosts behind the NLB, which a changed spec replaces one at a time."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi
import pulumi_aws as aws

from control_plane.policies import Statement
from control_plane.site import Site
from infra.aws.component import Component
from infra.aws.host_role import HostRole
from infra.plan.cluster import ClusterPlan
from infra.plan.roles import Role, control_plane
from infra.plan.timers import TIMERS


@dataclass(frozen=True, kw_only=True)
class GroupSettings:
    role: Role
    statements: Sequence[Statement]
    user_data: pulumi.Output[str]
    target_group_arns: Sequence[pulumi.Input[str]]
    health_check_type: str
    grace_seconds: int
    launch_hooks: Sequence[aws.autoscaling.GroupInitialLifecycleHookArgsDict] | None = None
    instance_tags: Mapping[str, str] = field(default_factory=dict)


class HostGroup(Component):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        site: Site,
        settings: GroupSettings,
        opts: pulumi.ResourceOptions | None,
    ) -> None:
        role, hosts = settings.role, control_plane(plan)[settings.role]
        super().__init__(role.component, name, opts)
        names, warm_up = plan.names, TIMERS[plan.timers].warm_up
        tags = names.tags(role.name, role.name)
        iam_role = HostRole(name, names, role.name, settings.statements, self.child())
        template = aws.ec2.LaunchTemplate(
            name,
            name=names.group(role.name),
            image_id=plan.image,
            instance_type=hosts.type,
            iam_instance_profile={"name": iam_role.profile_name},
            vpc_security_group_ids=[site.security_groups[role.name].id],
            user_data=settings.user_data.apply(
                lambda text: base64.b64encode(text.encode()).decode()
            ),
            metadata_options={"http_tokens": "required", "http_put_response_hop_limit": 1},
            block_device_mappings=[
                {
                    "device_name": site.root_device,
                    "ebs": {
                        "volume_type": "gp3",
                        "volume_size": role.root_disk_gib,
                        "encrypted": "true",
                    },
                }
            ],
            tag_specifications=[
                {"resource_type": "instance", "tags": {**tags, **settings.instance_tags}},
                {"resource_type": "volume", "tags": tags},
            ],
            tags=tags,
            opts=self.child(),
        )
        # Room for one host more and none fewer: each successor comes before its predecessor goes.
        most = 100 + 100 // hosts.count
        group = aws.autoscaling.Group(
            name,
            name=names.group(role.name),
            min_size=hosts.count,
            max_size=hosts.count,
            desired_capacity=hosts.count,
            vpc_zone_identifiers=list(site.control_subnet_ids.values()),
            # A number: with $Latest the group would not change when its template does.
            launch_template={"id": template.id, "version": template.latest_version.apply(str)},
            target_group_arns=settings.target_group_arns,
            health_check_type=settings.health_check_type,
            health_check_grace_period=settings.grace_seconds,
            # A hook added later would miss the first hosts.
            initial_lifecycle_hooks=settings.launch_hooks,
            default_instance_warmup=warm_up,
            instance_maintenance_policy={
                "min_healthy_percentage": 100,
                "max_healthy_percentage": most,
            },
            # No auto_rollback: the provider switches the template before it starts a refresh, so
            # a rollback would return to the bad version.
            instance_refresh={
                "strategy": "Rolling",
                "preferences": {
                    "min_healthy_percentage": 100,
                    "max_healthy_percentage": most,
                    "instance_warmup": str(warm_up),
                    "skip_matching": True,
                },
            },
            wait_for_capacity_timeout="0",
            tags=[
                {"key": key, "value": value, "propagate_at_launch": False}
                for key, value in tags.items()
            ],
            # These hooks can change only with a new group, which would stop every host at once.
            opts=self.child(
                depends_on=site.needs_of(role.name), ignore_changes=["initialLifecycleHooks"]
            ),
        )
        self.name = group.name
        self.register_outputs({"name": self.name})
