from ipaddress import ip_address, ip_network

import pytest


@pytest.fixture
def subnet(ec2, vpc):
    """Of its four /28s, only the middle two have none of AWS's own addresses."""
    return ec2.create_subnet(VpcId=vpc.id, CidrBlock="10.0.2.0/26")["Subnet"]["SubnetId"]


@pytest.fixture
def node(run, subnet):
    def launch(*others, **request):
        first = {"DeviceIndex": 0, "SubnetId": subnet, "Ipv4PrefixCount": 1}
        return run(NetworkInterfaces=[first, *others], **request)

    return launch


def prefixes(interface):
    return [each["Ipv4Prefix"] for each in interface.get("Ipv4Prefixes", [])]


def test_a_launch_takes_a_reserved_prefix_first_and_fails_whole_when_none_is_left(
    ec2, subnet, node, interfaces, refused
):
    ec2.create_subnet_cidr_reservation(
        SubnetId=subnet, Cidr="10.0.2.32/27", ReservationType="prefix"
    )
    first, _ = node(), node()
    with refused("InsufficientCidrBlocks"):
        node()
    assert list(map(prefixes, interfaces())) == [["10.0.2.32/28"], ["10.0.2.16/28"]]
    ec2.terminate_instances(InstanceIds=[first])
    node()
    assert prefixes(interfaces()[-1]) == ["10.0.2.32/28"]


def test_no_interface_gets_an_address_of_a_prefix(ec2, subnet, node, interfaces):
    node()
    [prefix] = prefixes(interfaces()[0])
    for _ in range(14):
        made = ec2.create_network_interface(SubnetId=subnet)["NetworkInterface"]
        assert ip_address(made["PrivateIpAddress"]) not in ip_network(prefix)


def test_a_running_instance_gains_and_loses_prefixes(ec2, node, describe):
    instance = node()
    [interface] = describe(instance)["NetworkInterfaces"]
    named = {"NetworkInterfaceId": interface["NetworkInterfaceId"]}
    ec2.assign_private_ip_addresses(**named, Ipv4PrefixCount=1)
    ec2.unassign_private_ip_addresses(**named, Ipv4Prefixes=prefixes(interface))
    assert prefixes(describe(instance)["NetworkInterfaces"][0]) == ["10.0.2.32/28"]


def test_efa_only_interfaces_sit_on_their_own_cards_and_have_no_address(node, subnet, interfaces):
    efa = {"DeviceIndex": 1, "SubnetId": subnet, "InterfaceType": "efa-only"}
    node(efa | {"NetworkCardIndex": 1}, efa | {"NetworkCardIndex": 2})
    assert [
        (
            i["Attachment"]["NetworkCardIndex"],
            i["Attachment"]["DeviceIndex"],
            "PrivateIpAddress" in i,
        )
        for i in interfaces()
    ] == [(0, 0, True), (1, 1, False), (2, 1, False)]


def test_a_placement_group_must_exist_and_outlasts_its_instances(
    ec2, node, name, describe, refused
):
    with refused("InvalidPlacementGroup.Unknown"):
        node(Placement={"GroupName": name})
    ec2.create_placement_group(GroupName=name, Strategy="cluster")
    instance = node(Placement={"GroupName": name}, InstanceMarketOptions={"MarketType": "spot"})
    shown = describe(instance)
    assert (shown["Placement"]["GroupName"], shown["InstanceLifecycle"]) == (name, "spot")
    with refused("InvalidPlacementGroup.InUse"):
        ec2.delete_placement_group(GroupName=name)
    ec2.terminate_instances(InstanceIds=[instance])
    ec2.delete_placement_group(GroupName=name)
