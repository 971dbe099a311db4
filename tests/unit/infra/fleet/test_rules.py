import pytest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("beta:", "hub:", "15 clusters.hub: hub is the name of the hub's stack"),
        ("beta:", "Beta.Addons:", "write one such as beta-addons"),
        ("beta:", "b" * 33 + ":", "is not a name of up to 32"),
        ("work:", "my_work:", "write one such as my-work"),
        ("us-east-1c]", "us-west-2c]", "3 zones: us-west-2c is not in us-east-1; write us-east-1c"),
        ("us-east-1c]", "US-EAST-1B]", "3 zones: US-EAST-1B is listed twice"),
        ("us-east-1c]", "us-east-1i]", "has no slot in the address plan"),
        ("[us-east-1a, us-east-1b, us-east-1c]", "[]", "3 zones: is empty"),
        ("zone: us-east-1a", "zone: us-east-1d", "us-east-1d is not one of the fleet's zones"),
        ("max_nodes: 500", "max_nodes: 7", "12 clusters.alpha.max_nodes: 7 is less than the 8"),
    ],
)
def test_a_broken_rule_is_named(file, old, new, message):
    assert message in file.edit(old, new).problem()


def test_etcd_zones_are_among_the_fleets(file):
    problem = file.beta("control_plane: {etcd_zones: [us-east-1a, us-east-1f]}").problem()
    assert "etcd_zones: us-east-1f is not one of the fleet's zones" in problem


def test_only_packaged_binaries_limit_the_version(file):
    file.default("gang_scheduling: false")
    assert file.edit("1.34.3", "v1.38.0").load().clusters["beta"].kubernetes == "1.38.0"
    problem = file.default("binaries: packaged").problem()
    assert problem.startswith("fleet.yaml:7 defaults.kubernetes: v1.38.0 has no build")
    assert "1.34.3" in problem


def test_a_shared_host_type_is_judged_once_by_the_largest_heap(file):
    file.edit("max_nodes: 500", "max_nodes: 5000").edit("max_nodes: 10", "max_nodes: 7500")
    assert file.default("control_plane: {api_server_type: m7i.2xlarge}").problem() == (
        "fleet.yaml:9 defaults.control_plane.api_server_type: m7i.2xlarge has 32 GiB, too little "
        "for the 70 GB heap of clusters.beta at 7500 nodes; use r7i.8xlarge"
    )


@pytest.mark.parametrize("key", ["api_server_type", "etcd_type"])
@pytest.mark.parametrize("kind", ["m7g.large", "m4.large", "m7i.3xlarge", "t3.micro"])
def test_an_arm_xen_or_unknown_host_is_refused_with_one_that_would_do(file, key, kind):
    problem = file.beta(f"control_plane: {{{key}: {kind}}}").problem()
    assert f"{kind} is not an x86-64 Nitro type" in problem
    assert problem.endswith("such as m7i.large")


@pytest.mark.parametrize("region", ["cn-north-1", "eusc-de-east-1", "us-isob-east-1"])
def test_a_region_outside_amazonaws_com_is_refused(file, region):
    file.text = file.text.replace("us-east-1", region)
    assert f"region: {region} has a domain of its own" in file.problem()
