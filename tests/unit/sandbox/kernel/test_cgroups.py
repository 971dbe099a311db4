from pathlib import Path

from sandbox.kernel.cgroups import Cgroup, Hierarchy, parse


def own(memberships, *mounts):
    mountinfo = "\n".join(f"30 20 0:30 {mount}" for mount in mounts)
    return [hierarchy.own for hierarchy in parse(memberships, mountinfo)]


def test_v2_has_one_hierarchy():
    mount = "/ /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate"
    assert own("0::/user.slice/a.scope\n", mount) == [Path("/sys/fs/cgroup/user.slice/a.scope")]


def test_a_hybrid_machine_has_one_for_each_mount():
    assert own(
        "2:name=systemd:/a\n1:cpu,cpuacct:/b\n0::/c\n",
        "/ /sys/fs/cgroup rw - tmpfs tmpfs rw",
        "/ /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd",
        "/ /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct",
        "/ /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw",
    ) == [Path("/sys/fs/cgroup", path) for path in ("systemd/a", "cpu,cpuacct/b", "unified/c")]


def test_a_container_sees_its_own_cgroup_at_the_top_of_the_mount():
    mount = "/docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory"
    assert own("4:memory:/docker/abc\n", mount) == [Path("/sys/fs/cgroup/memory")]


def test_under_v2_a_sandbox_goes_where_a_kubelets_controllers_are_handed_down(tmp_path):
    handed = {".": "cpu io memory pids", "user": "cpu memory pids", "user/0": "pids"}
    (own := tmp_path / "user/0/session").mkdir(parents=True)
    assert Hierarchy(mount=tmp_path, controllers="memory", own=own).home == own
    for directory, controllers in handed.items():
        (tmp_path / directory / "cgroup.subtree_control").write_text(controllers)
    assert Hierarchy(mount=tmp_path, controllers="", own=own).home == tmp_path / "user"


def test_a_sandbox_hands_on_the_controllers_that_it_was_given(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpu memory\n")
    Cgroup((tmp_path,)).delegate()
    assert (tmp_path / "cgroup.subtree_control").read_text().split() == ["+cpu", "+memory"]
