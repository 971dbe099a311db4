"""What each kind of host may do in AWS."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from infra.keys.names import ENCRYPTION_KEY, SERVICE_ACCOUNT_KEY
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, ROLE_TAG, ClusterNames
from infra.plan.spec import HostSpec

Statement = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Policies:
    names: ClusterNames
    account: str
    partition: str

    def api(self, spec: HostSpec) -> list[Statement]:
        # By name, since the group's ARN is known only after the role that its hosts need.
        name = f"autoScalingGroup:*:autoScalingGroupName/{self.names.group('api')}"
        group = [self._arn("autoscaling", name)]
        here = {"aws:RequestedRegion": self.names.region}
        return [
            *self._boot(spec, SERVICE_ACCOUNT_KEY, ENCRYPTION_KEY),
            _allow("autoscaling:CompleteLifecycleAction", group),
            _allow("autoscaling:RecordLifecycleActionHeartbeat", group),
            _allow("autoscaling:SetInstanceHealth", group),
            # AWS cannot narrow these two to a resource.
            _allow("autoscaling:DescribeAutoScalingGroups", ["*"], StringEquals=here),
            _allow("elasticloadbalancing:DescribeTargetHealth", ["*"], StringEquals=here),
        ]

    def etcd(self, spec: HostSpec, store: str) -> list[Statement]:
        markers = [f"{self._bucket}/stores/{store}/*"]
        own = {FLEET_TAG: self.names.fleet, CLUSTER_TAG: self.names.cluster, ROLE_TAG: store}
        return [
            *self._boot(spec),
            _allow("s3:GetObject", markers),
            # Without it, S3 answers 403 for a marker that is not there, in place of 404.
            _allow("s3:ListBucket", [self._bucket]),
            # A host may add a marker, but never change one.
            _allow("s3:PutObject", markers, Null={"s3:if-none-match": "false"}),
            _allow(
                "ec2:AttachVolume",
                [self._arn("ec2", "instance/*"), self._arn("ec2", "volume/*")],
                StringEquals={f"aws:ResourceTag/{tag}": value for tag, value in own.items()},
            ),
        ]

    def _boot(self, spec: HostSpec, *other_keys: str) -> list[Statement]:
        keys = {leaf.authority for leaf in spec.certificates.values()}.union(other_keys)
        # Secrets Manager adds six random characters to a secret's ARN.
        secrets = (f"secret:{self.names.secret_prefix}{key}-??????" for key in sorted(keys))
        folders = ("release", "specs", "trust")
        return [
            _allow("s3:GetObject", (f"{self._bucket}/{folder}/*" for folder in folders)),
            _allow(
                "secretsmanager:GetSecretValue",
                (self._arn("secretsmanager", secret) for secret in secrets),
            ),
        ]

    @property
    def _bucket(self) -> str:
        return f"arn:{self.partition}:s3:::{self.names.bucket(self.account)}"

    def _arn(self, service: str, resource: str) -> str:
        return f"arn:{self.partition}:{service}:{self.names.region}:{self.account}:{resource}"


def _allow(action: str, resources: Iterable[str], **conditions: dict[str, str]) -> Statement:
    statement: Statement = {"Effect": "Allow", "Action": action, "Resource": list(resources)}
    return statement | ({"Condition": conditions} if conditions else {})
