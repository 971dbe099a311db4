import json
from ipaddress import ip_network

import pytest

from control_plane.policies import STORAGE_KEY_ACTIONS
from infra.plan.addresses import pool_capacity
from infra.plan.pool import prefix_ranges
from infra.release.catalog import PACKAGED_KUBERNETES, kubelet_version
from spokes.node_spec import node_specs
from tests.fleets import EVERY_POOL_OPTION, edited, plan_of
from tests.unit.mocks import deploy, statements


@pytest.fixture(scope="module")
def beta(tmp_path_factory):
    edits = {"clusters.beta.pools.gpu": EVERY_POOL_OPTION, "clusters.beta.pools.work.spot": True}
    return deploy("beta", edited(tmp_path_factory.mktemp("fleet"), edits))


def test_nothing_in_a_group_resizes_it_or_replaces_a_healthy_node(alpha):
    group = alpha.one("autoscaling.Group", "alpha-work")
    assert (group["minSize"], group["maxSize"]) == (2, 8)
    assert not {"desiredCapacity", "instanceRefresh", "maxInstanceLifetime"} & group.inputs.keys()
    assert group["suspendedProcesses"] == ["AZRebalance"]
    assert group["launchTemplate"]["version"] == "7"


def test_a_plain_pool_has_one_prefix_and_keeps_its_role_from_pods(alpha):
    template = alpha.one("ec2.LaunchTemplate", "alpha-work")
    [interface] = template["networkInterfaces"]
    assert interface["ipv4PrefixCount"] == 1
    assert template["metadataOptions"] == {"httpTokens": "required", "httpPutResponseHopLimit": 1}
    optional = {"placement", "instanceMarketOptions", "capacityReservationSpecification"}
    assert not optional & template.inputs.keys()


def test_a_node_reads_no_secret_and_writes_to_no_bucket(alpha):
    actions = {statement["Action"] for statement in statements(alpha, "alpha-node")}
    assert {action for action in actions if not action.startswith("ecr:")} == {
        "s3:GetObject",
        "ec2:AssignPrivateIpAddresses",
        *STORAGE_KEY_ACTIONS,
    }


def test_a_large_pool_is_split_into_subnets_that_are_reserved_before_a_node_launches(frontier):
    group = frontier.one("autoscaling.Group", "frontier-gpu-a")
    subnets = [frontier.by_id(id_)["cidrBlock"] for id_ in group["vpcZoneIdentifiers"]]
    assert subnets == ["10.74.0.0/16", "10.75.0.0/16"]
    reserved = [r for r in frontier.needed_by(group) if r.kind == "ec2.SubnetCidrReservation"]
    assert sum(ip_network(r["cidrBlock"]).num_addresses for r in reserved) == 2**17 * 7 // 8


@pytest.mark.parametrize("length", range(16, 29))
def test_the_reserved_ranges_are_whole_prefixes_and_hold_the_pools_room(length):
    ranges = prefix_ranges(ip_network(f"10.0.0.0/{length}"))
    assert all(each.prefixlen <= 28 for each in ranges)
    assert sum(each.num_addresses for each in ranges) // 16 >= pool_capacity(length, 1)


def test_each_option_reaches_the_template(beta):
    template = beta.one("ec2.LaunchTemplate", "beta-gpu")
    [disk] = template["blockDeviceMappings"]
    assert (disk["deviceName"], disk["ebs"]["volumeSize"]) == ("/dev/sda1", 500)
    assert template["placement"] == {"groupName": beta.one("ec2.PlacementGroup")["name"]}
    target = template["capacityReservationSpecification"]["capacityReservationTarget"]
    assert target == {"capacityReservationId": "cr-0123456789abcdef0"}
    assert (disk["ebs"]["throughput"], disk["ebs"]["iops"]) == (1000, 4000)
    interfaces = template["networkInterfaces"]
    assert [each.get("ipv4PrefixCount") for each in interfaces] == [2, None, None, None]
    assert all("sg-0123456789abcdef0" in each["securityGroups"] for each in interfaces)
    assert all(each["tags"]["Team"] == "vision" for each in template["tagSpecifications"])
    spot = beta.one("ec2.LaunchTemplate", "beta-work")["instanceMarketOptions"]
    assert spot == {"marketType": "spot"}


def test_each_option_reaches_the_spec(beta):
    spec = beta.one("kubespoke.Release")["specs"]["pool-gpu"]
    settings = json.loads(spec["files"]["/etc/kubespoke/node.json"])
    labels = spec["units"]["kubelet"]["flags"]["node-labels"].split(",")
    assert {"example.com/team=Vision", "nvidia.com/gpu.present=true"} <= set(labels)
    assert settings["configs"]["kubelet"]["maxPods"] == 26
    assert settings["configs"]["kubelet"]["registerWithTaints"] == [
        {"key": "nvidia.com/gpu", "value": "", "effect": "NoSchedule"},
        {"key": "team", "value": "vision", "effect": "NoExecute"},
        {"key": "kubespoke.io/held", "value": "testing", "effect": "NoSchedule"},
    ]
    assert (settings["kubelet"], settings["boot_script"]) == (
        {"cpuManagerPolicy": "static"},
        "echo booting",
    )
    assert settings["preload"] == EVERY_POOL_OPTION["preload"]
    assert settings["mounts"] == {
        "/mnt/data": "fs-0123456789abcdef0.efs.us-east-1.amazonaws.com:/",
        "/mnt/home": "filer.example.com:/home",
    }


def test_an_efs_filesystem_is_reachable_in_the_pools_zone_before_a_node_launches(beta):
    target = beta.one("efs.MountTarget")
    assert beta.by_id(target["subnetId"])["availabilityZone"] == "us-east-1b"
    [group] = target["securityGroups"]
    rule = beta.one("vpc.SecurityGroupIngressRule", securityGroupId=group)
    assert (beta.by_id(rule["referencedSecurityGroupId"]).name, rule["toPort"]) == (
        "beta-node",
        2049,
    )
    needed = {each.urn for each in beta.needed_by(beta.one("autoscaling.Group", "beta-gpu"))}
    assert {target.urn, rule.urn} <= needed


def test_a_mirror_serves_every_registry(tmp_path):
    fleet = edited(tmp_path, {"defaults.image_mirror": "https://mirror.example.com:5000"})
    specs, _ = node_specs(plan_of("alpha", fleet), "012345678901")
    hosts = specs["pool-work"].files["/etc/containerd/certs.d/_default/hosts.toml"]
    assert hosts.startswith('[host."https://mirror.example.com:5000"]\n')


@pytest.mark.parametrize("version", PACKAGED_KUBERNETES)
def test_each_version_has_a_kubelet_that_is_no_newer_and_within_the_skew(version):
    kubelet, server = (list(map(int, v.split("."))) for v in (kubelet_version(version), version))
    assert [1, server[1] - 3] <= kubelet <= server
