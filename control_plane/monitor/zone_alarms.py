"""A CloudWatch alarm for each zone. The monitor lives in one, and cannot report that one's loss."""

import pulumi
import pulumi_aws as aws

from control_plane.balancer import Balancer
from infra.aws.component import Component
from infra.plan.cluster import ClusterPlan
from infra.plan.names import aws_name


class ZoneAlarms(Component):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        balancer: Balancer,
        topic: pulumi.Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("ZoneAlarms", name, opts)
        # The NLB is the one thing that has a node in every zone.
        nlb = balancer.dimensions[plan.names.target_group]["LoadBalancer"]
        for zone in plan.zones:
            meaning = f"the NLB does not serve from {zone.name}, so that zone may be down"
            aws.cloudwatch.MetricAlarm(
                f"{name}-{zone.name}-ZoneDown",
                name=aws_name("group", plan.fleet, plan.name, zone.name, "ZoneDown"),
                alarm_description=f"{plan.name}: {meaning}. See docs/runbooks.md#zonedown",
                namespace="AWS/NetworkELB",
                metric_name="ZonalHealthStatus",
                dimensions={"LoadBalancer": nlb, "AvailabilityZone": zone.name},
                statistic="Maximum",
                period=60,
                evaluation_periods=3,
                comparison_operator="LessThanThreshold",
                threshold=1,
                # A zone that is cut off may report nothing at all.
                treat_missing_data="breaching",
                alarm_actions=[topic],
                ok_actions=[topic],
                tags=plan.names.tags("monitor"),
                opts=self.child(),
            )
        self.register_outputs({})
