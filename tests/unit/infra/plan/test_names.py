from infra.plan.names import ClusterNames, aws_name

ALPHA = ClusterNames("demo", "alpha", "us-east-1")


def test_names_never_change_since_live_resources_go_by_them():
    assert ALPHA.load_balancer == "demo-alpha-api-52143964"
    assert ALPHA.target_group("api") == "demo-alpha-api-52143964"
    assert ALPHA.group("api") == "demo-alpha-api-52143964"
    assert ALPHA.role("etcd") == "demo-alpha-etcd-9f114552"
    assert ALPHA.bucket("012345678901") == "demo-alpha-39e97ce6"
    assert ALPHA.secret_prefix == "kubespoke/demo/alpha/"


def test_joining_or_cutting_never_merges_two_inputs():
    assert aws_name("role", "a-b", "c") != aws_name("role", "a", "b-c")
    long = [aws_name("load-balancer", "x" * 22, "y" * 30, end) for end in "ab"]
    assert long[0] != long[1]
    assert all(len(name) <= 32 and "--" not in name for name in long)


def test_global_names_differ_by_region_and_account():
    elsewhere = ClusterNames("demo", "alpha", "eu-west-1")
    assert ALPHA.role("api") != elsewhere.role("api")
    assert len({ALPHA.bucket("1"), ALPHA.bucket("2"), elsewhere.bucket("1")}) == 3


def test_a_fleet_called_internal_still_gets_a_balancer_name_that_aws_accepts():
    assert not ClusterNames("internal", "a", "us-east-1").load_balancer.startswith("internal-")


def test_a_fleet_called_sg_still_gets_security_groups_that_aws_accepts():
    assert not ClusterNames("sg", "a", "us-east-1").group("api").startswith("sg-")
