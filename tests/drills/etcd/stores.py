"""What the etcd drills ask of a sandbox's cluster `alpha`."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.waiting import eventually

CONTROL_PLANE = "clusters.alpha.control_plane"
SMALL = {
    "clusters.beta": None,
    "clusters.alpha.pools.work.min": 1,
    f"{CONTROL_PLANE}.api_servers": 1,
    f"{CONTROL_PLANE}.etcd_quota_mib": 24,
}
MEMBERS = [f"demo-alpha-etcd-{number}" for number in range(3)]


def etcd(driver, command, *arguments, **options):
    return driver.operator("kubespoke", "etcd", command, "alpha", *arguments, **options)


def kubectl(driver, *argv, **options):
    return eventually(lambda: driver.kubectl("alpha", *argv, **options), seconds=120, interval=1)


def store(driver):
    """The cluster id and the number of voters, all of them healthy."""
    driver.on(MEMBERS[0], "etcdctl-local", "endpoint", "health", "--cluster")
    listed = json.loads(driver.on(MEMBERS[0], "etcdctl-local", "member", "list", "-w", "json"))
    assert not any(member.get("isLearner") for member in listed["members"])
    return listed["header"]["cluster_id"], len(listed["members"])


def expect_no_changes(driver):
    driver.operator("pulumi", "preview", "-s", "alpha", "--expect-no-changes")


def written(driver):
    names = kubectl(driver, "get", "configmaps", "-l", "written", "-o=jsonpath={..name} ")
    return set(names.split())


@contextmanager
def writer(driver):
    """Gives a function for the lines that it has printed so far."""
    log, script = driver.directory / "written", Path(__file__).with_name("writer.py")

    def lines():
        return log.read_text().split("\n")[:-1]

    command = ("exec", "--", "python", script, "alpha")
    with log.open("w") as out, driver.start(*command, stdin=subprocess.PIPE, stdout=out) as process:
        eventually(lines)
        yield lines
        assert process.poll() is None


@contextmanager
def losing_no_write(driver):
    with writer(driver) as acknowledged:
        yield
        so_far = len(acknowledged())
        eventually(lambda: len(acknowledged()) > so_far)
    assert {line for line in acknowledged() if line.startswith("written-")} <= written(driver)
    kubectl(
        driver, "delete", "--raw", "/api/v1/namespaces/default/configmaps?labelSelector=written"
    )
