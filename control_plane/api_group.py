"""The API servers: stateless hosts in an Auto Scaling group."""

import base64

import pulumi
import pulumi_aws as aws

from control_plane.balancer import Balancer
from control_plane.etcd_backups import maintenance_statements
from control_plane.issuer_spec import KUBERNETES_TAG
from control_plane.release import Release
from control_plane.site import Site
from infra.aws.component import Component
from infra.aws.host_role import HostRole
from infra.plan.cluster import ClusterPlan
from infra.plan.names import LAUNCH_HOOK
from infra.plan.timers import TIMERS

ROOT_DEVICE = "/dev/xvda"  # as Debian's images name it
ROOT_DISK_GIB = 50  # the audit log may take 20


class ApiGroup(Component):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        site: Site,
        release: Release,
        balancer: Balancer,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("ApiGroup", name, opts)
        names = release.names
        timers = TIMERS[plan.timers]
        tags = names.tags("api", "api")
        statements = release.policies.api(release.specs["api"])
        statements += maintenance_statements(release.policies)
        role = HostRole(name, names, "api", statements, self.child())
        user_data = release.user_data("api", balancer=balancer.dns_name)
        template = aws.ec2.LaunchTemplate(
            name,
            name=names.group("api"),
            image_id=plan.image,
            instance_type=plan.api.instance_type,
            iam_instance_profile={"name": role.profile_name},
            vpc_security_group_ids=[site.security_groups["api"].id],
            user_data=user_data.apply(lambda text: base64.b64encode(text.encode()).decode()),
            metadata_options={"http_tokens": "required", "http_put_response_hop_limit": 1},
            block_device_mappings=[
                {
                    "device_name": ROOT_DEVICE,
                    "ebs": {
                        "volume_type": "gp3",
                        "volume_size": ROOT_DISK_GIB,
                        "encrypted": "true",
                    },
                }
            ],
            tag_specifications=[
                {"resource_type": "instance", "tags": tags | {KUBERNETES_TAG: plan.kubernetes}},
                {"resource_type": "volume", "tags": tags},
            ],
            tags=tags,
            opts=self.child(),
        )
        # Room for one host more and none fewer: each successor comes before its predecessor goes.
        most = 100 + 100 // plan.api.servers
        group = aws.autoscaling.Group(
            name,
            name=names.group("api"),
            min_size=plan.api.servers,
            max_size=plan.api.servers,
            desired_capacity=plan.api.servers,
            vpc_zone_identifiers=list(site.control_subnet_ids.values()),
            # A number: with $Latest the group would not change when its template does.
            launch_template={"id": template.id, "version": template.latest_version.apply(str)},
            target_group_arns=balancer.target_group_arns,
            # Readiness routes and never terminates. With the balancer's checks here, an etcd
            # outage would get every server replaced.
            health_check_type="EC2",
            health_check_grace_period=timers.warm_up,
            # EC2's checks pass on a host whose server cannot start, so the hook holds each new host
            # until its healer vouches for it. A hook added later would miss the first hosts.
            initial_lifecycle_hooks=[
                {
                    "name": LAUNCH_HOOK,
                    "lifecycle_transition": "autoscaling:EC2_INSTANCE_LAUNCHING",
                    "default_result": "ABANDON",
                    "heartbeat_timeout": timers.launch_timeout,
                }
            ],
            default_instance_warmup=timers.warm_up,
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
                    "instance_warmup": str(timers.warm_up),
                    "skip_matching": True,
                },
            },
            wait_for_capacity_timeout="0",
            tags=[
                {"key": key, "value": value, "propagate_at_launch": False}
                for key, value in tags.items()
            ],
            # These hooks can change only with a new group, which would stop every server at once.
            opts=self.child(
                depends_on=site.needs_of("api"), ignore_changes=["initialLifecycleHooks"]
            ),
        )
        self.name = group.name
        self.register_outputs({"name": self.name})
