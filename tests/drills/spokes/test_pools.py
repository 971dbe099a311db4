"""Pools as they change, and nodes that cannot have what their pool asks for."""

from contextlib import contextmanager
from ipaddress import ip_address

import pytest

from infra.plan.names import ClusterNames
from tests.drills.pods import BUSYBOX, ready_nodes, servers, start_servers, stop_servers
from tests.fleets import EVERY_POOL_OPTION, edited
from tests.waiting import eventually

pytestmark = pytest.mark.slow

WORK = {"AutoScalingGroupName": ClusterNames("demo", "beta", "us-east-1").pool_group("work")}


def versions(demo):
    """The group's template version, and each node's."""
    answer = demo.aws(
        "autoscaling", "describe_auto_scaling_groups", AutoScalingGroupNames=[*WORK.values()]
    )
    [group] = answer["AutoScalingGroups"]
    nodes = {each["InstanceId"]: each["LaunchTemplate"]["Version"] for each in group["Instances"]}
    return group["LaunchTemplate"]["Version"], nodes


@contextmanager
def one_more_node(demo):
    """Gives its Node, once that is Ready."""
    _, before = versions(demo)
    demo.aws("autoscaling", "set_desired_capacity", **WORK, DesiredCapacity=len(before) + 1)
    [new] = eventually(lambda: versions(demo)[1].keys() - before.keys())
    try:
        yield eventually(lambda: ready_nodes(demo, "beta").get(new), seconds=240, interval=2)
    finally:
        demo.aws(
            "autoscaling",
            "terminate_instance_in_auto_scaling_group",
            InstanceId=new,
            ShouldDecrementDesiredCapacity=True,
        )
        eventually(lambda: not demo.hosts(id=new), seconds=180, interval=1)
        demo.kubectl("beta", "delete", "node", new, "--ignore-not-found")


def test_a_changed_pool_keeps_its_size_nodes_and_pods_and_shows_in_new_nodes(demo):
    changes = {
        "image": "ami-0fedcba9876543210",
        "prefixes": 2,
        "labels": {"team": "vision"},
        "taints": ["drill=yes:NoSchedule"],
        "kubelet": {"podPidsLimit": 4096},
        "boot_script": 'echo "booted $((6 * 7))"',
        "preload": [BUSYBOX, "docker.io/library/absent:1"],
    }

    def running():
        return [
            (p["metadata"]["uid"], p["status"]["containerStatuses"]) for p in servers(demo, "beta")
        ]

    with one_more_node(demo) as node:
        start_servers(demo, "beta", {"job": node["metadata"]["name"]})
        (old, nodes), pods = versions(demo), running()
        try:
            with demo.editing({f"clusters.beta.pools.work.{k}": v for k, v in changes.items()}):
                demo.up("beta", "--refresh")
                new, kept = versions(demo)
                assert (kept, new != old) == (nodes, True)
                with one_more_node(demo) as changed:
                    check_changed_node(demo, changed)
                    assert versions(demo)[1][changed["metadata"]["name"]] == new
            assert running() == pods
        finally:
            stop_servers(demo, "beta")
            demo.up("beta")
        assert versions(demo)[1] == nodes


def check_changed_node(demo, node):
    name = node["metadata"]["name"]
    assert node["metadata"]["labels"]["team"] == "vision"
    assert {"key": "drill", "value": "yes", "effect": "NoSchedule"} in node["spec"]["taints"]
    assert node["status"]["allocatable"]["pods"] == "26"
    demo.wait_until_booted(name)
    assert "cannot preload docker.io/library/absent:1" in boot_log(demo, name)
    assert "booted 42" in boot_log(demo, name)
    configz = demo.kubectl("beta", "get", "--raw", f"/api/v1/nodes/{name}/proxy/configz")
    assert '"podPidsLimit":4096' in configz
    pinned = 'labels."io.cri-containerd.pinned"==pinned'
    assert BUSYBOX in demo.on(name, "ctr", "-n", "k8s.io", "images", "list", "-q", pinned).split()
    assert demo.verify()["ok"]


def boot_log(demo, host):
    return demo.on(host, "journalctl", "--unit=kubespoke-boot", "--output=cat")


def test_a_node_without_a_prefix_says_so_and_is_not_ready_until_one_is_free(demo):
    [node] = (host["id"] for host in demo.hosts(cluster="beta", role="node"))
    own = [{"Name": "attachment.instance-id", "Values": [node]}]
    [interface] = demo.aws("ec2", "describe_network_interfaces", Filters=own)["NetworkInterfaces"]
    demo.aws(
        "ec2",
        "unassign_private_ip_addresses",
        NetworkInterfaceId=interface["NetworkInterfaceId"],
        Ipv4Prefixes=[interface["Ipv4Prefixes"][0]["Ipv4Prefix"]],
    )
    made = demo.aws("ec2", "create_network_interface", SubnetId=interface["SubnetId"])
    hog = {"NetworkInterfaceId": made["NetworkInterface"]["NetworkInterfaceId"]}
    try:
        # The /22 has 64 blocks. Its two ends hold AWS's own addresses.
        used = [each["PrivateIpAddress"] for each in (interface, made["NetworkInterface"])]
        blocks = {0, 63, *(int(ip_address(address)) // 16 % 64 for address in used)}
        demo.aws("ec2", "assign_private_ip_addresses", **hog, Ipv4PrefixCount=64 - len(blocks))
        demo.run("fault", "reboot", node)
        eventually(lambda: "has 0 of its 1 prefixes for pods" in boot_log(demo, node), seconds=120)
        eventually(lambda: node not in ready_nodes(demo, "beta"), seconds=120, interval=2)
        assert "inactive" in demo.on(node, "systemctl", "is-active", "kubelet", succeeds=False)
    finally:
        demo.aws("ec2", "delete_network_interface", **hog)
    eventually(lambda: node in ready_nodes(demo, "beta"), seconds=180, interval=2)
    try:
        [address] = start_servers(demo, "beta", {"again": node}).values()
        assert demo.reached(None, [(address, 8080)])
    finally:
        stop_servers(demo, "beta")


def test_a_pool_with_every_option_deploys_stays_unchanged_and_can_be_removed(empty):
    edited(empty.directory, {"clusters.alpha": None})
    empty.run("up", "--no-hosts", "-f", empty.fleet)
    gpu, filesystem = EVERY_POOL_OPTION, EVERY_POOL_OPTION["mounts"]["/mnt/data"]
    edits = {"clusters.beta.pools.gpu": gpu, "clusters.beta.pools.work.spot": True}
    with empty.editing({"clusters.alpha": None, **edits}):
        empty.run("up", "--no-hosts", "-f", empty.fleet)  # for the stand-ins
        assert " unchanged" in empty.up("beta", "--refresh", "--expect-no-changes")
        [node] = empty.tagged("instances", pool="gpu")
        kinds = [interface["InterfaceType"] for interface in node["NetworkInterfaces"]]
        assert kinds == ["interface", *3 * ["efa-only"]]
        assert node["Placement"]["GroupName"]
        assert empty.aws("efs", "describe_mount_targets", FileSystemId=filesystem)["MountTargets"]
    with empty.editing({"clusters.alpha": None}):
        assert "removing or renaming it would end its 1 node" in empty.up("beta", succeeds=False)
    with empty.editing({"clusters.alpha": None, "clusters.beta.pools.gpu": gpu | {"min": 0}}):
        empty.up("beta")
    group = ClusterNames("demo", "beta", "us-east-1").pool_group("gpu")
    empty.aws("autoscaling", "set_desired_capacity", AutoScalingGroupName=group, DesiredCapacity=0)
    eventually(lambda: empty.tagged("instances", pool="gpu") == [])
    empty.up("beta")
    left = empty.aws("autoscaling", "describe_auto_scaling_groups", AutoScalingGroupNames=[group])
    assert left["AutoScalingGroups"] == []
