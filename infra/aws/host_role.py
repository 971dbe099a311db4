"""The IAM role of one kind of host."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
import pulumi_aws as aws

from infra.aws.component import Component
from infra.plan.names import ClusterNames

# EC2 alone may assume it, so a session's name can be trusted to be the instance's id.
_ONLY_EC2 = {
    "Effect": "Allow",
    "Principal": {"Service": "ec2.amazonaws.com"},
    "Action": "sts:AssumeRole",
}


class HostRole(Component):
    def __init__(
        self,
        name: str,
        names: ClusterNames,
        role: str,
        statements: Sequence[Mapping[str, Any]],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("HostRole", name, opts)
        iam_role = aws.iam.Role(
            name,
            name=names.role(role),
            assume_role_policy=_document([_ONLY_EC2]),
            tags=names.tags(role, role),
            opts=self.child(),
        )
        policy = aws.iam.RolePolicy(
            name, name="host", role=iam_role.name, policy=_document(statements), opts=self.child()
        )
        profile = aws.iam.InstanceProfile(
            name,
            name=names.role(role),
            role=iam_role.name,
            tags=names.tags(role, role),
            # To depend on the profile is to depend on its permissions.
            opts=self.child(depends_on=[policy]),
        )
        self.profile_name = profile.name
        self.register_outputs({"profile_name": self.profile_name})


def _document(statements: Sequence[Mapping[str, Any]]) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements})
