"""A job's output, over all of its attempts."""

import re
import time
from collections.abc import Iterator

from kubernetes.client import ApiException

from infra.protocol.jobs import Job, State, logs_name
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.clients.kubernetes import Kubernetes, api_errors, path
from kubespoke.operations.jobs.lifecycle import find_job

_STAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)")
_POLL_SECONDS = 1
_MOST_MISSES = 60
"""In a row. Following outlasts the roll of an API server, or the loss of the first pod's node."""


def lines(api: Kubernetes, namespace: str, name: str, *, follow: bool) -> Iterator[tuple[int, str]]:
    """Each line with its attempt. It polls, since no stream outlasts a pod or an API server."""
    reached: dict[int, str] = {}  # the time of each attempt's last line so far
    closed = 0  # the attempts up to this one have been read to their end
    misses = 0
    while True:
        try:
            job, logs = _read(api, namespace, name, closed, reached)
        except UnavailableError:
            if not follow or (misses := misses + 1) > _MOST_MISSES:
                raise
            time.sleep(_POLL_SECONDS)
            continue
        closed, misses = _attempts_over(job), 0
        for attempt, log in logs.items():
            known = reached.get(attempt, "")
            for stamp, _, line in (each.partition(" ") for each in log.split("\n")):
                if _STAMP.fullmatch(stamp) and stamp > known:
                    reached[attempt] = stamp
                    yield attempt, line
        if job.status.ended or not follow:
            return
        time.sleep(_POLL_SECONDS)


def _read(
    api: Kubernetes, namespace: str, name: str, closed: int, reached: dict[int, str]
) -> tuple[Job, dict[int, str]]:
    job = find_job(api, namespace, name)
    over = _attempts_over(job)
    with api_errors(f"read the log of {name}"):
        logs = _kept(api, job, closed, over) if over > closed else {}
        if job.status.state == State.RUNNING:
            logs[over + 1] = _live(api, job, reached.get(over + 1))
    return job, logs


def _attempts_over(job: Job) -> int:
    return job.status.failures + (job.status.state == State.SUCCEEDED)


def _kept(api: Kubernetes, job: Job, after: int, last: int) -> dict[int, str]:
    where = path("configmaps", job.namespace, logs_name(job.name))
    kept = (api.if_there("GET", where) or {}).get("data", {})
    if str(last) not in kept:  # it is written just after the job's state, if there is any
        time.sleep(_POLL_SECONDS)
        kept = (api.if_there("GET", where) or {}).get("data", {})
    return {each: kept[str(each)] for each in range(after + 1, last + 1) if str(each) in kept}


def _live(api: Kubernetes, job: Job, since: str | None) -> str:
    where = path("pods", job.namespace, f"{job.name}-0/log")
    query = {"timestamps": "true"} | ({"sinceTime": since} if since else {})
    try:
        return api.raw("GET", where, None, **query).decode(errors="replace")
    except ApiException as error:
        if error.status in (400, 404):  # the attempt has just ended
            return ""
        raise
