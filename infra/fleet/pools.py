"""The keys of a node pool, and the kinds of value that only they have."""

import re
from ipaddress import IPv4Network
from typing import Annotated

from pydantic import AfterValidator, Field, PlainValidator

from infra.fleet import values
from infra.fleet.section import Section
from infra.fleet.values import DNS_LABEL, MayBeBlank, like, network, number
from infra.plan.sizing import MAX_NODES

_HOST = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
_WORD = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_KEY = rf"((?=[^/]{{1,253}}/){_HOST}/)?{_WORD}"
_PATH = r"(/[A-Za-z0-9_][A-Za-z0-9._-]*)+"
_REGISTRY = rf"(?=[^/]*[.:]){_HOST}(:[0-9]{{1,5}})?"
_REPOSITORY = r"(/[a-z0-9]+([._-]+[a-z0-9]+)*)+"
_TAG, _DIGEST = r":[A-Za-z0-9_][A-Za-z0-9._-]{0,127}", r"@sha256:[0-9a-f]{64}"

EFS = r"fs-[0-9a-f]{8}([0-9a-f]{9})?"
_SET_FOR_YOU = ("node.kubernetes.io/instance-type", "nvidia.com/gpu.present")


def _own_label(key: str) -> str:
    """A kubelet that is given one of Kubernetes' own labels does not start."""
    domain = f".{key.rpartition('/')[0]}"
    if key in _SET_FOR_YOU or domain == ".kubespoke.io":
        raise ValueError("is a label that kubespoke sets; remove it")
    allowed = domain.endswith((".node.kubernetes.io", ".kubelet.kubernetes.io"))
    if domain.endswith((".kubernetes.io", ".k8s.io")) and not allowed:
        raise ValueError("is not a label that a node may give itself; use a prefix of your own")
    return key


def _distinct(taints: tuple[str, ...]) -> tuple[str, ...]:
    """The API refuses such a Node, so it would never join."""
    if len({re.sub("=.*:", ":", taint) for taint in taints}) < len(taints):
        raise ValueError("has two taints with the same key and effect; keep one")
    return taints


_label_key = like(_KEY, "is not a label's key; write one such as team or example.com/team")
_label_value = like(
    f"({_WORD})?",
    "is not a label's value; use up to 63 letters, digits, `-`, `_` and `.`, "
    "with a letter or digit at each end",
)
_taint = like(
    f"{_KEY}(=({_WORD})?)?:(NoSchedule|PreferNoSchedule|NoExecute)",
    "is not a taint; write KEY=VALUE:EFFECT or KEY:EFFECT, where the effect is NoSchedule, "
    "PreferNoSchedule or NoExecute",
)
_container_image = like(
    f"{_REGISTRY}{_REPOSITORY}({_TAG}|({_TAG})?{_DIGEST})",
    "is not an image's full name; give its registry and its tag or digest, "
    "as in docker.io/library/busybox:1.37.0",
)
_mount_point = like(f"/mnt{_PATH}", "is not a directory under /mnt; write one such as /mnt/data")
_filesystem = like(
    f"{EFS}|{_HOST}:({_PATH}|/)",
    "is not a filesystem; write an EFS id such as fs-0123456789abcdef0, or NFS's HOST:/PATH",
)
_reservation = like(
    "cr-[0-9a-f]{17}", "is not a capacity reservation's id; write one such as cr-0123456789abcdef0"
)
_mirror = like(
    f"https?://{_HOST}(:[0-9]{{1,5}})?",
    "is not a registry's address; write one such as https://mirror.example.com, with no path",
)

LabelKey = Annotated[str, PlainValidator(_label_key), AfterValidator(_own_label)]
LabelValue = Annotated[str, PlainValidator(_label_value)]
Taints = Annotated[tuple[Annotated[str, PlainValidator(_taint)], ...], AfterValidator(_distinct)]
ContainerImage = Annotated[str, PlainValidator(_container_image)]
MountPoint = Annotated[str, PlainValidator(_mount_point)]
Filesystem = Annotated[str, PlainValidator(_filesystem)]
Reservation = Annotated[str, PlainValidator(_reservation)]
Mirror = Annotated[str, PlainValidator(_mirror)]


class Pool(Section):
    instance_type: values.InstanceType
    """An x86-64 type."""
    zone: values.Zone
    """One of the fleet's zones."""
    cidr: Annotated[IPv4Network, network(8, 28, "a pool is made of AWS subnets")]
    """The pool's own part of the cluster's CIDR, for [nodes and pods](fleet.md#addresses)."""
    min: Annotated[int, number(0, MAX_NODES)] = 0
    """The fewest nodes."""
    max: Annotated[int, number(0, MAX_NODES)]
    """The most nodes."""
    image: values.Image | None = None
    """An AMI id in place of the cluster's, such as [one with drivers](nodes.md#gpus-and-efa)."""
    prefixes: Annotated[int, number(1, 49)] = 1
    """How many /28s of pod addresses each node takes. Each holds 13 pods."""
    labels: MayBeBlank[dict[LabelKey, LabelValue]] = Field(default_factory=dict)
    """Node labels, as `key: value`. Kubernetes' own prefixes are refused, but for
    `node.kubernetes.io` and `kubelet.kubernetes.io`."""
    taints: Taints = ()
    """A list of `KEY=VALUE:EFFECT` or `KEY:EFFECT`."""
    root_disk_gib: Annotated[int, number(20, 16384)] = 200
    """At least the image's size. It is gp3, and encrypted."""
    spot: values.Switch = False
    """Spot instances, which AWS may end with their pods."""
    capacity_reservation: Reservation | None = None
    """An On-Demand Capacity Reservation's id. Not with `spot`."""
    placement_group: values.Switch = False
    """A cluster placement group of the pool's own."""
    efa_interfaces: Annotated[int, number(0, 32)] = 0
    """How many [network cards use EFA](nodes.md#gpus-and-efa)."""
    preload: tuple[ContainerImage, ...] = ()
    """A list of images to pull at boot, each with its registry and its tag or digest."""
    mounts: MayBeBlank[dict[MountPoint, Filesystem]] = Field(default_factory=dict)
    """Directories under `/mnt`, each with
    [an EFS id or NFS's `HOST:/PATH`](nodes.md#shared-filesystems)."""
