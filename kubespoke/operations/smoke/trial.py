"""One cluster's smoke test."""

import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from kubernetes.client import ApiClient, ApiException, CoreV1Api

from infra.errors import KubespokeError
from infra.plan.addons import SMOKE_NAMESPACE, addons_stack
from infra.plan.cluster import ClusterPlan
from kubespoke.operations.clients.kubernetes import api_errors
from kubespoke.operations.smoke import objects
from kubespoke.operations.smoke.report import Check, SmokeReport

SECONDS = 120


class _NothingToTestError(Exception):
    pass


def smoke_test(client: ApiClient, plan: ClusterPlan, seconds: float = SECONDS) -> SmokeReport:
    """A failure is in the report, and is not raised. `seconds` is for all of its waiting."""
    trial, checks = _Trial(CoreV1Api(client), plan, seconds), list[Check]()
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
    def __init__(self, api: Any, plan: ClusterPlan, seconds: float) -> None:
        self._api, self._plan = api, plan
        self._run = f"smoke-{secrets.token_hex(4)}"
        self._deadline = time.monotonic() + seconds
        self._deploy = f"run `pulumi up --refresh -s {addons_stack(plan.name)}`"

    def write(self) -> str:
        try:
            made = self._api.create_namespaced_service(SMOKE_NAMESPACE, objects.service(self._run))
        except ApiException as error:
            if error.status == 404:
                raise KubespokeError(f"the add-ons are not deployed; {self._deploy}") from error
            raise
        self._service_address: str = made.spec.cluster_ip
        return "it stores a new object"

    def intrude(self) -> str:
        pod = objects.intruder(self._run, self._plan)
        try:
            self._api.create_namespaced_pod(SMOKE_NAMESPACE, pod, dry_run="All")
        except ApiException as error:
            if "kubespoke-host-access" in str(error.body):
                return "a pod on the host's network is refused"
            raise
        raise KubespokeError(f"a pod on the host's network is admitted; {self._deploy}")

    def serve(self) -> str:
        nodes = self._api.list_node(label_selector="kubernetes.io/os=linux", limit=1).items
        if not nodes and not any(pool.min for pool in self._plan.pools):
            raise _NothingToTestError("there are no nodes, and every pool may be empty")
        self._server = self._start(objects.server(self._run, self._plan))
        return f"it runs on {self._server.spec.node_name}, at {self._server.status.pod_ip}"

    def start_caller(self) -> str:
        hosts = [self._server.status.pod_ip, self._service_address, self._run]
        self._caller = self._start(objects.caller(self._run, self._plan, hosts))
        self._log()
        return f"the API reads a pod's log from {self._caller.spec.node_name}"

    def call_by_address(self) -> str:
        self._reach(self._server.status.pod_ip, "look at the nodes' security group and routes")
        apart = self._caller.spec.node_name != self._server.spec.node_name
        return f"a pod on {'another' if apart else 'the same'} node reaches it by that address"

    def call_through_service(self) -> str:
        self._reach(self._service_address, "look at kube-proxy on that node, with `kubespoke logs`")
        return f"and through a Service, at {self._service_address}"

    def call_by_name(self) -> str:
        self._reach(self._run, "look at the pods of kube-system/coredns")
        return "and by a Service's name"

    def clean_up(self) -> str:
        now, api = datetime.now(UTC), self._api
        for listed, delete in (
            (api.list_namespaced_pod, api.delete_collection_namespaced_pod),
            (api.list_namespaced_service, api.delete_collection_namespaced_service),
        ):
            found = listed(SMOKE_NAMESPACE, label_selector=objects.RUN_LABEL).items
            abandoned = {
                each.metadata.labels[objects.RUN_LABEL]
                for each in found
                if (now - each.metadata.creation_timestamp).total_seconds()
                > objects.LONGEST_RUN_SECONDS
            }
            runs = ",".join(abandoned | {self._run})
            delete(SMOKE_NAMESPACE, label_selector=f"{objects.RUN_LABEL} in ({runs})")
        return "all that it made is deleted"

    def _start(self, manifest: objects.Manifest) -> Any:
        name = self._api.create_namespaced_pod(SMOKE_NAMESPACE, manifest).metadata.name
        read = partial(self._api.read_namespaced_pod, name, SMOKE_NAMESPACE)
        self._wait(lambda: read().status.phase != "Pending")
        if (pod := read()).status.phase not in ("Running", "Succeeded"):
            raise KubespokeError(f"{name} does not run: {_trouble(pod)}")
        return pod

    def _reach(self, host: str, fix: str) -> None:
        if not self._wait(lambda: f"reached {host}\n" in self._log()):
            node = self._caller.spec.node_name
            raise KubespokeError(f"a pod on {node} gets no answer from {host}; {fix}")

    def _log(self) -> str:
        return str(self._api.read_namespaced_pod_log(self._caller.metadata.name, SMOKE_NAMESPACE))

    def _wait(self, condition: Callable[[], bool]) -> bool:
        while not (met := condition()) and time.monotonic() < self._deadline:
            time.sleep(0.5)
        return met


def _trouble(pod: Any) -> str:
    for status in pod.status.container_statuses or ():
        if state := status.state.waiting or status.state.terminated:
            return f"{state.reason} on {pod.spec.node_name}. {state.message or ''}".strip()
    unmet = (each.message for each in pod.status.conditions or () if each.status != "True")
    waiting = f"{pod.spec.node_name or 'the scheduler'} has not taken it up"
    return str(pod.status.message or next(filter(None, unmet), waiting))
