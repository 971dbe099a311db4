"""Hosts boot, join and heal while AWS throttles them and IAM is late."""

import re

import pytest

from infra.plan.names import ClusterNames
from tests.drills.alerts import query
from tests.fleets import edited
from tests.waiting import eventually

THROTTLED = {"s3", "ec2", "autoscaling", "elasticloadbalancing"}
"""Those that hosts call too often to escape by luck."""
LATE = THROTTLED | {"sts", "secretsmanager"}


def hindered(sandbox, code):
    """The services that have given a host this answer."""
    log = (sandbox.state / "logs/cloud.log").read_text()
    return set(re.findall(rf" hindered (\S+) \S+ {code}: ", log))


@pytest.mark.slow
def test_a_cluster_boots_and_heals_under_throttling_and_iams_delay(empty):
    edited(empty.directory, {"clusters.alpha": None})
    empty.run("up", "-f", empty.fleet, "--no-deploy")
    empty.run("hinder", "--throttle", 30, "--iam-delay", 5)
    empty.run("up", "-f", empty.fleet)
    empty.kubectl("beta", "wait", "--for=condition=Ready", "nodes", "--all")

    [broken] = empty.settled("beta")
    empty.on(broken, "systemctl", "stop", "--no-block", "kube-apiserver")
    [successor] = empty.settled("beta", without=[broken])
    empty.wait_until_serving("beta")

    def watched():
        return [each["labels"]["instance"] for each in query(empty, "beta", 'up{job="api"} == 1')]

    eventually(lambda: watched() == [successor], interval=2)
    backups = ClusterNames("demo", "beta", "us-east-1").backup_bucket("123456789012")
    assert empty.aws("s3", "list_objects_v2", Bucket=backups, Prefix="manifests/")["KeyCount"]

    assert hindered(empty, "Throttling") >= THROTTLED
    assert hindered(empty, "AccessDenied") >= LATE
    for host in empty.hosts():
        assert "Traceback" not in empty.on(host["id"], "journalctl", "--unit=kubespoke-*")
