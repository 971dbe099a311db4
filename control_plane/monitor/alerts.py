"""Every alert but the daemons' own. Each has an entry in docs/runbooks.md, under its name."""

from collections.abc import Iterator

from control_plane.daemons import daemons
from infra.plan import signals
from infra.plan.cluster import ClusterPlan
from infra.plan.signals import HEARTBEAT, Alert

STALLED = "MonitorStalled"
HEAP = 'go_gc_heap_live_bytes{job="api"} / go_gc_gomemlimit_bytes{job="api"}'
QUOTA = "etcd_mvcc_db_total_size_in_bytes / etcd_server_quota_backend_bytes"
READY_SERVERS = '(sum(up{job="api-ready"}) or vector(0))'
DISK_USED = (
    '1 - node_filesystem_avail_bytes{fstype!="tmpfs"} / node_filesystem_size_bytes{fstype!="tmpfs"}'
)
NODES = 'count(up{job="node"})'
# Not by instance, so that a change of leader does not start the wait anew.
PARTLY_BOUND = " and ".join(
    f"max by (namespace, gang) (kubespoke_gang_{state}_pods) > 0" for state in ("bound", "pending")
)

_SHARE = "{{ $value | humanizePercentage }}"
_HOST = "{{ $labels.instance }}"


def alerts(plan: ClusterPlan) -> list[Alert]:
    parts = (_requests, _servers, _etcd, _work, _nodes, _daemons, _delivery, _monitor)
    return [alert for part in parts for alert in part(plan)]


def fsync_seconds(window: int) -> str:
    buckets = f"rate(etcd_disk_wal_fsync_duration_seconds_bucket[{window}s])"
    return f"histogram_quantile(0.99, {buckets})"


def network_errors(window: int) -> str:
    ways = (f"rate(node_network_{way}_errs_total[{window}s])" for way in ("receive", "transmit"))
    return f"sum by (instance, pool) ({' + '.join(ways)})"


def _requests(plan: ClusterPlan) -> Iterator[Alert]:
    limits, brief = plan.monitor.thresholds, plan.monitor.windows.brief

    def above(share: str, percent: float, requests: str) -> str:
        return f"{share} > {percent} / 100 and {requests} >= {limits.api_min_requests}"

    yield Alert(
        "ApiThrottling",
        "critical",
        above(signals.THROTTLED, limits.api_429_percent, signals.REQUESTS),
        brief,
        f"{_SHARE} of API requests get 429",
    )
    yield Alert(
        "ApiServerThrottling",
        "warning",
        above(signals.SERVER_THROTTLED, limits.api_429_percent, signals.SERVER_REQUESTS),
        brief,
        f"{_SHARE} of the requests to {_HOST} get 429",
    )
    yield Alert(
        "ApiErrors",
        "critical",
        above(signals.FAILED, limits.api_5xx_percent, signals.REQUESTS),
        brief,
        f"{_SHARE} of API requests get 5xx",
    )
    yield Alert(
        "ApiServerErrors",
        "warning",
        above(signals.SERVER_FAILED, limits.api_5xx_percent, signals.SERVER_REQUESTS),
        brief,
        f"{_SHARE} of the requests to {_HOST} get 5xx",
    )
    # Controllers renew their leases every few seconds, so even an idle cluster has requests.
    yield Alert(
        "ApiNoData",
        "critical",
        f"absent({signals.REQUESTS} > 0)",
        plan.monitor.windows.sustained // 2,
        "No API request is seen, so the 429 and 5xx alerts are blind",
    )
    yield Alert(
        "ApiServerNoData",
        "warning",
        'up{job="api"} == 0 and on (instance) up{job="api-ready"} == 1',
        plan.monitor.windows.sustained // 2,
        f"{_HOST} serves, but its metrics cannot be read",
    )


def _servers(plan: ClusterPlan) -> Iterator[Alert]:
    limits, windows = plan.monitor.thresholds, plan.monitor.windows
    yield Alert(
        "ApiDown", "critical", f"{READY_SERVERS} == 0", windows.brief, "No API server is ready"
    )
    yield Alert(
        "ApiServersTooFew",
        "warning",
        f"0 < {READY_SERVERS} < {plan.api.servers}",
        windows.sustained // 2,
        f"{{{{ $value }}}} of {plan.api.servers} API servers are ready",
    )
    # What survives a collection. The whole heap is meant to grow up to the limit between two.
    yield Alert(
        "ApiServerHeapHigh",
        "warning",
        f"{HEAP} > {limits.heap_percent} / 100",
        windows.sustained,
        f"The live heap of {_HOST} is {_SHARE} of its limit",
    )
    yield Alert(
        "NodesNearLimit",
        "warning",
        f"{NODES} > {plan.max_nodes} * {limits.nodes_percent} / 100",
        windows.sustained,
        f"{{{{ $value }}}} nodes run, and the control plane is sized for {plan.max_nodes}",
    )
    # If renewal fails on 7,500 nodes at once, ten of them tell as much.
    yield Alert(
        "CertificateExpiring",
        "warning",
        f"bottomk(10, probe_ssl_earliest_cert_expiry - time()) < {limits.certificate_days} * 86400",
        # Two readings or more, since a new monitor serves a stand-in until the issuer is up.
        2 * windows.sustained,
        f"The certificate that {_HOST} serves has {{{{ $value | humanizeDuration }}}} left",
    )


def _etcd(plan: ClusterPlan) -> Iterator[Alert]:
    limits, windows = plan.monitor.thresholds, plan.monitor.windows
    led = "etcd_server_has_leader == 1"
    # A member that is cut off from its peers answers a scrape, and is down all the same.
    yield Alert(
        "EtcdMemberDown",
        "warning",
        f'up{{job="etcd"}} unless on (instance) {led} and on (store) {led}',
        windows.brief,
        f"{_HOST} is down or cut off, and nothing will replace it",
    )
    yield Alert(
        "EtcdNoLeader",
        "critical",
        'absent(etcd_server_has_leader{store="etcd"} == 1)',
        windows.brief,
        "etcd has no leader, so nothing can be written",
    )
    yield Alert(
        "EventsEtcdDown",
        "warning",
        'absent(etcd_server_has_leader{store="events-etcd"} == 1)',
        windows.brief,
        "The events etcd is down: Events are lost",
    )
    # An etcd cluster that comes back from a hang reports the hang as one slow write.
    yield Alert(
        "EtcdSlowFsync",
        "warning",
        f"{fsync_seconds(windows.rate)} > {limits.fsync_ms} / 1000",
        windows.sustained,
        f"1% of the writes of {_HOST} take over {{{{ $value | humanizeDuration }}}}",
    )
    yield Alert(
        "EtcdQuotaFilling",
        "critical",
        f"{QUOTA} > {limits.quota_percent} / 100",
        windows.brief,
        f"The database of {_HOST} is {_SHARE} of its quota",
    )


def _work(plan: ClusterPlan) -> Iterator[Alert]:
    windows = plan.monitor.windows
    for name, job, effect in (
        ("SchedulerNoLeader", "scheduler", "no pod is scheduled"),
        ("ControllerManagerNoLeader", "controller-manager", "no controller runs"),
    ):
        yield Alert(
            name,
            "critical",
            f'absent(leader_election_master_status{{job="{job}"}} == 1)',
            windows.sustained // 2,
            f"No {job.replace('-', ' ')} leads, so {effect}",
        )
    yield Alert(
        "GangPartlyBound",
        "warning",
        PARTLY_BOUND,
        windows.sustained // 2,
        "{{ $labels.namespace }}/{{ $labels.gang }} holds nodes for {{ $value }} pods, "
        "while its others wait",
    )


def _nodes(plan: ClusterPlan) -> Iterator[Alert]:
    """For each pool, so that thousands of nodes make one alert."""
    windows, pool = plan.monitor.windows, "{{ $labels.pool }}"
    # The kubelet evicts pods at 90%, so a disk that is fuller holds what it cannot free.
    yield Alert(
        "NodeDiskFilling",
        "warning",
        f"count by (pool) (max by (instance, pool) ({DISK_USED}) > 0.95)",
        windows.sustained,
        f"{{{{ $value }}}} nodes of {pool} have a disk that is over 95% full",
    )
    yield Alert(
        "NodeNetworkErrors",
        "warning",
        f"count by (pool) ({network_errors(signals.FRESH_SCRAPES * windows.slow_scrape)} > 1)",
        windows.sustained,
        f"{{{{ $value }}}} nodes of {pool} have more than one network error a second",
    )


def _daemons(plan: ClusterPlan) -> Iterator[Alert]:
    return (alert for daemon in daemons(plan) for alert in daemon.alerts())


def _delivery(plan: ClusterPlan) -> Iterator[Alert]:
    windows = plan.monitor.windows
    # The fleet file's, the cluster's topic and the heartbeat's.
    receivers = len(plan.monitor.receivers) + 2
    yield Alert(
        "ReceiverLeftOut",
        "critical",
        f"{receivers} - alertmanager_receivers > 0",
        windows.brief,
        "{{ $value }} of the fleet file's receivers could not be set up",
    )
    failures = f"increase(alertmanager_notifications_failed_total[{3 * windows.rate}s])"
    yield Alert(
        "NotificationsFailing",
        "warning",
        f"sum by (integration) ({failures}) > 0",
        0,
        "Alerts could not be delivered by {{ $labels.integration }}",
    )


def _monitor(plan: ClusterPlan) -> Iterator[Alert]:
    windows = plan.monitor.windows
    lately = f"[{signals.FRESH_SCRAPES * windows.scrape}s]"
    # A scrape that fails leaves a sample too. Rules go on without any, as when the disk is full.
    yield Alert(
        STALLED,
        "critical",
        f'absent(count_over_time(up{{job="alertmanager"}}{lately}))',
        2 * windows.brief,
        "The monitor stores no samples, so every other alert is blind. Its disk may be full",
    )
    failing = f"sum(increase(prometheus_rule_evaluation_failures_total{lately})) > 0"
    yield Alert(
        "MonitorRulesFailing",
        "critical",
        failing,
        windows.brief,
        "Some of the monitor's rules fail, so their alerts cannot fire",
    )
    yield Alert(
        "MonitorDiscoveryFailing",
        "warning",
        f"sum(increase(prometheus_sd_refresh_failures_total[{windows.rate}s])) > 0",
        windows.sustained,
        "The monitor cannot list instances in EC2, so it misses new hosts",
    )
    # Of every other job, an alert notices the absence. A new monitor first waits for the issuer.
    jobs = [d.metrics.job for d in daemons(plan) if d.metrics and not d.metrics.has_own_alert]
    unwatched = "|".join(sorted([*jobs, "certificate", "prometheus"]))
    yield Alert(
        "MonitorScrapeFailing",
        "warning",
        f'max by (job) (up{{job=~"{unwatched}"}}) == 0',
        2 * windows.sustained,
        "No target of {{ $labels.job }} can be scraped, so its alerts cannot fire",
    )
    # The heartbeat has a topic of its own, and would not notice that the other refuses alerts.
    undelivered = (
        f'alertmanager_notifications_failed_total{{integration="sns"}}[{2 * windows.rate}s]'
    )
    yield Alert(
        HEARTBEAT,
        "none",
        f'max(max_over_time(up{{job="alertmanager"}}{lately})) == 1 '
        f"unless {failing} unless sum(increase({undelivered})) > 0",
        0,
        "The monitor works",
    )
