"""A job's Workload, which stands for it in Kueue. What Kueue does for kinds that it knows, we do.

Its own support for StatefulSets gates each pod through a webhook, so no job could restart in
place while Kueue is down.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

from agent.api.jobs.actions import owned
from agent.api.jobs.decision import Verdict
from agent.kubernetes import ClusterApi, unless
from infra.plan.names import POOL_LABEL
from infra.protocol.cluster_info import PoolInfo, Team
from infra.protocol.jobs import Job
from infra.protocol.objects import Object
from infra.protocol.queues import KUEUE_API, Workload

_POD_SET = "main"
_PREEMPTED = "Preempted"


def verdict_of(workload: Workload | None) -> Verdict:
    if not workload or not (evicted := workload.evicted):
        return Verdict(admitted=bool(workload and workload.admitted))
    why = f"Kueue evicted it ({evicted['message']})"
    if evicted["reason"] == _PREEMPTED:
        why = "it was preempted, as its nodes were on loan"
    return Verdict(admitted=False, eviction=why)


@dataclass(frozen=True)
class JobWorkload:
    api: ClusterApi
    job: Job
    team: Team
    pool: PoolInfo

    async def read(self) -> Workload | None:
        found = await self.api.if_there(self._path)
        return Workload.read(found) if found else None

    async def create(self) -> None:
        job, priority = self.job, 0
        if job.priority_class:
            where = f"/apis/scheduling.k8s.io/v1/priorityclasses/{job.priority_class}"
            priority = (await self.api.call("GET", where))["value"]
        # All of a node, however little of it the job asks for, since no other job can use the rest.
        whole = {"requests": {self.pool.resource: str(self.pool.per_node)}}
        pod = {
            "nodeSelector": {POOL_LABEL: job.pool},
            "containers": [{"name": "member", "resources": whole}],
        }
        pods = {"name": _POD_SET, "count": job.size, "template": {"spec": pod}}
        body = {
            "apiVersion": KUEUE_API,
            "kind": "Workload",
            "metadata": owned(job, self._name),
            "spec": {"queueName": job.pool, "priority": priority, "podSets": [pods]},
        }
        with unless(409):
            await self.api.raw("POST", self._collection, body)

    async def adopt(self, workload: Workload) -> None:
        """Admits a job that has its nodes already, as Kueue's importer does."""
        resource, count = self.pool.resource, self.job.size
        assignment = {
            "name": _POD_SET,
            "count": count,
            "flavors": {resource: self.pool.name},
            "resourceUsage": {resource: str(count * self.pool.per_node)},
        }
        queue = self.team.cluster_queue(self.pool.name)
        admission = {"clusterQueue": queue, "podSetAssignments": [assignment]}
        imported = (True, "Imported")
        await self._set(workload, admission, QuotaReserved=imported, Admitted=imported)

    async def release(self, workload: Workload) -> None:
        """Gives an evicted job's quota back. It keeps its place in line."""
        reason = (workload.evicted or {})["reason"]
        await self._set(
            workload,
            None,
            QuotaReserved=(False, "Pending"),
            Admitted=(False, "NoReservation"),
            Requeued=(reason == _PREEMPTED, reason),
        )

    async def delete(self) -> None:
        with unless(404):
            await self.api.raw("DELETE", self._path)

    async def _set(
        self, workload: Workload, admission: Object | None, **changes: tuple[bool, str]
    ) -> None:
        said = {"message": "", "lastTransitionTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        conditions = [each for each in workload.conditions if each["type"] not in changes] + [
            {"type": kind, "status": str(status), "reason": reason, **said}
            for kind, (status, reason) in changes.items()
        ]
        status = {"admission": admission, "conditions": conditions}
        patch = {"metadata": {"resourceVersion": workload.version}, "status": status}
        await self.api.raw("PATCH", f"{self._path}/status", patch)

    @property
    def _name(self) -> str:
        return f"{self.job.name}-{self.job.uid[:8]}"

    @property
    def _collection(self) -> str:
        return f"/apis/{KUEUE_API}/namespaces/{self.job.namespace}/workloads"

    @property
    def _path(self) -> str:
        return f"{self._collection}/{self._name}"
