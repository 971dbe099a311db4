import pytest

BETA, POOL, HUB, VPN = "10.65.0.0/16", "10.64.16.0/22", "10.0.0.0/20", "10.2.0.0/22"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (BETA, "10.65.0.0", "is not an IPv4 CIDR"),
        (BETA, "fd00::/48", "is not an IPv4 CIDR"),
        (BETA, "10.065.0.0/16", "is not an IPv4 CIDR"),
        (BETA, "10.65.1.0/16", "has host bits set; the CIDR around it is 10.65.0.0/16"),
        (BETA, "10.65.0.0/21", "is too small"),
        (BETA, "11.65.0.0/16", "is not a private CIDR"),
        (BETA, "10.9.0.0/16", "is not inside spokes_cidr (10.64.0.0/10); 10.65.0.0/16 is free"),
        (HUB, "10.0.0.0/15", "is too large"),
        (HUB, "10.0.0.0/25", "has no room for the subnets of us-east-1c; use a /24"),
        (HUB, "10.100.0.0/20", "overlaps spokes_cidr (10.64.0.0/10); 10.0.0.0/20 is free"),
        (HUB, "172.17.0.0/20", "Docker and some AWS services use (172.17.0.0/16)"),
        (VPN, "10.2.0.0/23", "is too small"),
        (VPN, "10.0.4.0/22", "overlaps hub.cidr (10.0.0.0/20); 10.0.16.0/22 is free"),
        (POOL, "10.65.16.0/22", "is not inside clusters.alpha.cidr (10.64.0.0/16); 10.64.16.0/22"),
        (POOL, "10.64.12.0/22", "overlaps the control plane's part of clusters.alpha.cidr"),
        (POOL, "10.64.16.0/25", "is too small: it holds 6 nodes, and max is 8, which needs a /24"),
    ],
)
def test_a_bad_cidr_is_named_with_its_cause(file, old, new, message):
    assert f"cidr: {new} " in (problem := file.edit(old, new).problem())
    assert message in problem


def test_a_pool_may_be_exactly_full(file):
    file.edit("max: 8", "max: 27, prefixes: 2").load()
    assert "holds 27 nodes with 2 prefixes each" in file.edit("max: 27", "max: 28").problem()


def test_pools_stay_apart_and_are_never_offered_the_same_cidr(file):
    pool = "{instance_type: m7i.large, zone: us-east-1a, cidr: 10.65.16.0/22, max: 1}"
    problems = file.beta(f"pools: {{a: {pool}, b: {pool}, c: {pool}}}").problems()
    assert "b.cidr: 10.65.16.0/22 overlaps clusters.beta.pools.a.cidr" in problems[0]
    assert [problem.split("; ")[1] for problem in problems] == [
        "10.65.20.0/22 is free",
        "10.65.24.0/22 is free",
    ]


def test_a_full_cidr_is_told_to_widen(file):
    file.edit("10.64.0.0/10", "10.64.0.0/16")
    assert file.problem().endswith("no /16 is free, so widen spokes_cidr")


def test_a_service_cidr_names_the_cluster_it_overlaps(file):
    problem = file.beta("service_cidr: 10.65.128.0/20").problem()
    assert "service_cidr: 10.65.128.0/20 overlaps clusters.beta.cidr (10.65.0.0/16)" in problem


def test_a_clash_with_the_built_in_service_cidr_is_reported_once(file):
    assert file.edit(HUB, "172.20.0.0/20").problem() == (
        "fleet.yaml:6 defaults.service_cidr: the built-in 172.20.0.0/16 overlaps "
        "hub.cidr (172.20.0.0/20); 172.16.0.0/16 is free"
    )


def test_a_sixth_vpc_block_names_the_quota(file):
    pool = "{instance_type: m7i.large, zone: us-east-1a, cidr: %s, max: 1}"
    file.edit(BETA, "10.72.0.0/13").beta("pools:").beta(f"  a: {pool % '10.76.0.0/14'}").load()
    problem = file.beta(f"  b: {pool % '10.73.0.0/24'}").problem()
    assert "needs 6 VPC blocks" in problem
    assert "L-83CA0A9D" in problem


def test_the_default_vpcs_cidr_may_be_a_clusters_first_block_and_no_other(file):
    file.edit("10.64.0.0/10", "172.28.0.0/14").edit("10.64.16.0/22", "172.31.16.0/22")
    file.edit("10.64.0.0/16", "172.31.0.0/16").edit(BETA, "172.28.0.0/16").load()
    assert "which AWS adds to no VPC" in file.edit("172.31.0.0/16", "172.30.0.0/15").problem()
