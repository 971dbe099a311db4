"""Members' instances and volumes: what EC2 has, and how Pulumi makes a member a new host."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import plain_errors
from infra.errors import KubespokeError
from infra.plan.cluster import ClusterPlan
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, ROLE_TAG
from kubespoke.operations.hosts import FleetHost, cluster_hosts

_MEMBER_TAG = "kubespoke:member"
_INSTANCE = "aws:ec2/instance:Instance"


@dataclass(frozen=True, kw_only=True)
class Parts:
    """Each is None if the member has no such part."""

    image: str | None = None
    instance_type: str | None = None
    volume_gib: int | None = None


@dataclass(frozen=True, kw_only=True)
class Hardware:
    account: LiveAccount
    plan: ClusterPlan
    fleet_file: Path

    def hosts(self, *roles: str) -> list[FleetHost]:
        return cluster_hosts(self.account, self.plan.names, roles)

    def parts(self, store: str, member: str) -> Parts:
        tags = {FLEET_TAG: self.plan.fleet, CLUSTER_TAG: self.plan.name}
        tags |= {ROLE_TAG: store, _MEMBER_TAG: member}
        filters: Any = [{"Name": f"tag:{key}", "Values": [value]} for key, value in tags.items()]
        with plain_errors(f"describe the host and volume of {member}"):
            ec2 = self.account.session.client("ec2", config=PATIENT)
            batches = ec2.describe_instances(Filters=filters)["Reservations"]
            volumes = ec2.describe_volumes(Filters=filters)["Volumes"]
        hosts = [i for b in batches for i in b["Instances"] if i["State"]["Name"] != "terminated"]
        sizes = (each["Size"] for each in volumes if each["State"] not in ("deleting", "deleted"))
        return Parts(
            image=hosts[0]["ImageId"] if hosts else None,
            instance_type=hosts[0]["InstanceType"] if hosts else None,
            volume_gib=next(sizes, None),
        )

    def renew(self, store: str, member: str, watch: Callable[[str], None]) -> None:
        """A new host as the fleet file has it, on the old volume if that is still there."""
        from kubespoke.operations.stack import open_stack  # Pulumi is slow to import

        stack = open_stack(self.fleet_file, self.plan.name)

        def urns() -> dict[str, str]:
            return {
                each["type"]: each["urn"]
                for each in stack.resources()
                if each["urn"].endswith(f"::{self.plan.name}-{member}") and each["custom"]
            }

        known, parts = urns(), self.parts(store, member)
        if not known:
            raise KubespokeError(
                f"the stack {self.plan.name} has no {member}; run `pulumi up -s {self.plan.name}`"
            )
        # Those that are gone leave the state, and are named like the rest.
        some_type, some_urn = next(iter(known.items()))
        kinds = (_INSTANCE, "aws:ebs/volume:Volume", "aws:ec2/networkInterface:NetworkInterface")
        targets = [some_urn.replace(some_type, kind) for kind in kinds]
        if parts.image is None or parts.volume_gib is None:
            stack.refresh(list(known.values()), watch)
            known = urns()
        old = [known[_INSTANCE]] if _INSTANCE in known else []
        for urn in old:
            stack.unprotect(urn)  # its successor is protected again
        stack.up(watch, only=targets, replace=old)
