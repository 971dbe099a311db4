"""What a node may do in AWS. It reads no key: its certificates come from the issuer."""

from control_plane.policies import Policies, Statement, allow
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, ROLE_TAG
from infra.plan.spec import HostSpec

_PULLING = ("BatchCheckLayerAvailability", "BatchGetImage", "GetDownloadUrlForLayer")


def node_statements(policies: Policies, spec: HostSpec) -> list[Statement]:
    names = policies.names
    own = {FLEET_TAG: names.fleet, CLUSTER_TAG: names.cluster, ROLE_TAG: "node"}
    # Of any account, since AWS's own images are in others. Those must allow it too.
    repositories = [f"arn:{policies.partition}:ecr:*:*:repository/*"]
    return [
        *policies.boot(spec),
        allow(
            "ec2:AssignPrivateIpAddresses",
            [policies.arn("ec2", "network-interface/*")],
            StringEquals={f"aws:ResourceTag/{tag}": value for tag, value in own.items()},
        ),
        allow("ecr:GetAuthorizationToken", ["*"]),
        *(allow(f"ecr:{action}", repositories) for action in _PULLING),
    ]
