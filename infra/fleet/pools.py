"""The keys of a node pool, and the kinds of value that only they have."""

import re
from ipaddress import IPv4Network
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator

from infra.fleet import values
from infra.fleet.company import Tags
from infra.fleet.filesystems import filesystem
from infra.fleet.kubelet import kubelet_settings
from infra.fleet.section import Section
from infra.fleet.values import DNS_LABEL, MayBeBlank, like, network, number
from infra.plan.instance_types import Architecture, meant_instead
from infra.plan.sizing import MAX_NODES

_HOST = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
_WORD = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_KEY = rf"((?=[^/]{{1,253}}/){_HOST}/)?{_WORD}"
_PATH = r"(/[A-Za-z0-9_][A-Za-z0-9._-]*)+"
_REGISTRY = rf"(?=[^/]*[.:]){_HOST}(:[0-9]{{1,5}})?"
_REPOSITORY = r"(/[a-z0-9]+([._-]+[a-z0-9]+)*)+"
_TAG, _DIGEST = r":[A-Za-z0-9_][A-Za-z0-9._-]{0,127}", r"@sha256:[0-9a-f]{64}"
_RESERVATION = "cr-[0-9a-f]{17}"

MAX_SCRIPT_BYTES = 64 * 1024
MAX_SECURITY_GROUPS = 4  # an interface has five by default, and one is the cluster's

_SET_FOR_YOU = (
    "node.kubernetes.io/instance-type",
    "nvidia.com/gpu.present",
    "vpc.amazonaws.com/efa.present",
)
_EFFECTS = {each.lower(): each for each in ("NoSchedule", "PreferNoSchedule", "NoExecute")}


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


def _taint(value: object) -> str:
    """Kubernetes' manifests, EKS and eksctl write a mapping, and EKS an effect as NO_SCHEDULE."""
    if isinstance(value, dict):
        key, effect = value.get("key", "KEY"), value.get("effect", "NoSchedule")
        typed = f"{key}={value['value']}:{effect}" if value.get("value") else f"{key}:{effect}"
    else:
        typed = values.text(value)
    start, _, effect = typed.rpartition(":")
    effect = _EFFECTS.get(re.sub("[-_ ]", "", effect).lower(), "")
    if not (effect and re.fullmatch(f"{_KEY}(=({_WORD})?)?", start)):
        raise ValueError(
            "is not a taint; write KEY=VALUE:EFFECT or KEY:EFFECT, where the effect is NoSchedule, "
            "PreferNoSchedule or NoExecute"
        )
    if value != f"{start}:{effect}":
        raise ValueError(f'is a taint in another spelling; write "{start}:{effect}"')
    return typed


def _script(value: object) -> str:
    if re.search("[\0\ud800-\udfff]", script := values.text(value)):
        raise ValueError("holds a character that no script can; write it as plain text")
    if len(script.encode()) > MAX_SCRIPT_BYTES:
        raise ValueError(f"is over {MAX_SCRIPT_BYTES >> 10} KiB; put the rest in the image")
    return script


def _few(groups: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(groups)) > MAX_SECURITY_GROUPS:
        raise ValueError(f"has more than an interface takes; keep at most {MAX_SECURITY_GROUPS}")
    return groups


def _existing(instance_type: str) -> str:
    if meant := meant_instead(instance_type):
        raise ValueError(f"is not an EC2 instance type; did you mean {meant}?")
    return instance_type


_label_key = like(_KEY, "is not a label's key; write one such as team or example.com/team")
_label_value = like(
    f"({_WORD})?",
    "is not a label's value; use up to 63 letters, digits, `-`, `_` and `.`, "
    "with a letter or digit at each end",
)
_container_image = like(
    f"{_REGISTRY}{_REPOSITORY}({_TAG}|({_TAG})?{_DIGEST})",
    "is not an image's full name; give its registry and its tag or digest, "
    "as in docker.io/library/busybox:1.37.0",
)
_mount_point = like(f"/mnt{_PATH}", "is not a directory under /mnt; write one such as /mnt/data")
_block = like(_RESERVATION, "is not a Capacity Block's id; write one such as cr-0123456789abcdef0")
_reservation = like(
    rf"{_RESERVATION}|arn:aws(-[a-z]+)*:resource-groups:[a-z0-9-]+:[0-9]{{12}}:group/[\w.-]+",
    "is not a capacity reservation's id or a resource group's ARN; "
    "write one such as cr-0123456789abcdef0",
)
_security_group = like(
    "sg-[0-9a-f]{8}([0-9a-f]{9})?",
    "is not a security group's id; write one such as sg-0123456789abcdef0",
)
_condition = like(
    f"(?!(Ready|Healthy)$){_KEY}",
    "is not a Node condition that is true on a fault; write one such as KernelDeadlock",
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
Filesystem = Annotated[str, PlainValidator(filesystem)]
Reservation = Annotated[str, PlainValidator(_reservation)]
Mirror = Annotated[str, PlainValidator(_mirror)]
SecurityGroups = Annotated[
    tuple[Annotated[str, PlainValidator(_security_group)], ...], AfterValidator(_few)
]
Kubelet = Annotated[
    dict[str, Any],
    PlainValidator(kubelet_settings, json_schema_input_type=dict[str, Any]),
]
Condition = Annotated[str, PlainValidator(_condition)]
_InstanceStore = Literal["raid0", "none"]
_Remedy = Literal["reboot", "replace", "ignore"]


class Repair(Section):
    automatic: values.Switch = True
    """Without it, a faulty node is cordoned and its jobs move, and the rest is left to you."""
    at_once: Annotated[int, number(1, MAX_NODES)] | None = None
    """How many nodes may be in repair together. By default 1% of the pool, and at least 2."""
    test: Annotated[str, PlainValidator(_script)] | None = None
    """A script that [a node must pass](repair.md#the-node-test). It runs as root."""
    retest_hours: Annotated[int, number(0, 8760)] = 24
    """How often an idle node is tested again. 0 is never."""
    conditions: MayBeBlank[dict[Condition, Annotated[_Remedy, values.choice(_Remedy)]]] = Field(
        default_factory=dict
    )
    """[Node conditions](repair.md#node-problem-detector) that count as faults, each with `reboot`,
    `replace` or `ignore`."""


class Autoscale(Section):
    idle: Annotated[str, values.duration("10s", "30d")] = "10m"
    """How long a node stays without work."""
    launch_timeout: Annotated[str, values.duration("1m", "1d")] = "30m"
    """How long nodes may take to come. Then those that did are given back."""


class Pool(Section):
    instance_type: Annotated[values.InstanceType, AfterValidator(_existing)]
    """[An x86-64 or arm64 type](nodes.md#instance-types)."""
    architecture: Annotated[Architecture, values.choice(Architecture)] | None = None
    """Only for a type that is newer than kubespoke, if its name misleads."""
    zone: values.Zone
    """One of the fleet's zones."""
    cidr: Annotated[IPv4Network, network(8, 28, "a pool is made of AWS subnets")]
    """The pool's own part of the cluster's CIDR, for [nodes and pods](fleet.md#addresses)."""
    min: Annotated[int, number(0, MAX_NODES)] = 0
    """The fewest nodes."""
    max: Annotated[int, number(0, MAX_NODES)]
    """The most nodes."""
    spares: Annotated[int, number(0, MAX_NODES)] = 0
    """How many of its nodes are [kept free for jobs that lose one](repair.md#spares)."""
    autoscale: Autoscale | None = None
    """With it, even as `{}`, [the pool follows its work](scaling.md#autoscaling)."""
    repair: Repair = Repair()
    """[How its nodes are tested and repaired](repair.md)."""
    image: values.Image | None = None
    """An AMI id in place of the cluster's, such as [one with drivers](gpus.md#the-image)."""
    prefixes: Annotated[int, number(1, 49)] = 1
    """How many /28s of pod addresses each node takes. Each holds 13 pods."""
    labels: MayBeBlank[dict[LabelKey, LabelValue]] = Field(default_factory=dict)
    """Node labels, as `key: value`. Kubernetes' own prefixes are refused, but for
    `node.kubernetes.io` and `kubelet.kubernetes.io`."""
    taints: Taints = ()
    """A list of `KEY=VALUE:EFFECT` or `KEY:EFFECT`."""
    root_disk_gib: Annotated[int, number(20, 16384)] = 200
    """At least the image's size. It is gp3, and encrypted."""
    root_disk_throughput: Annotated[int, number(125, 2000)] | None = None
    """In MiB/s. By default 500 with GPUs, and else 250."""
    instance_store: Annotated[_InstanceStore, values.choice(_InstanceStore)] = "raid0"
    """Whether [local disks](nodes.md#local-disks), if the type has any, hold images and scratch."""
    spot: values.Switch = False
    """Spot instances, which AWS may end with their pods."""
    capacity_reservation: Reservation | None = None
    """[An On-Demand Capacity Reservation's](gpus.md#reservations) id, or the ARN of a resource
    group of them."""
    capacity_block: Annotated[str, PlainValidator(_block)] | None = None
    """[A Capacity Block's](gpus.md#capacity-blocks) id."""
    placement_group: values.Switch = False
    """A cluster placement group of the pool's own."""
    efa_interfaces: Annotated[int, number(0, 64)] | None = None
    """How many [network cards use EFA](gpus.md#efa). By default all that can on a type with GPUs,
    and none on others."""
    preload: tuple[ContainerImage, ...] = ()
    """A list of images to pull at boot, each with its registry and its tag or digest."""
    mounts: MayBeBlank[dict[MountPoint, Filesystem]] = Field(default_factory=dict)
    """Directories under `/mnt`, each with
    [an EFS, FSx for Lustre or NFS filesystem](nodes.md#shared-filesystems)."""
    security_groups: SecurityGroups = ()
    """Up to four ids of groups in the cluster's VPC, which nodes and pods get beside its own."""
    kubelet: Kubelet = Field(default_factory=dict)
    """[The kubelet's settings](nodes.md#settings-of-your-own), by their names in
    KubeletConfiguration."""
    boot_script: Annotated[str, PlainValidator(_script)] | None = None
    """[Runs as root at each boot](nodes.md#settings-of-your-own), before the kubelet starts."""
    tags: Tags = Field(default_factory=dict)
    """For the pool's instances, volumes, interfaces and groups. They win over the cluster's."""
