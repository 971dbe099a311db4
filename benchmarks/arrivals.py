"""Waits for a new host. It runs on the operator's machine, as one process that costs little."""

import subprocess
import sys
import time

from infra.aws.account import LiveAccount
from infra.plan.names import ClusterNames
from kubespoke.operations.clients.host_groups import host_group
from kubespoke.operations.pools.groups import Groups
from sandbox.waiting import wait_for

NAMES = ClusterNames("bench", "alpha", "us-east-1")
_READY = 'jsonpath={.status.conditions[?(@.type=="Ready")].status}'
_TIMEOUT_SECONDS = 180


def launch_node(account: LiveAccount) -> float:
    """The seconds from asking for one more node until it is Ready."""
    groups = Groups(account, NAMES)
    if (before := groups.describe("work")) is None:
        sys.exit("the pool is not deployed")

    def is_ready(node: str) -> bool:
        get = ["kubectl", "--context", NAMES.cluster, "get", "node", node, "-o", _READY]
        return subprocess.run(get, capture_output=True, text=True, check=False).stdout == "True"

    def has_arrived() -> bool:
        now = groups.describe("work") or before
        return any(is_ready(each.id) for each in now.instances if each not in before.instances)

    started = time.monotonic()
    groups.resize(before, before.desired + 1)
    wait_for("a new node to be Ready", has_arrived, _TIMEOUT_SECONDS, interval=1)
    return time.monotonic() - started


def await_successor(account: LiveAccount, lost: str) -> None:
    """Until the NLB uses as many servers as the Auto Scaling group's size, without the lost one."""

    def has_arrived() -> bool:
        group = host_group(account, NAMES, "api")
        return sum(each.ready for each in group.servers if each.id != lost) >= group.size

    wait_for(f"a successor of {lost} to serve", has_arrived, _TIMEOUT_SECONDS, interval=1)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["node"]:
            print(launch_node(LiveAccount.connect(NAMES.region)))
        case ["successor", host]:
            await_successor(LiveAccount.connect(NAMES.region), host)
        case _:
            sys.exit("give `node`, or `successor` and the id of the lost host")
