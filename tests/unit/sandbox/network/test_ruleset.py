import re
from dataclasses import replace
from ipaddress import IPv4Network as Net

import pytest

from infra.errors import KubespokeError
from sandbox.network.addresses import OPERATOR, ROUTER
from sandbox.network.firewall import Firewall
from sandbox.network.passages import Passage
from sandbox.network.ruleset import ruleset
from sandbox.network.topology import ICMP, LOCAL, TCP, Interface, Route, Service, Subnet, Topology

A, B = "10.0.0.5", "10.0.0.9"


def passage(source, destination, *services, seen_as=None, answered=True):
    return Passage(
        source=Net(source),
        destination=Net(destination),
        seen_as=Net(seen_as or source),
        services=frozenset(services),
        answered=answered,
    )


def added(chain, *passages):
    def rules(text):
        body = re.search(rf"chain {chain} {{\n(.*?)^  }}", text, re.DOTALL | re.MULTILINE)[1]
        return [line.strip() for line in body.splitlines()]

    return [rule for rule in rules(ruleset(passages)) if rule not in rules(ruleset([]))]


@pytest.mark.parametrize(
    ("service", "words"),
    [
        (Service(), ""),
        (Service(50), "ip protocol 50 "),
        (Service(TCP, 443, 443), "tcp dport 443 "),
        (Service(TCP, 2379, 2380), "tcp dport 2379-2380 "),
        (Service(ICMP, 8 * 256, 8 * 256 + 255), "icmp type 8 "),
        (Service(ICMP, 3 * 256 + 4, 3 * 256 + 4), "icmp type 3 icmp code 4 "),
    ],
)
def test_destinations_with_the_same_service_share_a_rule(service, words):
    assert added("groups", passage(A, B, service), passage(A, "10.0.1.16/28", service)) == [
        f"ip saddr {A} ip daddr {{ {B}, 10.0.1.16/28 }} {words}accept"
    ]


def test_a_one_way_route_carries_requests_and_no_answers():
    one_way = passage(A, B, Service(), answered=False)
    assert added("routes", one_way) == [f"ip saddr {A} ip daddr {{ {B} }} goto groups"]
    assert added("routes_back", one_way) == added("translation", one_way) == []


def test_answers_return_only_through_the_address_that_a_source_is_translated_to():
    translated = passage(OPERATOR, B, seen_as=A)
    assert added("translation", translated) == [
        f"ip saddr {OPERATOR} ip daddr {{ {B} }} snat to {A}"
    ]
    assert added("routes_back", translated) == [
        f"ip daddr {OPERATOR} ip saddr {{ {B} }} ct reply ip daddr {A} accept"
    ]


def test_the_account_and_the_registry_are_opened_by_port_443_and_not_by_their_own():
    https, own = passage(A, ROUTER, Service(TCP, 443, 443)), passage(B, ROUTER, Service(TCP, 4566))
    established = "ct state established accept"
    assert set(added("input", https, own)) == {
        rule
        for port in (443, 4566, 5000)
        for rule in (
            f"ip saddr {{ {A} }} ip daddr {ROUTER} tcp dport {port} accept",
            f"ip saddr {{ {A}, {B} }} ip daddr {ROUTER} tcp dport {port} {established}",
        )
    }


def test_s3s_endpoint_does_not_lead_to_the_registry():
    rules = added("input", replace(passage(A, ROUTER, Service()), s3_only=True))
    assert {re.search(r"dport (\d+)", rule)[1] for rule in rules} == {"443", "4566"}


def subnet_with(*addresses):
    return Topology(
        subnets={"s": Subnet(vpc="v", zone="a", routes=(Route(Net("10.0.0.0/16"), LOCAL),))},
        interfaces={a: Interface(subnet="s", blocks=(Net(a),), groups=None) for a in addresses},
    )


def test_a_terminated_host_keeps_its_rules_until_it_is_off(tmp_path):
    record, powered = tmp_path / "rules", {A, B}
    firewall = Firewall(record, ["true"], lambda address: address not in powered)
    firewall.converge(subnet_with(A, B))
    firewall.converge(subnet_with(A))
    assert B in record.read_text()
    powered.remove(B)
    firewall.converge(subnet_with(A))
    assert B not in record.read_text()


def test_rules_that_nftables_refuses_are_not_recorded_and_are_tried_again(tmp_path):
    record, willing = tmp_path / "rules", tmp_path / "willing"
    willing.touch()
    firewall = Firewall(record, ["sh", "-c", 'test -e "$0"', str(willing)], lambda _: True)
    willing.unlink()
    with pytest.raises(KubespokeError, match="nftables refused"):
        firewall.converge(subnet_with(A, B))
    assert B not in record.read_text()
    willing.touch()
    firewall.converge(subnet_with(A, B))
    assert B in record.read_text()
