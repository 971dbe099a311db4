"""Lets one API host act at a time, by a Lease. Another takes over when it stops renewing."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

from agent.api.attempts import Attempts
from agent.kubernetes import ApiError, ClusterApi, unless
from infra.protocol.objects import Object

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
RENEW_SECONDS = 3
LEASE_SECONDS = 15


class Lease:
    def __init__(
        self, api: ClusterApi, name: str, holder: str, seconds: int = LEASE_SECONDS
    ) -> None:
        self._api, self._name, self._holder, self._seconds = api, name, holder, seconds
        self._seen = "", 0.0
        self._written: str | None = None

    async def hold(self) -> bool:
        """Takes or renews it, and says whether this host has it now."""
        spec = {
            "holderIdentity": self._holder,
            "leaseDurationSeconds": self._seconds,
            "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        if written := self._written:  # a holder need not read it first
            self._written = None
            with unless(404, 409):
                return await self._renew(written, spec)
        with unless(409):  # another host was quicker
            try:
                lease = await self._api.call("GET", f"{_LEASES}/{self._name}")
            except ApiError as error:
                if error.status != 404:
                    raise
                await self._api.raw(
                    "POST", _LEASES, {"metadata": {"name": self._name}, "spec": spec}
                )
                return True
            version = lease["metadata"]["resourceVersion"]
            if lease["spec"].get("holderIdentity") == self._holder or self._has_lapsed(version):
                return await self._renew(version, spec)
        return False

    async def _renew(self, version: str, spec: Object) -> bool:
        patch = {"metadata": {"resourceVersion": version}, "spec": spec}
        lease = await self._api.call("PATCH", f"{_LEASES}/{self._name}", patch)
        self._written = lease["metadata"]["resourceVersion"]
        return True

    async def lead(self, attempts: Attempts, run: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """For ever: starts `run` when this host gets the Lease, and cancels it at its loss."""

        async def leads() -> bool:
            try:
                async with asyncio.timeout(self._seconds - RENEW_SECONDS):
                    return bool(await attempts.of("lease", self.hold))
            except TimeoutError:
                return False

        running: asyncio.Task[None] | None = None
        async with asyncio.TaskGroup() as tasks:
            while True:
                if await leads():
                    running = running or tasks.create_task(run())
                else:
                    if running:
                        running.cancel()
                    running = None
                    attempts.keep_only("lease")
                await asyncio.sleep(RENEW_SECONDS)

    def _has_lapsed(self, version: str) -> bool:
        """By this host's own clock, so that the hosts' clocks need not agree."""
        if version != self._seen[0]:
            self._seen = version, time.monotonic()
        return time.monotonic() - self._seen[1] > self._seconds
