"""What Prometheus scrapes: each process at its own address, and of each only what is of use."""

import re
from typing import Any

from infra.plan import ports
from infra.plan.cluster import ClusterPlan, StorePlan
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, POOL_TAG, ROLE_TAG
from infra.plan.spec import certificate_file, key_file, trust_file

SCRAPER = "scraper"
"""The name of the monitor's client certificate."""
ALERTMANAGER = f"127.0.0.1:{ports.ALERTMANAGER}"
PROBER = f"127.0.0.1:{ports.BLACKBOX_EXPORTER}"

_SHIP_LOGS = ("api", "etcd", "events-etcd", "monitor", "cache")

Config = dict[str, Any]

# An API server alone offers tens of thousands of series, and a GPU node thousands.
_PROCESS = ("process_cpu_seconds_total", "process_resident_memory_bytes")
_GANGS = ("kubespoke_gang_bound_pods", "kubespoke_gang_pending_pods")
KEPT = {
    "api": (
        *_PROCESS,
        "apiserver_request_total",
        "apiserver_current_inflight_requests",
        "apiserver_flowcontrol_rejected_requests_total",
        "apiserver_flowcontrol_current_inqueue_requests",
        "go_gc_heap_live_bytes",
        "go_gc_gomemlimit_bytes",
    ),
    "api-ready": (),
    "api-watchers": ("kubespoke_endpoints_watches",),
    "controller-manager": (*_PROCESS, "leader_election_master_status", "workqueue_depth"),
    "scheduler": (*_PROCESS, "leader_election_master_status", "scheduler_pending_pods", *_GANGS),
    "gangs": _GANGS,
    "etcd": (
        *_PROCESS,
        "etcd_server_has_leader",
        "etcd_server_leader_changes_seen_total",
        "etcd_server_quota_backend_bytes",
        "etcd_mvcc_db_total_size_in_bytes",
        "etcd_mvcc_db_total_size_in_use_in_bytes",
        "etcd_disk_wal_fsync_duration_seconds_bucket",
    ),
    "etcd-backup": (
        "kubespoke_etcd_backup_timestamp_seconds",
        "kubespoke_etcd_backup_interval_seconds",
    ),
    "logs": ("kubespoke_logs_shipped_timestamp_seconds",),
    "node": (
        "node_memory_MemAvailable_bytes",
        "node_memory_MemTotal_bytes",
    ),
    "cache": tuple(
        f"kubespoke_cache_{name}"
        for name in ("ready", "stale_seconds", "readers", "dropped_readers_total", "requests_total")
    ),
    "certificate": ("probe_ssl_earliest_cert_expiry",),
    "alertmanager": ("alertmanager_receivers", "alertmanager_notifications_failed_total"),
    "prometheus": (
        "prometheus_rule_evaluation_failures_total",
        "prometheus_sd_refresh_failures_total",
    ),
}


def scrape_configs(plan: ClusterPlan) -> list[Config]:
    windows = plan.monitor.windows
    api, nodes = _instances(plan, "api"), _instances(plan, "node")
    stores = (plan.etcd, plan.events_etcd)
    slowly = {"scrape_interval": f"{windows.slow_scrape}s"}
    secured = {
        "scheme": "https",
        "tls_config": {
            "ca_file": trust_file("kubernetes"),
            "cert_file": certificate_file(SCRAPER),
            "key_file": key_file(SCRAPER),
        },
    }
    jobs: dict[str, Config] = {
        "api": _found(api, ports.API_SERVER) | secured,
        # The answer has no body, so `up` is the server's readiness as the balancer sees it.
        "api-ready": _found(api, ports.API_PROBE) | {"metrics_path": "/readyz"},
        "api-watchers": _found(api, ports.AGENT_METRICS) | slowly,
        "controller-manager": _found(api, ports.CONTROLLER_MANAGER) | secured | slowly,
        "scheduler": _found(api, ports.SCHEDULER) | secured | slowly,
        "etcd": {"static_configs": _members(stores, ports.ETCD_METRICS)},
        "etcd-backup": {"static_configs": _members(stores[:1], ports.AGENT_METRICS)} | slowly,
        "logs": _found(_instances(plan, *_SHIP_LOGS), ports.LOG_METRICS) | slowly,
        "node": _found(nodes, ports.NODE_EXPORTER)
        | slowly
        | {"params": {"collect[]": ["meminfo"]}},
        "certificate": _certificates(plan, api, nodes),
        "alertmanager": {"static_configs": [{"targets": [ALERTMANAGER]}]},
        "prometheus": {"static_configs": [_itself(plan)]} | secured,
    }
    if plan.native_gangs:
        jobs["gangs"] = _found(api, ports.GANG_METRICS) | slowly
    if plan.cache:
        jobs["cache"] = _found(_instances(plan, "cache"), ports.AGENT_METRICS)
    return [
        {"job_name": name, **job, "metric_relabel_configs": [_keeping(KEPT[name])]}
        for name, job in jobs.items()
    ]


def _instances(plan: ClusterPlan, *roles: str) -> Config:
    """Jobs that share one of these share its calls to EC2."""
    tags = {FLEET_TAG: [plan.fleet], CLUSTER_TAG: [plan.name], ROLE_TAG: list(roles)}
    filters = {f"tag:{key}": values for key, values in tags.items()}
    filters["instance-state-name"] = ["running"]
    windows, slow = plan.monitor.windows, roles not in (("api",), ("cache",))
    return {
        "region": plan.region,
        "refresh_interval": f"{windows.slow_scrape if slow else windows.scrape}s",
        "filters": [{"name": name, "values": values} for name, values in filters.items()],
    }


def _found(instances: Config, port: int) -> Config:
    return {"ec2_sd_configs": [instances], "relabel_configs": [_at(port), *_NAMING]}


def _members(stores: tuple[StorePlan, ...], port: int) -> list[Config]:
    """From the plan. A member that is lost would just vanish from EC2's list."""
    return [
        {
            "targets": [f"{member.address}:{port}"],
            "labels": {"instance": member.name, "store": store.name},
        }
        for store in stores
        for member in store.members
    ]


def _itself(plan: ClusterPlan) -> Config:
    return {
        "targets": [f"{plan.monitor.address}:{ports.PROMETHEUS}"],
        "labels": {"instance": "monitor"},
    }


def _certificates(plan: ClusterPlan, api: Config, nodes: Config) -> Config:
    """The prober shakes hands with each server, since a renewed file may never have been read."""
    members = _members((plan.etcd, plan.events_etcd), ports.ETCD_CLIENT)
    return {
        "scrape_interval": f"{plan.monitor.windows.certificate_scrape}s",
        "metrics_path": "/probe",
        "params": {"module": ["handshake"]},
        "ec2_sd_configs": [api, nodes],
        "static_configs": [*members, _itself(plan)],
        "relabel_configs": [
            _at(ports.API_SERVER, "api"),
            _at(ports.KUBELET, "node"),
            *_NAMING,
            _copy("__address__", "__param_target"),
            {"target_label": "__address__", "replacement": PROBER},
        ],
    }


def _at(port: int, role: str = ".+") -> Config:
    return {
        "source_labels": ["__meta_ec2_private_ip", _tag(ROLE_TAG)],
        "regex": f"(.+);{role}",
        "target_label": "__address__",
        "replacement": f"${{1}}:{port}",
    }


def _tag(key: str) -> str:
    return f"__meta_ec2_tag_{re.sub('[^a-z]', '_', key)}"


def _copy(source: str, target: str) -> Config:
    return {"source_labels": [source], "regex": "(.+)", "target_label": target}


def _keeping(metrics: tuple[str, ...]) -> Config:
    return {"source_labels": ["__name__"], "regex": "|".join(metrics), "action": "keep"}


_NAMING = (_copy("__meta_ec2_instance_id", "instance"), _copy(_tag(POOL_TAG), "pool"))
