"""From a node's launch to Ready. As a program, it runs on the operator's machine and takes one."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import boto3

from benchmarks.commands import KUBESPOKE
from benchmarks.measuring import ROOT, Figure, seconds
from infra.plan.names import ClusterNames

_NAMES = ClusterNames("demo", "alpha", "us-east-1")
_READY = 'jsonpath={.status.conditions[?(@.type=="Ready")].status}'
_PATIENCE_SECONDS = 300


def ready(scratch: Path) -> Iterator[Figure]:
    env = os.environ | {"KUBESPOKE_SANDBOX": str(scratch / "sandbox")}
    launch = [str(KUBESPOKE), "sandbox", "exec", "--", "python", "-m", __name__]
    try:
        seconds(KUBESPOKE, "sandbox", "up", env=env)
        taken = [float(subprocess.check_output(launch, cwd=ROOT, env=env)) for _ in range(3)]
    finally:
        seconds(KUBESPOKE, "sandbox", "down", env=env)
    yield Figure(name="a node's launch to Ready, worst of 3", value=max(taken), target=45, unit="s")


def _launch_one() -> float:
    scaling, group = boto3.client("autoscaling", _NAMES.region), _NAMES.pool_group("work")

    def members() -> set[str]:
        found = scaling.describe_auto_scaling_groups(AutoScalingGroupNames=[group])
        return {each["InstanceId"] for each in found["AutoScalingGroups"][0]["Instances"]}

    before, started = members(), time.monotonic()
    scaling.set_desired_capacity(AutoScalingGroupName=group, DesiredCapacity=len(before) + 1)
    while (taken := time.monotonic() - started) < _PATIENCE_SECONDS:
        for node in members() - before:
            get = ["kubectl", "--context", _NAMES.cluster, "get", "node", node, "-o", _READY]
            if subprocess.run(get, capture_output=True, text=True).stdout == "True":
                return time.monotonic() - started
        time.sleep(1)
    sys.exit(f"no new node of {group} was Ready after {taken:.0f} s")


if __name__ == "__main__":
    print(_launch_one())
