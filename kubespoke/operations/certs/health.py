"""What must hold before a rotation restarts anything."""

from infra.aws.account import LiveAccount
from infra.errors import KubespokeError
from infra.plan.cluster import ClusterPlan
from infra.plan.names import ClusterNames
from infra.plan.roles import ROLES
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.host_groups import host_group
from kubespoke.operations.clients.hosts import cluster_hosts, stopped_hosts
from kubespoke.operations.etcd.state import read_store


def unhealthy_hosts(
    account: LiveAccount, plan: ClusterPlan, role: str, channels: Channels
) -> dict[str, str]:
    """What ails the hosts of a role that stand in for each other, by instance id."""
    if ROLES[role].nlb:
        # By the NLB's word: a host that is ready gets no request until that agrees.
        hosts = host_group(account, plan.names, role).servers
        return {each.id: f"the NLB calls it {each.target}" for each in hosts if not each.ready}
    for store in (plan.etcd, plan.events_etcd):
        if role == store.name:
            state = read_store(channels, store, cluster_hosts(account, plan.names, [role]))
            return {
                member.host.id if member.host else member.name: member.problem
                for member in state.members
                if member.problem and member.standing != "outside"
            }
    return {}


def refuse_stopped_hosts(account: LiveAccount, names: ClusterNames) -> None:
    """One that starts after a rotation would trust none of the cluster, nor be trusted."""
    if stopped := [host.id for host in stopped_hosts(account, names)]:
        raise KubespokeError(
            f"a stopped host would miss this stage; start or terminate {', '.join(stopped)}"
        )
