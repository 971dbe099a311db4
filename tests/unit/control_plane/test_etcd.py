import re

from tests.unit.mocks import user_data

STATE = ("ec2.Instance", "ebs.Volume", "ec2.NetworkInterface")


def of_members(stack, kind):
    return [each for each in stack.of(kind) if "etcd" in each.name]


def test_7500_nodes_get_five_and_three_members_spread_over_the_zones(frontier):
    zones = {volume.name: volume["availabilityZone"][-1] for volume in frontier.of("ebs.Volume")}
    assert "".join(zones[f"frontier-etcd-{i}"] for i in range(5)) == "abcab"
    assert "".join(zones[f"frontier-events-etcd-{i}"] for i in range(3)) == "abc"
    assert [len(of_members(frontier, kind)) for kind in STATE] == [8, 8, 8]


def test_each_member_has_its_own_encrypted_volume_and_interface_in_its_zone(alpha):
    assert len(of_members(alpha, "ec2.Instance")) == 4
    for host in alpha.of("ec2.Instance"):
        volume = alpha.one("ebs.Volume", host.name)
        interface = alpha.by_id(host["primaryNetworkInterface"]["networkInterfaceId"])
        assert interface.name == host.name
        assert alpha.by_id(interface["subnetId"])["availabilityZone"] == volume["availabilityZone"]
        assert volume["encrypted"] is host["rootBlockDevice"]["encrypted"] is True
        assert f'"volume": "{volume.id}"' in user_data(host)
        assert host["metadataOptions"] == {"httpTokens": "required", "httpPutResponseHopLimit": 1}


def test_hosts_volumes_and_interfaces_are_protected(alpha):
    assert [[r.protect for r in of_members(alpha, kind)] for kind in STATE] == [[True] * 4] * 3


def test_no_edit_of_image_type_or_user_data_touches_a_host(alpha):
    host = alpha.one("ec2.Instance", "alpha-etcd-0")
    assert {"ami", "instanceType", "userData", "rootBlockDevice"} == set(host.ignore_changes)
    assert host.delete_before_replace


def test_volumes_and_interfaces_outlive_their_host(alpha):
    assert alpha.of("ec2.VolumeAttachment") == []
    for resource in (*alpha.of("ebs.Volume"), *alpha.of("ec2.NetworkInterface")):
        assert "ec2.Instance" not in {needed.kind for needed in alpha.needed_by(resource)}


def test_protection_shields_all_that_keeps_a_member_connected(alpha):
    members = of_members(alpha, "ec2.Instance")
    shielded = {r.urn for host in members for r in alpha.needed_by(host)}
    exposed = {
        (r.kind, r.name) for r in alpha.all if r.type.startswith("aws:") and r.urn not in shielded
    }
    exposed = {(kind, name) for kind, name in exposed if not re.search("monitor|ZoneDown", name)}
    for_the_api = ("alpha-api", "alpha-balancer", "alpha-hub-to-balancer", "alpha-control-")
    for_others = (*for_the_api, "alpha-hub-to-api", "alpha-node", "alpha-hub-to-node")
    for_others += ("alpha-work", "alpha-pool-", "alpha-10.64.", "alpha-access", "alpha-lustre")
    assert {(kind, name) for kind, name in exposed if not name.startswith(for_others)} == {
        ("ec2.DefaultSecurityGroup", "alpha-default"),
        *(("ec2.Instance", host.name) for host in members),
    }
    assert ("vpc.SecurityGroupIngressRule", "alpha-api-to-etcd-2379") not in exposed
