"""What each kind of host may do in AWS, and the parts from which any role's policy is built."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from infra.keys.names import ENCRYPTION_KEY, SERVICE_ACCOUNT_KEY
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, ROLE_TAG, ClusterNames
from infra.plan.spec import HostSpec
from infra.protocol import access
from infra.protocol.logs import AUDIT, JOURNALS

Statement = dict[str, Any]

DISK_KEY_ACTIONS = (
    "kms:CreateGrant",
    "kms:Decrypt",
    "kms:DescribeKey",
    "kms:GenerateDataKeyWithoutPlaintext",
    "kms:ReEncrypt*",
)
"""What EBS asks of whoever creates or attaches an encrypted volume."""


def allow(action: str, resources: Iterable[str], **conditions: Mapping[str, Any]) -> Statement:
    statement: Statement = {"Effect": "Allow", "Action": action, "Resource": list(resources)}
    return statement | ({"Condition": conditions} if conditions else {})


@dataclass(frozen=True, kw_only=True)
class Policies:
    names: ClusterNames
    account: str
    partition: str

    def api(self, spec: HostSpec) -> list[Statement]:
        group = [self.group("api")]
        return [
            *self.boot(spec, SERVICE_ACCOUNT_KEY, ENCRYPTION_KEY),
            allow("autoscaling:CompleteLifecycleAction", group),
            allow("autoscaling:RecordLifecycleActionHeartbeat", group),
            allow("autoscaling:SetInstanceHealth", group),
            self.in_region("autoscaling:DescribeAutoScalingGroups"),
            self.in_region("elasticloadbalancing:DescribeTargetHealth"),
            # A host that cannot start says why, for `kubespoke status`.
            allow("s3:PutObject", [f"{self.bucket}/launches/*"]),
            allow("s3:GetObject", [f"{self.bucket}/{access.KEY}"]),
            # The issuer looks up the instance that asks for a certificate.
            self.in_region("ec2:DescribeInstances"),
            self.ship_logs("api", AUDIT),
        ]

    def etcd(self, spec: HostSpec, store: str) -> list[Statement]:
        markers = [f"{self.bucket}/stores/{store}/*"]
        return [
            *self.boot(spec),
            allow("s3:GetObject", markers),
            # Without it, S3 answers 403 for a marker that is not there, in place of 404.
            allow("s3:ListBucket", [self.bucket]),
            # A host may add a marker, but never change one.
            allow("s3:PutObject", markers, Null={"s3:if-none-match": "false"}),
            *self.attach_volume(store),
            self.ship_logs(store),
        ]

    def boot(self, spec: HostSpec, *other_keys: str) -> list[Statement]:
        """What a host needs to apply its spec. The issuer's certificates take no key."""
        own = {leaf.authority for leaf in spec.certificates.values() if not leaf.profile}
        folders = ("release", "specs", "trust")
        statements = [allow("s3:GetObject", (f"{self.bucket}/{folder}/*" for folder in folders))]
        # IAM refuses a statement with no resource.
        if keys := sorted(own.union(other_keys)):
            statements.append(allow("secretsmanager:GetSecretValue", map(self.secret, keys)))
        return statements

    def attach_volume(self, role: str) -> list[Statement]:
        """To attach a volume of that role in this cluster to a host of the same."""
        own = {FLEET_TAG: self.names.fleet, CLUSTER_TAG: self.names.cluster, ROLE_TAG: role}
        # Only if the account encrypts with a key of its own, which may be in another account.
        keys = [f"arn:{self.partition}:kms:{self.names.region}:*:key/*"]
        for_ec2 = {"kms:ViaService": f"ec2.{self.names.region}.amazonaws.com"}
        return [
            allow(
                "ec2:AttachVolume",
                [self.arn("ec2", "instance/*"), self.arn("ec2", "volume/*")],
                StringEquals={f"aws:ResourceTag/{tag}": value for tag, value in own.items()},
            ),
            *(allow(action, keys, StringEquals=for_ec2) for action in DISK_KEY_ACTIONS),
        ]

    def ship_logs(self, role: str, *others: str) -> Statement:
        """A host adds to the logs bucket. It can read, overwrite and delete nothing there."""
        bucket = f"arn:{self.partition}:s3:::{self.names.logs_bucket(self.account)}"
        folders = (f"{bucket}/{folder}/*" for folder in (f"{JOURNALS}/{role}", *others))
        return allow("s3:PutObject", folders, Null={"s3:if-none-match": "false"})

    def in_region(self, action: str) -> Statement:
        """For an action that AWS cannot narrow to a resource."""
        return allow(action, ["*"], StringEquals={"aws:RequestedRegion": self.names.region})

    @property
    def bucket(self) -> str:
        return f"arn:{self.partition}:s3:::{self.names.bucket(self.account)}"

    def secret(self, key: str) -> str:
        # Secrets Manager adds six random characters to a secret's ARN.
        return self.arn("secretsmanager", f"secret:{self.names.secret_prefix}{key}-??????")

    def group(self, role: str) -> str:
        # By name, since the group's ARN is known only after the role that its hosts need.
        name = f"autoScalingGroup:*:autoScalingGroupName/{self.names.group(role)}"
        return self.arn("autoscaling", name)

    def arn(self, service: str, resource: str) -> str:
        return f"arn:{self.partition}:{service}:{self.names.region}:{self.account}:{resource}"
