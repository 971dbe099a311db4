import pytest

from kubespoke.operations.isolation.spans import addresses, ports
from tests.unit.kubespoke.isolation import tampering
from tests.unit.kubespoke.isolation.tampering import (
    FROM_HUB,
    GATEWAY,
    attachment,
    group,
    table,
    vpc,
)


def kinds(report):
    return [cause.kind for cause in report.findings]


@pytest.mark.parametrize("cut", tampering.CUTS + tampering.VPN_CUTS)
def test_each_missing_piece_is_named(account, cut):
    culprit = cut(account, "beta")
    report = account.report()
    assert report.clusters["beta"].api == "unreachable"
    assert all(culprit in cause.resources for cause in report.findings)
    assert all(kind.startswith("missing") for kind in kinds(report))


def test_a_piece_that_all_clusters_lack_is_told_once(account):
    tampering.no_summary_route(account, "beta")
    [cases] = account.report().findings.values()
    assert [case.target for case in cases] == ["alpha", "beta"]


def test_the_vpn_may_be_absent_only_if_the_fleet_file_says_so(account):
    account.remove("endpoints", bool)
    assert kinds(account.report()) == ["missing vpn"]
    assert account.report(vpn=False).ok
    culprit = tampering.no_propagation(account, "beta")
    assert [cause.resources for cause in account.report(vpn=False).findings] == [(culprit,)]


def test_a_loop_on_the_way_in_is_told(account):
    account.route(FROM_HUB, "10.65.0.0/16", attachment("hub"))
    account.route(table("hub", "transit"), "10.65.0.0/16", GATEWAY)
    assert set(kinds(account.report())) == {"loop"}


def test_an_appliance_on_the_way_in_is_unproven(account):
    account.route(table("hub", "access"), "10.65.0.0/16", "eni-firewall")
    assert [each.api for each in account.report().clusters.values()] == ["reachable", "unproven"]


@pytest.mark.parametrize("source", ["10.0.15.255/32", "192.168.7.0/24"])
def test_etcds_own_ports_must_be_closed_to_the_hub_and_to_offices(account, source):
    account.allow(group("beta", "events-etcd"), "in", ports("tcp", 2000, 2379), source)
    report = account.report(offices=addresses("192.168.0.0/16"))
    [(cause, [case])] = report.findings.items()
    assert (cause.resources, case.ports) == ((group("beta", "events-etcd"),), ("tcp/2379",))
    assert [each.etcd for each in report.clusters.values()] == ["closed", "open"]


def test_a_cluster_without_interfaces_passes_neither_check(account):
    account.remove("interfaces", lambda each: each.id.startswith("beta/"))
    beta = account.report().clusters["beta"]
    assert (beta.api, beta.etcd) == ("unreachable", "unproven")


@pytest.mark.parametrize("stack", ["hub", "beta"])
def test_what_is_not_up_is_said_to_be_so(account, stack):
    account.edit("vpcs", vpc(stack), fleet="another")
    [cause] = account.report().findings
    assert cause.text.startswith(f"{stack} is not up")
    assert f"pulumi up -s {stack}" in cause.fix


def test_a_tagged_vpc_that_the_file_lacks_is_still_examined(account):
    assert account.report(clusters=("alpha",)).ok
    tampering.association(account, "beta", "alpha")
    report = account.report(clusters=("alpha",))
    assert report.matrix["beta"]["alpha"] == "exposed"
    assert not report.clusters["beta"].in_fleet_file


def test_two_vpcs_with_one_name_are_both_examined(account):
    account.edit("vpcs", vpc("beta"), cluster="alpha")
    tampering.association(account, "beta", "alpha")
    assert account.report().matrix[vpc("beta")] == {"alpha": "exposed"}


def test_one_cluster_can_be_examined_alone(account):
    tampering.no_association(account, "beta")
    assert account.report("alpha").ok
    assert list(account.report("alpha").clusters) == ["alpha"]
    tampering.association(account, "beta", "alpha")
    assert not account.report("alpha").ok
