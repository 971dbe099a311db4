"""A project's `__main__.py`, with resources of its own beside kubespoke's."""

import pulumi_aws as aws
import pulumi_kubernetes as kubernetes

import kubespoke

stack = kubespoke.deploy()

if stack.kind == "cluster":
    aws.sns.TopicSubscription(
        "on-call",
        topic=stack.outputs["alerts_topic"],
        protocol="email",
        endpoint="oncall@example.com",
        opts=stack.options,
    )

if stack.kind == "addons" and stack.cluster == "alpha":
    kubernetes.core.v1.ResourceQuota(
        "gpus",
        metadata={"name": "gpus", "namespace": "default"},
        spec={"hard": {"requests.nvidia.com/gpu": "512"}},
        opts=stack.options,
    )
