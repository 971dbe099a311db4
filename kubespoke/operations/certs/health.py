"""What must hold before a rotation restarts anything."""

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import plain_errors
from infra.errors import KubespokeError
from infra.plan.cluster import ClusterPlan
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, ClusterNames
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.api_group import api_group
from kubespoke.operations.clients.hosts import cluster_hosts
from kubespoke.operations.etcd.state import read_store


def unhealthy_hosts(
    account: LiveAccount, plan: ClusterPlan, role: str, channels: Channels
) -> dict[str, str]:
    """What ails the hosts of a role that stand in for each other, by instance id."""
    if role == "api":
        return unready_servers(account, plan.names)
    for store in (plan.etcd, plan.events_etcd):
        if role == store.name:
            state = read_store(channels, store, cluster_hosts(account, plan.names, [role]))
            return {
                member.host.id if member.host else member.name: member.problem
                for member in state.members
                if member.problem and member.standing != "outside"
            }
    return {}


def unready_servers(account: LiveAccount, names: ClusterNames) -> dict[str, str]:
    """By the balancer's word: a server that is ready gets no request until that agrees."""
    servers = api_group(account, names).servers
    return {each.id: f"the balancer calls it {each.target}" for each in servers if not each.ready}


def refuse_stopped_hosts(account: LiveAccount, names: ClusterNames) -> None:
    """One that starts after a rotation would trust none of the cluster, nor be trusted."""
    with plain_errors(f"list the hosts of {names.cluster}"):
        ec2 = account.session.client("ec2", config=PATIENT)
        pages = ec2.get_paginator("describe_instances").paginate(
            Filters=[
                {"Name": f"tag:{FLEET_TAG}", "Values": [names.fleet]},
                {"Name": f"tag:{CLUSTER_TAG}", "Values": [names.cluster]},
                {"Name": "instance-state-name", "Values": ["stopping", "stopped"]},
            ]
        )
        stopped = list(pages.search("Reservations[].Instances[].InstanceId"))
    if stopped:
        raise KubespokeError(
            f"a stopped host would miss this stage; start or terminate {', '.join(stopped)}"
        )
