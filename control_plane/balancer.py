"""The internal load balancer whose name is the API's address."""

import pulumi
import pulumi_aws as aws

from control_plane.site import Site
from infra.aws.component import Component
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.timers import TIMERS


class Balancer(Component):
    def __init__(
        self, name: str, plan: ClusterPlan, site: Site, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("Balancer", name, opts)
        names = plan.names
        timers = TIMERS[plan.timers]
        balancer = aws.lb.LoadBalancer(
            name,
            name=names.load_balancer,
            load_balancer_type="network",
            internal=True,
            subnets=list(site.control_subnet_ids.values()),
            security_groups=[site.security_groups["balancer"].id],
            # Otherwise a zone's clients reach only that zone's servers, and it may have none.
            enable_cross_zone_load_balancing=True,
            tags=names.tags("api"),
            opts=self.child(depends_on=site.security_groups["balancer"].rules),
        )
        targets = aws.lb.TargetGroup(
            name,
            name=names.target_group,
            vpc_id=site.vpc_id,
            target_type="instance",
            protocol="TCP",
            port=ports.API_SERVER,
            # With it on, a host that calls its own balancer times out.
            preserve_client_ip="false",
            deregistration_delay=timers.shutdown_delay,
            health_check={
                "protocol": "HTTP",
                "port": str(ports.API_PROBE),
                "path": "/readyz",
                "matcher": "200",
                "interval": timers.probe_interval,
                "timeout": timers.probe_timeout,
                "healthy_threshold": timers.probe_threshold,
                "unhealthy_threshold": timers.probe_threshold,
            },
            tags=names.tags("api"),
            opts=self.child(),
        )
        aws.lb.Listener(
            name,
            load_balancer_arn=balancer.arn,
            protocol="TCP",
            port=ports.API_BALANCER,
            default_actions=[{"type": "forward", "target_group_arn": targets.arn}],
            opts=self.child(),
        )
        self.dns_name = balancer.dns_name
        self.target_group_arn = targets.arn
        self.register_outputs({"dns_name": self.dns_name})
