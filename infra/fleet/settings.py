"""A cluster's settings, and what a change of each key does to a live fleet.

The settings are one cluster's share of a fleet file, as a fleet file of its own. Its stacks export
them, so that a rollout can put back what even a plain `pulumi up` applied. They are printed and
stored, so they name the receivers' credentials and do not hold them.
"""

import json
from enum import Enum, auto
from typing import Any

from infra.fleet.file import parse
from infra.fleet.model import FORMAT, Cluster
from infra.fleet.receivers.credentials import without_credentials
from infra.plan.names import ClusterNames

OUTPUT = "settings"


def settings_of(fleet_text: str, cluster: str) -> str:
    """No edit of another cluster, of a comment or of a cluster's wave changes it."""
    fleet = parse(fleet_text.encode()).root.plain()
    own = {key: value for key, value in (fleet["clusters"][cluster] or {}).items() if key != "wave"}
    names = ClusterNames(fleet=fleet["name"], cluster=cluster, region=fleet["region"])
    for section in (own, fleet.get("defaults") or {}):
        receivers = (section.get("monitor") or {}).get("receivers") or {}
        for name, receiver in receivers.items():
            receivers[name] = without_credentials(receiver, names)
    settings = {"format": str(FORMAT), **fleet, "clusters": {cluster: own}}
    return json.dumps(settings, ensure_ascii=False)


def is_settings(output: object) -> bool:
    """A user's own program may export something else under that name."""
    return isinstance(output, str) and output.startswith('{"format": ')


class Edit(Enum):
    """A test fails for a key that has none in the tables below."""

    SAFE = auto()
    """At most it replaces stateless hosts, or leaves etcd members and nodes out of date."""
    VERSION = auto()
    """The same within the supported skew. The program or `etcd roll` refuses a larger step."""
    GUARDED = auto()
    """The program refuses a change that would cost data, the network or a running job."""
    ACCESS = auto()
    """It is applied, and `plan` says CUTS ACCESS of what it takes away."""
    RETENTION = auto()
    """A number of days. It is applied, and `plan` says LOSES DATA of a lower one."""


def _keys(edit: Edit, keys: str) -> dict[str, Edit]:
    return dict.fromkeys(keys.split(), edit)


FLEET_EDITS = {
    **_keys(Edit.SAFE, "format"),
    # An account may demand these, so a rollback must not take them away.
    **_keys(Edit.ACCESS, "tags iam.permissions_boundary iam.path kms_key"),
    **_keys(Edit.GUARDED, "name account region zones"),
    **_keys(Edit.ACCESS, "spokes_cidr hub.cidr hub.vpn hub.vpn_cidr"),
    **_keys(Edit.ACCESS, "hub.saml_provider hub.office_cidrs"),
}
CLUSTER_EDITS = {
    **_keys(Edit.SAFE, "wave image download_mirror image_mirror timers"),
    **_keys(Edit.VERSION, "kubernetes binaries control_plane.etcd_version"),
    **_keys(Edit.GUARDED, "cidr service_cidr max_nodes"),
    **_keys(Edit.ACCESS, "access groups vpn_groups nat gang_scheduling"),
    # Together, since a way back that put only one of them back could contradict itself.
    **_keys(Edit.ACCESS, "cache.enabled cache.resources"),
    **_keys(Edit.ACCESS, "pod_roles.*.role pod_roles.*.read pod_roles.*.write"),
    **_keys(Edit.ACCESS, "pod_roles.*.policies monitor.receivers monitor.receiver_ports"),
    **_keys(Edit.ACCESS, "guard_rails.exempt_daemonsets guard_rails.system_namespaces"),
    **_keys(Edit.SAFE, "guard_rails.daemonset_credentials guard_rails.legacy_endpoints"),
    **_keys(Edit.ACCESS, "network_policy addons.ebs_csi addons.load_balancer_controller"),
    **_keys(Edit.SAFE, "addons.metrics_server addons.dcgm_exporter"),
    **_keys(Edit.SAFE, "cache.replicas cache.instance_type"),
    **_keys(Edit.SAFE, "control_plane.api_servers control_plane.api_server_type"),
    **_keys(Edit.SAFE, "control_plane.api_server_flags control_plane.backup_minutes"),
    **_keys(Edit.SAFE, "control_plane.etcd_type control_plane.etcd_quota_mib"),
    **_keys(Edit.GUARDED, "control_plane.etcd_members control_plane.events_etcd_members"),
    **_keys(Edit.GUARDED, "control_plane.etcd_zones control_plane.etcd_disk_gib"),
    **_keys(Edit.SAFE, "monitor.instance_type monitor.thresholds"),
    **_keys(Edit.GUARDED, "monitor.disk_gib"),
    **_keys(Edit.RETENTION, "control_plane.backup_days logs.days monitor.retention_days"),
    **_keys(Edit.SAFE, "pools.*.instance_type pools.*.image pools.*.min pools.*.prefixes"),
    **_keys(Edit.SAFE, "pools.*.labels pools.*.taints pools.*.root_disk_gib pools.*.spot"),
    **_keys(Edit.SAFE, "pools.*.capacity_reservation pools.*.efa_interfaces pools.*.preload"),
    **_keys(Edit.SAFE, "pools.*.architecture pools.*.root_disk_throughput pools.*.instance_store"),
    **_keys(Edit.SAFE, "pools.*.capacity_block pools.*.kubelet pools.*.boot_script"),
    **_keys(Edit.SAFE, "pools.*.spares pools.*.repair pools.*.autoscale"),
    **_keys(Edit.ACCESS, "tags pools.*.tags pools.*.security_groups"),
    **_keys(Edit.GUARDED, "pools.*.max pools.*.zone pools.*.cidr"),
    **_keys(Edit.GUARDED, "pools.*.placement_group pools.*.mounts"),
}
"""`*` stands for any name. A section's entry holds for all its keys."""

_EDITS = FLEET_EDITS | {f"clusters.*.{key}": edit for key, edit in CLUSTER_EDITS.items()}


def cluster_in(settings: str) -> Cluster:
    """Read it `where_readable`: an earlier release may have taken a value that this one refuses."""
    [cluster] = _with_defaults(settings)["clusters"].values()
    return Cluster.salvage(cluster)


def partly_back(good: str, now: str) -> str | None:
    """The settings `now`, with only the SAFE and VERSION keys put back. None if those are equal."""
    current = _with_defaults(now)
    blend = _blend(_with_defaults(good), current, "")
    return None if blend == _blend(current, current, "") else json.dumps(blend, ensure_ascii=False)


def _blend(good: Any, now: Any, path: str) -> Any:
    if edit := _EDITS.get(path):
        return good if edit in (Edit.SAFE, Edit.VERSION) else now
    good, now = good or {}, now or {}
    if any(key.startswith(f"{path}.*.") for key in _EDITS):
        return {name: _blend(good.get(name, own), own, f"{path}.*") for name, own in now.items()}
    blend = {k: _blend(good.get(k), now.get(k), f"{path}.{k}".lstrip(".")) for k in good | now}
    # A section with nothing in it is the same as none.
    return {key: value for key, value in blend.items() if value not in (None, {})}


def _with_defaults(settings: str) -> dict[str, Any]:
    fleet: dict[str, Any] = json.loads(settings)
    defaults = fleet.pop("defaults", None)
    return fleet | {"clusters": {k: _merge(defaults, own) for k, own in fleet["clusters"].items()}}


def _merge(default: Any, own: Any) -> Any:
    if not (isinstance(default, dict) and isinstance(own, dict | None)):
        return own
    own = own or {}
    inherited = {key: value for key, value in default.items() if key not in own}
    return inherited | {key: _merge(default.get(key), value) for key, value in own.items()}
