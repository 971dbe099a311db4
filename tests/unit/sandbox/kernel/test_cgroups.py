from pathlib import Path

from sandbox.kernel.cgroups import parse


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
