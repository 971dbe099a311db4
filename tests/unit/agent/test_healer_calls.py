"""The healer's calls, checked against botocore's models. None leaves the process."""

import botocore.session
import pytest
from botocore.stub import Stubber

from agent.api.healer.scaling import Scaling
from infra.errors import KubespokeError
from infra.protocol.api_host import Verdict
from infra.protocol.host_group import Group, Server

TARGETS = "arn:aws:elasticloadbalancing:us-east-1:012345678901:targetgroup/{}/1"
LAUNCH = {"AutoScalingGroupName": "g", "LifecycleHookName": "ready", "InstanceId": "i-1"}


@pytest.fixture(scope="module")
def scaling():
    session = botocore.session.get_session()
    session.set_credentials("made", "up")
    autoscaling, elbv2 = (
        session.create_client(service, "us-east-1", endpoint_url="http://127.0.0.1:9")
        for service in ("autoscaling", "elbv2")
    )
    return Scaling(
        autoscaling=autoscaling, elbv2=elbv2, group="g", hook="ready", target_group="api"
    )


def host(id_, version, health):
    return {
        "InstanceId": id_,
        "AvailabilityZone": "us-east-1a",
        "LifecycleState": "InService",
        "HealthStatus": health,
        "ProtectedFromScaleIn": False,
        "LaunchTemplate": {"LaunchTemplateId": "lt-1", "Version": version},
    }


def test_a_poll_joins_the_group_with_the_health_of_the_api_targets_alone(scaling):
    group = dict.fromkeys(("MinSize", "MaxSize", "DesiredCapacity", "DefaultCooldown"), 2) | {
        "AutoScalingGroupName": "g",
        "AvailabilityZones": ["us-east-1a"],
        "HealthCheckType": "EC2",
        "CreatedTime": "2025-01-01",
        "LaunchTemplate": {"LaunchTemplateId": "lt-1", "LaunchTemplateName": "api", "Version": "2"},
        "TargetGroupARNs": [TARGETS.format("api-issuer"), TARGETS.format("api")],
        "Instances": [host("i-1", "2", "Healthy"), host("i-2", "1", "Unhealthy")],
    }
    health = [{"Target": {"Id": "i-1"}, "TargetHealth": {"State": "healthy"}}]
    with Stubber(scaling.autoscaling) as groups, Stubber(scaling.elbv2) as targets:
        groups.add_response("describe_auto_scaling_groups", {"AutoScalingGroups": [group]})
        asked = {"TargetGroupArn": TARGETS.format("api")}
        targets.add_response("describe_target_health", {"TargetHealthDescriptions": health}, asked)
        seen = scaling.describe()
    well = Server(id="i-1", lifecycle="InService", condemned=False, current=True, target="healthy")
    old = Server(id="i-2", lifecycle="InService", condemned=True, current=False, target="unused")
    assert seen == Group(size=2, servers=(well, old))


def test_a_missing_group_is_named(scaling):
    with Stubber(scaling.autoscaling) as groups:
        groups.add_response("describe_auto_scaling_groups", {"AutoScalingGroups": []})
        with pytest.raises(KubespokeError, match="there is no Auto Scaling group g"):
            scaling.describe()


def test_only_three_verdicts_change_anything(scaling):
    condemn = {"InstanceId": "i-1", "HealthStatus": "Unhealthy", "ShouldRespectGracePeriod": False}
    admit = LAUNCH | {"LifecycleActionResult": "CONTINUE"}
    with Stubber(scaling.autoscaling) as groups:
        groups.add_response("record_lifecycle_action_heartbeat", {}, LAUNCH)
        groups.add_response("complete_lifecycle_action", {}, admit)
        groups.add_response("set_instance_health", {}, condemn)
        for state in ("waiting", "extending", "admitting", "watching", "held", "replacing"):
            scaling.carry_out(Verdict(state, "", "", "i-1"))
        groups.assert_no_pending_responses()
