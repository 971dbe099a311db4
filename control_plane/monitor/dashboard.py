"""A Grafana dashboard of the signals that the alerts watch. One serves every cluster."""

from typing import Any, NamedTuple

from control_plane.monitor.alerts import (
    DISK_USED,
    HEAP,
    NODES,
    PARTLY_BOUND,
    QUOTA,
    READY_SERVERS,
    fsync_seconds,
    network_errors,
)
from infra.plan import signals
from infra.plan.signals import BACKUP_AGE

_COLUMNS, _WIDTH, _HEIGHT = 3, 8, 8
_SOURCE = {"type": "prometheus", "uid": "${cluster}"}
_HOST = "{{instance}}"
_FIRING = 'ALERTS{alertstate="firing", severity!="none"}'
_MEMORY_USED = "1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes"


class Panel(NamedTuple):
    title: str
    unit: str
    queries: dict[str, str]
    """By legend."""


def _hours(title: str, legend: str, by: str, gauge: str) -> Panel:
    query = f"topk(20, sum by ({by}) (sum_over_time({gauge}[1d])))"
    return Panel(f"GPU-hours in the last day, by {title.lower()}", "short", {legend: query})


ROWS = {
    "API requests": (
        Panel("Requests", "reqps", {"cluster": signals.REQUESTS, _HOST: signals.SERVER_REQUESTS}),
        Panel(
            "429", "percentunit", {"cluster": signals.THROTTLED, _HOST: signals.SERVER_THROTTLED}
        ),
        Panel("5xx", "percentunit", {"cluster": signals.FAILED, _HOST: signals.SERVER_FAILED}),
        Panel("Rejected", "reqps", {"{{flow_schema}}: {{reason}}": f"{signals.REJECTED} > 0"}),
        Panel(
            "In flight and queued",
            "short",
            {
                "{{request_kind}}": "sum by (request_kind) (apiserver_current_inflight_requests)",
                "queued": "sum(apiserver_flowcontrol_current_inqueue_requests)",
            },
        ),
        Panel(
            "Firing alerts",
            "short",
            {"{{alertname}}": f"count by (alertname) ({_FIRING})"},
        ),
    ),
    "API servers": (
        Panel("Servers", "short", {"ready": READY_SERVERS, "scraped": 'sum(up{job="api"})'}),
        Panel("Live heap, of its limit", "percentunit", {_HOST: HEAP}),
        Panel(
            "Watches on Endpoints",
            "short",
            {"{{user}}": "sum by (user) (kubespoke_endpoints_watches)"},
        ),
        Panel("CPU", "short", {"{{job}} {{instance}}": "rate(process_cpu_seconds_total[5m])"}),
        Panel("Memory", "bytes", {"{{job}} {{instance}}": "process_resident_memory_bytes"}),
        Panel(
            "Certificates, time left",
            "s",
            {_HOST: "bottomk(10, probe_ssl_earliest_cert_expiry - time())"},
        ),
    ),
    "etcd": (
        Panel(
            "Members with a leader",
            "short",
            {"{{store}}": "sum by (store) (etcd_server_has_leader)"},
        ),
        Panel(
            "Elections",
            "short",
            {"{{store}}": "max by (store) (increase(etcd_server_leader_changes_seen_total[15m]))"},
        ),
        Panel("fsync, 99th percentile", "s", {_HOST: fsync_seconds(300)}),
        Panel("Database, of its quota", "percentunit", {_HOST: QUOTA}),
        Panel(
            "What a defrag would free",
            "bytes",
            {_HOST: "etcd_mvcc_db_total_size_in_bytes - etcd_mvcc_db_total_size_in_use_in_bytes"},
        ),
        Panel("Age of the newest backup", "s", {"age": BACKUP_AGE}),
    ),
    "Nodes' health": (
        Panel("States", "short", {"{{pool}} {{state}}": "max by (pool, state) (kubespoke_nodes)"}),
        Panel("Faults", "short", {"{{reason}}": "sum by (reason) (kubespoke_node_faults)"}),
        Panel(
            "Nodes that are missing",
            "short",
            {
                "spares of {{pool}}": "max by (pool) (kubespoke_spares_missing)",
                "{{namespace}}/{{name}}": "max by (namespace, name) (kubespoke_job_nodes_missing)",
            },
        ),
        Panel(
            "Fullest disks",
            "percentunit",
            {"{{instance}} {{mountpoint}}": f"topk(10, {DISK_USED})"},
        ),
        Panel("Network errors", "pps", {_HOST: f"topk(10, {network_errors(300)})"}),
        Panel(
            "Received, without EFA",
            "Bps",
            {"{{pool}}": "sum by (pool) (rate(node_network_receive_bytes_total[5m]))"},
        ),
    ),
    "Teams and GPUs": (
        Panel("GPUs", "short", {"{{pool}} {{state}}": f"max by (pool, state) ({signals.GPUS})"}),
        Panel("GPUs in use", "short", {"{{team}}": f"sum by (team) ({signals.GPUS_USED})"}),
        Panel(
            "Teams' nodes",
            "short",
            {"{{team}} {{pool}} {{use}}": "max by (team, pool, use) (kubespoke_team_nodes)"},
        ),
        Panel(
            "Waiting in line",
            "short",
            {"{{team}} {{pool}}": "max by (team, pool) (kubespoke_team_waiting)"},
        ),
        Panel(
            "GPUs busy",
            "percent",
            {
                "{{namespace}}": "avg by (namespace) (DCGM_FI_DEV_GPU_UTIL)",
                "{{namespace}}, tensor cores": (
                    "100 * avg by (namespace) (DCGM_FI_PROF_PIPE_TENSOR_ACTIVE)"
                ),
            },
        ),
        Panel(
            "GPU memory", "mbytes", {"{{namespace}}": "avg by (namespace) (DCGM_FI_DEV_FB_USED)"}
        ),
        Panel("Hottest GPUs", "celsius", {"{{instance}} {{gpu}}": "topk(5, DCGM_FI_DEV_GPU_TEMP)"}),
        _hours("Team", "{{team}}", "team", signals.GPU_HOURS_USED),
        _hours("Person", "{{user}}", "user", signals.GPU_HOURS_USED),
        _hours("Job", "{{namespace}}/{{name}}", "namespace, name", signals.GPU_HOURS_USED),
        _hours("Pool", "{{pool}} {{state}}", "pool, state", signals.GPU_HOURS),
        Panel(
            "Autoscaler's targets",
            "short",
            {"{{pool}}": "max by (pool) (kubespoke_autoscaler_target_nodes)"},
        ),
    ),
    "Nodes and work": (
        Panel("Nodes", "short", {"running": NODES, "{{pool}}": 'sum by (pool) (up{job="node"})'}),
        Panel(
            "Fullest node's memory", "percentunit", {"{{pool}}": f"max by (pool) ({_MEMORY_USED})"}
        ),
        Panel("Leaders", "short", {"{{job}}": "sum by (job) (leader_election_master_status)"}),
        Panel("Pending pods", "short", {"{{queue}}": "sum by (queue) (scheduler_pending_pods)"}),
        Panel(
            "Gangs, partly bound",
            "short",
            {"{{namespace}}/{{gang}}": PARTLY_BOUND},
        ),
        Panel(
            "Controllers' queues", "short", {"{{name}}": "topk(5, max by (name) (workqueue_depth))"}
        ),
    ),
}


def dashboard() -> dict[str, Any]:
    panels: list[dict[str, Any]] = []
    top = 0
    for title, row in ROWS.items():
        panels.append({"type": "row", "title": title, "gridPos": _place(0, top, 24, 1)})
        for index, panel in enumerate(row):
            line, column = divmod(index, _COLUMNS)
            place = _place(column * _WIDTH, top + 1 + line * _HEIGHT, _WIDTH, _HEIGHT)
            panels.append(_graph(panel) | {"gridPos": place})
        top = place["y"] + _HEIGHT
    chooser = {
        "name": "cluster",
        "type": "datasource",
        "query": "prometheus",
        "regex": "/^kubespoke /",
    }
    return {
        "uid": "kubespoke",
        "title": "kubespoke",
        "schemaVersion": 39,
        "refresh": "1m",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [chooser]},
        "panels": [{"id": number, **panel} for number, panel in enumerate(panels, 1)],
    }


def _graph(panel: Panel) -> dict[str, Any]:
    return {
        "type": "timeseries",
        "title": panel.title,
        "datasource": _SOURCE,
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
        "targets": [
            {"refId": chr(ord("A") + index), "expr": query, "legendFormat": legend}
            for index, (legend, query) in enumerate(panel.queries.items())
        ],
    }


def _place(x: int, y: int, width: int, height: int) -> dict[str, int]:
    return {"x": x, "y": y, "w": width, "h": height}
