"""The `monitor` section of a cluster."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo

from infra.fleet import values
from infra.fleet.kinds import read_block
from infra.fleet.receivers.integrations import INTEGRATIONS
from infra.fleet.section import Section
from infra.fleet.values import MayBeBlank, number, text
from infra.plan.instance_types import control_plane_gib
from infra.plan.signals import Severity

MAX_RECEIVERS = 20


def _decimal(low: float, high: float) -> PlainValidator:
    def read(value: object) -> float:
        if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,6})?|\.[0-9]{1,6}", word := text(value).strip()):
            raise ValueError(f"is not a plain number; write {low:g} to {high:g}, with no unit")
        if not low <= float(word) <= high:
            raise ValueError(f"is out of range; write {low:g} to {high:g}")
        return float(word)

    return PlainValidator(read, json_schema_input_type=Annotated[float, Field(ge=low, le=high)])


def _integration(value: object, info: ValidationInfo) -> dict[str, Any]:
    block = INTEGRATIONS[str(info.field_name)]
    return read_block(block, value, "Alertmanager's settings", "{url: ...}")


_Percent = Annotated[float, _decimal(0.01, 100)]
_Integrations = Annotated[
    tuple[
        Annotated[dict[str, Any], PlainValidator(_integration, json_schema_input_type=dict)], ...
    ],
    Field(description="That list of an Alertmanager receiver, with Alertmanager's own settings."),
]


class Thresholds(Section):
    api_429_percent: _Percent = 5
    """The share of requests that get 429."""
    api_5xx_percent: _Percent = 1
    """The share that get 5xx."""
    api_min_requests: Annotated[float, _decimal(0, 100_000)] = 1
    """Requests a second below which neither share alerts."""
    heap_percent: _Percent = 80
    """An API server's live heap, of its `GOMEMLIMIT`."""
    nodes_percent: _Percent = 90
    """Running nodes, of `max_nodes`."""
    fsync_ms: Annotated[int, number(1, 8000)] = 100
    """The 99th percentile of an etcd member's fsync."""
    quota_percent: _Percent = 80
    """An etcd database, of its quota."""
    certificate_days: Annotated[int, number(1, 3650)] = 7
    """The days that a served certificate has left."""
    backup_intervals: Annotated[float, _decimal(1.1, 1000)] = 2.5
    """The newest backup's age, in units of `backup_minutes`."""
    endpoints_watches: Annotated[int, number(0, 1_000_000)] = 0
    """How many watches on Endpoints one user may have."""


class Receiver(Section):
    severity: Annotated[Severity, values.choice(Severity)] = "warning"
    """The lowest severity that it gets."""
    discord_configs: _Integrations = ()
    email_configs: _Integrations = ()
    msteamsv2_configs: _Integrations = ()
    opsgenie_configs: _Integrations = ()
    pagerduty_configs: _Integrations = ()
    pushover_configs: _Integrations = ()
    slack_configs: _Integrations = ()
    telegram_configs: _Integrations = ()
    victorops_configs: _Integrations = ()
    webex_configs: _Integrations = ()
    webhook_configs: _Integrations = ()

    def integrations(self) -> dict[str, _Integrations]:
        return {k: v for k, v in vars(self).items() if k.endswith("_configs") and v}


def _sending(receiver: Receiver) -> Receiver:
    if not receiver.integrations():
        raise ValueError("sends nowhere; add a list such as webhook_configs or slack_configs")
    return receiver


def _few(receivers: dict[str, Receiver]) -> dict[str, Receiver]:
    if len(receivers) > MAX_RECEIVERS:
        raise ValueError(f"has {len(receivers)} entries; keep at most {MAX_RECEIVERS}")
    return receivers


def _fitting(instance_type: str) -> str:
    if not control_plane_gib(instance_type):
        raise ValueError(
            "is not an m, r or c type that a control plane runs on; use one such as m7i.large"
        )
    return instance_type


_Receivers = MayBeBlank[dict[values.Name, Annotated[Receiver, AfterValidator(_sending)]]]


class Monitor(Section):
    instance_type: Annotated[values.InstanceType, AfterValidator(_fitting)] | None = None
    """One of the control plane's types. By default m7i.large, and m7i.xlarge from 2,500 nodes."""
    disk_gib: Annotated[int, number(10, 16_000)] = 100
    """The data volume. It can grow, but EBS cannot shrink it."""
    retention_days: Annotated[int, number(1, 3650)] = 30
    """Older data goes, and so does the oldest once the disk is three quarters full."""
    thresholds: Thresholds = Thresholds()
    """Where [the alerts](monitoring.md#alerts) fire."""
    receivers: Annotated[_Receivers, AfterValidator(_few)] = Field(default_factory=dict)
    """Up to 20 [receivers](monitoring.md#receivers), by name."""
    receiver_ports: tuple[Annotated[int, number(1, 65535)], ...] = ()
    """TCP ports of addresses that are in secrets. 443 and those of typed addresses are open."""
