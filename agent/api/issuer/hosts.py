"""Which hosts may have which certificates. STS says who signed, and EC2 what that instance is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agent.api.issuer.access import Principal
from agent.api.issuer.checks import RefusalError
from agent.api.issuer.ec2 import ALIVE, Instance
from infra.keys import joining
from infra.keys.joining import KUBE_PROXY, MONITOR, NODE, PROFILES, Claim


@dataclass(frozen=True, kw_only=True)
class Hosts:
    account: str
    bucket: str
    roles: Mapping[str, str]
    """The host role of each IAM role's name. EC2 alone may assume these."""
    tags: Mapping[str, str]
    """Those of every instance of the cluster."""
    role_tag: str
    kubernetes_tag: str
    kubernetes: str
    """This host's own version."""

    def role_of(self, caller: str, claims: Sequence[Claim]) -> str:
        """All that the signature alone decides, so that a stranger costs no EC2 call."""
        principal = Principal.parse(caller)
        if (
            principal is None
            or (principal.account, principal.kind) != (self.account, "role")
            or principal.name not in self.roles
        ):
            expected = " or ".join(self.roles)
            problem = f"{caller} is no host of this cluster, whose roles are {expected}"
            raise _refused("other-role", problem)
        role = self.roles[principal.name]
        for claim in claims:
            if claim.instance_id != principal.session:
                problem = f"{principal.session} asked for the name {claim.instance_id}"
                raise _refused("other-name", problem)
            if claim.profile not in PROFILES[role]:
                problem = f"a {role} may have {', '.join(PROFILES[role])}, and no {claim.profile!r}"
                raise _refused("other-profile", problem)
        return role

    def check(self, instance: Instance | None, role: str, claims: Sequence[Claim]) -> None:
        if instance is None:
            message = f"EC2 does not list {claims[0].instance_id}, which is normal for a moment"
            raise RefusalError(503, "unknown-instance", f"{message}; try again", retry_after=3)
        for tag, expected in {**self.tags, self.role_tag: role}.items():
            if (found := instance.tags.get(tag)) != expected:
                problem = f"{instance.id} has {found!r} for the tag {tag}, and not {expected!r}"
                raise _refused("other-role" if tag == self.role_tag else "other-cluster", problem)
        if instance.state not in ALIVE:
            message = f"{instance.id} is {instance.state}; only a running host gets certificates"
            raise RefusalError(403, "not-running", message)
        for claim in claims:
            if claim.address != instance.address:
                problem = f"{instance.id} is at {instance.address}, and asked for {claim.address}"
                raise _refused("other-address", problem)

    def release(self, api_hosts: Iterable[Instance]) -> str:
        """The newest Kubernetes that a node may run. While API hosts roll, it is the old one."""
        tagged = (host.tags.get(self.kubernetes_tag, "") for host in api_hosts)
        versions = [each for each in tagged if all(map(str.isdecimal, each.split(".")))]
        return min([self.kubernetes, *versions], key=lambda each: list(map(int, each.split("."))))


def identity(claim: Claim) -> dict[str, Any]:
    """The arguments of `certify` for a claim that has been checked."""
    clients = {
        NODE: (f"system:node:{claim.instance_id}", ["system:nodes"]),
        KUBE_PROXY: (joining.KUBE_PROXY_USER, []),
        MONITOR: (f"kubespoke:monitor:{claim.instance_id}", ["system:monitoring"]),
        joining.CACHE: (f"{joining.CACHE_GROUP}:{claim.instance_id}", [joining.CACHE_GROUP]),
    }
    if claim.profile == joining.CACHE_SERVING:
        # Never the NLB's name, with which it could pass for the API server.
        names = [joining.CACHE_NAME, f"{joining.CACHE_NAME}.cluster.local", claim.address]
        return {"common_name": claim.instance_id, "serves": names}
    if claim.profile in clients:
        user, groups = clients[claim.profile]
        return {"common_name": user, "groups": groups, "client": True}
    # Never loopback, where an API host's own components trust this CA.
    return {"common_name": claim.instance_id, "serves": [claim.address, claim.instance_id]}


def _refused(reason: str, problem: str) -> RefusalError:
    fix = "terminate the instance, and let the cluster's stack or its pool launch another"
    return RefusalError(403, reason, f"{problem}; {fix}")
