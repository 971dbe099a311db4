"""No edit followed by a plain `pulumi up`, and no `pulumi destroy`, costs a member or a volume."""

import pytest

from infra.release.catalog import api_binaries, kubelet_binaries
from infra.release.downloads import fetch
from tests.waiting import eventually

ALPHA = "clusters.alpha"


def etcd_of(demo, cluster):
    """Each member's host, volume and running process."""
    members = {}
    for role in ("etcd", "events-etcd"):
        for host in demo.tagged("instances", cluster=cluster, role=role):
            tags = {tag["Key"]: tag["Value"] for tag in host["Tags"]}
            volumes = demo.tagged("volumes", cluster=cluster, member=tags["kubespoke:member"])
            process = "systemctl is-active etcd && systemctl show --value -p InvocationID etcd"
            members[tags["Name"]] = (
                [host[key] for key in ("InstanceId", "ImageId", "InstanceType", "SecurityGroups")],
                [(volume["VolumeId"], volume["State"]) for volume in volumes],
                demo.on(host["InstanceId"], "sh", "-c", process),
            )
    assert members
    return members


@pytest.mark.slow
@pytest.mark.parametrize("cluster", ["beta", "alpha"])
def test_a_new_image_instance_type_and_version_stop_no_member(demo, cluster):
    for program in (*api_binaries("1.34.0"), *kubelet_binaries("1.34.0")):
        fetch(program.package)  # the sandbox has no uplink
    before, old_servers = etcd_of(demo, cluster), demo.settled(cluster)
    edits = {
        "defaults.image": "ami-0fedcba9876543210",
        "defaults.kubernetes": "1.34.0",
        f"clusters.{cluster}.control_plane.etcd_type": "m7i.2xlarge",
    }
    with demo.rolled(cluster, edits):
        demo.settled(cluster, without=old_servers)
        assert '"gitVersion": "v1.34.0' in demo.kubectl(cluster, "get", "--raw", "/version")
        assert etcd_of(demo, cluster) == before


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({f"{ALPHA}.control_plane.etcd_members": 1}, "would delete etcd-1 and etcd-2"),
        pytest.param(
            {"zones": ["us-east-1a", "us-east-1b", "us-east-1d"]},
            "would move etcd-2 from us-east-1c",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {f"{ALPHA}.cidr": "10.70.0.0/16", f"{ALPHA}.pools": {}},
            "would move every member",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"name": "renamed"}, "would give the cluster new keys", marks=pytest.mark.slow
        ),
    ],
    ids=["fewer-members", "zones", "range", "name"],
)
def test_an_edit_that_drops_or_moves_a_member_is_refused_with_or_without_a_preview(
    demo, edits, reason
):
    before = demo.resources("alpha")
    with demo.editing(edits):
        assert reason in demo.operator("pulumi", "up", "-s", "alpha", "--yes", succeeds=False)
        assert reason in demo.up("alpha", succeeds=False)
    assert demo.resources("alpha") == before


@pytest.mark.slow
def test_no_kind_of_destroy_stops_etcd_or_cuts_it_off(demo):
    def connections():
        groups = demo.tagged("security_groups", Name="demo-alpha-etcd")
        tables = demo.tagged("route_tables", Name="demo-alpha-private-*")
        assert (len(groups), len(tables)) == (1, 3)
        return groups, [table["Routes"] for table in tables]

    demo.kubectl("alpha", "create", "namespace", "before-destroy")
    before = etcd_of(demo, "alpha"), connections()
    destroy = ("pulumi", "destroy", "-s", "alpha", "--yes")
    assert "it is protected" in demo.operator(*destroy, succeeds=False)
    assert "it is protected" in demo.operator(*destroy, "--skip-preview", succeeds=False)
    # This one takes all that protection does not shield.
    demo.operator(*destroy, "--skip-preview", "--exclude-protected")
    eventually(lambda: demo.hosts(cluster="alpha", role="api") == [], seconds=180, interval=1)

    assert (etcd_of(demo, "alpha"), connections()) == before
    health = "etcdctl-local endpoint health --cluster 2>&1"
    assert demo.on("demo-alpha-etcd-0", "sh", "-c", health).count("is healthy") == 3

    demo.run("up", "-f", demo.fleet)
    assert "before-destroy" in demo.kubectl("alpha", "get", "namespaces")
    demo.settled("alpha")
