"""A cluster's monitor: where it runs, how often it scrapes, and whom it tells."""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address

from infra.fleet import Cluster
from infra.fleet.monitor import Receiver, Thresholds
from infra.fleet.receivers.credentials import ports_of
from infra.plan import ports
from infra.plan.addresses import subnet

# In the etcd subnet, where nothing takes an address by chance. Grafana is set up with it.
_SLOT = 8
# From this many nodes. A node costs about 20 series.
_TYPES = ((2_500, "m7i.xlarge"), (0, "m7i.large"))


@dataclass(frozen=True, kw_only=True)
class Windows:
    """All in seconds."""

    scrape: int
    slow_scrape: int
    """For nodes, and for the components of which only the leader matters."""
    certificate_scrape: int
    rate: int
    """What rates are taken over: four scrapes or more, so that one missed leaves no gap."""
    brief: int
    """How long an outage lasts before its alert fires."""
    sustained: int
    """The same for what often passes by itself."""
    grouping: int
    """How long Alertmanager gathers alerts before it sends."""
    regrouping: int
    """The least time between two messages about one alert."""


WINDOWS = {
    "safe": Windows(
        scrape=15,
        slow_scrape=60,
        certificate_scrape=240,
        rate=300,
        brief=120,
        sustained=600,
        grouping=30,
        regrouping=300,
    ),
    "fast": Windows(
        scrape=10,
        slow_scrape=15,
        certificate_scrape=60,
        rate=40,
        brief=20,
        sustained=60,
        grouping=1,
        regrouping=10,
    ),
}


@dataclass(frozen=True, kw_only=True)
class MonitorPlan:
    zone: str
    address: IPv4Address
    instance_type: str
    disk_gib: int
    retention_days: int
    windows: Windows
    thresholds: Thresholds
    receivers: Mapping[str, Receiver]
    receiver_ports: tuple[int, ...]
    """Beside HTTPS, which is always open."""


def plan_monitor(cluster: Cluster, zone: str) -> MonitorPlan:
    chosen = cluster.monitor
    by_size = next(kind for nodes, kind in _TYPES if cluster.max_nodes >= nodes)
    addressed = {p for each in chosen.receivers.values() for p in ports_of(each.integrations())}
    return MonitorPlan(
        zone=zone,
        address=subnet(cluster.cidr, "etcd", zone)[_SLOT],
        instance_type=chosen.instance_type or by_size,
        disk_gib=chosen.disk_gib,
        retention_days=chosen.retention_days,
        windows=WINDOWS[cluster.timers],
        thresholds=chosen.thresholds,
        # Sorted, so that reordering them in the file replaces no host.
        receivers=dict(sorted(chosen.receivers.items())),
        receiver_ports=tuple(sorted({*chosen.receiver_ports, *addressed} - {ports.HTTPS})),
    )
