"""Every alert, through `promtool test rules`, with the safe windows and default thresholds."""

import json
import platform
import re
import subprocess

import pytest

from control_plane.monitor.alerts import alerts
from control_plane.monitor.spec import rules
from infra.plan.signals import HEARTBEAT
from infra.release.catalog import PROMTOOL
from infra.release.downloads import unpack
from tests.fleets import ROOT, edited, plan_of

RUNBOOKS = ROOT / "docs/runbooks.md"
MINUTES, DAY = 45, 86400
MAIN = [f'instance="etcd-{i}",store="etcd"' for i in range(3)]
EVENTS = [f'instance="events-etcd-{i}",store="events-etcd"' for i in range(3)]
SERVERS = "abc"
SHIPPED = "kubespoke_logs_shipped_timestamp_seconds"
RECLAIM = "kubespoke_capacity_block_reclaim_timestamp_seconds"
EVERYTHING = {
    "defaults.cache.resources": {"pods": "all"},
    "clusters.alpha.groups.vision.quota.work": 1,
    "clusters.alpha.pools.work.autoscale": {},
    "defaults.network_policy": True,
}
SAFE = EVERYTHING | {"defaults.timers": "safe"}


def steady(value):
    return f"{value}x{MINUTES}"


def growing(a_second):
    return f"0+{60 * a_second}x{MINUTES}"


def requests(code, a_second, servers=SERVERS, about='resource="pods"'):
    series = 'apiserver_request_total{{job="api",instance="{}",code="{}",{}}}'
    return {series.format(each, code, about): a_second and growing(a_second) for each in servers}


def up(job, value, *labels):
    return {f'up{{job="{job}",{each}}}': steady(value) for each in labels}


def hosts(names):
    return [f'instance="{name}"' for name in names]


def gauge(name, value, *labels):
    return {f"{name}{{{each}}}": value is not None and steady(value) for each in labels or [""]}


def lost(*members):
    return up("etcd", 0, *members) | gauge("etcd_server_has_leader", None, *members)


def fsync(share_under_64_ms):
    series = "etcd_disk_wal_fsync_duration_seconds_bucket{{" + MAIN[0] + ',le="{}"}}'
    shares = {"0.064": share_under_64_ms, "0.256": 1, "0.512": 1, "+Inf": 1}
    return {series.format(bound): growing(100 * share) for bound, share in shares.items()}


def heap(live):
    return gauge("go_gc_heap_live_bytes", live, 'job="api",instance="a"')


def leads(job, value):
    return gauge("leader_election_master_status", value, f'job="{job}",instance="a"')


def gang(bound, pending):
    name = 'namespace="ml",gang="big"'
    return gauge("kubespoke_gang_bound_pods", bound, name) | gauge(
        "kubespoke_gang_pending_pods", pending, name
    )


def expires(days):
    return gauge("probe_ssl_earliest_cert_expiry", days * DAY, 'instance="a"')


def disk(percent):
    about = 'instance="1",pool="gpu",fstype="ext4"'
    size = gauge("node_filesystem_size_bytes", 100, about)
    return size | gauge("node_filesystem_avail_bytes", 100 - percent, about)


def backup(at):
    return gauge("kubespoke_etcd_backup_timestamp_seconds", at)


HEALTHY = (
    requests(200, 100)
    | up("api", 1, *hosts(SERVERS))
    | up("api-ready", 1, *hosts(SERVERS))
    | up("node", 1, *hosts(range(45)))
    | up("etcd", 1, *MAIN, *EVENTS)
    | gauge("etcd_server_has_leader", 1, *MAIN, *EVENTS)
    | gauge("etcd_server_quota_backend_bytes", 100, MAIN[0])
    | gauge("etcd_mvcc_db_total_size_in_bytes", 80, MAIN[0])
    | fsync(0.995)
    | heap(80)
    | gauge("go_gc_gomemlimit_bytes", 100, 'job="api",instance="a"')
    | leads("scheduler", 1)
    | leads("controller-manager", 1)
    | expires(8)
    | {"kubespoke_etcd_backup_timestamp_seconds{}": f"1+60x{MINUTES}"}
    | gauge("kubespoke_etcd_backup_interval_seconds", 60)
    | up("logs", 1, *hosts(SERVERS))
    | {f"{SHIPPED}{{{each}}}": growing(1) for each in hosts(SERVERS)}
    | gauge("kubespoke_cache_ready", 1, *hosts("xy"))
    | gauge("kubespoke_cache_stale_seconds", 5, *hosts("xy"))
    | gauge("kubespoke_cache_requests_total", 7, 'instance="x",code="429"')
    | gauge("kubespoke_cache_dropped_readers_total", 7, *hosts("x"))
    | up("alertmanager", 1, *hosts("m"))
    | up("certificate", 1, *hosts("a"))
    | up("certificate", 0, *hosts("b"))
    | gauge("prometheus_rule_evaluation_failures_total", 3)
    | gauge("prometheus_sd_refresh_failures_total", 3)
    | gauge("alertmanager_receivers", 2)
    | gauge("kubespoke_kueue_up", 1)
    | gauge("alertmanager_notifications_failed_total", 3, 'integration="sns"')
)
NO_SCRAPE = requests(200, 0) | up("api", 0, *hosts(SERVERS))

# How a cluster differs from HEALTHY, which is just within each threshold, and all that then fires.
CASES = {
    "healthy": ({}, ""),
    "S3 refuses a host's logs": (gauge(SHIPPED, 1, *hosts("a")), "LogsStalled"),
    "a log shipper is down": (gauge(SHIPPED, None, *hosts("a")), "LogsStalled"),
    "a member's shipper is down": (up("logs", 0, 'instance="i",member="etcd-1"'), "LogsStalled"),
    "a member's host hangs": (
        up("logs", 0, 'instance="i",member="etcd-1"') | lost(MAIN[1]),
        "EtcdMemberDown",
    ),
    "an API host hangs": (
        gauge(SHIPPED, None, *hosts("a")) | up("api-ready", 0, *hosts("a")),
        "ApiServersTooFew",
    ),
    "a cache's host hangs": (
        up("logs", 0, *hosts("x"))
        | up("cache", 0, *hosts("x"))
        | gauge("kubespoke_cache_ready", None, *hosts("x")),
        "CacheReplicasTooFew",
    ),
    "6% get 429": (requests(429, 6.5), "ApiThrottling ApiServerThrottling"),
    "4% get 429": (requests(429, 4), ""),
    "429 from one server": (requests(429, 10, "a"), "ApiServerThrottling"),
    "2% get 5xx": (requests(500, 1) | requests(504, 1), "ApiErrors ApiServerErrors"),
    "0.5% get 5xx": (requests(500, 0.5), ""),
    "5xx from one server": (requests(503, 2, "a"), "ApiServerErrors"),
    "clients' own mistakes": (requests(404, 50) | requests(409, 50), ""),
    "errors below the floor": (requests(200, 0.1) | requests(429, 0.1) | requests(500, 0.1), ""),
    "a burst that passes": (
        {'apiserver_request_total{job="api",instance="a",code="429"}': "0x44 9000 9000"},
        "",
    ),
    "no server can be scraped": (NO_SCRAPE, "ApiNoData ApiServerNoData"),
    "one cannot": (requests(200, 0, "a") | up("api", 0, *hosts("a")), "ApiServerNoData"),
    "one is unready": (up("api-ready", 0, *hosts("a")), "ApiServersTooFew"),
    "one is gone": (dict.fromkeys(up("api-ready", 0, *hosts("a"))), "ApiServersTooFew"),
    "one more, in a roll": (up("api-ready", 1, *hosts("d")), ""),
    "all are unready": (up("api-ready", 0, *hosts(SERVERS)), "ApiDown"),
    "all are gone": (
        NO_SCRAPE | dict.fromkeys(up("api-ready", 0, *hosts(SERVERS))),
        "ApiDown ApiNoData",
    ),
    "a full heap": (heap(81), "ApiServerHeapHigh"),
    "46 nodes of 50": (up("node", 0, *hosts([45])), "NodesNearLimit"),
    "a certificate has 6 days": (expires(6), "CertificateExpiring"),
    "a certificate has expired": (expires(0), "CertificateExpiring"),
    "a member is lost": (lost(MAIN[1]), "EtcdMemberDown"),
    "a member is cut off": (gauge("etcd_server_has_leader", 0, MAIN[1]), "EtcdMemberDown"),
    "an events member is lost": (lost(EVENTS[1]), "EtcdMemberDown"),
    "no quorum": (lost(*MAIN[1:]) | gauge("etcd_server_has_leader", 0, MAIN[0]), "EtcdNoLeader"),
    "every member is lost": (lost(*MAIN), "EtcdNoLeader"),
    "the events etcd is down": (
        lost(*EVENTS)
        | requests(504, 50, about='resource="events"')
        | requests(429, 50, about='resource="events"')
        | requests(500, 50, about='subresource="/readyz"'),
        "EventsEtcdDown",
    ),
    "a slow disk": (fsync(0.9), "EtcdSlowFsync"),
    "a filling quota": (gauge("etcd_mvcc_db_total_size_in_bytes", 81, MAIN[0]), "EtcdQuotaFilling"),
    "backups have stopped": (backup(1), "EtcdBackupOld"),
    "there never was a backup": (backup(0), "EtcdBackupOld"),
    "no word of backups": (backup(None), "EtcdBackupOld"),
    "no scheduler leads": (leads("scheduler", 0), "SchedulerNoLeader"),
    "no scheduler runs": (leads("scheduler", None), "SchedulerNoLeader"),
    "no controller manager leads": (leads("controller-manager", 0), "ControllerManagerNoLeader"),
    "half a gang": (gang(3, 3), "GangPartlyBound"),
    "a running gang": (gang(6, 0), ""),
    "a waiting gang": (gang(0, 6), ""),
    "Endpoints are watched": (
        gauge("kubespoke_endpoints_watches", 1, 'user="old"'),
        "EndpointsWatched",
    ),
    "a Block ends within a day": (gauge(RECLAIM, DAY, 'block="cr-1"'), "CapacityBlockEnding"),
    "a Block has two days left": (gauge(RECLAIM, 2 * DAY, 'block="cr-1"'), ""),
    "the pool controller fails": (
        gauge("kubespoke_pools_failing", 1, *hosts("a")),
        "PoolControllerFailing",
    ),
    "many nodes share a fault": (
        gauge("kubespoke_repair_halted", 9, 'pool="gpu",reason="Xid79"'),
        "RepairHalted",
    ),
    "repair fails": (gauge("kubespoke_repair_failing", 1, *hosts("a")), "RepairFailing"),
    "nodes are always in repair": (gauge("kubespoke_nodes", 2, 'pool="gpu",state="rebooting"'), ""),
    "nobody repairs one": (
        gauge("kubespoke_nodes", 1, 'pool="gpu",state="faulty"'),
        "NodesAwaitRepair",
    ),
    "no spare": (gauge("kubespoke_spares_missing", 1, 'pool="gpu"'), "SparesMissing"),
    "a job stands still": (
        gauge("kubespoke_job_nodes_missing", 1, 'namespace="ml",name="big"'),
        "JobLacksNodes",
    ),
    "Kueue is down": (gauge("kubespoke_kueue_up", 0), "KueueDown"),
    "no host keeps the quotas": (gauge("kubespoke_kueue_up", None), "QueuesFailing"),
    "a quota is refused": (gauge("kubespoke_queues_failing", 1), "QueuesFailing"),
    "EC2 is short": (gauge("kubespoke_autoscaler_short", 1, 'pool="gpu"'), "PoolCannotGrow"),
    "nodes vanish": (gauge("kubespoke_autoscaler_halted", 1, 'pool="gpu"'), "AutoscalerHalted"),
    "AWS refuses": (gauge("kubespoke_autoscaler_failing", 1, *hosts("a")), "AutoscalerFailing"),
    "policies lag": (gauge("kubespoke_policy_cache_stale", 1, *hosts("a")), "NetworkPoliciesStale"),
    "a full disk": (disk(96), "NodeDiskFilling"),
    "a disk at which the kubelet evicts": (disk(90), ""),
    "network errors": (
        {
            f'node_network_{way}_errs_total{{instance="1"}}': growing(1)
            for way in ("receive", "transmit")
        },
        "NodeNetworkErrors",
    ),
    "a cache is unready": (gauge("kubespoke_cache_ready", 0, *hosts("x")), "CacheReplicasTooFew"),
    "no cache runs": (gauge("kubespoke_cache_ready", None, *hosts("xy")), "CacheReplicasTooFew"),
    "a cache is stale": (gauge("kubespoke_cache_stale_seconds", 600, *hosts("x")), "CacheStale"),
    "a cache is full": (
        {'kubespoke_cache_requests_total{instance="x",code="429"}': growing(1)},
        "CacheTurnsReadersAway",
    ),
    "a receiver is left out": (gauge("alertmanager_receivers", 1), "ReceiverLeftOut"),
    "deliveries fail": (
        {'alertmanager_notifications_failed_total{integration="slack"}': growing(1)},
        "NotificationsFailing",
    ),
    "SNS refuses": (
        {'alertmanager_notifications_failed_total{integration="sns"}': growing(1)},
        "NotificationsFailing",
    ),
    "Alertmanager is down": (up("alertmanager", 0, *hosts("m")), ""),
    "no sample is stored": (
        dict.fromkeys(up("alertmanager", 1, *hosts("m")), f"1x{MINUTES - 6}"),
        "MonitorStalled",
    ),
    "a rule fails": (
        {"prometheus_rule_evaluation_failures_total{}": growing(1)},
        "MonitorRulesFailing",
    ),
    "EC2 lists nothing": (
        {"prometheus_sd_refresh_failures_total{}": growing(1)},
        "MonitorDiscoveryFailing",
    ),
    "the prober is down": (up("certificate", 0, *hosts("a")), "MonitorScrapeFailing"),
}
WITHOUT_HEARTBEAT = ("SNS refuses", "Alertmanager is down", "no sample is stored", "a rule fails")


@pytest.fixture(scope="module")
def safe(tmp_path_factory):
    return plan_of("alpha", edited(tmp_path_factory.mktemp("safe"), SAFE))


@pytest.fixture(scope="module")
def promtool(tmp_path_factory):
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the packaged promtool is built for Linux on x86-64")
    directory = tmp_path_factory.mktemp("rules")

    def test_rules(plan, cases):
        tests = [scenario(name, *case) for name, case in cases.items()]
        (directory / "rules.json").write_text(json.dumps(rules(plan)))
        suite = {"rule_files": ["rules.json"], "evaluation_interval": "1m", "tests": tests}
        (directory / "tests.json").write_text(json.dumps(suite))
        command = [unpack(PROMTOOL) / "usr/bin/promtool", "test", "rules", "tests.json"]
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
        return (result.stdout + result.stderr) if result.returncode else None

    return test_rules


def scenario(name, changes, firing):
    every = HEALTHY | changes
    names = firing.split() + ([] if name in WITHOUT_HEARTBEAT else [HEARTBEAT])
    check = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{MINUTES}m",
        "exp_samples": [{"labels": f'{{alertname="{each}"}}', "value": 1} for each in names],
    }
    series = [{"series": key, "values": values} for key, values in every.items() if values]
    return {"name": name, "input_series": series, "promql_expr_test": [check]}


def test_each_fault_fires_its_own_alerts_and_no_other(promtool, safe):
    assert promtool(safe, CASES) is None


def test_a_wrong_expectation_is_noticed(promtool, safe):
    assert "ApiDown" in promtool(safe, {"wrong": ({}, "ApiDown")})


def test_every_alert_has_a_case_in_which_it_fires(safe):
    fired = {name for _, firing in CASES.values() for name in firing.split()}
    assert fired | {HEARTBEAT} == {alert.name for alert in alerts(safe)}


def test_the_fleet_file_moves_each_threshold(promtool, tmp_path):
    stricter = {
        "api_429_percent": 0.1,
        "api_5xx_percent": 0.1,
        "api_min_requests": 0,
        "heap_percent": 79,
        "nodes_percent": 89,
        "fsync_ms": 50,
        "quota_percent": 79,
        "certificate_days": 9,
        "backup_intervals": 100,
        "endpoints_watches": 1,
    }
    edits = {"defaults.timers": "safe", "defaults.monitor.thresholds": stricter}
    quiet = requests(200, 0.1) | requests(429, 0.001) | requests(500, 0.001)
    changes = quiet | backup(1) | CASES["Endpoints are watched"][0]
    firing = (
        "ApiThrottling ApiServerThrottling ApiErrors ApiServerErrors ApiServerHeapHigh "
        "NodesNearLimit EtcdSlowFsync EtcdQuotaFilling CertificateExpiring"
    )
    assert promtool(plan_of("alpha", edited(tmp_path, edits)), {"all": (changes, firing)}) is None


def test_fast_timers_shorten_every_wait(safe, tmp_path):
    for slow, fast in zip(
        alerts(safe), alerts(plan_of("alpha", edited(tmp_path, EVERYTHING))), strict=True
    ):
        assert fast.seconds <= slow.seconds / 5


def test_each_alert_and_alarm_has_a_runbook_entry_and_nothing_else_has(alpha, safe):
    entries = dict(re.findall(r"(?ms)^### (\w+)\n(.*?)(?=^#|\Z)", RUNBOOKS.read_text()))
    alarms = {each.name.rpartition("-")[2] for each in alpha.of("cloudwatch.MetricAlarm")}
    assert entries.keys() == {alert.name for alert in alerts(safe)} | alarms
    for alert in alerts(safe):
        assert entries[alert.name].strip().startswith(f"Severity {alert.severity}")
    assert [name for name, text in entries.items() if len(text.split()) < 20] == []
