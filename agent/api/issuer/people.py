"""From the ARN that STS reports to a Kubernetes user and its groups."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from agent.api.issuer.refusal import RefusalError
from infra.keys.certificates import MAX_COMMON_NAME

_ACCOUNT = r"arn:(?P<partition>[a-z-]+):(?:iam|sts)::(?P<account>\d{12}):"
_NAME = r"[\w+=,.@-]+"
_ARNS = (
    rf"{_ACCOUNT}assumed-(?P<kind>role)/(?P<name>{_NAME})/(?P<session>{_NAME})",
    rf"{_ACCOUNT}(?P<kind>role|user)/(?:\S*/)?(?P<name>{_NAME})",
)


@dataclass(frozen=True, kw_only=True)
class Principal:
    """A role or a user without its path, which STS drops and which no two of them differ by."""

    partition: str
    account: str
    kind: str
    name: str
    session: str = ""

    @classmethod
    def parse(cls, arn: str) -> "Principal | None":
        matches = (re.fullmatch(pattern, arn, re.ASCII) for pattern in _ARNS)
        return next((cls(**match.groupdict()) for match in matches if match), None)

    @property
    def arn(self) -> str:
        return f"arn:{self.partition}:iam::{self.account}:{self.kind}/{self.name}"

    @property
    def user_name(self) -> str:
        """What the audit log shows. Its prefix keeps every caller out of `system:`."""
        session = self.session and f"/{self.session}"
        whole = f"aws:{self.account}:{self.name}{session}"
        if len(whole) <= MAX_COMMON_NAME:
            return whole
        # No IAM name holds a tilde, so no whole name can equal a cut one.
        mark = f"~{hashlib.sha256(whole.encode()).hexdigest()[:16]}"
        room = MAX_COMMON_NAME - len("aws:") - len(mark)
        name = self.name.removeprefix("AWSReservedSSO_")[: max(room // 2, room - len(session))]
        return f"aws:{(name + session)[:room]}{mark}"


class People:
    def __init__(self, access: Mapping[str, Sequence[str]]) -> None:
        # IAM does not tell names apart by case.
        self._groups = {
            principal.arn.lower(): groups
            for arn, groups in access.items()
            if (principal := Principal.parse(arn))
        }

    def admit(self, caller: str) -> tuple[Principal, Sequence[str]]:
        principal = Principal.parse(caller)
        if principal is None:
            message = f"{caller} is no IAM role or user; sign in as one that `access` maps"
            raise RefusalError(403, "unmapped", message)
        if (groups := self._groups.get(principal.arn.lower())) is None:
            message = (
                f"{principal.arn} is not mapped to any group; add it to the cluster's `access` in "
                "the fleet file, or use `kubespoke kubeconfig --break-glass`"
            )
            raise RefusalError(403, "unmapped", message)
        return principal, groups

    def lost_groups(self, arn: str, groups: Iterable[str]) -> list[str]:
        """Those of a certificate's groups that its role or user no longer has."""
        return sorted({*groups} - {*self._groups.get(arn.lower(), ()), "system:authenticated"})
