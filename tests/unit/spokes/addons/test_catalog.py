import json

import pytest

from control_plane.api.flags import controller_manager_flags
from infra.fleet import FleetError
from spokes.addons.catalog import Found, render
from tests.fleets import DEMO, LARGE, edited, plan_of

GPU = {"instance_type": "p5.48xlarge", "image": "ami-0fedcba9876543210"}


def rendered(cluster="alpha", fleet=DEMO):
    objects = render(
        plan_of(cluster, fleet), Found(account_id="012345678901", partition="aws", nlb="nlb")
    )
    return {f"{each['kind']} {each['metadata']['name']}": each for each in objects}


def with_keys(tmp_path, keys):
    return edited(tmp_path, {f"clusters.alpha.{key}": value for key, value in keys.items()})


def dns_pod(objects):
    return objects["Deployment coredns"]["spec"]["template"]["spec"]


def test_dns_is_at_the_tenth_address_of_the_service_range(tmp_path):
    objects = rendered(fleet=with_keys(tmp_path, {"service_cidr": "172.21.4.0/24"}))
    assert objects["Service kube-dns"]["spec"]["clusterIP"] == "172.21.4.10"


def test_dns_grows_with_the_cluster_and_keeps_off_its_gpus():
    small, large = rendered(), rendered("frontier", LARGE)
    assert [each["Deployment coredns"]["spec"]["replicas"] for each in (small, large)] == [2, 30]
    assert "nodeAffinity" not in dns_pod(small)["affinity"]
    allowed = json.dumps(dns_pod(large)["affinity"]["nodeAffinity"])
    assert '"values": ["system", "system-b"]' in allowed


def test_dns_runs_on_tainted_gpus_if_there_is_nothing_else(tmp_path):
    pool = {f"pools.work.{key}": value for key, value in GPU.items()}
    objects = rendered(fleet=with_keys(tmp_path, pool | {"pools.work.taints": ["gpu:NoSchedule"]}))
    assert dns_pod(objects)["tolerations"] == [{"key": "gpu", "operator": "Exists"}]


def test_only_a_cluster_with_gpus_gets_the_device_plugin():
    assert "DaemonSet nvidia-device-plugin" not in rendered()
    assert "DaemonSet nvidia-device-plugin" in rendered("frontier", LARGE)


def test_the_addons_grow_with_the_cluster_and_their_daemonsets_reserve_nothing():
    objects = rendered("frontier", LARGE)
    [server] = objects["Deployment metrics-server"]["spec"]["template"]["spec"]["containers"]
    assert server["resources"]["limits"] == {"memory": "15200Mi"}
    assert "--metric-resolution=60s" in server["args"]
    pods = [
        each["spec"]["template"]["spec"] for each in objects.values() if each["kind"] == "DaemonSet"
    ]
    requests = [each["resources"]["requests"] for pod in pods for each in pod["containers"]]
    assert (len(pods), {*map(str, requests)}) == (5, {"{'cpu': '0', 'memory': '0'}"})


def test_volumes_get_the_fleets_key_and_tags(tmp_path):
    key = "arn:aws:kms:us-east-1:123456789012:key/0f0e0d0c-0b0a-4908-8706-050403020100"
    fleet = edited(tmp_path, {"kms_key": key, "tags": {"Cost": "a=b"}, "defaults.addons": None})
    objects = rendered(fleet=fleet)
    assert objects["StorageClass gp3"]["parameters"] == {
        "type": "gp3",
        "encrypted": "true",
        "kmsKeyId": key,
    }
    assert "--extra-tags=Cost=a=b,kubespoke:fleet=demo," in str(
        objects["Deployment ebs-csi-controller"]
    )


def test_nothing_that_we_ship_may_read_endpoints():
    roles = [each for each in rendered("frontier", LARGE).values() if each["kind"] == "ClusterRole"]
    resources = {
        name for role in roles for rule in role["rules"] for name in rule.get("resources", ())
    }
    assert "endpointslices" in resources
    assert resources.isdisjoint({"endpoints", "*"})


def test_the_legacy_controllers_can_be_turned_off(tmp_path):
    assert "controllers" not in controller_manager_flags(plan_of("alpha"))
    plan = plan_of("alpha", with_keys(tmp_path, {"guard_rails.legacy_endpoints": False}))
    assert "-endpoints-controller" in controller_manager_flags(plan)["controllers"]


def test_a_group_with_the_role_none_gets_nothing(tmp_path):
    access = {"arn:aws:iam::123456789012:role/R": ["guests", "system:masters"]}
    objects = rendered(fleet=with_keys(tmp_path, {"access": access, "groups.guests.role": "none"}))
    assert objects.keys() == rendered().keys()


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"guard_rails.daemonset_credentials": "off"}, "write refuse or warn"),
        ({"guard_rails.exempt_daemonsets": {"agent": "agent"}}, "such as logging/fluent-bit"),
        ({"guard_rails.exempt_daemonsets": {"a/b": "c') || ('"}}, "not a service account's name"),
        ({"guard_rails.exempt_daemonsets": ["a/b"]}, "is not a mapping"),
        ({"guard_rails.system_namespaces": ["Kube"]}, "is not a namespace's name"),
        ({"guard_rails.system_namespace": ["a"]}, "did you mean system_namespaces?"),
        ({"legacy_endpoints": False}, "it belongs under a cluster's guard_rails"),
        ({"guard_rails.legacy_endpoints": False, "kubernetes": "1.33.4"}, "use 1.34 or later"),
        ({"groups.vision.role": "owner"}, "write view or edit or admin or none"),
        ({"groups.vision.namespace": ["a"]}, "did you mean namespaces?"),
        ({"groups.system:masters.role": "view"}, "cannot be limited by RBAC"),
        ({"groups.system:nodes.role": "admin"}, "belongs to Kubernetes' own parts"),
    ],
)
def test_a_bad_key_is_told_its_fix(tmp_path, keys, advice):
    with pytest.raises(FleetError) as raised:
        plan_of("alpha", with_keys(tmp_path, keys))
    assert advice in str(raised.value)
