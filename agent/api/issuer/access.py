"""Maps IAM roles and users to Kubernetes users and groups, by the `access` in the bucket.

Kubernetes cannot revoke a certificate. So the API server on this host asks here, as its first
authorizer, whether a person still has the groups that their certificate names.
"""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass

from aiohttp import web
from botocore.exceptions import BotoCoreError, ClientError

from agent.api.issuer.checks import RefusalError
from agent.daemon import record
from infra.errors import KubespokeError
from infra.keys.certificates import MAX_COMMON_NAME
from infra.protocol import access
from infra.release.bucket import Bucket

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


@dataclass(kw_only=True)
class Access:
    bucket: Bucket
    interval: float
    webhook: tuple[str, int]
    """Where it listens for the API server."""
    _people: People | None = None

    def admit(self, caller: str) -> tuple[Principal, Sequence[str]]:
        if self._people is None:
            message = "this issuer cannot read `access` yet; try again, or run `pulumi up`"
            raise RefusalError(503, "no-access", message, retry_after=2)
        return self._people.admit(caller)

    async def following(self, _: web.Application) -> AsyncIterator[None]:
        app = web.Application()
        app.add_routes([web.post("/", self._review)])
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, *self.webhook).start()
        await self._read()
        polling = asyncio.create_task(self._poll())
        yield
        polling.cancel()
        await runner.cleanup()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(self.interval)
            await self._read()

    async def _read(self) -> None:
        """An outage of S3 leaves the last reading in force."""
        try:
            content = await asyncio.to_thread(self.bucket.read, access.KEY)
            self._people = People(access.decode(content))
        except (BotoCoreError, ClientError, KubespokeError, ValueError, KeyError) as error:
            record("no-access", message=f"cannot read {access.KEY}: {error}")

    async def _review(self, request: web.Request) -> web.Response:
        """It allows nothing, and so leaves to RBAC all that it does not deny."""
        review = await request.json()
        arn, groups = review["spec"]["uid"], review["spec"].get("groups", ())
        review["status"] = {"allowed": False}
        if self._people and (lost := self._people.lost_groups(arn, groups)):
            reason = f"{arn} has left {', '.join(lost)}; run `kubespoke kubeconfig` again"
            review["status"] |= {"denied": True, "reason": reason}
        return web.json_response(review)
