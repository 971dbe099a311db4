"""What Prometheus scrapes: each process at its own address, and of each only what is of use."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from control_plane.daemons import daemons
from control_plane.units import Metrics
from infra.plan import ports
from infra.plan.cluster import ClusterPlan, EtcdPlan
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, MEMBER_TAG, POOL_TAG, ROLE_TAG
from infra.plan.roles import ETCD, MONITOR, NODE, ROLES, control_plane
from infra.plan.signals import GANG_SERIES
from infra.plan.spec import certificate_file, key_file, trust_file

SCRAPER = "scraper"
"""The name of the monitor's client certificate."""
ALERTMANAGER = f"127.0.0.1:{ports.ALERTMANAGER}"
PROBER = f"127.0.0.1:{ports.BLACKBOX_EXPORTER}"

Config = dict[str, Any]

# An API server alone offers tens of thousands of series, and a GPU node thousands.
_PROCESS = ("process_cpu_seconds_total", "process_resident_memory_bytes")
_KEPT = {
    "api": (
        *_PROCESS,
        "apiserver_request_total",
        "apiserver_current_inflight_requests",
        "apiserver_flowcontrol_rejected_requests_total",
        "apiserver_flowcontrol_current_inqueue_requests",
        "go_gc_heap_live_bytes",
        "go_gc_gomemlimit_bytes",
    ),
    "controller-manager": (*_PROCESS, "leader_election_master_status", "workqueue_depth"),
    "scheduler": (
        *_PROCESS,
        "leader_election_master_status",
        "scheduler_pending_pods",
        *GANG_SERIES,
    ),
    "etcd": (
        *_PROCESS,
        "etcd_server_has_leader",
        "etcd_server_leader_changes_seen_total",
        "etcd_server_quota_backend_bytes",
        "etcd_mvcc_db_total_size_in_bytes",
        "etcd_mvcc_db_total_size_in_use_in_bytes",
        "etcd_disk_wal_fsync_duration_seconds_bucket",
    ),
    "node": (
        "node_memory_MemAvailable_bytes",
        "node_memory_MemTotal_bytes",
        "node_filesystem_avail_bytes",
        "node_filesystem_size_bytes",
        "node_network_receive_bytes_total",
        "node_network_receive_errs_total",
        "node_network_transmit_errs_total",
    ),
    "gpu": tuple(
        f"DCGM_FI_{each}"
        for each in ("DEV_GPU_UTIL", "DEV_FB_USED", "DEV_GPU_TEMP", "PROF_PIPE_TENSOR_ACTIVE")
    ),
    "certificate": ("probe_ssl_earliest_cert_expiry",),
    "alertmanager": ("alertmanager_receivers", "alertmanager_notifications_failed_total"),
    "prometheus": (
        "prometheus_rule_evaluation_failures_total",
        "prometheus_sd_refresh_failures_total",
    ),
}

# With the name of each pod, every job would leave a set of series behind.
_TRIMMED = {"gpu": [{"action": "labelkeep", "regex": "__name__|job|instance|pool|gpu|namespace"}]}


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
        "controller-manager": _found(api, ports.CONTROLLER_MANAGER) | secured | slowly,
        "scheduler": _found(api, ports.SCHEDULER) | secured | slowly,
        "etcd": {"static_configs": _members(stores, ports.ETCD_METRICS)},
        "node": _found(nodes, ports.NODE_EXPORTER)
        | slowly
        | {"params": {"collect[]": ["meminfo", "filesystem", "netdev"]}},
        "certificate": _certificates(plan, api, nodes),
        "alertmanager": {"static_configs": [{"targets": [ALERTMANAGER]}]},
        "prometheus": {"static_configs": [_itself(plan)]} | secured,
    }
    if plan.addons.dcgm_exporter:
        jobs["gpu"] = _gpus(plan, nodes) | slowly
    for metrics, roles in _of_daemons(plan):
        if roles == [ETCD.name]:
            targets = {"static_configs": _members(stores[:1], metrics.port)}
        else:
            targets = _found(_instances(plan, *roles), metrics.port)
        jobs[metrics.job] = {
            **targets,
            "metrics_path": metrics.path,
            **({} if metrics.often else slowly),
        }
    kept = kept_series(plan)
    return [
        {
            "job_name": name,
            **job,
            "metric_relabel_configs": [_keeping(kept[name]), *_TRIMMED.get(name, ())],
        }
        for name, job in jobs.items()
    ]


def kept_series(plan: ClusterPlan) -> dict[str, Sequence[str]]:
    """By job."""
    return {**_KEPT, **{metrics.job: metrics.series for metrics, _ in _of_daemons(plan)}}


def scraped_ports(plan: ClusterPlan) -> Iterator[tuple[str, int, str]]:
    """The role, the port and the purpose of each connection to another host."""
    yield "api", ports.API_SERVER, "Metrics of the API server"
    yield "api", ports.CONTROLLER_MANAGER, "Metrics of the controller manager"
    yield "api", ports.SCHEDULER, "Metrics of the scheduler"
    for etcd in (plan.etcd, plan.events_etcd):
        yield etcd.name, ports.ETCD_METRICS, "Metrics of etcd"
        # It holds no certificate that etcd would take, so it gets no further than the handshake.
        yield etcd.name, ports.ETCD_CLIENT, "The certificate that etcd serves"
    yield "node", ports.NODE_EXPORTER, "Metrics of nodes"
    yield "node", ports.DCGM_EXPORTER, "Metrics of GPUs"
    yield "node", ports.KUBELET, "The certificate that kubelet serves"
    for metrics, roles in _of_daemons(plan):
        others = (role for role in roles if role != MONITOR.name)
        yield from ((role, metrics.port, f"The scrape job {metrics.job}") for role in others)


def _of_daemons(plan: ClusterPlan) -> Iterator[tuple[Metrics, list[str]]]:
    """Each with the roles that serve it in this cluster."""
    present = (*control_plane(plan), NODE)
    for daemon in daemons(plan):
        if daemon.metrics:
            yield daemon.metrics, [role.name for role in daemon.roles if role in present]


def _instances(plan: ClusterPlan, *roles: str) -> Config:
    """Jobs that share one of these share its calls to EC2."""
    tags = {FLEET_TAG: [plan.fleet], CLUSTER_TAG: [plan.name], ROLE_TAG: list(roles)}
    filters = {f"tag:{key}": values for key, values in tags.items()}
    filters["instance-state-name"] = ["running"]
    # The hosts of an Auto Scaling group behind the NLB come and go quickly, and are few.
    windows, slow = plan.monitor.windows, not all(ROLES[role].nlb for role in roles)
    return {
        "region": plan.region,
        "refresh_interval": f"{windows.slow_scrape if slow else windows.scrape}s",
        "filters": [{"name": name, "values": values} for name, values in filters.items()],
    }


def _found(instances: Config, port: int) -> Config:
    return {"ec2_sd_configs": [instances], "relabel_configs": [_at(port), *_NAMING]}


def _gpus(plan: ClusterPlan, nodes: Config) -> Config:
    job = _found(nodes, ports.DCGM_EXPORTER)
    pools = "|".join(pool.name for pool in plan.pools if pool.gpu)
    job["relabel_configs"].append({"source_labels": ["pool"], "regex": pools, "action": "keep"})
    return job


def _members(stores: tuple[EtcdPlan, ...], port: int) -> list[Config]:
    """From the plan. A member that is lost would just vanish from EC2's list."""
    return [
        {
            "targets": [f"{member.address}:{port}"],
            "labels": {"instance": member.name, "store": etcd.name},
        }
        for etcd in stores
        for member in etcd.members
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


def _keeping(metrics: Sequence[str]) -> Config:
    return {"source_labels": ["__name__"], "regex": "|".join(metrics), "action": "keep"}


_NAMING = (
    _copy("__meta_ec2_instance_id", "instance"),
    _copy(_tag(POOL_TAG), "pool"),
    _copy(_tag(MEMBER_TAG), "member"),
)
