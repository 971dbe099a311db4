"""The AWS roles of a cluster's service accounts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from infra.fleet.pod_roles import PodRole
from infra.plan.addons import SYSTEM_NAMESPACE
from infra.plan.names import ClusterNames, aws_name


@dataclass(frozen=True, kw_only=True)
class PodRolePlan:
    namespace: str
    service_account: str
    existing: str | None
    """The ARN of a role that is not ours to make."""
    name: str
    path: str
    read: tuple[str, ...]
    """Each is `bucket` or `bucket/folder`."""
    write: tuple[str, ...]
    policies: tuple[str, ...]
    of_addon: bool
    """Then it also gets what that add-on needs."""

    @property
    def subject(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.service_account}"

    def arn(self, account: str, partition: str) -> str:
        return self.existing or f"arn:{partition}:iam::{account}:role{self.path}{self.name}"


def plan_pod_roles(
    names: ClusterNames, listed: Mapping[str, PodRole], of_addons: Iterable[str], path: str
) -> tuple[PodRolePlan, ...]:
    addons = {f"{SYSTEM_NAMESPACE}/{each}": PodRole.model_construct() for each in of_addons}
    entries = {**addons, **listed}

    def plan(namespace: str, account: str, entry: PodRole) -> PodRolePlan:
        parts = (names.fleet, names.cluster, "pod", namespace, account)
        return PodRolePlan(
            namespace=namespace,
            service_account=account,
            existing=entry.role,
            name=aws_name("role", *parts, scope=names.region),
            path=path,
            read=tuple(place.removeprefix("s3://") for place in entry.read),
            write=tuple(place.removeprefix("s3://") for place in entry.write),
            policies=entry.policies,
            of_addon=f"{namespace}/{account}" in addons,
        )

    return tuple(plan(*key.partition("/")[::2], entries[key]) for key in sorted(entries))
