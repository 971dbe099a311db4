"""Names and tags in AWS. Live resources are found by them, so they never change."""

import hashlib
from dataclasses import dataclass

FLEET_TAG = "kubespoke:fleet"
CLUSTER_TAG = "kubespoke:cluster"
ROLE_TAG = "kubespoke:role"
POOL_TAG = "kubespoke:pool"
CLAIMED_VOLUME, SERVICE_BALANCER = "persistent-volume", "service-load-balancer"
"""The role tag of what the EBS CSI driver and the load balancer controller make."""
MEMBER_TAG = "kubespoke:member"
KUBERNETES_TAG = "kubespoke:kubernetes"
"""On API hosts and nodes, so that issuers and `pulumi up` know which versions run."""
POOL_LABEL = "kubespoke.io/pool"
"""On Nodes."""
LAUNCH_HOOK = "ready"

_LIMITS = {"load-balancer": 32, "target-group": 32, "bucket": 63, "role": 64, "group": 255}


def aws_name(kind: str, *parts: str, scope: str = "") -> str:
    """A readable name within AWS's limit for its kind.

    The hash keeps inputs distinct that joining ("a-b", "c" and "a", "b-c") or cutting would
    merge. `scope` counts towards it without showing.
    """
    digest = hashlib.sha256("/".join((*parts, scope)).encode()).hexdigest()[:8]
    readable = "-".join(parts)
    # AWS reserves these beginnings, for load balancers, security groups and buckets.
    if readable.startswith(("internal-", "sg-", "xn--", "sthree-", "amzn-s3-demo-")):
        readable = f"k{readable}"
    return f"{readable[: _LIMITS[kind] - len(digest) - 1].rstrip('-')}-{digest}"


def partition_of(region: str) -> str:
    return "aws-us-gov" if region.startswith("us-gov-") else "aws"


def fleet_tags(fleet: str, name: str) -> dict[str, str]:
    return {"Name": f"{fleet}-{name}", FLEET_TAG: fleet}


@dataclass(frozen=True)
class HubNames:
    fleet: str
    region: str

    @property
    def secret_prefix(self) -> str:
        return f"kubespoke/{self.fleet}/hub/"

    @property
    def vpn_server(self) -> str:
        """The name in the endpoint's certificate. Nothing resolves it."""
        return f"vpn.{self.fleet}.kubespoke.internal"

    @property
    def vpn_group(self) -> str:
        return aws_name("group", self.fleet, "hub", "vpn")

    @property
    def vpn_log_group(self) -> str:
        return f"/kubespoke/{self.fleet}/hub/vpn"

    def bucket(self, account: str) -> str:
        return aws_name("bucket", self.fleet, "hub", scope=f"{account}/{self.region}")

    def tags(self, name: str) -> dict[str, str]:
        return fleet_tags(self.fleet, f"hub-{name}")


@dataclass(frozen=True)
class ClusterNames:
    fleet: str
    cluster: str
    region: str

    @property
    def load_balancer(self) -> str:
        return aws_name("load-balancer", self.fleet, self.cluster, "api")

    @property
    def secret_prefix(self) -> str:
        return f"kubespoke/{self.fleet}/{self.cluster}/"

    @property
    def own_tags(self) -> dict[str, str]:
        """All of the cluster's resources have these."""
        return {FLEET_TAG: self.fleet, CLUSTER_TAG: self.cluster}

    @property
    def for_addons(self) -> str:
        """The cluster's name to AWS's controllers, which tell their resources apart by it."""
        return f"{self.fleet}_{self.cluster}"

    def tags_of(self, role: str) -> dict[str, str]:
        return self.own_tags | {ROLE_TAG: role}

    def group(self, role: str) -> str:
        """A security group or an Auto Scaling group."""
        return aws_name("group", self.fleet, self.cluster, role)

    def target_group(self, service: str) -> str:
        return aws_name("target-group", self.fleet, self.cluster, service)

    def pool_group(self, pool: str) -> str:
        return aws_name("group", self.fleet, self.cluster, "pool", pool)

    def role(self, role: str) -> str:
        """IAM names are shared by all regions."""
        return aws_name("role", self.fleet, self.cluster, role, scope=self.region)

    def bucket(self, account: str) -> str:
        """Bucket names are shared by all accounts."""
        return aws_name("bucket", self.fleet, self.cluster, scope=f"{account}/{self.region}")

    def backup_bucket(self, account: str) -> str:
        scope = f"{account}/{self.region}"
        return aws_name("bucket", self.fleet, self.cluster, "backups", scope=scope)

    def logs_bucket(self, account: str) -> str:
        scope = f"{account}/{self.region}"
        return aws_name("bucket", self.fleet, self.cluster, "logs", scope=scope)

    def tags(self, name: str = "", role: str = "") -> dict[str, str]:
        tags = fleet_tags(self.fleet, f"{self.cluster}-{name}" if name else self.cluster)
        return tags | {CLUSTER_TAG: self.cluster} | ({ROLE_TAG: role} if role else {})
