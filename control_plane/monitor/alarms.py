"""The cluster's SNS topic, and the CloudWatch alarms that need no monitor to ring."""

from collections.abc import Mapping

import pulumi
import pulumi_aws as aws

from control_plane.balancer import Balancer
from control_plane.monitor.routing import topic_name
from infra.aws.component import Component
from infra.plan.cluster import ClusterPlan
from infra.plan.names import aws_name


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

        def when_zero(
            alarm: str,
            meaning: str,
            metric: str,
            dimensions: Mapping[str, pulumi.Input[str]],
            *,
            statistic: str,
            period: int,
        ) -> None:
            namespace, _, metric_name = metric.rpartition("/")
            aws.cloudwatch.MetricAlarm(
                f"{name}-{alarm}",
                name=aws_name("group", plan.fleet, plan.name, alarm),
                alarm_description=f"{plan.name}: {meaning}. See docs/runbooks.md#{alarm.lower()}",
                namespace=namespace,
                metric_name=metric_name,
                dimensions=dimensions,
                statistic=statistic,
                period=period,
                evaluation_periods=3,
                comparison_operator="LessThanThreshold",
                threshold=1,
                # AWS reports nothing at all for an empty target group, or a quiet topic.
                treat_missing_data="breaching",
                alarm_actions=[self.topics["alerts"].arn],
                ok_actions=[self.topics["alerts"].arn],
                tags=names.tags("monitor"),
                opts=self.child(),
            )

        for alarm, service, group in (
            ("BalancerWithoutApi", "API server", names.target_group),
            ("BalancerWithoutIssuer", "issuer", balancer.issuers),
        ):
            meaning = f"the load balancer has no healthy {service}"
            metric = "AWS/NetworkELB/HealthyHostCount"
            when_zero(
                alarm, meaning, metric, balancer.dimensions[group], statistic="Maximum", period=60
            )
        # The heartbeat takes the whole way of an alert: rules, Alertmanager, credentials, SNS.
        when_zero(
            "MonitorSilent",
            "the monitor's heartbeat has stopped, so alerts may not fire or arrive",
            "AWS/SNS/NumberOfMessagesPublished",
            {"TopicName": self.topics["heartbeat"].name},
            statistic="Sum",
            period=300,
        )
        self.register_outputs({"topic": self.topics["alerts"].arn})
