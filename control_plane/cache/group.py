"""The cache's replicas: stateless hosts in an Auto Scaling group."""

import pulumi

from control_plane.balancer import Balancer
from control_plane.host_group import HostGroup, Hosts
from control_plane.release import Release
from control_plane.site import Site
from infra.plan import ports
from infra.plan.cache import CachePlan
from infra.plan.cluster import ClusterPlan
from infra.plan.names import aws_name
from infra.plan.timers import TIMERS

ROOT_DISK_GIB = 20


class CacheGroup(HostGroup):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        cache: CachePlan,
        site: Site,
        release: Release,
        balancer: Balancer,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        timers, policies = TIMERS[plan.timers], release.policies
        targets = balancer.forward(
            name,
            aws_name("target-group", plan.fleet, plan.name, "cache"),
            ports.CACHE,
            ports.CACHE,
            {"protocol": "HTTP", "port": str(ports.AGENT_METRICS), "path": "/readyz"},
        )
        hosts = Hosts(
            role="cache",
            count=cache.replicas,
            instance_type=cache.instance_type,
            root_disk_gib=ROOT_DISK_GIB,
            statements=[*policies.boot(release.specs["cache"]), policies.ship_logs("cache")],
            user_data=release.user_data("cache", balancer=balancer.dns_name),
            target_group_arns=[targets],
            # Safe here: a replica that has been ready stays so, whatever becomes of the API.
            health_check_type="ELB",
            # The first ones also wait for the API servers, and then for the add-ons.
            grace_seconds=2 * timers.launch_timeout,
        )
        super().__init__("CacheGroup", name, plan, site, hosts, opts)
