"""An Auto Scaling group behind the NLB. As a program, it exits 1 unless the API's is at rest."""

import sys

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import plain_errors
from infra.errors import KubespokeError
from infra.plan.names import ClusterNames
from infra.protocol.host_group import Group, describe_group


def host_group(account: LiveAccount, names: ClusterNames, role: str) -> Group:
    with plain_errors(f"describe the {role} hosts of {names.cluster}"):
        autoscaling = account.session.client("autoscaling", config=PATIENT)
        elbv2 = account.session.client("elbv2", config=PATIENT)
        return describe_group(autoscaling, elbv2, names.group(role), names.target_group(role))


def check_settled(group: Group) -> None:
    done = [each for each in group.servers if each.ready and each.current and not each.condemned]
    if not len(done) == len(group.servers) == group.size:
        hosts = "".join(
            f"\n  {each.id}: {each.lifecycle}, {each.target}{'' if each.current else ', outdated'}"
            for each in group.servers
        )
        raise KubespokeError(f"{len(done)} of {group.size} API servers are in service{hosts}")


if __name__ == "__main__":
    cluster = ClusterNames(*sys.argv[1:])
    try:
        check_settled(host_group(LiveAccount.connect(cluster.region), cluster, "api"))
    except KubespokeError as error:
        sys.exit(str(error))
