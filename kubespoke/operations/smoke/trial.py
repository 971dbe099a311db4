"""One cluster's smoke test."""

import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Literal, NamedTuple

from kubernetes.client import ApiException

from infra.errors import KubespokeError
from infra.plan.addons import SMOKE_NAMESPACE, addons_stack
from infra.plan.cluster import ClusterPlan
from infra.protocol.objects import Object
from infra.waiting import poll
from kubespoke.operations.clients.kubernetes import Kubernetes, api_errors, path
from kubespoke.operations.smoke import objects

SECONDS = 120

_PODS, _SERVICES = (path(kind, SMOKE_NAMESPACE) for kind in ("pods", "services"))


class Check(NamedTuple):
    name: str
    verdict: Literal["passed", "failed", "skipped"]
    detail: str


@dataclass(frozen=True, kw_only=True)
class SmokeReport:
    cluster: str
    checks: tuple[Check, ...]
    """They stop at the first that does not pass."""

    @property
    def ok(self) -> bool:
        return all(check.verdict != "failed" for check in self.checks)

    def as_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "checks": [check._asdict() for check in self.checks]}

    def lines(self) -> Iterator[str]:
        yield f"Smoke test of {self.cluster}"
        for check in self.checks:
            yield f"  {check.verdict:<8} {check.name:<12} {check.detail}"


class _Pod(NamedTuple):
    name: str
    node: str
    address: str


class _NothingToTestError(Exception):
    pass


def smoke_test(api: Kubernetes, plan: ClusterPlan, seconds: float = SECONDS) -> SmokeReport:
    """A failure is in the report, and is not raised. `seconds` is for all of its waiting."""
    trial, checks = _Trial(api, plan, seconds), list[Check]()
    steps = {
        "api": trial.write,
        "guard-rails": trial.intrude,
        "pod": trial.serve,
        "logs": trial.start_caller,
        "pod-network": trial.call_by_address,
        "service": trial.call_through_service,
        "dns": trial.call_by_name,
    }
    try:
        for name, step in steps.items():
            checks.append(_attempt(name, step))
            if checks[-1].verdict != "passed":
                break
    finally:
        checks.append(_attempt("clean-up", trial.clean_up))
    return SmokeReport(cluster=plan.name, checks=tuple(checks))


def _attempt(name: str, step: Callable[[], str]) -> Check:
    try:
        with api_errors("go on"):
            return Check(name, "passed", step())
    except _NothingToTestError as reason:
        return Check(name, "skipped", str(reason))
    except KubespokeError as error:
        return Check(name, "failed", str(error))


class _Trial:
    def __init__(self, api: Kubernetes, plan: ClusterPlan, seconds: float) -> None:
        self._api, self._plan = api, plan
        self._run = f"smoke-{secrets.token_hex(4)}"
        self._deadline = time.monotonic() + seconds
        self._deploy = f"run `pulumi up --refresh -s {addons_stack(plan.name)}`"

    def write(self) -> str:
        try:
            made = self._api.call("POST", _SERVICES, objects.service(self._run))
        except ApiException as error:
            if error.status == 404:
                raise KubespokeError(f"the add-ons are not deployed; {self._deploy}") from error
            raise
        self._service_address: str = made["spec"]["clusterIP"]
        return "it stores a new object"

    def intrude(self) -> str:
        pod = objects.intruder(self._run, self._plan)
        try:
            self._api.call("POST", _PODS, pod, dryRun="All")
        except ApiException as error:
            if "kubespoke-host-access" in str(error.body):
                return "a pod on the host's network is refused"
            raise
        raise KubespokeError(f"a pod on the host's network is admitted; {self._deploy}")

    def serve(self) -> str:
        nodes = self._api.call(
            "GET", path("nodes"), labelSelector="kubernetes.io/os=linux", limit="1"
        )
        if not nodes["items"] and not any(pool.min for pool in self._plan.pools):
            raise _NothingToTestError("there are no nodes, and every pool may be empty")
        self._server = self._start(objects.server(self._run, self._plan))
        return f"it runs on {self._server.node}, at {self._server.address}"

    def start_caller(self) -> str:
        hosts = [self._server.address, self._service_address, self._run]
        self._caller = self._start(objects.caller(self._run, self._plan, hosts))
        self._log()
        return f"the API reads a pod's log from {self._caller.node}"

    def call_by_address(self) -> str:
        self._reach(self._server.address, "check the nodes' security group and routes")
        apart = self._caller.node != self._server.node
        return f"a pod on {'another' if apart else 'the same'} node reaches it by that address"

    def call_through_service(self) -> str:
        self._reach(self._service_address, "check kube-proxy on that node, with `kubespoke logs`")
        return f"and through a Service, at {self._service_address}"

    def call_by_name(self) -> str:
        self._reach(self._run, "check the pods of kube-system/coredns")
        return "and by a Service's name"

    def clean_up(self) -> str:
        oldest = datetime.now(UTC) - timedelta(seconds=objects.LONGEST_RUN_SECONDS)
        for kind in (_PODS, _SERVICES):
            found = (
                each["metadata"] for each in self._api.each(kind, labelSelector=objects.RUN_LABEL)
            )
            abandoned = {
                each["labels"][objects.RUN_LABEL]
                for each in found
                if datetime.fromisoformat(each["creationTimestamp"]) < oldest
            }
            runs = ",".join(abandoned | {self._run})
            self._api.call("DELETE", kind, labelSelector=f"{objects.RUN_LABEL} in ({runs})")
        return "all that it made is deleted"

    def _start(self, manifest: Object) -> _Pod:
        name = self._api.call("POST", _PODS, manifest)["metadata"]["name"]
        read = partial(self._api.call, "GET", f"{_PODS}/{name}")
        self._wait(lambda: read()["status"]["phase"] != "Pending")
        if (pod := read())["status"]["phase"] not in ("Running", "Succeeded"):
            raise KubespokeError(f"{name} does not run: {_why_not_running(pod)}")
        return _Pod(name, pod["spec"]["nodeName"], pod["status"].get("podIP", ""))

    def _reach(self, host: str, fix: str) -> None:
        if not self._wait(lambda: f"reached {host}\n" in self._log()):
            node = self._caller.node
            raise KubespokeError(f"a pod on {node} gets no answer from {host}; {fix}")

    def _log(self) -> str:
        return self._api.raw("GET", f"{_PODS}/{self._caller.name}/log").decode(errors="replace")

    def _wait(self, condition: Callable[[], bool]) -> bool:
        return any(condition() for _ in poll(self._deadline - time.monotonic(), 0.5))


def _why_not_running(pod: Object) -> str:
    node, status = pod["spec"].get("nodeName"), pod["status"]
    for container in status.get("containerStatuses", ()):
        if state := container["state"].get("waiting") or container["state"].get("terminated"):
            return f"{state.get('reason')} on {node}. {state.get('message', '')}".strip()
    unmet = (
        each.get("message") for each in status.get("conditions", ()) if each["status"] != "True"
    )
    waiting = f"{node or 'the scheduler'} has not taken it up"
    return str(status.get("message") or next(filter(None, unmet), waiting))
