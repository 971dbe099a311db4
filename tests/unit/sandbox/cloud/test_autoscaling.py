import base64
from types import SimpleNamespace

import pytest

from sandbox.account import Account
from sandbox.hosts.instances import read_instances
from tests.waiting import eventually

POLICY = {"MinHealthyPercentage": 100, "MaxHealthyPercentage": 200}


def tags(kind, **values):
    return {"ResourceType": kind, "Tags": [{"Key": k, "Value": v} for k, v in values.items()]}


def soon(probe):
    return eventually(probe, seconds=20, interval=0.05)


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def group(aws, ec2, vpc, name):
    profile = aws("iam").create_instance_profile(InstanceProfileName=name)["InstanceProfile"]
    ec2.create_launch_template(
        LaunchTemplateName=name,
        TagSpecifications=[tags("launch-template", own="yes")],
        LaunchTemplateData={
            "ImageId": "ami-0123456789abcdef0",
            "InstanceType": "m7i.large",
            "IamInstanceProfile": {"Arn": profile["Arn"]},
            "SecurityGroupIds": [vpc.group],
            "UserData": encoded("one"),
            "MetadataOptions": {"HttpTokens": "required"},
            "TagSpecifications": [tags("instance", role="api", owner="template")],
        },
    )
    (targets,) = aws("elbv2").create_target_group(
        Name=name, Protocol="TCP", Port=6443, VpcId=vpc.id
    )["TargetGroups"]
    scaling = aws("autoscaling")
    scaling.create_auto_scaling_group(
        AutoScalingGroupName=name,
        LaunchTemplate={"LaunchTemplateName": name, "Version": "1"},
        VPCZoneIdentifier=",".join(vpc.subnets),
        TargetGroupARNs=[targets["TargetGroupArn"]],
        MinSize=1,
        MaxSize=3,
        DesiredCapacity=2,
        InstanceMaintenancePolicy=POLICY,
        Tags=[{"Key": "owner", "Value": "group", "PropagateAtLaunch": True}],
    )

    def shown():
        found = scaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])
        return found["AutoScalingGroups"][0]

    def registered():
        health = aws("elbv2").describe_target_health(TargetGroupArn=targets["TargetGroupArn"])
        return {item["Target"]["Id"] for item in health["TargetHealthDescriptions"]}

    soon(lambda: len(registered()) == 2)
    return SimpleNamespace(
        profile=profile["Arn"],
        call=lambda action, **it: getattr(scaling, action)(AutoScalingGroupName=name, **it),
        states=lambda: {it["InstanceId"]: it["LifecycleState"] for it in shown()["Instances"]},
        shown=shown,
        registered=registered,
        versions=lambda: {
            item["InstanceId"]: item["LaunchTemplate"]["Version"] for item in shown()["Instances"]
        },
        update=lambda **it: scaling.update_auto_scaling_group(AutoScalingGroupName=name, **it),
    )


def test_instances_are_made_from_the_template_one_in_each_zone(group, vpc, name, describe):
    instances = list(map(describe, group.versions()))
    assert [instance["SubnetId"] for instance in instances] == vpc.subnets
    for instance in instances:
        assert instance["InstanceType"] == "m7i.large"
        assert instance["IamInstanceProfile"]["Arn"] == group.profile
        assert [item["GroupId"] for item in instance["SecurityGroups"]] == [vpc.group]
        assert instance["MetadataOptions"]["HttpTokens"] == "required"
        assert {tag["Key"]: tag["Value"] for tag in instance["Tags"]} == {
            "role": "api",
            "owner": "group",
            "aws:autoscaling:groupName": name,
            "aws:ec2launchtemplate:id": group.shown()["LaunchTemplate"]["LaunchTemplateId"],
            "aws:ec2launchtemplate:version": "1",
        }
    assert group.registered() == set(group.versions())


def test_a_new_version_reaches_only_the_replacement_of_a_lost_instance(group, ec2, name, describe):
    kept, lost = group.versions()
    ec2.create_launch_template_version(
        LaunchTemplateName=name, SourceVersion="1", LaunchTemplateData={"UserData": encoded("two")}
    )
    group.update(LaunchTemplate={"LaunchTemplateName": name, "Version": "2"})
    assert group.versions() == {kept: "1", lost: "1"}

    ec2.terminate_instances(InstanceIds=[lost])
    (new,) = soon(lambda: group.registered() - {kept, lost})
    assert group.versions() == {kept: "1", new: "2"}
    assert group.registered() == {kept, new}
    assert describe(new)["Placement"]["AvailabilityZone"] == "us-east-1b"
    shown = ec2.describe_instance_attribute(InstanceId=new, Attribute="userData")
    assert shown["UserData"]["Value"] == encoded("two")


def test_scaling_in_frees_the_target_and_the_interface(group, interfaces):
    group.update(DesiredCapacity=1)
    soon(lambda: len(group.versions()) == 1)
    (left,) = group.versions()
    assert group.registered() == {left}
    assert [item["Attachment"]["InstanceId"] for item in interfaces()] == [left]


def test_the_metadata_tells_an_instance_when_it_is_to_be_terminated(
    aws, ec2, environment, group, monkeypatch
):
    monkeypatch.setattr("boto3.client", lambda service, *_, **__: aws(service))
    account = Account(environment["AWS_ENDPOINT_URL"])
    ids = list(group.versions())
    instances = {each.id: each for each in read_instances(ec2, {})}
    aws("autoscaling").terminate_instance_in_auto_scaling_group(
        InstanceId=ids[1], ShouldDecrementDesiredCapacity=False
    )
    states = [account.target_lifecycle_state(instances[id_]) for id_ in ids]
    assert states == ["InService", "Terminated"]


def test_a_capacity_beyond_the_maximum_is_refused(group, refused):
    with refused("ValidationError"):
        group.update(DesiredCapacity=4)


def test_the_group_and_its_template_read_back_as_written(group, ec2, name):
    assert group.shown()["InstanceMaintenancePolicy"] == POLICY
    found = ec2.describe_launch_template_versions(LaunchTemplateName=name)
    data = found["LaunchTemplateVersions"][0]["LaunchTemplateData"]
    assert data["TagSpecifications"] == [tags("instance", role="api", owner="template")]


def test_a_hook_holds_the_replacement_of_an_instance_that_was_called_unhealthy(aws, group, refused):
    kept, sick = group.versions()
    hook = {"LifecycleHookName": "ready"}
    launching = "autoscaling:EC2_INSTANCE_LAUNCHING"
    group.call("put_lifecycle_hook", **hook, LifecycleTransition=launching, HeartbeatTimeout=30)
    (shown,) = group.call("describe_lifecycle_hooks")["LifecycleHooks"]
    assert (shown["HeartbeatTimeout"], shown["DefaultResult"]) == (30, "ABANDON")

    aws("autoscaling").set_instance_health(InstanceId=sick, HealthStatus="Unhealthy")
    (new,) = soon(lambda: [id_ for id_, state in group.states().items() if state == "Pending:Wait"])
    assert group.registered() == {kept, sick}
    found = aws("autoscaling").describe_auto_scaling_instances(InstanceIds=[sick])
    assert [item["HealthStatus"] for item in found["AutoScalingInstances"]] == ["UNHEALTHY"]

    group.call("record_lifecycle_action_heartbeat", **hook, InstanceId=new)
    result = hook | {"InstanceId": new, "LifecycleActionResult": "CONTINUE"}
    group.call("complete_lifecycle_action", **result)
    soon(lambda: group.states() == {kept: "InService", new: "InService"})
    with refused("ValidationError"):
        group.call("complete_lifecycle_action", **result)
    (last,) = group.call("describe_scaling_activities", MaxRecords=1)["Activities"]
    assert last["Description"] == f"Terminating EC2 instance: {sick}"
    assert last["Cause"].endswith("in response to a user health-check.")


@pytest.mark.parametrize(("respected", "health"), [(True, "Healthy"), (False, "Unhealthy")])
def test_the_grace_period_spares_an_instance_unless_told_not_to(aws, group, respected, health):
    group.update(HealthCheckGracePeriod=300, DefaultInstanceWarmup=300)
    first, _ = group.versions()
    aws("autoscaling").set_instance_health(
        InstanceId=first, HealthStatus="Unhealthy", ShouldRespectGracePeriod=respected
    )
    assert group.shown()["Instances"][0]["HealthStatus"] == health


def test_a_refresh_gives_way_to_another_once_it_is_cancelled(group, ec2, name, refused):
    ec2.create_launch_template_version(
        LaunchTemplateName=name, SourceVersion="1", LaunchTemplateData={"UserData": encoded("two")}
    )
    group.call("start_instance_refresh", Preferences={"InstanceWarmup": 300})
    with refused("InstanceRefreshInProgress"):
        group.call("start_instance_refresh")
    group.call("cancel_instance_refresh")
    wanted = {"LaunchTemplate": {"LaunchTemplateName": name, "Version": "2"}}
    group.call("start_instance_refresh", DesiredConfiguration=wanted)

    def statuses():
        return [
            it["Status"] for it in group.call("describe_instance_refreshes")["InstanceRefreshes"]
        ]

    soon(lambda: statuses() == ["Successful", "Cancelled"])
    assert list(group.versions().values()) == ["2", "2"]
    assert group.shown()["LaunchTemplate"]["Version"] == "2"


def test_an_instance_can_be_terminated_without_a_replacement(aws, group):
    kept, gone = group.versions()
    aws("autoscaling").terminate_instance_in_auto_scaling_group(
        InstanceId=gone, ShouldDecrementDesiredCapacity=True
    )
    soon(lambda: list(group.versions()) == [kept])
    assert group.shown()["DesiredCapacity"] == 1


def test_only_force_deletes_a_group_that_has_instances(group, refused, interfaces):
    with refused("ResourceInUse"):
        group.call("delete_auto_scaling_group")
    group.call("delete_auto_scaling_group", ForceDelete=True)
    assert (interfaces(), group.registered()) == ([], set())
