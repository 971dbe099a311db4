import math

import pytest

from tests.unit.mocks import user_data


def test_7500_nodes_get_five_servers_of_256_gib(frontier):
    group = frontier.one("autoscaling.Group", "frontier-api")
    assert (group["minSize"], group["desiredCapacity"], group["maxSize"]) == (5, 5, 5)
    assert frontier.one("ec2.LaunchTemplate", "frontier-api")["instanceType"] == "r7i.8xlarge"


def test_the_group_names_its_template_by_number_and_spans_the_zones(alpha):
    group = alpha.one("autoscaling.Group", "alpha-api")
    assert group["launchTemplate"] == {
        "id": alpha.one("ec2.LaunchTemplate", "alpha-api").id,
        "version": "7",
    }
    zones = {alpha.by_id(subnet)["availabilityZone"] for subnet in group["vpcZoneIdentifiers"]}
    assert zones == {"us-east-1a", "us-east-1b", "us-east-1c"}


def test_a_failing_probe_terminates_nothing(alpha):
    group = alpha.one("autoscaling.Group", "alpha-api")
    assert group["targetGroupArns"] == [targets.id for targets in alpha.of("lb.TargetGroup")]
    assert group["healthCheckType"] == "EC2"


def test_a_new_host_is_abandoned_unless_its_healer_completes_the_hook(alpha):
    group = alpha.one("autoscaling.Group", "alpha-api")
    [hook] = group["initialLifecycleHooks"]
    assert hook["lifecycleTransition"] == "autoscaling:EC2_INSTANCE_LAUNCHING"
    assert hook["defaultResult"] == "ABANDON"
    assert group.ignore_changes == ["initialLifecycleHooks"]
    flags = alpha.one("kubespoke.Release")["specs"]["api"]["units"]["kubespoke-healer"]["flags"]
    assert (flags["group"], flags["hook"]) == (group["name"], hook["name"])
    assert flags["target-group"] == alpha.of("lb.TargetGroup")[0]["name"]


@pytest.mark.parametrize("stack", ["alpha", "frontier"])
def test_healing_and_rolling_launch_one_host_before_they_terminate_one(request, stack):
    group = request.getfixturevalue(stack).one("autoscaling.Group", f"{stack}-api")
    size, refresh = group["desiredCapacity"], group["instanceRefresh"]["preferences"]
    for bounds in (group["instanceMaintenancePolicy"], refresh):
        assert bounds["minHealthyPercentage"] == 100
        assert math.ceil(size * bounds["maxHealthyPercentage"] / 100) == size + 1
    assert refresh["skipMatching"] is True
    assert "autoRollback" not in refresh


def test_the_balancer_cuts_no_connection_of_a_server_that_is_leaving(alpha):
    for targets in alpha.of("lb.TargetGroup"):
        assert targets["connectionTermination"] is False
        assert targets["targetHealthStates"][0]["enableUnhealthyConnectionTermination"] is False


def test_hosts_require_imdsv2_and_encrypt_their_disk(alpha):
    template = alpha.one("ec2.LaunchTemplate", "alpha-api")
    assert template["metadataOptions"] == {"httpTokens": "required", "httpPutResponseHopLimit": 1}
    assert template["blockDeviceMappings"][0]["ebs"]["encrypted"] == "true"


def test_the_balancer_is_internal_crosses_zones_and_allows_hairpins(alpha):
    balancer, targets = alpha.one("lb.LoadBalancer"), alpha.of("lb.TargetGroup")
    assert (balancer["loadBalancerType"], balancer["internal"]) == ("network", True)
    assert balancer["enableCrossZoneLoadBalancing"] is True
    assert [each["preserveClientIp"] for each in targets] == ["false", "false"]


def test_the_api_and_the_issuer_each_have_a_listener_and_a_probe_of_their_own(alpha):
    def behind(listener):
        targets = alpha.by_id(listener["defaultActions"][0]["targetGroupArn"])
        return targets["port"], *map(targets["healthCheck"].get, ("protocol", "port", "path"))

    assert {listener["port"]: behind(listener) for listener in alpha.of("lb.Listener")} == {
        443: (6443, "HTTP", "6080", "/readyz"),
        8443: (8443, "HTTPS", "traffic-port", "/healthz"),
    }


def test_the_apis_address_is_the_balancers_name(alpha):
    assert alpha.outputs["api_url"] == "https://api.elb.test"
    assert '"balancer": "api.elb.test"' in user_data(alpha.one("ec2.LaunchTemplate", "alpha-api"))
