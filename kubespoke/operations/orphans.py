"""Removes the unrecorded hosts and interfaces that would keep a cluster's stack from going."""

from collections.abc import Callable, Collection

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import plain_errors
from infra.aws.host_parts import INSTANCE, INTERFACE
from infra.plan.names import ClusterNames


def remove_orphans(
    account: LiveAccount,
    names: ClusterNames,
    recorded: Collection[str],
    note: Callable[[str], None],
) -> None:
    """Only in a VPC that is `recorded`. Volumes block nothing, so they stay and are listed."""
    parts = [p for p in account.host_parts(names) if p.vpc in recorded and p.id not in recorded]
    ec2 = account.session.client("ec2", config=PATIENT)
    with plain_errors(f"remove what an interrupted update of {names.cluster} left"):
        if hosts := [part.id for part in parts if part.type == INSTANCE]:
            note(f"- terminating {', '.join(hosts)}, which an interrupted update left")
            ec2.terminate_instances(InstanceIds=hosts)
            ec2.get_waiter("instance_terminated").wait(
                InstanceIds=hosts, WaiterConfig={"Delay": 3, "MaxAttempts": 200}
            )
        for interface in (part.id for part in parts if part.type == INTERFACE):
            note(f"- deleting {interface}, which an interrupted update left")
            ec2.delete_network_interface(NetworkInterfaceId=interface)
