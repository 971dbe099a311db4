"""The API servers: stateless hosts in an Auto Scaling group."""

import pulumi

from control_plane.balancer import Balancer
from control_plane.host_group import GroupSettings, HostGroup
from control_plane.release import Release
from control_plane.site import Site
from infra.plan.cluster import ClusterPlan
from infra.plan.names import KUBERNETES_TAG, LAUNCH_HOOK
from infra.plan.roles import API
from infra.plan.timers import TIMERS


class ApiGroup(HostGroup):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        site: Site,
        release: Release,
        balancer: Balancer,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        timers, policies = TIMERS[plan.timers], release.policies
        issuer = {"oidc_host": site.oidc_host} if site.oidc_host else {}
        settings = GroupSettings(
            role=API,
            statements=[*release.statements(API, "api"), *policies.restore_marker()],
            user_data=release.user_data("api", balancer=balancer.dns_name, **issuer),
            target_group_arns=balancer.target_group_arns,
            # Readiness routes and never terminates. With the NLB's checks here, an etcd
            # outage would get every server replaced.
            health_check_type="EC2",
            grace_seconds=timers.warm_up,
            # EC2's checks pass on a host whose server cannot start, so the hook holds each new host
            # until its healer vouches for it.
            launch_hooks=[
                {
                    "name": LAUNCH_HOOK,
                    "lifecycle_transition": "autoscaling:EC2_INSTANCE_LAUNCHING",
                    "default_result": "ABANDON",
                    "heartbeat_timeout": timers.launch_timeout,
                }
            ],
            instance_tags={KUBERNETES_TAG: plan.kubernetes},
        )
        super().__init__(name, plan, site, settings, opts)
