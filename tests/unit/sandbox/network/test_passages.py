"""A hub and two spokes, isolated as a fleet's are, but with every VPC route and group open."""

from dataclasses import replace
from ipaddress import IPv4Network as Net

import pytest

from sandbox.network.addresses import OPERATOR, ROUTER
from sandbox.network.passages import passages
from sandbox.network.topology import (
    ICMP,
    LOCAL,
    TCP,
    UDP,
    Attachment,
    Group,
    Interface,
    Nat,
    Route,
    Rule,
    Service,
    Subnet,
    Topology,
    Vpn,
)

RANGES = {"hub": "10.0.0.0/16", "alpha": "10.64.0.0/16", "beta": "10.65.0.0/16"}
HUB, ALPHA, ALPHA_2, BETA = "10.0.0.9", "10.64.0.9", "10.64.0.10", "10.65.0.9"
SPOKES, ANYWHERE = "10.64.0.0/10", "0.0.0.0/0"
ALL, HTTPS = Service(), Service(TCP, 443, 443)
OPEN = (Rule(ALL, Net(ANYWHERE)),)


@pytest.fixture
def net():
    net = Topology()
    for vpc, cidr in RANGES.items():
        for part in (vpc, f"{vpc}-transit", f"{vpc}-public"):
            net.subnets[part] = Subnet(vpc=vpc, zone="a", routes=(Route(Net(cidr), LOCAL),))
        route(net.subnets, vpc, "10.0.0.0/8", "tgw")
        net.attachments[vpc] = Attachment(
            gateway="tgw", vpc=vpc, subnets=(f"{vpc}-transit",), routes=()
        )
    for spoke in ("alpha", "beta"):
        route(net.attachments, "hub", RANGES[spoke], spoke)
        route(net.attachments, spoke, RANGES["hub"], "hub")
        route(net.attachments, spoke, SPOKES, None)
    for address, subnet in {HUB: "hub", ALPHA: "alpha", ALPHA_2: "alpha", BETA: "beta"}.items():
        net.interfaces[address] = interface(net, subnet, address)
    return net


def interface(net, subnet, address):
    """In a group of its own, which is named after it."""
    net.groups[address] = Group(inbound=OPEN, outbound=OPEN)
    return Interface(subnet=subnet, blocks=(Net(address),), groups=(address,))


def change(things, id_, **fields):
    things[id_] = replace(things[id_], **fields)


def route(things, id_, destination, target):
    others = [each for each in things[id_].routes if each.destination != Net(destination)]
    change(things, id_, routes=(*others, Route(Net(destination), target)))


def add_nat(net, vpc, address):
    own = Interface(subnet=f"{vpc}-public", blocks=(Net(address),), groups=None)
    net.nats["nat"] = Nat(interface=own, public=True)
    net.internet_gateways["igw"] = vpc
    route(net.subnets, f"{vpc}-public", ANYWHERE, "igw")


def peer(net, one, other):
    net.peerings[one + other] = frozenset({one, other})
    route(net.subnets, one, RANGES[other], one + other)
    route(net.subnets, other, RANGES[one], one + other)


def passage(net, source, destination):
    wanted = (Net(source), Net(destination))
    return next((p for p in passages(net) if (p.source, p.destination) == wanted), None)


def opens(net, source, destination):
    found = passage(net, source, destination)
    return found.services if found and found.answered else set()


def test_the_hub_reaches_each_spoke_and_no_spoke_the_other(net):
    assert opens(net, HUB, ALPHA) == opens(net, HUB, BETA) == opens(net, ALPHA, ALPHA_2) == {ALL}
    assert passage(net, ALPHA, BETA) is passage(net, BETA, ALPHA) is None


def test_a_longer_prefix_beats_the_blackhole_and_each_direction_needs_its_own(net):
    route(net.attachments, "alpha", RANGES["beta"], "beta")
    assert not passage(net, ALPHA, BETA).answered
    route(net.attachments, "beta", ALPHA, "alpha")
    assert opens(net, ALPHA, BETA) == opens(net, BETA, ALPHA) == {ALL}
    assert not opens(net, BETA, ALPHA_2)


def test_a_zone_without_an_attachment_subnet_does_not_reach_the_gateway(net):
    change(net.subnets, "alpha", zone="b")
    assert passage(net, ALPHA, HUB) is None
    assert not passage(net, HUB, ALPHA).answered


def test_packets_turn_around_in_the_hub_only_if_their_arrival_subnet_routes_them_back(net):
    for spoke in ("alpha", "beta"):
        route(net.attachments, spoke, SPOKES, "hub")
    net.subnets["elsewhere"] = replace(net.subnets["hub"], zone="b")
    change(net.attachments, "hub", subnets=("elsewhere", "hub-transit"))
    assert passage(net, ALPHA, BETA) is None
    route(net.subnets, "hub-transit", SPOKES, "tgw")
    assert opens(net, ALPHA, BETA) == {ALL}


def test_a_routing_loop_delivers_nothing(net):
    route(net.subnets, "hub-transit", SPOKES, "tgw")
    route(net.attachments, "hub", RANGES["beta"], "hub")
    assert passage(net, HUB, BETA) is None


def test_a_nat_gateway_in_the_hub_carries_one_spoke_to_another_under_its_own_address(net):
    add_nat(net, "hub", "10.0.2.4")
    route(net.attachments, "alpha", SPOKES, "hub")
    route(net.subnets, "hub-transit", SPOKES, "nat")
    route(net.subnets, "hub-public", SPOKES, "tgw")
    change(net.groups, BETA, inbound=(Rule(HTTPS, Net(RANGES["hub"])),))
    assert opens(net, ALPHA, BETA) == {HTTPS}
    assert passage(net, ALPHA, BETA).seen_as == Net("10.0.2.4")
    assert passage(net, BETA, ALPHA) is None


def test_a_peering_joins_its_two_vpcs_and_leads_no_further(net):
    peer(net, "alpha", "hub")
    peer(net, "hub", "beta")
    route(net.subnets, "alpha", RANGES["beta"], "alphahub")
    assert opens(net, ALPHA, HUB) == opens(net, HUB, BETA) == {ALL}
    assert passage(net, ALPHA, BETA) is None


def test_a_peering_takes_nothing_that_came_from_a_transit_gateway(net):
    peer(net, "hub", "beta")
    route(net.attachments, "alpha", SPOKES, "hub")
    route(net.subnets, "hub-transit", RANGES["beta"], "hubbeta")
    assert passage(net, ALPHA, BETA) is None


@pytest.mark.parametrize(
    ("outbound", "inbound", "expected"),
    [
        (ALL, HTTPS, {HTTPS}),
        (Service(TCP, 400, 500), Service(TCP, 443, 600), {Service(TCP, 443, 500)}),
        (Service(TCP, 400, 442), HTTPS, set()),
        (Service(UDP), HTTPS, set()),
        (Service(ICMP), Service(ICMP, 2048, 2303), {Service(ICMP, 2048, 2303)}),
    ],
)
def test_a_connection_needs_a_rule_out_and_a_rule_in(net, outbound, inbound, expected):
    net.groups[HUB] = Group(outbound=(Rule(outbound, Net(SPOKES)),))
    net.groups[ALPHA] = Group(inbound=(Rule(inbound, Net(HUB)),))
    assert opens(net, HUB, ALPHA) == expected
    assert opens(net, ALPHA, HUB) == opens(net, ALPHA_2, ALPHA) == set()


def test_a_reference_to_a_group_holds_in_a_vpc_and_over_a_peering_but_not_over_a_gateway(net):
    change(net.groups, ALPHA, inbound=(Rule(HTTPS, ALPHA_2), Rule(HTTPS, HUB)))
    assert opens(net, ALPHA_2, ALPHA) == {HTTPS}
    assert not opens(net, HUB, ALPHA)
    peer(net, "hub", "alpha")
    peer(net, "beta", "alpha")
    assert opens(net, HUB, ALPHA) == {HTTPS}
    assert not opens(net, BETA, ALPHA)


def test_a_prefix_has_its_interfaces_groups_and_is_split_where_a_rule_cuts_it(net):
    change(net.interfaces, ALPHA, blocks=(Net(ALPHA), Net("10.64.0.32/28")))
    change(net.groups, ALPHA, inbound=(Rule(HTTPS, Net(HUB)),))
    assert opens(net, HUB, "10.64.0.32/28") == {HTTPS}
    change(net.groups, HUB, outbound=(Rule(ALL, Net("10.64.0.33")),))
    assert (opens(net, HUB, "10.64.0.33"), opens(net, HUB, "10.64.0.34")) == ({HTTPS}, set())


@pytest.mark.parametrize(
    "fault",
    [
        lambda net: net.nats.clear(),
        lambda net: change(net.nats, "nat", public=False),
        lambda net: net.internet_gateways.clear(),
        lambda net: route(net.subnets, "alpha-public", ANYWHERE, None),
        lambda net: route(net.subnets, "alpha", ANYWHERE, "igw"),
        lambda net: change(net.groups, ALPHA, outbound=(Rule(ALL, Net("10.0.0.0/8")),)),
    ],
    ids=["no NAT", "private NAT", "no gateway", "no way on", "past the NAT", "no rule"],
)
def test_the_internet_needs_a_rule_a_nat_gateway_and_an_internet_gateway(net, fault):
    add_nat(net, "alpha", "10.64.2.4")
    route(net.subnets, "alpha", ANYWHERE, "nat")
    assert opens(net, ALPHA, ROUTER) == {ALL}
    fault(net)
    assert not opens(net, ALPHA, ROUTER)


def test_a_lost_zone_takes_its_nat_gateway_along_and_leaves_only_s3s_endpoint(net):
    add_nat(net, "alpha", "10.64.2.4")
    route(net.subnets, "alpha", ANYWHERE, "nat")
    change(net.subnets, "alpha-public", zone="b")
    assert passage(net.without(["b"]), ALPHA, ROUTER) is None
    change(net.subnets, "alpha", s3_endpoint=True)
    assert not passage(net, ALPHA, ROUTER).s3_only
    assert passage(net.without(["b"]), ALPHA, ROUTER).s3_only
    change(net.groups, ALPHA, outbound=())
    assert not opens(net.without(["b"]), ALPHA, ROUTER)


def test_nothing_enters_or_leaves_a_lost_zone(net):
    change(net.subnets, "alpha", s3_endpoint=True)
    assert list(passages(net.without(["a"]))) == []


@pytest.fixture
def vpn(net):
    spokes = (Net(SPOKES),)
    net.vpns["vpn"] = Vpn(
        interface=interface(net, "hub", "10.0.0.4"), routed=spokes, authorized=spokes
    )


def test_the_operator_lands_in_the_next_zone_when_the_first_is_lost(net, vpn):
    net.subnets["hub-b"] = replace(net.subnets["hub"], zone="b")
    change(net.attachments, "hub", subnets=("hub-transit", "hub-b"))
    first = replace(net.vpns["vpn"], interface=interface(net, "hub-b", "10.0.1.4"))
    lands = replace(net, vpns={"first": first, **net.vpns})
    assert passage(lands, OPERATOR, ALPHA).seen_as == Net("10.0.1.4")
    assert passage(lands.without(["b"]), OPERATOR, ALPHA).seen_as == Net("10.0.0.4")


def test_the_operator_arrives_as_the_vpns_interface_and_cannot_be_reached(net, vpn):
    change(net.groups, ALPHA, inbound=(Rule(HTTPS, Net("10.0.0.4")),))
    assert opens(net, OPERATOR, ALPHA) == {HTTPS}
    assert passage(net, OPERATOR, ALPHA).seen_as == Net("10.0.0.4")
    assert not {Net(OPERATOR), Net("10.0.0.4")} & {each.destination for each in passages(net)}


@pytest.mark.parametrize(
    "fault",
    [
        lambda net: net.vpns.clear(),
        lambda net: change(net.vpns, "vpn", routed=(Net(RANGES["beta"]),)),
        lambda net: change(net.vpns, "vpn", authorized=(Net(RANGES["beta"]),)),
        lambda net: change(net.groups, "10.0.0.4", outbound=()),
        lambda net: route(net.subnets, "hub", SPOKES, None),
    ],
    ids=["no endpoint", "no route", "no authorization", "no rule", "no route in the subnet"],
)
def test_the_operator_needs_every_part_of_the_vpn(net, vpn, fault):
    assert opens(net, OPERATOR, ALPHA) == {ALL}
    fault(net)
    assert not opens(net, OPERATOR, ALPHA)
