"""The internal load balancer whose name is the address of the API, the issuer and the cache."""

import pulumi
import pulumi_aws as aws

from control_plane.site import Site
from infra.aws.component import Component
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.roles import API, Role
from infra.plan.timers import TIMERS

_Probe = aws.lb.TargetGroupHealthCheckArgsDict
_ISSUER_PROBE: _Probe = {"protocol": "HTTPS", "port": "traffic-port", "path": "/healthz"}


def _readyz(port: int) -> _Probe:
    return {"protocol": "HTTP", "port": str(port), "path": "/readyz"}


class Balancer(Component):
    def __init__(
        self, name: str, plan: ClusterPlan, site: Site, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("Balancer", name, opts)
        self._plan, self._vpc_id, names = plan, site.vpc_id, plan.names
        self._balancer = aws.lb.LoadBalancer(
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

        self.dimensions: dict[str, dict[str, pulumi.Input[str]]] = {}
        """How CloudWatch knows the target group of each service."""

        self.target_group_arns = [
            self.forward_to(name, API),
            self._forward(f"{name}-issuer", "issuer", ports.ISSUER, ports.ISSUER, _ISSUER_PROBE),
        ]
        if plan.addons.enforces_network_policy:
            # By the API's probe. Its own would fail until the add-ons are up, and a target group
            # with no healthy target marks every zone of the NLB as failed.
            port, probe = ports.POLICY_CACHE, _readyz(ports.API_PROBE)
            policies = self._forward(f"{name}-policies", "policies", port, port, probe)
            self.target_group_arns.append(policies)
        self.dns_name = self._balancer.dns_name
        self.register_outputs({"dns_name": self.dns_name})

    def forward_to(self, child: str, role: Role) -> pulumi.Output[str]:
        """Gives the ARN of the role's target group."""
        assert role.nlb
        probe = _readyz(role.nlb.probe)
        return self._forward(child, role.name, role.nlb.listener, role.nlb.target, probe)

    def _forward(
        self, child: str, service: str, port: int, to: int, probe: _Probe
    ) -> pulumi.Output[str]:
        timers = TIMERS[self._plan.timers]
        targets = aws.lb.TargetGroup(
            child,
            name=self._plan.names.target_group(service),
            vpc_id=self._vpc_id,
            target_type="instance",
            protocol="TCP",
            port=to,
            # With it on, a host that calls its own NLB times out.
            preserve_client_ip="false",
            deregistration_delay=timers.deregistration_delay,
            # A server that is leaving ends its own connections, once their requests are done.
            # By default the NLB would reset them as soon as its probe fails.
            connection_termination=False,
            target_health_states=[
                {
                    "enable_unhealthy_connection_termination": False,
                    "unhealthy_draining_interval": timers.stop_timeout,
                }
            ],
            health_check={
                **probe,
                "matcher": "200",
                "interval": timers.probe_interval,
                "timeout": timers.probe_timeout,
                "healthy_threshold": timers.probe_threshold,
                "unhealthy_threshold": timers.probe_threshold,
            },
            tags=self._plan.names.tags("api"),
            opts=self.child(),
        )
        aws.lb.Listener(
            child,
            load_balancer_arn=self._balancer.arn,
            protocol="TCP",
            port=port,
            default_actions=[{"type": "forward", "target_group_arn": targets.arn}],
            opts=self.child(),
        )
        self.dimensions[service] = {
            "LoadBalancer": self._balancer.arn_suffix,
            "TargetGroup": targets.arn_suffix,
        }
        return targets.arn
