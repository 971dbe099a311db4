import base64
from types import SimpleNamespace

import pytest

POLICY = {"MinHealthyPercentage": 100, "MaxHealthyPercentage": 200}


def tags(kind, **values):
    return {"ResourceType": kind, "Tags": [{"Key": k, "Value": v} for k, v in values.items()]}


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

    return SimpleNamespace(
        profile=profile["Arn"],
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
    (new,) = set(group.versions()) - {kept}
    assert group.versions() == {kept: "1", new: "2"}
    assert group.registered() == {kept, new}
    assert describe(new)["Placement"]["AvailabilityZone"] == "us-east-1b"
    shown = ec2.describe_instance_attribute(InstanceId=new, Attribute="userData")
    assert shown["UserData"]["Value"] == encoded("two")


def test_scaling_in_frees_the_target_and_the_interface(group, interfaces):
    group.update(DesiredCapacity=1)
    (left,) = group.versions()
    assert group.registered() == {left}
    assert [item["Attachment"]["InstanceId"] for item in interfaces()] == [left]


def test_a_capacity_beyond_the_maximum_is_refused(group, refused):
    with refused("ValidationError"):
        group.update(DesiredCapacity=4)


def test_the_group_and_its_template_read_back_as_written(group, ec2, name):
    assert group.shown()["InstanceMaintenancePolicy"] == POLICY
    found = ec2.describe_launch_template_versions(LaunchTemplateName=name)
    data = found["LaunchTemplateVersions"][0]["LaunchTemplateData"]
    assert data["TagSpecifications"] == [tags("instance", role="api", owner="template")]
