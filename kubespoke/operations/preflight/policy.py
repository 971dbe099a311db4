"""The IAM policy with which an operator deploys, runs and removes a fleet."""

from typing import Any

from control_plane.policies import DISK_KEY_ACTIONS
from infra.fleet import Fleet
from infra.plan.names import aws_name, partition_of
from kubespoke.operations.preflight.actions import operator_actions

_LINKED_SERVICES = ("autoscaling", "clientvpn", "elasticloadbalancing", "spot", "transitgateway")


def operator_policy(fleet: Fleet) -> dict[str, Any]:
    """Keys, buckets and roles are held to the fleet's names, and all else to its region."""
    arn, account = f"arn:{partition_of(fleet.region)}", fleet.account or "*"
    ours = aws_name("bucket", fleet.name, "*").partition("*")[0] + "*"
    secrets = f"kubespoke/{fleet.name}/*"
    linked = [f"{service}.amazonaws.com" for service in _LINKED_SERVICES]
    # Each action goes to the first scope whose name begins it.
    scopes: dict[str, dict[str, Any]] = {
        "iam:CreateServiceLinkedRole": {
            "Resource": "*",
            "Condition": {"StringEquals": {"iam:AWSServiceName": linked}},
        },
        "iam:": {
            "Resource": [
                f"{arn}:iam::{account}:{kind}/{ours}"
                for kind in ("role", "instance-profile", "oidc-provider")
            ]
        },
        "s3:GetAccountPublicAccessBlock": {"Resource": "*"},
        "s3:": {"Resource": f"{arn}:s3:::{ours}"},
        "secretsmanager:": {
            "Resource": f"{arn}:secretsmanager:{fleet.region}:{account}:secret:{secrets}"
        },
        "ssm:": {"Resource": f"{arn}:ssm:{fleet.region}::parameter/aws/service/debian/*"},
        "": {"Resource": "*", "Condition": {"StringEquals": {"aws:RequestedRegion": fleet.region}}},
    }
    actions: dict[str, list[str]] = {start: [] for start in scopes}
    for action in operator_actions():
        actions[next(filter(action.startswith, scopes))].append(action)
    statements = [
        {"Effect": "Allow", "Action": actions[start], **scopes[start]} for start in scopes
    ]
    for_ec2 = {"StringEquals": {"kms:ViaService": f"ec2.{fleet.region}.amazonaws.com"}}
    statements.append(
        {"Effect": "Allow", "Action": [*DISK_KEY_ACTIONS], "Resource": "*", "Condition": for_ec2}
    )
    return {"Version": "2012-10-17", "Statement": statements}
