"""The cache's replicas: stateless hosts in an Auto Scaling group."""

import pulumi

from control_plane.balancer import Balancer
from control_plane.host_group import GroupSettings, HostGroup
from control_plane.release import Release
from control_plane.site import Site
from infra.plan.cluster import ClusterPlan
from infra.plan.roles import CACHE
from infra.plan.timers import TIMERS


class CacheGroup(HostGroup):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        site: Site,
        release: Release,
        balancer: Balancer,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        settings = GroupSettings(
            role=CACHE,
            statements=release.statements(CACHE, "cache"),
            user_data=release.user_data("cache", balancer=balancer.dns_name),
            target_group_arns=[balancer.forward_to(name, CACHE)],
            # Safe here: a replica that has been ready stays so, whatever becomes of the API.
            health_check_type="ELB",
            # The first ones also wait for the API servers, and then for the add-ons.
            grace_seconds=2 * TIMERS[plan.timers].launch_timeout,
        )
        super().__init__(name, plan, site, settings, opts)
