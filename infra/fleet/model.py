"""The keys of a fleet file. docs/fleet.md says what each one means."""

from ipaddress import IPv4Network
from typing import Annotated

from pydantic import BeforeValidator, Field

from infra.fleet import people, pool_values, release_values, values
from infra.fleet.account import AccountId
from infra.fleet.addons import Group, GuardRails
from infra.fleet.cache import Cache
from infra.fleet.monitor import Monitor
from infra.fleet.pod_roles import PodRoles
from infra.fleet.section import Section
from infra.fleet.values import network, number
from infra.plan.addresses import BLOCK_PREFIX, FIXED_PREFIX
from infra.plan.sizing import ETCD_DISK_GIB, ETCD_QUOTA_BYTES, MAX_NODES

FORMAT = 1

# A key whose entries are all commented out has no value in YAML.
_MAY_BE_BLANK = BeforeValidator(lambda value: {} if value is None else value)


class Pool(Section):
    instance_type: values.InstanceType
    zone: values.Zone
    cidr: Annotated[IPv4Network, network(8, 28, "a pool is made of AWS subnets")]
    min: Annotated[int, number(0, MAX_NODES)] = 0
    max: Annotated[int, number(0, MAX_NODES)]
    image: values.Image | None = None
    """None stands for the cluster's image."""
    prefixes: Annotated[int, number(1, 49)] = 1
    labels: Annotated[dict[pool_values.LabelKey, pool_values.LabelValue], _MAY_BE_BLANK] = Field(
        default_factory=dict
    )
    taints: pool_values.Taints = ()
    root_disk_gib: Annotated[int, number(20, 16384)] = 200
    spot: values.Switch = False
    capacity_reservation: pool_values.Reservation | None = None
    placement_group: values.Switch = False
    efa_interfaces: Annotated[int, number(0, 32)] = 0
    preload: tuple[pool_values.ContainerImage, ...] = ()
    mounts: Annotated[dict[pool_values.MountPoint, pool_values.Filesystem], _MAY_BE_BLANK] = Field(
        default_factory=dict
    )


class ControlPlane(Section):
    """Overrides. What is None here, the plan derives from `max_nodes` and the fleet's zones."""

    api_servers: Annotated[int, number(1, 20)] | None = None
    etcd_members: values.Members | None = None
    events_etcd_members: values.Members | None = None
    api_server_type: values.InstanceType | None = None
    etcd_type: values.InstanceType | None = None
    etcd_zones: tuple[values.Zone, ...] | None = None
    etcd_disk_gib: Annotated[int, number(ETCD_DISK_GIB, 16_384)] = ETCD_DISK_GIB
    etcd_quota_mib: Annotated[int, number(16, ETCD_QUOTA_BYTES >> 20)] = ETCD_QUOTA_BYTES >> 20
    etcd_version: release_values.EtcdVersion | None = None
    backup_minutes: Annotated[int, number(5, 1440)] = 60
    backup_days: Annotated[int, number(1, 3650)] = 30
    api_server_flags: Annotated[dict[values.FlagName, values.FlagValue], _MAY_BE_BLANK] = Field(
        default_factory=dict
    )


class Cluster(Section):
    cidr: Annotated[IPv4Network, network(8, FIXED_PREFIX, "the control plane takes a /20")]
    max_nodes: Annotated[int, number(1, MAX_NODES)]
    wave: Annotated[int, number(0, 1000)] = 1
    kubernetes: values.Version
    image: values.Image
    binaries: values.Binaries = "upstream"
    download_mirror: release_values.DownloadMirror | None = None
    image_mirror: pool_values.Mirror | None = None
    gang_scheduling: values.Switch = True
    service_cidr: Annotated[IPv4Network, network(12, 24, "a range for Services")] = IPv4Network(
        "172.20.0.0/16"
    )
    timers: values.Timers = "safe"
    nat: values.Nat = "single"
    vpn_groups: tuple[people.SamlGroup, ...] = ()
    access: Annotated[dict[people.Principal, people.KubernetesGroups], _MAY_BE_BLANK] = Field(
        default_factory=dict
    )
    groups: Annotated[dict[people.KubernetesGroup, Group], _MAY_BE_BLANK] = Field(
        default_factory=dict
    )
    pod_roles: Annotated[PodRoles, _MAY_BE_BLANK] = Field(default_factory=dict)
    guard_rails: GuardRails = GuardRails()
    cache: Cache = Cache()
    control_plane: ControlPlane = ControlPlane()
    monitor: Monitor = Monitor()
    pools: Annotated[dict[str, Pool], _MAY_BE_BLANK] = Field(default_factory=dict)


class Hub(Section):
    cidr: Annotated[IPv4Network, network(BLOCK_PREFIX, 26, "the hub is one VPC block")]
    vpn: values.Switch = True
    vpn_cidr: Annotated[IPv4Network, network(12, 22, "AWS limits a VPN's range")] | None = None
    saml_provider: people.SamlProvider | None = None
    office_cidrs: tuple[Annotated[IPv4Network, network(8, 32, "it is a private range")], ...] = ()


class Fleet(Section):
    format: Annotated[int, number(1, FORMAT)] = FORMAT
    name: values.Name
    account: AccountId | None = None
    region: values.Region
    zones: tuple[values.Zone, ...]
    hub: Hub
    spokes_cidr: Annotated[IPv4Network, network(8, FIXED_PREFIX, "it holds every cluster's range")]
    clusters: Annotated[dict[str, Cluster], _MAY_BE_BLANK]
    """With the file's `defaults` merged in."""
