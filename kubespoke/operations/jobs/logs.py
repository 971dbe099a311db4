"""One rank's output, over all of a job's attempts."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from kubernetes.client import ApiException

from infra.protocol import job_logs
from infra.protocol.job_logs import Line
from infra.protocol.jobs import Job, State
from infra.protocol.objects import Object
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.clients.kubernetes import Kubernetes, api_errors, path
from kubespoke.operations.jobs.lifecycle import check_rank, require_job

NOT_KEPT = "[kubespoke: this rank's log of this attempt was not kept]"
_POLL_SECONDS = 1
_MOST_MISSES = 60
"""In a row. Following outlasts the roll of an API server, or the loss of the pod's node."""


def lines(
    api: Kubernetes, namespace: str, name: str, rank: int = 0, *, follow: bool
) -> Iterator[tuple[int, str]]:
    """Each line with its attempt. It polls, since no stream outlasts a pod or an API server."""
    reader, misses = _Reader(api, namespace, name, rank), 0
    while True:
        try:
            job, new = reader.read()
        except UnavailableError:
            if not follow or (misses := misses + 1) > _MOST_MISSES:
                raise
        else:
            misses = 0
            yield from new
            if job.status.ended or not follow:
                return
        time.sleep(_POLL_SECONDS)


@dataclass
class _Reader:
    api: Kubernetes
    namespace: str
    name: str
    rank: int
    _reached: dict[int, str] = field(default_factory=dict)
    """The time of each attempt's last line so far."""
    _closed: int = 0
    """What is kept of the attempts up to this one has been read."""
    _live_at: tuple[int, str] | None = None
    """The attempt and the time of the last line from the pod itself."""

    def read(self) -> tuple[Job, list[tuple[int, str]]]:
        check_rank(found := require_job(self.api, self.namespace, self.name), self.rank)
        job = Job.read(found)
        over = job.status.attempt - (job.status.state == State.RUNNING)
        with api_errors(f"read the log of {self.name}"):
            logs = {
                each: self._kept(each, last=each == over)
                for each in range(self._closed + 1, over + 1)
            }
            for attempt, part in self._live(job).items():
                begun = attempt in self._reached or not job.launcher
                logs[attempt] = _joined(logs.get(attempt) or [], part, begun=begun)
        self._closed, new = over, list[tuple[int, str]]()
        for attempt, log in sorted(logs.items()):
            known = self._reached.get(attempt, "")
            if log is None and not known:
                new.append((attempt, NOT_KEPT))
            for stamp, text in (line for line in log or () if line[0] > known):
                self._reached[attempt] = stamp
                new.append((attempt, text))
        return job, new

    def _kept(self, attempt: int, *, last: bool) -> list[Line] | None:
        def read() -> list[Line] | None:
            if kept := config_map(job_logs.kept_name(self.name, attempt)):
                return job_logs.decode(kept, self.rank)
            earlier = (config_map(job_logs.format_1_name(self.name)) or {}).get("data", {})
            log = None if self.rank else earlier.get(str(attempt))
            return None if log is None else job_logs.lines_of(log)

        def config_map(name: str) -> Object | None:
            return self.api.if_there("GET", path("configmaps", self.namespace, name))

        if (log := read()) is None and last:  # it is written just after the job's state
            time.sleep(_POLL_SECONDS)
            return read()
        return log

    def _live(self, job: Job) -> dict[int, job_logs.Part]:
        if job.status.state not in (State.RUNNING, State.RESTARTING):
            return {}
        attempt, since = job.status.attempt, self._reached.get(job.status.attempt)
        if job.launcher:  # its pod may have been through several attempts since the last poll
            attempt, since = self._live_at or (attempt, None)
        where = path("pods", self.namespace, f"{self.name}-{self.rank}/log")
        query = {"timestamps": "true"} | ({"sinceTime": since} if since else {})
        try:
            log = self.api.raw("GET", where, None, **query).decode(errors="replace")
        except ApiException as error:
            # Its pod has just gone, or its node. The job's own reason tells of that.
            if error.status in (400, 404) or (error.status == 500 and job.launcher):
                return {}
            raise
        parts = job_logs.by_attempt(log, attempt)
        if spoken := [(number, part.lines[-1][0]) for number, part in parts.items() if part.lines]:
            self._live_at = max(spoken)
        return parts


def _joined(kept: list[Line], live: job_logs.Part, *, begun: bool) -> list[Line]:
    """A pod has an attempt's last lines, but its log may have been rotated."""
    if live.from_start or not live.lines:
        return live.lines or kept
    first = live.lines[0][0]
    earlier = [line for line in kept if line[0] < first]
    return [*earlier, *([] if earlier or begun else [(first, job_logs.CUT)]), *live.lines]
