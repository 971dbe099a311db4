"""The cluster's SNS topic, and the CloudWatch alarms that need no monitor to ring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from control_plane.balancer import Balancer
from control_plane.monitor.routing import topic_name
from infra.aws.component import Component
from infra.plan.cluster import ClusterPlan
from infra.plan.names import aws_name


@dataclass(frozen=True)
class _Metric:
    namespace: str
    name: str
    dimensions: Mapping[str, pulumi.Input[str]]
    statistic: str = "Maximum"
    period: int = 60


class Alarms(Component):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        balancer: Balancer,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("Alarms", name, opts)
        names = plan.names
        # Unencrypted, since CloudWatch cannot publish to a topic under the key that AWS manages.
        self.topics = {
            purpose: aws.sns.Topic(
                f"{name}-{purpose}",
                name=topic_name(names, purpose),
                tags=names.tags(purpose),
                opts=self.child(),
            )
            for purpose in ("alerts", "heartbeat")
        }
        alerts = self.topics["alerts"].arn
        for alarm, service, noun in (
            ("BalancerWithoutApi", "api", "API server"),
            ("BalancerWithoutIssuer", "issuer", "issuer"),
        ):
            metric = _Metric("AWS/NetworkELB", "HealthyHostCount", balancer.dimensions[service])
            meaning = f"the load balancer has no healthy {noun}"
            _when_zero(name, plan, [alarm], meaning, metric, alerts, self.child())
        # The heartbeat takes the whole way of an alert: rules, Alertmanager, credentials, SNS.
        heartbeat = {"TopicName": self.topics["heartbeat"].name}
        metric = _Metric("AWS/SNS", "NumberOfMessagesPublished", heartbeat, "Sum", 300)
        meaning = "the monitor's heartbeat has stopped, so alerts may not fire or arrive"
        _when_zero(name, plan, ["MonitorSilent"], meaning, metric, alerts, self.child())
        self.register_outputs({"topic": alerts})


class ZoneAlarms(Component):
    """The monitor lives in one zone, and cannot report the loss of that one."""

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
        nlb = balancer.dimensions["api"]["LoadBalancer"]
        for zone in plan.zones:
            dimensions = {"LoadBalancer": nlb, "AvailabilityZone": zone.name}
            metric = _Metric("AWS/NetworkELB", "ZonalHealthStatus", dimensions)
            meaning = f"the NLB does not serve from {zone.name}, so that zone may be down"
            _when_zero(name, plan, [zone.name, "ZoneDown"], meaning, metric, topic, self.child())
        self.register_outputs({})


def _when_zero(
    parent: str,
    plan: ClusterPlan,
    name: Sequence[str],
    meaning: str,
    metric: _Metric,
    topic: pulumi.Input[str],
    opts: pulumi.ResourceOptions,
) -> None:
    """The last part of `name` is its entry in the runbooks."""
    aws.cloudwatch.MetricAlarm(
        "-".join([parent, *name]),
        name=aws_name("group", plan.fleet, plan.name, *name),
        alarm_description=f"{plan.name}: {meaning}. See docs/runbooks.md#{name[-1].lower()}",
        namespace=metric.namespace,
        metric_name=metric.name,
        dimensions=metric.dimensions,
        statistic=metric.statistic,
        period=metric.period,
        evaluation_periods=3,
        comparison_operator="LessThanThreshold",
        threshold=1,
        # AWS reports nothing for an empty target group, a quiet topic or a zone that is cut off.
        treat_missing_data="breaching",
        alarm_actions=[topic],
        ok_actions=[topic],
        tags=plan.names.tags("monitor"),
        opts=opts,
    )
