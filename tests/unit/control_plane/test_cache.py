import pytest

from agent.api.issuer.hosts import identity
from control_plane.daemons import Cache
from infra.errors import BadInputError
from infra.keys.joining import CACHE_SERVING, Claim
from infra.protocol.node import RELAY_UNIT
from spokes.node_spec import node_specs
from tests.fleets import edited, plan_of
from tests.unit.mocks import deploy

KEY = "clusters.alpha.cache.resources"
RESOURCES = {"pods": "all", "configmaps": ["shared"], "leases.coordination.k8s.io": ["b", "a"]}


def test_a_cache_is_a_group_behind_the_balancer_and_changes_no_api_host(alpha, tmp_path):
    cached = deploy("alpha", edited(tmp_path, {KEY: RESOURCES}))
    group = cached.one("autoscaling.Group", "alpha-cache")
    assert (group["desiredCapacity"], group["healthCheckType"]) == (2, "ELB")
    assert group["targetGroupArns"] == [cached.one("lb.TargetGroup", "alpha-cache").id]
    assert cached.one("lb.Listener", "alpha-cache")["port"] == 8444
    assert "secretsmanager:" not in cached.one("iam.RolePolicy", "alpha-cache")["policy"]
    before, after = (each.one("ec2.LaunchTemplate", "alpha-api") for each in (alpha, cached))
    assert before["userData"] == after["userData"]
    assert "alpha-cache" not in [each.name for each in alpha.of("autoscaling.Group")]


def test_it_may_read_one_namespace_where_one_watch_allows_that(tmp_path):
    objects = Cache(plan_of("alpha", edited(tmp_path, {KEY: RESOURCES}))).rbac()
    bound = {
        o["roleRef"]["name"]: o["metadata"].get("namespace") for o in objects if "roleRef" in o
    }
    assert bound == {
        "system:service-account-issuer-discovery": None,
        "kubespoke:cache:configmaps": "shared",
        "kubespoke:cache:for-nodes": None,
        "kubespoke:cache:leases.coordination.k8s.io": None,
        "kubespoke:cache:pods": None,
    }


@pytest.mark.parametrize(
    ("max_nodes", "cache", "replicas"),
    [
        (2499, {}, None),
        (2500, {}, 2),
        (7500, {}, 3),
        (7500, {"enabled": False}, None),
        (7500, {"replicas": 5}, 5),
        (50, {"enabled": True}, 2),
    ],
)
def test_a_large_cluster_has_one_unless_it_says_otherwise(tmp_path, max_nodes, cache, replicas):
    edits = {"clusters.alpha.max_nodes": max_nodes, "clusters.alpha.cache": cache}
    plan = plan_of("alpha", edited(tmp_path, edits))
    assert (plan.cache and plan.cache.replicas) == replicas
    assert not (plan.cache and plan.cache.resources)
    assert (RELAY_UNIT in node_specs(plan, "012345678901")[0]["pool-work"].units) == bool(replicas)


def test_resources_are_refused_for_a_cache_that_is_off(tmp_path):
    edits = {KEY: RESOURCES, "clusters.alpha.cache.enabled": False}
    with pytest.raises(BadInputError, match="leaves nothing to serve `resources`"):
        plan_of("alpha", edited(tmp_path, edits))


def test_its_certificate_cannot_pass_for_the_api_servers():
    claim = Claim(instance_id="i-0123456789", address="10.64.0.9", profile=CACHE_SERVING)
    service = "kubespoke-cache.kube-system.svc"
    assert identity(claim)["serves"] == [service, f"{service}.cluster.local", "10.64.0.9"]


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ({"secrets": "all"}, "never served"),
        ({"Secrets": "all"}, "is not a resource"),
        ({"secrets.": "all"}, "is not a resource"),
        ({"v1/pods": "all"}, "is not a resource"),
        ({"pods": []}, "write `all`"),
        ({"pods": None}, "write `all`"),
        ({"pods": "default"}, "write `all`"),
    ],
)
def test_bad_resources_are_refused(tmp_path, resources, message):
    with pytest.raises(BadInputError, match=message):
        plan_of("alpha", edited(tmp_path, {KEY: resources}))
