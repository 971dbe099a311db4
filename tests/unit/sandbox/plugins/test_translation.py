from importlib.util import find_spec
from pathlib import Path

import pytest

from infra.errors import KubespokeError
from sandbox.plugins.aws.catalog import terraform_name
from sandbox.plugins.aws.configuration import terraform_settings
from sandbox.plugins.aws.proposal import propose
from sandbox.plugins.aws.schema import object_shape, pulumi_path
from sandbox.plugins.aws.sdk import read_class, read_token
from sandbox.plugins.aws.values import PropertyError, to_pulumi, to_terraform
from sandbox.plugins.properties import UNKNOWN

SDK = Path(find_spec("pulumi_aws").origin).parent
TYPES = {
    "aws:ec2/route:Route": "aws_route",
    "aws:ec2transitgateway/route:Route": "aws_ec2_transit_gateway_route",
    "aws:ec2transitgateway/transitGateway:TransitGateway": "aws_ec2_transit_gateway",
    "aws:lb/loadBalancer:LoadBalancer": "aws_lb",
    "aws:lb/targetGroup:TargetGroup": "aws_lb_target_group",
    "aws:index/getCallerIdentity:getCallerIdentity": "aws_caller_identity",
}


@pytest.mark.parametrize("token", TYPES)
def test_a_token_finds_its_terraform_type(token):
    assert terraform_name(token, list(TYPES.values())) == TYPES[token]


def test_a_token_never_borrows_the_type_of_another_module():
    with pytest.raises(KubespokeError, match="no Terraform type is known for aws:appmesh/route"):
        terraform_name("aws:appmesh/route:Route", list(TYPES.values()))


def test_names_and_nesting_come_from_the_installed_sdk():
    group = read_token(SDK, "aws:autoscaling/group:Group")
    assert group["vpcZoneIdentifiers"].is_list
    assert not group["launchTemplate"].is_list
    assert set(group["launchTemplate"].members()) == {"id", "name", "version"}
    assert "dnsSuffix" in read_token(SDK, "aws:index/getPartition:getPartition")


@pytest.mark.parametrize(
    ("token", "terraform", "pulumi"),
    [
        ("aws:sns/topicSubscription:TopicSubscription", "topic_arn", "topic"),
        ("aws:apigateway/stage:Stage", "rest_api_id", "restApi"),
        ("aws:lambda/permission:Permission", "function_name", "function"),
        ("aws:cloudwatch/metricAlarm:MetricAlarm", "alarm_name", "name"),
    ],
)
def test_a_property_that_pulumi_renames_is_found(token, terraform, pulumi):
    shape = object_shape({terraform: {"type": "string"}}, read_token(SDK, token))
    assert to_terraform(shape, {pulumi: "x"}) == {terraform: "x"}


def test_values_go_to_terraform_and_come_back_the_same(host):
    inputs = {
        "imageId": UNKNOWN,
        "tags": {"Cost_Centre": "a"},
        "aliases": ["a"],
        "rootDisk": {"sizeGb": 8},
        "policies": [{"port": 1}],
    }
    config = to_terraform(host.shape, inputs)
    assert {key: value for key, value in config.items() if value is not None} == {
        "image_id": UNKNOWN,
        "tags": {"Cost_Centre": "a"},
        "alias": ["a"],
        "root_disk": [{"size_gb": 8, "volume_id": None}],
        "policy": [{"port": 1, "rule_id": None}],
    }
    assert to_pulumi(host.shape, config) == inputs


def test_an_absent_block_is_empty_and_an_absent_attribute_is_null(host):
    config = to_terraform(host.shape, {})
    assert (config["root_disk"], config["policy"], config["alias"]) == ([], [], None)


def test_scalars_are_converted_as_terraform_would(host):
    config = to_terraform(host.shape, {"imageId": 3, "zone": False, "public": "true"})
    assert (config["image_id"], config["zone"], config["public"]) == ("3", "false", True)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (
            {"rootDisk": {"colour": 1}},
            "rootDisk.colour: terraform-provider-aws has no such property",
        ),
        ({"policies": [{"port": "https"}]}, "policies[0].port: expected a number"),
        ({"aliases": "a"}, "aliases: expected a list"),
    ],
)
def test_a_value_that_maps_to_nothing_is_refused_with_its_path(host, inputs, message):
    with pytest.raises(PropertyError) as caught:
        to_terraform(host.shape, inputs)
    assert str(caught.value) == message


def test_a_path_skips_a_flattened_list_and_ends_at_a_set(host):
    assert pulumi_path(host.shape, ["root_disk", 0, "size_gb"]) == ("rootDisk", "sizeGb")
    assert pulumi_path(host.shape, ["alias", 1]) == ("aliases", 1)
    assert pulumi_path(host.shape, ["policy", 0, "port"]) == ("policies",)


def test_a_proposal_keeps_what_was_computed_and_drops_what_was_removed(host):
    state = {
        "zone": "a",
        "imageId": "old",
        "rootDisk": {"sizeGb": 8, "volumeId": "v"},
        "policies": [{"port": 1, "ruleId": "r1"}, {"port": 2, "ruleId": "r2"}],
    }
    inputs = {"rootDisk": {"sizeGb": 9}, "policies": [{"port": 2}, {"port": 3}]}
    proposed = propose(host.shape, *(to_terraform(host.shape, it) for it in (state, inputs)))
    assert to_pulumi(host.shape, proposed) == {
        "zone": "a",
        "rootDisk": {"sizeGb": 9, "volumeId": "v"},
        "policies": [{"port": 2, "ruleId": "r2"}, {"port": 3}],
    }


def test_provider_settings_arrive_as_json():
    members = {
        "region": {"type": "string"},
        "max_retries": {"type": "number"},
        "s3_use_path_style": {"type": "bool"},
        "default_tags": {"type": ["list", ["block", {"tags": {"type": ["map", "string"]}}]]},
    }
    shape = object_shape(members, read_class(SDK / "provider.py", "ProviderArgs"))
    inputs = {"version": "7", "region": "r", "maxRetries": "9", "defaultTags": '{"tags":{"a":"b"}}'}
    assert terraform_settings(shape, inputs) == {
        "region": "r",
        "max_retries": 9,
        "s3_use_path_style": True,
        "default_tags": [{"tags": {"a": "b"}}],
    }
