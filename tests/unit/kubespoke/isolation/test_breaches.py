from dataclasses import replace
from ipaddress import IPv4Network

import pytest

from kubespoke.operations.isolation import snapshot as model
from kubespoke.operations.isolation.spans import addresses, ports
from tests.unit.kubespoke.isolation import tampering
from tests.unit.kubespoke.isolation.tampering import (
    FROM_HUB,
    FROM_SPOKES,
    GATEWAY,
    attachment,
    group,
    subnet,
    table,
    vpc,
)

SPOKES, ALPHA, BETA = "10.64.0.0/10", "10.64.0.0/16", "10.65.0.0/16"
ISOLATED = {"alpha": {"beta": "isolated"}, "beta": {"alpha": "isolated"}}


def told(account, source="alpha", target="beta"):
    return [
        (cause.kind, case.verdict, *case.ports, *case.stopped_by)
        for cause, cases in account.report().findings.items()
        for case in cases
        if (case.source, case.target) == (source, target)
    ]


def add_vpc(account, name, cidr, routes):
    """An untagged VPC on the gateway, whose one subnet is left to the main table."""
    account.add("vpcs", model.Vpc(id=name, addresses=addresses(cidr)))
    account.add("tables", model.RouteTable(id=f"{name}-main", routes=(), main_of=name))
    account.add("tables", model.RouteTable(id=f"from-{name}", routes=()))
    for destination, target in {cidr: model.LOCAL, **routes}.items():
        account.route(f"{name}-main", destination, target)
    inside = model.Subnet(id=f"{name}-a", vpc=name, zone="us-east-1a", addresses=addresses(cidr))
    account.add("subnets", inside)
    link = {"gateway": GATEWAY, "vpc": name, "subnets": (inside.id,), "table": f"from-{name}"}
    account.add("attachments", model.Attachment(id=f"to-{name}", **link))


def test_the_gateway_alone_isolates_spokes_that_are_open_to_each_other(account):
    account.open_up("alpha", "beta")
    assert account.report().matrix == ISOLATED
    assert account.report().ok


@pytest.mark.parametrize("leak", tampering.LEAKS)
def test_each_leak_alone_is_one_finding_that_names_it(account, leak):
    culprit = leak(account, "alpha", "beta")
    report = account.report()
    [cause] = [c for c, cases in report.findings.items() if cases[0].check == "isolation"]
    assert report.matrix["alpha"]["beta"] == "exposed"
    assert cause.kind.replace("-", " ") == leak.__name__.replace("_", " ")
    assert culprit in cause.resources
    assert culprit in cause.text


def test_what_stops_a_leak_is_told_until_nothing_does(account):
    tampering.propagation(account, "alpha", "beta")
    account.route_all("alpha", SPOKES)
    assert told(account) == [("propagation", "exposed", "route tables")]
    account.route_all("alpha", BETA, GATEWAY)
    assert told(account) == [("propagation", "exposed", "security groups", "no way back")]
    account.allow(group("alpha", "etcd"), "out", ports("tcp", 20, 30))
    account.allow(group("beta", "etcd"), "in", ports("tcp", 22, 22) | ports("udp"), ALPHA)
    assert told(account) == [("propagation", "exposed", "no way back")]
    tampering.propagation(account, "beta", "alpha")
    assert told(account) == [("propagation", "open", "tcp/22")]
    assert told(account, "beta", "alpha") == [("propagation", "exposed", "security groups")]


def test_a_leak_of_one_address_is_open_only_if_a_host_has_it(account):
    account.open_up("alpha", "beta")
    tampering.propagation(account, "beta", "alpha")
    account.route(FROM_SPOKES, "10.65.8.11/32", attachment("beta"))
    assert told(account) == [("static route", "exposed", "no host there")]
    account.route(FROM_SPOKES, "10.65.8.10/32", attachment("beta"))
    assert told(account)[0] == ("static route", "open", "all")


def test_the_longest_prefix_wins_and_then_a_static_route(account):
    tampering.propagation(account, "alpha", "beta")
    account.route(FROM_SPOKES, "10.65.0.0/17", model.BLACKHOLE)
    assert account.report().matrix["alpha"]["beta"] == "exposed"
    blackhole = model.Route(destination=IPv4Network(BETA), target=model.BLACKHOLE)
    account.edit(
        "tables", FROM_SPOKES, routes=(*account.get("tables", FROM_SPOKES).routes, blackhole)
    )
    assert account.report().matrix == ISOLATED


def test_packets_turn_around_by_the_attachment_subnets_table_alone(account):
    account.open_up("alpha", "beta")
    account.route(FROM_SPOKES, SPOKES, attachment("hub"))
    assert account.report().matrix == ISOLATED
    arrival = subnet("hub", "transit-us-east-1b")
    account.edit("subnets", arrival, table=None)
    assert account.report().matrix == ISOLATED
    account.route(f"{vpc('hub')}/main", "0.0.0.0/0", GATEWAY)
    assert told(account) == [("turn-around", "open", "all")]


def test_a_path_through_several_foreign_vpcs_is_found_and_a_loop_ends(account):
    add_vpc(account, "one", "192.168.1.0/24", {SPOKES: GATEWAY})
    add_vpc(account, "two", "192.168.2.0/24", {SPOKES: GATEWAY})
    account.route(FROM_SPOKES, BETA, "to-one")
    account.route("from-one", BETA, "to-two")
    account.route("from-two", BETA, "to-one")
    assert account.report().matrix == ISOLATED
    account.route("from-two", BETA, attachment("beta"))
    assert told(account)[0][:2] == ("turn-around", "exposed")


def test_a_peering_carries_only_what_a_nat_gateway_made_its_own(account):
    account.open_up("alpha")
    add_vpc(account, "third", "192.168.1.0/24", {BETA: "pcx-1"})
    account.add("peerings", model.Peering(id="pcx-1", vpcs=("third", vpc("beta"))))
    account.add("peerings", model.Peering(id="pcx-2", vpcs=(vpc("alpha"), "third")))
    account.route(FROM_SPOKES, BETA, "to-third")
    assert account.report().matrix == ISOLATED

    account.add("tables", replace(account.get("tables", "third-main"), id="out", main_of=None))
    account.add("subnets", replace(account.get("subnets", "third-a"), id="nat", table="out"))
    account.add("nats", model.Nat(id="nat-1", subnet="nat", addresses=addresses("192.168.1.9")))
    account.route("third-main", BETA, "nat-1")
    account.allow(group("beta", "etcd"), "in", ports("tcp", 22, 22), "192.168.1.9/32")
    account.route_all("beta", "192.168.1.0/24", "pcx-1")
    assert told(account) == [("turn-around", "exposed", "no way back")]
    account.route("out", ALPHA, GATEWAY)
    account.route("from-third", ALPHA, attachment("alpha"))
    assert told(account) == [("turn-around", "open", "tcp/22")]


def test_a_rule_that_names_a_group_admits_its_members_across_a_peering(account):
    account.open_up("alpha")
    tampering.peering(account, "alpha", "beta")
    account.route_all("alpha", BETA, "pcx-1")
    account.route_all("beta", ALPHA, "pcx-1")
    assert told(account) == [("peering", "exposed", "security groups")]
    rule = model.Rule(direction="in", ports=ports("udp", 53, 53), groups=(group("alpha", "etcd"),))
    account.edit("groups", group("beta", "etcd"), rules=(rule,))
    assert told(account) == [("peering", "open", "udp/53")]


@pytest.mark.parametrize(
    ("where", "target"),
    [
        (table("alpha", "private-us-east-1c"), "eni-appliance"),
        (table("alpha", "private-us-east-1c"), "pcx-foreign"),
        (FROM_SPOKES, "tgw-attach-vpn"),
        (FROM_SPOKES, "tgw-attach-foreign"),
    ],
)
def test_a_target_that_cannot_be_followed_is_unproven_where_it_matters(account, where, target):
    account.add("peerings", model.Peering(id="pcx-foreign", vpcs=(vpc("alpha"), "theirs")))
    link = {"gateway": GATEWAY, "vpc": "theirs", "subnets": ("theirs-a",), "table": FROM_HUB}
    account.add("attachments", model.Attachment(id="tgw-attach-foreign", **link))
    account.route(where, "192.168.0.0/16", target)
    assert account.report().ok
    account.route(where, "10.65.0.1/32", target)
    [cause] = account.report().findings
    assert cause.resources == (where, target)
    assert account.report().matrix == ISOLATED | {"alpha": {"beta": "unproven"}}


def test_a_way_back_that_cannot_be_followed_is_unproven(account):
    account.open_up("alpha", "beta")
    tampering.propagation(account, "alpha", "beta")
    account.route_all("beta", ALPHA, "eni-appliance")
    assert told(account) == [("propagation", "unproven")]


def test_ipv6_on_both_sides_is_unproven(account):
    account.edit("vpcs", vpc("alpha"), has_ipv6=True)
    assert account.report().ok
    account.edit("vpcs", vpc("beta"), has_ipv6=True)
    assert told(account) == [("ipv6", "unproven")]


def test_a_spoke_gets_into_the_hub_when_a_group_there_admits_it(account):
    account.allow(group("hub", "vpn"), "in", cidr=BETA)
    report = account.report()
    assert told(account, "beta", "hub") == [("open hub", "open", "tcp/443")]
    assert [cause.resources for cause in report.findings] == [(group("hub", "vpn"),)]
    assert [each.into_hub for each in report.clusters.values()] == ["closed", "open"]


def test_spokes_that_share_the_hubs_table_each_get_their_own_attachment_blamed(account):
    tampering.association(account, "alpha", "beta")
    tampering.association(account, "beta", "alpha")
    blamed = {
        cases[0].source: cause.resources
        for cause, cases in account.report().findings.items()
        if cause.kind == "association"
    }
    assert blamed == {name: (attachment(name), FROM_HUB) for name in ("alpha", "beta")}
