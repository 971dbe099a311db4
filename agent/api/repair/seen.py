"""What repair needs to know of Nodes and pods."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Self

from infra.plan.names import POOL_LABEL
from infra.protocol.gangs import JOB_LABEL
from infra.protocol.health import REPORT_ANNOTATION, Report
from infra.protocol.jobs import owner_of
from infra.protocol.members import IN_PLACE_LABEL
from infra.protocol.objects import (
    ADDON_NAMESPACES,
    GPU,
    Object,
    controller_of,
    quantity,
    requests_of,
)
from infra.protocol.repair import (
    HELD_TAINT,
    IN_SERVICE,
    RECORD_ANNOTATION,
    REQUEST_ANNOTATION,
    STATE_LABEL,
    VACATED,
    Record,
    Request,
    State,
    annotation,
    record_of,
)


@dataclass(frozen=True, kw_only=True)
class Node:
    """It is named by its instance's id, which its certificate vouches for."""

    name: str
    pool: str = ""
    version: str = ""
    created: float = 0
    ready: bool = True
    boot: str = ""
    cordoned: bool = False
    held: str | None = None
    """The value of repair's own taint."""
    taints: tuple[Object, ...] = ()
    """All others."""
    conditions: Mapping[str, str] = field(default_factory=dict)
    """The message of each that is true."""
    has_daemon: bool = True
    """A node that was launched before format 1 of reports has none."""
    report: Report | None = None
    record: Record = field(default_factory=Record)
    request: Request | None = None
    gpus: int = 0

    @classmethod
    def read(cls, node: Object) -> Self:
        about, status = node["metadata"], node["status"]
        taints = node["spec"].get("taints", ())
        true = (each for each in status.get("conditions", ()) if each["status"] == "True")
        conditions = {each["type"]: each.get("message", "") for each in true}
        return cls(
            name=about["name"],
            pool=about.get("labels", {}).get(POOL_LABEL, ""),
            version=about["resourceVersion"],
            created=datetime.fromisoformat(about["creationTimestamp"]).timestamp(),
            ready="Ready" in conditions,
            boot=status.get("nodeInfo", {}).get("bootID", ""),
            cordoned=bool(node["spec"].get("unschedulable")),
            held=next((t.get("value", "") for t in taints if t["key"] == HELD_TAINT), None),
            taints=tuple(each for each in taints if each["key"] != HELD_TAINT),
            conditions=conditions,
            has_daemon=IN_PLACE_LABEL in about.get("labels", {}),
            report=annotation(about, REPORT_ANNOTATION, Report.read),
            record=record_of(about),
            request=annotation(about, REQUEST_ANNOTATION, Request),
            gpus=int(quantity(status.get("capacity", {}).get(GPU, 0))),
        )

    @cached_property
    def is_well(self) -> bool:
        """Plainly so, like nearly all nodes at each step, which then costs next to nothing."""
        report, alone = self.report, not (self.held or self.request) and self.record == Record()
        passed = report and report.boot == self.boot and report.tested and not report.fault
        return bool(self.ready and alone and passed)

    def patch_to(self, record: Record) -> Object | None:
        """A merge patch that makes it so in one write, unless the Node has changed since."""
        if self.is_well and record is self.record:
            return None
        held = {State.READY: None, State.RESERVED: record.job}.get(record.state, record.state)
        if (record, held, None) == (self.record, self.held, self.request):
            return None
        own = [{"key": HELD_TAINT, "value": held, "effect": "NoSchedule"}] if held else []
        spec: Object = {"taints": [*self.taints, *own]}
        if record.cordoned != self.record.cordoned:
            spec["unschedulable"] = record.cordoned or None
        about = {
            "resourceVersion": self.version,
            "labels": {STATE_LABEL: record.state if held else None},
            "annotations": {
                RECORD_ANNOTATION: record.encode() if held else None,
                REQUEST_ANNOTATION: None,
            },
        }
        return {"metadata": about, "spec": spec}

    def needs_cordon(self, state: State) -> bool:
        """Whether it is to have repair's own. A cordon of someone else's is theirs to lift."""
        out = state in VACATED or state == State.RETIRING
        kept = self.record.cordoned and state not in IN_SERVICE
        return kept or (out and not self.cordoned)


@dataclass(frozen=True, kw_only=True)
class Pod:
    """One that has a node, has not finished, and is no DaemonSet's."""

    namespace: str
    name: str
    uid: str
    node: str
    job: str | None = None
    """The uid of its job. The job controller ends such pods."""
    deadline: float | None = None
    """The end of its grace period, once it is being deleted."""
    owner: str = ""
    """The name of what has made it, or else its own."""
    gpus: int = 0

    @property
    def is_work(self) -> bool:
        """An add-on's replica can start again elsewhere, and leaves room for a job."""
        return self.namespace not in ADDON_NAMESPACES

    @classmethod
    def read(cls, pod: Object) -> Self:
        about = pod["metadata"]
        deadline = about.get("deletionTimestamp")
        return cls(
            namespace=about["namespace"],
            name=about["name"],
            uid=about["uid"],
            node=pod["spec"]["nodeName"],
            job=owner_of(pod) if JOB_LABEL in about.get("labels", {}) else None,
            deadline=datetime.fromisoformat(deadline).timestamp() if deadline else None,
            owner=(controller_of(pod) or about)["name"],
            gpus=sum(int(quantity(n)) for name, n in requests_of(pod["spec"]) if name == GPU),
        )
